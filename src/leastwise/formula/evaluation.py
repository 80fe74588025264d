"""The values of factors on one chunk of rows. Whatever is not finite is an error here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import DataError, listed, quoted
from leastwise.formula.arithmetic import REMAINDERS, TESTS, is_text, operate, text_comparison
from leastwise.formula.factors import Factor, Role
from leastwise.formula.filling import FILL
from leastwise.formula.layout import Axis
from leastwise.formula.levels import Levels, as_level, plain, spelled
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
from leastwise.matrix.doubledouble import Double, Numbers, doubled, rounded
from leastwise.sources.table import Chunk, Kind
from leastwise.transforms.bands import Bands
from leastwise.transforms.base import Combination, Learner, Numeric
from leastwise.transforms.categories import MISSING, OTHER, Level, distinct
from leastwise.transforms.combinations import Choice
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
        kinds: Mapping[str, Kind],
        states: Mapping[str, Any],
        precise: bool = False,
        held: Held | None = None,
    ) -> None:
        self.chunk = chunk
        self._kinds = kinds
        self.states = states
        self._precise = precise
        self._columns: dict[Factor, list[Numbers]] = {}
        self._labels = dict(held or {})
        self._hashes: dict[str, Any] = {}

    def floats(self, node: Node) -> Floats:
        """In float64 throughout, so that a row's level or the outcome of a comparison is the
        same in a precise fit as at prediction."""
        if self._precise:
            return Evaluation(self.chunk, self._kinds, self.states).floats(node)
        with np.errstate(all="ignore"):
            return rounded(self._numbers(node))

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
            return self.chunk.frame[factor.node.name].cast(pl.Float64) + 0.0
        return pl.Series(self.floats(factor.node) + 0.0)

    def labels(self, factor: Factor) -> tuple[list[Level], Ints]:
        """The levels of a category that are in the chunk, and each row's place among them."""
        if factor not in self._labels:
            cells = self.cells(factor)
            values, codes = distinct(cells.drop_nulls())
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
        is_finite = np.isfinite(rounded(values))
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
        if sides := text_comparison(node):
            return self._compare(node, *sides)
        result = self._numbers(node.first)
        for link in node.links:
            result = operate(link.sign, self._lifted(result), self._numbers(link.operand))
        if not np.isfinite(rounded(result)).all():
            self.check(result, show(node), columns(node))
        return result

    def _column(self, name: str) -> Floats:
        values = filled(self.chunk.frame.get_column(name), self.states)
        if not (is_finite := np.isfinite(values)).all():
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
        compute = self.floats if transform.has_jumps else self._numbers
        values = [self._lifted(compute(argument)) for argument in call.arguments]
        if isinstance(transform, Combination):
            results = [transform.combine(*values)]
        else:
            assert isinstance(transform, Numeric)
            results = transform.apply(values[0], self._state(call))
        for result in results:
            self.check(result, call.text, columns(call), transform.advice())
        return results

    def _state(self, call: Call) -> Any:
        if not isinstance(call.transform, Learner):
            return None
        require_enough(call, self.states[call.text])
        return self.states[call.text]

    def _branches(self, call: Call) -> Iterator[tuple[Mask, Evaluation, Node]]:
        """Each branch of `ifelse` on its own rows: ifelse(x > 0, log(x), 0) never takes log(0)."""
        is_true = np.broadcast_to(self.floats(call.argument) != 0, len(self.chunk))
        used = replace(self.chunk, frame=self.chunk.frame[columns(call)])
        for rows, branch in zip([is_true.copy(), ~is_true], call.arguments[1:], strict=True):
            part = Evaluation(used.filter(rows), self._kinds, self.states, self._precise)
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
                places = bands.places(self.floats(node.argument), state)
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

    def _compare(self, node: Chain, column: Name, written: tuple[Level, ...]) -> Floats:
        kind, sign = self._kinds[column.name], node.links[0].sign
        cells: Any
        if kind is Kind.TEXT:
            cells = self.chunk.frame.get_column(column.name).cast(pl.String).fill_null(MISSING)
        else:
            cells = self._column(column.name)
        levels: list[Any] = [as_level(value, kind) for value in written]
        if sign != "%in%":
            outcome = TESTS[sign](*(cells, levels[0])[:: 1 if node.first is column else -1])
        else:
            outcome = (
                cells.is_in(levels) if kind is Kind.TEXT and levels else np.isin(cells, levels)
            )
        return np.asarray(outcome).astype(np.float64)

    def _lifted(self, values: Numbers) -> Numbers:
        return doubled(values) if self._precise else values

    def _infinite_cell(self, name: str, value: float, row: int) -> DataError:
        return DataError(
            f"column {quoted(name)} has {value} at {self.chunk.locate(row)}, and infinity cannot "
            "be fitted or predicted from.\nCorrect the cell, or empty it to leave the row out."
        )


def filled(column: pl.Series, states: Mapping[str, Any]) -> Floats:
    """As numbers, with any gaps at the training mean."""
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
