"""Harrell's concordance of risks with lifetimes, from a summary that merges."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.losses import Loss
from leastwise.losses.survival import SurvivalLoss, without_ties
from leastwise.matrix import Batch
from leastwise.matrix.keys import random_keys
from leastwise.responses.ranking import ranks_with_ties

_ROUNDING_IN_TIES = 1e-5  # 10⁻¹⁵ of a risk, over the tolerance of `ranks_with_ties`
_MOST_ROWS = 2**20


@dataclass(frozen=True, eq=False)
class Concordance:
    """Of the pairs in which one row had its event while the other was still at risk, the share in
    which the first had the higher risk. A pair weighs the product of its rows' weights. Equal
    risks count a half, and two events at one time are no pair.

    It is exact up to half a million distinct rows. Past that, an even sample stands for them.
    """

    metric: ClassVar[str] = "concordance"

    rows: Floats  # [censoring, stratum, time, risk, entry] × rows; pairs lie within a stratum
    weights: Floats

    @classmethod
    def of(cls, loss: Loss, batch: Batch, scores: Floats) -> Concordance:
        assert isinstance(loss, SurvivalLoss)
        roles, rows = batch.roles, np.zeros((5, len(batch)))
        rows[0], rows[2], rows[3] = roles.censoring, batch.y, loss.risks(scores)
        if roles.stratum is not None:
            rows[1] = random_keys(roles.stratum) >> 10  # as many bits as a float holds
        rows[4] = -np.inf if roles.entry is None else roles.entry
        return cls(rows, np.asarray(batch.row_weights))._with_bounded_size()

    def __add__(self, other: Concordance) -> Concordance:
        rows, weights = np.hstack([self.rows, other.rows]), np.r_[self.weights, other.weights]
        return Concordance(rows, weights)._with_bounded_size()

    def value(self) -> float | None:
        (censoring, strata, times, risks, entries), weights = self.rows, self.weights
        # A row that enters late is cancelled, up to then, by a censored twin of negative weight.
        late = np.flatnonzero(entries > -np.inf)
        both = np.r_[np.arange(len(times)), late]
        clock, weights = np.r_[times, entries[late]], np.r_[weights, -weights[late]]
        turns = np.asarray(np.digitize(clock, without_ties(np.unique(clock))))
        # However short its span, a row is at risk at its own end.
        turns[len(times) :] = np.minimum(turns[len(times) :], turns[late] - 1)
        keys = np.array([strata[both], turns, np.r_[censoring, np.ones(len(late))]])
        order = np.lexsort(keys[::-1])
        keys, weights = keys[:, order], weights[order]
        distinct, places = np.unique(risks, return_inverse=True)
        ranks = ranks_with_ties(_about_middle(distinct))[places][both][order]
        # An event's partners are the rest of its stratum, after the events of its own time.
        events = np.flatnonzero(keys[2] == 0)
        starts, stops = _ends_of_runs(keys)[events], _ends_of_runs(keys[:1])[events]
        totals = np.r_[0.0, np.cumsum(weights)]
        pairs = float(weights[events] @ (totals[stops] - totals[starts]))
        if not pairs > 1e-12 * np.abs(weights).sum() * weights.max(initial=0.0):
            return None
        below = _weight_below(ranks, weights, ranks[events], starts, stops)
        return float(weights[events] @ below) / pairs

    def _with_bounded_size(self) -> Concordance:
        if len(self.weights) <= _MOST_ROWS:
            return self
        order = np.lexsort(self.rows[::-1])
        rows = self.rows[:, order]
        starts = np.flatnonzero(_is_new(rows))
        rows, weights = rows[:, starts], np.add.reduceat(self.weights[order], starts)
        if len(weights) > _MOST_ROWS // 2:
            events = np.searchsorted(rows[0], 1.0)  # which may be rare, and so are thinned apart
            weights = np.concatenate([*map(_thinned_weights, np.split(weights, [events]))])
        return Concordance(rows[:, weights > 0], weights[weights > 0])


def _thinned_weights(weights: Floats) -> Floats:
    """The same total, in equal parts that go to rows at even steps along the summed weights."""
    if len(weights) <= (count := _MOST_ROWS // 4):
        return weights
    step = weights.sum() / count
    return np.asarray(step * np.diff(np.rint(np.cumsum(weights) / step), prepend=0.0))


def _is_new(keys: Floats) -> Mask:
    """Of keys × rows: whether each row differs from the one before it."""
    is_new = np.ones(keys.shape[1], dtype=np.bool_)
    is_new[1:] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
    return is_new


def _about_middle(risks: Floats) -> Floats:
    """Of risks in order. Cox's have no intercept, so they may lie far from 0, and the digits that
    all share must not count for a tie. The last few, which are rounding, still do."""
    middle = risks[len(risks) // 2 :][:1]
    return np.asarray((risks - middle) / np.maximum(_ROUNDING_IN_TIES * np.abs(middle), 1.0))


def _ends_of_runs(keys: Floats) -> Ints:
    """For each row, the place of the next that differs from it."""
    is_new = _is_new(keys)
    return np.asarray(np.r_[np.flatnonzero(is_new), len(is_new)][np.cumsum(is_new)])


def _weight_below(ranks: Ints, weights: Floats, bounds: Ints, starts: Ints, stops: Ints) -> Floats:
    """For each bound, the weight of rows start:stop of a lower rank, and half that of its own.

    This is a wavelet matrix. From the highest bit down, the rows with a 0 there move in front of
    those with a 1, and each range follows the rows that still agree with its bound.
    """
    below = np.zeros(len(bounds))
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_low, goes_high = (ranks >> bit) & 1 == 0, (bounds >> bit) & 1 == 1
        counts = np.r_[0, np.cumsum(is_low)]
        totals = np.r_[0.0, np.cumsum(np.where(is_low, weights, 0.0))]
        below += np.where(goes_high, totals[stops] - totals[starts], 0.0)
        starts, stops = (
            np.where(goes_high, counts[-1] + at - counts[at], counts[at]) for at in (starts, stops)
        )
        order = np.argsort(~is_low, kind="stable")
        ranks, weights = ranks[order], weights[order]
    totals = np.r_[0.0, np.cumsum(weights)]
    return np.asarray(below + (totals[stops] - totals[starts]) / 2)
