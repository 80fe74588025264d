"""Least squares for most rows, and least absolute errors for the far ones."""

from __future__ import annotations

import math

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.base import Total
from leastwise.losses.parametric import Parametric

_TUNING = 1.345  # δ in standard deviations, which costs 5% of the efficiency under normal errors
_SHARE_INSIDE = math.erf(_TUNING / math.sqrt(2))
# E min(z², k²) for a standard normal z.
_CLIPPED_VARIANCE = (
    _SHARE_INSIDE
    + _TUNING**2 * (1 - _SHARE_INSIDE)
    - _TUNING * math.sqrt(2 / math.pi) * math.exp(-(_TUNING**2) / 2)
)
_FAR_CURVATURE = 1e-9  # of the curvature that a far row has in reweighted least squares


class Huber(Parametric):
    """r² / 2 for |r| ≤ δ, and δ |r| − δ² / 2 beyond, where r = s − y."""

    compiled_name = "huber"

    name, metric = "huber", "loss"
    model_title = "Huber regression"
    parameter_name, example = "delta", 1.5
    in_units_of_y = is_convex = True
    most_classes, default_sandwich = 0, "hc3"

    def value(self, y: Floats, scores: Floats) -> Floats:
        slopes = self.derivative(y, scores)
        return slopes * (scores - y - slopes / 2)

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return np.minimum(np.maximum(scores - y, -self.parameter), self.parameter)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        """Never quite 0, so that a level whose rows are all far does not stop Newton's method."""
        nearness = self.parameter / np.maximum(np.abs(scores - y), self.parameter)
        return np.maximum(np.equal(nearness, 1.0), _FAR_CURVATURE * nearness)

    def refined(self, total: Total, rows: int, rank: int) -> float:
        """Huber's proposal 2: δ = k σ, where Σ min(r², δ²) = (n − rank) σ² E min(z², k²)."""
        squares, weight = total(self._clipped_squares)
        variance = squares / weight * rows / max(rows - rank, 1) / _CLIPPED_VARIANCE
        return _TUNING * math.sqrt(variance)

    def _clipped_squares(self, y: Floats, scores: Floats) -> Floats:
        return np.column_stack([self.derivative(y, scores) ** 2, np.ones(len(y))])
