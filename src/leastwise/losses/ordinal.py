"""Ordered classes: P(y ≤ k) = F(cutₖ − s), for a distribution function F."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import option
from leastwise.expression import Value, first, of, repeating
from leastwise.links import LOGIT, PROBIT, normal_hazard
from leastwise.losses.base import UNSEEN_LOG_ODDS, Form
from leastwise.losses.hessians import RowHessians
from leastwise.losses.likelihood import Likelihood
from leastwise.losses.logistic import softplus
from leastwise.losses.scores import Columns, Score
from leastwise.matrix import Batch

_UNSEEN_GAP = 1e-12  # between the cut-points of a class that a fit has not seen
_REACH = 30.0  # beyond the outer cut-points by this much, the outer class is surely the likeliest
_BISECTIONS = 80


class Interval(NamedTuple):
    """−log P for P = F(upper) − F(lower), and the sizes of its slopes in those two ends."""

    value: Floats
    of_lower: Floats  # f(lower) / P
    of_upper: Floats  # f(upper) / P


class Cumulative(Likelihood):
    """−log(F(upper) − F(lower)), where those are the cut-points round a row's class, less s.

    The scores are s and then the K − 1 cut-points. So class k lies between scores k and k + 1,
    but that the first class starts at −∞ and the last ends at ∞.
    """

    metric = None
    forms = (Form.ORDERED,)
    classifies = has_deviance = can_separate = is_convex = True
    most_classes = None

    @abstractmethod
    def interval(self, lower: Floats, upper: Floats) -> Interval: ...

    @abstractmethod
    def interval_hessian(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        """The second derivatives of −log P in the lower end, in the upper, and in both."""

    def named_scores(self, classes: Sequence[object] = ()) -> tuple[Score, ...]:
        neighbours = pairwise(classes or range(self.n_classes or 0))
        cut_points = (Score(f"{low}|{high}", Columns.NONE) for low, high in neighbours)
        return Score(has_intercept=False), *cut_points

    def starting_scores(self, sample: Batch, shares: Floats) -> Floats:
        below = np.cumsum(np.maximum(shares[:-1], _UNSEEN_GAP))
        total = below[-1] + max(shares[-1], _UNSEEN_GAP)
        return np.append(0.0, self.mean_link.function(below / total) + sample.mean_offset)

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):  # cut-points that are out of order give NaN
            value, of_lower, of_upper = self.interval(*_ends(y, scores))
        slopes = self._by_score(y, of_lower, -of_upper)
        slopes[0] = of_upper - of_lower
        return value, slopes.T

    def hessian(self, y: Floats, scores: Floats) -> RowHessians:
        with np.errstate(all="ignore"):
            return self._in_scores(y, *self.interval_hessian(*_ends(y, scores)))

    def probabilities(self, scores: Floats) -> Floats:
        gaps, endless = (scores[:, 1:] - scores[:, :1]).T, np.full(len(scores), np.inf)
        with np.errstate(all="ignore"):
            values = [self.interval(*ends).value for ends in pairwise([-endless, *gaps, endless])]
        return np.exp(-np.array(values)).T

    def prediction_gradient(self, scores: Floats) -> Floats:
        """Raising a cut-point moves the density at it from the class above to the class below."""
        densities = self.mean_link.derivative(scores[:, 1:] - scores[:, :1])
        gradient = np.zeros((len(scores), self.outputs, self.outputs))
        cuts = np.arange(1, self.outputs)
        gradient[:, cuts - 1, cuts], gradient[:, cuts, cuts] = densities, -densities
        gradient[:, :, 0] = -np.diff(densities, prepend=0.0, append=0.0)
        return gradient

    def mean(self, scores: Floats) -> Floats:
        """The probability of the highest class."""
        return self.mean_link.inverse(self.binary_score(scores))

    def mean_expression(self, scores: Sequence[Value]) -> Value:
        return self.mean_link.expression(of("-", scores[0], scores[-1]))

    def binary_score(self, scores: Floats) -> Floats:
        return scores[:, 0] - scores[:, -1]

    def likeliest(self, scores: Floats) -> Ints:
        return np.asarray(self.probabilities(scores).argmax(axis=1))

    def class_expression(self, scores: Sequence[Value], labels: Sequence[Value]) -> Value:
        """The likeliest class never falls as s rises, so bisection finds where each one ends."""
        cuts = np.array(scores[1:], dtype=np.float64)
        places, table = np.arange(len(cuts)), np.tile(np.append(0.0, cuts), (len(cuts), 1))
        low, high = np.full((2, len(cuts)), [[cuts[0] - _REACH], [cuts[-1] + _REACH]])
        for _ in range(_BISECTIONS):
            table[:, 0] = middle = (low + high) / 2
            is_past = self.likeliest(table) > places
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)

        def choose(score: Value) -> Value:
            tests = [of("<=", score, end) for end in low.tolist()]
            return first(zip([*tests, of(">", score, float(low[-1]))], labels, strict=True))

        return repeating(scores[0], choose)

    def recession(self, y: Floats) -> Floats:
        return np.where(y == self.outputs - 1, 1.0, np.where(y == 0, -1.0, 0.0))

    def margins(self, y: Floats, scores: Floats) -> Floats:
        lower, upper = _ends(y, scores)
        margins = np.column_stack([-lower, upper])
        return np.where(np.isinf(margins), np.nan, margins)

    def margin_slopes(self, y: Floats, scores: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.column_stack(self.interval(*_ends(y, scores))[1:])

    def tied_hessian(self, y: Floats, is_tied: Mask) -> RowHessians:
        lower = np.where(is_tied[:, 0] & (y > 0), 1.0, 0.0)
        upper = np.where(is_tied[:, 1] & (y < self.outputs - 1), 1.0, 0.0)
        return self._in_scores(y, lower, upper, np.zeros(len(y)))

    def reasons_for_no_optimum(
        self, is_free: Mask, y: Floats, scores: Floats
    ) -> Iterator[tuple[str, str]]:
        """Other classes may overlap and so keep the slopes finite, which is no separation."""
        yield (
            "two neighbouring classes lie so far apart that any cut-point between them will do",
            f"Fit the classes on each side apart, or add a penalty with {option('alpha', 0.01)}.",
        )

    def with_unseen_classes(self, coef: Floats, places: Ints) -> Floats:
        cuts = coef[1:, 0]
        padded = np.r_[cuts[0] - UNSEEN_LOG_ODDS, cuts, cuts[-1] + UNSEEN_LOG_ODDS]
        table = np.zeros((len(places), coef.shape[1]))
        table[0], table[1:, 0] = np.nan_to_num(coef[0]), padded[np.cumsum(places >= 0)[:-1]]
        table[1:, 0] += np.arange(len(places) - 1) * _UNSEEN_GAP * max(np.abs(cuts).max(), 1.0)
        return table

    def _in_scores(self, y: Floats, lower: Floats, upper: Floats, both: Floats) -> RowHessians:
        """From second derivatives in the two ends, each of which is a cut-point less s."""
        diagonal = self._by_score(y, lower, upper)
        diagonal[0] = (lower + both) + (upper + both)
        with_first = self._by_score(y, -(lower + both), -(upper + both))
        pairs = {(0, k): with_first[k] for k in range(1, self.outputs)}
        pairs |= {(k, k + 1): np.where(y == k, both, 0.0) for k in range(1, self.outputs - 1)}
        return RowHessians(diagonal.T, pairs)

    def _by_score(self, y: Floats, lower: Floats, upper: Floats) -> Floats:
        """Scores × rows, with each row's two values at its cut-points. The first is to be set."""
        table, at = np.zeros((self.outputs + 1) * len(y)), _lower_places(y)
        table[at], table[at + len(y)] = lower, upper
        return table.reshape(self.outputs + 1, len(y))[:-1]


class Ordinal(Cumulative):
    """F is the logistic function σ, so P = σ(upper) σ(−lower) (1 − exp(lower − upper))."""

    name = "ordinal"
    mean_link = LOGIT
    model_title, exponentiated_title = "Ordinal logistic regression", "odds ratio"

    def interval(self, lower: Floats, upper: Floats) -> Interval:
        (log_lower, below), (log_upper, above) = softplus(lower), softplus(-upper)
        share = -np.expm1(lower - upper)
        both = 1.0 / share - 1.0
        return Interval(log_lower + log_upper - np.log(share), below + both, above + both)

    def interval_hessian(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        odds = 1.0 / np.expm1(upper - lower)
        both = odds * (1.0 + odds)
        return LOGIT.derivative(lower) + both, LOGIT.derivative(upper) + both, -both


class OrdinalProbit(Cumulative):
    """F is Φ, the normal distribution function."""

    name = "ordinal_probit"
    mean_link = PROBIT
    model_title = "Ordinal probit regression"

    def interval(self, lower: Floats, upper: Floats) -> Interval:
        """An interval to the right of 0 is reflected, since Φ keeps its digits on the left."""
        from scipy.special import log_ndtr

        near, far = np.minimum(upper, -lower), np.minimum(lower, -upper)
        log_near = log_ndtr(near)
        share = -np.expm1(log_ndtr(far) - log_near)
        of_near = normal_hazard(-near) / share
        of_far = of_near * np.exp((near - far) * (near + far) / 2)
        is_reflected = upper > -lower
        return Interval(
            -log_near - np.log(share),
            np.where(is_reflected, of_near, of_far),
            np.where(is_reflected, of_far, of_near),
        )

    def interval_hessian(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        _, of_lower, of_upper = self.interval(lower, upper)
        return (
            np.where(of_lower > 0, of_lower * (of_lower - lower), 0.0),
            np.where(of_upper > 0, of_upper * (of_upper + upper), 0.0),
            -of_lower * of_upper,
        )


def _lower_places(y: Floats) -> Ints:
    """Of each row's lower cut-point, in a flattened table of scores × rows."""
    return np.asarray(y).astype(np.intp) * len(y) + np.arange(len(y))


def _ends(y: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Each row's lower and upper cut-point, less its first score."""
    table = np.empty((scores.shape[1] + 1, len(y)))
    table[0], table[1:-1], table[-1] = -np.inf, scores.T[1:], np.inf
    at = _lower_places(y)
    return table.take(at) - scores[:, 0], table.take(at + len(y)) - scores[:, 0]
