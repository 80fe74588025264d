"""Probit regression."""

from __future__ import annotations

import math

import numpy as np

from leastwise.arrays import Floats
from leastwise.links import PROBIT
from leastwise.losses.binomial import Binomial


class Probit(Binomial):
    """p = Φ(s), the normal distribution function."""

    name = compiled_name = "probit"
    mean_link = PROBIT
    model_title = "Probit regression"

    def latent_variance(self, mean: float) -> float:
        return 1.0

    def logs(self, scores: Floats) -> tuple[Floats, Floats]:
        from scipy.special import log_ndtr

        return log_ndtr(scores), log_ndtr(-scores)

    def hazards(self, scores: Floats) -> tuple[Floats, Floats]:
        """φ(s) / Φ(±s) = √(2/π) / erfcx(∓s / √2), which holds in the far tails too."""
        from scipy.special import erfcx

        height, reach = math.sqrt(2 / math.pi), scores / math.sqrt(2)
        return height / erfcx(-reach), height / erfcx(reach)

    def second_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        of_p, of_q = self.hazards(scores)
        return np.clip(of_p * (of_p + scores), 0, 1), np.clip(of_q * (of_q - scores), 0, 1)
