"""Which coefficients the rows can settle, as far as that shows before a solver runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat
from leastwise.losses.scores import term_mask
from leastwise.matrix.doubledouble import FULL_DEPTH
from leastwise.objective import LinearObjective
from leastwise.solvers.checks.conditioning import better_basis, recondition
from leastwise.solvers.checks.levels import set_aside_separated_levels
from leastwise.solvers.checks.partial import uninformative_columns
from leastwise.solvers.checks.separation import Separation
from leastwise.solvers.options import GD, SGD, Solver
from leastwise.solvers.problem import Problem
from leastwise.summaries import Cholesky, CrossProducts, factorise
from leastwise.summaries.redundancy import null_direction, redundancy_warnings

_NOT_UNIQUE = Caveat(
    "not_unique",
    "some columns repeat others, so many coefficients fit equally well and these depend on the "
    "start.",
    "Leave step and start at their defaults to have such columns dropped.",
)


@dataclass(frozen=True, eq=False)
class Rank:
    """What is known, before the solver runs, of which coefficients the rows can settle."""

    is_dropped: Mask | None = None  # in the shape of the coefficients
    warnings: Sequence[Caveat] = ()
    is_full: bool = False  # whether the columns were checked, and no fitted one repeats others
    null_direction: Floats | None = None
    levels: Separation | None = None  # those that were set aside


def check_rank(whole: LinearObjective, problem: Problem) -> tuple[LinearObjective, Problem, Rank]:
    """Drop the columns that repeat others, recast those that nearly do, and set aside the levels
    that are separated. Columns that the constraints tell apart are kept, though they repeat."""
    objective, recast, rank = _check_columns(whole, problem)
    if whole.constraints is None or rank.is_dropped is None:
        return objective, recast, rank
    from leastwise.solvers.constrained.steps import without_dropped

    if (left := without_dropped(whole.constraints, rank.is_dropped, rank.null_direction)) is None:
        return whole, problem, Rank()
    return replace(objective, constraints=left), recast, rank


def _check_columns(
    whole: LinearObjective, problem: Problem
) -> tuple[LinearObjective, Problem, Rank]:
    if problem.sides is not None:
        return _check_each_side(whole, problem, problem.sides)
    solver, has_step = problem.solver, has_given_step(problem.solver)
    objective, given, factor = whole, problem, _design_factor(whole)
    kept, warnings = factor.kept_columns, []
    # Steps that are to be checked by hand must move every parameter.
    if getattr(solver, "start", None) or (has_step and not problem.standardize):
        if not kept.all():
            return objective, problem, Rank(None, [_NOT_UNIQUE])
    else:
        warnings = redundancy_warnings(factor, problem.names)
        if not (has_step or isinstance(solver, SGD)):
            objective, problem = recondition(
                objective, problem, better_basis(factor, problem.intercept)
            )
        objective = _with_kept_columns(objective, kept)
    if problem.loss.compares_rows:
        uninformative, more = uninformative_columns(objective, problem.names)
        if len(uninformative):
            kept, warnings = kept.copy(), warnings + more
            kept[uninformative] = False
            # In the data's own columns, since a recast one may lean on one that is now dropped.
            objective, problem = _with_kept_columns(whole, kept), given
    levels = None
    if problem.loss.can_separate and whole.constraints is None:
        objective, levels = set_aside_separated_levels(objective, whole, problem)
    is_dropped = _dropped_terms(problem, np.tile(np.append(True, kept), (2, 1)))
    return objective, problem, Rank(is_dropped, warnings, True, null_direction(factor), levels)


def _with_kept_columns(objective: LinearObjective, kept: Mask) -> LinearObjective:
    coordinates = objective.coordinates
    columns = coordinates.columns[kept[coordinates.columns]]
    return replace(objective, coordinates=replace(coordinates, columns=columns))


def _check_each_side(
    objective: LinearObjective, problem: Problem, sides: Mask
) -> tuple[LinearObjective, Problem, Rank]:
    """A column may well repeat others that belong to another score."""
    kept, warnings, direction = sides.copy(), [], np.zeros(1 + problem.width)
    scores = problem.loss.named_scores()
    bases: list[tuple[Ints, Floats | None]] = []
    for side, is_kept in enumerate(kept):
        at, factor = _factor_of(objective, is_kept)
        bases.append((at, better_basis(factor, is_kept[0])))
        is_kept[at[1:]] = factor.kept_columns
        names = [scores[side].term(problem.names[j - 1]) for j in at[1:].tolist()]
        warnings += redundancy_warnings(factor, names)
        if (own := null_direction(factor)) is not None:
            direction[at] += math.pi**side * own  # so that the two cannot cancel
    if any(own is not None for _, own in bases):
        # A column of both sides may be recast only by others that are of both.
        is_shared = np.asarray(kept.all(axis=0))
        at, factor = _factor_of(objective, is_shared)
        bases.append((at, better_basis(factor, is_shared[0])))
        objective, problem = recondition(objective, problem, _joint_basis(bases, kept))
    rank = Rank(
        _dropped_terms(problem, kept), warnings, True, direction if direction.any() else None
    )
    return replace(objective, sides=kept), problem, rank


def _factor_of(objective: LinearObjective, is_used: Mask) -> tuple[Ints, Cholesky]:
    """For some of [1, x]: the places of the factor's [1, x] among all, and the factor."""
    columns = np.flatnonzero(is_used[1:])
    own = objective.with_columns(columns)
    coordinates = replace(own.coordinates, intercept=bool(is_used[0]))
    return np.append(0, columns + 1), _design_factor(replace(own, coordinates=coordinates))


def _joint_basis(bases: Sequence[tuple[Ints, Floats | None]], kept: Mask) -> Floats:
    """From those of the first side, the second and the shared columns: each column's own."""
    basis, (first, second) = np.eye(kept.shape[1]), kept
    owned = first & ~second, second & ~first, first & second
    for (at, own), is_owned in zip(bases, owned, strict=True):
        if own is not None:
            basis[np.ix_(at, at[is_owned[at]])] = own[:, is_owned[at]]
    return basis


def _dropped_terms(problem: Problem, kept: Mask) -> Mask:
    terms = partial(term_mask, problem.loss.named_scores(), problem.intercept, problem.width)
    return terms(problem.sides) & ~terms(kept)


def has_given_step(solver: Solver) -> bool:
    return isinstance(solver, GD | SGD) and not isinstance(solver.step, str)


def _design_factor(objective: LinearObjective) -> Cholesky:
    """The factor that tells which columns repeat others. A sample of full rank speaks for all."""
    survey, intercept = objective.survey, objective.coordinates.intercept
    factor = factorise(CrossProducts.of(survey.sample), intercept)
    if not survey.is_whole and not factor.kept_columns.all():
        factor = factorise(objective.sum(CrossProducts.of), intercept)
    if factor.with_doubts_checked(objective.sum).doubts:
        factor = factorise(objective.sum(partial(CrossProducts.of, depth=FULL_DEPTH)), intercept)
    return factor
