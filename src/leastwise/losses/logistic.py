"""Logistic regression."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.compiled import calls
from leastwise.links import LOGIT
from leastwise.losses.binomial import Binomial
from leastwise.running.device import OnDevice


def softplus(z: Floats) -> tuple[Floats, Floats]:
    """log(1 + exp(z)), and its slope 1 / (1 + exp(−z))."""
    if not isinstance(z, OnDevice):
        return calls.softplus(z)
    odds = np.exp(-np.abs(z))
    return np.log1p(odds) + np.maximum(z, 0.0), np.maximum(odds, z > 0) / (1.0 + odds)


class Logistic(Binomial):
    """p = 1 / (1 + exp(−s)). No exponential is let overflow."""

    name = compiled_name = "logistic"
    mean_link = LOGIT
    model_title, exponentiated_title = "Logistic regression", "odds ratio"

    @property
    def metric(self) -> str | None:  # type: ignore[override]
        return None if self.n_classes else "loss"

    def latent_variance(self, mean: float) -> float:
        return np.pi**2 / 3

    def logs(self, scores: Floats) -> tuple[Floats, Floats]:
        return -softplus(-scores)[0], -softplus(scores)[0]

    def hazards(self, scores: Floats) -> tuple[Floats, Floats]:
        q, p = np.exp(np.minimum(-scores, 0.0)), np.exp(np.minimum(scores, 0.0))
        return q / (p + q), p / (p + q)

    def second_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        rarer = softplus(-np.abs(scores))[1]
        return (rarer * (1.0 - rarer),) * 2

    # The commonest of iterative fits, so what two classes allow is worked out more cheaply.

    def value(self, y: Floats, scores: Floats) -> Floats:
        if not self.n_classes:
            return super().value(y, scores)
        return softplus((1.0 - 2.0 * y) * scores)[0]

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        if not self.n_classes:
            return super().derivative(y, scores)
        return self.value_and_derivative(y, scores)[1]

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        if not self.n_classes:
            return super().value_and_derivative(y, scores)
        against = 1.0 - 2.0 * y
        value, slope = softplus(against * scores)
        return value, against * slope

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return self.second_derivatives(scores)[0]

    fisher_information = second_derivative

    def probabilities(self, scores: Floats) -> Floats:
        return np.column_stack(self.hazards(scores))
