"""One dataset for each group of rows, from a single reading of the data."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.arrays import Ints
from leastwise.dataset.dataset import Dataset
from leastwise.dataset.tables import TableCoder, complete_rows
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.values.labels import keys_of
from leastwise.formula.values.levels import KeyedLevels
from leastwise.running.stream import Stream
from leastwise.sources import Chunk

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Grouping:
    coder: TableCoder
    by: Absorbed

    @classmethod
    def of(cls, data: Dataset) -> Grouping:
        coder = data.coder
        assert isinstance(coder, TableCoder)
        return cls(coder, Absorbed.of_columns(coder.roles["by"], coder.columns))

    def members(self, chunk: Chunk) -> Chunk:
        """The rows that are in some group, with or without gaps elsewhere."""
        chunk = chunk.filter(complete_rows(chunk.frame, self.coder.roles["by"])[0])
        return chunk.filter(self.coder.condition.holds(chunk)) if self.coder.condition else chunk

    def labels(self, chunk: Chunk) -> KeyedLevels:
        return self.by.labels_of(self.by.cells(chunk))

    def codes(self, labels: KeyedLevels, chunk: Chunk) -> Ints:
        return labels.codes(keys_of(self.by.cells(chunk)))

    def each(
        self,
        work: Callable[[Dataset], T],
        members: Stream[Chunk],
        labels: KeyedLevels,
        wanted: Ints,
        batch_rows: int | None,
    ) -> dict[int, T]:
        """Do the work on each of the `wanted` groups. Small ones are gathered in memory, a few
        megabytes at a time; for a large one, every pass picks its rows out of all."""
        most = tuning.POOL_CELLS // len(self.coder.columns)
        small, found = wanted[labels.counts[wanted] <= most], {}
        if len(small):
            homes = np.full(len(labels), -1)
            homes[small] = (np.cumsum(labels.counts[small]) - 1) // most
            count = int(homes.max()) + 1
            buckets = members.regroup(
                partial(self._deal, labels, homes, count), _join_chunks, count
            )
            found = dict(buckets.sum(partial(self._within, work, labels, batch_rows)))
        for code in np.setdiff1d(wanted, small).tolist():
            rows = members.map(partial(self._only, labels, code))
            found[code] = work(Dataset(rows, self.coder, is_in_memory=False))
        return found

    def _only(self, labels: KeyedLevels, code: int, chunk: Chunk) -> Chunk:
        return chunk.filter(self.codes(labels, chunk) == code)

    def _deal(self, labels: KeyedLevels, homes: Ints, count: int, chunk: Chunk) -> list[Chunk]:
        places = homes[self.codes(labels, chunk)]
        return [chunk.filter(places == home) for home in range(count)]

    def _within(
        self,
        work: Callable[[Dataset], T],
        labels: KeyedLevels,
        batch_rows: int | None,
        bucket: Chunk,
    ) -> list[tuple[int, T]]:
        found = []
        for code, rows in runs_of(self.codes(labels, bucket)):
            runs = (rows[run] for run in tuning.runs(len(rows), batch_rows or len(rows)))
            pieces = Stream.of([take_chunk_rows(bucket, run) for run in runs])
            coder = replace(self.coder, data_rows=len(rows))
            found.append((code, work(Dataset(pieces, coder, is_in_memory=False))))
        return found


def runs_of(codes: Ints) -> list[tuple[int, Ints]]:
    """Each code that occurs, with its rows in order."""
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    ends = itertools.pairwise([*starts.tolist(), len(order)])
    return [(code, order[slice(*run)]) for code, run in zip(present.tolist(), ends, strict=True)]


def take_chunk_rows(chunk: Chunk, rows: Ints) -> Chunk:
    kept = (rows if chunk.kept is None else chunk.kept[rows]).astype(np.int64)
    return replace(chunk, frame=chunk.frame[rows], kept=kept)


def _join_chunks(shares: Sequence[Chunk]) -> Chunk:
    frame = pl.concat([one.frame for one in shares], how="vertical_relaxed", rechunk=True)
    return Chunk(frame, "the data", 0, 0, np.concatenate([one.positions for one in shares]))
