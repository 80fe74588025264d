"""Conjugate gradients for the unknown effects, of all columns at once.

The matrix is S = Dᵀ W M D, where M takes out the groups' means. A product with it is one pass.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix.blocks import csr_of
from leastwise.running.stream import Stream
from leastwise.solvers.absorbing.buckets import Pattern

MOST_STEPS = 5_000
# S is singular, since a constant can move from one category to another. This share of each
# level's weight makes it definite, and what it changes is undone by solving for the rest again.
_RIDGE = 1e-12
_PATIENCE = 25  # steps still to go, from which a factor of S is cheaper
_WINDOW = 3  # steps over which the pace is measured
_WIDEST_GROUP = 256  # in unknowns: a group costs S the square of that
_FILL = 30


@dataclass(eq=False)
class Gradients:
    patterns: Stream[Pattern]
    unknowns: int
    factor: Callable[[Floats], Floats] | None = None  # solves with S, or with one like it
    steps: int = 0
    _has_factorised: bool = False

    @cached_property
    def weights(self) -> Floats:
        """Of each unknown level."""
        return self.patterns.sum(partial(_level_weights, self.unknowns))

    def sizes(self, residuals: Floats) -> Floats:
        """Σ g² / weight over the levels: the squares that each, by itself, could still remove."""
        return np.asarray(self._inverses @ residuals**2)

    def solve(self, residuals: Floats, wanted: Callable[[Floats], Floats]) -> Floats:
        """S⁻¹ residuals, until their `sizes` are as `wanted`, given the squares removed so far.

        Where levels mix well, the diagonal is all the preconditioner that is needed, and a factor
        would be dense. Where they mix badly, as when workers seldom change firm, it is the reverse.
        """
        table, removed = np.zeros_like(residuals), np.zeros(residuals.shape[1])
        direction, image, curvature, excesses = table, table, removed, []
        while self.steps < MOST_STEPS:
            excess = _ratios(self.sizes(residuals), wanted(removed))
            if not (is_open := excess > 1).any():
                break
            excesses.append(math.log(excess.max()))
            if not self._has_factorised and _is_slow(excesses):
                self.factor, self._has_factorised, curvature = self._factorised(), True, 0 * removed
            guess = self.factor(residuals) if self.factor else self._inverses[:, None] * residuals
            # Made conjugate to the last one outright, since an incomplete LU is not symmetric.
            direction = guess - _ratios(_dots(guess, image), curvature) * direction
            image = self.patterns.sum(partial(_product, direction))
            image += _RIDGE * self.weights[:, None] * direction
            slope, curvature = _dots(direction, residuals), _dots(direction, image)
            length = _ratios(slope, curvature) * is_open
            table, residuals = table + length * direction, residuals - length * image
            removed, self.steps = removed + length * slope, self.steps + 1
        return table

    @cached_property
    def _inverses(self) -> Floats:
        return _ratios(np.ones(self.unknowns), self.weights)

    def _factorised(self) -> Callable[[Floats], Floats]:
        from scipy.sparse import diags_array, eye_array
        from scipy.sparse.linalg import spilu

        scales = np.sqrt(self._inverses)
        matrix = diags_array(scales) @ self.patterns.sum(partial(_matrix, self.unknowns))
        matrix = (matrix @ diags_array(scales) + _RIDGE * eye_array(self.unknowns)).tocsc()
        options = {"SymmetricMode": True, "Equil": False}
        lu = spilu(matrix, 0.0, _FILL, diag_pivot_thresh=0.0, options=options)
        return lambda residuals: scales[:, None] * lu.solve(scales[:, None] * residuals)


def _is_slow(excesses: list[float]) -> bool:
    """Each is the logarithm of how far there was still to go."""
    if len(excesses) <= _WINDOW + 1:
        return False
    return _PATIENCE * (excesses[-1 - _WINDOW] - excesses[-1]) / _WINDOW < excesses[-1]


def _product(table: Floats, pattern: Pattern) -> Floats:
    return -pattern.swept(table)[1][:-1]


def _level_weights(unknowns: int, pattern: Pattern) -> Floats:
    sums = np.zeros(unknowns)
    for slots in pattern.unknown_slots.T:
        sums += np.bincount(slots, pattern.weights, unknowns)
    return sums


def _matrix(unknowns: int, pattern: Pattern) -> Any:
    """Dᵀ W D − Σ d dᵀ / weight over the groups, where d sums a group's rows of W D."""
    weighted = pattern.dummies(unknowns, pattern.row_weights)
    matrix = weighted.T @ pattern.dummies(unknowns)
    if not pattern.is_grouped:
        return matrix
    sums = csr_of(weighted.data, weighted.indices, weighted.indptr[pattern.starts], unknowns)
    sums.sum_duplicates()
    sums.data /= np.repeat(np.sqrt(pattern.by_group(pattern.row_weights)), np.diff(sums.indptr))
    sums = sums[np.diff(sums.indptr) <= _WIDEST_GROUP]
    return matrix - sums.T @ sums


def _dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))


def _ratios(tops: Floats, bottoms: Floats) -> Floats:
    return np.asarray(np.divide(tops, bottoms, out=np.zeros_like(tops), where=bottoms > 0))
