"""`s`, `te` and `ti`: curves and surfaces, as a basis and a penalty whose weights REML chooses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError, listed
from leastwise.expression import Value, times, total
from leastwise.transforms.base import (
    Constant,
    Learner,
    Passes,
    check_whole,
    finite_numbers,
    listed_numbers,
)
from leastwise.transforms.margins import Cycle, Margin
from leastwise.transforms.quantiles import distinct_quantiles
from leastwise.transforms.splines import boundary_of

_CURVE_KNOTS, _SURFACE_KNOTS = 20, 10
_SIGNS = {"increasing": 1, "decreasing": -1}


@dataclass(frozen=True)
class SmoothKnots:
    quantiles: tuple[tuple[float, ...], ...]  # of each input's distinct values


@dataclass(frozen=True)
class Smooth(Learner[SmoothKnots]):
    """The products of one B-spline from each margin, the first changing fastest."""

    margins: tuple[Margin, ...]
    signs: tuple[int, ...]  # of its slope in each input; 0 where that is free
    is_interaction: bool = False  # whether it leaves out the curve of each input alone

    follows_rows: ClassVar[bool] = False  # whether its knots divide the rows, or the values
    term_settings: ClassVar[tuple[str, ...]] = ("by",)

    @property
    def basis_size(self) -> int:
        return math.prod(margin.width for margin in self.margins)

    def learn(self) -> Passes[SmoothKnots]:
        found = yield from distinct_quantiles([it.count for it in self.margins], self.follows_rows)
        return SmoothKnots(tuple(tuple(one.tolist()) for one in found))

    def shortfall(self, state: SmoothKnots) -> str | None:
        for margin, cuts in zip(self.margins, state.quantiles, strict=True):
            if len(cuts) < 2:
                found = "a column of it is constant" if cuts else "the rows have 0"
                return f"needs 2 distinct values or more, but {found}.\nLeave the term out."
            if outside := margin.outside(cuts):
                return (
                    f"has a knot at {outside[0]:.15g}, but its values run from {cuts[0]:.15g} to "
                    f"{cuts[-1]:.15g}.\nGive only knots between those: the two ends are knots "
                    "already."
                )
        return None

    def restore(self, saved: dict[str, Any]) -> SmoothKnots:
        state = SmoothKnots(tuple(map(finite_numbers, saved["quantiles"])))
        for margin, cuts in zip(self.margins, state.quantiles, strict=True):
            if len(cuts) > margin.count or list(cuts) != sorted(set(cuts)) or self.shortfall(state):
                raise ValueError("the knots do not suit the function")
        return state

    def knots(self, state: SmoothKnots) -> list[Floats]:
        return [one.knots(cuts) for one, cuts in zip(self.margins, state.quantiles, strict=True)]

    def entries(self, inputs: Sequence[Floats], state: SmoothKnots) -> list[tuple[Ints, Floats]]:
        """Those of a row that are not 0, in order: each one's column, and its value."""
        found: list[tuple[Ints, Floats]] = []
        stride = 1
        for margin, x, knots in zip(self.margins, inputs, self.knots(state), strict=True):
            firsts, values = margin.splines(x, knots)
            own = [((firsts + j) * stride, row) for j, row in enumerate(values)]
            found = [(at + to, row * by) for to, by in own for at, row in found] if found else own
            stride *= margin.width
        return found

    def directions(self, state: SmoothKnots, means: Floats) -> tuple[Floats, Floats]:
        """Columns × directions; and for each margin that can bend, its penalty on each direction.

        A surface's penalties are S ⊗ I and I ⊗ S, which the products of the margins' own
        directions make diagonal together. `means` are those of the columns.
        """
        table = means.reshape([margin.width for margin in self.margins], order="F")
        bases, costs = [], []
        for axis, (margin, knots) in enumerate(zip(self.margins, self.knots(state), strict=True)):
            own = np.moveaxis(table, axis, 0).reshape(margin.width, -1).sum(axis=1)
            basis, cost = margin.directions(knots, own if self.is_interaction else None)
            bases.append(basis)
            costs.append(cost)
        penalties = np.array([grid.ravel("F") for grid in np.meshgrid(*costs, indexing="ij")])
        return kronecker(bases[::-1]), penalties[penalties.any(axis=1)]

    def rises(self, state: SmoothKnots) -> Floats | None:
        """Rows r with r·b ≥ 0, if it is monotone."""
        found = []
        for axis, (margin, knots) in enumerate(zip(self.margins, self.knots(state), strict=True)):
            parts = [np.eye(one.width) for one in self.margins]
            parts[axis] = self.signs[axis] * margin.rises(knots)
            found += [kronecker(parts[::-1])] if self.signs[axis] else []
        return np.vstack(found) if found else None

    def sum_expression(self, inputs: Sequence[Value], weights: Floats, state: SmoothKnots) -> Value:
        """Σ weight × column, for another program to compute."""
        first, *second = self.margins
        knots = self.knots(state)
        if not second:
            return first.expression(inputs[0], weights, knots[0])
        table = weights.reshape(second[0].width, first.width)
        return total(
            times(
                first.expression(inputs[0], own, knots[0]),
                second[0].expression(inputs[1], unit, knots[1]),
            )
            for own, unit in zip(table, np.eye(len(table)), strict=True)
            if own.any()
        )


class Curve(Smooth):
    def __init__(
        self,
        k: int | None = None,
        knots: Constant | None = None,
        period: float | None = None,
        monotone: str | None = None,
        bs: str | None = None,
        Boundary_knots: Constant | None = None,
    ) -> None:
        if bs not in (None, "cc" if period else "cr"):
            raise UsageError(
                f"s has no basis {bs!r} here: it is always a cubic spline.\nLeave bs out. For a "
                "cycle, write s(hour, period=24); for a random effect, (1 | group)."
            )
        if monotone and period:
            raise UsageError("a cycle cannot be monotone.\nLeave out period or monotone.")
        if period and Boundary_knots is not None:
            raise UsageError("a cycle runs from 0 to its period.\nLeave out Boundary.knots.")
        inner = () if knots is None else listed_numbers("knots", knots)
        if len(set(inner)) < len(inner):
            raise UsageError("a knot is listed twice.\nList each knot once.")
        if inner and k not in (None, len(inner) + 2):
            raise UsageError(f"these knots make k {len(inner) + 2}, not {k}.\nLeave k out.")
        count = len(inner) + 2 if inner else _CURVE_KNOTS if k is None else k
        margin = _margin(count, limits.SPLINE_DF, period, inner, boundary_of(Boundary_knots, inner))
        super().__init__((margin,), (sign_of(monotone),))


class Surface(Smooth):
    operands = ("x", "z")

    def __init__(self, k: Constant = _SURFACE_KNOTS, period: Constant = 0) -> None:
        if period and not isinstance(period, tuple):
            raise UsageError(
                "a surface has a period for each input, or 0 for none.\nWrite period=[24, 0]."
            )
        both = zip(for_each_input("k", k), for_each_input("period", period), strict=True)
        margins = (_margin(count, limits.SURFACE_KNOTS, cycle or None) for count, cycle in both)
        super().__init__(tuple(margins), (0, 0), is_interaction=isinstance(self, Interaction))


class Interaction(Surface):
    """What a surface adds to the curves of its two inputs."""


def kronecker(factors: Sequence[Floats]) -> Floats:
    return reduce(lambda left, right: np.asarray(np.kron(left, right), np.float64), factors)


def sign_of(monotone: object) -> int:
    if monotone is not None and monotone not in _SIGNS:
        raise UsageError(f"monotone cannot be {monotone!r}.\nWrite {listed(_SIGNS, joiner='or')}.")
    return _SIGNS.get(str(monotone), 0)


def for_each_input(name: str, written: Constant) -> tuple[Any, ...]:
    if isinstance(written, tuple) and len(written) != 2:
        raise UsageError(f"{name} has {len(written)} values.\nGive one for each of the two inputs.")
    return written if isinstance(written, tuple) else (written, written)


def _margin(
    count: int,
    most: int,
    period: float | None,
    inner: tuple[float, ...] = (),
    outer: tuple[float, float] | None = None,
) -> Margin:
    check_whole("k, the number of knots,", count, 3 if period is None else 4, most)
    if period is None:
        return Margin(count, inner, outer=outer)
    if type(period) not in (int, float) or not 0 < period < math.inf:
        raise UsageError(f"period cannot be {period!r}.\nGive a number above 0: period=24.")
    if not all(0 < knot < period for knot in inner):
        raise UsageError(
            f"the knots of a cycle must lie between 0 and {period:g}.\n"
            "Leave out the two ends: they are knots already."
        )
    return Cycle(count, inner, float(period), outer=(0.0, float(period)))
