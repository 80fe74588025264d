"""Telling when a step is too large, for gradient descent and SGD alike."""

from __future__ import annotations

import math
from dataclasses import dataclass

from leastwise.errors import Caveat, DataError

_LARGEST_RISE = 1e10
# A few steps may well raise the loss, and whoever asks for so few wants to see them as they are.
_FEW_STEPS = 10
_SMALLEST_FACTOR = 1e-100


@dataclass
class StepFactor:
    """A factor on every step, lowered each time that the loss diverges."""

    factor: float = 1.0

    @staticmethod
    def has_run_away(loss: float, reference: float) -> bool:
        return not math.isfinite(loss) or loss - reference > _LARGEST_RISE * (abs(reference) or 1.0)

    @classmethod
    def has_diverged(cls, loss: float, reference: float, steps: int, slack: float) -> bool:
        """Whether these steps have left the loss over the reference by more than `slack` of it."""
        is_above = loss - reference > slack * abs(reference)
        return cls.has_run_away(loss, reference) or (steps >= _FEW_STEPS and is_above)

    def lower(self, loss: float) -> None:
        self.factor /= 2 if math.isfinite(loss) else 10
        if self.factor < _SMALLEST_FACTOR:
            raise DataError(
                "the loss diverges however small the step.\n"
                "Check that it is finite at the start, and that its derivative is right."
            )

    def warnings(self, first_step: float, is_schedule: bool) -> list[Caveat]:
        if self.factor == 1:
            return []
        what = "schedule's first step" if is_schedule else "step"
        return [
            Caveat(
                "step_lowered",
                f"the {what} {first_step:.6g} made the loss diverge, so it was lowered to "
                f"{first_step * self.factor:.6g}.",
                "Pass a step that small, or leave it at 'auto'.",
            )
        ]
