"""What `formula.evaluation` computes from rows, as expressions over their columns."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from leastwise.arrays import Floats
from leastwise.errors import UsageError, quoted
from leastwise.expression import Tree, Value, as_number, chain, column, first, is_true, lookup, of
from leastwise.formula.arithmetic import REMAINDERS, TESTS, text_comparison
from leastwise.formula.constants import as_level
from leastwise.formula.design import FormulaDesign
from leastwise.formula.filling import FILL
from leastwise.formula.syntax import Call, Chain, Lagged, Literal, Members, Name, Negation, Node
from leastwise.sources import Kind
from leastwise.sources.cells import BOOLEANS
from leastwise.sources.codes import as_fitted
from leastwise.transforms import bands, combinations, dates, elementwise
from leastwise.transforms.base import Numeric
from leastwise.transforms.categories import MISSING

_TRUTHS = BOOLEANS | {"1": True, "0": False, "1.0": True, "0.0": False}
_GUESSED = dict.fromkeys(("yes", "y", "true", "t"), "true")
_GUESSED |= dict.fromkeys(("no", "n", "false", "f"), "false")
_CALENDAR = {"Y": "year", "M": "month", "D": "day"}


def inexpressible(what: str, cure: str = "Predict with leastwise itself.") -> UsageError:
    return UsageError(f"{quoted(what)} cannot be exported as an expression over one row.\n{cure}")


def respellings(levels: Collection[str]) -> dict[str, str]:
    """How levels may read once a database has guessed their type: yes as true, and 2 as 2.0."""
    truths = {_GUESSED[one.lower()]: one for one in levels if one.lower() in _GUESSED}
    others = truths | as_fitted(ColumnType(Kind.TEXT), levels).type.respelled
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
            return as_number(self._comparison(node))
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
                return cut.by_band(
                    self.number(node.argument), cut.names(self._state(node)), self._state(node)
                )
            case Call(transform=combinations.Choice(), arguments=(test, yes, no)):
                return first([(is_true(self.number(test)), self.text(yes))], self.text(no))
        assert isinstance(node, Call)
        return self.text(node.argument)

    def combination(self, call: Call, weights: Floats) -> Value:
        """Σ weight × column, for a function that gives several."""
        assert isinstance(call.transform, Numeric)
        x = self.number(call.argument)
        return _written(call, call.transform.basis_expression(x, weights, self._state(call)))

    def _call(self, call: Call) -> Value:
        if isinstance(call.transform, elementwise.Gap):
            assert isinstance(call.argument, Name)
            return as_number(self.is_gap(call.argument.name))
        operands = [self.number(argument) for argument in call.arguments]
        x = operands[0]
        match call.transform:
            case dates.DatePart(within="W"):
                return (of("floor", x) + 3.0) % 7.0 + 1.0
            case dates.DatePart(unit="h"):
                return of("floor", (of("*", x, 86_400_000.0) + 0.5) / 3_600_000.0) % 24.0
            case dates.DatePart(unit=unit):
                return of(_CALENDAR[unit], of("floor", x))
        return _written(call, call.transform.expression(operands, self._state(call)))

    def _operated(self, sign: str, left: Value, operand: Node) -> Value:
        if isinstance(operand, Members):
            return as_number(_is_among(left, [float(one) for one in operand.values]))
        right = self.number(operand)
        if sign in ("&", "|"):
            return as_number(of(sign, is_true(left), is_true(right)))
        if sign in TESTS:
            return as_number(of(sign, left, right))
        if sign in REMAINDERS:
            return of("*", left, 1.0) % right
        return of("^" if sign == "**" else sign, left, right)

    def _comparison(self, node: Chain) -> Value:
        name, written = text_comparison(node) or (None, ())
        assert name is not None
        kind, sign = self.design.kinds[name.name], node.links[0].sign
        levels: list[Any] = [as_level(value, self.design.types[name.name]) for value in written]
        if kind is Kind.TEXT:
            gap = [""] * (MISSING in levels)
            cells, levels = self.text(name), [*levels, *respellings(levels), *gap]
        else:
            cells, levels = self.number(name), [float(level) for level in levels]
        if sign in ("%in%", "=="):
            return _is_among(cells, levels)
        if sign == "!=":
            return of("==", as_number(_is_among(cells, levels)), 0.0)
        return of(sign, *(cells, levels[0])[:: 1 if node.first is name else -1])

    def _state(self, call: Call) -> Any:
        return self.design.states.get(call.text)


def _written(call: Call, expression: Value) -> Value:
    if expression is None:
        raise inexpressible(call.text)
    return expression


def _is_among(value: Value, members: list[Any]) -> Value:
    return chain("|", [of("==", value, one) for one in members] or [False])
