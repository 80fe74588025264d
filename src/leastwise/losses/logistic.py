"""Logistic regression."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.links import LOGIT
from leastwise.losses.binomial import Binomial

_LARGEST_EXPONENT = 709.0


class Logistic(Binomial):
    """p = 1 / (1 + exp(−s)). No exponential is let overflow."""

    name = compiled_name = "logistic"
    mean_link = LOGIT
    model_title, exponentiated_title = "Logistic regression", "odds ratio"

    @property
    def metric(self) -> str | None:  # type: ignore[override]
        return None if self.n_classes else "loss"

    def logs(self, scores: Floats) -> tuple[Floats, Floats]:
        shared = np.log1p(np.exp(-np.abs(scores)))
        return np.minimum(scores, 0.0) - shared, -np.maximum(scores, 0.0) - shared

    def hazards(self, scores: Floats) -> tuple[Floats, Floats]:
        q, p = np.exp(np.minimum(-scores, 0.0)), np.exp(np.minimum(scores, 0.0))
        return q / (p + q), p / (p + q)

    def second_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(-np.abs(scores))
        return (odds / (1.0 + odds) ** 2,) * 2

    # The commonest of iterative fits, so what two classes allow is worked out more cheaply.

    def value(self, y: Floats, scores: Floats) -> Floats:
        if not self.n_classes:
            return super().value(y, scores)
        return np.log1p(np.exp(-np.abs(scores))) + np.maximum((1.0 - 2.0 * y) * scores, 0.0)

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        if not self.n_classes:
            return super().derivative(y, scores)
        sign = 2.0 * y - 1.0
        return -sign / (1.0 + np.exp(np.minimum(sign * scores, _LARGEST_EXPONENT)))

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        if not self.n_classes:
            return super().value_and_derivative(y, scores)
        against = 1.0 - 2.0 * y
        error = against * scores
        odds = np.exp(-np.abs(scores))
        value = np.log1p(odds) + np.maximum(error, 0.0)
        return value, against * np.maximum(odds, error > 0) / (1.0 + odds)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return self.second_derivatives(scores)[0]

    fisher_information = second_derivative

    def probabilities(self, scores: Floats) -> Floats:
        return np.column_stack(self.hazards(scores))
