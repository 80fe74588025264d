"""From the optimum of random effects and smooths to the figures that a user reads."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.inference.smooth_tests import SmoothTest, smooth_test
from leastwise.inference.statistics import Statistics, other_parameters
from leastwise.losses import Loss
from leastwise.losses.parametric import Parametric
from leastwise.matrix.groups import GroupedBatch
from leastwise.results import Fit
from leastwise.results.mixed import GroupVariance
from leastwise.solvers.reml.problem import MixedOptimum, MixedProblem
from leastwise.solvers.reml.sparse_factor import SparseFactor, transform_blocks


def group_variances(
    found: MixedOptimum, problem: MixedProblem
) -> tuple[tuple[GroupVariance, ...], tuple[Floats, ...]]:
    """With the effects of each grouping, as levels × [1, z]."""
    solution, sd = found.solution, math.sqrt(found.optimum.evaluation.dispersion)
    scales, groups = solution.scales, solution.coordinates.groups
    roots = [
        sd * it.in_data @ own
        for it, own in zip(groups, scales.by_grouping(scales.roots), strict=True)
    ]
    # As `Scales.loadings`, but exactly 0 where a variance is.
    exact = [
        root @ (inverse @ root).T
        for root, inverse in zip(scales.roots, scales.inverses, strict=True)
    ]
    loadings = [it.in_data @ own for it, own in zip(groups, scales.by_grouping(exact), strict=True)]
    effects = tuple(
        group.part(found.u).T @ own.T for group, own in zip(groups, loadings, strict=True)
    )
    shares = _shares(roots, problem, found)
    if not isinstance(solution.factor, SparseFactor):
        both = zip(roots, shares, _probe_errors(found, roots), strict=True)
        return tuple(
            GroupVariance(root, share, None, errors) for root, share, errors in both
        ), effects
    errors = (
        sd * np.sqrt(transform_blocks(blocks, own.T, own.T).diagonal(0, 1, 2).clip(0))
        for blocks, own in zip(solution.factor.level_blocks(), loadings, strict=True)
    )
    return tuple(map(GroupVariance, roots, shares, errors)), effects


def _shares(roots: list[Floats], problem: MixedProblem, found: MixedOptimum) -> list[float | None]:
    """A grouping's variance is the mean of zᵀ Ψ z over the rows (Johnson, 2014)."""
    products, variances = problem.sums.products, []
    for root, level in zip(roots, problem.sums.levels, strict=True):
        moved = root.copy()
        moved[0] += level.origin @ root
        variances.append(float(np.vdot(moved, level.own.sum(axis=1) @ moved)) / products.weight)
    residual: float | None
    if problem.is_least_squares:
        residual = found.optimum.evaluation.dispersion * products.rows / products.weight
    else:
        residual = found.loss.latent_variance(products.response_mean)
    return [None if residual is None else one / (sum(variances) + residual) for one in variances]


def _probe_errors(found: MixedOptimum, roots: list[Floats]) -> list[Floats]:
    """The noise of the traces moves the parameters by H⁻¹ times that of the gradient."""
    from leastwise.solvers.reml.probes import ProbedFactor

    optimum, solution = found.optimum, found.solution
    factor, coordinates, scales = solution.factor, solution.coordinates, solution.scales
    assert isinstance(factor, ProbedFactor)
    both = zip(coordinates.groups, factor.trace_errors(), strict=True)
    noise = [errors[:, columns, columns] for group, errors in both for columns in group.sets]
    gradients = np.zeros((len(optimum.hessian), len(noise[0])))
    changes = np.zeros((len(optimum.hessian), sum(map(len, roots))))
    for row, (place, change) in enumerate(optimum.directions):
        if place < len(noise):
            gradients[row] = np.tensordot(noise[place], change, 2)
            moves = [np.zeros_like(one) for one in scales.roots]
            moves[place] = scales.floored[place] @ change @ scales.floored[place].T
            own = zip(coordinates.groups, scales.by_grouping(moves), strict=True)
            changes[row] = np.concatenate(
                [((it.in_data @ move) * it.in_data).sum(axis=1) for it, move in own]
            )
    steps = optimum.error_root @ optimum.error_root.T @ gradients / 2
    errors = optimum.evaluation.dispersion * np.linalg.norm(steps.T @ changes, axis=0)
    parts = np.split(errors, np.cumsum(list(map(len, roots)))[:-1])
    variances = ((root**2).sum(axis=1) for root in roots)
    return [
        np.sqrt(own + error) - np.sqrt(own) for own, error in zip(variances, parts, strict=True)
    ]


def drifts(found: MixedOptimum) -> Floats | None:
    """See `Covariance.drifts`. Along a direction K, V = φ H⁻¹ changes by φ H⁻¹ K H⁻¹, and log φ by
    −uᵀ K u / (ν φ). A smooth's weight counts as known, as in mgcv: that of a curve which is all but
    straight is hardly settled, and would leave its band no degrees of freedom."""
    optimum, solution = found.optimum, found.solution
    evaluation, scales = optimum.evaluation, solution.scales
    if math.isinf(evaluation.df):
        return None
    root, u = solution.extended(solution.root), solution.u
    changes = [
        root.T @ scales.times(one, root)
        - np.eye(root.shape[1])
        * (u @ scales.times(one, u))
        / (evaluation.df * evaluation.dispersion)
        for one in optimum.directions
    ]
    is_of_groups = [[place < len(solution.coordinates.sets)] for place, _ in optimum.directions]
    errors = np.where(is_of_groups, optimum.error_root, 0.0) if changes else optimum.error_root
    return np.asarray(np.tensordot(errors.T, np.array(changes), 1))


def statistics_of(
    found: MixedOptimum, problem: MixedProblem, saturated: float | None = None
) -> Statistics:
    """With the random effects integrated out. For least squares on ν degrees of freedom,
    −2 log L = log |H| + ν (1 + log(2π r² / ν)) − Σ log w. For another loss, the `saturated` model's
    log L takes a pass unless it is given."""
    evaluation, products, loss = found.optimum.evaluation, problem.sums.products, found.loss
    rank, value, df = found.solution.coordinates.free.shape[1], evaluation.value, evaluation.df
    statistics, count = Statistics(), rank + len(found.optimum.directions) + other_parameters(loss)
    if value is not None and problem.is_least_squares:
        value += df * (1 + math.log(2 * math.pi / df)) - products.log_weights
        statistics = Statistics.of_likelihood(-value / 2, count + 1, products.rows)
    elif value is not None and problem.rows is not None:
        value -= rank * math.log(2 * math.pi) if problem.is_reml else 0.0
        if not found.has_whole_likelihood:
            if saturated is None:
                saturated = problem.rows.sum(partial(_saturated, loss))
            value -= 2 * saturated
        statistics = Statistics.of_likelihood(-value / 2, count, products.rows)
    return replace(
        statistics,
        sigma=math.sqrt(evaluation.dispersion) if problem.is_least_squares else None,
        dispersion=evaluation.dispersion,
        theta=loss.parameter if isinstance(loss, Parametric) and loss.in_likelihood else None,
        rank=rank,
    )


def marginal_likelihood(
    found: MixedOptimum, problem: MixedProblem, fit: Fit
) -> tuple[float | None, int | None]:
    """Of a fit with smooths alone: see `Mixed.marginal_log_likelihood`."""
    given = fit.statistics.log_likelihood
    is_integrated = problem.is_least_squares or problem.has_unit_dispersion
    if fit.design.groupings or given is None or not is_integrated or found.loss.compares_rows:
        return None, None
    statistics = statistics_of(found, problem, given + found.loss_sum)
    return statistics.log_likelihood, statistics.parameters


def _saturated(loss: Loss, rows: GroupedBatch) -> float:
    return loss.saturated_log_likelihood(rows.batch, 1.0)


def smooth_tests(found: MixedOptimum, fit: Fit) -> tuple[SmoothTest, ...]:
    """A test's rank is tr(2 F − F²) over the smooth, where tr F is its edf."""
    solution, covariance = found.solution, fit.covariance
    coordinates, products = solution.coordinates, solution.equations.sums.products
    shrunk, tests = solution.root[: coordinates.penalised], []
    for one, edf in zip(coordinates.smooths, found.smooth_edfs, strict=True):
        most = one.free + one.span.stop - one.span.start
        rank = most - float(((shrunk[one.span] @ shrunk.T) ** 2).sum())
        at, outcome = 1 + one.block.columns, None
        if covariance is not None and fit.converged:
            gram = np.asarray(products.design_sums)[np.ix_(at, at)]
            df = (
                min(covariance.df, fit.census.rows - found.edf)
                if math.isfinite(covariance.df)
                else math.inf
            )
            outcome = smooth_test(fit.coef[0, at], covariance.factor[at], gram, rank, df)
        is_tested = outcome is not None and np.isfinite(outcome).all()
        figures = (max(rank, 1.0), *outcome) if outcome and is_tested else ()
        tests.append(SmoothTest(one.block.name, edf, most, *figures))
    return tuple(tests)
