"""The steps of a fit with random effects or smooths, from the first sums to the optimum."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from leastwise import tuning
from leastwise.errors import DataError
from leastwise.losses.negative_binomial import NegativeBinomial
from leastwise.losses.parametric import is_estimated
from leastwise.running.threads import borrow_blas_threads
from leastwise.solvers.reml.coordinates import Coordinates
from leastwise.solvers.reml.criterion import GaussianCriterion
from leastwise.solvers.reml.equations import Equations, Solution
from leastwise.solvers.reml.laplace import Laplace, NoOverdispersion, following_axes
from leastwise.solvers.reml.likelihood import Likelihood, Working
from leastwise.solvers.reml.monotone import monotone_minimum, with_monotone_curves
from leastwise.solvers.reml.problem import MixedOptimum, MixedProblem
from leastwise.solvers.reml.search import PROBED_TOLERANCE, TOLERANCE, Optimum, search
from leastwise.solvers.reml.sparse_factor import SparseStructure
from leastwise.solvers.reml.starts import best_of_starts
from leastwise.solvers.reml.variances import Scales
from leastwise.solvers.reml.working import first_equations, working_rounds

_LOST_DIGITS = 1e7  # a total sum of squares so many times the residual one
_MOST_ROUNDS, _STARTING_ROUNDS = 200, 8


def solve(problem: MixedProblem) -> MixedOptimum:
    with _blas_threads(problem):
        if problem.penalty.constraints is None:
            return _solve(problem)
        from leastwise.solvers.reml.constrained import solve_within

        return solve_within(problem, _solve)


def _blas_threads(problem: MixedProblem) -> AbstractContextManager[object]:
    """On few columns they gain little, and between calls they spin on the cores that ours need."""
    if not problem.sums.pairs and len(problem.sums.products.origin) > tuning.KERNEL_COLUMNS:
        return nullcontext()
    return borrow_blas_threads(with_scipy=bool(problem.sums.pairs))


def _solve(problem: MixedProblem) -> MixedOptimum:
    if problem.is_least_squares:
        return _least_squares(problem)
    if problem.loss.compares_rows:
        from leastwise.solvers.reml.cox import first_cox_equations

        return _by_laplace(problem, *first_cox_equations(problem))
    likelihood, equations = first_equations(problem)
    if not problem.has_unit_dispersion:
        return _by_working_fits(problem, likelihood, equations)
    try:
        return _by_laplace(problem, likelihood, equations)
    except NoOverdispersion:
        loss = problem.loss
        assert isinstance(loss, NegativeBinomial)
        poisson = likelihood.with_loss(loss.at(loss.poisson_limit, is_estimated=False))
        found = _by_laplace(problem, poisson, equations)
        return replace(found, loss=loss.at(loss.poisson_limit))


def _least_squares(problem: MixedProblem) -> MixedOptimum:
    coordinates = problem.coordinates(problem.sums)
    structure, rows = problem.structure(coordinates), problem.sums.products.rows
    _require_spare_rows(coordinates, rows)
    equations = Equations.of(coordinates, structure, problem.sums, None)
    optimum = best_of_starts(GaussianCriterion(equations, problem.is_reml, rows))
    total = problem.sums.products.total_squares(problem.intercept)
    if problem.rows and total > _LOST_DIGITS * optimum.evaluation.dispersion * rows:
        measured = problem.measured_rows(coordinates)
        likelihood = Likelihood(measured, Working(problem.loss, True), coordinates, structure)
        equations = likelihood.expand(optimum.evaluation.solution.coef).equations
        optimum = search(GaussianCriterion(equations, problem.is_reml, rows), optimum.roots)
    solution = optimum.evaluation.solution
    u, root = monotone_minimum(problem.penalty, solution)
    # The penalised squares are a parabola about their minimum.
    excess = (u - solution.u)[coordinates.group_size :]
    squares = equations.gram[-1, -1] + solution.start_penalty - solution.fall
    squares += excess @ solution.schur @ excess - u @ solution.penalised(u)
    return MixedOptimum(optimum, problem.loss, u, solution.root, root, max(squares, 0.0) / 2)


def _require_spare_rows(coordinates: Coordinates, rows: int) -> None:
    if rows <= coordinates.free.shape[1]:
        raise DataError(
            "there are as many coefficients as rows, so nothing is left from which to estimate a "
            "variance.\nUse fewer terms or more rows."
        )


def _by_working_fits(
    problem: MixedProblem, likelihood: Likelihood, equations: Equations
) -> MixedOptimum:
    """With no likelihood to integrate, the variances are those of the last least squares."""
    rows = problem.sums.products.rows
    _require_spare_rows(likelihood.coordinates, rows)
    likelihood, expansion, roots, is_settled = working_rounds(
        problem, likelihood, equations, _MOST_ROUNDS, 1e-7 * problem.unit
    )
    evaluation = GaussianCriterion(expansion.equations, problem.is_reml, rows).at(roots)
    optimum = Optimum(evaluation, np.zeros(0), [], np.zeros((0, 0)), is_settled, 0)
    return with_monotone_curves(problem, likelihood, optimum, expansion, evaluation.solution.root)


def _by_laplace(
    problem: MixedProblem, likelihood: Likelihood, equations: Equations
) -> MixedOptimum:
    coordinates = likelihood.coordinates
    likelihood, expansion, roots, _ = working_rounds(
        problem, likelihood, equations, _STARTING_ROUNDS, 1e-2
    )
    first = Solution(expansion.equations, Scales(coordinates, roots), problem.is_reml)
    # Among so many rows, a smooth's criterion curves just as that of least squares does.
    is_large = problem.sums.products.rows >= tuning.MANY_ROWS and problem.is_reml
    is_exact = not is_large or bool(coordinates.groups) or is_estimated(likelihood.working.loss)
    laplace = Laplace(likelihood, first, expansion, is_exact)
    is_probed = not isinstance(likelihood.structure, SparseStructure)
    tolerance = PROBED_TOLERANCE if is_probed else 5 * TOLERANCE if is_exact else 1e-2
    optimum = search(laplace, roots, laplace.start, tolerance)
    solution, axes = optimum.evaluation.solution, laplace.free_axes
    root = solution.root
    if len(axes):
        count = len(optimum.directions)
        spread = optimum.error_root[count : count + len(axes)]
        values, vectors = np.linalg.eigh(spread @ spread.T)
        if values[0] > 0 and optimum.converged:
            own = following_axes(solution, axes) @ (vectors * np.sqrt(values))
            root = np.hstack([root[:, : solution.integrated], own])
    likelihood = likelihood.with_loss(laplace.loss_at(optimum.others))
    found = with_monotone_curves(problem, likelihood, optimum, laplace.last, root)
    return replace(found, has_whole_likelihood=laplace.has_theta)
