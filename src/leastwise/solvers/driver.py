"""Running an iterative solver: from a problem to an estimate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import limits, tuning
from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, DataError, UsageError, counted, option
from leastwise.losses import Loss
from leastwise.losses.kinked import Kinked
from leastwise.losses.parametric import Parametric, is_estimated
from leastwise.losses.quantile import Quantile
from leastwise.matrix import Batch
from leastwise.objective import LinearObjective, Survey, passes
from leastwise.solvers.conditioning import conditioned
from leastwise.solvers.convergence import Verdict, by_hessian, when_wide
from leastwise.solvers.kinked.density import Density, density_by_refits
from leastwise.solvers.kinked.multipliers import by_multipliers
from leastwise.solvers.levels import set_aside
from leastwise.solvers.options import GD, SGD, Solver
from leastwise.solvers.parameters import with_parameter
from leastwise.solvers.prepare import compacted, design_factor, objective_of
from leastwise.solvers.problem import Bread, Descent, Estimate, Problem
from leastwise.solvers.separation import Separation
from leastwise.solvers.sgd.shuffling import with_head
from leastwise.solvers.smooth.newton import newton
from leastwise.solvers.table import SOLVERS, choose, name_of
from leastwise.summaries.cholesky import inverse_root
from leastwise.summaries.redundancy import null_direction, redundancy_warnings

_AT_EDGE = Caveat(
    "no_standard_errors",
    "there are too few rows for any to lie beyond this quantile, so the fit is only the edge of "
    "the data, and has no standard errors.",
    "Use more rows, or a tau nearer 0.5.",
)
_NOT_UNIQUE = Caveat(
    "not_unique",
    "some columns repeat others, so many coefficients fit equally well and these depend on the "
    "start.",
    "Leave step and start at their defaults to have such columns dropped.",
)


@dataclass(frozen=True, eq=False)
class _Rank:
    """What is known, before the solver runs, of which coefficients the rows can settle."""

    kept: Mask  # the columns that are fitted
    warnings: Sequence[Caveat] = ()
    is_full: bool = False  # whether those were checked, and none repeats others
    null_direction: Floats | None = None
    levels: Separation | None = None  # those that were set aside


def solve(problem: Problem) -> Estimate:
    """Where "auto" would mean "direct", Newton's method or conjugate gradients stand in."""
    problem = resolved(problem)
    width, weights = problem.width, problem.loss.outputs * problem.width
    is_narrow = SOLVERS[name_of(problem.solver)].needs_table or (
        weights <= tuning.TABLE_COLUMNS and limits.holds_table(weights)
    )
    problem, used = (problem, None) if is_narrow else compacted(problem)
    problem, survey = _surveyed(problem)
    objective, rank = objective_of(problem, survey), _Rank(np.ones(problem.width, dtype=np.bool_))
    _require_a_response(problem, survey)
    if is_narrow and problem.is_complete and not problem.alpha:
        objective, problem, rank = _identified(objective, problem)
    objective, descent = descended(objective, problem)
    objective, verdict = _judged(problem, objective, descent, rank, is_narrow)
    estimate = described(problem, objective, descent, verdict)
    estimate.coef[:, 1:][:, ~rank.kept] = np.nan
    estimate = replace(
        estimate,
        gain=_gain(objective, estimate),
        warnings=[*rank.warnings, *estimate.warnings],
        spreads=_spreads(survey) if problem.is_complete else None,
        null_direction=rank.null_direction,
    )
    return widened(estimate, used, width)


def _has_given_step(solver: Solver) -> bool:
    return isinstance(solver, GD | SGD) and not isinstance(solver.step, str)


def _surveyed(problem: Problem) -> tuple[Problem, Survey]:
    """In a single pass the first rows speak for all, and the problem comes back with them."""
    solver = problem.solver
    # SGD makes so few passes that one more for the columns' spreads would show.
    is_exact = not isinstance(solver, SGD) or (
        problem.standardize
        and np.any(problem.scaled)
        and (problem.alpha or _has_given_step(solver))
    )
    head, problem = with_head(problem) if problem.one_pass else (problem.batches, problem)
    return problem, Survey.of(head, problem.loss, bool(is_exact))


def _require_a_response(problem: Problem, survey: Survey) -> None:
    loss = problem.loss
    if (
        problem.is_complete
        and loss.can_separate
        and not (survey.response.means[0] or loss.n_classes)
    ):
        raise DataError(
            "the response is 0 in every row, so no finite fit is best.\nCheck the column."
        )


def _identified(whole: LinearObjective, problem: Problem) -> tuple[LinearObjective, Problem, _Rank]:
    """Drop the columns that repeat others, recast those that nearly do, and set aside the levels
    that are separated."""
    solver, has_step = problem.solver, _has_given_step(problem.solver)
    objective, factor = whole, design_factor(whole)
    kept, warnings = factor.kept[1:-1], []
    # Steps that are to be checked by hand must move every weight.
    if getattr(solver, "start", None) or (has_step and not problem.standardize):
        if not kept.all():
            return objective, problem, _Rank(np.ones_like(kept), [_NOT_UNIQUE])
    else:
        warnings = redundancy_warnings(factor, problem.names)
        if not (has_step or isinstance(solver, SGD)):
            objective, problem = conditioned(objective, problem, factor)
        coordinates = objective.coordinates
        columns = coordinates.columns[kept[coordinates.columns]]
        objective = replace(objective, coordinates=replace(coordinates, columns=columns))
    levels = None
    if problem.loss.can_separate:
        objective, levels = set_aside(objective, whole, problem)
    return objective, problem, _Rank(kept, warnings, True, null_direction(factor), levels)


def _judged(
    problem: Problem, objective: LinearObjective, descent: Descent, rank: _Rank, is_narrow: bool
) -> tuple[LinearObjective, Verdict]:
    """The objective comes back with a kinked loss calibrated for standard errors."""
    verdict = Verdict(descent.converged)
    if isinstance(loss := objective.loss, Kinked):
        if descent.converged and not isinstance(problem.solver, SGD):
            total = partial(objective.total, descent.weights_in(objective))
            objective = replace(objective, loss=loss.calibrated(total, objective.survey.count))
            if isinstance(loss, Quantile) and loss.is_at_edge(objective.survey.count):
                verdict.warnings.append(_AT_EDGE)
            elif rank.is_full:
                verdict.identified = np.eye(objective.size)
    elif rank.is_full or (problem.alpha and descent.point.hessian is not None):
        verdict = by_hessian(problem, objective, descent, rank.levels)
    elif problem.is_complete and not (is_narrow or problem.alpha or problem.is_one_epoch):
        verdict = when_wide(problem, objective, descent)
    return objective, verdict


def _spreads(survey: Survey) -> Floats | None:
    """Of [1, x, y], if all the rows were measured."""
    if not np.isclose(survey.columns.weight, survey.weight, rtol=1e-12, atol=0):
        return None
    return np.concatenate([[0.0], survey.columns.spreads, survey.response.spreads])


def resolved(problem: Problem) -> Problem:
    penalty = problem.alpha, problem.l1_ratio
    solver = choose(problem.solver, problem.loss, problem.width, False, *penalty)
    if not (problem.is_complete or isinstance(solver, SGD)):
        raise UsageError(
            f"{SOLVERS[name_of(solver)].title} needs all the rows, more than once.\n"
            f"Pass {option('solver', 'sgd')}."
        )
    if solver == "direct":
        solver = "cg" if problem.alpha and problem.width > tuning.SMALL_TABLE_COLUMNS else "newton"
    return replace(problem, solver=solver)


def descended(objective: LinearObjective, problem: Problem) -> tuple[LinearObjective, Descent]:
    """Run the problem's solver. The objective comes back with its loss's parameter estimated."""
    if not is_estimated(objective.loss):
        return objective, _run(problem, objective)
    survey, is_sampled = objective.survey, isinstance(problem.solver, SGD)
    quickest = resolved(replace(problem, solver="auto", one_pass=False, resume=None))
    rows = objective
    if is_sampled:  # whoever asks for SGD wants few passes
        rows = replace(
            objective.on(survey.sample), survey=replace(survey, count=survey.sample.count)
        )
    rank = int(problem.intercept) if problem.alpha else objective.size
    tolerance = 1e-10 if quickest.solver == "newton" else 1e-5
    rows, is_settled = with_parameter(rows, partial(_run, quickest), rank, tolerance)
    start = rows.warm_start if problem.solver == quickest.solver else objective.warm_start
    objective = replace(objective, loss=rows.loss, warm_start=start)
    descent = _run(problem, objective)
    loss = objective.loss
    assert isinstance(loss, Parametric)
    descent.warnings += loss.doubts()
    if not is_settled:
        descent.converged = False
        descent.cure = f"Its {loss.parameter_name} did not settle: give one in brackets."
    return objective, descent


def _run(problem: Problem, objective: LinearObjective) -> Descent:
    solver, method = problem.solver, SOLVERS[name_of(problem.solver)]
    assert method.run is not None
    is_literal = isinstance(solver, SGD) or (isinstance(solver, GD) and solver.step != "auto")
    if isinstance(objective.loss, Kinked) and not (is_literal or method.needs_kink):
        return by_multipliers(method.run, objective, problem)
    return method.run(objective, replace(problem, loss=objective.loss))


def described(
    problem: Problem, objective: LinearObjective, descent: Descent, verdict: Verdict | None = None
) -> Estimate:
    """Where a solver ended, in the data's units. With no verdict, its own word is taken."""
    verdict, point = verdict or Verdict(descent.converged), descent.point
    own = descent.on(objective)
    warnings = descent.warnings + verdict.warnings
    if not verdict.converged and verdict.separated is None:
        warnings.append(_unconverged(problem, descent))

    def terms(path: Floats) -> Floats:
        return own.in_data_units(path)[..., 1 - problem.intercept :].reshape(len(path), -1)

    coef = own.in_data_units(point.weights)
    loss_sum = own.weight * (point.value - float(own.penalty @ point.weights**2) / 2)
    return Estimate(
        coef,
        name_of(problem.solver),
        objective.loss,
        loss_sum if problem.is_complete else None,
        None,
        objective.survey.log_weights,
        warnings,
        bool(verdict.converged),
        verdict.digits,
        None if problem.alpha else _bread(objective, descent, verdict),
        problem.batches,
        history=descent.trace.history(terms, coef.size),
        state=descent.state,
    )


def widened(estimate: Estimate, used: Ints | None, width: int) -> Estimate:
    """An estimate for the `used` columns, as one for all."""
    if used is None:
        return estimate
    assert estimate.history is not None
    coef, spreads, state = np.zeros((len(estimate.coef), 1 + width)), None, estimate.state
    coef[:, np.r_[0, used + 1]] = estimate.coef
    if estimate.spreads is not None:
        spreads = np.zeros(width + 2)
        spreads[np.r_[0, used + 1, -1]] = estimate.spreads
    state = state and state | {"columns": used[state["columns"]]}
    history = replace(estimate.history, coef=None)
    return replace(estimate, coef=coef, spreads=spreads, state=state, history=history)


def _bread(objective: LinearObjective, descent: Descent, verdict: Verdict) -> Bread | None:
    if (identified := verdict.identified) is None:
        return None
    loss, origin, weights = objective.loss, objective.dense_centre, descent.weights_in(objective)
    root, size, density = verdict.root, math.sqrt(objective.weight), None
    if root is None or type(loss).fisher_information not in (
        Loss.fisher_information,
        type(loss).second_derivative,
    ):
        table = _information(objective, weights)
        if isinstance(loss, Quantile) and (density := density_by_refits(objective, weights, table)):
            table = density.information(objective)
        root, is_definite = inverse_root(identified.T @ table @ identified)
        if not is_definite:
            return None
        root = identified @ root
    columns = objective.coefficients(root.T, origin) / size
    is_testable = loss.is_quadratic and not np.tril(root, -1).any()
    return Bread(
        columns.reshape(len(columns), -1).T,
        np.r_[0.0, origin],
        partial(_derivatives, loss, density, origin, objective.coefficients(weights, origin)),
        np.linalg.solve(root, weights) * size if is_testable else None,
        unknown=None if verdict.separated is None else verdict.separated.ravel(),
        slope_variance=loss.slope_variance,
        basis=objective.basis and objective.basis[0],
    )


def _information(objective: LinearObjective, weights: Floats) -> Floats:
    if objective.loss.outputs == 1:
        return objective.information(weights)
    hessian = objective.at(weights, hessian=True).hessian
    assert hessian is not None
    return hessian


def _derivatives(
    loss: Loss, density: Density | None, origin: Floats, coef: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    scores = passes.shifted(batch, origin).scores(coef)
    slopes = loss.derivative(batch.y, scores)
    information = loss.fisher_information(batch.y, scores) if density is None else density(batch)
    return slopes.reshape(len(batch), len(coef)), information


def _gain(objective: LinearObjective, estimate: Estimate) -> float | None:
    loss, survey = objective.loss, objective.survey
    if estimate.loss_sum is None or not (loss.has_deviance or loss.is_quadratic):
        return None
    constant = survey.constant * objective.coordinates.intercept
    if loss.n_classes == 2 and survey.sample.roles.offset is None:  # so no pass is needed
        first, later = loss.value(np.arange(2.0), np.repeat(constant, 2))
        mean = first + (later - first) * survey.response.means[0]
        return float(survey.weight * mean) - estimate.loss_sum
    if objective.coordinates.intercept and survey.sample.roles.offset is not None:
        alone = objective.narrowed(np.arange(0))  # no formula gives the best constant
        constant = newton(replace(alone, warm_start=survey.constant[:, None])).point.weights
    return objective.sum(partial(_loss_of_constant, loss, constant)) - estimate.loss_sum


def _loss_of_constant(loss: Loss, constant: Floats, batch: Batch) -> float:
    def of(rows: Batch) -> float:
        zeros = rows.y * 0.0
        scores = zeros[:, None] + constant if loss.outputs > 1 else zeros + constant[0]
        return rows.total(loss.value(rows.y, rows.with_offset(scores)))

    return sum(map(of, batch.blocks()))


def _unconverged(problem: Problem, descent: Descent) -> Caveat:
    ridge = f"{'a larger' if problem.alpha else 'a'} ridge penalty with {option('alpha')}"
    count = counted(len(descent.trace), "epoch" if isinstance(problem.solver, SGD) else "iteration")
    what = f"{SOLVERS[name_of(problem.solver)].title} did not converge in {count}."
    return Caveat("not_converged", what, descent.cure or f"Try {ridge}, or another solver.")
