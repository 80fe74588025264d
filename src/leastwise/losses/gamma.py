"""Positive amounts whose standard deviation is in proportion to their mean."""

from __future__ import annotations

import math

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.losses.log_link import LARGEST_SCORE, LogLink, capped_exp
from leastwise.matrix import Batch


class Gamma(LogLink):
    """y / μ − 1 − log(y / μ)."""

    name = compiled_name = "gamma"
    model_title, exponentiated_title = "Gamma regression", "ratio of means"
    has_dispersion, can_separate = True, False
    response_range = "numbers above 0"

    def value(self, y: Floats, scores: Floats) -> Floats:
        excess = np.log(y) - scores
        return np.expm1(np.minimum(excess, LARGEST_SCORE)) - excess

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return 1.0 - self.second_derivative(y, scores)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return y * capped_exp(-scores)

    def fisher_information(self, y: Floats, scores: Floats) -> Floats:
        return np.ones_like(scores)

    def admits(self, y: Floats) -> Mask:
        return y > 0

    def saturated_log_likelihood(self, batch: Batch, dispersion: float) -> float:
        """k log k − k − log Γ(k) − log y, for the shape k = 1 / dispersion."""
        shape = 1 / dispersion
        return batch.total(shape * math.log(shape) - shape - math.lgamma(shape) - np.log(batch.y))
