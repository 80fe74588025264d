"""The values of factors on one chunk of rows. Whatever is not finite is an error here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import DataError, listed, quoted
from leastwise.formula.arithmetic import EQUALITIES, REMAINDERS, is_text, operate
from leastwise.formula.comparisons import Comparison
from leastwise.formula.constants import codes_of
from leastwise.formula.factors import Factor, Role
from leastwise.formula.filling import FILL
from leastwise.formula.layout import Axis
from leastwise.formula.levels import Levels, plain, spelled
from leastwise.formula.syntax import (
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
from leastwise.matrix.distinct import distinct
from leastwise.matrix.doubledouble import Double, Numbers, doubled, rounded
from leastwise.sources import dates
from leastwise.sources.cells import single_decimals
from leastwise.sources.table import Chunk, ColumnType, Kind, Want, view
from leastwise.transforms.bands import Bands
from leastwise.transforms.base import Combination, Learner, Numeric
from leastwise.transforms.categories import MISSING, OTHER, Level
from leastwise.transforms.combinations import Choice
from leastwise.transforms.dates import DatePart
from leastwise.transforms.elementwise import Gap
from leastwise.transforms.words import Hash, Words, flattened, label_hashes

_ADVICE = "Correct the cell or leave such rows out; if the result is too large, rescale."
# No fit has this level, so at prediction it is an unseen one like any other.
_OUTSIDE = "a value outside the breaks"


# Levels that are given for some categories, whatever the cells say: see `Evaluation.labels`.
Held: TypeAlias = Mapping[Factor, tuple[list[Level], Ints]]


class Evaluation:
    """Computes each factor once, however many terms it is in."""

    def __init__(
        self,
        chunk: Chunk,
        types: Mapping[str, ColumnType],
        states: Mapping[str, Any],
        precise: bool = False,
        held: Held | None = None,
        allows_infinity: bool = False,
    ) -> None:
        self.chunk = chunk
        self._types = types
        self.states = states
        self._precise = precise
        self._allows_infinity = allows_infinity
        self._columns: dict[Factor, list[Numbers]] = {}
        self._labels = dict(held or {})
        self._hashes: dict[str, Any] = {}

    def floats(self, node: Node) -> Floats:
        """In float64 throughout, so that a row's level or the outcome of a comparison is the
        same in a precise fit as at prediction."""
        if self._precise:
            return Evaluation(self.chunk, self._types, self.states).floats(node)
        with np.errstate(all="ignore"):
            return rounded(self._numbers(node))

    def extended(self, node: Node) -> Floats:
        """As `floats`, where infinity is a value like any other."""
        return Evaluation(self.chunk, self._types, self.states, allows_infinity=True).floats(node)

    def columns(self, factor: Factor) -> list[Numbers]:
        """Of a numeric factor."""
        if factor not in self._columns:
            if isinstance(factor.node, Name):
                return [self._column(factor.node.name)]
            assert isinstance(factor.node, Call)
            with np.errstate(all="ignore"):
                self._columns[factor] = self._call(factor.node)
        return self._columns[factor]

    def cells(self, factor: Factor) -> pl.Series:
        """A category's label in each row: text, or a number that is never −0."""
        if factor.kind is Kind.TEXT:
            return self._texts(factor.node)
        if factor.is_filled and isinstance(factor.node, Name):
            values = self.chunk.frame[factor.node.name].cast(pl.Float64) + 0.0
        else:
            compute = self.extended if factor.has_infinite_levels else self.floats
            values = pl.Series(compute(factor.node) + 0.0)
        return single_decimals(values) if factor.type.is_single else values

    def labels(self, factor: Factor) -> tuple[list[Level], Ints]:
        """The levels of a category that are in the chunk, and each row's place among them."""
        if factor not in self._labels:
            cells = self.cells(factor)
            values, codes = distinct(cells)
            levels = values.to_list()
            if factor.kind is not Kind.TEXT:
                levels = [plain(value, factor.kind) for value in levels]
            if cells.null_count():
                known, codes = codes, np.full(len(cells), len(levels))
                codes[cells.is_not_null().to_numpy()] = known
                levels.append(MISSING)
            if factor.min_count and factor.key in self.states:
                levels = self.states[factor.key].renamed(levels)
            if factor.averages and len(merged := dict.fromkeys(levels)) < len(levels):
                places = dict(zip(merged, range(len(merged)), strict=True))
                levels, codes = list(places), np.array([places[it] for it in levels]).take(codes)
            self._labels[factor] = levels, codes
        return self._labels[factor]

    def places(self, axis: Axis) -> tuple[Ints, Ints]:
        """For each level in the chunk its place on the axis, or −1; and each row's level."""
        levels, codes = self.labels(axis.factor)
        known, unknown = axis.places, len(axis.labels) - 1 if axis.has_spare else -1
        return np.array([known.get(level, unknown) for level in levels], dtype=np.int32), codes

    def buckets(self, factor: Factor) -> Ints:
        """Of hash(): one for each row."""
        call, names = factor.node, []
        assert isinstance(call, Call)
        assert isinstance(call.transform, Hash)
        for node in call.arguments:
            names.append(name := show(node))
            if name not in self._hashes:
                is_label = isinstance(node, Name) or is_text(node)
                cells = self._texts(node) if is_label else pl.Series(self.floats(node))
                if isinstance(node, Name) and self._types[node.name].is_single:
                    cells = single_decimals(cells) if cells.dtype.is_float() else cells
                self._hashes[name] = label_hashes(cells)
        return call.transform.buckets([self._hashes[name] for name in names])

    def entries(self, factor: Factor) -> tuple[Ints, Ints, Floats]:
        """Of words or a sparse column: how many each row has, their columns, and their values."""
        column = self.chunk.frame.get_column(factor.inputs[0])
        if isinstance(factor.node, Call) and isinstance(factor.node.transform, Words):
            lengths, buckets = factor.node.transform.buckets(column)
            return lengths, buckets, np.ones(len(buckets))
        lengths, pairs = flattened(column)
        values = pairs.struct.field("value").to_numpy()
        if not (is_finite := np.isfinite(values)).all():
            entry = int(is_finite.argmin())
            row = int(np.searchsorted(np.cumsum(lengths), entry, side="right"))
            raise self._infinite_cell(column.name, values[entry], row)
        return lengths, pairs.struct.field("index").to_numpy(), values

    def levels(
        self, factors: list[Factor], rows: Ints | slice = slice(None), frequency: str | None = None
    ) -> Levels:
        counts, widths = {}, {}
        copies = None if frequency is None else self.chunk.frame[frequency].to_numpy()[rows]
        declared: dict[str, tuple[Level, ...]] = {}
        for factor in factors:
            if factor.role is Role.SPARSE:
                lengths, places, _ = self.entries(factor)
                is_meant = np.zeros(len(lengths), dtype=np.bool_)
                is_meant[rows] = True
                widths[factor.key] = int(places[np.repeat(is_meant, lengths)].max(initial=-1)) + 1
            elif factor.has_levels:
                levels, codes = self.labels(factor)
                seen = zip(
                    levels, np.bincount(codes[rows], copies).astype(int).tolist(), strict=False
                )
                counts[factor.key] = {level: count for level, count in seen if count}
                if factor.role is Role.CATEGORY and factor.steps:
                    self._check_listed(factor)
                    declared[factor.key] = factor.steps
                elif factor.kind is Kind.TEXT and (order := self._order(factor.node)):
                    declared[factor.key] = order
                if _OUTSIDE in counts[factor.key]:
                    self._texts(factor.node, is_strict=True)
        return Levels(counts, declared, widths)

    def multiply(self, left: Numbers, right: Numbers) -> Numbers:
        with np.errstate(all="ignore"):
            return self._lifted(left) * right

    def check(self, values: Numbers, name: str, inputs: list[str], advice: str = _ADVICE) -> None:
        is_finite = self._is_valid(rounded(values))
        if is_finite.all():
            return
        row = int(is_finite.argmin())
        cells = " and ".join(
            f"column {quoted(column)} is {_cell(self.chunk.frame[row, column])}"
            for column in inputs[:4]
        )
        raise DataError(
            f"{quoted(name)} has no finite value at {self.chunk.locate(row)}, where {cells}.\n"
            + advice
        )

    def _is_valid(self, values: Floats) -> Mask:
        return ~np.isnan(values) if self._allows_infinity else np.isfinite(values)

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
            return self._compare(comparison).astype(np.float64)
        result = self._numbers(node.first)
        for link in node.links:
            right = self._numbers(link.operand)
            if link.sign in REMAINDERS:
                self._check_remainder(node, rounded(result), rounded(right))
            result = operate(link.sign, self._lifted(result), right)
        if not np.isfinite(rounded(result)).all():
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
        cells = self.chunk.frame.get_column(name)
        is_number = cells.dtype in (pl.Float64, pl.Boolean) or cells.dtype.is_numeric()
        values = filled(cells if is_number else self._codes(cells), self.states)
        if not (is_finite := self._is_valid(values)).all():
            row = int(is_finite.argmin())
            raise self._infinite_cell(name, values[row], row)
        bounds = self.states[FILL].bounds.get(name) if FILL in self.states else None
        return values.clip(*bounds) if bounds else values

    def _call(self, call: Call) -> list[Numbers]:
        transform = call.transform
        if isinstance(transform, Choice):
            return [self._chosen(call)]
        if isinstance(transform, Gap):
            return [self.chunk.frame[columns(call)[0]].is_null().to_numpy().astype(np.float64)]
        if isinstance(transform, Bands):
            transform, numbers = self._banded(call, transform)
            results = transform.apply(numbers, self._state(call))
            self.check(results[0], call.text, columns(call), transform.advice())
            return results
        seen_by = self._local(call) if isinstance(transform, DatePart) else self
        compute = seen_by.floats if transform.has_jumps else self._numbers
        values = [self._lifted(compute(argument)) for argument in call.arguments]
        if isinstance(transform, Combination):
            results = [transform.combine(*values)]
        else:
            assert isinstance(transform, Numeric)
            results = transform.apply(values[0], self._state(call))
        for result in results:
            self.check(result, call.text, columns(call), transform.advice())
        return results

    def _banded(self, call: Call, bands: Bands) -> tuple[Bands, Floats]:
        """The breaks and the values, in one precision."""
        values = self.floats(call.argument)
        if isinstance(call.argument, Name) and self._types[call.argument.name].is_single:
            return bands.for_singles(), values.astype(np.float32).astype(np.float64)
        return bands, values

    def _state(self, call: Call) -> Any:
        if not isinstance(call.transform, Learner):
            return None
        require_enough(call, self.states[call.text])
        return self.states[call.text]

    def _branches(self, call: Call) -> Iterator[tuple[Mask, Evaluation, Node]]:
        """Each branch of `ifelse` on its own rows: ifelse(x > 0, log(x), 0) never takes log(0)."""
        is_true = np.broadcast_to(self.floats(call.argument) != 0, len(self.chunk))
        used = self.chunk.only(columns(call))
        for rows, branch in zip([is_true.copy(), ~is_true], call.arguments[1:], strict=True):
            part = Evaluation(
                used.filter(rows),
                self._types,
                self.states,
                self._precise,
                None,
                self._allows_infinity,
            )
            yield rows, part, branch

    def _chosen(self, call: Call) -> Numbers:
        high, low = np.zeros((2, len(self.chunk)))
        for rows, evaluation, branch in self._branches(call):
            values = doubled(evaluation._numbers(branch))
            high[rows], low[rows] = values.high, values.low
        return Double(high, low) if self._precise else high

    def _texts(self, node: Node, is_strict: bool = False) -> pl.Series:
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
                cut, numbers = self._banded(node, bands)
                places = cut.places(numbers, state)
                return pl.Series([_OUTSIDE, *bands.names(state)]).gather(places + 1)
            case Call(transform=Choice()):
                parts = [
                    (np.flatnonzero(rows), evaluation._texts(branch, is_strict).cast(pl.String))
                    for rows, evaluation, branch in self._branches(node)
                ]
                order = np.concatenate([rows for rows, _ in parts]).argsort()
                return pl.concat([texts for _, texts in parts]).gather(order)
        assert isinstance(node, Call)
        return self._texts(node.argument, is_strict)

    def _order(self, node: Node) -> tuple[Level, ...]:
        """The order of its labels, if it declares one."""
        match node:
            case Name() if isinstance(dtype := self.chunk.frame[node.name].dtype, pl.Enum):
                return tuple(dtype.categories.to_list())
            case Name():
                return self._types[node.name].order
            case Call(transform=Bands() as bands):
                return tuple(bands.names(self._state(node)))
            case Call(arguments=[only]) if is_text(only):
                return self._order(only)
        return ()

    def _check_listed(self, factor: Factor) -> None:
        (levels, codes), made_up = self.labels(factor), (MISSING, OTHER) * factor.averages
        is_listed = np.array(
            [level in (*factor.steps, *made_up) for level in levels], dtype=np.bool_
        )
        if not is_listed.all():
            row = int(is_listed[codes].argmin())
            level, *known = (
                spelled(one, factor.kind) for one in (levels[codes[row]], *factor.steps)
            )
            raise DataError(
                f"{factor.subject} has {quoted(level)} at {self.chunk.locate(row)}, which is not "
                f"among its levels {listed(known)}.\nAdd it to the list, or correct the cell."
            )

    def _compare(self, test: Comparison) -> Mask:
        name, own = test.column.name, test.type
        cells = self.chunk.frame.get_column(name)
        if test.by_text:
            return test.holds(cells.cast(pl.String).fill_null(MISSING), test.constants)
        if own.kind is Kind.TEXT and test.sign in EQUALITIES:  # a word equals no number
            values = codes_of(cells, own).to_numpy()
        else:
            values = self._clock(name) if test.is_local else self._column(name)
        constants = np.array(test.constants, dtype=np.float64)
        if own.is_single:
            values, constants = values.astype(np.float32), constants.astype(np.float32)
        outcome = test.holds(values, list(constants))
        exact = self.chunk.frame.get_column(view(name, Want.EXACT), default=None)
        if exact is None or own.is_single or own.bits is None or None in test.exact_constants:
            return outcome
        if test.is_local:
            seconds = np.rint((values - self._column(name)) * 86_400).astype(np.int64)
            exact = exact + pl.Series(seconds * 10**9)
        is_whole = exact.is_not_null().to_numpy()
        return np.where(is_whole, test.holds(exact.fill_null(0), test.exact_constants), outcome)

    def _clock(self, name: str) -> Floats:
        """A column of times as their own zone or offset shows them."""
        offsets = self.chunk.frame.get_column(view(name, Want.OFFSET), default=None)
        return dates.on_clock(
            pl.Series(self._column(name)), offsets, self._types[name].zone
        ).to_numpy()

    def _local(self, call: Call) -> Evaluation:
        """For a part of a date."""
        for name in columns(call):
            own = self._types[name]
            if own.kind is Kind.DATE and own.zone is not None:
                chunk = self.chunk.with_column(pl.Series(name, self._clock(name)))
                return Evaluation(
                    chunk, {**self._types, name: replace(own, zone=None)}, self.states
                )
        return self

    def _codes(self, cells: pl.Series) -> pl.Series:
        codes = codes_of(cells, self._types[cells.name])
        if (is_word := codes.is_null()).any():
            row = int(is_word.arg_true()[0])
            raise DataError(
                f"column {quoted(cells.name)} is used as a number, but {self.chunk.locate(row)} "
                f"has {_cell(cells[row]) if cells[row] else 'a gap'}.\nCorrect the cell, or "
                "compare the column with its levels, in quotes."
            )
        return codes

    def _lifted(self, values: Numbers) -> Numbers:
        return doubled(values) if self._precise else values

    def _infinite_cell(self, name: str, value: float, row: int) -> DataError:
        return DataError(
            f"column {quoted(name)} has {value} at {self.chunk.locate(row)}, and infinity cannot "
            "be fitted or predicted from.\nCorrect the cell, or empty it to leave the row out."
        )


def filled(column: pl.Series, states: Mapping[str, Any]) -> Floats:
    """As numbers, with any gaps at the training mean."""
    if column.dtype == pl.String:  # later IDs of a hashed column
        column = column.cast(pl.Float64, strict=False)
    values = column.to_numpy().astype(np.float64, copy=False)
    if column.null_count() and FILL in states:
        return np.where(np.isnan(values), states[FILL].means.get(column.name, 0.0), values)
    return values


def require_enough(call: Call, state: Any) -> None:
    """Refuse a state that was learned from rows too few or too alike."""
    assert isinstance(call.transform, Learner)
    if shortfall := call.transform.shortfall(state):
        raise DataError(f"{quoted(call.text)} {shortfall}")


def _cell(value: Level | None) -> str:
    if value is None:
        return "missing, and filled with its mean"
    return quoted(value) if isinstance(value, str) else str(plain(value, Kind.NUMBER))
