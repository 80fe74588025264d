"""Intervals from the profile likelihood: the values that a likelihood-ratio test would accept."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from leastwise.answers.expressions import Expression
from leastwise.answers.likelihoods.restricted import Likelihood
from leastwise.answers.wald import covariance_of
from leastwise.arrays import Floats
from leastwise.inference.distributions import critical_value
from leastwise.results import Fit

_MOST_STEPS, _HALVINGS = 100, 50
_TOLERANCE = 1e-7  # relative to the distance from the estimate
_FARTHEST = 1e3  # in `Likelihood.unit`s or standard errors; an end beyond that is infinite
_STEEP = 1e6  # the growth of an expression's slope which shows that it has no bound


class _Pole(Exception):
    """The expression passes through infinity, as a ratio does whose denominator can be 0."""


def profile_interval(
    fit: Fit, likelihood: Likelihood, expression: Expression, level: float
) -> tuple[float, float]:
    """The least and the greatest value of the expression where (D − min D) / φ ≤ c², for the
    deviance D and the critical value c of the model's own t or z. NaN if one cannot be found.

    Where variances are estimated anew at each value, the profile allows for them, and c is of z.
    """
    critical = float(critical_value(math.inf if fit.mixed else covariance_of(fit).df, level))
    region = _Region(fit, likelihood, expression, critical)
    try:
        ends = {sign: region.greatest(sign, likelihood.optimum.coef) for sign in (-1.0, 1.0)}
        # Where the expression turns, as a square does, one search may pass the other's end.
        for sign, coef in itertools.product(ends, list(region.edges)):
            if region.at(sign, coef)[0] > ends[sign]:
                ends[sign] = region.greatest(sign, coef)
    except _Pole:
        return -math.inf, math.inf
    return -ends[-1.0], ends[1.0]


def _on_coefficients(fit: Fit, expression: Expression, gradient: Floats) -> Floats:
    row = np.zeros(fit.coef.size)
    row[fit.places[expression.named]] = gradient
    return row


@dataclass(frozen=True, eq=False)
class _Region:
    """The coefficients whose deviance is near enough to its least."""

    fit: Fit
    likelihood: Likelihood
    expression: Expression
    critical: float
    edges: list[Floats] = field(default_factory=list)  # the points that searches have turned from

    def at(self, sign: float, coef: Floats) -> tuple[float, Floats]:
        value, gradient = self.expression.at(coef[self.fit.places])
        return sign * value, sign * _on_coefficients(self.fit, self.expression, gradient)

    def greatest(self, sign: float, coef: Floats) -> float:
        """Of sign × the expression, by Frank and Wolfe's method: find the region's farthest point
        along the gradient, and move towards it for as long as the expression rises."""
        first, gradient = self.at(sign, coef)
        value = first
        for _ in range(_MOST_STEPS):
            if (found := self._farthest(gradient)) is None:
                break
            farthest, is_bounded = found
            if self.expression.linear is not None:
                return self.at(sign, farthest)[0] if is_bounded else math.inf
            step, before = farthest - coef, value
            rise, share = float(gradient @ step), self._rising_share(sign, coef, step)
            value, gradient = self.at(sign, coef := coef + share * step)
            if share < 1:
                self.edges.append(farthest)
                if gradient @ step > _STEEP * abs(rise):
                    if self.at(sign, coef + 1e-6 * step)[0] < first:
                        raise _Pole
                    return math.inf
            elif not is_bounded:  # unless the expression levels off, as exp(−b) does
                return value if gradient @ step <= _TOLERANCE * abs(value - first) else math.inf
            if value - before <= _TOLERANCE * (value - first) or not gradient.any():
                return value
        return math.nan

    def _rising_share(self, sign: float, coef: Floats, step: Floats) -> float:
        """How much of the step can be taken while the expression rises, by bisection."""
        low, high, middle, value = 0.0, 1.0, 1.0, self.at(sign, coef)[0]
        for _ in range(_HALVINGS):
            height, slope = self.at(sign, coef + middle * step)
            if height >= value and slope @ step >= 0:
                low, value = middle, height
            else:
                high = middle
            if low == 1:
                break
            middle = (low + high) / 2
        return low

    def _farthest(self, row: Floats) -> tuple[Floats, bool] | None:
        """The coefficients that make row · coef greatest; and whether the region ends there.
        None if the fits on the way do not converge.

        The root of the rise in deviance is nearly linear in that, which suits the secant method.
        """
        likelihood, covariance = self.likelihood, covariance_of(self.fit)
        row = row / np.abs(row).max()
        unit, error = likelihood.unit(row), float(np.linalg.norm(row @ covariance.factor))
        if np.isnan(covariance.std_errors[row != 0]).any():
            error = unit
        if not error:  # an exact fit
            return likelihood.optimum.coef, True
        inside, centre = likelihood.optimum, float(row @ likelihood.optimum.coef)
        low, high, distance = 0.0, math.inf, self.critical * min(error, 4 * unit)
        last = (0.0, -self.critical, inside.coef)
        for _ in range(_MOST_STEPS):
            found = likelihood.restricted(row[None], np.array([centre + distance]), inside)
            gap = math.sqrt(found.rise / (self.fit.statistics.dispersion or 1.0)) - self.critical
            if gap < 0:
                low, inside = distance, found
            else:
                high = distance
            if low > _FARTHEST * max(unit, error):
                return found.coef, False
            share = gap / (last[1] - gap) if gap != last[1] else math.inf
            move = share * (distance - last[0])
            if abs(gap) < 1e-4 * self.critical and abs(move) < 1e-4 * distance:
                return found.coef + share * (found.coef - last[2]), True
            if high - low < _TOLERANCE * low:
                break
            last = last if math.isnan(gap) else (distance, gap, found.coef)
            if not low < (distance := distance + move) < min(high, 4 * low or high):
                distance = 2 * low if math.isinf(high) else (low + high) / 2
        return None
