"""Choosing an iterative solver, and running it on an objective."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from leastwise import tuning
from leastwise.errors import UsageError, option
from leastwise.losses.kinked import Kinked
from leastwise.losses.parametric import Parametric, is_estimated
from leastwise.objective import LinearObjective
from leastwise.solvers.descent import Descent
from leastwise.solvers.iterative.loss_parameter import with_parameter
from leastwise.solvers.iterative.starts import from_best_start
from leastwise.solvers.kinked.multipliers import by_multipliers
from leastwise.solvers.options import GD, SGD
from leastwise.solvers.problem import Problem
from leastwise.solvers.table import choose, method_of


def choose_solver(problem: Problem) -> Problem:
    solver = choose(problem.solver, problem.loss, problem.width, False, problem.penalty)
    if not (problem.is_complete or isinstance(solver, SGD)):
        raise UsageError(
            f"{method_of(solver).title} needs all the rows, more than once.\n"
            f"Pass {option('solver', 'sgd')}."
        )
    if solver == "direct":
        solver = "cg" if problem.penalty and problem.width > tuning.SMALL_GRAM_COLUMNS else "newton"
    return replace(problem, solver=solver)


def minimise(objective: LinearObjective, problem: Problem) -> tuple[LinearObjective, Descent]:
    """Run the problem's solver. The objective comes back with its loss's parameter estimated."""
    if not is_estimated(objective.loss):
        return objective, from_best_start(partial(_run, problem), objective, problem)
    survey, is_sampled = objective.survey, isinstance(problem.solver, SGD)
    quickest = choose_solver(replace(problem, solver="auto", one_pass=False, resume=None))
    rows = objective
    if is_sampled:  # whoever asks for SGD wants few passes
        rows = replace(
            objective.on(survey.sample), survey=replace(survey, count=survey.sample.count)
        )
    rank = int(problem.intercept) if problem.penalty else objective.size
    tolerance = 1e-10 if quickest.solver == "newton" else 1e-5
    rows, is_settled = with_parameter(rows, partial(_run, quickest), rank, tolerance)
    start = rows.warm_start if problem.solver == quickest.solver else objective.warm_start
    objective = replace(objective, loss=rows.loss, warm_start=start)
    descent = _run(problem, objective)
    loss = objective.loss
    assert isinstance(loss, Parametric)
    descent.warnings += loss.parameter_warnings()
    if not is_settled:
        descent.converged = False
        descent.cure = f"Its {loss.parameter_name} did not settle: give one in brackets."
    return objective, descent


def _run(problem: Problem, objective: LinearObjective) -> Descent:
    solver, method = problem.solver, method_of(problem.solver)
    is_literal = isinstance(solver, SGD) or (isinstance(solver, GD) and solver.step != "auto")
    if isinstance(objective.loss, Kinked) and not (is_literal or method.needs_kink):
        return by_multipliers(method.run, objective, problem)
    return method.run(objective, replace(problem, loss=objective.loss))
