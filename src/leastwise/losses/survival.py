"""What a loss for lifetimes says besides. Curves, their picture and the concordance follow."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.losses.base import Loss
from leastwise.matrix import Batch

_ROUNDING = 1e-11
_OF_RANGE, _LAST_BITS = 1e-9, 2.0**-51


def tie_share(times: Floats) -> float:
    """Of times in order: those that differ by less than this share tie, as do 0.3 and 0.1 + 0.2.

    Far from 0, as on a clock that began in 1970, the digits that all times share do not count.
    """
    if not len(times):
        return _ROUNDING
    spread, size = float(times[-1] - times[0]), float(max(-times[0], times[-1]))
    if spread <= _ROUNDING * size:
        return _ROUNDING
    return min(_ROUNDING, max(_OF_RANGE * spread / size, _LAST_BITS))


def without_ties(times: Floats) -> Floats:
    """Of times in order, the first of each run of tied ones."""
    return times[np.diff(times, prepend=-np.inf) > tie_share(times) * np.abs(times)]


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
