"""Functions that look at one value at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.matrix.doubledouble import Numbers, rounded
from leastwise.transforms.base import Numeric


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
class Identity(Numeric):
    """`I(...)`, which only marks where operators mean arithmetic."""

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        return [values]


class Offset(Identity):
    """`offset(x)`: a term whose coefficient is 1."""


class Trials(Identity):
    """`cbind(successes, failures)` as the response. Its argument is their sum."""
