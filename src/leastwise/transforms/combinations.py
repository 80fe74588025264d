"""Functions of several columns, row by row."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from leastwise.arrays import Floats
from leastwise.expression import Value, chain, first, is_true, of
from leastwise.matrix.doubledouble import Double, Numbers, as_float64
from leastwise.transforms.base import Combination

_LARGEST_EXACT_POWER = 1024


class Least(Combination):
    is_variadic = True

    def combine(self, *values: Numbers) -> Numbers:
        return reduce(np.minimum, map(as_float64, values))

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        return chain("least", operands)


class Greatest(Combination):
    is_variadic = True

    def combine(self, *values: Numbers) -> Numbers:
        return reduce(np.maximum, map(as_float64, values))

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        return chain("greatest", operands)


class Power(Combination):
    has_domain = True

    def combine(self, *values: Numbers) -> Numbers:
        return power(*values)

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        return of("^", *operands)


class Choice(Combination):
    """`ifelse`. On rows, each branch is computed only where it is chosen, and may be text."""

    operands = ("test", "yes", "no")

    def combine(self, *values: Numbers) -> Numbers:
        test, yes, no = map(as_float64, values)
        return np.where(test != 0, yes, no)

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        test, yes, no = operands
        return first([(is_true(test), yes)], no)


def power(base: Numbers, exponent: Numbers) -> Numbers:
    if isinstance(base, Double) and _is_small_whole(as_float64(exponent)):
        return base ** int(as_float64(exponent))
    return as_float64(base) ** as_float64(exponent)


def _is_small_whole(power: Floats) -> bool:
    if np.ndim(power):
        return False
    return abs(float(power)) <= _LARGEST_EXACT_POWER and float(power).is_integer()
