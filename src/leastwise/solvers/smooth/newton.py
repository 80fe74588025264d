"""Newton's method, sparing of Hessians."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix import Batch
from leastwise.objective import Objective, Point
from leastwise.running.progress import progress
from leastwise.solvers.problem import Descent, Problem, Trace
from leastwise.solvers.smooth.linesearch import backtrack
from leastwise.summaries.cholesky import inverse_root

_MOST_ITERATIONS = 200
# Steps, relative to the weights. The last one is still taken, and leaves about its square.
_TOLERANCE = 1e-7
_SMALL_TOLERANCE = 1e-11  # where passes cost nothing
_ROUGH_TOLERANCE = 1e-1
_SAMPLE_TOLERANCE = 3e-2
_SAMPLE_ITERATIONS = 12
_CHEAP_WEIGHTS = 200  # of rows in memory: their Hessian is renewed at every step
_SLOW = 0.4  # a Hessian is renewed when a step is more than this share of the last
_NEGLIGIBLE = 1e-14  # a promised fall, relative to the value at the start


def newton(objective: Objective, problem: Problem | None = None) -> Descent:
    """θ ← θ − t H⁻¹ g.

    On many rows, the fit to a sample gives the start and a first Hessian. That is kept, with BFGS
    corrections, while steps shrink fast; most fits compute only one Hessian in full, at the end.
    """
    survey = objective.survey
    is_cheap = isinstance(objective.rows, Batch)
    is_rough = problem is not None and problem.is_rough
    if not (is_cheap or objective.warm_start is not None):
        # A faint ridge, since a level may be separated in the sample alone, or absent from it.
        faint = objective.reach**2 / (16 * len(survey.sample))
        sample = replace(objective.on(survey.sample), ridge=objective.ridge + faint, aside=None)
        start = sample.at(sample.start, hessian=True)
        rough = _iterate(sample, start, None, _SAMPLE_TOLERANCE, _SAMPLE_ITERATIONS)
        weights = objective.moved_aside(rough.point.weights)
        if rough.converged and (point := objective.at(weights)).value < start.value:
            return _iterate(objective, point, rough.point.hessian, _TOLERANCE, _MOST_ITERATIONS)
    start = objective.at(objective.start, hessian=True)
    tolerance = _ROUGH_TOLERANCE if is_rough else _SMALL_TOLERANCE if is_cheap else _TOLERANCE
    return _iterate(objective, start, None, tolerance, _MOST_ITERATIONS)


def rough_newton(objective: Objective, tolerance: float) -> Descent:
    """A few steps from the start, with the sample's Hessian for the first."""
    point, is_cheap = objective.at(objective.start), isinstance(objective.rows, Batch)
    rows = objective if is_cheap else objective.on(objective.survey.sample)
    hessian = rows.at(point.weights, hessian=True).hessian
    return _iterate(objective, point, hessian, tolerance, _SAMPLE_ITERATIONS)


def _iterate(
    objective: Objective, point: Point, hessian: Floats | None, tolerance: float, most: int
) -> Descent:
    trace, last_size = Trace(point.weights), np.inf
    negligible = _NEGLIGIBLE * abs(point.value)
    is_cheap = isinstance(objective.rows, Batch) and objective.size <= _CHEAP_WEIGHTS
    stalls = 0
    with progress("Newton's method") as show:
        while len(trace) < most:
            is_exact = point.hessian is not None
            hessian = point.hessian if is_exact else hessian
            assert hessian is not None
            root, is_definite = inverse_root(hessian)
            if not (is_definite or objective.loss.can_separate):
                # Where a user's loss is flat, lean towards the gradient.
                damping = np.linalg.norm(point.gradient) / objective.survey.unit
                root, _ = inverse_root(hessian + damping * np.eye(len(hessian)))
            step = -(root @ (point.gradient @ root))
            size, fall = objective.relative_size(step, point.weights), -point.gradient @ step / 2
            # What the weights' last digits are worth, which counts where a response is far from 0.
            rounding = np.abs(hessian.diagonal()) @ np.spacing(point.weights) ** 2
            # Steps that gain nothing yet do not shrink are rounding, or a run to infinity.
            is_slow = size > _SLOW * last_size
            stalls = stalls + (is_exact and is_slow) if fall <= negligible + rounding else 0
            if is_exact and (size <= tolerance or stalls >= 2):
                is_near = size <= max(tolerance, 1e-5) and (is_definite or not point.gradient.any())
                if is_near:
                    value = point.value - float(fall)
                    value = max(value, 0.0) if point.value >= 0 else value
                    point = Point(point.weights + step, value, point.gradient, hessian)
                    trace.add(point.weights, point.value, 1.0)
                return Descent(point, is_near, trace)
            shrinkage = size / last_size if len(trace) else 1.0
            renew = is_cheap or is_slow or size * shrinkage <= tolerance
            noise = math.sqrt(rounding * abs(point.value))
            found = backtrack(partial(objective.at, hessian=renew), point, step, noise=noise)
            if found is None:
                if is_exact:
                    return Descent(point, size <= 1e-5, trace)
                point = objective.at(point.weights, hessian=True)
                continue
            if is_slow and found[1] == 1 and found[0].gradient @ step < -0.5 * fall:
                found = _extended(objective, point, step, found)
            if not renew:
                hessian = _corrected(hessian, point, found[0])
            point, last_size = found[0], size
            trace.add(point.weights, point.value, found[1])
            show(None, f"iteration {len(trace)}, loss {point.value:.6g}")
    return Descent(point, False, trace)


def _extended(
    objective: Objective, start: Point, step: Floats, found: tuple[Point, float]
) -> tuple[Point, float]:
    """In an exponential tail, Newton's steps are all of one size. Take many of them at once."""
    value, length = found[0].value, 1.0
    for trial in (4.0, 16.0, 48.0):
        if not (lower := objective.at(start.weights + trial * step).value) < value:
            break
        value, length = lower, trial
    return found if length == 1 else (objective.at(start.weights + length * step, True), length)


def _corrected(hessian: Floats, before: Point, after: Point) -> Floats:
    """BFGS: H + y yᵀ / yᵀs − H s sᵀ H / sᵀH s, so that H s = y for the step just taken."""
    moved, change = after.weights - before.weights, after.gradient - before.gradient
    expected = hessian @ moved
    if min(change @ moved, expected @ moved) <= 0:
        return hessian
    gained = np.outer(change, change / (change @ moved))
    result: Floats = hessian + gained - np.outer(expected, expected / (expected @ moved))
    return result
