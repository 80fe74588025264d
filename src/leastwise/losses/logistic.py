"""Logistic regression for two classes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.base import Loss


class Logistic(Loss):
    """log(1 + exp(−t s)) with t = ±1. Only exp(−|s|) is ever formed, so nothing overflows."""

    name = "logistic"
    classifies = is_likelihood = has_deviance = can_separate = is_convex = True

    def value(self, y: Floats, scores: Floats) -> Floats:
        return np.log1p(np.exp(-np.abs(scores))) + np.maximum((1.0 - 2.0 * y) * scores, 0.0)

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[1]

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        against = 1.0 - 2.0 * y
        error = against * scores
        odds = np.exp(-np.abs(scores))
        value = np.log1p(odds) + np.maximum(error, 0.0)
        return value, against * np.maximum(odds, error > 0) / (1.0 + odds)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        odds = np.exp(-np.abs(scores))
        return odds / (1.0 + odds) ** 2

    def probabilities(self, scores: Floats) -> Floats:
        odds = np.exp(np.minimum(np.column_stack([-scores, scores]), 0.0))
        result: Floats = odds / odds.sum(axis=1, keepdims=True)
        return result

    def best_constant(self, shares: Floats) -> Floats:
        return np.diff(np.log(shares))

    @staticmethod
    def row_derivative(y: float, scores: Any, outputs: int) -> None:
        against = 1.0 - 2.0 * y
        scores[0] = against / (1.0 + math.exp(min(-against * scores[0], 700.0)))
