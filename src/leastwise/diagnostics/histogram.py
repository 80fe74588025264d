"""Sums by bins of a value whose range is not known beforehand."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats

_BINS = 4096


@dataclass(frozen=True, eq=False)
class Histogram:
    """Bin k covers [k, k + 1) · 2^exponent, for the least exponent that needs at most 4,096 bins.

    Bins of one width nest in those of the next, so any split of the rows merges to the same bins.
    """

    low: float
    high: float
    sums: Floats  # for each bin: the count, then the sum of each column

    @classmethod
    def of(cls, values: Floats, *columns: Floats) -> Histogram:
        """There must be at least one value, and all must be finite."""
        low, high = float(values.min()), float(values.max())
        exponent, first, size = _grid(low, high)
        bins = np.floor(values * 2.0**-exponent).astype(np.intp)
        bins -= first
        sums = [np.bincount(bins, column, size) for column in (None, *columns)]
        return cls(low, high, np.array(sums, dtype=np.float64))

    @property
    def edges(self) -> Floats:
        exponent, first, size = _grid(self.low, self.high)
        return np.clip((first + np.arange(size + 1)) * 2.0**exponent, self.low, self.high)

    def __add__(self, other: Histogram) -> Histogram:
        low, high = min(self.low, other.low), max(self.high, other.high)
        exponent, first, size = _grid(low, high)
        sums = np.zeros((len(self.sums), size))
        for part in (self, other):
            finer, start, count = _grid(part.low, part.high)
            bins = ((start + np.arange(count)) >> min(exponent - finer, 63)) - first
            sums += [np.bincount(bins, row, size) for row in part.sums]
        return Histogram(low, high, sums)


def _grid(low: float, high: float) -> tuple[int, int, int]:
    """The exponent, the first bin and the number of bins."""
    exponent = math.frexp(max(abs(low), abs(high), 1e-280))[1] - 52
    if high > low:
        exponent = max(exponent, math.frexp((high - low) / _BINS)[1] - 1)
    while True:
        first, last = (math.floor(end * 2.0**-exponent) for end in (low, high))
        if last - first < _BINS:
            return exponent, first, last - first + 1
        exponent += 1
