"""`ramp`, `grid` and `ntile`: the columns that `learn` builds, with knots where the rows are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.expression import Value, first, of, sharing, total
from leastwise.matrix.doubledouble import Numbers, as_float64
from leastwise.transforms.base import (
    Constant,
    Learner,
    Numeric,
    Passes,
    check_whole,
    finite_numbers,
)
from leastwise.transforms.margins import Margin
from leastwise.transforms.quantiles import distinct_quantiles
from leastwise.transforms.smooths import Smooth, SmoothKnots, for_each_input, kronecker, sign_of
from leastwise.transforms.splines import Knots


@dataclass(frozen=True)
class Steps(Margin):
    """Straight pieces between the knots, and level beyond them. The penalty takes the knots as
    evenly spaced, so it is the same under any rising transform of the input."""

    degree: ClassVar[int] = 1

    def knots(self, quantiles: tuple[float, ...]) -> Floats:
        """A constant has only one."""
        return np.array(quantiles)

    def splines(self, x: Floats, knots: Floats) -> tuple[Ints, Floats]:
        if len(knots) < 2:
            return np.zeros(len(x), dtype=np.int32), np.array([np.ones(len(x)), np.zeros(len(x))])
        return calls.b_splines(x.clip(knots[0], knots[-1]), self._knot_sequence(knots), self.degree)

    def directions(self, knots: Floats, means: Floats | None = None) -> tuple[Floats, Floats]:
        """Cosines of rising frequency. Each costs its sum of squared steps between knots."""
        count = len(knots)
        angles = np.pi * np.arange(count) / count
        basis = np.cos(np.outer(np.arange(count) + 0.5, angles))
        basis = np.pad(basis / np.linalg.norm(basis, axis=0), ((0, self.width - count), (0, 0)))
        return basis, (2 * count * np.sin(angles / 2)) ** 2

    def expression(self, x: Value, weights: Floats, knots: Floats) -> Value:
        return _by_halves(x, knots.tolist(), weights.tolist(), -1, len(knots) - 1)


def _by_halves(x: Value, knots: list[float], values: list[float], start: int, end: int) -> Value:
    """The pieces from the one after the knot `start` to the one after `end`. It is a search by
    halves, so a row costs a few comparisons."""
    if len(reached := set(values[max(start, 0) : min(end + 2, len(knots))])) == 1:
        return reached.pop()
    if start == end:
        slope = (values[start + 1] - values[start]) / (knots[start + 1] - knots[start])
        return total([of("*", slope, of("-", x, knots[start])), values[start]])
    middle = (start + end + 1) // 2
    below = of("<", x, knots[middle]), _by_halves(x, knots, values, start, middle - 1)
    return first([below], _by_halves(x, knots, values, middle, end))


class Ramp(Smooth):
    """A curve of such pieces, penalised by the sum of its squared steps from knot to knot."""

    follows_rows = True

    def __init__(self, k: int = 20, monotone: str | None = None) -> None:
        check_whole("k, the number of knots,", k, 2, limits.SPLINE_DF)
        super().__init__((Steps(k),), (sign_of(monotone),))

    def shortfall(self, state: SmoothKnots) -> str | None:
        return None if all(state.quantiles) else "has no rows to place its knots.\nLeave it out."

    def sum_expression(self, inputs: Sequence[Value], weights: Floats, state: SmoothKnots) -> Value:
        whole = super().sum_expression
        return sharing(inputs, lambda *shared: whole(shared, weights, state))


class Grid(Ramp):
    """What a surface of such pieces adds to the curves of its inputs. Its penalty is the sum of
    the squared steps in one input of its steps in the other."""

    operands = ("x", "z")

    def __init__(self, k: Constant = 8, monotone: Constant = "") -> None:
        counts, ways = for_each_input("k", k), for_each_input("monotone", monotone)
        for count in counts:
            check_whole("k, the number of knots,", count, 2, limits.SURFACE_KNOTS)
        Smooth.__init__(self, tuple(map(Steps, counts)), tuple(sign_of(it or None) for it in ways))

    def directions(self, state: SmoothKnots, means: Floats) -> tuple[Floats, Floats]:
        """A surface that must be monotone in an input keeps that input's curve, to stand on."""
        both = zip(self.margins, self.knots(state), strict=True)
        (of_x, x_costs), (of_z, z_costs) = (one.directions(knots) for one, knots in both)
        x, z = (one.ravel("F") for one in np.meshgrid(x_costs, z_costs, indexing="ij"))
        is_kept = ((x > 0) | bool(self.signs[1])) & ((z > 0) | bool(self.signs[0])) & (x + z > 0)
        costs = (np.maximum(x, 1.0) * np.maximum(z, 1.0))[None, is_kept]
        return kronecker([of_z, of_x])[:, is_kept], costs[: int(is_kept.any())]


@dataclass(frozen=True)
class Ntile(Numeric, Learner[Knots]):
    """The number, from 1, of a value's band, where the bands have about as many rows each."""

    n: int
    has_jumps = True

    def __post_init__(self) -> None:
        check_whole("the number of bands", self.n, 2, limits.CLASSES)

    def learn(self) -> Passes[Knots]:
        [cuts] = yield from distinct_quantiles([self.n + 1], follows_rows=True)
        return Knots(tuple(cuts[1:].tolist() if len(cuts) <= self.n else cuts[1:-1].tolist()))

    def shortfall(self, state: Knots) -> str | None:
        return None

    def restore(self, saved: dict[str, Any]) -> Knots:
        state = Knots(finite_numbers(saved["knots"]))
        if len(state.knots) >= self.n or list(state.knots) != sorted(set(state.knots)):
            raise ValueError("the bands do not suit the function")
        return state

    def apply(self, values: Numbers, state: Knots) -> list[Numbers]:
        below = np.searchsorted(state.knots, as_float64(values), side="right")
        return [below.astype(np.float64) + 1]

    def expression(self, operands: Sequence[Value], state: Knots) -> Value:
        return sharing(operands, lambda x: _band(x, state.knots, 0, len(state.knots)))


def _band(x: Value, starts: tuple[float, ...], low: int, high: int) -> Value:
    if low == high:
        return low + 1.0
    middle = (low + high) // 2
    below = of("<", x, starts[middle]), _band(x, starts, low, middle)
    return first([below], _band(x, starts, middle + 1, high))
