"""Exact quantiles in bounded memory, by passes that narrow in on the values wanted.

Floats are mapped to integers in the same order. A pass counts them by their leading bits, as
many as a table of fixed size can tell apart; the next looks only inside the bins that hold a
wanted rank. Few distinct values take one pass, and a billion take two or three.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats
from leastwise.transforms.base import Passes

_BINS = 2**17
_KNOT_BINS = 2**14
_SIGN = np.uint64(1 << 63)

_Keys = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class _Histogram:
    bins: _Keys  # ascending: keys without their last `shift` bits
    counts: NDArray[np.int64]
    shift: int
    most: int  # bins

    @classmethod
    def of_sorted(cls, bins: _Keys, counts: NDArray[np.int64], shift: int, most: int) -> _Histogram:
        if not len(bins):
            return cls(bins, counts, shift, most)
        # Neighbours fall into one bin once every bit in which they differ is dropped.
        differences = bins[1:] ^ bins[:-1]
        dropped = 0
        if len(bins) > most:
            dropped = int(np.partition(differences, -most)[-most]).bit_length()
        starts = np.append(0, np.flatnonzero(differences >> dropped) + 1)
        return cls(bins[starts] >> dropped, np.add.reduceat(counts, starts), shift + dropped, most)

    def __add__(self, other: _Histogram) -> _Histogram:
        shift = max(self.shift, other.shift)
        bins = np.concatenate(
            [part.bins >> np.uint64(shift - part.shift) for part in (self, other)]
        )
        order = np.argsort(bins, kind="stable")
        return self.of_sorted(
            bins[order], np.append(self.counts, other.counts)[order], shift, self.most
        )


@dataclass(frozen=True)
class _Ends:
    low: float
    high: float

    def __add__(self, other: _Ends) -> _Ends:
        return _Ends(min(self.low, other.low), max(self.high, other.high))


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
    keys = _sorted_keys(values)
    if within is not None:
        keys = keys[np.isin(keys >> shift, within)]
    return _Histogram.of_sorted(keys, np.ones(len(keys), dtype=np.int64), 0, _BINS)


def distinct_quantiles(counts: Sequence[int], follows_rows: bool = False) -> Passes[list[Floats]]:
    """For each of some columns, in one pass: up to so many rising values from its least to its
    greatest. They divide its distinct values evenly. If those are very many, or if they are to
    follow the rows, they divide the rows, of which one value may have only a few shares."""
    found: tuple[tuple[_Histogram, _Ends], ...] = yield _count_each
    return [_even_cuts(*one, count, follows_rows) for one, count in zip(found, counts, strict=True)]


def _count_each(*columns: Floats) -> tuple[tuple[_Histogram, _Ends], ...]:
    def of(values: Floats) -> tuple[_Histogram, _Ends]:
        keys, ones = _sorted_keys(values), np.ones(len(values), dtype=np.int64)
        ends = _Ends(values.min(initial=np.inf), values.max(initial=-np.inf))
        return _Histogram.of_sorted(keys, ones, 0, _KNOT_BINS), ends

    return tuple(map(of, columns))


def _even_cuts(histogram: _Histogram, extent: _Ends, count: int, follows_rows: bool) -> Floats:
    values, shares = _floats(histogram.bins << np.uint64(histogram.shift)), np.linspace(0, 1, count)
    if len(values) <= count and not histogram.shift:
        return values
    if not (histogram.shift or follows_rows):
        return np.quantile(values, shares)
    ends = np.minimum(histogram.counts, histogram.counts.sum() / count).cumsum()
    cuts = values[np.searchsorted(ends, shares[1:-1] * ends[-1])]
    return np.unique(np.r_[extent.low, cuts.clip(extent.low, extent.high), extent.high])


def _sorted_keys(values: Floats) -> _Keys:
    bits = (values + 0.0).view(np.int64)  # adding turns −0 into 0
    # Every bit of a negative number is flipped, and only the sign of any other.
    return np.sort(bits.view(np.uint64) ^ ((bits >> 63).view(np.uint64) | _SIGN))


def _floats(keys: _Keys) -> Floats:
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
