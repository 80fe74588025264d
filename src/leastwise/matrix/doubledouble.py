"""Arrays of about 32 significant digits, each entry the unevaluated sum of two float64s.

`Double` has the operators of an ndarray, so a routine written once runs in either precision.
The exact sum and product are those of Knuth and Dekker. Matrix products follow Ozaki: cut each
factor into slices so short that BLAS multiplies them with no rounding at all.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.compiled import calls
from leastwise.running.device import as_floats

_SPLITTER = 2.0**27 + 1
# Slices needed for a matrix product to be as precise as a Double can hold.
FULL_DEPTH = 3
_FEW_TERMS = 2**21  # up to here, slicing costs more than taking each product by itself


class Double:
    __slots__ = ("high", "low")
    __array_ufunc__ = None  # so that `ndarray + Double` comes to `__radd__`

    def __init__(self, high: ArrayLike, low: ArrayLike | None = None) -> None:
        self.high: Floats = as_floats(high)
        self.low: Floats = np.zeros_like(self.high) if low is None else as_floats(low)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.high.shape

    @property
    def T(self) -> Double:
        return _pair(self.high.T, self.low.T)

    @property
    def halves(self) -> Floats:
        """A copy, with a leading axis for the high and the low."""
        return np.array([self.high, self.low])

    def copy(self) -> Double:
        return _pair(self.high.copy(), self.low.copy())

    def __len__(self) -> int:
        return len(self.high)

    def __getitem__(self, index: Any) -> Double:
        return _pair(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: Operand) -> None:
        value = as_double(value)
        self.high[index], self.low[index] = value.high, value.low

    def __neg__(self) -> Double:
        return _pair(-self.high, -self.low)

    def __add__(self, other: Operand) -> Double:
        if not isinstance(other, Double):
            high, error = _exact_sum(self.high, other)
            return _normalise(high, error + self.low)
        high, error = _exact_sum(self.high, other.high)
        low, low_error = _exact_sum(self.low, other.low)
        partial = _normalise(high, error + low)
        return _normalise(partial.high, partial.low + low_error)

    def __sub__(self, other: Operand) -> Double:
        return self.__add__(-other)

    def __rsub__(self, other: Operand) -> Double:
        return (-self).__add__(other)

    def __mul__(self, other: Operand) -> Double:
        if not isinstance(other, Double):
            high, error = _exact_product(self.high, other)
            return _normalise(high, error + self.low * other)
        high, error = _exact_product(self.high, other.high)
        return _normalise(high, error + (self.high * other.low + self.low * other.high))

    def __truediv__(self, other: Operand) -> Double:
        other = as_double(other)
        quotient = self.high / other.high
        return _normalise(quotient, (self - other * quotient).high / other.high)

    def __rtruediv__(self, other: Operand) -> Double:
        return as_double(other) / self

    def __pow__(self, exponent: int) -> Double:
        """A whole power, by repeated squaring."""
        if exponent < 0:
            return 1.0 / self**-exponent
        if exponent < 2:
            return self if exponent else Double(np.ones_like(self.high))
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __matmul__(self, other: Operand) -> Double:
        """The product of two matrices, right to about 1e-31 ‖row‖ ‖column‖ in each entry."""
        right = as_double(other)
        is_here = type(self.high) is type(right.high) is np.ndarray
        if is_here and len(self) * right.high.size <= _FEW_TERMS:
            return _pair(*calls.precise_matmul(self.halves, right.halves))
        left, right_heads, right_tails = self.T, [], [right.high]
        for _ in range(FULL_DEPTH):
            head, right = split(right)
            right_heads.append(head)
            right_tails.append(right.high)
        total = Double(0.0)
        for depth in range(FULL_DEPTH, 0, -1):
            head, left = split(left)
            for right_head in right_heads[:depth]:
                total += head.T @ right_head
            total += head.T @ right_tails[depth]
        return total + left.high.T @ right_tails[0]

    def __rmatmul__(self, other: Operand) -> Double:
        return as_double(other) @ self

    __radd__ = __add__
    __rmul__ = __mul__


Numbers: TypeAlias = Floats | Double
Operand: TypeAlias = Numbers | float


def as_double(value: Operand) -> Double:
    return value if isinstance(value, Double) else Double(value)


def as_float64(value: Numbers) -> Floats:
    return value.high if isinstance(value, Double) else value


def in_precision_of(model: Numbers, value: Any) -> Any:
    """`value` in at least the precision of `model`."""
    return as_double(value) if isinstance(model, Double) else value


def inverse_sqrt(value: Numbers) -> Numbers:
    """Of one positive number; for a Double, by Newton's step r + r (1 − v r²) / 2."""
    root = 1.0 / math.sqrt(as_float64(value))
    if not isinstance(value, Double):
        return np.asarray(root)
    one: Any = root  # plain floats, whose arithmetic is many times quicker than a tiny array's
    high: Any = value.high.item()
    square, square_low = _exact_product(one, one)
    near_one, low = _exact_product(high, square)
    gap = (1.0 - near_one) - (low + high * square_low + value.low.item() * square)
    return _normalise(one, one * gap * (0.5 + 0.375 * gap))


def split(value: Double, norms: Floats | None = None) -> tuple[Floats, Double]:
    """Cut each column into a head, on a grid 2⁻²⁶ of the column's norm, and the exact rest.

    By Cauchy–Schwarz every partial sum in the dot product of two heads is a whole number of
    grid units below 2⁵³, so it is exact in float64 in whatever order it is added up.
    """
    if norms is None:
        norms = np.sqrt(np.square(value.high).sum(axis=0))
    # Adding 1.5 × 2ᵏ rounds to a multiple of 2ᵏ⁻⁵².
    lift = np.ldexp(1.5, np.frexp(norms)[1] + 26)
    head = (value.high + lift) - lift
    return head, _normalise(value.high - head, value.low)


def scale_exactly(value: Numbers, powers_of_two: Floats) -> Numbers:
    """A product that needs no rounding."""
    if isinstance(value, Double):
        return _pair(value.high * powers_of_two, value.low * powers_of_two)
    return value * powers_of_two


def _pair(high: Floats, low: Floats) -> Double:
    result = object.__new__(Double)  # on small arrays its checks would cost more than the sums
    result.high, result.low = high, low
    return result


def _normalise(high: Floats, low: Floats) -> Double:
    total = high + low
    return _pair(total, low - (total - high))


def _exact_sum(a: Floats, b: Floats | float) -> tuple[Floats, Floats]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _exact_product(a: Floats, b: Floats | float) -> tuple[Floats, Floats]:
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(a: Floats | float) -> tuple[Floats | float, Floats | float]:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high
