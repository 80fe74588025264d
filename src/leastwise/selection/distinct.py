"""A uniform sample of the distinct values of a column, or of the distinct rows of a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints
from leastwise.matrix.keys import random_keys


@dataclass(frozen=True, eq=False)
class DistinctSample:
    """The `size` values of least hash, each with all its occurrences. So it depends neither on
    the order of the rows nor on how they are read, and has every value while they are few."""

    size: int
    hashes: Ints  # ascending
    counts: Floats
    values: NDArray[Any]

    @classmethod
    def of(
        cls, size: int, keys: NDArray[Any], values: NDArray[Any], counts: Floats | None = None
    ) -> DistinctSample:
        """`keys` have 64 bits, and are equal where the values are."""
        counts = np.ones(len(keys)) if counts is None else counts
        return cls._least(size, random_keys(keys.view(np.int64)), counts, values)

    @classmethod
    def _least(
        cls, size: int, hashes: Ints, counts: Floats, values: NDArray[Any]
    ) -> DistinctSample:
        hashes, first, places = np.unique(hashes, return_index=True, return_inverse=True)
        totals = np.bincount(places, counts).astype(np.float64)
        return cls(size, hashes[:size].copy(), totals[:size].copy(), values[first[:size]])

    def __add__(self, other: DistinctSample) -> DistinctSample:
        return self._least(
            self.size,
            np.concatenate([self.hashes, other.hashes]),
            np.concatenate([self.counts, other.counts]),
            np.concatenate([self.values, other.values]),
        )

    @property
    def distinct(self) -> int:
        """How many values there are: exact up to `size`, and then (size − 1) / the last hash as a
        share of all hashes, whose relative error is about 1 / √size."""
        if len(self.hashes) < self.size:
            return len(self.hashes)
        return round((self.size - 1) * 2.0**63 / float(self.hashes[-1]))

    @property
    def has_repeats(self) -> bool:
        return bool((self.counts > 1).any())
