"""A start for a location b and a scale σ, found where the loss is convex: in b / σ and 1 / σ.

In b and log σ, the way to a small scale is a curved valley, and Newton's steps along it are short.
See Olsen (1978), "Note on the uniqueness of the maximum likelihood estimator for the Tobit model".
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.location_scale import LocationScale
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import LinearObjective, Point
from leastwise.solvers.smooth.linesearch import backtrack
from leastwise.solvers.smooth.newton import faintly_penalised_sample

_MOST_STEPS = 60
_NEGLIGIBLE_FALL = 1e-7  # of the mean loss
_MOST_SHRINKAGE = 20.0  # of log σ; a perfect fit would go on until all is rounding


def with_convex_start(objective: LinearObjective) -> LinearObjective:
    """From the sample, if that is better for all the rows. The last parameter is log σ."""
    is_unguided = objective.warm_start is None and objective.constraints is None
    if not (is_unguided and isinstance(objective.loss, LocationScale)):
        return objective
    rows = objective if objective.survey.is_whole else faintly_penalised_sample(objective)
    point = first = rows.at(rows.start, hessian=True)
    for _ in range(_MOST_STEPS):
        parameters = _step(rows, point)
        if parameters is None or first.parameters[-1] - parameters[-1] > _MOST_SHRINKAGE:
            break
        point = rows.at(parameters, hessian=True)
    started = replace(objective, warm_start=objective.coefficients(point.parameters))
    return started if started.at(started.start).value < first.value else objective


def _step(objective: LinearObjective, point: Point) -> Floats | None:
    """Newton's, in γ = τ (b − b₀) and τ = σ₀ / σ, from the point (b₀, log σ₀). None at the end."""
    assert point.hessian is not None
    gradient, hessian = point.gradient.copy(), point.hessian.copy()
    hessian[-1, :-1] = hessian[:-1, -1] = -hessian[-1, :-1] - gradient[:-1]
    hessian[-1, -1] += gradient[-1]
    gradient[-1] *= -1
    root = inverse_root(hessian)[0]
    direction = -(root @ (gradient @ root))
    if not -(gradient @ direction) > _NEGLIGIBLE_FALL:
        return None
    here = Point(np.append(np.zeros(len(gradient) - 1), 1.0), point.value, gradient, None)
    length = 0.9 / max(-direction[-1], 0.9)  # so that τ stays above 0
    found = backtrack(partial(_at, objective, point.parameters), here, direction, length)
    return None if found is None else _usual(point.parameters, found[0].parameters)


def _at(objective: LinearObjective, origin: Floats, convex: Floats) -> Point:
    point, moves, precision = objective.at(_usual(origin, convex)), convex[:-1], convex[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        in_precision = -(point.gradient[:-1] @ moves) / precision - point.gradient[-1]
        gradient = np.append(point.gradient[:-1], in_precision) / precision
    return Point(convex, point.value, gradient, None)


def _usual(origin: Floats, convex: Floats) -> Floats:
    return np.asarray(origin + np.append(convex[:-1] / convex[-1], -math.log(convex[-1])))
