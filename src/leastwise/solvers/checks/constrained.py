"""Judging where a solver ended under constraints."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat, listed, option
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import LinearObjective
from leastwise.solvers.checks.convergence import Verdict
from leastwise.solvers.checks.flat import moved_terms
from leastwise.solvers.constrained.likelihood import constrained_objective
from leastwise.solvers.constrained.steps import NOT_UNIQUE
from leastwise.solvers.descent import Descent
from leastwise.solvers.problem import Problem

_FLAT = 1e-9  # a curvature of the mean loss, in parameters of standardised columns
_REPEATED = 1e-12  # of the greatest curvature


def check_constrained(problem: Problem, objective: LinearObjective, descent: Descent) -> Verdict:
    """Only the directions that the binding constraints leave free need to curve upwards.

    One that is flat at the end was either flat from the start, since columns repeat, or has been
    followed towards infinity. The descent is moved to its exact end.
    """
    end = constrained_objective(objective).end(descent.point)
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
        terms = moved_terms(objective, (free @ vectors[:, is_flat]).T)
        verdict = Verdict(False, [_no_optimum(problem, terms)], separated=terms, binds=end.binds)
        verdict.identified = None if is_flat.all() else free @ vectors[:, ~is_flat]
    elif not problem.penalty.bounds_every_slope:
        verdict.warnings.append(NOT_UNIQUE)
    return verdict


def _curves_at_start(objective: LinearObjective, directions: Floats) -> bool:
    hessian = objective.hessian(replace(objective, warm_start=None).start)
    return bool(np.abs(directions.T @ hessian @ directions).max() > 1e3 * _FLAT)


def _no_optimum(problem: Problem, terms: Mask) -> Caveat:
    columns = ["Intercept", *problem.names]
    return Caveat(
        "no_optimum" if problem.loss.may_have_no_optimum else "separation",
        "no finite fit is best: within the constraints, the fit gets ever better as the "
        f"coefficients of {listed(columns[j] for j in np.flatnonzero(terms.any(axis=0)))} run to "
        "infinity, as under separation. The sizes shown for them are arbitrary.",
        f"Bound them on both sides, or add a ridge penalty with {option('alpha', 0.01)}.",
    )
