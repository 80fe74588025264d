"""Running a solver, and judging what it reached."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats
from leastwise.errors import UsageError, counted, option
from leastwise.objective import Objective, Point, Survey
from leastwise.solvers.curvature import inverse_root, newton_step
from leastwise.solvers.options import GD, SGD
from leastwise.solvers.prepare import design_factor, objective_of, restricted
from leastwise.solvers.problem import Descent, Problem, Solution
from leastwise.solvers.separation import Separation, find_separation, plain_separation
from leastwise.solvers.sgd.shuffling import with_head
from leastwise.solvers.table import SOLVERS, Method, Solver, choose, name_of
from leastwise.summaries.redundancy import redundancy_warnings

# Up to this many weights, even a solver that needs no Hessian gets one at the end.
_NARROW = 2_000
# Newton steps still to go, relative to the weights.
_SURELY_THERE = 1e-6
_SURELY_NOT = 1e-3
_MOST_DIGITS = 14.0


@dataclass
class _Verdict:
    converged: bool
    warnings: list[str] = field(default_factory=list)
    digits: float | None = None
    root: Floats | None = None  # of the inverse Hessian
    separation: Separation | None = None


def solve(problem: Problem, solver: Solver) -> Solution:
    """Fit by an iterative solver. Where "auto" would mean "direct", Newton's method stands in."""
    method, options = _resolved(problem, solver)
    assert method.run is not None
    has_given_step = options is not None and not isinstance(options.step, str)
    # SGD makes so few passes that one more for the columns' spreads would show.
    is_exact = not isinstance(options, SGD) or (
        problem.standardize and (problem.alpha > 0 or has_given_step)
    )
    if problem.one_pass:
        head, problem = with_head(problem)
        survey = Survey.of(head, problem.loss, is_exact)
    else:
        survey = Survey.of(problem.batches, problem.loss, is_exact)
    objective = objective_of(problem, survey)

    kept, warnings = np.ones(problem.width, dtype=np.bool_), []
    weights = problem.loss.outputs * problem.width
    is_narrow = (
        method.needs_table or weights <= 500 or weights <= min(_NARROW, limits.dense_width())
    )
    is_complete = not (problem.one_pass or problem.resume)
    has_full_rank = False
    if is_narrow and is_complete and not problem.alpha:
        factor = design_factor(objective)
        # Steps that are to be checked by hand must move every weight.
        is_literal = options is not None and (
            options.start is not None or (has_given_step and not problem.standardize)
        )
        if not is_literal:
            kept, warnings = factor.kept[1:-1], redundancy_warnings(factor, problem.names)
            objective = restricted(objective, kept)
        has_full_rank = bool(factor.kept[1:-1][kept].all())
        if not has_full_rank:
            warnings.append(
                "some columns repeat others, so many weights fit equally well and these depend on "
                "the start.\nLeave step and start at their defaults to have such columns dropped."
            )

    if options is not None:
        descent = method.run(objective, problem, options)
    else:
        descent = method.run(objective, problem) if method.serves_l1 else method.run(objective)
    coef = _own(objective, descent).coefficients(descent.point.weights)
    verdict = _Verdict(descent.converged)
    if has_full_rank or (problem.alpha and descent.point.hessian is not None):
        verdict = _by_hessian(problem, objective, descent, coef, isinstance(options, SGD))
    elif is_complete and not (is_narrow or problem.alpha):
        verdict = _when_wide(problem, objective, descent, coef)
    solution = described(problem, objective, method, descent, verdict)
    solution.coef[:, 1:][:, ~kept] = np.nan
    return replace(solution, warnings=warnings + solution.warnings)


def described(
    problem: Problem,
    objective: Objective,
    method: Method,
    descent: Descent,
    verdict: _Verdict | None = None,
) -> Solution:
    """Where a solver ended, in the data's units. With no verdict, its own word is taken."""
    verdict, survey = verdict or _Verdict(descent.converged), objective.survey
    own, is_complete = _own(objective, descent), not (problem.one_pass or problem.resume)
    coef, warnings = own.coefficients(descent.point.weights), descent.warnings + verdict.warnings
    if not verdict.converged and verdict.separation is None:
        warnings.append(_unconverged(problem, method, descent))

    def terms(path: Floats) -> Floats:
        return own.coefficients(path)[..., 1 - problem.intercept :].reshape(len(path), -1)

    whitener = None
    if verdict.root is not None and not problem.alpha:
        columns = objective.coefficients(verdict.root.T) / np.sqrt(survey.weight)
        whitener = columns.reshape(len(columns), coef.size).T
    point = descent.point
    loss_sum = survey.weight * (point.value - float(own.penalty @ point.weights**2) / 2)
    rows, weight = descent.visited or (survey.rows, survey.weight)
    is_measured = np.isclose(survey.columns.weight, survey.weight, rtol=1e-12, atol=0)
    spreads = np.r_[0.0, survey.columns.spreads, survey.response.spreads]
    return Solution(
        coef=coef,
        solver=next(name for name, known in SOLVERS.items() if known is method),
        converged=verdict.converged,
        iterations=len(descent.trace),
        history=descent.trace.history(terms, coef.size),
        warnings=warnings,
        rows=rows,
        weight=weight,
        loss_sum=None if problem.one_pass else loss_sum,
        null_loss_sum=(
            None if problem.one_pass else survey.null_loss_sum(problem.loss, problem.intercept)
        ),
        digits=verdict.digits,
        spreads=spreads if is_complete and is_measured else None,
        whitener=whitener,
        separated=verdict.separation.terms if verdict.separation else None,
        state=descent.state,
    )


def _own(objective: Objective, descent: Descent) -> Objective:
    return replace(objective, coordinates=descent.coordinates or objective.coordinates)


def _resolved(problem: Problem, solver: Solver) -> tuple[Method, GD | SGD | None]:
    solver = choose(solver, problem.loss, problem.width, False, problem.alpha, problem.l1_ratio)
    method = SOLVERS["newton" if solver == "direct" else name_of(solver)]
    if (problem.one_pass or problem.resume) and method.settings is not SGD:
        raise UsageError(
            f"{method.title} needs all the rows, more than once.\nPass {option('solver', 'sgd')}."
        )
    if isinstance(solver, str):
        return method, method.settings() if method.settings else None
    return method, solver


def _by_hessian(
    problem: Problem, objective: Objective, descent: Descent, coef: Floats, is_stochastic: bool
) -> _Verdict:
    """One Newton step tells how far the minimum is, and whether there may be none."""
    loss, point = problem.loss, descent.point
    may_separate = loss.can_separate and not problem.alpha
    if descent.coordinates is not None:
        point = replace(point, weights=objective.coordinates.weights(coef).ravel())
    verdict = _Verdict(descent.converged)
    is_suspect = may_separate
    # SGD ends near the minimum, never at it: standard errors would leave out its own noise.
    if loss.has_second_derivative and not is_stochastic:
        has_hessian = point.hessian is not None
        point = point if has_hessian else objective.at(point.weights, hessian=True)
        assert point.hessian is not None
        root, is_definite = inverse_root(point.hessian)
        step = newton_step(root, point.gradient)
        distance = objective.relative_size(step, point.weights) if is_definite else np.inf
        verdict.converged = distance <= (_SURELY_NOT if descent.converged else _SURELY_THERE)
        # The variances of well-scaled weights: huge ones mean that the loss is all but flat.
        is_flat = np.einsum("ij,ij->i", root, root).max(initial=0.0) > 1e8
        is_suspect &= not verdict.converged or is_flat
        if verdict.converged:
            verdict.root, verdict.digits = root, _digits(objective, point, root, step)
    if is_suspect and (separation := find_separation(objective, point.weights, problem.names)):
        verdict = _Verdict(False, [separation.warning], separation=separation)
        if point.hessian is not None and descent.coordinates is None:
            basis = separation.identified
            root, is_definite = inverse_root(basis.T @ point.hessian @ basis)
            verdict.root = basis @ root if is_definite and basis.size else None
    return verdict


def _when_wide(problem: Problem, objective: Objective, descent: Descent, coef: Floats) -> _Verdict:
    if problem.loss.can_separate and (found := plain_separation(objective, coef, problem.names)):
        return _Verdict(False, [found.warning], separation=found)
    verdict, used = _Verdict(descent.converged), objective.coordinates.size
    if used > objective.survey.rows:
        verdict.warnings.append(
            f"there are more columns in use ({used:,}) than rows, so many weights fit equally "
            f"well.\nAdd a ridge penalty with {option('alpha', 0.001)}."
        )
    return verdict


def _digits(objective: Objective, point: Point, root: Floats, step: Floats) -> float:
    """The error is the step still to go, plus what the gradient's rounding does through H⁻¹."""
    coordinates, survey = objective.coordinates, objective.survey
    at, first = coordinates.columns, int(coordinates.intercept and len(coordinates.columns) > 0)
    spreads = survey.columns.spreads[at]
    shares = np.where(spreads > 0, spreads / coordinates.scale[at], 1.0)
    shares = np.tile(np.r_[[1.0 - first] * coordinates.intercept, shares], objective.loss.outputs)
    level = survey.unit + float(np.linalg.norm(point.weights))
    rounding = np.finfo(float).eps * (4 + objective.cancellation) * level
    noise = rounding * np.linalg.norm(shares[:, None] * root) * np.linalg.norm(root)
    error = 2 * np.linalg.norm(shares * step) + noise
    size = np.linalg.norm(shares * point.weights)
    if not size > error:
        return 0.0
    return float(min(np.floor(10 * np.log10(size / error)) / 10, _MOST_DIGITS))


def _unconverged(problem: Problem, method: Method, descent: Descent) -> str:
    cure = descent.cure
    if not cure:
        cure = f"Try {'a larger' if problem.alpha else 'a'} ridge penalty with {option('alpha')}"
        cure += ", or another solver."
    unit = "epoch" if method.settings is SGD else "iteration"
    return f"{method.title} did not converge in {counted(len(descent.trace), unit)}.\n{cure}"
