"""The values of factors on one chunk of rows. Whatever is not finite is an error here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints
from leastwise.errors import DataError, quoted
from leastwise.formula.arithmetic import TESTS, operate, text_comparison
from leastwise.formula.factors import Factor, Role
from leastwise.formula.layout import Axis
from leastwise.formula.levels import Levels, as_level, plain
from leastwise.formula.syntax import (
    COMPARISON,
    Call,
    Chain,
    Literal,
    Name,
    Negation,
    Node,
    columns,
    show,
)
from leastwise.matrix.doubledouble import Numbers, doubled, rounded
from leastwise.sources.table import Chunk, Kind
from leastwise.transforms.base import Learner, Numeric
from leastwise.transforms.categories import Level, distinct
from leastwise.transforms.words import Words, flattened

_ADVICE = "Correct the cell or leave such rows out; if the result is too large, rescale."


class Evaluation:
    """Computes each factor once, however many terms it is in."""

    def __init__(
        self,
        chunk: Chunk,
        kinds: Mapping[str, Kind],
        states: Mapping[str, Any],
        precise: bool = False,
    ) -> None:
        self.chunk = chunk
        self._kinds = kinds
        self._states = states
        self._precise = precise
        self._columns: dict[Factor, list[Numbers]] = {}
        self._labels: dict[Factor, tuple[list[Level], Ints]] = {}

    def floats(self, node: Node) -> Floats:
        """In float64 throughout, so that a row's level or the outcome of a comparison is the
        same in a precise fit as at prediction."""
        if self._precise:
            return Evaluation(self.chunk, self._kinds, self._states).floats(node)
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

    def labels(self, factor: Factor) -> tuple[list[Level], Ints]:
        """The levels of a category that are in the chunk, and each row's place among them."""
        if factor not in self._labels:
            if factor.kind is Kind.TEXT:
                values, codes = distinct(self.chunk.frame.get_column(factor.inputs[0]))
                levels = values.to_list()
            else:
                values, codes = distinct(pl.Series(self.floats(factor.node) + 0.0))  # no −0
                levels = [plain(value, factor.kind) for value in values.to_list()]
            self._labels[factor] = levels, codes
        return self._labels[factor]

    def places(self, axis: Axis) -> tuple[Ints, Ints]:
        """For each level in the chunk its place on the axis, or −1; and each row's level."""
        levels, codes = self.labels(axis.factor)
        known = axis.places
        return np.array([known.get(level, -1) for level in levels], dtype=np.int32), codes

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

    def levels(self, factors: list[Factor]) -> Levels:
        counts, declared, widths = {}, {}, {}
        for factor in factors:
            if factor.role is Role.SPARSE:
                widths[factor.key] = int(self.entries(factor)[1].max(initial=-1)) + 1
            elif factor.has_levels:
                levels, codes = self.labels(factor)
                counts[factor.key] = dict(zip(levels, np.bincount(codes).tolist(), strict=True))
                dtype = self.chunk.frame.get_column(factor.inputs[0]).dtype
                if factor.kind is Kind.TEXT and isinstance(dtype, pl.Enum):
                    declared[factor.key] = tuple(dtype.categories.to_list())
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
            case Negation():
                return -self._numbers(node.operand)
            case Call():
                return self._call(node)[0]
        assert isinstance(node, Chain)
        if self._precise and node.precedence <= COMPARISON:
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
        values = self.chunk.frame.get_column(name).to_numpy().astype(np.float64, copy=False)
        if not (is_finite := np.isfinite(values)).all():
            row = int(is_finite.argmin())
            raise self._infinite_cell(name, values[row], row)
        return values

    def _call(self, call: Call) -> list[Numbers]:
        transform, state = call.transform, None
        assert isinstance(transform, Numeric)
        if isinstance(transform, Learner):
            state = self._states[call.text]
            require_enough(call, state)
        results = transform.apply(self._lifted(self._numbers(call.argument)), state)
        for result in results:
            self.check(result, call.text, columns(call), transform.advice())
        return results

    def _compare(self, node: Chain, column: Name, text: Literal) -> Floats:
        kind = self._kinds[column.name]
        cells: Any
        if kind is Kind.TEXT:
            cells = self.chunk.frame.get_column(column.name).cast(pl.String)
        else:
            cells = self._column(column.name)
        sides = cells, as_level(text.value, kind)
        outcome = TESTS[node.links[0].sign](*(sides if node.first is column else sides[::-1]))
        return np.asarray(outcome).astype(np.float64)

    def _lifted(self, values: Numbers) -> Numbers:
        return doubled(values) if self._precise else values

    def _infinite_cell(self, name: str, value: float, row: int) -> DataError:
        return DataError(
            f"column {quoted(name)} has {value} at {self.chunk.locate(row)}, and infinity cannot "
            "be fitted or predicted from.\nCorrect the cell, or empty it to leave the row out."
        )


def require_enough(call: Call, state: Any) -> None:
    """Refuse a state that was learned from rows too few or too alike."""
    assert isinstance(call.transform, Learner)
    if shortfall := call.transform.shortfall(state):
        raise DataError(f"{quoted(call.text)} {shortfall}")


def _cell(value: Level) -> str:
    return quoted(value) if isinstance(value, str) else str(plain(value, Kind.NUMBER))
