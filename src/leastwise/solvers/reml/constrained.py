"""Linear constraints on the terms. Those that bind are equalities in a whole fit of its own, so
the variances are those of the constrained model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.penalty import Constraints
from leastwise.solvers.constrained.steps import minimum_within
from leastwise.solvers.reml.equations import Equations, Solution
from leastwise.solvers.reml.laplace import determinant_slopes, following_axes
from leastwise.solvers.reml.monotone import monotone_constraints
from leastwise.solvers.reml.problem import MixedOptimum, MixedProblem
from leastwise.solvers.reml.variances import Scales

_TIGHT = 1e-9  # a slack this small beside its terms is 0


def solve_within(
    problem: MixedProblem, solve: Callable[[MixedProblem], MixedOptimum]
) -> MixedOptimum:
    """Each fit's variances say which constraints the next is to hold, until those stay the same.

    Under REML a constraint may be broken at the variances of the fit without it, and yet idle at
    those of the fit with it. It is then held.
    """
    constraints, fits = problem.penalty.constraints, dict[bytes, MixedOptimum]()
    assert constraints is not None
    size, held = constraints.rows.shape[1], constraints.is_equality
    minimum_within(constraints, np.eye(size), np.zeros(size))  # a contradiction needs no fit
    while True:
        if (key := held.tobytes()) not in fits:
            fits[key] = solve(replace(problem, held=constraints[held]))
        found = fits[key]
        wanted = _binding_at(problem, found, constraints)
        if wanted.tobytes() in fits:
            wanted = held | _broken(constraints, found.coef)
            if (wanted == held).all():
                return replace(found, binds=held)
        held = wanted


def _broken(constraints: Constraints, coef: Floats) -> Mask:
    slack, sizes = constraints.slack(coef)
    return slack < -_TIGHT * sizes


def _binding_at(problem: MixedProblem, found: MixedOptimum, constraints: Constraints) -> Mask:
    """Those that bind at the minimum of the criterion's quadratic about a fit."""
    if constraints.is_equality.all():
        return constraints.is_equality
    solution = _without_equalities(problem, found)
    coordinates, count = solution.coordinates, solution.coordinates.group_size
    right = solution.reduced(solution.right)
    if found.likelihood and problem.has_unit_dispersion and not problem.is_reml:
        # The free coefficients are parameters of Laplace's determinant too.
        fixed = solution.start[count + solution.integrated :]
        likelihood = replace(found.likelihood, coordinates=coordinates)
        moves = determinant_slopes(likelihood, replace(solution, fixed=fixed))[0][0]
        axes = following_axes(solution, np.eye(len(fixed)))
        right[solution.integrated :] -= solution.reduced(moves) @ axes / 2
    rises = monotone_constraints(problem.penalty, len(coordinates.origin))
    own = coordinates.on_dense(constraints + rises)
    own = own.in_terms_of(np.diag(solution.scales.dense), solution.equations.about[count:])
    return minimum_within(own, solution.schur, right)[1][: len(constraints)]


def _without_equalities(problem: MixedProblem, found: MixedOptimum) -> Solution:
    """The equations of a fit, at its variances, with no equality held."""
    equations, coordinates = found.solution.equations, found.solution.coordinates
    if (restriction := coordinates.restriction) is not None:
        coordinates = replace(restriction.whole, faint_ridge=coordinates.faint_ridge)
        sums, about = equations.sums, restriction.lift(equations.about)
        if problem.is_least_squares:
            equations = Equations.of(coordinates, equations.structure, problem.sums, None)
        else:
            equations = Equations.of(coordinates, equations.structure, sums, about)
    return Solution(equations, Scales(coordinates, found.optimum.roots), problem.is_reml)
