"""Which inputs, and which pairs of them, have something left to tell: from binned residuals.

Give each cell of the bins an effect of variance v. With G and W its sums of the slopes and the
curvatures, the logarithm of the marginal likelihood rises by Σ (G² / (W + 1/v) − log(1 + v W)) / 2.
A candidate's gain is the most of that over a few v and a few sizes of cell.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Ints

BINS = 24
SIZES = (2, 3, 6, 12, BINS)  # bins along each number
_VARIANCES = np.array([0.1, 0.5, 2.5, 12.0, 100.0])  # times the mean W of a cell that has rows
_SHORT_LIST = 40


@dataclass(frozen=True, eq=False)
class BinnedInput:
    """One input of the rows."""

    codes: Ints  # below `BINS`
    merges: Floats  # sizes × bins × bins: 1 where a bin is part of a wider one
    distinct: int

    @classmethod
    def of_numbers(cls, values: Floats, counts: Floats) -> BinnedInput:
        """A value of many rows gets a bin to itself."""
        distinct, places = np.unique(values, return_inverse=True)
        shares = np.minimum(np.bincount(places, counts), counts.sum() / BINS)
        bins = np.arange(len(distinct)) if len(distinct) <= BINS else _even_bins(shares, BINS)
        codes = bins[places]
        totals = np.minimum(np.bincount(codes, counts, BINS), counts.sum() / 2)
        wider = [
            _even_bins(totals, size) if size < bins[-1] + 1 else np.arange(BINS) for size in SIZES
        ]
        return cls(codes, np.eye(BINS)[wider], len(distinct))

    @classmethod
    def of_levels(cls, places: Floats, counts: Floats) -> BinnedInput:
        """The rarest share the last bin."""
        codes = places.astype(np.intp)
        totals = np.bincount(codes, counts)
        ranks = np.argsort(np.argsort(-totals, kind="stable"))
        merges = np.tile(np.eye(BINS), (len(SIZES), 1, 1))
        return cls(np.minimum(ranks, BINS - 1)[codes], merges, int(np.count_nonzero(totals)))


def _even_bins(shares: Floats, count: int) -> Ints:
    middles = (shares.cumsum() - shares / 2) / shares.sum()
    return np.asarray(np.minimum(middles * count, count - 1), dtype=np.intp)


class Pair(NamedTuple):
    first: int
    second: int
    size: int  # the number of bins that suits it
    gain: float


@dataclass(eq=False)
class Residuals:
    """Scores × rows, weighted, and over the dispersion."""

    slopes: Floats
    curvatures: Floats

    def curve_gains(self, inputs: Sequence[BinnedInput]) -> Floats:
        merges = np.array([one.merges for one in inputs])
        sums = np.array([self._sums(one.codes, BINS) for one in inputs])
        cells = np.einsum("ptkb,psbc->tpskc", sums, merges)
        return np.asarray(_gains(*cells)[0].max(axis=1))

    def best_pairs(
        self,
        inputs: Sequence[BinnedInput],
        allowed: Sequence[tuple[int, int]],
        most: int,
        least: float,
    ) -> list[Pair]:
        """Each is taken from the residuals in turn, so that one like it no longer counts."""
        found, left = list[Pair](), list(allowed)
        while left and len(found) < most:
            cells = self._cells(inputs, left)
            gains, variances = _gains(*cells)
            order = np.argsort(-gains.max(axis=1), kind="stable")
            best, size = order[0], gains[order[0]].argmax()
            if gains[best, size] < least:
                break
            pair = left[int(best)]
            found.append(Pair(*pair, SIZES[size], float(gains[best, size])))
            slopes, curvatures = cells[:, best, size]
            effects = slopes / (curvatures + 1 / variances[best, size, :, None])
            first, second = (inputs[j].merges[size].argmax(axis=1)[inputs[j].codes] for j in pair)
            self.slopes = self.slopes - self.curvatures * effects[:, first * BINS + second]
            left = [left[j] for j in order[1 : _SHORT_LIST + 1] if gains[j].max() >= least]
        return found

    def _sums(self, codes: Ints, count: int) -> Floats:
        """2 × scores × codes."""
        tables = self.slopes, self.curvatures
        return np.array([[np.bincount(codes, own, count) for own in table] for table in tables])

    def _cells(self, inputs: Sequence[BinnedInput], pairs: Sequence[tuple[int, int]]) -> Floats:
        """2 × pairs × sizes × scores × cells."""
        sums = np.array(
            [self._sums(inputs[j].codes * BINS + inputs[k].codes, BINS**2) for j, k in pairs]
        )
        sums = sums.reshape(len(pairs), 2, 1, -1, BINS, BINS).swapaxes(0, 1)
        first, second = (
            np.array([inputs[j].merges for j in side])[:, :, None]
            for side in zip(*pairs, strict=True)
        )
        cells = first.mT @ sums @ second
        return np.asarray(cells.reshape(*cells.shape[:-2], -1))


def _gains(slopes: Floats, curvatures: Floats) -> tuple[Floats, Floats]:
    """From … × scores × cells: the gain of all scores, and the best variance of each."""
    has_rows = curvatures > 0
    owners = np.nonzero(has_rows.reshape(-1, has_rows.shape[-1]))[0]
    count, squares, weights = has_rows[..., 0].size, slopes[has_rows] ** 2, curvatures[has_rows]
    means = np.bincount(owners, weights, count) / np.bincount(owners, minlength=count).clip(1)
    variances = _VARIANCES[:, None] / means.clip(1e-300)
    gains = np.array(
        [
            np.bincount(owners, squares / (weights + 1 / v) - np.log1p(v * weights), count) / 2
            for v in variances[:, owners]
        ]
    )
    best = variances[gains.argmax(axis=0), np.arange(count)].reshape(has_rows.shape[:-1])
    return gains.max(axis=0).clip(0).reshape(best.shape).sum(axis=-1), best
