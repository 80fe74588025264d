"""Conjugate gradients on several right sides at once, and solving a sparse system in memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from leastwise.arrays import Floats

Operator: TypeAlias = Callable[[Floats], Floats]
# From right sides, and for each a squared residual that is small enough.
Solver: TypeAlias = Callable[[Floats, Floats], Floats]

_WORK_PER_ENTRY = 3_000  # of a factor, beyond which iterating is as a rule quicker
_MOST_ENTRIES = 2**24  # of a factor
_MOST_STEPS = 5_000
_REDUCTION = 1e-16  # of the squared residual
_LEAST_DIAGONAL = 1e-6  # so that a level which meets no others does not magnify its rounding


class Iterate(NamedTuple):
    solution: Floats
    residuals: Floats
    removed: Floats  # by how much each column's quadratic has fallen


def iterates(product: Operator, precondition: Operator, start: Floats) -> Iterator[Iterate]:
    """For A x = start. Each direction is made conjugate to the last outright, so the
    preconditioner need not be the same from one step to the next."""
    solution, residuals, removed = np.zeros_like(start), start, np.zeros(start.shape[1])
    direction, image, curvature = solution, solution, removed
    while True:
        yield Iterate(solution, residuals, removed)
        guess = precondition(residuals)
        direction = guess - ratios(_dots(guess, image), curvature) * direction
        image = product(direction)
        slope, curvature = _dots(direction, residuals), _dots(direction, image)
        length = ratios(slope, curvature)
        solution, residuals = solution + length * direction, residuals - length * image
        removed = removed + length * slope


def sparse_solver(matrix: Any) -> Solver:
    """For a positive definite CSR array.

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
        return partial(_iterated, matrix)
    lu = splu(ordered.tocsc(), "NATURAL", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    back = order.argsort()
    return lambda residuals, enough: lu.solve(residuals[order])[back]


def _iterated(matrix: Any, start: Floats, enough: Floats) -> Floats:
    inverses = 1 / np.maximum(matrix.diagonal(), _LEAST_DIAGONAL)[:, None]
    enough = np.maximum(enough, _REDUCTION * _dots(start, start))
    for step in itertools.islice(iterates(matrix.dot, inverses.__mul__, start), _MOST_STEPS):
        if (_dots(step.residuals, step.residuals) <= enough).all():
            break
    return step.solution


def ratios(tops: Floats, bottoms: Floats) -> Floats:
    """0 where the bottom is."""
    return np.asarray(np.divide(tops, bottoms, out=np.zeros_like(tops), where=bottoms > 0))


def _dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))
