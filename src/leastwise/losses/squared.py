"""Least squares, for numbers and for classes."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.links import CLIPPED_LINE
from leastwise.losses.base import Loss


class Squared(Loss):
    """(y − s)² / 2."""

    name = compiled_name = "squared"
    model_title = "Least squares"
    is_quadratic = is_convex = in_units_of_y = True
    most_classes = None

    def targets(self, y: Floats) -> Floats:
        """What the scores should equal."""
        return y

    def value(self, y: Floats, scores: Floats) -> Floats:
        squares = 0.5 * self.derivative(y, scores) ** 2
        return squares if squares.ndim == 1 else squares.sum(axis=1)

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return scores - self.targets(y)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return np.broadcast_to(1.0, scores.shape)

    def best_constant(self, shares: Floats) -> Floats:
        return shares


class SquaredOnClasses(Squared):
    """Score k aims at +1 in class k, at −1 in the first class, and at 0 in any other.

    It is thus the least-squares estimate of P(k) − P(first), so the largest of [0, scores] marks
    the class that one-against-all least squares would pick.
    """

    name = "squared"
    compiled_name = "squared_on_classes"
    mean_link = CLIPPED_LINE

    def targets(self, y: Floats) -> Floats:
        if self.outputs == 1:
            return 2.0 * y - 1.0
        own = y[:, None] == np.arange(1, self.outputs + 1)
        return np.where(y[:, None] == 0, -1.0, own)

    def probabilities(self, scores: Floats) -> Floats:
        """The estimates of each P(k) that sum to 1, clipped at 0: (1 ± s) / 2 for two classes."""
        gaps = np.column_stack([np.zeros(len(scores)), scores])
        clipped = np.maximum(gaps + (1 - gaps.sum(axis=1, keepdims=True)) / gaps.shape[1], 0.0)
        result: Floats = clipped / clipped.sum(axis=1, keepdims=True)
        return result

    def best_constant(self, shares: Floats) -> Floats:
        return shares[1:] - float(shares[0])
