"""The fitted effects of absorbed categories: the coefficients of dummies that were never made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.matrix.matrix import Matrix

_NEGLIGIBLE = 1e-6  # of a change whose parts are of the order of 1


@dataclass(frozen=True, eq=False)
class Connections:
    """How the fitted rows link the levels. Two categories' levels may fall into islands, sets that
    share no row; on each, a constant can move from one category's effects to the other's."""

    is_fitted: Sequence[Mask]  # for each category, by code
    # For each two categories that have more than one island, in rising order: each level's island.
    islands: Mapping[tuple[int, int], tuple[Ints, Ints]]

    @cached_property
    def levels(self) -> list[int]:
        return [int(mask.sum()) for mask in self.is_fitted]

    @cached_property
    def finest_first(self) -> list[int]:
        return sorted(range(len(self.levels)), key=lambda category: -self.levels[category])

    def count(self, one: int, other: int) -> int:
        """Of the islands of two categories."""
        return int(np.count_nonzero(np.bincount(self._of(one, other)[self.is_fitted[one]])))

    def partners(self, order: Sequence[int]) -> dict[int, int]:
        """For each category but the first, the earlier one with which it has the most islands."""
        return {
            own: max(order[:place], key=lambda other: self.count(own, other))
            for place, own in enumerate(order)
            if place
        }

    @cached_property
    def additions(self) -> dict[int, int]:
        """The most that each category adds to the rank of the dummies of the finer ones: its levels
        less its islands. That is exact for the second, and 0 for one that another determines."""
        order = self.finest_first
        shared = {own: self.count(own, other) for own, other in self.partners(order).items()}
        return {own: self.levels[own] - shared.get(own, 0) for own in order}

    def centre(self, effects: Sequence[Floats], order: Sequence[int]) -> list[Floats]:
        """The same sums for every fitted row, from effects that average 0 on each island that a
        category shares with its partner."""
        moved = list(effects)
        for own, other in reversed(self.partners(order).items()):
            ours = self._of(own, other)
            theirs = self._of(other, own)
            is_fitted = self.is_fitted[own]
            size = max(ours.max(), theirs.max()) + 1
            sums = np.bincount(ours[is_fitted], moved[own][is_fitted], size)
            means = sums / np.maximum(np.bincount(ours[is_fitted], minlength=size), 1)
            moved[own], moved[other] = moved[own] - means[ours], moved[other] + means[theirs]
        return moved

    def _of(self, own: int, other: int) -> Ints:
        """The island of each of a category's levels."""
        if (own, other) in self.islands:
            return self.islands[own, other][0]
        if (other, own) in self.islands:
            return self.islands[other, own][1]
        return np.zeros(len(self.is_fitted[own]), dtype=np.int32)


@dataclass(frozen=True, eq=False)
class FreeDirection:
    """A change in the effects, and perhaps the coefficients, that moves no fitted row's score.

    It mixes all such changes at random, so a row whose score it moves is one that the fitted rows
    do not settle. It is scaled so that such a move is of the order of 1.
    """

    levels: Sequence[Floats]  # for each category, by code
    slopes: Floats | None = None  # for each column

    @cached_property
    def tolerance(self) -> float:
        """The largest move that the errors of the solve, and rounding, can explain."""
        return _NEGLIGIBLE + 1e-12 * max(float(np.nanmax(np.abs(one))) for one in self.levels)

    def moves(self, codes: Ints, x: Matrix | None) -> Mask:
        """For rows × categories of codes, and the rows' columns if there are slopes."""
        moves = _sum_of_levels(self.levels, codes)
        if self.slopes is not None and x is not None:
            moves += x.matvec(np.r_[0.0, self.slopes])
        return np.abs(moves) > self.tolerance


@dataclass(frozen=True, eq=False)
class Effects:
    values: Sequence[Floats]  # for each category, by code; NaN for a level that was dropped
    islands: Mapping[tuple[int, int], tuple[Ints, Ints]]  # see `Connections`
    singletons: int = 0  # rows dropped for being alone in a level
    separated: int = 0  # rows dropped for a count of 0 that the model can fit exactly
    free: Sequence[FreeDirection] = ()  # the freedom that the islands do not show

    @cached_property
    def connections(self) -> Connections:
        return Connections([np.isfinite(values) for values in self.values], self.islands)

    @property
    def levels(self) -> list[int]:
        return self.connections.levels

    def of_rows(self, codes: Ints) -> Floats:
        """For rows × categories of codes. NaN for a dropped level, and across islands."""
        total = _sum_of_levels(self.values, codes)
        for (first, second), (ours, theirs) in self.islands.items():
            total[ours.take(codes[:, first]) != theirs.take(codes[:, second])] = np.nan
        return total

    def settled_values(self) -> list[Floats]:
        """The values, with NaN where centring leaves a choice among equally good ones."""
        rng = np.random.default_rng(0)
        change = [np.zeros(len(values)) for values in self.values]
        for (first, second), (ours, theirs) in self.islands.items():
            shifts = rng.standard_normal(max(ours.max(), theirs.max()) + 1)
            change[first] += shifts[ours]
            change[second] -= shifts[theirs]
        for direction in self.free:
            if direction.slopes is None:  # a dropped term's effect is meant to be in the levels'
                change = [a + b for a, b in zip(change, direction.levels, strict=True)]
        left = self.connections.centre(change, range(len(change)))
        return [
            np.where(np.abs(moves) > _NEGLIGIBLE, np.nan, values)
            for moves, values in zip(left, self.values, strict=True)
        ]


def _sum_of_levels(values: Sequence[Floats], codes: Ints) -> Floats:
    total = np.zeros(len(codes))
    for of_levels, own in zip(values, codes.T, strict=True):
        total += of_levels.take(own)
    return total
