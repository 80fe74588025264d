"""A loss by the least squares that stands in for it: the first such fit, and rounds of them."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import DataError
from leastwise.links import Unknown
from leastwise.losses import Loss
from leastwise.losses.parametric import Parametric, is_estimated
from leastwise.matrix.groups import GroupedBatch
from leastwise.solvers.iterative.loss_parameter import collapse_error
from leastwise.solvers.reml.criterion import GaussianCriterion
from leastwise.solvers.reml.equations import Equations, Solution
from leastwise.solvers.reml.likelihood import Expansion, Likelihood, ModeSearch, Working
from leastwise.solvers.reml.problem import MixedProblem
from leastwise.solvers.reml.search import TOLERANCE, search
from leastwise.solvers.reml.starts import best_of_starts, first_roots
from leastwise.solvers.reml.variances import Roots, Scales
from leastwise.summaries.mixed import MixedSums

FAINT_RIDGE = 1e-8  # keeps a separated term finite, and moves no other
_ROUNDS_OF_CHOICE = 40


def first_equations(problem: MixedProblem) -> tuple[Likelihood, Equations]:
    """About the scores of means halfway between each response and the mean of all."""
    assert problem.rows is not None
    loss, products = problem.loss, problem.sums.products
    mean, working = products.response_mean, Working(loss, problem.has_unit_dispersion)
    if loss.can_separate and (mean == 0 or (loss.classifies and mean == 1)):
        raise DataError(
            f"the response is {mean:g} in every row, so no score is finite.\n"
            "Check the response, and which rows are used."
        )
    if loss.resists_outliers:
        if isinstance(loss, Parametric) and loss.is_estimated:
            loss = loss.at(products.response_spread or 1.0)
        working = Working(loss, False, 1.0)
    sums = problem.rows.sum(partial(_first_sums, working, mean))
    coordinates = problem.coordinates(sums)
    coordinates = replace(coordinates, faint_ridge=FAINT_RIDGE if loss.can_separate else 0.0)
    structure = problem.structure(coordinates)
    rows = problem.measured_rows(coordinates)
    equations = Equations.of(coordinates, structure, sums, None)
    return Likelihood(rows, working, coordinates, structure), equations


def _first_sums(working: Working, mean: float, rows: GroupedBatch) -> MixedSums:
    batch, loss = rows.batch, working.loss
    offset = batch.row_offsets
    if working.constant is not None:
        scores = batch.y
    elif isinstance(loss.mean_link, Unknown):
        scores = offset
    else:
        means = (batch.y + mean) / 2
        if loss.classifies:
            means = np.clip(means, 1e-9, 1 - 1e-9)
        elif loss.can_separate:
            means = np.maximum(means, 1e-9)
        scores = loss.mean_link.function(means)
    return working.sums(rows, scores, scores - offset)[1]


def working_rounds(
    problem: MixedProblem, likelihood: Likelihood, equations: Equations, most: int, tolerance: float
) -> tuple[Likelihood, Expansion, Roots, bool]:
    """Choose the variances for the least squares that stands in, take a step, and so on."""
    rows = None if problem.has_unit_dispersion else problem.sums.products.rows
    criterion = GaussianCriterion(equations, problem.is_reml, rows)
    coordinates = likelihood.coordinates
    roots: Roots = first_roots(criterion)
    expansion = likelihood.expand(criterion.at(roots).solution.coef)
    for turn in range(most):
        if not math.isfinite(expansion.loss_sum):
            expansion = likelihood.expand(expansion.equations.about / 4)
            continue
        criterion = replace(
            criterion,
            equations=expansion.equations,
            wants_hessian=not problem.has_unit_dispersion or not coordinates.groups,
        )
        if turn == 1 and rows:
            roots = best_of_starts(criterion).roots
        elif turn < _ROUNDS_OF_CHOICE:  # later, the variances may only go round in a cycle
            roots = search(criterion, roots, tolerance=max(tolerance, TOLERANCE)).roots
        mode = ModeSearch(
            likelihood, Solution(expansion.equations, Scales(coordinates, roots), problem.is_reml)
        )
        is_settled = mode.run(expansion, tolerance, most=1)
        expansion = mode.reached.expansion
        if rows and (is_estimated(likelihood.working.loss) or likelihood.working.constant):
            likelihood, change = _recalibrate(likelihood, mode.reached.solution, rows)
            expansion = likelihood.expand(expansion.equations.about)
            is_settled = is_settled and change < 1e-6
        if is_settled:
            return likelihood, expansion, roots, True
    return likelihood, expansion, roots, False


def _recalibrate(likelihood: Likelihood, solution: Solution, rows: int) -> tuple[Likelihood, float]:
    """With the loss's own parameter refined, and the mean curvature of the rows if that serves for
    all. Also gives the relative change in the parameter."""
    working, change = likelihood.working, 0.0
    total = partial(likelihood.total, solution.equations.about)
    if isinstance(loss := working.loss, Parametric) and loss.is_estimated:
        refined = loss.refined(total, rows, round(solution.edf))
        if not refined > 1e-11 * loss.parameter:
            raise collapse_error(loss, loss.parameter)
        working, change = replace(working, loss=loss.at(refined)), abs(refined / loss.parameter - 1)
    if working.constant is not None:
        curvature, weight = total(partial(_curvatures, working.loss))
        working = replace(working, constant=max(curvature / weight, 0.05))
    return replace(likelihood, working=working), change


def _curvatures(loss: Loss, y: Floats, scores: Floats) -> Floats:
    return np.column_stack([loss.second_derivative(y, scores), np.ones(len(y))])
