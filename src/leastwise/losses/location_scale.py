"""Censored regression: y, or its logarithm, is s + σ e, for an error e of a known distribution."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.expression import Value, first, of, sharing
from leastwise.links import IDENTITY, LOG, PROBIT, normal_hazard
from leastwise.losses.base import Form, Loss
from leastwise.losses.hessians import RowHessians
from leastwise.losses.likelihood import Likelihood
from leastwise.losses.scores import Score
from leastwise.losses.survival import SurvivalLoss
from leastwise.matrix import Batch

_FAR = 1e3  # beyond this z, the normal hazard less z is lost in rounding


class Cost(NamedTuple):
    """ρ(z), which is −log f(z) for an error of z and −log P(e > z) for one beyond z; ρ′; and ρ″."""

    value: Floats
    slope: Floats
    curvature: Floats


def _normal_cost(z: Floats, is_exact: Mask) -> Cost:
    """Beyond z, ρ′ is the hazard h = φ(z) / Φ(−z), and ρ″ = h (h − z)."""
    from scipy.special import log_ndtr

    cost = Cost((z**2 + math.log(2 * math.pi)) / 2, z.copy(), np.ones_like(z))
    rows = np.flatnonzero(~is_exact)
    bound = z[rows]
    hazard = normal_hazard(bound)
    cost.value[rows], cost.slope[rows] = -log_ndtr(-bound), hazard
    far = 1 - np.maximum(bound, _FAR) ** -2
    cost.curvature[rows] = np.where(bound < _FAR, hazard * (hazard - bound), far)
    return cost


def _extreme_value_cost(z: Floats, is_exact: Mask) -> Cost:
    """P(e > z) = exp(−exp(z)), so ρ = exp(z), less z where the error is exact."""
    hazard = np.exp(z)
    return Cost(hazard - np.where(is_exact, z, 0.0), hazard - np.where(is_exact, 1.0, 0.0), hazard)


class LocationScale(Likelihood):
    """ρ(z) with z = (g(y) − s) / σ, plus log(σ / g′(y)) where y is exact. g is the `mean_link`.

    The scores are s and log σ. Where the truth is below y, z changes its sign, which takes an
    error that is symmetric.
    """

    can_separate = True

    @staticmethod
    @abstractmethod
    def cost(z: Floats, is_exact: Mask) -> Cost: ...

    def named_scores(self, classes: Sequence[object] = ()) -> tuple[Score, ...]:
        return Score(in_units_of_y=self.mean_link == IDENTITY), Score.log("scale")

    def starting_scores(self, sample: Batch, shares: Floats) -> Floats:
        """Those of least squares, as if no row were censored."""
        values = self.mean_link.function(sample.y) - sample.row_offsets
        centre = np.average(values, weights=sample.weights)
        variance = np.average((values - centre) ** 2, weights=sample.weights)
        return np.array([centre, math.log(variance or 1.0) / 2])

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        is_exact = y[:, 1] == 0
        with np.errstate(all="ignore"):
            values, z, precision = self._standardise(y, scores)
            cost, slope, _ = self.cost(z, is_exact)
            log_width = scores[:, 1] + np.log(self.mean_link.derivative(values))
            slopes = np.array([-slope * precision, np.where(is_exact, 1.0, 0.0) - slope * z])
            return cost + np.where(is_exact, log_width, 0.0), slopes.T

    def hessian(self, y: Floats, scores: Floats) -> RowHessians:
        with np.errstate(all="ignore"):
            _, z, precision = self._standardise(y, scores)
            _, slope, curvature = self.cost(z, y[:, 1] == 0)
            mixed = slope + curvature * z
            diagonal = np.array([curvature * precision**2, mixed * z])
            return RowHessians(diagonal.T, {(0, 1): mixed * precision})

    def recession(self, y: Floats) -> Floats:
        return y[:, 1]

    def at_fitted_scale(self, batch: Batch, scores: Floats) -> tuple[Batch, Floats, Loss]:
        """The rows and their one score, both less any offset and in units of σ, with their loss."""
        offset, scale = batch.row_offsets, np.exp(scores[:, 1])
        rows = replace(batch, y=(self.mean_link.function(batch.y) - offset) / scale)
        return rows.with_roles(offset=None), (scores[:, 0] - offset) / scale, _UnitScale(self.cost)

    def _standardise(self, y: Floats, scores: Floats) -> tuple[Floats, Floats, Floats]:
        """g(y), z, and ±1 / σ."""
        values = self.mean_link.function(y[:, 0])
        precision = np.where(y[:, 1] < 0, -1.0, 1.0) * np.exp(-scores[:, 1])
        return values, (values - scores[:, 0]) * precision, precision


class _UnitScale(Loss):
    """ρ(±(y − s)) less its least value, which is ρ(0) for an exact y and 0 for a bound."""

    is_likelihood = has_deviance = True

    def __init__(self, cost: Callable[[Floats, Mask], Cost]) -> None:
        self.cost = cost

    def value(self, y: Floats, scores: Floats) -> Floats:
        least = self.cost(np.zeros(1), np.ones(1, dtype=np.bool_)).value
        return self._cost_at(y, scores).value - np.where(y[:, 1] == 0, least, 0.0)

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return np.asarray(np.where(y[:, 1] < 0, 1.0, -1.0) * self._cost_at(y, scores).slope)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return self._cost_at(y, scores).curvature

    def _cost_at(self, y: Floats, scores: Floats) -> Cost:
        return self.cost(np.where(y[:, 1] < 0, -1.0, 1.0) * (y[:, 0] - scores), y[:, 1] == 0)


class Tobit(LocationScale):
    name, forms = "tobit", (Form.CENSORED,)
    model_title = "Tobit regression"
    mean_link, cost = IDENTITY, staticmethod(_normal_cost)
    limits = (-math.inf, math.inf)  # set by the response

    def mean(self, scores: Floats) -> Floats:
        """s kept within the limits, + σ ψ(|s − low| / σ) − σ ψ(|s − high| / σ), where
        ψ(d) = φ(d) − d Φ(−d) is the mean of max(e − d, 0)."""
        centre, scale = scores[:, 0], np.exp(scores[:, 1])
        mean = np.clip(centre, *self.limits)
        for limit, sign in self._finite_limits():
            gap = np.abs(centre - limit) / scale
            mean += sign * scale * (PROBIT.derivative(gap) - gap * PROBIT.inverse(-gap))
        return np.asarray(mean)

    def prediction_gradient(self, scores: Floats) -> Floats:
        """Φ(b) − Φ(a) in s, and σ (φ(a) − φ(b)) in log σ, for a and b = (limit − s) / σ.
        Differences would lose their digits where the response lies far from 0."""
        scale = np.exp(scores[:, 1])
        low, high = ((limit - scores[:, 0]) / scale for limit in self.limits)
        side = np.where(low > 0, -1.0, 1.0)  # the lower tail keeps its digits
        within = side * (PROBIT.inverse(side * high) - PROBIT.inverse(side * low))
        spread = scale * (PROBIT.derivative(low) - PROBIT.derivative(high))
        return np.column_stack([within, spread])[:, None, :]

    def mean_expression(self, scores: Sequence[Value]) -> Value:
        assert isinstance(scores[1], float)
        scale, limits = math.exp(scores[1]), self._finite_limits()

        def mean(centre: Value) -> Value:
            result = first(
                ((of("<" if sign > 0 else ">", centre, limit), limit) for limit, sign in limits),
                centre,
            )
            for limit, sign in limits:
                gap = of("absolute", of("-", centre, limit)) / scale
                density = of("exp", gap * gap * -0.5) / math.sqrt(2 * math.pi)
                excess = density - gap * PROBIT.expression(gap * -1.0)
                result = of("+", result, excess * (sign * scale))
            return result

        return sharing(scores[:1], mean)

    def _finite_limits(self) -> list[tuple[float, float]]:
        """Each with the way in which it pushes the mean."""
        both = zip(self.limits, (1.0, -1.0), strict=True)
        return [(limit, sign) for limit, sign in both if math.isfinite(limit)]


class AcceleratedFailureTime(LocationScale, SurvivalLoss):
    """log(time) = s + σ e. It predicts the median time."""

    forms, response_range = (Form.LIFETIMES,), "times above 0"
    mean_link, exponentiated_title = LOG, "time ratio"
    prediction_title, rise_means = "median time", "a later event"
    median_error: ClassVar[float]

    def admits(self, y: Floats) -> Mask:
        return y > 0

    def mean(self, scores: Floats) -> Floats:
        return LOG.inverse(scores[:, 0] + self.median_error * np.exp(scores[:, 1]))

    def mean_expression(self, scores: Sequence[Value]) -> Value:
        assert isinstance(scores[1], float)
        return LOG.expression(of("+", scores[0], self.median_error * math.exp(scores[1])))

    def survival(self, batch: Batch, scores: Floats, times: Floats) -> Floats:
        with np.errstate(all="ignore"):
            z = (np.log(times) - scores[:, :1]) * np.exp(-scores[:, 1:])
            cost = self.cost(z.ravel(), np.zeros(z.size, dtype=np.bool_))
        return np.exp(-cost.value).reshape(z.shape)

    def risks(self, scores: Floats) -> Floats:
        return -scores[:, 0]


class Weibull(AcceleratedFailureTime):
    name, model_title = "weibull", "Weibull regression"
    cost, median_error = staticmethod(_extreme_value_cost), math.log(math.log(2))


class Lognormal(AcceleratedFailureTime):
    name, model_title = "lognormal", "Lognormal regression"
    cost, median_error = staticmethod(_normal_cost), 0.0
