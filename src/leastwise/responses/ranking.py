"""The area under the ROC curve and Gini's index, from a summary that merges."""

from __future__ import annotations

from dataclasses import dataclass, replace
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
        return cls.of_amounts(scores, weights * np.array([1 - y, y]))

    @classmethod
    def of_amounts(cls, scores: Floats, amounts: Floats) -> Self:
        """Any number of amounts × rows, in the place of the classes' weights."""
        return cls(scores, amounts)._with_pooled_scores()

    def __add__(self, other: Self) -> Self:
        weights, bits = np.hstack([self.weights, other.weights]), min(self.bits, other.bits)
        return type(self)(np.r_[self.scores, other.scores], weights, bits)._with_pooled_scores()

    def value(self) -> float | None:
        """The chance that a row of the later class outscores one of the first; a tie is a half."""
        first, later = self.tied_weights()[:2]
        pairs = float(first.sum() * later.sum())
        return float(later @ (np.cumsum(first) - first / 2)) / pairs if pairs else None

    def tied_weights(self) -> Floats:
        """With the scores that differ only by rounding as one."""
        ranks = ranks_with_ties(self.scores)
        return np.array([np.bincount(ranks, one) for one in self.weights], np.float64)

    def _with_pooled_scores(self) -> Self:
        digits, exponents = np.frexp(self.scores)
        cut = np.ldexp(np.floor(np.ldexp(digits, self.bits)), exponents - self.bits)
        scores, places = np.unique(cut, return_inverse=True)
        weights = np.array([np.bincount(places, one, len(scores)) for one in self.weights], float)
        if len(scores) > _MOST_SCORES:
            return type(self)(scores, weights, min(self.bits - 2, 24))._with_pooled_scores()
        return replace(self, scores=scores, weights=weights)


class Gini(Ranking):
    """1 − 2 × the area under the Lorenz curve: the share of Σ w y against the share of Σ w, with
    the rows in the order of their predictions. Its amounts are w, w y and 1."""

    metric: ClassVar[str] = "gini"

    def value(self) -> float | None:
        above = super().value()  # the chance that a unit of y outranks a unit of weight
        return None if above is None or self.weights[2].sum() < 2 else 2 * above - 1


def order_of_means(means: Floats) -> Floats:
    """Scores that put these in order. Ties are judged against 1, so small ones go by their log."""
    return np.asarray(np.sign(means) * np.log1p(np.abs(means).clip(max=2.0**800) * 2.0**200))
