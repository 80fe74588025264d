"""Where the search for the variances of least squares starts, and when it starts again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.solvers.reml.criterion import GaussianCriterion
from leastwise.solvers.reml.search import (
    PROBED_TOLERANCE,
    TOLERANCE,
    Optimum,
    fellner_schall,
    is_singular,
    search,
)
from leastwise.solvers.reml.sparse_factor import SparseStructure
from leastwise.solvers.reml.variances import FIRST_SDS, Roots, with_sizes

_OTHER_STARTS = (0.5, 0.5), (30.0, 1000.0)
_CHEAP_SIZE = 600  # coefficients, for which other starts cost next to nothing
_ROUGH_TOLERANCE = 3e-3
_EQUAL = 1e-6  # of the criterion


def first_roots(criterion: GaussianCriterion) -> list[Floats]:
    coordinates = criterion.equations.coordinates
    return fellner_schall(criterion, coordinates.roots(*FIRST_SDS), most=4)


def best_of_starts(criterion: GaussianCriterion) -> Optimum:
    """With few levels the criterion may have one minimum at a variance of 0, and another inside."""
    coordinates = criterion.equations.coordinates
    is_exact = isinstance(criterion.equations.structure, SparseStructure)
    best = search(
        criterion, first_roots(criterion), tolerance=TOLERANCE if is_exact else PROBED_TOLERANCE
    )
    if is_exact and coordinates.size <= _CHEAP_SIZE and not _is_well_told(best):
        for sizes in _OTHER_STARTS:
            best = _better(best, criterion, coordinates.roots(*sizes))
        if any(map(is_singular, best.roots[: len(coordinates.sets)])):
            best = _better(best, criterion, with_sizes(best.roots, FIRST_SDS[0]))
    return best


def _is_well_told(optimum: Optimum) -> bool:
    """Whether every sd is known to within a tenth."""
    return optimum.converged and np.linalg.eigvalsh(optimum.hessian).min(initial=np.inf) > 200


def _better(best: Optimum, criterion: GaussianCriterion, start: Roots) -> Optimum:
    """Most starts lead back to the best, which a rough search is enough to tell."""
    other = search(replace(criterion, wants_hessian=False), start, tolerance=_ROUGH_TOLERANCE)
    if best.converged and _gain(best, other) < _EQUAL:
        return best
    other = search(criterion, other.roots)
    gain, is_surer = _gain(best, other), other.converged and not best.converged
    return other if gain > _EQUAL or (gain > -_EQUAL and is_surer) else best


def _gain(best: Optimum, other: Optimum) -> float:
    return (best.evaluation.value or 0.0) - (other.evaluation.value or 0.0)
