"""What `formula.evaluation` computes from rows, as expressions over their columns."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from leastwise.arrays import Floats
from leastwise.export.columns import Column, inexpressible
from leastwise.expression import (
    Tree,
    Value,
    as_number,
    chain,
    first,
    is_long,
    is_true,
    lookup,
    of,
    sharing,
    total,
)
from leastwise.formula.design import FormulaDesign
from leastwise.formula.language.arithmetic import EQUALITIES, REMAINDERS, TESTS, is_text
from leastwise.formula.language.syntax import (
    Call,
    Chain,
    Literal,
    Members,
    Name,
    Negation,
    Node,
    columns,
    show,
)
from leastwise.formula.values.comparisons import (
    Comparison,
    equated_texts,
    is_single_test,
    is_time_span,
)
from leastwise.formula.values.factors import Factor
from leastwise.sources import Kind
from leastwise.sources.cells.dates import MICROSECONDS_A_DAY
from leastwise.transforms.bands import Bands
from leastwise.transforms.base import Numeric
from leastwise.transforms.categories import MISSING, Level
from leastwise.transforms.combinations import Choice
from leastwise.transforms.dates import DatePart
from leastwise.transforms.elementwise import Gap
from leastwise.transforms.smooths import Smooth

_GAP = sys.float_info.max  # as the key of a level, since null equals nothing
_PARTIAL_SIGNS = ("/", "^", "**", *REMAINDERS)  # which give ordinary numbers no finite result


@dataclass(frozen=True)
class Values:
    design: FormulaDesign
    local: str | None = None  # a column of times that is read as its own clock shows them
    _keys: dict[Factor, Value] = field(default_factory=dict)

    def column(self, name: str) -> Column:
        return Column(name, self.design.types[name])

    def is_present(self, name: str) -> Tree:
        column = self.column(name)
        if column.type.kind is Kind.TEXT:
            return of("!=", column.text(), "")
        return are_finite([column.number()])

    def number(self, node: Node) -> Value:
        match node:
            case Name():
                return self._filled_column(node.name)
            case Literal():
                return float(node.value)
            case Negation():
                return of("*", -1.0, self.number(node.operand))
            case Call():
                return self._call(node)
        assert isinstance(node, Chain)
        if comparison := Comparison.of(node, self.design.types):
            return self._compare(node, comparison)
        if (sign := node.links[0].sign) in ("&", "|"):
            return as_number(chain(sign, (is_true(self.number(one)) for one in node.operands)))
        if names := equated_texts(node, self.design.types):
            return as_number(of(sign, *(self._label(name) for name in names)))
        if is_single_test(node, self.design.types):
            left, right = (of("single", self.number(one)) for one in node.operands)
            return as_number(of(sign, left, right))
        result, links = self.number(node.first), list(node.links)
        if is_time_span(node, self.design.types):
            span = of("-", result, self.number(links.pop(0).operand))
            result = of("floor", span * MICROSECONDS_A_DAY + 0.5) / MICROSECONDS_A_DAY
        if len(links) > 1 and sign in ("+", "-"):
            terms = [(link.sign, self.number(link.operand)) for link in links]
            signed = (term if sign == "+" else of("*", -1.0, term) for sign, term in terms)
            return chain("+", [result, *signed])
        for link in links:
            result = self._operate(link.sign, result, link.operand)
        return result

    def text(self, node: Node) -> Value:
        match node:
            case Name():
                return self.column(node.name).text()
            case Literal():
                return str(node.value)
            case Call(transform=Bands() as cut):
                state = self._state(node)
                bands, x = self._bands_and_value(node, cut)
                return bands.by_band(x, cut.names(state), state)
            case Call(transform=Choice(), arguments=(test, yes, no)):
                return first([(is_true(self.number(test)), self.text(yes))], self.text(no))
        assert isinstance(node, Call)
        return self.text(node.argument)

    def combination(self, call: Call, weights: Floats) -> Value:
        """Σ weight × column, for a function that gives several."""
        if isinstance(call.transform, Smooth):
            inputs = list(map(self.number, call.arguments))
            return call.transform.sum_expression(
                inputs, weights, self.design.states.calls[call.text]
            )
        assert isinstance(call.transform, Numeric)
        x = self.number(call.argument)
        return _require_written(
            call, call.transform.basis_expression(x, weights, self._state(call))
        )

    def by_level(
        self, factor: Factor, table: Mapping[Level, Value], unknown: Value, gap: Value
    ) -> Value:
        """The value of the row's level of a category."""
        if factor not in self._keys:  # one object, so that lookups by it can be told and merged
            self._keys[factor] = self._key(factor)
        if factor.kind is Kind.TEXT:
            keyed: dict[Any, Value] = {**table, "": gap}
            for name in factor.inputs:
                spellings = self.column(name).spellings(list(map(str, table)))
                keyed |= {text: table[level] for text, level in spellings.items()}
        else:
            exact = Column(factor.name, factor.type).exact_constant
            keyed = {exact(float(level)): table[level] for level in table if level != MISSING}
            if len(keyed) < len(table) - (MISSING in table):
                cure = "Its levels are finer than a microsecond. Fit to them as whole numbers."
                raise inexpressible(factor.name, cure)
            keyed |= {_GAP: gap} if factor.is_filled else {}
        return lookup(self._keys[factor], keyed, unknown)

    def with_shared_keys(
        self, factors: Sequence[Factor], result: Callable[[Values], Value]
    ) -> Value:
        """A lookup within another would have a long key again in each branch."""
        numbers = {one: self._key(one) for one in factors if one.kind is not Kind.TEXT}
        if len(factors) == 1 or not any(map(is_long, numbers.values())):
            return result(self)

        def with_keys(*shared: Value) -> Value:
            return result(replace(self, _keys=dict(zip(numbers, shared, strict=True))))

        return sharing(numbers.values(), with_keys)

    def finite_tests(self, node: Node) -> Iterator[Value]:
        """One fails wherever `predict` would refuse a row for a result that is not finite."""
        match node:
            case Call(transform=Choice(), arguments=(test, *branches)):
                yield from self.finite_tests(test)
                yes, no = (list(self.finite_tests(branch)) for branch in branches)
                if yes or no:
                    cases = [(is_true(self.number(test)), chain("&", yes or [True]))]
                    yield first(cases, chain("&", no or [True]))
            case Call(arguments=operands) | Chain(operands=operands):
                for operand in operands:
                    yield from self.finite_tests(operand)
                if _has_domain(node):
                    yield are_finite([self.number(node)])
            case Negation():
                yield from self.finite_tests(node.operand)

    def _bands_and_value(self, call: Call, bands: Bands) -> tuple[Bands, Value]:
        x = self.number(call.argument)
        if isinstance(call.argument, Name) and self.design.types[call.argument.name].is_single:
            return bands.for_singles(), of("single", x)
        return bands, x

    def _key(self, factor: Factor) -> Value:
        node = factor.node
        if factor.kind is Kind.TEXT:
            return self.text(node)
        number = self.column(node.name).level() if isinstance(node, Name) else self.number(node)
        key = Column(factor.name, factor.type).exact(number)
        return of("coalesce", key, _GAP) if factor.is_filled else key

    def _label(self, name: str) -> Value:
        column = self.column(name)
        if column.type.labels:
            raise inexpressible(name, "Compute its comparison with the other column as a column.")
        return column.text()

    def _filled_column(self, name: str) -> Value:
        column, fills = self.column(name), self.design.states.fills
        value = column.number()
        if fills and column.type.kind is not Kind.TEXT:
            value = of("coalesce", value, fills.means.get(name, 0.0))
            if bounds := fills.bounds.get(name):
                value = of("least", of("greatest", value, bounds[0]), bounds[1])
        return column.local_days(value) if name == self.local else value

    def _call(self, call: Call) -> Value:
        if isinstance(call.transform, Gap):
            return first([(self.is_present(columns(call)[0]), 0.0)], 1.0)
        if isinstance(call.transform, Bands):
            bands, x = self._bands_and_value(call, call.transform)
            return bands.expression([x], self._state(call))
        reader = self
        if isinstance(call.transform, DatePart):
            zoned = (name for name in columns(call) if self.design.types[name].zone)
            reader = replace(self, local=next(zoned, None))
        operands = [reader.number(argument) for argument in call.arguments]
        return _require_written(call, call.transform.expression(operands, self._state(call)))

    def _operate(self, sign: str, left: Value, operand: Node) -> Value:
        if isinstance(operand, Members):
            return lookup(left, dict.fromkeys(map(float, operand.values), 1.0), 0.0)
        right = self.number(operand)
        if sign in TESTS:
            return as_number(of(sign, left, right))
        if sign in REMAINDERS:
            return of("*", left, 1.0) % right
        return of("^" if sign == "**" else sign, left, right)

    def _compare(self, node: Chain, test: Comparison) -> Value:
        column, constants = self.column(test.column.name), test.constants
        if test.by_text:
            cells: Value = column.text()
            gap = [""] if MISSING in constants else []
            constants = [*constants, *column.spellings(constants), *gap]
        elif column.is_too_fine(test.exact_constants):
            cure = "Its constant has more digits than float64. Compute the test as a column."
            raise inexpressible(show(node), cure)
        else:
            reader = replace(self, local=column.name) if test.is_local else self
            cells = column.exact(reader.number(test.column))
            constants = [column.exact_constant(float(one)) for one in constants]
        if test.sign not in EQUALITIES:
            return as_number(of(test.sign, cells, constants[0]))
        among, other = (0.0, 1.0) if test.sign == "!=" else (1.0, 0.0)
        return lookup(cells, dict.fromkeys(constants, among), other)

    def _state(self, call: Call) -> object:
        return self.design.states.calls.get(call.text)


def are_finite(values: Iterable[Value]) -> Tree:
    """0 × x is 0 unless x is a gap, infinite or NaN."""
    return of("==", total(of("*", 0.0, value) for value in values), 0.0)


def _has_domain(node: Call | Chain) -> bool:
    if isinstance(node, Chain):
        return any(link.sign in _PARTIAL_SIGNS for link in node.links)
    # Outside the breaks of a category is only a level that was never seen.
    return node.transform.has_domain and not is_text(node)


def _require_written(call: Call, expression: Value) -> Value:
    if expression is None:
        raise inexpressible(call.text)
    return expression
