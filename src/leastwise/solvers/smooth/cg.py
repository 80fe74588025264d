"""Conjugate gradients, for least squares and inside Newton's method. Neither forms a Hessian."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator

import numpy as np

from leastwise.arrays import Floats
from leastwise.objective import LinearObjective, Point
from leastwise.running.progress import progress
from leastwise.solvers.conjugate import conjugate_steps
from leastwise.solvers.descent import Descent, Trace
from leastwise.solvers.problem import Problem
from leastwise.solvers.smooth.hessian_free import jacobi, negligible_fall
from leastwise.solvers.smooth.linesearch import backtrack

_MOST_ITERATIONS = 20_000
_MOST_NEWTON_STEPS = 200
_MOST_INNER_ITERATIONS = 500
_WINDOW = 8
_ROUNDING = 1e-26  # of a squared gradient, beside the objective


def conjugate_gradients(objective: LinearObjective, problem: Problem) -> Descent:
    """Each step's fall is known exactly, and the last few add up to about what is still to gain."""
    start = objective.at(objective.start)
    trace, parameters, value = Trace(start.parameters), start.parameters.copy(), start.value
    falls = deque[float](maxlen=_WINDOW)
    with progress("conjugate gradients") as show:
        for step, fall in itertools.islice(
            newton_iterates(objective, start, parameters), _MOST_ITERATIONS
        ):
            value = max(value - fall, 0.0)
            falls.append(fall)
            trace.add(parameters, value, step)
            show(None, f"iteration {len(trace):,}, loss {value:.8g}")
            if sum(falls) <= negligible_fall(objective, problem, value, start.value):
                break
    return Descent(objective.at(parameters), len(trace) < _MOST_ITERATIONS, trace)


def newton_cg(objective: LinearObjective, problem: Problem) -> Descent:
    """Each Newton step is refined only until another iteration adds little to its gain (Nash)."""
    point = start = objective.at(objective.start)
    trace = Trace(start.parameters)
    with progress("Newton-CG") as show:
        while len(trace) < _MOST_NEWTON_STEPS:
            direction, gain, count = np.zeros_like(point.parameters), 0.0, 0
            inner = itertools.islice(
                newton_iterates(objective, point, direction), _MOST_INNER_ITERATIONS
            )
            for count, (_, fall) in enumerate(inner, start=1):
                gain += fall
                if count * fall <= (0.5 if problem.is_rough else 0.05) * gain:
                    break
            if not count:  # no curvature to go by
                direction = -point.gradient * objective.survey.unit
                gain = float(-point.gradient @ direction)
            is_last = gain <= negligible_fall(objective, problem, point.value, start.value)
            found = backtrack(objective.at, point, direction)
            if found is not None:
                point = found[0]
                trace.add(point.parameters, point.value, found[1])
                show(None, f"iteration {len(trace)}, loss {point.value:.8g}")
            if is_last or found is None:
                return Descent(point, is_last, trace)
    return Descent(point, False, trace)


def newton_iterates(
    objective: LinearObjective, point: Point, x: Floats
) -> Iterator[tuple[float, float]]:
    """Add Newton's step to `x`, bit by bit. Yields each bit's length, and the fall it brings."""
    product = objective.hessian_product(point.parameters)
    scale = jacobi(objective, point.parameters)
    noise = _ROUNDING * abs(point.value)
    for length, fall in conjugate_steps(product, scale.__mul__, -point.gradient, x, noise):
        yield float(length), float(fall)
