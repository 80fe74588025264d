"""Setting aside the levels that are separated on their own, which show in their sums.

A level whose rows all want a lower score, or all a higher one, has no finite coefficient. Newton's
method would need many steps to find that out, each with a Hessian that is all but singular.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import quoted
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.objective import LinearObjective
from leastwise.solvers.checks.margins import separating_signs
from leastwise.solvers.checks.separation import Separation, separation_warning
from leastwise.solvers.problem import Problem


def set_aside_separated_levels(
    objective: LinearObjective, original: LinearObjective, problem: Problem
) -> tuple[LinearObjective, Separation | None]:
    """`original` has the data's own columns, all of them, where `objective` may have others."""
    loss, survey = original.loss, original.survey
    if not problem.dummies or loss.outputs > 1:
        return objective, None
    count = partial(_level_sums, loss, [columns for _, columns in problem.dummies])
    sums = count(survey.sample)
    # A level that is mixed in the sample is mixed.
    if not (survey.is_whole or (sums[0].all() and not separating_signs(*sums).any())):
        sums = original.sum(count)
    signs = separating_signs(*sums)
    ends = np.cumsum([1 + len(columns) for _, columns in problem.dummies])
    directions, baselines, names = [], [], list[int]()
    for (name, columns), own in zip(problem.dummies, np.split(signs, ends), strict=False):
        for place in np.flatnonzero(own):
            direction = np.zeros(1 + problem.width)
            if place:
                direction[1 + columns[place - 1]] = own[place]
                names.append(columns[place - 1])
            else:
                direction[0], direction[1:][columns] = own[0], -own[0]
                baselines.append(f"the baseline of {quoted(name)}")
            directions.append(direction)
    if not directions:
        return objective, None
    coef = np.array(directions)
    terms = np.asarray(coef.any(axis=0))
    rows = original.sum(partial(_moved_rows, coef.sum(axis=0)))
    is_fitted = np.r_[
        problem.intercept, np.isin(range(problem.width), objective.coordinates.columns)
    ]
    if rows == survey.rows or (terms & ~is_fitted).any():
        return objective, None  # the general search will explain it
    warning = separation_warning(loss, problem.names, np.array(names, np.intp), rows, baselines)
    if problem.solver != "newton":  # the others' steps stay as they were asked for
        return objective, Separation(warning, terms[None])
    if objective.basis is not None:
        coef[:] = np.linalg.solve(objective.basis[0], coef.T).T
    found = Separation(warning, terms[None], np.eye(objective.size))
    return replace(objective, separating_directions=objective.coordinates.parameters(coef)), found


def _level_sums(loss: Loss, categories: list[range], batch: Batch) -> Floats:
    """For each level, a category's baseline first: its rows, above the sum of their recessions."""
    recessions = loss.recession(batch.y)
    sums = np.column_stack([batch.x.rmatvec(one) for one in (np.ones_like(recessions), recessions)])
    levels = (sums[1:][columns] for columns in categories)
    return np.vstack([np.vstack([sums[0] - own.sum(axis=0), own]) for own in levels]).T


def _moved_rows(direction: Floats, batch: Batch) -> int:
    return int(np.count_nonzero(batch.x.matvec(direction)))
