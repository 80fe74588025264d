"""Gradient descent, on a linear model's objective or on any smooth function."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import DataError
from leastwise.objective import LinearObjective, Point
from leastwise.running.progress import progress
from leastwise.solvers.descent import Descent, Trace
from leastwise.solvers.divergence import StepFactor
from leastwise.solvers.options import GD
from leastwise.solvers.prepare import first_parameters, given_step_coordinates
from leastwise.solvers.problem import Problem
from leastwise.solvers.schedules import step_sizes
from leastwise.solvers.smooth.linesearch import backtrack

Function = Callable[[Floats], Point]

_PATIENCE = 50  # steps spent above the starting loss before that counts as divergence
_RESTART_SPREAD = 3.0
_NEAR = 1e-4  # of a minimum, relative to the parameters
_LARGEST_PARAMETER = 1e50
_POWER_ITERATIONS = 10


def gradient_descent(objective: LinearObjective, problem: Problem) -> Descent:
    options = problem.solver
    assert isinstance(options, GD)
    if options.step != "auto":
        objective = replace(objective, coordinates=given_step_coordinates(objective, problem))
    start = first_parameters(objective, problem, options)
    descent = descend(objective.at, start, options, objective.survey.unit, problem.seed)
    return replace(descent, coordinates=objective.coordinates)


def descend(function: Function, start: Floats, options: GD, unit: float, seed: int) -> Descent:
    """The best of the runs from `start` and from random starts. `unit` is a typical parameter."""
    random = np.random.default_rng(seed)
    spread = _RESTART_SPREAD * np.maximum(np.abs(start), unit)
    run = _with_own_steps if options.step == "auto" and not options.momentum else _with_given_steps
    best: Descent | None = None
    with progress("gradient descent") as show, np.errstate(all="ignore"):

        def report(trace: Trace) -> None:
            show(None, f"step {len(trace):,}, loss {trace.losses[-1]:.6g}")

        for attempt in range(1 + options.restarts):
            point = function(start + spread * random.normal(size=len(start)) if attempt else start)
            if math.isfinite(point.value) and np.isfinite(point.gradient).all():
                descent = run(function, point, options, unit, report)
                best = descent if best is None or descent.point.value < best.point.value else best
    if best is None:
        raise DataError("the loss or its gradient is not finite at the start.\nStart elsewhere.")
    return best


def is_near_minimum(function: Function, point: Point, reach: float) -> bool:
    """Whether the slope has turned within `reach` downhill: the gradient is then small beside the
    curvature, whatever the function's scale."""
    norm = np.linalg.norm(point.gradient)
    if not norm:
        return True
    beyond = function(point.parameters - reach / norm * point.gradient)
    return bool(beyond.gradient @ point.gradient <= 0)


def _with_own_steps(
    function: Function, point: Point, options: GD, unit: float, report: Callable[[Trace], None]
) -> Descent:
    """Barzilai–Borwein steps, cut back until the loss falls.

    With s the last move and y the change in the gradient, sᵀs / sᵀy is a long step and sᵀy / yᵀy
    a short one. The long one is taken only when the two nearly agree, which means that the
    gradient lies along one axis of the bowl; short ones bring it there.
    """
    trace, shorts = Trace(point.parameters), deque[float](maxlen=5)
    step = 0.1 * unit / float(np.linalg.norm(point.gradient) or 1.0)
    longest = 0.0
    while len(trace) < options.max_iter:
        found = backtrack(function, point, -point.gradient, step, strictly=True)
        if found is None:
            break
        moved, change = found[0].parameters - point.parameters, found[0].gradient - point.gradient
        trace.add(found[0].parameters, found[0].value, found[1], found[1] < step)
        point, step = found
        report(trace)
        if (curvature := float(moved @ change)) > 0:
            long, short = float(moved @ moved) / curvature, curvature / float(change @ change)
            shorts.append(short)
            step = long if short > 0.8 * long else min(shorts)
        else:
            step *= 2
        if np.abs(point.parameters).max() > _LARGEST_PARAMETER * unit:
            return Descent(point, False, trace, "The loss seems to have no minimum.")
        # A short step says nothing of the distance left, so judge by the longest that worked.
        longest = max(longest, found[1], step)
        if longest * np.linalg.norm(point.gradient) < options.tol * unit:
            break
    return _check_convergence(function, point, trace, options, unit)


def _with_given_steps(
    function: Function, start: Point, options: GD, unit: float, report: Callable[[Trace], None]
) -> Descent:
    """v ← momentum · v − step · g and w ← w + v, begun again with less step if that diverges."""
    sizes = _safe_step(function, start, unit) if isinstance(options.step, str) else options.step
    step_factor, first = StepFactor(), float(step_sizes(sizes, 0, 1)[0])
    attempt = partial(_attempt, function, start, options, unit, sizes, step_factor, report)
    point, trace, has_diverged = attempt()
    while has_diverged and options.backoff:
        step_factor.lower(point.value)
        point, trace, has_diverged = attempt()
    if has_diverged:
        cure = f"The step {first:.6g} made the loss diverge: take a smaller one."
        return Descent(point, False, trace, cure)
    lowered = [] if options.step == "auto" else step_factor.warnings(first, callable(sizes))
    return replace(_check_convergence(function, point, trace, options, unit), warnings=lowered)


def _attempt(
    function: Function,
    start: Point,
    options: GD,
    unit: float,
    sizes: float | Callable[[int], float],
    step_factor: StepFactor,
    report: Callable[[Trace], None],
) -> tuple[Point, Trace, bool]:
    """Where it ends, how it got there, and whether the loss diverged."""
    # Rounding alone may lift a loss that starts at its minimum.
    ceiling = start.value + 1e-9 * abs(start.value) + (1e-12 * unit) ** 2
    point, trace, above, move = start, Trace(start.parameters), 0, np.zeros_like(start.parameters)
    while len(trace) < options.max_iter:
        step = step_factor.factor * float(step_sizes(sizes, len(trace), 1)[0])
        move = options.momentum * move - step * point.gradient
        before, point = point, function(point.parameters + move)
        if not (options.backoff or abs(point.value) < _LARGEST_PARAMETER**2):
            point = before
            break
        trace.add(point.parameters, point.value, step, step_factor.factor < 1 and not len(trace))
        report(trace)
        if point.value > ceiling and point.value >= before.value:
            above += 1
        if options.backoff and (
            above >= _PATIENCE or step_factor.has_run_away(point.value, ceiling)
        ):
            break
        # At the top of a swing, momentum moves little though the slope is steep.
        length = max(
            np.linalg.norm(point.parameters - before.parameters),
            options.momentum and step * np.linalg.norm(point.gradient),
        )
        if step and length < options.tol:
            break
    if not options.backoff:
        return point, trace, point.value > ceiling or point is before
    is_lost = above >= _PATIENCE or step_factor.has_diverged(point.value, ceiling, len(trace), 0)
    return point, trace, is_lost


def _safe_step(function: Function, point: Point, unit: float) -> float:
    """1 / L, with L the greatest curvature here, by the power method on changes in the gradient."""
    direction, reach = np.random.default_rng(0).normal(size=len(point.parameters)), 1e-4 * unit
    for _ in range(_POWER_ITERATIONS):
        moved = point.parameters + reach / (np.linalg.norm(direction) or 1.0) * direction
        direction = (function(moved).gradient - point.gradient) / reach
    return 1 / float(np.linalg.norm(direction) or 1.0)


def _check_convergence(
    function: Function, point: Point, trace: Trace, options: GD, unit: float
) -> Descent:
    reach = _NEAR * max(unit, float(np.linalg.norm(point.parameters)))
    is_cut_short = len(trace) == options.max_iter
    if is_cut_short:
        cure = "Raise max_iter" if options.step == "auto" else "Raise max_iter, or use step='auto'"
    elif options.step == "auto":
        cure = "Its steps stopped lowering the loss: check that the loss is smooth, or lower tol"
    else:
        cure = "Its steps became tiny, but the gradient is not: use a larger step, or step='auto'"
    # Steps of its own choosing leave the gradient pointing across the valley, not along it.
    can_tell = not (is_cut_short and options.step == "auto")
    return Descent(point, can_tell and is_near_minimum(function, point, reach), trace, cure + ".")
