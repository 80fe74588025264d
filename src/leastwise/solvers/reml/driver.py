"""The steps of a fit with random effects or smooths, from the first sums to the optimum."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Mask
from leastwise.errors import DataError
from leastwise.links import Unknown
from leastwise.losses import Loss
from leastwise.losses.negative_binomial import NegativeBinomial
from leastwise.losses.parametric import Parametric, is_estimated
from leastwise.matrix.groups import GroupedBatch
from leastwise.penalty import Constraints, Penalty
from leastwise.running.stream import Stream
from leastwise.solvers.loss_parameter import collapse_error
from leastwise.solvers.reml.coordinates import Coordinates, SmoothCoordinates
from leastwise.solvers.reml.criterion import GaussianCriterion
from leastwise.solvers.reml.equations import Equations, Solution
from leastwise.solvers.reml.laplace import Laplace, NoOverdispersion, following_axes
from leastwise.solvers.reml.likelihood import Expansion, Likelihood, ModeSearch, Working
from leastwise.solvers.reml.search import TOLERANCE, Optimum, fellner_schall, search
from leastwise.solvers.reml.sparse_factor import SparseStructure, Structure
from leastwise.solvers.reml.variances import Roots, Scales
from leastwise.summaries.mixed import MixedSums

_START = 3.0, 10.0  # the sds of groupings and of smooths, beside the error of a level's mean
_OTHER_STARTS = (0.5, 0.5), (30.0, 1000.0)
_CHEAP_SIZE = 600  # coefficients, for which other starts cost next to nothing
_FAINT_RIDGE = 1e-8  # keeps a separated term finite, and moves no other
_LOST_DIGITS = 1e7  # a total sum of squares so many times the residual one
_MOST_ROUNDS, _STARTING_ROUNDS, _ROUNDS_OF_CHOICE = 200, 8, 40
_SEPARATED = 1e-6  # of the information at the start
_PROBED_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class MixedProblem:
    sums: MixedSums  # under the rows' own weights; for least squares, of its response
    rows: Stream[GroupedBatch] | None  # None where the sums are all that is left
    loss: Loss
    penalty: Penalty
    intercept: bool
    is_least_squares: bool
    is_reml: bool
    has_unit_dispersion: bool
    seed: int = 0


@dataclass(frozen=True, eq=False)
class MixedOptimum:
    optimum: Optimum
    loss: Loss
    u: Floats
    # F, where the dense u have the covariance φ F Fᵀ; and the same with what binds as equalities.
    root: Floats
    constrained_root: Floats | None = None
    loss_sum: float = math.nan
    working: Working | None = None
    has_whole_likelihood: bool = False  # whether the criterion has the saturated model's part

    @property
    def solution(self) -> Solution:
        return self.optimum.evaluation.solution

    @cached_property
    def smooth_edfs(self) -> list[float]:
        """A free column counts 1, and a penalised one 1 less its share of its prior variance."""
        solution, edfs = self.solution, []
        root = solution.root if self.constrained_root is None else self.constrained_root
        for one in solution.coordinates.smooths:
            most = one.free + one.span.stop - one.span.start
            edf = most - float((root[one.span] ** 2).sum())
            if one.block.rises is not None and self.constrained_root is not None:
                edf -= _directions_held(solution, one, self.constrained_root)
            edfs.append(max(edf, 0.0))
        return edfs

    @cached_property
    def edf(self) -> float:
        coordinates = self.solution.coordinates
        plain = coordinates.free.shape[1] - sum(one.free for one in coordinates.smooths)
        of_groups = sum(
            float(np.trace(one)) for one in self.solution.traces[: len(coordinates.sets)]
        )
        return float(plain + of_groups + sum(self.smooth_edfs))

    @cached_property
    def separated(self) -> Mask | None:
        """Of [1, x]: those in a direction in which the rows' information has all but vanished."""
        coordinates = self.solution.coordinates
        if not coordinates.faint_ridge:
            return None
        free = slice(coordinates.penalised, coordinates.dense_size)
        values, vectors = np.linalg.eigh(self.solution.equations.gram[free, free])
        if not (is_lost := values < _SEPARATED * coordinates.weight).any():
            return None
        moves = np.vstack([np.zeros((coordinates.penalised, is_lost.sum())), vectors[:, is_lost]])
        sizes = np.linalg.norm(coordinates.in_data_units(moves), axis=1)
        whole = coordinates.in_data_units(np.eye(coordinates.dense_size)[:, free])
        return np.asarray(sizes > 1e-2 * np.linalg.norm(whole, axis=1))


def _directions_held(solution: Solution, smooth: SmoothCoordinates, root: Floats) -> int:
    """How many of a monotone smooth's directions the constraints that bind have taken."""
    coordinates, at = solution.coordinates, 1 + smooth.block.columns
    both = np.eye(coordinates.dense_size), np.linalg.qr(root * solution.scales.dense[:, None]).Q
    before, after = (np.linalg.matrix_rank(coordinates.expand(one)[at], rtol=1e-9) for one in both)
    return int(before - after)


def solve(problem: MixedProblem) -> MixedOptimum:
    if problem.is_least_squares:
        return _least_squares(problem)
    likelihood, equations = _first_equations(problem)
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


def _structure(problem: MixedProblem, coordinates: Coordinates) -> Structure:
    if exact := SparseStructure.of(coordinates.groups, problem.sums):
        return exact
    from leastwise.solvers.reml.probes import ProbedStructure

    return ProbedStructure(coordinates.groups, problem.seed)


def _start(criterion: GaussianCriterion) -> list[Floats]:
    coordinates = criterion.equations.coordinates
    return fellner_schall(criterion, coordinates.roots(*_START), most=4)


def _best_of_starts(criterion: GaussianCriterion) -> Optimum:
    """With few levels the criterion may have one minimum at a variance of 0, and another inside."""
    coordinates = criterion.equations.coordinates
    is_exact = isinstance(criterion.equations.structure, SparseStructure)
    best = search(
        criterion, _start(criterion), tolerance=TOLERANCE if is_exact else _PROBED_TOLERANCE
    )
    if is_exact and coordinates.size <= _CHEAP_SIZE and not _is_well_told(best):
        for sizes in _OTHER_STARTS:
            other = search(criterion, coordinates.roots(*sizes))
            best = other if _is_better(other, best) else best
    return best


def _is_well_told(optimum: Optimum) -> bool:
    """Whether every sd is known to within a tenth."""
    return optimum.converged and np.linalg.eigvalsh(optimum.hessian).min(initial=np.inf) > 200


def _is_better(other: Optimum, best: Optimum) -> bool:
    gain = (best.evaluation.value or 0.0) - (other.evaluation.value or 0.0)
    return gain > 1e-6 or (gain > -1e-6 and other.converged and not best.converged)


def _least_squares(problem: MixedProblem) -> MixedOptimum:
    coordinates = Coordinates.of(problem.penalty, problem.sums, problem.intercept)
    structure, rows = _structure(problem, coordinates), problem.sums.products.rows
    _require_spare_rows(coordinates, rows)
    equations = Equations.of(coordinates, structure, problem.sums, None)
    optimum = _best_of_starts(GaussianCriterion(equations, problem.is_reml, rows))
    total = problem.sums.products.total_squares(problem.intercept)
    if problem.rows and total > _LOST_DIGITS * optimum.evaluation.dispersion * rows:
        measured = problem.rows.map(partial(_measured, coordinates))
        likelihood = Likelihood(measured, Working(problem.loss, True), coordinates, structure)
        equations = likelihood.expand(optimum.evaluation.solution.coef).equations
        optimum = search(GaussianCriterion(equations, problem.is_reml, rows), optimum.roots)
    solution = optimum.evaluation.solution
    u, root = solution.u, None
    if constraints := _broken_constraints(problem.penalty, solution):
        step, root = solution.constrained_step(constraints, np.zeros(coordinates.dense_size))
        u = solution.start + step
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


def _measured(coordinates: Coordinates, rows: GroupedBatch) -> GroupedBatch:
    groups = zip(rows.groups, coordinates.groups, strict=True)
    return replace(rows, groups=tuple(own.about(group.origin) for own, group in groups))


def _first_equations(problem: MixedProblem) -> tuple[Likelihood, Equations]:
    """About the scores of means halfway between each response and the mean of all."""
    assert problem.rows is not None
    loss, products = problem.loss, problem.sums.products
    working = Working(loss, problem.has_unit_dispersion)
    if loss.in_units_of_y and not loss.is_quadratic:
        if isinstance(loss, Parametric) and loss.is_estimated:
            loss = loss.at(products.response_spread or 1.0)
        working = Working(loss, False, 1.0)
    sums = problem.rows.sum(partial(_first_sums, working, products.response_mean))
    coordinates = Coordinates.of(problem.penalty, sums, problem.intercept)
    coordinates = replace(coordinates, faint_ridge=_FAINT_RIDGE if loss.can_separate else 0.0)
    structure, rows = (
        _structure(problem, coordinates),
        problem.rows.map(partial(_measured, coordinates)),
    )
    equations = Equations.of(coordinates, structure, sums, None)
    return Likelihood(rows, working, coordinates, structure), equations


def _first_sums(working: Working, mean: float, rows: GroupedBatch) -> MixedSums:
    batch, loss = rows.batch, working.loss
    offset = batch.with_offset(np.zeros(len(batch)))
    if working.constant is not None:
        scores = batch.y
    elif isinstance(loss.mean_link, Unknown):
        scores = offset
    else:
        means = (batch.y + mean) / 2
        bounds = (
            (1e-9, 1 - 1e-9)
            if loss.classifies
            else (1e-9, None)
            if loss.can_separate
            else (None, None)
        )
        scores = loss.mean_link.function(np.clip(means, *bounds))
    return working.sums(rows, scores, scores - offset)[1]


def _working_rounds(
    problem: MixedProblem, likelihood: Likelihood, equations: Equations, most: int, tolerance: float
) -> tuple[Likelihood, Expansion, Roots, bool]:
    """Choose the variances for the least squares that stands in, take a step, and so on."""
    rows = None if problem.has_unit_dispersion else problem.sums.products.rows
    criterion, coordinates = (
        GaussianCriterion(equations, problem.is_reml, rows),
        likelihood.coordinates,
    )
    roots: Roots = _start(criterion)
    expansion = likelihood.expand(criterion.at(roots).solution.coef)
    for turn in range(most):
        if not math.isfinite(expansion.loss_sum):
            expansion = likelihood.expand(expansion.equations.about / 4)
            continue
        criterion = replace(
            criterion,
            equations=expansion.equations,
            wants_hessian=not problem.has_unit_dispersion or not coordinates.groups,
        )
        if turn == 1 and rows:
            roots = _best_of_starts(criterion).roots
        elif turn < _ROUNDS_OF_CHOICE:  # later, the variances may only go round in a cycle
            roots = search(criterion, roots, tolerance=max(tolerance, TOLERANCE)).roots
        mode = ModeSearch(
            likelihood, Solution(expansion.equations, Scales(coordinates, roots), problem.is_reml)
        )
        is_settled = mode.run(expansion, tolerance, most=1)
        expansion = mode.reached.expansion
        if rows and (is_estimated(likelihood.working.loss) or likelihood.working.constant):
            likelihood, change = _calibrated(likelihood, mode.reached.solution, rows)
            expansion, is_settled = (
                likelihood.expand(expansion.equations.about),
                is_settled and change < 1e-6,
            )
        if is_settled:
            return likelihood, expansion, roots, True
    return likelihood, expansion, roots, False


def _calibrated(likelihood: Likelihood, solution: Solution, rows: int) -> tuple[Likelihood, float]:
    """With the loss's own parameter refined, and the mean curvature of the rows if that serves for
    all. Also gives the relative change in the parameter."""
    working, change = likelihood.working, 0.0
    total = partial(likelihood.total, solution.equations.about)
    if isinstance(loss := working.loss, Parametric) and loss.is_estimated:
        used = solution.coordinates.free.shape[1] + sum(np.trace(one) for one in solution.traces)
        refined = loss.refined(total, rows, round(used))
        if not refined > 1e-11 * loss.parameter:
            raise collapse_error(loss, loss.parameter)
        working, change = replace(working, loss=loss.at(refined)), abs(refined / loss.parameter - 1)
    if working.constant is not None:
        curvature, weight = total(partial(_curvatures, working.loss))
        working = replace(working, constant=max(curvature / weight, 0.05))
    return replace(likelihood, working=working), change


def _curvatures(loss: Loss, y: Floats, scores: Floats) -> Floats:
    return np.column_stack([loss.second_derivative(y, scores), np.ones(len(y))])


def _by_working_fits(
    problem: MixedProblem, likelihood: Likelihood, equations: Equations
) -> MixedOptimum:
    """With no likelihood to integrate, the variances are those of the last least squares."""
    rows = problem.sums.products.rows
    _require_spare_rows(likelihood.coordinates, rows)
    unit = problem.sums.products.response_spread if problem.loss.in_units_of_y else 1.0
    likelihood, expansion, roots, is_settled = _working_rounds(
        problem, likelihood, equations, _MOST_ROUNDS, 1e-7 * (unit or 1.0)
    )
    evaluation = GaussianCriterion(expansion.equations, problem.is_reml, rows).at(roots)
    optimum = Optimum(evaluation, np.zeros(0), [], np.zeros((0, 0)), is_settled, 0)
    return _with_constraints(problem, likelihood, optimum, expansion, evaluation.solution.root)


def _by_laplace(
    problem: MixedProblem, likelihood: Likelihood, equations: Equations
) -> MixedOptimum:
    coordinates = likelihood.coordinates
    likelihood, expansion, roots, _ = _working_rounds(
        problem, likelihood, equations, _STARTING_ROUNDS, 1e-2
    )
    first = Solution(expansion.equations, Scales(coordinates, roots), problem.is_reml)
    # Among so many rows, a smooth's criterion curves just as that of least squares does.
    is_large = problem.sums.products.rows >= tuning.MANY_ROWS and problem.is_reml
    is_exact = not is_large or bool(coordinates.groups) or is_estimated(likelihood.working.loss)
    laplace = Laplace(likelihood, first, expansion, is_exact)
    is_probed = not isinstance(likelihood.structure, SparseStructure)
    tolerance = _PROBED_TOLERANCE if is_probed else 5 * TOLERANCE if is_exact else 1e-2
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
    found = _with_constraints(problem, likelihood, optimum, laplace.last, root)
    return replace(found, has_whole_likelihood=laplace.has_theta)


def _with_constraints(
    problem: MixedProblem,
    likelihood: Likelihood,
    optimum: Optimum,
    expansion: Expansion,
    root: Floats,
) -> MixedOptimum:
    """The variances stay those of the free fit, and so does any gradient that the mode was left."""
    solution, working = optimum.evaluation.solution, likelihood.working
    u, held = solution.u, None
    if constraints := _broken_constraints(problem.penalty, solution):
        tilt = solution.reduced(solution.right)
        tilt[: solution.integrated] = 0.0
        free = replace(solution, fixed=None)
        step = free.constrained_step(constraints, tilt)[0]
        mode = ModeSearch(likelihood, free, constraints, tilt)
        start = likelihood.expand(solution.scales.coefficients(free.start + step))
        unit = problem.sums.products.response_spread if problem.loss.in_units_of_y else 1.0
        optimum = replace(optimum, converged=mode.run(start, 1e-8 * unit) and optimum.converged)
        expansion, (step, held) = (
            mode.reached.expansion,
            mode.reached.solution.constrained_step(constraints, tilt),
        )
        u = mode.reached.parameters + step
    return MixedOptimum(optimum, working.loss, u, root, held, expansion.loss_sum, working)


def _broken_constraints(penalty: Penalty, solution: Solution) -> Constraints | None:
    """Those of the monotone curves, on the dense coefficients, if the solution breaks any."""
    coordinates = solution.coordinates
    rows: list[Floats] = []
    for block in penalty.smooths:
        if block.rises is not None:
            rows.append(own := np.zeros((len(block.rises), len(coordinates.origin))))
            own[:, 1 + block.columns] = block.rises
    if not rows:
        return None
    table = coordinates.project(np.vstack(rows))
    if (table @ solution.coef[coordinates.group_size :] >= 0).all():
        return None
    count = len(table)
    return Constraints(table, np.zeros(count), np.zeros(count, dtype=np.bool_), ("",) * count)
