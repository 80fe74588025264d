"""Functions that look at one value at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.errors import UsageError
from leastwise.expression import FUNCTIONS, Value, first, of, repeating
from leastwise.links import Log, Log1p
from leastwise.matrix.doubledouble import Numbers, as_float64
from leastwise.transforms.base import Numeric, Transform, check_whole


@dataclass(frozen=True)
class Elementwise(Numeric):
    function: np.ufunc
    domain: str
    has_domain = True

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [self.function(as_float64(values))]

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        name = self.function.__name__
        return of(name, *operands) if name in FUNCTIONS else None

    def advice(self) -> str:
        return _advice(self.domain, "another function")


@dataclass(frozen=True)
class Logarithm(Numeric):
    link: Log  # by which a prediction is brought back, where this is the response
    has_domain = True

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [self.link.function(as_float64(values))]

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        return self.link.function_expression(*operands)

    def advice(self) -> str:
        if isinstance(self.link, Log1p):
            return _advice("above -1", "another function")
        return _advice("above 0", "log1p")


def log(base: float = math.e) -> Logarithm:
    if type(base) not in (int, float) or not 0 < base < math.inf or base == 1:
        raise UsageError(f"the base cannot be {base!r}.\nGive a positive number other than 1.")
    return Logarithm(Log(float(base)))


def _advice(domain: str, other: str) -> str:
    return (
        f"This function takes numbers {domain}: "
        f"correct the cell, leave such rows out, or use {other}."
    )


class Square(Numeric):
    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [values * values]

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        return of("^", *operands, 2.0)


@dataclass(frozen=True)
class Whole(Numeric):
    """`floor` and `ceil`."""

    function: np.ufunc
    has_jumps = True

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [self.function(as_float64(values))]

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        return of(self.function.__name__, *operands)


@dataclass(frozen=True)
class Round(Numeric):
    """R's: of the two neighbours with so many digits, the nearer in float64, or else the even."""

    digits: int = 0
    has_jumps = True

    def __post_init__(self) -> None:
        check_whole("digits", self.digits, -15, 15)

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        x, scale = as_float64(values), 10.0 ** abs(self.digits)
        there, back = (np.multiply, np.divide) if self.digits >= 0 else (np.divide, np.multiply)
        scaled = there(x, scale)
        below, above = back(np.floor(scaled), scale), back(np.ceil(scaled), scale)
        gain = (above - x) - (x - below)
        is_down = (gain > 0) | ((gain == 0) & (np.floor(scaled) % 2 == 0))
        return [np.where(np.abs(scaled) < 2**52, np.where(is_down, below, above), x)]

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        return repeating(operands[0], lambda x: _nearer_neighbour(x, self.digits, False))


@dataclass(frozen=True)
class NumPyRound(Numeric):
    """It scales before it rounds, so 0.15 gives 0.2 where R has 0.1."""

    decimals: int = 0
    has_jumps = True

    def __post_init__(self) -> None:
        check_whole("decimals", self.decimals, -15, 15)

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [np.round(as_float64(values), self.decimals)]

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        return repeating(operands[0], lambda x: _nearer_neighbour(x, self.decimals, True))


def _nearer_neighbour(x: Value, digits: int, measures_scaled: bool) -> Value:
    """Or else the even one. Databases round a half away from 0, and in decimal arithmetic."""
    there, back = ("*", "/") if digits >= 0 else ("/", "*")
    scale = 10.0 ** abs(digits)
    scaled = of(there, x, scale)
    floor, ceiling = of("floor", scaled), of("ceil", scaled)
    below, above = of(back, floor, scale), of(back, ceiling, scale)
    up, down = (
        (ceiling - scaled, scaled - floor) if measures_scaled else (above - x, of("-", x, below))
    )
    cases = (
        (of("<", up, down), above),
        (of(">", up, down), below),
        (of("==", floor % 2.0, 0.0), below),
    )
    return first(cases, above)


@dataclass(frozen=True)
class Identity(Numeric):
    """`I(...)`, which only marks where operators mean arithmetic."""

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [values]

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        return operands[0]


class Gap(Transform):
    """1 where a column has a gap. `fill` adds it; no formula can name it."""


class Offset(Identity):
    """`offset(x)`: a term whose coefficient is 1."""
