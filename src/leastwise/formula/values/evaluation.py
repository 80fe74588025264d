"""The values of factors on one chunk of rows: columns, labels, buckets or sparse entries."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints
from leastwise.errors import DataError
from leastwise.formula.language.arithmetic import is_text
from leastwise.formula.language.syntax import (
    Call,
    Name,
    Node,
    columns,
    show,
)
from leastwise.formula.values.calculator import Calculator, require_enough
from leastwise.formula.values.columns import infinite_cell
from leastwise.formula.values.factors import Factor
from leastwise.formula.values.labels import cell_level
from leastwise.formula.values.layout import Axis
from leastwise.formula.values.states import NO_STATES, States
from leastwise.matrix.doubledouble import Numbers
from leastwise.matrix.keys import distinct
from leastwise.sources.cells.spelling import single_decimals
from leastwise.sources.table import Chunk, ColumnType, Kind
from leastwise.transforms.categories import MISSING, Level
from leastwise.transforms.words import Hash, Words, flatten_lists, label_hashes

# Levels that are given for some categories, whatever the cells say: see `Evaluation.labels`.
GivenLevels: TypeAlias = Mapping[Factor, tuple[list[Level], Ints]]


class Evaluation(Calculator):
    """Computes each factor once, however many terms it is in."""

    def __init__(
        self,
        chunk: Chunk,
        types: Mapping[str, ColumnType],
        states: States = NO_STATES,
        precise: bool = False,
        given: GivenLevels | None = None,
    ) -> None:
        super().__init__(chunk, types, states, precise)
        self._columns: dict[Factor, list[Numbers]] = {}
        self._labels = dict(given or {})
        self._hashes: dict[str, NDArray[np.uint32]] = {}

    def columns(self, factor: Factor) -> list[Numbers]:
        """Of a numeric factor."""
        if factor not in self._columns:
            if isinstance(factor.node, Name):
                return [self._column(factor.node.name)]
            assert isinstance(factor.node, Call)
            with np.errstate(all="ignore"):
                self._columns[factor] = self._call(factor.node)
        return self._columns[factor]

    def spline_entries(self, factor: Factor) -> list[tuple[Ints, Floats]]:
        """Of a smooth: see `Smooth.entries`."""
        call, smooth = factor.node, factor.smooth
        assert isinstance(call, Call)
        assert smooth is not None
        rows = len(self.chunk)
        inputs = [np.broadcast_to(self.floats(one), rows) for one in call.arguments]
        require_enough(call, state := self.states.calls[call.text])
        return smooth.entries(inputs, state)

    def cells(self, factor: Factor) -> pl.Series:
        """A category's label in each row: text, or a number that is never −0."""
        if factor.kind is Kind.TEXT:
            return self.texts(factor.node)
        if factor.is_filled and isinstance(factor.node, Name):
            values = self.chunk.frame[factor.node.name].cast(pl.Float64) + 0.0
        else:
            compute = self.floats_with_infinity if factor.has_infinite_levels else self.floats
            values = pl.Series(compute(factor.node) + 0.0)
        if factor.needs_whole_levels and ((values % 1).fill_nan(0.0) != 0).any():
            name = show(factor.node)
            raise DataError(
                f"by gives a smooth a curve for each group, but {factor.subject} has fractions, "
                f"like a quantity.\nFor a slope in it that changes with x, write s(x):{name}; for "
                f"a surface, te(x, {name}); for a curve at each of its values, by=C({name})."
            )
        return single_decimals(values) if factor.type.is_single else values

    def decimals(self, node: Node) -> Floats:
        """As `floats`, but a float32 column's 0.1 is 0.1."""
        frame = self.chunk.frame
        singles = [name for name in set(columns(node)) if self._types[name].is_single]
        widened = [single_decimals(frame[name]) for name in singles if frame[name].dtype.is_float()]
        chunk = replace(self.chunk, frame=frame.with_columns(widened)) if widened else self.chunk
        return Calculator(chunk, self._types, self.states).floats(node)

    def labels(self, factor: Factor) -> tuple[list[Level], Ints]:
        """The levels of a category that are in the chunk, and each row's place among them."""
        if factor not in self._labels:
            cells = self.cells(factor)
            values, codes = distinct(cells)
            levels = values.to_list()
            if factor.kind is not Kind.TEXT:
                levels = [cell_level(value, factor.kind) for value in levels]
            if cells.null_count():
                known, codes = codes, np.full(len(cells), len(levels))
                codes[cells.is_not_null().to_numpy()] = known
                levels.append(MISSING)
            if factor.min_count and factor.key in self.states.common:
                levels = self.states.common[factor.key].pool_rare(levels)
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
                cells = self.texts(node) if is_label else pl.Series(self.floats(node))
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
        lengths, pairs = flatten_lists(column)
        values = pairs.struct.field("value").to_numpy()
        if not (is_finite := np.isfinite(values)).all():
            entry = int(is_finite.argmin())
            row = int(np.searchsorted(np.cumsum(lengths), entry, side="right"))
            raise infinite_cell(self.chunk, column.name, values[entry], row)
        return lengths, pairs.struct.field("index").to_numpy(), values
