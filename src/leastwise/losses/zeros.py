"""Counts with a model of their own for the zeros: zero-inflated, and hurdle."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import DataError, option
from leastwise.expression import Value, first, of, repeating
from leastwise.links import LOG, LOGIT
from leastwise.losses.base import ONLY_ZEROS, SEPARATION_CURE
from leastwise.losses.counts import LARGEST_LOG, Expansion, count_loss, zero_loss
from leastwise.losses.hessians import RowHessians
from leastwise.losses.likelihood import Likelihood
from leastwise.losses.logistic import softplus
from leastwise.losses.scores import Columns, Score
from leastwise.matrix import Batch

_COUNT, _ZERO, _THETA = range(3)  # the places of the scores
_FAR = 8.0  # a logarithm, or log odds, that has run off if the likelihood is flat in it too
_FEW_EXCESS = 3.0  # how far the log odds of an excess zero start below those of any zero
_WEAK_RIDGE = 0.01
_LEAST_GAP = 1e-6  # in log odds; a smaller one may be rounding
_SMALL = 1e-4  # below this, an exported function is three terms of its series


class Parts(NamedTuple):
    """The loss is the sum of the two values."""

    counts: Expansion  # in log μ and any log θ
    zeros: Expansion  # in g
    mixed: Floats  # the second derivatives in g and each of the counts' parameters


class TwoPart(Likelihood):
    """The scores are log μ of the counts, the log odds g of the zeros' model, and any log θ."""

    exponentiated_title, response_range = "ratio", "whole numbers of 0 or more"
    may_have_no_optimum = True
    has_theta = False  # whether the counts are negative binomial, or Poisson's
    zero_sign: float  # 1 if a higher g means more zeros, and −1 if fewer

    @abstractmethod
    def parts(self, y: Floats, counts: Floats, odds: Floats) -> Parts:
        """`counts` are the parameters of `count_loss`, and `odds` is g."""

    def named_scores(self, classes: Sequence[object] = ()) -> tuple[Score, ...]:
        favours = "an excess zero" if self.zero_sign > 0 else "a count above 0"
        scores = Score(), Score("zero", Columns.AFTER_BAR, favours=favours)
        return (*scores, Score.log("theta")) if self.has_theta else scores

    def admits(self, y: Floats) -> Mask:
        return np.equal(np.abs(np.rint(y)), y)

    def starting_scores(self, sample: Batch, shares: Floats) -> Floats:
        if not shares[0]:
            raise DataError(ONLY_ZEROS)
        zeros = np.clip(np.average(sample.y == 0, weights=sample.weights), 0.01, 0.99)
        log_mean = math.log(shares[0] / (1 - zeros)) - sample.mean_offset
        return np.array([log_mean, self.zero_sign * LOGIT.function(zeros), 0.0])[: self.outputs]

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        counts, zeros, _ = self.parts(np.asarray(y), *_split(scores))
        return counts.value + zeros.value, np.insert(counts.slopes, _ZERO, zeros.slopes, axis=0).T

    def hessian(self, y: Floats, scores: Floats) -> RowHessians:
        counts, zeros, mixed = self.parts(np.asarray(y), *_split(scores))
        diagonal = np.insert(counts.curvatures.diagonal().T, _ZERO, zeros.curvatures[0], axis=0)
        entries = [mixed[0], counts.curvatures[0, 1], mixed[1]] if self.has_theta else [mixed[0]]
        pairs = zip(combinations(range(self.outputs), 2), entries, strict=True)
        return RowHessians(diagonal.T, dict(pairs))

    def fisher_information(self, y: Floats, scores: Floats) -> Floats:
        """For Poisson's log μ it is the squared slope that is expected, given whether y is 0.

        Above 0, under either model, y has a truncated mean m and the variance m (1 + μ − m).
        """
        information = self.second_derivative(y, scores)
        if not self.has_theta:
            y, counts = np.asarray(y), np.minimum(_split(scores)[0], LARGEST_LOG)
            slopes, above = self.derivative(y, scores)[:, _COUNT], _truncated_mean(counts)
            variance = above * np.maximum(1 - (above - LOG.inverse(counts[0])), 0.0)
            expected = (slopes + y - above) ** 2 + variance  # the slope falls by 1 for each count
            information[:, _COUNT] = np.where(y > 0, expected, slopes**2)
        return information

    def reasons_for_no_optimum(
        self, is_free: Mask, y: Floats, scores: Floats
    ) -> Iterator[tuple[str, str]]:
        plain = option("loss", "negative_binomial" if self.has_theta else "poisson")
        if is_free[_ZERO] and (self.zero_sign * scores[:, _ZERO] < -_FAR).all():
            zeros = "there are no zeros" if y.all() else "there are no excess zeros"
            cure = f"Pass {plain}, with no bar in the formula."
            if y.all():
                cure += " If a 0 could not have been recorded, a hurdle's other terms are right."
            yield f"{zeros}, so their chance runs to 0", cure
        elif is_free[_ZERO]:
            yield "for some rows the chance of the zeros' model runs to 0 or 1", SEPARATION_CURE
        is_theta_free = self.has_theta and is_free[_THETA]
        if is_theta_free and scores[0, _THETA] > _FAR:
            poisson = self.name.replace("negative_binomial", "poisson")
            yield (
                "the counts vary no more than Poisson's do, so theta runs to infinity",
                f"Pass {option('loss', poisson)}, which fits as well.",
            )
        if is_theta_free and scores[0, _THETA] < -_FAR:
            yield (
                "the counts above 0 have so long a tail that theta runs to 0",
                f"Add terms that explain the large counts, or pass {plain}.",
            )
        elif is_free[_COUNT]:
            yield (
                "some rows have too few counts above 0, or above 1, to settle their mean",
                SEPARATION_CURE,
            )


class ZeroInflated(TwoPart):
    """A row is an excess zero with chance σ(g), and otherwise a count, which may be 0 too."""

    name = "zero_inflated_poisson"
    loss_with_theta: str | None = "zero_inflated_negative_binomial"
    mean_link = LOG
    model_title = "Zero-inflated Poisson regression"
    zero_sign = 1.0

    def parts(self, y: Floats, counts: Floats, odds: Floats) -> Parts:
        """With c the count's own loss, a zero is an excess one with log odds g + c."""
        own = count_loss(y, counts)
        given = np.where(y == 0, odds + own.value, -np.inf)
        of_excess, of_count = LOGIT.inverse(given), LOGIT.inverse(-given)
        variance = of_excess * of_count
        as_excess = np.where(y == 0, -softplus(-odds)[0], -np.inf)
        value = -np.logaddexp(as_excess, -softplus(odds)[0] - own.value)
        # Two forms of one difference: the one of small numbers keeps its digits.
        slope = np.where(odds < 0, LOGIT.inverse(odds) - of_excess, of_count - LOGIT.inverse(-odds))
        zeros = Expansion(value, slope[None], (LOGIT.derivative(odds) - variance)[None, None])
        return Parts(
            own.through(np.zeros(len(y)), of_count, -variance), zeros, -variance * own.slopes
        )

    def mean(self, scores: Floats) -> Floats:
        return np.exp(scores[:, _COUNT] - softplus(scores[:, _ZERO])[0])

    def mean_expression(self, scores: Sequence[Value]) -> Value:
        of_count = of("capped exp", scores[_ZERO]) + 1.0
        return of("/", LOG.expression(scores[_COUNT]), of_count)

    def starting_losses(self) -> list[Likelihood]:
        """Zeros may be put down to excess or to the counts' spread, and each can be a minimum."""
        return [
            _SeparateFits(self),
            _SeparateFits(self, is_truncated=not self.has_theta, fits_theta=self.has_theta),
            _SeparateFits(self, fits_theta=self.has_theta, shift=_FEW_EXCESS),
        ]

    def start_near_limit(self, y: Floats, scores: Floats, coef: Floats) -> Floats | None:
        """σ(g) becomes a step: the zeros whose g is beyond that of every count above 0 are then
        certain, and no other is in excess."""
        odds = scores[:, _ZERO]
        last = odds[y > 0].max(initial=-np.inf)
        gap = odds[odds > last].min(initial=np.inf) - last
        if not _LEAST_GAP < gap < np.inf:
            return None
        steep = coef.copy()
        steep[_ZERO, 0] -= last + gap / 2
        steep[_ZERO] *= _FAR / gap
        return steep


class ZeroInflatedNegativeBinomial(ZeroInflated):
    name = "zero_inflated_negative_binomial"
    model_title = "Zero-inflated negative binomial regression"
    has_theta, loss_with_theta = True, None


class Hurdle(TwoPart):
    """A row is above 0 with chance σ(g), and is then a count that cannot be 0."""

    name = "hurdle_poisson"
    loss_with_theta: str | None = "hurdle_negative_binomial"
    mean_link = LOG
    model_title = "Hurdle Poisson regression"
    zero_sign = -1.0

    def parts(self, y: Floats, counts: Floats, odds: Floats) -> Parts:
        return Parts(
            _truncated_loss(y, counts), _logistic_loss(y > 0, odds), np.zeros(counts.shape)
        )

    def mean(self, scores: Floats) -> Floats:
        counts, odds = _split(scores)
        return LOGIT.inverse(odds) * _truncated_mean(counts)

    def mean_expression(self, scores: Sequence[Value]) -> Value:
        """Engines lack log1p and expm1, so near 0 their series stand in."""

        def above_zero(score: Value) -> Value:
            mean = of("capped exp", score)
            share: Value = 1.0  # −log P(0), over μ
            if self.has_theta:
                x = mean / LOG.expression(scores[_THETA])
                series = of("-", 1.0, x * of("-", 1 / 2, x / 3.0))
                share = first([(of("<", x, _SMALL), series)], of("log", x + 1.0) / x)
            loss = mean * share
            series = (loss * (loss / 12.0 + 1 / 2) + 1.0) / share
            exact = mean / of("-", 1.0, of("capped exp", loss * -1.0))
            return first([(of("<", loss, _SMALL), series)], exact)

        return of("*", LOGIT.expression(scores[_ZERO]), repeating(scores[_COUNT], above_zero))


class HurdleNegativeBinomial(Hurdle):
    name = "hurdle_negative_binomial"
    model_title = "Hurdle negative binomial regression"
    has_theta, loss_with_theta = True, None

    def starting_losses(self) -> list[Likelihood]:
        return [_SeparateFits(self, is_truncated=True)]


class _SeparateFits(TwoPart):
    """A fit of the counts, all or those above 0, beside a logistic fit of the zeros whose log odds
    are g + `shift`. It has the scores of another loss. Unless it fits θ, the counts are Poisson's
    and θ ends at 1; a faint ridge keeps log θ finite."""

    def __init__(
        self, loss: TwoPart, is_truncated: bool = False, fits_theta: bool = False, shift: float = 0
    ) -> None:
        self.has_theta, self.zero_sign = loss.has_theta, loss.zero_sign
        self.of_counts = _truncated_loss if is_truncated else count_loss
        self.fitted, self.shift = 2 if fits_theta else 1, shift

    def parts(self, y: Floats, counts: Floats, odds: Floats) -> Parts:
        value, *derivatives = self.of_counts(y, counts[: self.fitted])
        slopes, curvatures = np.zeros(counts.shape), np.zeros((len(counts), *counts.shape))
        slopes[: self.fitted], curvatures[: self.fitted, : self.fitted] = derivatives
        if self.has_theta:
            value += _WEAK_RIDGE * counts[1] ** 2 / 2
            slopes[1] += _WEAK_RIDGE * counts[1]
            curvatures[1, 1] += _WEAK_RIDGE
        zeros = _logistic_loss(y == 0 if self.zero_sign > 0 else y > 0, odds + self.shift)
        return Parts(Expansion(value, slopes, curvatures), zeros, np.zeros(counts.shape))


def _split(scores: Floats) -> tuple[Floats, Floats]:
    """The counts' parameters, and g."""
    return np.asarray(scores).T[::2], np.asarray(scores)[:, _ZERO]


def _truncated_mean(counts: Floats) -> Floats:
    """μ / (1 − P(0)), which tends to 1 as μ runs to 0."""
    means = LOG.inverse(np.maximum(counts[0], -LARGEST_LOG))
    return np.asarray(means / -np.expm1(-zero_loss(counts).value))


def _truncated_loss(y: Floats, counts: Floats) -> Expansion:
    """−log P(y) + log(1 − P(0)) for the counts above 0; the others cost nothing."""
    of_zero = zero_loss(counts)
    above = -np.expm1(-of_zero.value)
    odds = np.exp(-of_zero.value) / above
    truncation = of_zero.through(np.log(above), odds, -odds / above)
    both = zip(count_loss(y, counts), truncation, strict=True)
    return Expansion(*(np.where(y > 0, own + more, 0.0) for own, more in both))


def _logistic_loss(is_favoured: Mask, odds: Floats) -> Expansion:
    signs = np.where(is_favoured, -1.0, 1.0)
    value, slope = softplus(signs * odds)
    return Expansion(value, (signs * slope)[None], LOGIT.derivative(odds)[None, None])
