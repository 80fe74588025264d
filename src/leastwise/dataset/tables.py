"""Rows from a source of named columns, coded by a formula."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.dataset.dataset import STREAM_HEAD_ROWS, Dataset, admitted, require_rows
from leastwise.errors import DataError, quoted
from leastwise.formula import Design, Formula
from leastwise.formula.formula import strictest
from leastwise.matrix import Batch, Matrix
from leastwise.running.stream import Runner
from leastwise.sources import Chunk, Kind, Source, Want
from leastwise.summaries.census import Census, Extent

# A file is often fitted once in a process, which must then win back the import of Numba.
_LARGE_CELLS = 2**25


def plan_tables(
    formulas: Sequence[Formula],
    source: Source,
    *,
    weights: str | None = None,
    cluster: str | None = None,
    fold_column: str | None = None,
    classes: bool = False,
    batch_rows: int | None = None,
    runner: Runner | None = None,
) -> list[Dataset]:
    """A dataset for each formula, all of the rows that every one can use. None has learned yet."""
    roles = [(fold_column, Want.LABEL), (cluster, Want.LABEL), (weights, Want.NUMBER)]
    reserved = {name: want for name, want in roles if name}
    names = dict.fromkeys(name for formula in formulas for name in formula.names)
    header = source.header([*names, *reserved])
    formulas = [formula.expand(header, reserved=tuple(reserved)) for formula in formulas]
    wants = dict(reserved)
    for formula in formulas:
        for name, want in formula.wants.items():
            wants[name] = strictest(want, wants.get(name, want))
    table = source.open(wants, batch_rows)
    designs = [Design.plan(formula, table.kinds) for formula in formulas]
    if classes:
        designs = [design.as_classifier() for design in designs]
    chunks, required = table.chunks.on(runner), tuple(table.kinds)
    is_large = (chunks.expected_rows or 0) * len(required) >= _LARGE_CELLS
    coders = [TableCoder(design, required, weights, cluster, is_large) for design in designs]
    return [Dataset(chunks, coder, False, table.warnings) for coder in coders]


def learned(data: Dataset, endless: bool = False) -> Dataset:
    """With the design's transforms taught by the complete rows."""
    coder = data.coder
    assert isinstance(coder, TableCoder)
    if not coder.design.learns:
        return data
    chunks = data.pieces.head(STREAM_HEAD_ROWS) if endless and data.is_stream else data.pieces
    try:
        design = coder.design.learn(chunks.map(partial(admitted, coder)))
    except DataError:
        # Too few values to learn from is only a symptom, if gaps have taken every row.
        require_rows(chunks.sum(lambda chunk: coder.admit(chunk)[1]))
        raise
    return replace(data, coder=replace(coder, design=design))


@dataclass(frozen=True)
class TableCoder:
    design: Design
    required: tuple[str, ...]  # a row that lacks any of these is dropped
    weights: str | None = None
    cluster: str | None = None
    is_large: bool = False

    def admit(self, chunk: Chunk, measured: bool = True) -> tuple[Chunk, Census]:
        read = len(chunk)
        is_complete, gaps = complete_rows(chunk.frame, self.required)
        chunk = chunk.filter(is_complete)
        complete = len(chunk)
        if self.weights is not None:
            chunk = chunk.filter(self._checked_weights(chunk) > 0)
        extent = extent_of(chunk.frame, numeric_inputs(self.design)) if measured else None
        return chunk, Census(len(chunk), read - complete, complete - len(chunk), gaps, extent)

    def levels_in(self, chunk: Chunk) -> Any:
        return self.design.levels_in(chunk)

    def with_levels(self, levels: Any) -> TableCoder:
        return replace(self, design=self.design.with_levels(levels))

    def batch(self, chunk: Chunk, precise: bool = False) -> Batch:
        return self._batch(chunk, self.design.matrix(chunk, precise=precise))

    def saturated(
        self, chunk: Chunk, precise: bool, most_columns: int | None
    ) -> tuple[Batch, Sequence[Hashable], Any]:
        keys, x, levels = self.design.saturated(chunk, precise=precise, most_columns=most_columns)
        return self._batch(chunk, x), keys, levels

    def _batch(self, chunk: Chunk, x: Matrix) -> Batch:
        frame = chunk.frame
        return Batch(
            x,
            self.design.response(chunk),
            None if self.weights is None else _floats(frame[self.weights]),
            None if self.cluster is None else cluster_codes(frame[self.cluster]),
            chunk.position if chunk.kept is None else chunk.positions,
            self.is_large,
        )

    def _checked_weights(self, chunk: Chunk) -> Floats:
        assert self.weights is not None
        weights = _floats(chunk.frame[self.weights])
        if len(bad := np.flatnonzero((weights < 0) | np.isinf(weights))):
            raise DataError(
                f"the weights in column {quoted(self.weights)} must be finite and not negative, "
                f"but {chunk.locate(bad[0])} has {weights[bad[0]]:g}.\n"
                "Correct the cell, or set it to 0 to leave the row out."
            )
        return weights


def complete_rows(frame: pl.DataFrame, names: Iterable[str]) -> tuple[Mask, Counter[str]]:
    """Which rows have all of these columns, and how many cells each column lacks."""
    is_complete, gaps = np.ones(frame.height, dtype=np.bool_), Counter[str]()
    for name in names:
        column = frame.get_column(name)
        if missing := column.null_count():
            gaps[name] = missing
            is_complete &= column.is_not_null().to_numpy()
    return is_complete, gaps


def numeric_inputs(design: Design) -> list[str]:
    return [name for name in design.inputs if design.kinds[name] in (Kind.NUMBER, Kind.DATE)]


def extent_of(frame: pl.DataFrame, names: Sequence[str]) -> Extent:
    columns = [_floats(frame.get_column(name)) for name in names]
    return Extent(
        np.array([column.min(initial=np.inf) for column in columns]),
        np.array([column.max(initial=-np.inf) for column in columns]),
    )


def cluster_codes(labels: pl.Series) -> Any:
    """64-bit hashes, which are the same in every chunk and never leave this fit."""
    if labels.dtype.is_float():
        return (labels + 0.0).hash().to_numpy()  # −0.0 + 0.0 is 0.0
    return labels.cast(pl.String).hash().to_numpy()


def _floats(column: pl.Series) -> Floats:
    return column.to_numpy().astype(np.float64, copy=False)
