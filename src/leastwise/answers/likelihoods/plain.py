"""The likelihoods of fits with no random effects or smooths, where some coefficients are held."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.answers.likelihoods.restricted import Restricted, along, shortest_step
from leastwise.answers.refits import Refits
from leastwise.answers.wald import covariance_of
from leastwise.arrays import Floats
from leastwise.fitting.plan import Request
from leastwise.fitting.route import make_problem
from leastwise.losses import Loss
from leastwise.losses.parametric import is_estimated
from leastwise.matrix import Batch
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import LinearObjective, Point, Survey
from leastwise.objective.objective import Step
from leastwise.results import Fit
from leastwise.running.stream import Stream
from leastwise.solvers.absorbing.likelihood import fit_likelihood
from leastwise.solvers.absorbing.panel import Panel
from leastwise.solvers.checks.rank import check_rank
from leastwise.solvers.descent import Descent
from leastwise.solvers.iterative.loss_parameter import with_parameter
from leastwise.solvers.iterative.minimise import minimise
from leastwise.solvers.prepare import objective_of
from leastwise.solvers.smooth.newton import newton_from

_TOLERANCE = 1e-6  # of Newton's last step; the deviance is then right to about its square
_LEAST_CURVATURE = 1e-10  # lent to a direction in which the rows are separated
_NEGLIGIBLE_FALL = 1e-7  # in the deviance


class QuadraticLikelihood:
    """Least squares needs no rows: at b + F u, its deviance is higher by σ² ‖u‖²."""

    def __init__(self, fit: Fit) -> None:
        self._factor, self._variance = covariance_of(fit).factor, fit.statistics.dispersion or 0.0
        self.optimum = Restricted(np.nan_to_num(fit.coef.ravel()), 0.0)

    def restricted(self, rows: Floats, values: Floats, near: Restricted) -> Restricted:
        step = shortest_step(rows @ self._factor, values - rows @ self.optimum.coef)
        rise = self._variance * float(step @ step)
        return Restricted(self.optimum.coef + self._factor @ step, rise)

    def unit(self, row: Floats) -> float:
        return float(np.linalg.norm(row @ self._factor))


class SmoothLikelihood:
    """Newton's method on the fit's own objective. A theta is estimated anew each time."""

    def __init__(self, refits: Refits) -> None:
        request = Request(refits.fit.settings, refits.fit.loss, "newton")
        problem = make_problem(refits.with_levels(), request)
        whole = objective_of(problem, Survey.of(problem.batches, problem.loss, True))
        objective, problem, _ = check_rank(whole, problem)
        start = np.nan_to_num(refits.fit.coef)
        if objective.basis is None and objective.separating_directions is None:
            objective = replace(objective, warm_start=start)
        objective, descent = minimise(objective, problem)
        parameters = descent.parameters_in(objective)
        # Under a restriction, a level that was separated may no longer be.
        self._objective = objective = replace(objective, separating_directions=None)
        point, units = objective.at(parameters, hessian=True), np.eye(objective.size)
        assert point.hessian is not None
        self._root = inverse_root(_with_least_curvature(point.hessian))[0]
        self._to_coef = objective.in_data_units(units).reshape(objective.size, -1).T
        self._least = _deviance(objective, point)
        self.optimum = Restricted(self._to_coef @ parameters, 0.0, parameters)

    def restricted(self, rows: Floats, values: Floats, near: Restricted) -> Restricted:
        assert near.parameters is not None
        held, objective = rows @ self._to_coef, self._objective
        step = shortest_step(held @ self._root, values - held @ near.parameters)
        start = near.parameters + self._root @ step
        run = partial(_minimise_within, np.linalg.qr(held.T).Q)
        objective = replace(objective, warm_start=objective.coefficients(start))
        if is_estimated(objective.loss):
            objective = with_parameter(objective, run, objective.size, _TOLERANCE)[0]
        descent = run(objective)
        parameters, rise = descent.point.parameters, math.nan
        if descent.converged:
            rise = max(_deviance(objective, descent.point) - self._least, 0.0)
        return Restricted(self._to_coef @ parameters, rise, parameters)

    def unit(self, row: Floats) -> float:
        return float(np.linalg.norm(row @ self._to_coef)) * self._objective.survey.unit


def _with_least_curvature(hessian: Floats) -> Floats:
    least = _LEAST_CURVATURE * float(np.abs(hessian.diagonal()).max())
    return hessian + least * np.eye(len(hessian))


def _deviance(objective: LinearObjective, point: Point) -> float:
    """Up to a constant."""
    total = objective.weight * point.value
    if is_estimated(objective.loss):
        total -= objective.sum(partial(_saturated, objective.loss))
    return 2 * total


def _saturated(loss: Loss, batch: Batch) -> float:
    """The part of the log-likelihood that depends on theta alone."""
    return loss.saturated_log_likelihood(batch, 1.0)


def _minimise_within(held: Floats, objective: LinearObjective) -> Descent:
    """Where some rows are separated the parameters never settle, and it is enough that the
    deviance does."""
    within = _Within(objective, held)
    descent = newton_from(within, within.at(objective.start, hessian=True), _TOLERANCE)
    if not descent.converged:
        point = within.at(descent.point.parameters, hessian=True)
        fall = (
            -objective.weight * point.gradient @ within.newton_step(point, point.hessian).direction
        )
        descent.converged = bool(fall < _NEGLIGIBLE_FALL)
    return descent


@dataclass(frozen=True, eq=False)
class _Within:
    """An objective that is never moved along the orthonormal columns of `held`."""

    objective: LinearObjective
    held: Floats

    def at(self, parameters: Floats, hessian: bool = False) -> Point:
        point = self.objective.at(parameters, hessian)
        return replace(point, gradient=self._free(point.gradient))

    def newton_step(self, point: Point, hessian: Floats | None) -> Step:
        assert hessian is not None
        pinned = np.abs(hessian.diagonal()).max() * self.held @ self.held.T
        curvature = self._free(self._free(hessian).T) + pinned
        step = self.objective.newton_step(point, _with_least_curvature(curvature))
        return replace(step, direction=self._free(step.direction))

    def _free(self, values: Floats) -> Floats:
        return np.asarray(values - self.held @ (self.held.T @ values))


class AbsorbedLikelihood:
    """A refit in which what is held goes into the offset, and the rest are the columns."""

    def __init__(self, refits: Refits) -> None:
        self._fit, data = refits.fit, refits.with_levels()
        self._rows: Stream[Batch] = data.kept_batches()
        self._counts = [labels.counts for labels in data.design.absorbed_labels]
        self._count = data.census.rows
        self._kept = 1 + np.flatnonzero(np.isfinite(self._fit.coef[0, 1:]))
        self._factor = covariance_of(self._fit).factor
        coef = np.nan_to_num(self._fit.coef.ravel())
        self._least = self._refit(coef, np.eye(len(coef))[:, self._kept])[1]
        self.optimum = Restricted(coef, 0.0)

    def restricted(self, rows: Floats, values: Floats, near: Restricted) -> Restricted:
        factor = np.zeros((len(near.coef), len(self._kept)))
        factor[self._kept] = np.linalg.qr(self._factor[self._kept].T).R.T
        start = near.coef + factor @ shortest_step(rows @ factor, values - rows @ near.coef)
        free = np.linalg.qr((rows @ factor).T, mode="complete").Q[:, len(rows) :]
        coef, deviance = self._refit(start, factor @ free)
        return Restricted(coef, max(deviance - self._least, 0.0))

    def unit(self, row: Floats) -> float:
        return float(np.linalg.norm(row @ self._factor))

    def _refit(self, start: Floats, directions: Floats) -> tuple[Floats, float]:
        """The best coefficients that those directions lead to, and their deviance."""
        loss, width = self._fit.loss, directions.shape[1]
        rows = self._rows.map(partial(along, start, directions))
        panel = Panel.of(rows, self._counts, self._count, width, loss)
        estimate = fit_likelihood(panel, loss, [str(j) for j in range(width)])[0]
        assert estimate.loss_sum is not None
        assert estimate.rows is not None
        total = estimate.loss_sum if estimate.converged else math.nan
        if is_estimated(loss):
            total -= estimate.rows.sum(partial(_saturated, estimate.loss))
        return start + directions @ np.nan_to_num(estimate.coef[0, 1:]), 2 * total
