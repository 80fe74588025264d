"""Losses made of two straight pieces, and the smooth ones that stand in for them."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.base import Loss


class Kinked(Loss):
    """max(a u, b u), where u = s − the kink, a ≤ 0 ≤ b and b − a = 1."""

    metric = "loss"
    is_convex = True

    @abstractmethod
    def kink(self, y: Floats) -> Floats: ...

    @abstractmethod
    def middle_slope(self, y: Floats) -> Floats | float:
        """(a + b) / 2."""

    def value(self, y: Floats, scores: Floats) -> Floats:
        gaps = scores - self.kink(y)
        return self.middle_slope(y) * gaps + np.abs(gaps) / 2

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        """0 at the kink itself."""
        gaps = scores - self.kink(y)
        return (self.middle_slope(y) + 0.5) * (gaps > 0) + (self.middle_slope(y) - 0.5) * (gaps < 0)


class Smoothed(Loss):
    """A kinked loss with its corner rounded, by a parabola over an interval of this width."""

    is_convex = True

    def __init__(self, kinked: Kinked, width: float) -> None:
        self.kinked, self.width, self.n_classes = kinked, width, kinked.n_classes

    def value(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[0]

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[1]

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        gaps = scores - self.kinked.kink(y)
        turn = np.minimum(np.maximum(gaps / self.width, -0.5), 0.5)
        slopes = turn + self.kinked.middle_slope(y)
        return slopes * gaps + self.width / 2 * (0.25 - turn * turn), slopes

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        return np.asarray(np.abs(scores - self.kinked.kink(y)) < self.width / 2) / self.width


def smooth(loss: Loss, width: float) -> Loss:
    return Smoothed(loss, width) if isinstance(loss, Kinked) else loss
