"""The steps of an iterative fit, in order: from a problem to an estimate."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise import limits, tuning
from leastwise.arrays import Floats
from leastwise.errors import Caveat, DataError
from leastwise.losses.base import ONLY_ZEROS
from leastwise.losses.kinked import Kinked
from leastwise.losses.quantile import Quantile
from leastwise.objective import LinearObjective, Survey
from leastwise.objective.partial import PartialObjective
from leastwise.solvers.checks.convergence import Verdict, check_by_hessian, check_wide_fit
from leastwise.solvers.checks.flat import find_flat_intercepts
from leastwise.solvers.checks.rank import Rank, check_rank, has_given_step
from leastwise.solvers.descent import Descent
from leastwise.solvers.iterative.estimate import gain_over_constant, make_estimate
from leastwise.solvers.iterative.minimise import choose_solver, minimise
from leastwise.solvers.iterative.unused_columns import with_unused_columns, without_unused_columns
from leastwise.solvers.options import SGD
from leastwise.solvers.prepare import objective_of
from leastwise.solvers.problem import Estimate, Problem
from leastwise.solvers.sgd.shuffling import with_head
from leastwise.solvers.table import method_of

_AT_EDGE = Caveat(
    "no_standard_errors",
    "there are too few rows for any to lie beyond this quantile, so the fit is only the edge of "
    "the data, and has no standard errors.",
    "Use more rows, or a tau nearer 0.5.",
)


def solve(problem: Problem) -> Estimate:
    """Where "auto" would mean "direct", Newton's method or conjugate gradients stand in."""
    problem = choose_solver(problem)
    with problem.hold_blas():
        return _solve(problem)


def _solve(problem: Problem) -> Estimate:
    width, size = problem.width, problem.loss.outputs_with_columns * problem.width
    is_narrow = method_of(problem.solver).needs_gram or (
        size <= tuning.GRAM_COLUMNS and limits.holds_gram(size)
    )
    sides = problem.sides
    problem, used = (problem, None) if is_narrow else without_unused_columns(problem)
    problem, survey = _survey(problem)
    objective, rank = objective_of(problem, survey), Rank()
    _require_a_response(problem, objective)
    if is_narrow and problem.is_complete and not problem.penalty.bounds_every_slope:
        objective, problem, rank = check_rank(objective, problem)
    if survey.sample.roles.censoring is not None and problem.solver == "newton":
        from leastwise.solvers.iterative.olsen import with_convex_start

        objective = with_convex_start(objective)
    objective, descent = minimise(objective, problem)
    objective, verdict = _check_convergence(problem, objective, descent, rank, is_narrow)
    estimate = make_estimate(problem, objective, descent, verdict)
    if isinstance(objective, PartialObjective):
        loss = objective.fitted_loss(descent.parameters_in(objective))
        estimate = replace(estimate, loss=loss, events=objective.count_events())
    if rank.is_dropped is not None:
        estimate.coef[rank.is_dropped] = np.nan
    estimate = replace(
        estimate,
        gain=gain_over_constant(objective, estimate),
        warnings=[*rank.warnings, *estimate.warnings],
        spreads=_spreads(survey) if problem.is_complete else None,
        means=survey.means,
        null_direction=rank.null_direction,
        sides=sides,
    )
    return with_unused_columns(estimate, used, width)


def _survey(problem: Problem) -> tuple[Problem, Survey]:
    """In a single pass the first rows speak for all, and the problem comes back with them."""
    solver = problem.solver
    # SGD makes so few passes that one more for the columns' spreads would show.
    is_exact = not isinstance(solver, SGD) or (
        problem.standardize
        and np.any(problem.scaled)
        and (problem.penalty or has_given_step(solver))
    )
    head, problem = with_head(problem) if problem.one_pass else (problem.batches, problem)
    return problem, Survey.of(head, problem.loss, bool(is_exact))


def _require_a_response(problem: Problem, objective: LinearObjective) -> None:
    loss, survey = problem.loss, objective.survey
    if survey.sample.roles.censoring is not None:
        from leastwise.solvers.checks.censored import require_an_exact_row

        require_an_exact_row(objective)
    elif (
        problem.is_complete
        and loss.can_separate
        and not (survey.response.means[0] or loss.n_classes)
    ):
        raise DataError(ONLY_ZEROS)


def _check_convergence(
    problem: Problem, objective: LinearObjective, descent: Descent, rank: Rank, is_narrow: bool
) -> tuple[LinearObjective, Verdict]:
    """The objective comes back with a kinked loss calibrated for standard errors."""
    verdict = Verdict(descent.converged)
    if objective.survey.sample.roles.censoring is not None:
        from leastwise.solvers.checks.censored import missed_limits, perfect_fit

        if (found := perfect_fit(objective, descent)) is not None:
            return objective, found
        descent.warnings.extend(missed_limits(objective))
    if objective.constraints is not None:
        from leastwise.solvers.checks.constrained import check_constrained

        verdict = check_constrained(problem, objective, descent)
    elif isinstance(loss := objective.loss, Kinked):
        if descent.converged and not isinstance(problem.solver, SGD):
            total = partial(objective.total, descent.parameters_in(objective))
            objective = replace(objective, loss=loss.calibrated(total, objective.survey.count))
            if isinstance(loss, Quantile) and loss.is_at_edge(objective.survey.count):
                verdict.warnings.append(_AT_EDGE)
            elif rank.is_full:
                verdict.identified = np.eye(objective.size)
    elif rank.is_full or (problem.penalty.bounds_every_slope and descent.point.hessian is not None):
        verdict = check_by_hessian(problem, objective, descent, rank.levels)
    elif problem.penalty.bounds_every_slope and objective.loss.may_have_no_optimum:
        if flat := find_flat_intercepts(objective, descent.point, problem.names):
            verdict = Verdict.without_minimum(flat)
    elif problem.is_complete and not (
        is_narrow or problem.penalty.bounds_every_slope or problem.is_one_epoch
    ):
        verdict = check_wide_fit(problem, objective, descent)
    return objective, verdict


def _spreads(survey: Survey) -> Floats | None:
    """Of [1, x, y], if all the rows were measured."""
    if not np.isclose(survey.columns.weight, survey.weight, rtol=1e-12, atol=0):
        return None
    return np.concatenate([[0.0], survey.columns.spreads, survey.response.spreads])
