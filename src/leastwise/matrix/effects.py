"""The fitted effects of absorbed categories: the coefficients of dummies that were never made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Effects:
    values: Sequence[Floats]  # for each category, by code; NaN for a level that was dropped
    # For two categories whose levels fall into groups that share no row: each level's group.
    islands: Mapping[tuple[int, int], tuple[Ints, Ints]]
    singletons: int = 0  # rows dropped for being alone in a level
    separated: int = 0  # rows dropped for a count of 0 that the model can fit exactly

    @property
    def levels(self) -> list[int]:
        return [int(np.isfinite(values).sum()) for values in self.values]

    def of_rows(self, codes: Ints) -> Floats:
        """For rows × categories of codes. NaN where the training rows do not settle the sum:
        one island's effects can rise in one category and fall in the other."""
        total = np.zeros(len(codes))
        for values, own in zip(self.values, codes.T, strict=True):
            total += values.take(own)
        for (first, second), (ours, theirs) in self.islands.items():
            total[ours.take(codes[:, first]) != theirs.take(codes[:, second])] = np.nan
        return total
