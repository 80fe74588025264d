"""−log P(y) for a count, with its derivatives in log μ and, for the negative binomial, log θ.

The formulas keep their digits at huge counts, and as θ runs to 0 or to infinity. That is where a
fit ends if it has no optimum, and Newton's method must be able to tell.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats

LARGEST_LOG = 150.0  # so that a product of four such numbers is still finite
_SERIES_FROM = 15.0
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])


class Expansion(NamedTuple):
    """A function of each row's parameters, to the second order."""

    value: Floats
    slopes: Floats  # parameters × rows
    curvatures: Floats  # parameters × parameters × rows

    def through(self, value: Floats, slope: Floats, curvature: Floats) -> Expansion:
        """g(this), from g, g′ and g″ at its value."""
        outer = (curvature * self.slopes)[:, None] * self.slopes
        return Expansion(value, slope * self.slopes, slope * self.curvatures + outer)


def count_loss(y: Floats, parameters: Floats) -> Expansion:
    """`parameters` are a row of log μ and, unless the counts are Poisson's, a row of log θ.

    −log P(y) is half the deviance, and then −log P(y | μ = y). By Stirling's formula, with its
    error δ, that is log(2π y (1 + y / θ)) / 2 + δ(y) + δ(θ) − δ(y + θ).
    """
    means, *rest = np.exp(np.clip(parameters, -LARGEST_LOG, LARGEST_LOG))
    size = np.maximum(y, 1.0)
    saturated = np.where(y > 0, np.log(2 * math.pi * size) / 2 + _by_count(_stirling, size)[0], 0)
    value = saturated - y * _log_ratio(means, size, means - size)
    if not rest:
        return Expansion(value + (means - y), (means - y)[None], means[None, None])
    [theta] = rest
    sums, share = y + theta, means / (means + theta)
    excess, log_ratio = (y - means) / (means + theta), _log_ratio(sums, means + theta, y - means)
    errors = _stirling_difference(y, theta)
    value += np.log1p(y / theta) / 2 - sums * log_ratio + errors[0]
    common = theta * _less_log1p(excess, log_ratio) + errors[1]
    of_mean, of_theta = -theta * excess, common - y / sums / 2
    in_theta = common + errors[2] + (y * theta / sums / 2 - of_mean**2) / sums
    in_mean, in_both = share * sums * (theta / (means + theta)), of_mean * share
    curvatures = np.array([[in_mean, in_both], [in_both, in_theta]])
    return Expansion(value, np.array([of_mean, of_theta]), curvatures)


def zero_loss(parameters: Floats) -> Expansion:
    """`count_loss` for counts of 0: μ, or θ log(1 + μ / θ)."""
    means, *rest = np.exp(np.clip(parameters, -LARGEST_LOG, LARGEST_LOG))
    if not rest:
        return Expansion(means, means[None], means[None, None])
    [theta] = rest
    share, logarithm = means / (means + theta), np.log1p(means / theta)
    of_mean, of_theta = theta * share, theta * _less_log1p(-share, -logarithm)
    in_mean, in_both = of_mean * (theta / (means + theta)), of_mean * share
    curvatures = np.array([[in_mean, in_both], [in_both, of_theta - in_both]])
    return Expansion(theta * logarithm, np.array([of_mean, of_theta]), curvatures)


def _log_ratio(above: Floats, below: Floats, difference: Floats) -> Floats:
    """log(above / below), from their difference where they are close."""
    near = np.log1p(np.maximum(difference / below, -0.5))
    return np.where(difference > -below / 2, near, np.log(above / below))


def _less_log1p(x: Floats, log1p: Floats) -> Floats:
    """x − log(1 + x), by its series where the two all but cancel."""
    small = np.clip(x, -1e-3, 1e-3)
    series = small**2 * (1 / 2 - small * (1 / 3 - small * (1 / 4 - small * (1 / 5 - small / 6))))
    return np.where(small == x, series, x - log1p)


def _stirling(x: Floats) -> Floats:
    """δ(x) = log Γ(x) − (x − ½) log x + x − log(2π) / 2, above x δ′(x) and x² δ″(x)."""
    from scipy.special import digamma, gammaln, zeta

    powers, inverse = np.arange(1.0, 2 * len(_STIRLING), 2), 1 / np.maximum(x, _SERIES_FROM)
    weights = _STIRLING * np.array([np.ones(len(powers)), -powers, powers * (powers + 1)])
    errors: Floats = inverse * np.polynomial.polynomial.polyval(inverse**2, weights.T)
    small = x[is_small := x < _SERIES_FROM]
    errors[:, is_small] = [
        gammaln(small) - (small - 0.5) * np.log(small) + small - math.log(2 * math.pi) / 2,
        small * (digamma(small) - np.log(small)) + 0.5,
        small**2 * zeta(2, small) - small - 0.5,
    ]
    return errors


def _stirling_difference(y: Floats, theta: Floats) -> Floats:
    """δ(θ) − δ(y + θ), above θ times its derivative in θ, and θ² times its second."""

    def of(counts: Floats, theta: Floats = theta[:1]) -> Floats:
        share = theta / (counts + theta)
        return _stirling(theta) - _stirling(counts + theta) * share ** np.arange(3.0)[:, None]

    return _by_count(of, y) if (theta == theta[:1]).all() else of(y, theta)


def _by_count(function: Callable[[Floats], Floats], counts: Floats) -> Floats:
    """A slow function is worked out once for each count, where those are few."""
    low, high = counts.min(initial=np.inf), counts.max(initial=0.0)
    if not 0 <= high - low < len(counts):
        return function(counts)
    return function(np.arange(low, high + 1))[:, (counts - low).astype(np.intp)]
