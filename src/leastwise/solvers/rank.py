"""Which coefficients the rows can settle, as far as that shows before a solver runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat
from leastwise.losses.scores import term_mask
from leastwise.objective import LinearObjective
from leastwise.solvers.conditioning import recondition
from leastwise.solvers.levels import set_aside_separated_levels
from leastwise.solvers.options import GD, SGD, Solver
from leastwise.solvers.prepare import design_factor
from leastwise.solvers.problem import Problem
from leastwise.solvers.separation import Separation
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
    that are separated."""
    if problem.sides is not None:
        return _check_each_side(whole, problem, problem.sides)
    solver, has_step = problem.solver, has_given_step(problem.solver)
    objective, factor = whole, design_factor(whole)
    kept, warnings = factor.kept_columns, []
    # Steps that are to be checked by hand must move every parameter.
    if getattr(solver, "start", None) or (has_step and not problem.standardize):
        if not kept.all():
            return objective, problem, Rank(None, [_NOT_UNIQUE])
    else:
        warnings = redundancy_warnings(factor, problem.names)
        if not (has_step or isinstance(solver, SGD)):
            objective, problem = recondition(objective, problem, factor)
        coordinates = objective.coordinates
        columns = coordinates.columns[kept[coordinates.columns]]
        objective = replace(objective, coordinates=replace(coordinates, columns=columns))
    levels = None
    if problem.loss.can_separate:
        objective, levels = set_aside_separated_levels(objective, whole, problem)
    is_dropped = _dropped_terms(problem, np.array([kept, kept]))
    return objective, problem, Rank(is_dropped, warnings, True, null_direction(factor), levels)


def _check_each_side(
    objective: LinearObjective, problem: Problem, sides: Mask
) -> tuple[LinearObjective, Problem, Rank]:
    """A column may well repeat others that belong to another score."""
    kept, warnings = sides.copy(), []
    for is_kept in kept:
        columns = np.flatnonzero(is_kept)
        factor = design_factor(objective.with_columns(columns))
        is_kept[columns] = factor.kept_columns
        warnings += redundancy_warnings(factor, [problem.names[j] for j in columns.tolist()])
    rank = Rank(_dropped_terms(problem, kept), list(dict.fromkeys(warnings)), True)
    return replace(objective, sides=kept), problem, rank


def _dropped_terms(problem: Problem, kept: Mask) -> Mask:
    terms = partial(term_mask, problem.loss.named_scores(), problem.intercept, problem.width)
    return terms(problem.sides) & ~terms(kept)


def has_given_step(solver: Solver) -> bool:
    return isinstance(solver, GD | SGD) and not isinstance(solver.step, str)
