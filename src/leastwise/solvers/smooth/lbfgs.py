"""Limited-memory BFGS, which needs only the loss's first derivative."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.objective import LinearObjective
from leastwise.running.progress import progress
from leastwise.solvers.descent import Descent, Trace
from leastwise.solvers.problem import Problem
from leastwise.solvers.smooth.hessian_free import jacobi, negligible_fall
from leastwise.solvers.smooth.linesearch import backtrack

_MOST_ITERATIONS = 10_000
_RESCALE_EVERY = 20
_LEAST_FALL = 1e-13  # a promised fall, beside the first value, that rounding may well hide


def lbfgs(objective: LinearObjective, problem: Problem) -> Descent:
    """θ ← θ − t B g, where B stands for H⁻¹ and is made from the last few steps."""
    point = start = objective.at(objective.start)
    trace = Trace(start.parameters)
    memory = int(np.clip(tuning.BATCH_CELLS // max(objective.size, 1), 5, 30))
    pairs = deque[tuple[Floats, Floats, float]](maxlen=memory)
    falls = deque[float](maxlen=3)
    with progress("L-BFGS") as show:
        while len(trace) < _MOST_ITERATIONS:
            if len(trace) % _RESCALE_EVERY == 0:
                diagonal = jacobi(objective, point.parameters)
            direction = _direction(point.gradient, pairs, diagonal)
            falls.append(float(-point.gradient @ direction) / 2)
            if sum(falls) <= negligible_fall(objective, problem, point.value, start.value):
                return Descent(point, True, trace)
            found = backtrack(objective.at, point, direction)
            if found is None:
                return Descent(point, falls[-1] <= _LEAST_FALL * abs(start.value), trace)
            moved = found[0].parameters - point.parameters
            change = found[0].gradient - point.gradient
            if (curvature := float(moved @ change)) > 1e-10 * falls[-1]:
                pairs.append((moved, change, curvature))
            else:  # the loss is straight here, so be bolder
                pairs.clear()
                diagonal = diagonal * (4 * found[1])
            point = found[0]
            trace.add(point.parameters, point.value, found[1])
            show(None, f"iteration {len(trace):,}, loss {point.value:.8g}")
    return Descent(point, False, trace)


def _direction(
    gradient: Floats, pairs: Sequence[tuple[Floats, Floats, float]], diagonal: Floats
) -> Floats:
    """−B g, where B is a multiple of `diagonal` corrected so that B y = s for each pair in turn."""
    direction, shares = -gradient, []
    for moved, change, curvature in reversed(pairs):
        shares.append(moved @ direction / curvature)
        direction -= shares[-1] * change
    direction *= diagonal
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / (change @ (diagonal * change))
    for moved, change, curvature in pairs:
        direction += (shares.pop() - change @ direction / curvature) * moved
    return direction
