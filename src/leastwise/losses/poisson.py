"""Counts and rates."""

from __future__ import annotations

import math

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.log_link import LogLink, capped_exp, ratios
from leastwise.matrix import Batch


class Poisson(LogLink):
    """μ − y − y log(μ / y)."""

    name = compiled_name = "poisson"
    model_title = "Poisson regression"
    is_likelihood = takes_counts = True

    def value(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[0]

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return capped_exp(scores) - y

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """As y (r − 1 − log r) with r = μ / y, in which large counts cancel no digits."""
        means = capped_exp(scores)
        r = ratios(y, means)
        return y * (r - 1.0 - np.log(r)) + np.equal(y, 0.0) * means, means - y

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return capped_exp(scores)

    def latent_variance(self, mean: float) -> float:
        return math.log1p(1 / mean)

    def saturated_log_likelihood(self, batch: Batch, dispersion: float) -> float:
        """y log y − y − log y!, looked up for small counts, and by Stirling's series for large."""
        y = np.asarray(batch.y)
        if y.max(initial=0.0) < len(y) and (y == (whole := y.astype(np.intp))).all():
            return batch.total(_saturated_log_likelihood(np.arange(whole.max() + 1.0))[whole])
        return batch.total(_saturated_log_likelihood(y))


def _saturated_log_likelihood(y: Floats) -> Floats:
    from scipy.special import gammaln, xlogy

    large = np.maximum(y, 1e3)
    series = -np.log(2 * math.pi * large) / 2 - (1 - 1 / (30 * large**2)) / (12 * large)
    return np.asarray(np.where(y < 1e3, xlogy(y, y) - y - gammaln(y + 1), series))
