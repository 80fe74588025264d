"""Solving a sparse system in memory: by a factor if that is sparse too, or else by iterating."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from leastwise.arrays import Floats
from leastwise.solvers.conjugate import conjugate_steps, dots

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# From right sides, and for each a squared residual that is small enough.
Solver: TypeAlias = Callable[[Floats, Floats], Floats]

_WORK_PER_ENTRY = 3_000  # of a factor, beyond which iterating is as a rule quicker
_MOST_ENTRIES = 2**24  # of a factor
_MOST_STEPS = 5_000
_REDUCTION = 1e-16  # of the squared residual
_LEAST_DIAGONAL = 1e-6  # so that a level which meets no others does not magnify its rounding


def sparse_solver(matrix: csr_array) -> Solver:
    """For a positive definite matrix.

    A graph that is long and thin takes many steps, but has a sparse factor. One that is well
    mixed has a dense factor, but takes few steps. The envelope of an ordering tells which it is.
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    # Levels that meet nearly all others, such as years, go last.
    is_hub = np.diff(matrix.indptr) > 10 * math.sqrt(matrix.shape[0])
    order, hubs = np.flatnonzero(~is_hub), np.flatnonzero(is_hub)
    if len(order):
        order = order[reverse_cuthill_mckee(matrix[order][:, order], symmetric_mode=True)]
    order = np.r_[order, hubs]
    ordered = matrix[order][:, order]
    # A column of the factor has entries in the later rows that start at or before it.
    starts = np.bincount(
        np.minimum.reduceat(ordered.indices, ordered.indptr[:-1]), minlength=len(order)
    )
    entries = np.cumsum(starts - 1.0)
    if entries @ entries > _WORK_PER_ENTRY * matrix.nnz or entries.sum() > _MOST_ENTRIES:
        return partial(_solve_by_steps, matrix)
    lu = splu(ordered.tocsc(), "NATURAL", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    back = order.argsort()
    return lambda residuals, enough: lu.solve(residuals[order])[back]


def _solve_by_steps(matrix: csr_array, right_sides: Floats, enough: Floats) -> Floats:
    inverses = 1 / np.maximum(matrix.diagonal(), _LEAST_DIAGONAL)[:, None]
    enough = np.maximum(enough, _REDUCTION * dots(right_sides, right_sides))
    solution, residuals = np.zeros_like(right_sides), right_sides.copy()
    steps = conjugate_steps(matrix.dot, inverses.__mul__, residuals, solution)
    for _ in range(_MOST_STEPS):
        if (dots(residuals, residuals) <= enough).all() or next(steps, None) is None:
            break
    return solution
