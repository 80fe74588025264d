"""The functions that stand only on the left side, where they say what kind of response it is."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

from leastwise.errors import UsageError
from leastwise.matrix.doubledouble import Numbers, as_float64
from leastwise.transforms.base import Combination


class LeftSide(Combination):
    example: ClassVar[str]


class Cbind(LeftSide):
    """Its value is the sum of the two."""

    operands = ("successes", "failures")
    example = "cbind(successes, failures)"

    def combine(self, *values: Numbers) -> Numbers:
        return as_float64(values[0]) + as_float64(values[1])


@dataclass(frozen=True)
class Limits(LeftSide):
    """`censored`: a value at a limit stands for any that is there or beyond."""

    low: float = -math.inf
    high: float = math.inf
    operands = ("y",)
    example = "censored(y, low=0)"

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if type(limit) not in (int, float):
                raise UsageError(f"{name} cannot be {limit!r}.\nGive a number: {name}=0.")
        if not self.low < self.high:
            raise UsageError("low must be below high.\nWrite censored(y, low=0, high=5).")
        if math.isinf(self.low) and math.isinf(self.high):
            raise UsageError("censored needs a limit.\nGive low=, high= or both.")

    def combine(self, *values: Numbers) -> Numbers:
        return values[0]


class Surv(LeftSide):
    """Of a time and an event, or of a start, a stop and an event. Its value is the later time."""

    operands = ("time", "event")
    is_variadic = True
    example = "Surv(time, event)"

    def combine(self, *values: Numbers) -> Numbers:
        return values[-2]
