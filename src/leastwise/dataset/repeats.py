"""Counting repeated rows once, so that a fit of many passes reads the distinct ones alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.compiled import calls
from leastwise.dataset.dataset import Dataset
from leastwise.dataset.tables import TableCoder
from leastwise.matrix.keys import distinct
from leastwise.running.stream import Stream
from leastwise.sources.table import Chunk, ColumnType, Kind
from leastwise.summaries.census import Census

_COPIES = "\x1fcopies"  # the column of frequencies, under a name that no table has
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


def without_repeats(data: Dataset, found: DistinctRows, census: Census) -> Dataset:
    """With the distinct rows in place of all, if they are few enough."""
    if found.chunk is None or census.rows < max(tuning.MANY_ROWS, 2 * len(found.chunk)):
        return data
    assert isinstance(data.coder, TableCoder)
    return replace(data, pieces=Stream.of([found.chunk]), coder=with_copies(data.coder))


def with_copies(coder: TableCoder) -> TableCoder:
    columns = {**coder.columns, _COPIES: ColumnType(Kind.NUMBER)}
    return replace(coder, columns=columns, roles={**coder.roles, "frequency": _COPIES})


def _may_repeat(column: pl.Series) -> bool:
    """A glance at its first cells rules out a measurement, at next to no cost."""
    if column.null_count() or column.dtype.is_nested() or column.dtype == pl.Int128:
        return False
    return len(distinct(column.head(_PROBED_ROWS))[0]) < 0.9 * _PROBED_ROWS


def _distinct_rows(chunk: Chunk, copies: Floats | None) -> Chunk:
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
