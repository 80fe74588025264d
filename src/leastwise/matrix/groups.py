"""Rows with random effects: each one's level of each grouping, and the columns that vary there."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.matrix.batch import Batch

_SAMPLE_ROWS = 15


@dataclass(frozen=True, eq=False)
class GroupRows:
    """Some rows, as one grouping sees them."""

    keys: Ints  # of its levels, sorted
    codes: Ints  # each row's place among those; −1 for a level that has none
    columns: tuple[Hashable, ...]  # what each column of z is
    origin: Floats  # of [1, z]; 0 for the constant
    values: Floats  # [1, z] − origin, as columns × rows

    @classmethod
    def of(cls, keys: Ints, codes: Ints, columns: tuple[Hashable, ...], z: Floats) -> GroupRows:
        """Measured from a typical row of z, which is rows × columns. Where 0 is typical too, it is
        taken: batches merge more quickly if they share their origin."""
        sample = np.sort(z[:: max(len(z) // _SAMPLE_ROWS, 1)], axis=0)
        origin = np.r_[0.0, sample[len(sample) // 2] if len(z) else np.zeros(z.shape[1])]
        if len(z):
            quarter = len(sample) // 4
            origin[1:][(sample[quarter] <= 0) & (sample[-1 - quarter] >= 0)] = 0.0
        values = np.ones((len(origin), len(z)))
        np.subtract(z.T, origin[1:, None], out=values[1:])
        return cls(keys, codes.astype(np.int32, copy=False), columns, origin, values)

    def __getitem__(self, rows: slice) -> GroupRows:
        return replace(self, codes=self.codes[rows], values=self.values[:, rows])

    def about(self, origin: Floats) -> GroupRows:
        if np.array_equal(origin, self.origin):
            return self
        return replace(self, origin=origin, values=self.values + (self.origin - origin)[:, None])

    def matvec(self, effects: Floats) -> Floats:
        """Each row's share of effects of columns × levels, which may have more axes after those."""
        return np.asarray(
            sum(
                (own.take(self.codes, axis=0).T * column).T
                for own, column in zip(effects, self.values, strict=True)
            )
        )

    def rmatvec(self, weights: Floats) -> Floats:
        """Columns × levels: the weighted sum of each column in each level."""
        sums = [np.bincount(self.codes, weights * one, len(self.keys)) for one in self.values]
        return np.array(sums, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class GroupedBatch:
    batch: Batch
    groups: tuple[GroupRows, ...] = ()

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def nbytes(self) -> int:
        return self.batch.nbytes + sum(one.codes.nbytes + one.values.nbytes for one in self.groups)
