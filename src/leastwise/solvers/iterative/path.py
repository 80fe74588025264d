"""Fits along falling penalties, each started from the last."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from leastwise.losses.kinked import smooth
from leastwise.losses.parametric import is_estimated
from leastwise.objective import LinearObjective, Point, Survey
from leastwise.penalty import NO_PENALTY
from leastwise.solvers.iterative.estimate import make_estimate
from leastwise.solvers.iterative.minimise import choose_solver, minimise
from leastwise.solvers.iterative.unused_columns import with_unused_columns, without_unused_columns
from leastwise.solvers.lasso.lockstep import Guide, in_lockstep
from leastwise.solvers.lasso.proximal import ProximalNewton
from leastwise.solvers.prepare import objective_of, penalty_scales
from leastwise.solvers.problem import Estimate, Problem
from leastwise.solvers.smooth.lbfgs import lbfgs

_TOLERANCE = 1e-7  # of the optimality conditions: a path is for comparing its fits
_ROUGH_TOLERANCE = 2e-2
_RIDGE_TOP = 1e3


def penalty_path(
    problem: Problem, multiples: Iterable[float], guide: Guide | None = None
) -> Iterator[Estimate]:
    """The estimate at each multiple of the problem's penalty. The rows are surveyed once."""
    width, coef, strengths = problem.width, None, list(map(float, multiples))
    minima: list[Point | None] = [None] * len(strengths)
    problem, used = without_unused_columns(problem)
    objective = _unpenalised_objective(problem)
    loss, search = problem.loss, None
    tolerance = _ROUGH_TOLERANCE if problem.is_rough else _TOLERANCE
    is_proximal = problem.penalty.has_l1 and problem.penalty.constraints is None
    if is_proximal and loss.has_second_derivative and not is_estimated(loss):
        problem = choose_solver(problem)  # one search keeps one Hessian
        objective = objective_of(replace(problem, penalty=NO_PENALTY), objective.survey)
        search = ProximalNewton(objective, problem)
        minima = in_lockstep(objective, problem, strengths, guide or Guide(), tolerance)
    for strength, minimum in zip(strengths, minima, strict=True):
        penalised = choose_solver(replace(problem, penalty=strength * problem.penalty, loss=loss))
        if search is None:
            objective = replace(objective_of(penalised, objective.survey), warm_start=coef)
            objective, descent = minimise(objective, penalised)
        else:
            if minimum is not None:
                search.go_to(minimum)
            descent = search.descend(strength, tolerance)
        estimate = make_estimate(penalised, objective, descent)
        coef, loss = estimate.coef, estimate.loss
        if loss.may_have_no_optimum and not estimate.converged:
            coef = None  # from where the loss has levelled off, no step leads back
        yield with_unused_columns(estimate, used, width)


def largest_strength(problem: Problem) -> float:
    """The least multiple of the penalty that leaves no slope: maxⱼ |∂f/∂bⱼ| / l1ⱼ at the constant.

    No ridge does that, so for one it is a multiple that dwarfs the loss's curvature in any column.
    """
    problem = without_unused_columns(problem)[0]
    objective = _unpenalised_objective(problem)
    units, unit = penalty_scales(objective, problem), objective.survey.unit
    if is_estimated(problem.loss) and problem.intercept:
        alone = objective.with_columns(np.arange(0))
        constant = replace(problem, solver="newton", names=(), scaled=True)
        objective = replace(objective, loss=minimise(alone, constant)[0].loss)
    objective = replace(
        objective, loss=smooth(objective.loss, unit * (0.01 if problem.penalty.has_l1 else 4))
    )
    is_slope, parameters = units > 0, objective.start
    if not is_slope.all():  # for a user's loss, the start is only a guess at the best constant
        parameters[~is_slope] = lbfgs(
            objective.with_columns(np.arange(0)), problem
        ).point.parameters
    if problem.penalty.has_l1:
        pulls = np.abs(objective.at(parameters).gradient[is_slope]) / units[is_slope]
        return float(pulls.max(initial=0.0)) / problem.penalty.l1
    curvatures = np.ones(objective.size)
    if objective.loss.has_second_derivative:
        curvatures = objective.hessian_diagonal(parameters)
    ridge = problem.penalty.on(units[is_slope]).ridge
    return _RIDGE_TOP * float((curvatures[is_slope] / ridge).max(initial=0.0) or 1)


def _unpenalised_objective(problem: Problem) -> LinearObjective:
    survey = Survey.of(problem.batches, problem.loss, problem.standardize)
    return objective_of(replace(problem, penalty=NO_PENALTY), survey)
