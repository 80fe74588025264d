"""The area under the ROC curve, from a summary that merges."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from leastwise.arrays import Floats, Ints

_MOST_SCORES = 2**20
# Equal rows can get scores that differ in their last digits, by where they stand in a batch.
_TIE_TOLERANCE = 1e-10


class Ordering(Protocol):
    """A test score of how well rows are put in order, which is no mean over rows."""

    metric: ClassVar[str]

    def __add__(self, other: Self) -> Self: ...

    def value(self) -> float | None:
        """None where no pair of rows has a known order."""


def ranks_with_ties(scores: Floats) -> Ints:
    """From 0, for scores that are in rising order."""
    with np.errstate(invalid="ignore"):  # infinite scores
        is_apart = np.diff(scores) > _TIE_TOLERANCE * np.clip(np.abs(scores[1:]), 1.0, 1e300)
    return np.asarray(np.r_[0, np.cumsum(is_apart)][: len(scores)])


@dataclass(frozen=True, eq=False)
class Ranking:
    """The weight of each class at each distinct score. Past a million, scores lose last bits."""

    metric: ClassVar[str] = "auc"

    scores: Floats  # rising
    weights: Floats  # of the first class, and of the later
    bits: int = 53

    @classmethod
    def of(cls, scores: Floats, y: Floats, weights: Floats) -> Ranking:
        return cls(scores, weights * np.array([1 - y, y]))._with_pooled_scores()

    def __add__(self, other: Ranking) -> Ranking:
        weights, bits = np.hstack([self.weights, other.weights]), min(self.bits, other.bits)
        return Ranking(np.r_[self.scores, other.scores], weights, bits)._with_pooled_scores()

    def value(self) -> float | None:
        """The chance that a row of the later class outscores one of the first; a tie is a half."""
        ranks = ranks_with_ties(self.scores)
        first, later = (np.bincount(ranks, one) for one in self.weights)
        pairs = float(first.sum() * later.sum())
        return float(later @ (np.cumsum(first) - first / 2)) / pairs if pairs else None

    def _with_pooled_scores(self) -> Ranking:
        digits, exponents = np.frexp(self.scores)
        cut = np.ldexp(np.floor(np.ldexp(digits, self.bits)), exponents - self.bits)
        scores, places = np.unique(cut, return_inverse=True)
        weights = np.array([np.bincount(places, one, len(scores)) for one in self.weights], float)
        if len(scores) > _MOST_SCORES:
            return Ranking(scores, weights, min(self.bits - 2, 24))._with_pooled_scores()
        return Ranking(scores, weights, self.bits)
