"""Newton's method, sparing of Hessians."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix import Batch
from leastwise.objective import LinearObjective, Objective, Point
from leastwise.objective.objective import EXTENSIONS
from leastwise.running.progress import progress
from leastwise.solvers.descent import Descent, Trace
from leastwise.solvers.problem import Problem
from leastwise.solvers.smooth.linesearch import backtrack

_MOST_ITERATIONS = 200
# Steps, relative to the parameters. The last one is still taken, and leaves about its square.
_TOLERANCE = 1e-7
_SMALL_TOLERANCE = 1e-11  # where passes cost nothing
_ROUGH_TOLERANCE = 1e-1
_SAMPLE_TOLERANCE = 3e-2
_NEAR = 1e-5  # will do where no step gains any more
_SAMPLE_ITERATIONS = 12
_CHEAP_PARAMETERS = 200  # of rows in memory: their Hessian is renewed at every step
_NARROW_PARAMETERS, _NARROW_DENSE = 400, 32
_SLOW = 0.4  # a Hessian is renewed when a step is more than this share of the last
_NEGLIGIBLE = 1e-14  # a promised fall, relative to the value at the start
_FAR_BELOW = 1e-6


def newton(objective: LinearObjective, problem: Problem | None = None) -> Descent:
    """θ ← θ − t H⁻¹ g.

    On many rows, the fit to a sample gives the start and a first Hessian. That is kept, with BFGS
    corrections, while steps shrink fast; a wide fit computes only one Hessian in full, at the end.
    """
    is_cheap = isinstance(objective.rows, Batch)
    is_rough = problem is not None and problem.is_rough
    if not (is_cheap or objective.warm_start is not None):
        sample = faintly_penalised_sample(objective)
        start = _start(sample, hessian=True)
        rough = _iterate(sample, start, None, _SAMPLE_TOLERANCE, _SAMPLE_ITERATIONS)
        parameters = objective.along_separating_directions(rough.point.parameters)
        if rough.converged and (point := objective.at(parameters)).value < start.value:
            renewals = 1 if _has_cheap_hessian(objective) else 0
            return newton_from(
                _within_constraints(objective),
                point,
                _TOLERANCE,
                hessian=rough.point.hessian,
                renewals=renewals,
            )
    start = _start(objective, hessian=True)
    tolerance = _ROUGH_TOLERANCE if is_rough else _SMALL_TOLERANCE if is_cheap else _TOLERANCE
    descent = _iterate(objective, start, None, tolerance, _MOST_ITERATIONS)
    # Constraints can force a start so high that every later fall is negligible beside it.
    while objective.constraints and not descent.converged:
        end = descent.point
        if not 1 < end.value < _FAR_BELOW * start.value:
            break
        start, trace = objective.at(end.parameters, hessian=True), descent.trace
        descent = _iterate(objective, start, None, tolerance, _MOST_ITERATIONS)
        trace.extend(descent.trace)
        descent.trace = trace
    return descent


def _within_constraints(objective: LinearObjective) -> Objective:
    if objective.constraints is None:
        return objective
    from leastwise.solvers.constrained.likelihood import constrained_objective

    return constrained_objective(objective)


def _start(objective: LinearObjective, hessian: bool) -> Point:
    if objective.constraints is None:
        return objective.at(objective.start, hessian)
    from leastwise.solvers.constrained.likelihood import constrained_objective

    return constrained_objective(objective).start(objective.start, hessian)


def _has_cheap_hessian(objective: LinearObjective) -> bool:
    """Whether one more, of all the rows, costs less than the passes that it saves."""
    dense = len(objective.survey.sample.x.dense_at)
    return (
        objective.loss.outputs == 1
        and objective.size <= _NARROW_PARAMETERS
        and dense <= _NARROW_DENSE
    )


def faintly_penalised_sample(objective: LinearObjective) -> LinearObjective:
    """A level may be separated in the sample alone, or absent from it."""
    survey = objective.survey
    faint = (objective.reach / survey.spread) ** 2 / (16 * len(survey.sample))
    return replace(
        objective.on(survey.sample), ridge=objective.ridge + faint, separating_directions=None
    )


def rough_newton(objective: LinearObjective, tolerance: float) -> Descent:
    """A few steps from the start, with the sample's Hessian for the first."""
    point, is_cheap = _start(objective, hessian=False), isinstance(objective.rows, Batch)
    rows = objective if is_cheap else objective.on(objective.survey.sample)
    return _iterate(objective, point, rows.hessian(point.parameters), tolerance, _SAMPLE_ITERATIONS)


def _iterate(
    objective: LinearObjective, point: Point, hessian: Floats | None, tolerance: float, most: int
) -> Descent:
    is_cheap = isinstance(objective.rows, Batch) and objective.size <= _CHEAP_PARAMETERS
    return newton_from(
        _within_constraints(objective), point, tolerance, most, hessian, most if is_cheap else 0
    )


def newton_from(
    objective: Objective,
    point: Point,
    tolerance: float,
    most: int = _MOST_ITERATIONS,
    hessian: Floats | None = None,
    renewals: int = _MOST_ITERATIONS,
) -> Descent:
    """Until an exact step is within the tolerance. `hessian` stands in if the point has none.

    It is renewed after each of the first `renewals` steps, and from then on only when need be.
    """
    trace, last_size, stalls = Trace(point.parameters), np.inf, 0
    negligible = _NEGLIGIBLE * abs(point.value)
    with progress("Newton's method") as show:
        while len(trace) < most:
            hessian = hessian if point.hessian is None else point.hessian
            if (step := objective.newton_step(point, hessian)) is None:
                break
            direction, size = step.direction, step.size
            fall = -(float(point.gradient @ direction) + step.l1_change) / 2
            # Steps that gain nothing yet do not shrink are rounding, or a run to infinity.
            is_slow = size > _SLOW * last_size
            if not fall <= negligible + step.rounding:
                stalls = 0
            elif step.is_exact and is_slow:
                stalls += 1
            if step.is_exact and (size <= tolerance or stalls >= 2):
                is_near = size <= max(tolerance, _NEAR)
                if is_near := is_near and (step.is_definite or not point.gradient.any()):
                    value = max(point.value - fall, 0.0) if point.value >= 0 else point.value - fall
                    value -= step.l1_change
                    point = Point(point.parameters + direction, value, point.gradient, hessian)
                    trace.add(point.parameters, point.value, 1.0)
                return Descent(point, is_near, trace)
            shrinkage = size / last_size if len(trace) else 1.0
            renew = len(trace) < renewals or is_slow or size * shrinkage <= tolerance
            noise = math.sqrt(step.rounding * abs(point.value))
            evaluate = partial(objective.at, hessian=renew)
            found = backtrack(evaluate, point, direction, noise=noise, extra=step.l1_change)
            if found is None:
                if step.is_exact:
                    return Descent(point, size <= _NEAR, trace)
                point = objective.at(point.parameters, hessian=True)
                continue
            is_short = is_slow and found[1] == 1 and found[0].gradient @ direction < -fall / 2
            if is_short and step.can_extend:
                found = _extend_step(objective, point, direction, found)
            if hessian is not None and not renew:
                hessian = _bfgs_update(hessian, point, found[0])
            point, last_size = found[0], size
            trace.add(point.parameters, point.value, found[1])
            show(None, f"iteration {len(trace)}, loss {point.value:.6g}")
    return Descent(point, False, trace)


def _extend_step(
    objective: Objective, start: Point, step: Floats, found: tuple[Point, float]
) -> tuple[Point, float]:
    """In an exponential tail, Newton's steps are all of one size. Take many of them at once."""
    value, length = found[0].value, 1.0
    for trial in EXTENSIONS:
        if not (lower := objective.at(start.parameters + trial * step).value) < value:
            break
        value, length = lower, trial
    return found if length == 1 else (objective.at(start.parameters + length * step, True), length)


def _bfgs_update(hessian: Floats, before: Point, after: Point) -> Floats:
    """BFGS: H + y yᵀ / yᵀs − H s sᵀ H / sᵀH s, so that H s = y for the step just taken."""
    moved, change = after.parameters - before.parameters, after.gradient - before.gradient
    expected = hessian @ moved
    if min(change @ moved, expected @ moved) <= 0:
        return hessian
    gained = np.outer(change, change / (change @ moved))
    result: Floats = hessian + gained - np.outer(expected, expected / (expected @ moved))
    return result
