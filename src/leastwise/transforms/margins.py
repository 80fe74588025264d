"""One input of a smooth: its B-splines, and the directions in which they are rough."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.expression import Value, chebyshev_nodes, first, of, polynomial

_LEAST_ROOT = 1e-13  # of a direction's roughness, beside the roughest's


@dataclass(frozen=True)
class Margin:
    """Cubic splines that are straight beyond their outer knots, penalised by ∫ f″².

    Where the rows have fewer distinct values than `count`, the last columns stay empty.
    """

    count: int  # of knots, with the outer two
    inner: tuple[float, ...] = ()  # the others, if they were given
    outer: tuple[float, float] | None = field(default=None, kw_only=True)  # likewise
    degree: ClassVar[int] = 3

    @property
    def width(self) -> int:
        return self.count + self.degree - 1

    def knots(self, quantiles: tuple[float, ...]) -> Floats:
        """Between given outer knots they owe nothing to the rows, so that fits can be merged."""
        low, high = self.outer or (quantiles[0], quantiles[-1])
        if self.outer and not self.inner:
            return np.linspace(low, high, self.count)
        return np.array([low, *(self.inner or quantiles[1:-1]), high])

    def outside(self, quantiles: tuple[float, ...]) -> list[float]:
        """The given knots that do not lie between the outer two."""
        low, high = self.outer or (quantiles[0], quantiles[-1])
        return [knot for knot in self.inner if not low < knot < high]

    def splines(self, x: Floats, knots: Floats) -> tuple[Ints, Floats]:
        """Each row's first column, and its values there and in the next, a row for each.

        Beyond a knot a, B(x) = B(a) + (x − a) B′(a), and only the two outer splines have a slope.
        """
        inside = x.clip(knots[0], knots[-1])
        firsts, values = calls.b_splines(inside, self._knot_sequence(knots), self.degree)
        beyond = np.flatnonzero(x != inside)
        if len(beyond):
            distances = x[beyond] - inside[beyond]
            below = 3 * np.minimum(distances, 0) / (knots[1] - knots[0])
            above = 3 * np.maximum(distances, 0) / (knots[-1] - knots[-2])
            values[:, beyond] += [-below, below, -above, above]
        return firsts, values

    def dense(self, x: Floats, knots: Floats) -> Floats:
        """Rows × `width`."""
        firsts, values = self.splines(x, knots)
        table = np.zeros((len(x), self.width))
        table[np.arange(len(x)), firsts + np.arange(len(values))[:, None]] = values
        return table

    def directions(self, knots: Floats, means: Floats | None = None) -> tuple[Floats, Floats]:
        """Columns × directions, and the penalty of each: it is diagonal in them.

        They are orthonormal in the values at the knots. Those that cost nothing come first, from
        the constant on. Given the columns' `means`, they span only the curves that average 0.
        """
        from_values, free = self._from_values(knots), self._free_values(knots)
        if means is not None:
            averaging = means @ from_values / means.sum()
            free = np.column_stack([averaging, free[:, 1:] - averaging @ free[:, 1:]])
        free, others = np.hsplit(np.linalg.qr(free, mode="complete").Q, [free.shape[1]])
        root = self._roughness_root(knots) @ from_values @ others
        _, sizes, rotation = np.linalg.svd(root, full_matrices=False)
        costs = np.maximum(sizes[::-1] / sizes.max(initial=0.0), _LEAST_ROOT) ** 2
        free = free if means is None else free[:, 1:]
        basis = from_values @ np.column_stack([free, others @ rotation[::-1].T])
        return basis, np.r_[np.zeros(free.shape[1]), costs]

    def rises(self, knots: Floats) -> Floats:
        """Rows r such that a curve never falls if r·b ≥ 0 for each: its coefficients' steps."""
        return np.diff(np.eye(len(knots) + self.degree - 1, self.width), axis=0)

    def expression(self, x: Value, weights: Floats, knots: Floats) -> Value:
        """Σ weight × column, for another program to compute."""
        low, high = float(knots[0]), float(knots[-1])
        inside = [(*ends, self.degree) for ends in itertools.pairwise(knots.tolist())]
        pieces = [(2 * low - high, low, 1), *inside, (high, 2 * high - low, 1)]
        return piecewise(x, lambda nodes: self.dense(nodes, knots) @ weights, pieces)

    def _knot_sequence(self, knots: Floats) -> Floats:
        return np.pad(knots, self.degree, mode="edge")

    def _free_values(self, knots: Floats) -> Floats:
        """At the knots, of the curves that cost nothing."""
        return np.column_stack([np.ones(len(knots)), (knots - knots[0]) / np.ptp(knots)])

    def _from_values(self, knots: Floats) -> Floats:
        """The coefficients of the curves that are 1 at one knot and 0 at the others."""
        ends = self._second_derivatives(knots)[[0, -1]]
        ends /= np.abs(ends).max(axis=1, keepdims=True)
        return self._interpolants(np.vstack([self.dense(knots, knots), ends]), len(knots))

    def _interpolants(self, conditions: Floats, values: int) -> Floats:
        """B with C B = I, in the columns for the first `values` rows of the conditions C."""
        used = len(conditions)
        coef = np.linalg.solve(conditions[:, :used], np.eye(used, values))
        return np.pad(coef, ((0, self.width - used), (0, 0)))

    def _second_derivatives(self, knots: Floats) -> Floats:
        """Knots × columns. A spline's derivative has the coefficients d Δb / (tᵢ₊d − tᵢ)."""
        padded = self._knot_sequence((knots - knots[0]) / np.ptp(knots))
        slopes = 3 * self.rises(knots) / (padded[4:-1] - padded[1:-4])[:, None]
        return np.asarray(2 * np.diff(slopes, axis=0) / (padded[4:-2] - padded[2:-4])[:, None])

    def _roughness_root(self, knots: Floats) -> Floats:
        """E with ‖E b‖² = ∫ f″². On a width h where f″ goes from u to v, that is
        h (u + v)² / 4 + h (u − v)² / 12."""
        second, widths = self._second_derivatives(knots), np.diff(knots)[:, None] / np.ptp(knots)
        sums, steps = second[1:] + second[:-1], np.diff(second, axis=0)
        return np.vstack([np.sqrt(widths / 4) * sums, np.sqrt(widths / 12) * steps])


@dataclass(frozen=True)
class Cycle(Margin):
    """Cubic splines that repeat with a period. Their last three columns stand for the first."""

    period: float = 1.0

    def splines(self, x: Floats, knots: Floats) -> tuple[Ints, Floats]:
        return calls.b_splines(np.mod(x, self.period), self._knot_sequence(knots), self.degree)

    def expression(self, x: Value, weights: Floats, knots: Floats) -> Value:
        pieces = [(*ends, self.degree) for ends in itertools.pairwise(knots.tolist())]
        phase = of("+", x, 0.0) % self.period
        return piecewise(phase, lambda nodes: self.dense(nodes, knots) @ weights, pieces)

    def _knot_sequence(self, knots: Floats) -> Floats:
        period, reach = knots[-1], self.degree
        before, after = knots[-1 - reach : -1] - period, knots[1 : 1 + reach] + period
        return np.concatenate([before, knots, after])

    def _free_values(self, knots: Floats) -> Floats:
        return np.ones((len(knots) - 1, 1))

    def _from_values(self, knots: Floats) -> Floats:
        ends = np.eye(self.degree, self.width) - np.eye(self.degree, self.width, len(knots) - 1)
        return self._interpolants(np.vstack([self.dense(knots[:-1], knots), ends]), len(knots) - 1)


def piecewise(
    x: Value, function: Callable[[Floats], Floats], pieces: list[tuple[float, float, int]]
) -> Value:
    """A function that is a polynomial of some degree between each two ends. The outer two go on."""
    *inner, (_, last) = [
        (of("<", x, high), polynomial(x, function, chebyshev_nodes(low, high, degree + 1)))
        for low, high, degree in pieces
    ]
    return first(inner, last)
