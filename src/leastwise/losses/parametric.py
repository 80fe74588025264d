"""Losses with a number in their brackets, which some can estimate beside the coefficients."""

from __future__ import annotations

import copy
import math
from typing import ClassVar, Self

from leastwise.compiled.calls import Derivative
from leastwise.errors import Caveat, UsageError
from leastwise.losses.base import Loss, Plain, Total


class Parametric(Loss):
    parameter_name: ClassVar[str]
    bounds: ClassVar[tuple[float, float]] = 0.0, math.inf  # neither is allowed
    example: ClassVar[float]
    in_likelihood: ClassVar[bool] = False  # whether AIC counts it, when it is estimated

    def __init__(self, parameter: float | None = None) -> None:
        low, high = self.bounds
        self.is_estimated = parameter is None and type(self).refined is not Parametric.refined
        self.parameter = 1.0 if self.is_estimated else math.nan if parameter is None else parameter
        if not low < self.parameter < high:
            span = f"above {low:g}" + (f" and below {high:g}" if high < math.inf else "")
            raise UsageError(
                f"the loss '{self.name}' needs a {self.parameter_name} {span}.\n"
                f"Write it in brackets, as in '{self.name}({self.example:g})'."
            )

    def refined(self, total: Total, rows: int, rank: int) -> float:
        """A better parameter for these fitted scores; the estimate is one that it leaves alone."""
        raise NotImplementedError

    def compiled_derivative(self) -> Derivative:
        return Derivative(self.compiled_name or self.derivative, self.parameter)

    def parameter_warnings(self) -> list[Caveat]:
        """Those that its estimate calls for."""
        return []

    def at(self, parameter: float, is_estimated: bool = True) -> Self:
        other = copy.copy(self)
        other.parameter, other.is_estimated = parameter, is_estimated
        return other

    def spelling(self) -> str:
        shown = repr(self.parameter).removesuffix(".0")
        return self.name if self.is_estimated else f"{self.name}({shown})"

    def saved_parameters(self) -> dict[str, Plain]:
        return {self.parameter_name: self.parameter}

    def with_saved_parameters(self, saved: dict[str, float]) -> Self:
        return self.at(type(self)(saved[self.parameter_name]).parameter, self.is_estimated)


def is_estimated(loss: Loss) -> bool:
    return isinstance(loss, Parametric) and loss.is_estimated


def with_fixed_parameter(loss: Loss) -> Loss:
    return loss.at(loss.parameter, is_estimated=False) if isinstance(loss, Parametric) else loss
