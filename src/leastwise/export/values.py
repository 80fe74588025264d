"""What `formula.evaluation` computes from rows, as expressions over their columns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import UsageError, quoted
from leastwise.export.tree import (
    Tree,
    Value,
    chain,
    chebyshev_nodes,
    column,
    first,
    lookup,
    of,
    polynomial,
    times,
)
from leastwise.formula.arithmetic import REMAINDERS, TESTS, text_comparison
from leastwise.formula.design import FormulaDesign
from leastwise.formula.filling import FILL
from leastwise.formula.levels import as_level
from leastwise.formula.syntax import Call, Chain, Lagged, Literal, Members, Name, Negation, Node
from leastwise.sources import Kind
from leastwise.sources.cells import BOOLEANS
from leastwise.sources.codes import as_fitted
from leastwise.transforms import bands, combinations, dates, elementwise, polynomials, splines
from leastwise.transforms.categories import MISSING

_TRUTHS = BOOLEANS | {"1": True, "0": False, "1.0": True, "0.0": False}
_GUESSED = dict.fromkeys(("yes", "y", "true", "t"), "true")
_GUESSED |= dict.fromkeys(("no", "n", "false", "f"), "false")
_FUNCTIONS = ("log", "log10", "exp", "sqrt", "absolute", "sin", "cos", "floor", "ceil")
_CALENDAR = {"Y": "year", "M": "month", "D": "day"}


def inexpressible(what: str, cure: str = "Predict with leastwise itself.") -> UsageError:
    return UsageError(f"{quoted(what)} cannot be exported as an expression over one row.\n{cure}")


def respellings(levels: Collection[str]) -> dict[str, str]:
    """How levels may read once a database has guessed their type: yes as true, and 2 as 2.0."""
    truths = {_GUESSED[one.lower()]: one for one in levels if one.lower() in _GUESSED}
    others = truths | dict(as_fitted(levels).respelled)
    return {text: level for text, level in others.items() if text not in levels}


@dataclass(frozen=True)
class Values:
    design: FormulaDesign

    def cell(self, name: str) -> Value:
        """A column as a number, null for a gap."""
        if isinstance(name, Lagged):
            raise inexpressible(name, "Compute the earlier value as a column, and fit to that.")
        kind = self.design.kinds[name]
        if kind is Kind.BOOLEAN:
            truths = {text: float(truth) for text, truth in _TRUTHS.items()}
            return lookup(of("lower", column("text", name)), truths)
        return column("days" if kind is Kind.DATE else "number", name)

    def is_gap(self, name: str) -> Tree:
        if self.design.kinds[name] is Kind.TEXT:
            return of("==", self.text(Name(0, name)), "")
        return of("is null", self.cell(name))

    def number(self, node: Node) -> Value:
        match node:
            case Name() if fills := self.design.states.get(FILL):
                value = of("coalesce", self.cell(node.name), fills.means.get(node.name, 0.0))
                if bounds := fills.bounds.get(node.name):
                    return of("least", of("greatest", value, bounds[0]), bounds[1])
                return value
            case Name():
                return self.cell(node.name)
            case Literal():
                return float(node.value)
            case Negation():
                return of("*", -1.0, self.number(node.operand))
            case Call():
                return self._call(node)
        assert isinstance(node, Chain)
        if text_comparison(node):
            return _counted(self._comparison(node))
        result = self.number(node.first)
        for link in node.links:
            result = self._operated(link.sign, result, link.operand)
        return result

    def text(self, node: Node) -> Value:
        match node:
            case Name(name=Lagged()):
                return self.cell(node.name)
            case Name():
                return column("text", node.name)
            case Literal():
                return str(node.value)
            case Call(transform=bands.Bands() as cut):
                return self._band(node, cut.names(self._state(node)))
            case Call(transform=combinations.Choice(), arguments=(test, yes, no)):
                return first([(_is_true(self.number(test)), self.text(yes))], self.text(no))
        assert isinstance(node, Call)
        return self.text(node.argument)

    def combination(self, call: Call, weights: Floats) -> Value:
        """Σ weight × column, for a function whose columns are polynomials, in pieces or not."""
        transform, state, x = call.transform, self._state(call), self.number(call.argument)

        def function(points: Floats) -> Floats:
            return np.asarray(weights @ np.array(transform.apply(points, state)))  # type: ignore[attr-defined]

        match transform:
            case polynomials.Powers():
                result: Value = 0.0
                for weight in weights[::-1]:
                    result = times(of("+", result, weight), x)
                return result
            case polynomials.Polynomial():
                nodes = state.origin + state.quadrature(transform.nodes).nodes
                return polynomial(
                    x, function, nodes if nodes[1:].size else np.r_[nodes, _beyond(nodes)]
                )
            case splines.Spline():
                return _in_pieces(partial(polynomial, x, function), x, transform, state)
        raise inexpressible(call.text)

    def _call(self, call: Call) -> Value:
        match call.transform:
            case elementwise.Gap():
                assert isinstance(call.argument, Name)
                return _counted(self.is_gap(call.argument.name))
            case polynomials.Polynomial():
                return self.combination(call, np.ones(1))
            case bands.Bands() as cut:
                count = len(cut.names(self._state(call)))
                return self._band(call, np.arange(1.0, count + 1).tolist())
        x, *others = map(self.number, call.arguments)
        match call.transform:
            case elementwise.Identity():
                return x
            case elementwise.Logarithm(base=base):
                return of("log", x) / math.log(base)
            case elementwise.Elementwise(function=np.log2):
                return of("log", x) / math.log(2)
            case elementwise.Elementwise(function=np.log1p):
                return of("log", of("+", 1.0, x))
            case elementwise.Elementwise(function=ufunc) | elementwise.Whole(function=ufunc) if (
                ufunc.__name__ in _FUNCTIONS
            ):
                return of(ufunc.__name__, x)
            case elementwise.Square():
                return of("^", x, 2.0)
            case elementwise.Round(digits=digits):
                return _rounded(x, digits, is_as_in_r=True)
            case elementwise.NumPyRound(decimals=digits):
                return _rounded(x, digits, is_as_in_r=False)
            case combinations.Power():
                return of("^", x, *others)
            case combinations.Least():
                return of("least", x, *others)
            case combinations.Greatest():
                return of("greatest", x, *others)
            case combinations.Choice():
                return first([(_is_true(x), others[0])], others[1])
            case dates.DatePart(within="W"):
                return (of("floor", x) + 3.0) % 7.0 + 1.0
            case dates.DatePart(unit="h"):
                return of("floor", (of("*", x, 86_400_000.0) + 0.5) / 3_600_000.0) % 24.0
            case dates.DatePart(unit=unit):
                return of(_CALENDAR[unit], of("floor", x))
        raise inexpressible(call.text)

    def _operated(self, sign: str, left: Value, operand: Node) -> Value:
        if isinstance(operand, Members):
            return _counted(_is_among(left, [float(one) for one in operand.values]))
        right = self.number(operand)
        if sign in ("&", "|"):
            return _counted(of(sign, _is_true(left), _is_true(right)))
        if sign in TESTS:
            return _counted(of(sign, left, right))
        if sign in REMAINDERS:
            return of("*", left, 1.0) % right
        return of("^" if sign == "**" else sign, left, right)

    def _comparison(self, node: Chain) -> Value:
        name, written = text_comparison(node) or (None, ())
        assert name is not None
        kind, sign = self.design.kinds[name.name], node.links[0].sign
        levels: list[Any] = [as_level(value, kind) for value in written]
        if kind is Kind.TEXT:
            gap = [""] * (MISSING in levels)
            cells, levels = self.text(name), [*levels, *respellings(levels), *gap]
        else:
            cells, levels = self.number(name), [float(level) for level in levels]
        if sign in ("%in%", "=="):
            return _is_among(cells, levels)
        if sign == "!=":
            return of("==", _counted(_is_among(cells, levels)), 0.0)
        return of(sign, *(cells, levels[0])[:: 1 if node.first is name else -1])

    def _band(self, call: Call, results: list[Any]) -> Value:
        """Null outside the breaks."""
        cut, x = call.transform, self.number(call.argument)
        assert isinstance(cut, bands.Bands)
        low, *inner, high = cut.edges(self._state(call))
        cases = [(of("<" if cut.include_lowest or not cut.right else "<=", x, low), None)]
        cases = cases * math.isfinite(low)
        below = "<=" if cut.right else "<"
        cases += [(of(below, x, edge), one) for edge, one in zip(inner, results, strict=False)]
        if not math.isfinite(high):
            return first(cases, results[-1])
        return first([*cases, (of("<=" if cut.include_lowest else below, x, high), results[-1])])

    def _state(self, call: Call) -> Any:
        return self.design.states.get(call.text)


def _counted(test: Value) -> Value:
    return of("cases", ((test, 1.0),), 0.0)


def _is_true(value: Value) -> Value:
    match value:
        case Tree("cases", (((test, 1.0),), 0.0)):
            return test  # type: ignore[no-any-return]
    return of("!=", value, 0.0)


def _is_among(value: Value, members: list[Any]) -> Value:
    return chain("|", [of("==", value, one) for one in members] or [False])


def _beyond(points: Floats) -> Floats:
    return points + 1 + np.abs(points)


def _rounded(x: Value, digits: int, is_as_in_r: bool) -> Value:
    """The nearer neighbour, or else the even. R measures before scaling, and NumPy after."""
    there, back = ("*", "/")[:: 1 if digits >= 0 else -1]
    scale = 10.0 ** abs(digits)
    scaled = of(there, x, scale)
    floor, ceiling = of("floor", scaled), of("ceil", scaled)
    below, above = of(back, floor, scale), of(back, ceiling, scale)
    up, down = (above - x, of("-", x, below)) if is_as_in_r else (ceiling - scaled, scaled - floor)
    cases = (
        (of("<", up, down), above),
        (of(">", up, down), below),
        (of("==", floor % 2.0, 0.0), below),
    )
    return first(cases, above)


def _in_pieces(through: Any, x: Value, spline: splines.Spline, state: splines.Knots) -> Value:
    """A polynomial between each two knots. Beyond them the last goes on or, if natural, a line."""
    edges = np.unique(spline.all_knots(state)).tolist()
    counts = [spline.degree + 1] * (len(edges) - 1)
    if isinstance(spline, splines.NaturalSpline):
        span = edges[-1] - edges[0]
        edges, counts = [edges[0] - span, *edges, edges[-1] + span], [2, *counts, 2]
    *pieces, (_, last) = [
        (of("<", x, high), through(chebyshev_nodes(low, high, count)))
        for (low, high), count in zip(itertools.pairwise(edges), counts, strict=True)
    ]
    return first(pieces, last)
