"""The normal equations of the unknown effects, solved for all columns at once.

The matrix is S = Dᵀ W M D, where M takes out the groups' means. A product with it is one pass.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix.blocks import csr_of
from leastwise.running.stream import Stream
from leastwise.solvers.absorbing.buckets import Pattern
from leastwise.solvers.absorbing.sparse import Solver, sparse_solver
from leastwise.solvers.conjugate import Operator, conjugate_steps, ratios

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_STEPS = 1_000
# S is singular, since a constant can move from one category to another. This share of each
# level's weight makes it definite, and what it changes is undone by solving for the rest again.
_RIDGE = 1e-12
_MOST_STEPS_TO_GO = 25  # steps still to go, from which it is cheaper to form S
_WINDOW = 3  # steps over which the pace is measured
_WIDEST_GROUP = 256  # in unknowns: a group costs S the square of that


@dataclass(eq=False)
class LevelEquations:
    patterns: Stream[Pattern]
    unknowns: int
    is_slow: bool = False  # whether the levels' weights proved too poor a preconditioner
    steps: int = 0

    @cached_property
    def weights(self) -> Floats:
        """Of each unknown level."""
        return self.patterns.sum(partial(_level_weights, self.unknowns))

    def sizes(self, residuals: Floats) -> Floats:
        """Σ g² / weight over the levels: the squares that each, by itself, could still remove."""
        return np.asarray(self._inverses @ residuals**2)

    def residuals(self, table: Floats) -> Floats:
        """−S table: those of the equations S x = 0."""
        return -self.patterns.sum(partial(_product, table))

    def solve(self, residuals: Floats, allowed: Operator) -> Floats:
        """S⁻¹ residuals, until their `sizes` are as `allowed`, given the squares removed so far.

        Where levels mix well, a few steps do, and S may have as many entries as there are rows.
        Where they mix badly, as when workers seldom change firm, S is sparse, and is formed.
        """
        excesses, scales = [], np.sqrt(self._inverses)[:, None]

        def precondition(rest: Floats) -> Floats:
            scaled = scales * rest
            return scales * (self._solver(scaled, enough / 4) if self.is_slow else scaled)

        solution, residuals = np.zeros_like(residuals), residuals.copy()
        steps = conjugate_steps(self._product, precondition, residuals, solution)
        removed = np.zeros(residuals.shape[1])
        while self.steps < MOST_STEPS:
            enough = allowed(removed)
            if (excess := ratios(self.sizes(residuals), enough).max()) <= 1:
                break
            excesses.append(math.log(excess))
            self.is_slow, self.steps = self.is_slow or _is_slow(excesses), self.steps + 1
            if (step := next(steps, None)) is None:
                break
            _, falls = step
            removed = removed + 2 * falls
        return solution

    def _product(self, table: Floats) -> Floats:
        return _RIDGE * self.weights[:, None] * table - self.residuals(table)

    @cached_property
    def _inverses(self) -> Floats:
        return ratios(np.ones(self.unknowns), self.weights)

    @cached_property
    def _solver(self) -> Solver:
        from scipy.sparse import diags_array, eye_array

        scales = diags_array(np.sqrt(self._inverses))
        matrix = scales @ self.patterns.sum(partial(_matrix, self.unknowns)) @ scales
        return sparse_solver((matrix + _RIDGE * eye_array(self.unknowns)).tocsr())


def _is_slow(excesses: list[float]) -> bool:
    """Each is the logarithm of how far there was still to go."""
    if len(excesses) <= _WINDOW + 1:
        return False
    return _MOST_STEPS_TO_GO * (excesses[-1 - _WINDOW] - excesses[-1]) / _WINDOW < excesses[-1]


def _product(table: Floats, pattern: Pattern) -> Floats:
    return -pattern.sweep(table)[1][:-1]


def _level_weights(unknowns: int, pattern: Pattern) -> Floats:
    sums = np.zeros(unknowns)
    for slots in pattern.unknown_slots.T:
        sums += np.bincount(slots, pattern.weights, unknowns)
    return sums


def _matrix(unknowns: int, pattern: Pattern) -> csr_array:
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
