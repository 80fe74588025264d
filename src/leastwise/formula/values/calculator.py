"""The values of expressions on one chunk of rows. Whatever is not finite is an error here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.errors import DataError, quoted
from leastwise.formula.language.arithmetic import REMAINDERS, TESTS, is_text, operate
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
from leastwise.formula.values.columns import as_numbers, local_times, shown_cell
from leastwise.formula.values.comparisons import (
    Comparison,
    equated_texts,
    is_single_test,
    is_time_span,
)
from leastwise.formula.values.states import NO_STATES, States
from leastwise.matrix.doubledouble import Double, Numbers, as_double, as_float64
from leastwise.sources.cells.dates import MICROSECONDS_A_DAY
from leastwise.sources.table import Chunk, ColumnType, Kind
from leastwise.transforms.bands import Bands
from leastwise.transforms.base import Combination, Learner, Numeric
from leastwise.transforms.categories import Level
from leastwise.transforms.combinations import Choice
from leastwise.transforms.dates import DatePart
from leastwise.transforms.elementwise import Gap

_ADVICE = "Correct the cell or leave such rows out; if the result is too large, rescale."
# No fit has this level, so at prediction it is an unseen one like any other.
OUTSIDE = "a value outside the breaks"


class Calculator:
    """`precise` works in double-double."""

    def __init__(
        self,
        chunk: Chunk,
        types: Mapping[str, ColumnType],
        states: States = NO_STATES,
        precise: bool = False,
        allows_infinity: bool = False,
    ) -> None:
        self.chunk = chunk
        self.states = states
        self._types = types
        self._precise = precise
        self._allows_infinity = allows_infinity

    def floats(self, node: Node) -> Floats:
        """In float64 throughout, so that a row's level or the outcome of a comparison is the
        same in a precise fit as at prediction."""
        if self._precise:
            return Calculator(self.chunk, self._types, self.states).floats(node)
        with np.errstate(all="ignore"):
            return as_float64(self._numbers(node))

    def floats_with_infinity(self, node: Node) -> Floats:
        """As `floats`, where infinity is a value like any other."""
        return Calculator(self.chunk, self._types, self.states, allows_infinity=True).floats(node)

    def texts(self, node: Node, is_strict: bool = False) -> pl.Series:
        """The labels of a column of text, or of an expression that `is_text`."""
        match node:
            case Name():
                return self.chunk.frame.get_column(node.name)
            case Literal():
                return pl.repeat(str(node.value), len(self.chunk), eager=True)
            case Call(transform=Bands() as bands):
                if is_strict:
                    self.floats(node)
                state = self._state(node)
                cut, numbers = self._bands_and_values(node, bands)
                places = cut.places(numbers, state)
                return pl.Series([OUTSIDE, *bands.names(state)]).gather(places + 1)
            case Call(transform=Choice()):
                parts = [
                    (np.flatnonzero(rows), calculator.texts(branch, is_strict).cast(pl.String))
                    for rows, calculator, branch in self._branches(node)
                ]
                order = np.concatenate([rows for rows, _ in parts]).argsort()
                return pl.concat([texts for _, texts in parts]).gather(order)
        assert isinstance(node, Call)
        return self.texts(node.argument, is_strict)

    def declared_order(self, node: Node) -> tuple[Level, ...]:
        """The order of its labels, if it declares one."""
        match node:
            case Name() if isinstance(dtype := self.chunk.frame[node.name].dtype, pl.Enum):
                return tuple(dtype.categories.to_list())
            case Name():
                return self._types[node.name].order
            case Call(transform=Bands() as bands):
                return tuple(bands.names(self._state(node)))
            case Call(arguments=[only]) if is_text(only):
                return self.declared_order(only)
        return ()

    def multiply(self, left: Numbers, right: Numbers) -> Numbers:
        with np.errstate(all="ignore"):
            return self._in_precision(left) * right

    def check(self, values: Numbers, name: str, inputs: list[str], advice: str = _ADVICE) -> None:
        is_finite = (
            ~np.isnan(as_float64(values))
            if self._allows_infinity
            else np.isfinite(as_float64(values))
        )
        if is_finite.all():
            return
        row = int(is_finite.argmin())
        cells = " and ".join(
            f"column {quoted(column)} is {shown_cell(self.chunk.frame[row, column])}"
            for column in inputs[:4]
        )
        raise DataError(
            f"{quoted(name)} has no finite value at {self.chunk.locate(row)}, where {cells}.\n"
            + advice
        )

    def _numbers(self, node: Node) -> Numbers:
        match node:
            case Name():
                return self._column(node.name)
            case Literal():
                return np.array(node.value, dtype=np.float64)
            case Members():
                return np.array(node.values, dtype=np.float64)
            case Negation():
                return -self._numbers(node.operand)
            case Call():
                return self._call(node)[0]
        assert isinstance(node, Chain)
        if self._precise and (node.is_test or any(one.sign in REMAINDERS for one in node.links)):
            return self.floats(node)
        if comparison := Comparison.of(node, self._types):
            return comparison.outcomes(self.chunk, self._column).astype(np.float64)
        if names := equated_texts(node, self._types):
            ours, theirs = (self.chunk.frame[name].cast(pl.String).fill_null("") for name in names)
            return np.asarray(TESTS[node.links[0].sign](ours, theirs), dtype=np.float64)
        if is_single_test(node, self._types):
            sides = (self.floats(one).astype(np.float32) for one in node.operands)
            return operate(node.links[0].sign, *(side.astype(np.float64) for side in sides))
        result = self._numbers(node.first)
        for link in node.links:
            right = self._numbers(link.operand)
            if link.sign in REMAINDERS:
                self._check_remainder(node, as_float64(result), as_float64(right))
            result = operate(link.sign, self._in_precision(result), right)
            if link is node.links[0] and is_time_span(node, self._types):
                result = np.rint(as_float64(result) * MICROSECONDS_A_DAY) / MICROSECONDS_A_DAY
        if not np.isfinite(as_float64(result)).all():
            self.check(result, show(node), columns(node))
        return result

    def _check_remainder(self, node: Chain, left: Floats, right: Floats) -> None:
        """Past 2⁵³ the last digits are gone, and a small divisor asks for nothing else."""
        if any(self._types[name].bits is None for name in columns(node)):
            return  # an older model file, which predicts as it did
        is_lost = np.abs(left) >= np.maximum(2.0**53, 2.0**32 * np.abs(right))
        if len(self.chunk) and is_lost.any():
            raise DataError(
                f"{quoted(show(node))} needs the last digits of a number of over 15 digits, at "
                f"{self.chunk.locate(int(is_lost.argmax()))}.\nCompute it as a column of its own."
            )

    def _column(self, name: str) -> Floats:
        return as_numbers(self.chunk, name, self._types, self.states, self._allows_infinity)

    def _call(self, call: Call) -> list[Numbers]:
        transform = call.transform
        if isinstance(transform, Choice):
            return [self._choose_by_row(call)]
        if isinstance(transform, Gap):
            return [self.chunk.frame[columns(call)[0]].is_null().to_numpy().astype(np.float64)]
        if isinstance(transform, Bands):
            transform, numbers = self._bands_and_values(call, transform)
            results = transform.apply(numbers, self._state(call))
            self.check(results[0], call.text, columns(call), transform.advice())
            return results
        seen_by = self._in_local_time(call) if isinstance(transform, DatePart) else self
        compute = seen_by.floats if transform.has_jumps else self._numbers
        values = [self._in_precision(compute(argument)) for argument in call.arguments]
        if isinstance(transform, Combination):
            results = [transform.combine(*values)]
        else:
            assert isinstance(transform, Numeric)
            results = transform.apply(values[0], self._state(call))
        for result in results:
            self.check(result, call.text, columns(call), transform.advice())
        return results

    def _bands_and_values(self, call: Call, bands: Bands) -> tuple[Bands, Floats]:
        """The breaks and the values, in one precision."""
        values = self.floats(call.argument)
        if isinstance(call.argument, Name) and self._types[call.argument.name].is_single:
            return bands.for_singles(), values.astype(np.float32).astype(np.float64)
        return bands, values

    def _state(self, call: Call) -> object:
        if not isinstance(call.transform, Learner):
            return None
        require_enough(call, self.states.calls[call.text])
        return self.states.calls[call.text]

    def _branches(self, call: Call) -> Iterator[tuple[Mask, Calculator, Node]]:
        """Each branch of `ifelse` on its own rows: ifelse(x > 0, log(x), 0) never takes log(0)."""
        is_true = np.broadcast_to(self.floats(call.argument) != 0, len(self.chunk))
        used = self.chunk.only(columns(call))
        for rows, branch in zip([is_true.copy(), ~is_true], call.arguments[1:], strict=True):
            part = Calculator(
                used.filter(rows), self._types, self.states, self._precise, self._allows_infinity
            )
            yield rows, part, branch

    def _choose_by_row(self, call: Call) -> Numbers:
        high, low = np.zeros((2, len(self.chunk)))
        for rows, calculator, branch in self._branches(call):
            values = as_double(calculator._numbers(branch))
            high[rows], low[rows] = values.high, values.low
        return Double(high, low) if self._precise else high

    def _in_local_time(self, call: Call) -> Calculator:
        """For a part of a date."""
        for name in columns(call):
            own = self._types[name]
            if own.kind is Kind.DATE and own.zone is not None:
                times = local_times(self.chunk, name, self._column(name), own.zone)
                chunk = self.chunk.with_column(pl.Series(name, times))
                return Calculator(
                    chunk, {**self._types, name: replace(own, zone=None)}, self.states
                )
        return self

    def _in_precision(self, values: Numbers) -> Numbers:
        return as_double(values) if self._precise else values


def require_enough(call: Call, state: object) -> None:
    """Refuse a state that was learned from rows too few or too alike."""
    assert isinstance(call.transform, Learner)
    if shortfall := call.transform.shortfall(state):
        raise DataError(f"{quoted(call.text)} {shortfall}")
