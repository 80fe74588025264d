"""The route of every solver but the direct one: pose the problem, then describe the solution."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.fitting.robust import with_sandwich
from leastwise.inference.covariance import Covariance
from leastwise.inference.sandwich import Bread
from leastwise.inference.statistics import Statistics
from leastwise.losses import Loss, Squared
from leastwise.matrix import Batch
from leastwise.results import Fit, Settings
from leastwise.results.prediction import scores
from leastwise.running.stream import Stream
from leastwise.solvers import Problem, Solution, solve


def fit_iteratively(
    data: Dataset, loss: Loss, solver: Any, settings: Settings, resume: dict[str, Any] | None = None
) -> Fit:
    """`resume` is where an earlier SGD fit stopped."""
    design, batches = data.design, data.kept_batches()
    problem = Problem(
        batches,
        loss,
        design.names,
        design.intercept,
        settings.alpha,
        settings.l1_ratio,
        settings.standardize,
        settings.seed,
        one_pass=data.single_pass is not None,
        resume=resume,
    )
    solution = solve(problem, solver)
    statistics = _statistics(solution, problem, settings)
    fit = Fit(
        design=design,
        settings=settings,
        loss=loss,
        solver=solution.solver,
        coef=solution.coef,
        census=data.census,
        statistics=statistics,
        digits=solution.digits,
        converged=solution.converged,
        iterations=solution.iterations,
        warnings=tuple(solution.warnings),
        spreads=solution.spreads,
        state=solution.state,
        history=solution.history,
    )
    return _with_covariance(fit, solution, batches)


def _statistics(solution: Solution, problem: Problem, settings: Settings) -> Statistics:
    loss, total, null = problem.loss, solution.loss_sum, solution.null_loss_sum
    rank = None
    if solution.whitener is not None:
        rank = int(np.isfinite(solution.coef[:, 0 if problem.intercept else 1 :]).sum())
    if total is None:
        return Statistics()
    if isinstance(loss, Squared) and loss.outputs == 1 and null is not None:
        has_logs = settings.weights is not None and rank is not None
        return Statistics.of_squares(
            2 * (null - total),
            2 * total,
            rows=solution.rows,
            rank=rank,
            intercept=problem.intercept,
            log_weights=problem.batches.sum(_log_weights) if has_logs else 0.0,
        )
    if not loss.is_likelihood:
        return Statistics(rank=rank)
    if rank is None:
        return Statistics(log_likelihood=-total)
    return Statistics.of_likelihood(-total, rank, solution.rows)


def _with_covariance(fit: Fit, solution: Solution, batches: Stream[Batch]) -> Fit:
    whitener, stats, settings = solution.whitener, fit.statistics, fit.settings
    if whitener is None or stats.rank is None or solution.rows <= stats.rank:
        if settings.is_robust:
            note = "this fit has no standard errors, so cov and cluster had no effect."
            return replace(fit, warnings=(*fit.warnings, note))
        return fit
    unknown = None if solution.separated is None else solution.separated.ravel()
    if stats.sigma is None:
        classical = Covariance(whitener, math.inf, unknown=unknown)
    else:
        classical = Covariance(stats.sigma * whitener, solution.rows - stats.rank)
    fit = replace(fit, covariance=classical)
    if not settings.is_robust and (fit.loss.is_likelihood or stats.sigma is not None):
        return fit
    # The inverse Hessian is a covariance only under a likelihood; other losses need the sandwich.
    if not settings.is_robust:
        fit = replace(fit, settings=replace(settings, cov="hc0"))
    bread = Bread(whitener, np.zeros(fit.coef.shape[1]), partial(_derivatives, fit))
    return replace(with_sandwich(fit, batches, bread, slopes=None), settings=settings)


def _derivatives(fit: Fit, batch: Batch) -> tuple[Floats, Floats | float]:
    values = scores(fit, batch.x)
    slopes = fit.loss.derivative(batch.y, values)
    if values.ndim > 1:
        return slopes, math.nan
    return slopes[:, None], fit.loss.second_derivative(batch.y, values)


def _log_weights(batch: Batch) -> float:
    return 0.0 if batch.weights is None else float(np.log(batch.weights).sum())
