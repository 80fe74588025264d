"""Counts that vary more than Poisson's: the variance is μ + μ² / θ."""

from __future__ import annotations

import math

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat
from leastwise.losses.base import Loss, Total
from leastwise.losses.log_link import LogLink, capped_exp, ratios
from leastwise.losses.parametric import Parametric
from leastwise.matrix import Batch


class NegativeBinomial(Parametric, LogLink):
    """(y + θ) log((μ + θ) / (y + θ)) − y log(μ / y)."""

    name = compiled_name = "negative_binomial"
    model_title = "Negative binomial regression"
    parameter_name, example = "theta", 2
    poisson_limit = 1e12  # the theta that stands for Poisson's own spread
    is_likelihood = in_likelihood = takes_counts = True

    def value(self, y: Floats, scores: Floats) -> Floats:
        means, sums = capped_exp(scores), y + self.parameter
        return sums * np.log1p((means - y) / sums) - y * np.log(ratios(y, means))

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        means = capped_exp(scores)
        return (means - y) / (1.0 + means / self.parameter)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        means, theta = capped_exp(scores), self.parameter
        return self.fisher_information(y, scores) * (y + theta) / (means + theta)

    def fisher_information(self, y: Floats, scores: Floats) -> Floats:
        means = capped_exp(scores)
        return means / (1.0 + means / self.parameter)

    def saturated_log_likelihood(self, batch: Batch, dispersion: float) -> float:
        return batch.total(self._saturated_log_likelihood(np.asarray(batch.y)))

    def held_out_value(self, y: Floats, scores: Floats, common: Loss) -> Floats:
        """The whole of −log P(y), which compares across values of θ."""
        return self.value(y, scores) - self._saturated_log_likelihood(y)

    def refined(self, total: Total, rows: int, rank: int) -> float:
        """A Newton step in log θ. The likelihood's slope in 1/θ at 0 is Σ ((y − μ)² − y) / 2."""
        slope, curvature, excess = total(self.likelihood_slopes)
        if excess <= 0 and (slope > 0 or self.parameter > 1e4):
            return self.poisson_limit
        step = slope / max(-(slope + self.parameter * curvature), abs(slope) / 2, 1e-300)
        return min(self.parameter * math.exp(step), self.poisson_limit)

    def parameter_warnings(self) -> list[Caveat]:
        warning = Caveat(
            "no_overdispersion",
            "the counts vary no more than Poisson's do, so theta has no finite estimate, and this "
            "is the Poisson fit.",
            "Use the loss 'poisson'.",
        )
        return [warning] if self.parameter > self.poisson_limit / 2 else []

    def _saturated_log_likelihood(self, y: Floats) -> Floats:
        from scipy.special import betaln, xlogy

        theta = self.parameter
        ways = -betaln(theta, y + 1) - np.log(theta + y)
        return np.asarray(ways - theta * np.log1p(y / theta) + xlogy(y, y / (y + theta)))

    def latent_variance(self, mean: float) -> float:
        return math.log1p(1 / mean + 1 / self.parameter)

    def likelihood_slopes(self, y: Floats, scores: Floats) -> Floats:
        """For each row: two derivatives of log P in θ, and twice its slope in 1/θ at 0."""
        from scipy.special import digamma, zeta

        theta, means = self.parameter, capped_exp(scores)
        distinct, places = np.unique(y, return_inverse=True)  # these functions are slow
        first = (digamma(theta + distinct) - digamma(theta))[places]
        second = (zeta(2, theta + distinct) - zeta(2, theta))[places]
        gap = (means - y) / (means + theta)
        first += gap - np.log1p(means / theta)
        second += (means / theta - gap) / (means + theta)
        return np.column_stack([first, second, (y - means) ** 2 - y])
