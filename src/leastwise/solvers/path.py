"""Fits along falling penalties, each started from the last."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.objective import Objective, Survey
from leastwise.solvers.driver import described
from leastwise.solvers.lasso.proximal import ProximalNewton, unit_penalty
from leastwise.solvers.narrowing import compacted, narrowed
from leastwise.solvers.prepare import objective_of
from leastwise.solvers.problem import Problem, Solution
from leastwise.solvers.smooth.lbfgs import lbfgs
from leastwise.solvers.table import SOLVERS, choose, name_of

_TOLERANCE = 1e-7  # of the optimality conditions: a path is for comparing its fits
_LARGEST_NEWTON = 200  # weights; from a warm start, a few products beat a larger table
_RIDGE_TOP = 1e3


def penalty_path(problem: Problem, alphas: Iterable[float]) -> Iterator[Solution]:
    """The solution at each alpha, in place of the problem's own. The rows are surveyed once."""
    whole = _unpenalised(problem)
    used = compacted(whole)
    wide, narrow = (np.r_[0, each.coordinates.columns + 1] for each in (whole, used))
    for solution in (_with_l1 if problem.l1_ratio else _with_ridge)(used, problem, alphas):
        coef = np.zeros((problem.loss.outputs, 1 + problem.width))
        coef[:, wide] = solution.coef[:, narrow]
        yield replace(
            solution, coef=coef, spreads=None, history=replace(solution.history, coef=None)
        )


def largest_alpha(problem: Problem) -> float:
    """The least alpha at which every slope is 0: maxⱼ |∂f/∂bⱼ| / l1_ratio at the best constant.

    No ridge does that, so for one it is an alpha that dwarfs the loss's curvature in any column.
    """
    objective = _unpenalised(problem)
    units = unit_penalty(objective, problem, 1.0).l1
    is_slope, weights = units > 0, objective.start
    if problem.intercept:  # for a user's loss, the start is only a guess at the best constant
        constant = narrowed(objective, np.arange(0), keep_rows=False)
        weights[~is_slope] = lbfgs(constant).point.weights
    if problem.l1_ratio:
        pulls = np.abs(objective.at(weights).gradient[is_slope]) / units[is_slope]
        return float(pulls.max(initial=0.0)) / problem.l1_ratio
    curvatures = np.ones(objective.size)
    if problem.loss.has_second_derivative:
        curvatures = objective.hessian_diagonal(weights)
    return _RIDGE_TOP * float((curvatures[is_slope] / units[is_slope] ** 2).max(initial=0.0) or 1)


def _unpenalised(problem: Problem) -> Objective:
    survey = Survey.of(problem.batches, problem.loss, problem.standardize)
    return objective_of(replace(problem, alpha=0.0), survey)


def _with_l1(objective: Objective, problem: Problem, alphas: Iterable[float]) -> Iterator[Solution]:
    solver = choose("auto", problem.loss, problem.width, False, 1.0, problem.l1_ratio)
    search = ProximalNewton(objective, problem)
    for alpha in map(float, alphas):
        descent = search.descend(alpha, _TOLERANCE)
        yield described(replace(problem, alpha=alpha), objective, SOLVERS[name_of(solver)], descent)


def _with_ridge(used: Objective, problem: Problem, alphas: Iterable[float]) -> Iterator[Solution]:
    if not problem.loss.has_second_derivative:
        method = SOLVERS["lbfgs"]
    elif used.size <= _LARGEST_NEWTON:
        method = SOLVERS["newton"]
    else:
        method = SOLVERS["cg" if problem.loss.is_quadratic else "newton-cg"]
    assert method.run is not None
    coef = used.coefficients(used.start)
    for alpha in alphas:
        problem = replace(problem, alpha=float(alpha))
        cold = objective_of(problem, used.survey)
        parts = used.rows, cold.weight, cold.loss, cold.survey, cold.coordinates, cold.ridge
        objective = _Warm(*parts, coef)
        solution = described(problem, objective, method, method.run(objective))
        coef = solution.coef
        yield solution


@dataclass(frozen=True, eq=False)
class _Warm(Objective):
    """An objective whose solvers start from these coefficients."""

    coef: Floats

    @property
    def start(self) -> Floats:
        return self.coordinates.weights(self.coef).ravel()
