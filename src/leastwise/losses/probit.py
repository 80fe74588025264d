"""Probit regression."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.links import PROBIT, normal_hazard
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
        return normal_hazard(-scores), normal_hazard(scores)

    def second_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        of_p, of_q = self.hazards(scores)
        return np.clip(of_p * (of_p + scores), 0, 1), np.clip(of_q * (of_q - scores), 0, 1)
