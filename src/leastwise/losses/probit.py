"""Probit regression."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.links import PROBIT
from leastwise.losses.binomial import Binomial


class Probit(Binomial):
    """p = Φ(s), the normal distribution function."""

    name = "probit"
    mean_link = PROBIT
    model_title = "Probit regression"

    def logs(self, scores: Floats) -> tuple[Floats, Floats]:
        from scipy.special import log_ndtr

        return log_ndtr(scores), log_ndtr(-scores)

    def hazards(self, scores: Floats) -> tuple[Floats, Floats]:
        """φ(s) / Φ(±s) = √(2/π) / erfcx(∓s / √2), which holds in the far tails too."""
        from scipy.special import erfcx

        height, reach = math.sqrt(2 / math.pi), scores / math.sqrt(2)
        return height / erfcx(-reach), height / erfcx(reach)

    def bends(self, scores: Floats) -> tuple[Floats, Floats]:
        of_p, of_q = self.hazards(scores)
        return np.clip(of_p * (of_p + scores), 0, 1), np.clip(of_q * (of_q - scores), 0, 1)

    @staticmethod
    def row_derivative(y: float, scores: Any, outputs: int, parameter: float) -> None:
        s = scores[0]
        if abs(s) > 35.0:  # where erfc would underflow
            hazard = s + (1.0 - (2.0 - 10.0 / (s * s)) / (s * s)) / s
            scores[0] = hazard * (1.0 - y if s > 0 else y)
        else:
            twice, reach = math.exp(-s * s / 2) * math.sqrt(2 / math.pi), s / math.sqrt(2)
            scores[0] = twice * ((1.0 - y) / math.erfc(reach) - y / math.erfc(-reach))
