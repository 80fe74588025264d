"""Logistic regression for any number of classes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.base import Loss


class Multinomial(Loss):
    """log Σₖ exp(sₖ) − s_y, where the first class has the score 0."""

    name = "multinomial"
    classifies = is_likelihood = can_separate = True
    most_classes = None

    def value(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[0]

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[1]

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        logs = _below_largest(scores)
        own = y.astype(np.intp), np.arange(len(y))
        odds = np.exp(logs)
        own_odds, odds[own] = odds[own], 0.0
        # Summed apart from the row's own class, or 1 − p would vanish as p nears 1.
        others = odds.sum(axis=0)
        odds[own] = -others
        value = np.log1p(others + (own_odds - 1.0)) - logs[own]
        return value, (odds[1:] / (others + own_odds)).T.reshape(scores.shape)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        """diag(p) − p pᵀ."""
        p = self.probabilities(scores)
        variances = (p * (p @ (1.0 - np.eye(p.shape[1]))))[:, 1:]
        if scores.ndim == 1:
            return variances[:, 0]
        second = -p[:, 1:, None] * p[:, None, 1:]
        np.einsum("ikk->ik", second)[:] = variances
        return second

    def probabilities(self, scores: Floats) -> Floats:
        odds = np.exp(_below_largest(scores))
        result: Floats = (odds / odds.sum(axis=0)).T
        return result

    def best_constant(self, shares: Floats) -> Floats:
        result: Floats = np.log(shares[1:] / shares[0])
        return result

    @staticmethod
    def row_derivative(y: float, scores: Any, outputs: int) -> None:
        largest = 0.0
        for k in range(outputs):
            largest = max(largest, scores[k])
        total = math.exp(-largest)
        for k in range(outputs):
            scores[k] = math.exp(scores[k] - largest)
            total += scores[k]
        for k in range(outputs):
            scores[k] = scores[k] / total - (y == k + 1)


def _below_largest(scores: Floats) -> Floats:
    """Classes × rows, since NumPy is slow to reduce along a short last axis."""
    logs = np.zeros((2 if scores.ndim == 1 else scores.shape[1] + 1, len(scores)))
    logs[1:] = scores.T
    logs -= logs.max(axis=0)
    return logs
