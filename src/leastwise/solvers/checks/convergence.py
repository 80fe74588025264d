"""Judging where a solver ended: whether at the minimum, to how many digits, or if there is none."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat, option
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import LinearObjective, Point
from leastwise.solvers.checks.flat import find_flat_terms
from leastwise.solvers.checks.partial import monotone_likelihood
from leastwise.solvers.checks.separation import Separation, find_separation, plain_separation
from leastwise.solvers.descent import Descent
from leastwise.solvers.options import SGD
from leastwise.solvers.problem import Problem

# Newton steps still to go, relative to the parameters.
_SURELY_THERE = 1e-6
_SURELY_NOT = 1e-3
_MOST_DIGITS = 14.0


@dataclass
class Verdict:
    converged: bool
    warnings: list[Caveat] = field(default_factory=list)
    digits: float | None = None
    identified: Floats | None = None  # a basis of the parameters that can have standard errors
    root: Floats | None = None  # of the inverse Hessian, if that is all of them
    separated: Mask | None = None  # in the shape of the coefficients: those that run to infinity
    binds: Mask | None = None  # for each of the objective's constraints

    @classmethod
    def without_minimum(cls, found: Separation) -> Verdict:
        return cls(False, [found.warning], separated=found.terms)


def check_by_hessian(
    problem: Problem, objective: LinearObjective, descent: Descent, levels: Separation | None = None
) -> Verdict:
    """One Newton step tells how far the minimum is, and whether there may be none.

    `levels` are those that were set aside before the solver ran.
    """
    point, verdict = descent.point, Verdict(descent.converged)
    is_doubtful = True
    # SGD ends near the minimum, never at it: standard errors would leave out its own noise.
    if objective.loss.has_second_derivative and not isinstance(problem.solver, SGD):
        if point.hessian is None:
            point = objective.at(descent.parameters_in(objective), hessian=True)
        assert point.hessian is not None
        root, is_definite = inverse_root(point.hessian)
        step = -(root @ (point.gradient @ root))
        distance = objective.relative_size(step, point.parameters) if is_definite else np.inf
        verdict.converged = distance <= (_SURELY_NOT if descent.converged else _SURELY_THERE)
        # The variances of well-scaled parameters: huge ones mean that the loss is all but flat.
        is_flat = np.einsum("ij,ij->i", root, root).max(initial=0.0) > 1e8
        is_doubtful = not verdict.converged or is_flat
        if verdict.converged:
            verdict.identified, verdict.root = np.eye(len(root)), root
            verdict.digits = _digits(objective, point, root, step) if len(step) else None
    may_separate = objective.loss.can_separate and not problem.penalty.bounds_every_slope
    end = point if problem.solver == "newton" else None
    found = levels
    if is_doubtful and may_separate:
        found = find_separation(objective, end, problem.names) or levels
    may_be_flat = objective.loss.may_have_no_optimum or objective.layout.has_cut_points
    if objective.loss.compares_rows:
        if is_doubtful and not problem.penalty.bounds_every_slope:
            found = monotone_likelihood(objective, point, problem.names)
    elif is_doubtful and not found and may_be_flat:
        found = find_flat_terms(objective, point, end is not None, problem.names)
    if found:
        verdict = Verdict.without_minimum(found)
        if point.hessian is not None and descent.coordinates is None and found.identified.size:
            verdict.identified = found.identified
    return verdict


def check_wide_fit(problem: Problem, objective: LinearObjective, descent: Descent) -> Verdict:
    coef = descent.on(objective).coefficients(descent.point.parameters)
    if objective.loss.can_separate and (found := plain_separation(objective, coef, problem)):
        return Verdict.without_minimum(found)
    verdict, used = Verdict(descent.converged), objective.coordinates.size
    if used > objective.survey.rows:
        verdict.warnings.append(
            Caveat(
                "more_columns_than_rows",
                f"there are more columns in use ({used:,}) than rows, so many coefficients fit "
                f"equally well.",
                f"Add a ridge penalty with {option('alpha', 0.001)}.",
            )
        )
    return verdict


def _digits(objective: LinearObjective, point: Point, root: Floats, step: Floats) -> float:
    """The error is the step still to go, plus what the gradient's rounding does through H⁻¹."""
    assert point.hessian is not None
    coordinates, survey = objective.coordinates, objective.survey
    spreads = survey.columns.spreads if objective.basis is None else objective.basis[1]
    of_intercept = 0.0 if len(coordinates.columns) else 1.0  # it counts only where it is alone
    sizes = np.r_[of_intercept, np.where(spreads > 0, spreads, coordinates.scale)]

    def length(parameters: Floats) -> float:
        return float(np.linalg.norm(objective.in_data_units(parameters) * sizes))

    curvature = max(point.hessian.diagonal().min(), 1.0)
    level = (survey.unit + float(np.linalg.norm(point.parameters))) * curvature
    rounding = np.finfo(float).eps * (4 + objective.cancellation) * level
    error = 2 * length(step) + rounding * length(root.T) * np.linalg.norm(root)
    size = length(point.parameters)
    if not size > error:
        return 0.0
    return float(min(np.floor(10 * np.log10(size / error)) / 10, _MOST_DIGITS))
