"""Constraints under any smooth loss: the objective that Newton's method gets, and its verdict."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat, listed, option
from leastwise.objective import LinearObjective
from leastwise.objective.linear import LONGEST_STEP
from leastwise.solvers.constrained.steps import NOT_UNIQUE, Constrained
from leastwise.solvers.convergence import Verdict
from leastwise.solvers.problem import Descent, Problem
from leastwise.solvers.quadratic import independent_rows
from leastwise.summaries.cholesky import inverse_root

_FLAT = 1e-9  # a curvature of the mean loss, in parameters of standardised columns
_REPEATED = 1e-12  # of the greatest curvature
_PART = 1e-4  # of a flat direction: a term that has more of it is not settled


def constrained(objective: LinearObjective) -> Constrained:
    assert objective.constraints is not None
    to_coef = objective.in_data_units(np.eye(objective.size))
    basis = to_coef.reshape(objective.size, objective.constraints.rows.shape[1]).T
    l1 = objective.per_parameter(objective.l1 / objective.coordinates.scale)
    return Constrained(
        objective,
        objective.constraints.in_terms_of(basis),
        l1 * objective.layout.units,
        LONGEST_STEP if objective.loss.may_have_no_optimum else np.inf,
        objective.row_scores,
    )


def count_binding(objective: LinearObjective, parameters: Floats) -> int:
    steps = constrained(objective)
    return int(independent_rows(steps.constraints.rows[steps.tight(parameters)]).sum())


def check_constrained(problem: Problem, objective: LinearObjective, descent: Descent) -> Verdict:
    """Only the directions that the binding constraints leave free need to curve upwards.

    One that is flat at the end was either flat from the start, since columns repeat, or has been
    followed towards infinity. The descent is moved to its exact end.
    """
    end = constrained(objective).end(descent.point)
    descent.point, hessian = end.point, end.point.hessian
    assert hessian is not None
    verdict = Verdict(end.is_minimum, binds=end.binds)
    free, loss = np.linalg.qr(end.free).Q, objective.loss
    values, vectors = np.linalg.eigh(free.T @ hessian @ free)
    may_run_away = loss.may_have_no_optimum or (
        (loss.can_separate or loss.compares_rows) and not problem.penalty.bounds_every_slope
    )
    floor = _REPEATED * hessian.diagonal().max(initial=0.0)
    is_flat = np.abs(values) <= (max(floor, _FLAT) if may_run_away else floor)
    if not is_flat.any():
        root, is_definite = inverse_root(end.free.T @ hessian @ end.free)
        verdict.converged &= is_definite
        if verdict.converged:
            verdict.identified, verdict.root = end.free, end.free @ root
    elif may_run_away and _curves_at_start(objective, free @ vectors[:, is_flat]):
        terms = _moved_terms(objective, free @ vectors[:, is_flat])
        verdict = Verdict(False, [_no_optimum(problem, terms)], separated=terms, binds=end.binds)
        verdict.identified = None if is_flat.all() else free @ vectors[:, ~is_flat]
    elif not problem.penalty.bounds_every_slope:
        verdict.warnings.append(NOT_UNIQUE)
    return verdict


def _curves_at_start(objective: LinearObjective, directions: Floats) -> bool:
    hessian = objective.at(replace(objective, warm_start=None).start, hessian=True).hessian
    assert hessian is not None
    return bool(np.abs(directions.T @ hessian @ directions).max() > 1e3 * _FLAT)


def _moved_terms(objective: LinearObjective, directions: Floats) -> Mask:
    coordinates = objective.coordinates
    sizes = np.linalg.norm(objective.layout.as_terms(objective.coefficients(directions.T)), axis=0)
    terms = sizes * np.r_[1.0, coordinates.scale] > _PART
    # An intercept is judged against the parts that it is the sum of.
    terms[:, 0] &= sizes[:, 0] > _PART * (sizes[:, 1:] @ np.abs(coordinates.centre))
    if objective.basis is not None:
        terms = terms @ np.abs(objective.basis[0].T) > 0
    return np.asarray(terms)


def _no_optimum(problem: Problem, terms: Mask) -> Caveat:
    columns = ["Intercept", *problem.names]
    return Caveat(
        "no_optimum" if problem.loss.may_have_no_optimum else "separation",
        "no finite fit is best: within the constraints, the fit gets ever better as the "
        f"coefficients of {listed(columns[j] for j in np.flatnonzero(terms.any(axis=0)))} run to "
        "infinity, as under separation. The sizes shown for them are arbitrary.",
        f"Bound them on both sides, or add a ridge penalty with {option('alpha', 0.01)}.",
    )
