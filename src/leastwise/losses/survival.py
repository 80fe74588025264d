"""What a loss for lifetimes says besides. Curves, their picture and the concordance follow."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.losses.base import Loss
from leastwise.matrix import Batch


class SurvivalLoss(Loss):
    prediction_title: ClassVar[str] = "relative hazard"
    rise_means: ClassVar[str] = "a higher hazard, and so an earlier event"  # of the first score

    @abstractmethod
    def survival(self, batch: Batch, scores: Floats, times: Floats) -> Floats:
        """Rows × times: the chance of no event up to and at each. The rows may have no response."""

    def has_curve(self, batch: Batch) -> Mask:
        """Which rows `survival` can serve."""
        return np.ones(len(batch), dtype=np.bool_)

    def residuals(self, batch: Batch, scores: Floats) -> Floats:
        """−∂ loss / ∂ s, for the first score."""
        slopes = self.derivative(batch.observed, scores)
        return -(slopes if slopes.ndim == 1 else slopes[:, 0])

    def risks(self, scores: Floats) -> Floats:
        """For each row, a number that is the higher the sooner its event is expected."""
        return scores
