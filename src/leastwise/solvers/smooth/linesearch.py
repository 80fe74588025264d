"""How far to go along a direction."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from leastwise.arrays import Floats
from leastwise.objective import Point

_ENOUGH = 1e-4  # of the fall that the slope promises
_MOST_TRIALS = 60
VALUE_NOISE = 1e-11


def backtrack(
    evaluate: Callable[[Floats], Point],
    point: Point,
    direction: Floats,
    step: float = 1.0,
    strictly: bool = False,
    noise: float = 0.0,
    extra: float = 0.0,
) -> tuple[Point, float] | None:
    """The first step, from `step` down, with f(θ + t d) ≤ f(θ) + c t gᵀd (Armijo); or None.

    Near a minimum, values differ by less than their rounding while gradients are still good.
    So unless `strictly`, a step also passes if the mean of the slopes at its ends shows a fall.
    `noise` is what the caller knows of that rounding, beyond the usual. `extra` is what the whole
    direction adds to a convex term that the points leave out, which is then taken as its chord.
    """
    slope = float(point.gradient @ direction) + extra
    if not slope < 0:
        return None
    for _ in range(_MOST_TRIALS):
        parameters = point.parameters + step * direction
        if np.array_equal(parameters, point.parameters):
            break
        trial = evaluate(parameters)
        rise = trial.value - point.value + step * extra
        if not (math.isfinite(rise) and np.isfinite(trial.gradient).all()):
            step /= 100
            continue
        if abs(rise) <= VALUE_NOISE * abs(point.value) + noise and not (strictly and rise > 0):
            rise = step * (slope + float(trial.gradient @ direction) + extra) / 2
        if rise <= _ENOUGH * step * slope:
            return trial, step
        # To the bottom of the parabola through what is known, within reason.
        step *= min(max(-step * slope / (2 * (rise - step * slope)), 0.1), 0.5)
    return None
