"""The test of separation: a direction that raises some rows' margins, and lowers none.

A row's margin is its score times its `Loss.recession`. Where that is 0 the row has a best score,
and any move counts against the direction. Along one that passes, the loss falls without end.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss


def separating_signs(rows: Floats, recessions: Floats) -> Floats:
    """For directions that each move some `rows` by 1, such as a level's, from the sum of those
    rows' recessions: 1 where the direction passes, −1 where its opposite does, and else 0."""
    return np.where(np.abs(recessions) == rows, np.sign(recessions), 0.0)


@dataclass(frozen=True)
class MarginChange:
    """What a direction that was found by iterating, and so is not exact, does to the margins."""

    rise: float = 0.0  # the greatest
    violation: float = 0.0  # the greatest fall, or move of a row that has a best score

    @classmethod
    def of(cls, loss: Loss, y: Floats, moves: Floats) -> MarginChange:
        rises = loss.recession(y) * moves if loss.can_separate else np.zeros_like(moves)
        violations = np.abs(moves) - np.maximum(rises, 0.0)
        return cls(float(rises.max(initial=0.0)), float(violations.max(initial=0.0)))

    def __add__(self, other: MarginChange) -> MarginChange:
        return MarginChange(max(self.rise, other.rise), max(self.violation, other.violation))
