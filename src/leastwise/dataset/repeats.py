"""Counting repeated rows once, so that a fit of many passes reads the distinct ones alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.compiled import calls
from leastwise.dataset.dataset import Dataset, admit_with_census
from leastwise.dataset.tables import TableCoder
from leastwise.matrix.distinct import distinct
from leastwise.running.stream import InMemory
from leastwise.sources.table import Chunk, ColumnType, Kind
from leastwise.summaries.census import Census

_COPIES = "\x1fcopies"  # the column of frequencies, under a name that no table has
_FEWEST_ROWS = 2**16  # below which passes cost too little to be worth saving
_MOST_DISTINCT = 2**18
_PROBED_ROWS = 2**10


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """The first of each kind of row, with its frequency; None once there prove to be too many."""

    chunk: Chunk | None

    @classmethod
    def of(cls, chunk: Chunk, frequency: str | None) -> DistinctRows:
        if not all(map(_may_repeat, chunk.frame)):
            return cls(None)
        copies = np.ones(len(chunk)) if frequency is None else chunk.frame[frequency].to_numpy()
        found = _distinct_rows(chunk, copies)
        return cls(found if 2 * len(found) <= max(len(chunk), 8 * _PROBED_ROWS) else None)

    def __add__(self, other: DistinctRows) -> DistinctRows:
        ours, theirs = self.chunk, other.chunk
        if ours is None or theirs is None or ours.frame.schema != theirs.frame.schema:
            return DistinctRows(None)
        both = _followed_by(ours, theirs)
        rows = replace(both, frame=both.frame.drop(_COPIES))
        found = _distinct_rows(rows, both.frame[_COPIES].to_numpy())
        return DistinctRows(found if len(found) <= _MOST_DISTINCT else None)


def find_levels_without_repeats(data: Dataset) -> Dataset:
    """As `Dataset.find_levels`. If few rows are distinct, they stand for all, by frequency."""
    coder, rows = data.coder, data.pieces.expected_rows
    if data.known_census or not isinstance(coder, TableCoder) or (rows and rows < _FEWEST_ROWS):
        return data.find_levels()
    census, levels, found = data.pieces.sum(partial(_survey, coder))
    if found.chunk is not None and census.rows >= max(_FEWEST_ROWS, 2 * len(found.chunk)):
        pieces = replace(data.pieces, parts=[InMemory(found.chunk)], steps=(), runner=None)
        pieces = replace(pieces, expected_rows=len(found.chunk))
        data = replace(data, pieces=pieces, coder=_with_copies(coder))
    return data.with_census(census, levels)


def _survey(coder: TableCoder, chunk: Chunk) -> tuple[Census, Any, DistinctRows]:
    chunk, census = admit_with_census(coder, chunk)
    found = DistinctRows.of(chunk, coder.roles.get("frequency"))
    if found.chunk is None:
        return census, coder.levels_in(chunk), found
    return census, _with_copies(coder).levels_in(found.chunk), found


def _with_copies(coder: TableCoder) -> TableCoder:
    columns = {**coder.columns, _COPIES: ColumnType(Kind.NUMBER)}
    return replace(coder, columns=columns, roles={**coder.roles, "frequency": _COPIES})


def _may_repeat(column: pl.Series) -> bool:
    """A glance at its first cells rules out a measurement, at next to no cost."""
    if column.null_count() or column.dtype.is_nested() or column.dtype == pl.Int128:
        return False
    return len(distinct(column.head(_PROBED_ROWS))[0]) < 0.9 * _PROBED_ROWS


def _distinct_rows(chunk: Chunk, copies: Any) -> Chunk:
    """A row's key has a digit for each column: the code of its cell."""
    keys, span = np.zeros(len(chunk), dtype=np.int64), 1
    for column in chunk.frame:
        values, codes = distinct(column)
        if span * len(values) >= 2**63:
            firsts, renumbered = calls.number_keys(keys)
            keys[:], span = renumbered, len(firsts)
        keys *= len(values)
        keys += codes
        span *= len(values)
    firsts, codes = calls.number_keys(keys)
    frame = chunk.frame[firsts].with_columns(
        pl.Series(_COPIES, np.bincount(codes, copies), pl.Float64)
    )
    kept = firsts.astype(np.int64) if chunk.kept is None else chunk.kept[firsts]
    return replace(chunk, frame=frame, kept=kept)


def _followed_by(first: Chunk, second: Chunk) -> Chunk:
    """One chunk, in which a message can still name each row's file and place."""
    assert first.kept is not None
    assert second.kept is not None
    start = max(int(first.kept.max(initial=-1)), *(span[0] for span in first.later), -1) + 1
    spans = (0, second.origin, second.first_row), *second.later
    return replace(
        first,
        frame=pl.concat([first.frame, second.frame], rechunk=True),
        kept=np.append(first.kept, second.kept + start),
        later=(*first.later, *((place + start, origin, row) for place, origin, row in spans)),
    )
