"""The meat of the cells in which several ways of clustering cross. They may be as many as the rows.

Cells that are few are summed with the clusters. Otherwise the rows are dealt into buckets of whole
cells, which may wait on disk, and only a few cells have their sums in memory at a time.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.inference.sandwich.groups import (
    GroupSums,
    Keys,
    RowGroups,
    whole_groups,
)
from leastwise.matrix import Batch
from leastwise.running.stream import Stream, merge_all
from leastwise.solvers.problem import Bread


@dataclass(frozen=True, eq=False)
class Cells:
    sums: GroupSums | None  # None once they are too many to hold
    row_bytes: int

    @classmethod
    def of(cls, bread: Bread, keys: Keys, batch: Batch) -> Cells:
        groups = RowGroups(bread, batch, keys(batch))
        are_few = len(groups.keys) <= _most_cells(len(bread.whitener))
        return cls(groups.gradient_sums() if are_few else None, batch.nbytes)

    def __add__(self, other: Cells) -> Cells:
        row_bytes = self.row_bytes + other.row_bytes
        if self.sums is None or other.sums is None:
            return Cells(None, row_bytes)
        sums = self.sums + other.sums
        are_few = len(sums) <= _most_cells(sums.sums["gradients"].shape[1])
        return Cells(sums if are_few else None, row_bytes)

    def meat(self, bread: Bread, keys: Keys, batches: Stream[Batch]) -> Floats:
        if self.sums is not None:
            return self.sums.meat(bread)
        count = self.row_bytes // (8 * tuning.POOL_CELLS) + 1
        return whole_groups(batches, keys, count).sum(partial(_meat_of_whole_cells, bread, keys))


def _most_cells(width: int) -> int:
    return max(tuning.POOL_CELLS // width, 1)


def _meat_of_whole_cells(bread: Bread, keys: Keys, bucket: Batch) -> Floats:
    own = keys(bucket)
    order = np.argsort(own, kind="stable")
    starts = np.unique(own[order], return_index=True)[1]
    cuts = [0, *starts[:: _most_cells(4 * len(bread.whitener))][1:], len(own)]
    runs = (order[start:stop] for start, stop in pairwise(cuts))
    return merge_all(
        RowGroups(bread, bucket[rows], own[rows]).gradient_sums().meat(bread) for rows in runs
    )
