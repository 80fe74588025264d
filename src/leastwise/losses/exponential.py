"""The loss of boosting, for two classes."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.links import HALF_LOGIT
from leastwise.losses.base import Loss
from leastwise.losses.logistic import Logistic

# Past this exponent the loss goes on along its tangent, so that even its square stays finite.
_LARGEST_EXPONENT = 200.0


class Exponential(Loss):
    """exp(−t s) with t = ±1. The best score is half the log-odds."""

    name = compiled_name = "exponential"
    mean_link = HALF_LOGIT
    classifies = can_separate = is_convex = absorbs_effects = True

    def value(self, y: Floats, scores: Floats) -> Floats:
        beyond = np.maximum((1.0 - 2.0 * y) * scores - _LARGEST_EXPONENT, 0.0)
        return self.second_derivative(y, scores) * (1.0 + beyond)

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return (1.0 - 2.0 * y) * self.second_derivative(y, scores)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return np.exp(np.minimum((1.0 - 2.0 * y) * scores, _LARGEST_EXPONENT))

    def probabilities(self, scores: Floats) -> Floats:
        return Logistic().probabilities(2.0 * scores)

    def best_constant(self, shares: Floats) -> Floats:
        return Logistic().best_constant(shares) / 2.0
