"""`bs` and `ns`: splines with knots at quantiles, or where they are put."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats
from leastwise.compiled import calls
from leastwise.errors import UsageError
from leastwise.expression import Value
from leastwise.matrix.doubledouble import Numbers, as_float64
from leastwise.transforms.base import (
    Constant,
    Learner,
    Numeric,
    Passes,
    check_whole,
    finite_numbers,
    listed_numbers,
)
from leastwise.transforms.margins import piecewise
from leastwise.transforms.quantiles import quantiles


@dataclass(frozen=True)
class Knots:
    knots: tuple[float, ...]  # ascending, with the two boundaries


class KnotLearner(Numeric, Learner[Knots]):
    """Learns the least value, the greatest, and the quantiles that divide the rows evenly."""

    @property
    @abstractmethod
    def intervals(self) -> int: ...

    def learn(self) -> Passes[Knots]:
        cuts = yield from quantiles(self.intervals)
        return Knots(tuple(cuts.tolist()))

    def shortfall(self, state: Knots) -> str | None:
        if len(set(state.knots)) > 1:
            return None
        found = "its column is constant" if state.knots else "the rows have 0"
        return f"needs 2 distinct values or more, but {found}.\nLeave the term out."

    def restore(self, saved: dict[str, Any]) -> Knots:
        state = Knots(finite_numbers(saved["knots"]))
        is_ascending = list(state.knots) == sorted(state.knots) and not self.shortfall(state)
        if len(state.knots) != self.intervals + 1 or not is_ascending:
            raise ValueError("the knots do not suit the function")
        return state


@dataclass(frozen=True)
class Spline(KnotLearner):
    df: int
    degree: int = 3
    inner: tuple[float, ...] = ()  # the knots, if they were given
    boundary: tuple[float, float] | None = None  # likewise

    @property
    def basis_size(self) -> int:
        return self.df

    @property
    def intervals(self) -> int:
        return 1 if self.inner else self.df - self.degree + 1

    def learn(self) -> Passes[Knots]:
        """As in R, the quantiles are those of the values between the boundary knots."""
        cuts = (yield from quantiles(self.intervals, self.boundary)).tolist()
        if self.boundary and (cuts or self.intervals == 1):
            cuts = [self.boundary[0], *cuts[1:-1], self.boundary[1]]
        return Knots(tuple(cuts))

    def shortfall(self, state: Knots) -> str | None:
        if self.boundary and not state.knots:
            return "has no values between its boundary knots.\nMove them, or leave them out."
        if found := super().shortfall(state):
            return found
        low, high = state.knots[0], state.knots[-1]
        if outside := [knot for knot in self.inner if not low < knot < high]:
            return (
                f"has a knot at {outside[0]:.15g}, but its values run from {low:.15g} to "
                f"{high:.15g}.\nGive only knots between those: the two ends are knots already."
            )
        return None

    def apply(self, values: Numbers, state: Knots) -> list[Numbers]:
        # All of them would add up to the intercept.
        return list(_basis(as_float64(values), self.all_knots(state), self.degree)[1:])

    def basis_expression(self, x: Value, weights: Floats, state: Knots) -> Value:
        return piecewise(x, partial(self.weighted_sum, weights, state), self.pieces(state))

    def pieces(self, state: Knots) -> list[tuple[float, float, int]]:
        """The ends and the degree of each polynomial. The outer two go on beyond their ends."""
        edges = np.unique(self.all_knots(state)).tolist()
        return [(low, high, self.degree) for low, high in itertools.pairwise(edges)]

    def all_knots(self, state: Knots) -> Floats:
        return np.array([state.knots[0], *(self.inner or state.knots[1:-1]), state.knots[-1]])


class NaturalSpline(Spline):
    """R's basis of the cubic splines that are straight at both boundaries and beyond them."""

    @property
    def intervals(self) -> int:
        return 1 if self.inner else self.df

    def shortfall(self, state: Knots) -> str | None:
        if found := super().shortfall(state):
            return found
        inner = set(state.knots[1:-1])
        if inner and inner <= {state.knots[0], state.knots[-1]}:
            return (
                "has all its knots at the least or greatest value, which most rows share.\n"
                "Place them yourself, as in ns(x, knots=[2, 5])."
            )
        return None

    def apply(self, values: Numbers, state: Knots) -> list[Numbers]:
        """Qᵀ B(x) without its first two rows, where B is the cubic B-splines but the first, and
        Q R = [B″(a), B″(b)] at the boundaries. Beyond one, B(x) = B(a) + (x − a) B′(a).

        With g and h the distances from a boundary to the next two knots, only the three
        outermost splines bend there: B′ = (−3, 3, 0) / g and B″ ∝ (1/g, −1/g − 1/h, 1/h).
        """
        x, knots = as_float64(values), self.all_knots(state)
        inside = x.clip(knots[0], knots[-1])
        basis = _basis(inside, knots, 3)
        bends = np.zeros((len(basis), 2))
        for side, inward in enumerate([1, -1]):
            from_end, rows = knots[::inward], basis[::inward]
            g, h = np.abs(from_end[[1, min(2, len(knots) - 1)]] - from_end[0])
            step = 3 * np.minimum(inward * (x - inside), 0) / g
            rows[0] -= step
            rows[1] += step
            bends[::inward][:3, side] = 1, -1 - g / h, g / h
        rotation = np.linalg.qr(bends[1:], mode="complete").Q
        return list(rotation[:, 2:].T @ basis[1:])

    def pieces(self, state: Knots) -> list[tuple[float, float, int]]:
        low, high = state.knots[0], state.knots[-1]
        return [(2 * low - high, low, 1), *super().pieces(state), (high, 2 * high - low, 1)]

    def all_knots(self, state: Knots) -> Floats:
        """As in R, a quantile on a boundary moves an eighth of the way to the next."""
        knots = super().all_knots(state)
        inner = knots[1:-1]
        for end in knots[0], knots[-1]:
            if (is_tied := inner == end).any():
                gaps = inner[~is_tied] - end
                inner[is_tied] += gaps[np.abs(gaps).argmin()] / 8
        return knots


def bs(
    df: int | None = None,
    degree: int = 3,
    knots: Constant | None = None,
    Boundary_knots: Constant | None = None,
) -> Spline:
    check_whole("the degree", degree, 1, limits.POLYNOMIAL_DEGREE)
    df, inner = _size("bs", df, knots, degree)
    return Spline(df, degree, inner, boundary_of(Boundary_knots, inner))


def ns(
    df: int | None = None, knots: Constant | None = None, Boundary_knots: Constant | None = None
) -> Spline:
    df, inner = _size("ns", df, knots, 1)
    return NaturalSpline(df, 3, inner, boundary_of(Boundary_knots, inner))


def boundary_of(written: Constant | None, inner: tuple[float, ...]) -> tuple[float, float] | None:
    if written is None:
        return None
    ends = listed_numbers("Boundary.knots", written)
    if len(ends) != 2 or ends[0] == ends[1]:
        raise UsageError(
            "Boundary.knots takes two different numbers.\nWrite Boundary.knots=[0, 9]."
        )
    low, high = ends
    if outside := [knot for knot in inner if not low < knot < high]:
        raise UsageError(
            f"the knot at {outside[0]:.15g} is not between the boundary knots.\n"
            "Give the two outermost as Boundary.knots, and only the others as knots."
        )
    return low, high


def _size(
    function: str, df: int | None, knots: Constant | None, least: int
) -> tuple[int, tuple[float, ...]]:
    """The number of columns, which is `least` with no inner knots, and the knots given."""
    inner = () if knots is None else listed_numbers("knots", knots)
    if knots is not None:
        if df not in (None, least + len(inner)):
            raise UsageError(f"these knots make df {least + len(inner)}, not {df}.\nLeave df out.")
        df = least + len(inner)
    if df is None:
        raise UsageError(
            f"{function} needs 'df' or 'knots'.\n"
            f"Write {function}(x, 4) or {function}(x, knots=[2, 5])."
        )
    check_whole("df", df, least, limits.SPLINE_DF)
    return df, inner


def _basis(x: Floats, knots: Floats, degree: int) -> Floats:
    """Bᵢ,ₖ = wᵢ,ₖ Bᵢ,ₖ₋₁ + (1 − wᵢ₊₁,ₖ) Bᵢ₊₁,ₖ₋₁  with  wᵢ,ₖ = (x − tᵢ) / (tᵢ₊ₖ − tᵢ), a row each.

    A value beyond a boundary counts as in the nearest interval, which extends its polynomials.
    """
    basis = np.zeros((len(knots) + degree - 1, len(x)))
    firsts, values = calls.b_splines(x, np.pad(knots, degree, mode="edge"), degree)
    basis[firsts + np.arange(degree + 1)[:, None], np.arange(len(x))] = values
    return basis
