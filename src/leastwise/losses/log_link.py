"""What the losses for counts and amounts share: the mean is μ = exp(s)."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.links import LOG
from leastwise.losses.base import Loss

LARGEST_SCORE = 500.0


class LogLink(Loss):
    metric = "loss"
    mean_link = LOG
    has_deviance = is_convex = absorbs_effects = True
    can_separate: ClassVar[bool] = True
    in_units_of_y, most_classes = False, 0
    exponentiated_title, response_range = "rate ratio", "numbers of 0 or more"

    def mean(self, scores: Floats) -> Floats:
        return LOG.inverse(scores)

    def admits(self, y: Floats) -> Mask:
        return np.equal(np.abs(y), y)

    def recession(self, y: Floats) -> Floats:
        return np.sign(y) - 1.0

    def best_constant(self, shares: Floats) -> Floats:
        return LOG.function(np.maximum(shares, 1e-100))


def capped_exp(scores: Floats) -> Floats:
    """So that a wild trial step, or a row far from the others, costs a huge loss and not NaN."""
    return np.exp(np.minimum(scores, LARGEST_SCORE))


def ratios(y: Floats, means: Floats) -> Floats:
    """μ / y; where y is 0, a positive number that stands for it."""
    return np.maximum(means / np.maximum(y, np.equal(y, 0.0)), np.finfo(float).tiny)
