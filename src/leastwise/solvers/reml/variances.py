"""The variances, as roots Λ with Ψ = Λ Λᵀ: one for each set of columns and for each weight."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from leastwise.arrays import Floats
from leastwise.solvers.reml.coordinates import Coordinates

Roots: TypeAlias = Sequence[Floats]

# Added to every variance. It changes no result, and lets the slope at 0 be found by division.
_FLOOR = 1e-10
FIRST_SDS = 3.0, 10.0  # of groupings and of smooths, beside the error of a level's mean


class Direction(NamedTuple):
    """A change in one set's variances, dΨ = Λ K Λᵀ."""

    place: int  # among the roots
    change: Floats  # K


class Scales:
    """The map between u and the coefficients, for some variances."""

    def __init__(self, coordinates: Coordinates, roots: Roots) -> None:
        self.coordinates, self.roots = coordinates, roots
        self.floored, self.inverses = list[Floats](), list[Floats]()
        for root in roots:
            axes, sizes = principal_axes(root)
            sizes = np.sqrt(sizes**2 + _FLOOR)
            self.floored.append(axes * sizes)
            self.inverses.append((axes / sizes).T)
        of_weights = np.array(self.inverses[len(coordinates.sets) :]).reshape(-1, 1) ** 2
        costs = of_weights * coordinates.penalties
        # Weights × penalised columns: the share of each weight in a column's penalty.
        self.shares = costs / costs.sum(axis=0)
        self.dense = np.r_[costs.sum(axis=0) ** -0.5, np.ones(coordinates.free.shape[1])]

    @cached_property
    def loadings(self) -> list[Floats]:
        """For each grouping, from its u to the coefficients of [1, z] − origin."""
        both = zip(self.coordinates.groups, self.by_grouping(self.floored), strict=True)
        return [group.basis @ root for group, root in both]

    def by_grouping(self, matrices: Sequence[Floats]) -> Iterator[Floats]:
        """From a matrix for each set, one for each grouping."""
        remaining = iter(matrices)
        for group in self.coordinates.groups:
            whole = np.zeros((group.width, group.width))
            for columns in group.sets:
                whole[columns, columns] = next(remaining)
            yield whole

    def coefficients(self, u: Floats) -> Floats:
        return self._multiply(u, self.floored, self.dense)

    def spherical(self, coef: Floats) -> Floats:
        return self._multiply(coef, self.inverses, 1 / self.dense) if coef.any() else coef

    def gradient(self, by_level: Sequence[Floats], dense: Floats) -> Floats:
        """In u, from one in each grouping's [1, z] − origin and in the dense columns."""
        found = np.empty(self.coordinates.size)
        for group, own, sums in zip(self.coordinates.groups, self.loadings, by_level, strict=True):
            group.part(found)[:] = own.T @ sums
        found[self.coordinates.group_size :] = self.dense * dense
        return found

    def products(self, left: Floats, right: Floats) -> list[Floats]:
        """For each root, Σ over its levels of left rightᵀ. Those may have a column for each term
        of a further sum."""
        coordinates, found = self.coordinates, []
        for group, columns in coordinates.sets:
            ours, theirs = (group.part(one)[columns] for one in (left, right))
            found.append(ours.reshape(len(ours), -1) @ theirs.reshape(len(ours), -1).T)
        at = slice(coordinates.group_size, coordinates.group_size + coordinates.penalised)
        cells = np.einsum("i...,i...->i...", left[at], right[at])
        return found + self.by_weight(cells.sum(axis=tuple(range(1, cells.ndim))))

    def by_weight(self, values: Floats) -> list[Floats]:
        """Each weight's share of a value for each penalised column."""
        return list((self.shares @ values).reshape(-1, 1, 1))

    def times(self, direction: Direction, table: Floats) -> Floats:
        """K u, for a vector or a table u."""
        coordinates, found = self.coordinates, np.zeros_like(table)
        if (weight := direction.place - len(coordinates.sets)) >= 0:
            at = slice(coordinates.group_size, coordinates.group_size + coordinates.penalised)
            found[at] = (table[at].T * self.shares[weight]).T * direction.change.item()
            return found
        group, columns = coordinates.sets[direction.place]
        group.part(found)[columns] = np.tensordot(direction.change, group.part(table)[columns], 1)
        return found

    def _multiply(self, vector: Floats, matrices: Sequence[Floats], dense: Floats) -> Floats:
        found = np.empty_like(vector)
        for group, own in zip(self.coordinates.groups, self.by_grouping(matrices), strict=True):
            group.part(found)[:] = own @ group.part(vector)
        found[self.coordinates.group_size :] = dense * vector[self.coordinates.group_size :]
        return found


def principal_axes(root: Floats) -> tuple[Floats, Floats]:
    """U and s, falling, with Ψ = U diag(s²) Uᵀ."""
    if len(root) == 1:
        return np.ones((1, 1)), np.abs(root[0])
    axes, sizes, _ = np.linalg.svd(root)
    return axes, sizes


def with_sizes(roots: Roots, least: float = 0.0, most: float = math.inf) -> list[Floats]:
    return [axes * sizes.clip(least, most) for axes, sizes in map(principal_axes, roots)]


class Chart:
    """Parameters δ for the variances near some roots, free of bounds.

    With the principal axes U in their `units`, and s = sinh m, Λ = U T for a lower triangle T with
    sinh(mᵢ + δᵢᵢ) on its diagonal and δᵢⱼ cosh mᵢ below it. So δ is a logarithm of a large sd,
    and a small sd itself: the criterion is near a parabola in both, and 0 lies inside.
    """

    def __init__(self, roots: Roots, units: Sequence[Floats], least: float = 0.0) -> None:
        """It is centred where no s is below the `least`."""
        found = list(zip(map(principal_axes, roots), units, strict=True))
        self._axes = [axes * unit for (axes, _), unit in found]
        self._centres = [np.arcsinh((sizes / unit).clip(least)) for (_, sizes), unit in found]
        self._cells = [
            (place, row, column)
            for place, root in enumerate(roots)
            for row in range(len(root))
            for column in range(row + 1)
        ]

    def __len__(self) -> int:
        return len(self._cells)

    def roots(self, parameters: Floats) -> list[Floats]:
        triangles = [np.zeros_like(axes) for axes in self._axes]
        for (place, row, column), step in zip(self._cells, parameters.tolist(), strict=True):
            centre = self._centres[place][row]
            entry = math.sinh(centre + step) if row == column else step * math.cosh(centre)
            triangles[place][row, column] = entry
        return [axes @ triangle for axes, triangle in zip(self._axes, triangles, strict=True)]

    def directions(self, parameters: Floats, scales: Scales) -> list[Direction]:
        """How the variances change with each parameter: dΨ = dΛ Λᵀ + Λ dΛᵀ."""
        found = []
        for (place, row, column), step in zip(self._cells, parameters.tolist(), strict=True):
            rate = math.cosh(self._centres[place][row] + (step if row == column else 0.0))
            moved = rate * self._axes[place][:, row], scales.roots[place][:, column]
            half = np.outer(*(scales.inverses[place] @ one for one in moved))
            found.append(Direction(place, half + half.T))
        return found

    def curvature(self, slopes: Sequence[Floats], scales: Scales) -> Floats:
        """What a Hessian in δ has beyond one in log(I + Ψ). It matters only for a small sd."""
        table = np.zeros((len(self), len(self)))
        for a, (place, row, column) in enumerate(self._cells):
            axes = scales.inverses[place] @ self._axes[place]
            for b, (other, other_row, other_column) in enumerate(self._cells):
                if (place, column) == (other, other_column):
                    table[a, b] = 2 * axes[:, row] @ slopes[place] @ axes[:, other_row]
        return table
