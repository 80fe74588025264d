"""Step sizes as functions of the step's number, k = 0, 1, 2, ..."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError, quoted


@dataclass(frozen=True)
class Schedule(ABC):
    step: float

    def __post_init__(self) -> None:
        check_positive("step", self.step)

    def __call__(self, k: int) -> float:
        return float(self.sizes(np.array([k]))[0])

    @abstractmethod
    def sizes(self, k: Ints) -> Floats: ...


@dataclass(frozen=True)
class Constant(Schedule):
    """The same step throughout."""

    def sizes(self, k: Ints) -> Floats:
        return np.full(len(k), float(self.step))


@dataclass(frozen=True)
class Harmonic(Schedule):
    """step / (k + 1)."""

    def sizes(self, k: Ints) -> Floats:
        return self.step / (k + 1.0)


@dataclass(frozen=True)
class Halving(Schedule):
    """`step` for `stage` steps; each later stage has half the step and twice the length."""

    stage: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("stage", self.stage)

    def sizes(self, k: Ints) -> Floats:
        # Stage j begins at k = stage (2ʲ − 1).
        halved: Floats = np.ldexp(float(self.step), 1 - np.frexp(k // int(self.stage) + 1)[1])
        return halved


def step_sizes(step: float | Callable[[int], float], first: int, count: int) -> Floats:
    """The sizes of `count` steps, from number `first` on."""
    if not callable(step):
        step = Constant(step)
    if isinstance(step, Schedule):
        return step.sizes(np.arange(first, first + count))
    sizes = [step(k) for k in range(first, first + count)]
    for k, size in enumerate(sizes, first):
        if not (_is_number(size) and size >= 0):
            raise UsageError(
                f"the schedule gave {quoted(size)} for step {k:,}.\n"
                "It must return a finite number that is not negative."
            )
    return np.array(sizes, dtype=np.float64)


def check_positive(name: str, value: object) -> None:
    if not (_is_number(value) and value > 0):
        raise UsageError(
            f"{name} must be a positive number, not {quoted(value)}.\nPass one above 0."
        )


def check_count(name: str, value: object, least: int = 1) -> None:
    if not (_is_number(value) and value == int(value) and value >= least):
        raise UsageError(
            f"{name} must be a whole number, not {quoted(value)}.\nPass {least} or more."
        )


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
