"""Exact quantiles in bounded memory, by passes that narrow in on the values wanted.

Floats are mapped to integers in the same order. A pass counts them by their leading bits, as
many as a table of fixed size can tell apart; the next looks only inside the bins that hold a
wanted rank. Few distinct values take one pass, and a billion take two or three.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats
from leastwise.transforms.base import Passes

_BINS = 2**17
_SIGN = np.uint64(1 << 63)

_Keys = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class _Histogram:
    bins: _Keys  # ascending: keys without their last `shift` bits
    counts: NDArray[np.int64]
    shift: int

    @classmethod
    def of_sorted(cls, bins: _Keys, counts: NDArray[np.int64], shift: int) -> _Histogram:
        if not len(bins):
            return cls(bins, counts, shift)
        # Neighbours fall into one bin once every bit in which they differ is dropped.
        differences = bins[1:] ^ bins[:-1]
        dropped = 0
        if len(bins) > _BINS:
            dropped = int(np.partition(differences, -_BINS)[-_BINS]).bit_length()
        starts = np.append(0, np.flatnonzero(differences >> dropped) + 1)
        return cls(bins[starts] >> dropped, np.add.reduceat(counts, starts), shift + dropped)

    def __add__(self, other: _Histogram) -> _Histogram:
        shift = max(self.shift, other.shift)
        bins = np.concatenate(
            [part.bins >> np.uint64(shift - part.shift) for part in (self, other)]
        )
        order = np.argsort(bins, kind="stable")
        return self.of_sorted(bins[order], np.append(self.counts, other.counts)[order], shift)


def quantiles(intervals: int, limits: tuple[float, float] | None = None) -> Passes[Floats]:
    """The least value, the greatest, and the cuts between them into equal shares, interpolated
    as R and NumPy do by default. Only the values within `limits` count. Empty if there are none."""
    histogram: _Histogram = yield partial(_count, limits, None, 0)
    total = int(histogram.counts.sum())
    if not total:
        return np.empty(0)
    below, remainder = np.divmod(np.arange(intervals + 1) * (total - 1), intervals)
    ranks = np.stack([below, np.where(remainder > 0, below + 1, below)])
    while True:
        ends = np.cumsum(histogram.counts)
        places = np.searchsorted(ends, ranks, side="right")
        if not histogram.shift:
            low, high = _floats(histogram.bins[places])
            cuts: Floats = low + (high - low) * (remainder / intervals)
            return cuts
        is_wanted = np.zeros(len(ends), dtype=bool)
        is_wanted[places] = True
        ranks = ranks - np.cumsum(histogram.counts * ~is_wanted)[places]
        histogram = yield partial(_count, limits, histogram.bins[is_wanted], histogram.shift)


def _count(
    limits: tuple[float, float] | None, within: _Keys | None, shift: int, values: Floats
) -> _Histogram:
    if limits is not None:
        values = values[(limits[0] <= values) & (values <= limits[1])]
    bits = (values + 0.0).view(np.uint64)  # adding turns −0 into 0
    keys = np.sort(np.where(bits & _SIGN, ~bits, bits | _SIGN))
    if within is not None:
        keys = keys[np.isin(keys >> shift, within)]
    return _Histogram.of_sorted(keys, np.ones(len(keys), dtype=np.int64), 0)


def _floats(keys: _Keys) -> Floats:
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
