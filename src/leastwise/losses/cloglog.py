"""The complementary log-log link: the chance of at least one event, at a rate of exp(s)."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.links import CLOGLOG
from leastwise.losses.binomial import Binomial

_LARGEST_EXPONENT = 200.0  # beyond it the loss goes on along its tangent, and stays finite


class Cloglog(Binomial):
    """q = exp(−exp(s))."""

    name = compiled_name = "cloglog"
    mean_link = CLOGLOG
    model_title, exponentiated_title = "Complementary log-log regression", "hazard ratio"

    def latent_variance(self, mean: float) -> float:
        return np.pi**2 / 6

    def logs(self, scores: Floats) -> tuple[Floats, Floats]:
        rate = _rate(scores)
        near_one = np.log1p(-np.exp(-np.maximum(rate, 1.0)))
        log_p = np.where(rate > 1, near_one, np.log(-np.expm1(-rate)))
        log_p += np.minimum(scores + _LARGEST_EXPONENT, 0)
        return log_p, -rate * (1.0 + np.maximum(scores - _LARGEST_EXPONENT, 0.0))

    def hazards(self, scores: Floats) -> tuple[Floats, Floats]:
        rate = _rate(scores)
        return rate * np.exp(-rate) / -np.expm1(-rate), rate

    def second_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        of_p, rate = self.hazards(scores)
        return of_p * np.where(rate < 1e-8, rate / 2, of_p + rate - 1.0), rate


def _rate(scores: Floats) -> Floats:
    return np.exp(np.minimum(np.maximum(scores, -_LARGEST_EXPONENT), _LARGEST_EXPONENT))
