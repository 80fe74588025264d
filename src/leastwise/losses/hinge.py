"""The loss of a support vector machine."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.kinked import Kinked


class Hinge(Kinked):
    """max(0, 1 − t s) with t = ±1."""

    name = compiled_name = "hinge"
    model_title = "A linear support vector machine"
    classifies = needs_penalty = True

    def kink(self, y: Floats) -> Floats:
        return 2.0 * y - 1.0

    def middle_slope(self, y: Floats) -> Floats:
        return 0.5 - y

    def best_constant(self, shares: Floats) -> Floats:
        return np.sign(np.diff(shares))
