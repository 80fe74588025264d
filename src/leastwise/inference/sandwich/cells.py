"""Totals over clusters, or the cells in which they cross. Those may be as many as the rows.

Cells that are few are summed in the first pass. Otherwise the rows are dealt into buckets of whole
cells, which may wait on disk, and only a few cells have their sums in memory at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from leastwise import tuning
from leastwise.inference.sandwich.groups import (
    GroupSums,
    Keys,
    RowGroups,
    sum_in_blocks,
    whole_groups,
)
from leastwise.matrix import Batch
from leastwise.running.stream import Stream, merge_all
from leastwise.solvers.problem import Bread

T = TypeVar("T")

_FEW_DUMMIES = 32


@dataclass(frozen=True, eq=False)
class HeldSums:
    sums: GroupSums | None  # None once they are too many to hold
    row_bytes: int
    most: float

    def __add__(self, other: HeldSums) -> HeldSums:
        row_bytes = self.row_bytes + other.row_bytes
        if self.sums is None or other.sums is None:
            return HeldSums(None, row_bytes, self.most)
        sums = self.sums + other.sums
        return HeldSums(sums if len(sums) <= self.most else None, row_bytes, self.most)


@dataclass(frozen=True, eq=False)
class Cells:
    """One way to group the rows, and what to sum in each group."""

    bread: Bread
    keys: Keys
    summarise: Callable[[RowGroups], GroupSums] = RowGroups.gradient_sums
    holds_small: bool = False  # whether any number are held, if each takes about a row's room

    def held(self, batch: Batch) -> HeldSums:
        is_small = len(self.bread.whitener) <= len(batch.x.dense_at) + _FEW_DUMMIES
        most = math.inf if self.holds_small and is_small else self._most
        groups = RowGroups(self.bread, batch, self.keys(batch))
        sums = self.summarise(groups) if len(groups.keys) <= most else None
        return HeldSums(sums, batch.nbytes, most)

    def total(self, function: Callable[[GroupSums], T], held: HeldSums, rows: Stream[Batch]) -> T:
        """Of a function that adds up over whole cells."""
        if held.sums is not None:
            return function(held.sums)
        count = held.row_bytes // (8 * tuning.POOL_CELLS) + 1
        return whole_groups(rows, self.keys, count).sum(partial(self._of_bucket, function))

    @property
    def _most(self) -> int:
        return max(tuning.POOL_CELLS // len(self.bread.whitener), 1)

    def _of_bucket(self, function: Callable[[GroupSums], T], bucket: Batch) -> T:
        keys = self.keys(bucket)
        order = np.argsort(keys, kind="stable")
        starts = np.unique(keys[order], return_index=True)[1]
        cuts = [0, *starts[:: self._most // 8 + 1][1:], len(keys)]
        runs = (bucket[order[start:stop]] for start, stop in pairwise(cuts))
        return merge_all(function(sum_in_blocks(self._sums, self.bread, run)) for run in runs)

    def _sums(self, batch: Batch) -> GroupSums:
        return self.summarise(RowGroups(self.bread, batch, self.keys(batch)))
