"""Functions that look at one value at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from leastwise.errors import UsageError
from leastwise.matrix.doubledouble import Numbers, rounded
from leastwise.transforms.base import Combination, Numeric, Transform, check_whole


@dataclass(frozen=True)
class Elementwise(Numeric):
    function: np.ufunc
    domain: str

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [self.function(rounded(values))]

    def advice(self) -> str:
        other = "log1p" if self.function is np.log else "another function"
        return (
            f"This function takes numbers {self.domain}: "
            f"correct the cell, leave such rows out, or use {other}."
        )


@dataclass(frozen=True)
class Logarithm(Elementwise):
    """log x / log base."""

    base: float

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [np.log(rounded(values)) / math.log(self.base)]


def log(base: float | None = None) -> Elementwise:
    if base is None:
        return Elementwise(np.log, "above 0")
    if type(base) not in (int, float) or not 0 < base < math.inf or base == 1:
        raise UsageError(f"the base cannot be {base!r}.\nGive a positive number other than 1.")
    if base in (2, 10):  # exact at whole powers, where floor(log(x, 10)) would notice
        return Elementwise(np.log2 if base == 2 else np.log10, "above 0")
    return Logarithm(np.log, "above 0", base)


class Square(Numeric):
    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [values * values]


@dataclass(frozen=True)
class Whole(Numeric):
    """`floor` and `ceil`."""

    function: np.ufunc
    has_jumps = True

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [self.function(rounded(values))]


@dataclass(frozen=True)
class Round(Numeric):
    """R's: of the two neighbours with so many digits, the nearer in float64, or else the even."""

    digits: int = 0
    has_jumps = True

    def __post_init__(self) -> None:
        check_whole("digits", self.digits, -15, 15)

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        x, scale = rounded(values), 10.0 ** abs(self.digits)
        there, back = (np.multiply, np.divide)[:: 1 if self.digits >= 0 else -1]
        scaled = there(x, scale)
        below, above = back(np.floor(scaled), scale), back(np.ceil(scaled), scale)
        gain = (above - x) - (x - below)
        is_down = (gain > 0) | ((gain == 0) & (np.floor(scaled) % 2 == 0))
        return [np.where(np.abs(scaled) < 2**52, np.where(is_down, below, above), x)]


@dataclass(frozen=True)
class NumPyRound(Numeric):
    """It scales before it rounds, so 0.15 gives 0.2 where R has 0.1."""

    decimals: int = 0
    has_jumps = True

    def __post_init__(self) -> None:
        check_whole("decimals", self.decimals, -15, 15)

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [np.round(rounded(values), self.decimals)]


@dataclass(frozen=True)
class Identity(Numeric):
    """`I(...)`, which only marks where operators mean arithmetic."""

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [values]


class Gap(Transform):
    """1 where a column has a gap. `fill` adds it; no formula can name it."""


class Offset(Identity):
    """`offset(x)`: a term whose coefficient is 1."""


class Trials(Combination):
    """`cbind(successes, failures)` as the response. Its value is their sum."""

    operands = ("successes", "failures")

    def combine(self, *values: Numbers) -> Numbers:
        return rounded(values[0]) + rounded(values[1])
