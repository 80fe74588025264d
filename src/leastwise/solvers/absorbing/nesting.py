"""Whether each level of a category lies within one cluster, as a sum."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Ints, Mask
from leastwise.solvers.absorbing.buckets import Pattern


@dataclass(frozen=True, eq=False)
class Nesting:
    holds: bool
    is_seen: Mask  # for each unknown level; a group is whole in its bucket, and needs no record
    clusters: Ints

    @classmethod
    def of(cls, pattern: Pattern, column: int, keys: Ints, unknowns: int) -> Nesting:
        """For one column of the pattern, and each row's cluster in one way of clustering."""
        is_seen, clusters = np.zeros(unknowns, dtype=np.bool_), np.zeros(unknowns, dtype=np.int64)
        if pattern.is_grouped and column == 0:
            expected = pattern.to_rows(keys[pattern.starts[:-1]])
        else:
            slots = pattern.slots[:, column].astype(np.intp)
            is_seen[slots], clusters[slots] = True, keys
            expected = clusters[slots]
        return cls(np.array_equal(keys, expected), is_seen, clusters)

    def __add__(self, other: Nesting) -> Nesting:
        differs = self.is_seen & other.is_seen & (self.clusters != other.clusters)
        holds = self.holds and other.holds and not differs.any()
        clusters = np.where(self.is_seen, self.clusters, other.clusters)
        return Nesting(holds, self.is_seen | other.is_seen, clusters)
