"""The scores of a bucket's rows, from coefficients and absorbed effects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.matrix import Batch
from leastwise.solvers.absorbing.buckets import Bucket, Pattern


@dataclass(frozen=True, eq=False)
class Predictor:
    coef: Floats
    effects: Floats  # by slot
    # Under the Poisson loss the groups have no `effects`: `_poisson_shifts` gives their best ones.
    profiles_groups: bool

    def scores(self, bucket: Bucket) -> Floats:
        scores = self._given_scores(bucket)
        if self.profiles_groups and bucket.pattern.is_grouped:
            scores += bucket.pattern.to_rows(_poisson_shifts(bucket.rows, bucket.pattern, scores))
        return scores

    def profiled_effects(self, bucket: Bucket) -> list[tuple[Ints, Floats]]:
        """The slots of the groups that have no `effects`, and their best ones."""
        if not (self.profiles_groups and bucket.pattern.is_grouped):
            return []
        shifts = _poisson_shifts(bucket.rows, bucket.pattern, self._given_scores(bucket))
        return [(bucket.pattern.groups, shifts)]

    def gradient(self, slopes: Floats, bucket: Bucket) -> Floats:
        """Σ w slope × the row's columns and dummies: for `coef`, and then for `effects`."""
        slopes, of_effects = bucket.rows.weighted(slopes), np.zeros_like(self.effects)
        for slots in self._slots(bucket.pattern).T:
            of_effects += np.bincount(slots, slopes, len(of_effects))
        return np.concatenate([bucket.rows.x.rmatvec(slopes)[1:], of_effects])

    def _given_scores(self, bucket: Bucket) -> Floats:
        scores = bucket.rows.scores(np.r_[0.0, self.coef][None, :])
        for slots in self._slots(bucket.pattern).T:
            scores += self.effects[slots]
        return scores

    def _slots(self, pattern: Pattern) -> Ints:
        return pattern.unknown_slots if self.profiles_groups else pattern.slots


def _poisson_shifts(rows: Batch, pattern: Pattern, scores: Floats) -> Floats:
    """log(Σ w y / Σ w exp(s)) for each group, which makes its means add up to its responses."""
    tops = pattern.by_group(scores, np.maximum)
    means = pattern.by_group(rows.weighted(np.exp(scores - pattern.to_rows(tops))))
    return np.asarray(np.log(pattern.by_group(rows.weighted(rows.y)) / means) - tops)
