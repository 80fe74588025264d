"""SGD on a user's own function of some rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.objective import Point
from leastwise.solvers.descent import Descent
from leastwise.solvers.options import SGD
from leastwise.solvers.sgd.epochs import (
    Visit,
    Walk,
    Walker,
    cross_validated_step,
    epochs_for,
    round_over,
)
from leastwise.solvers.smooth.gd import is_near_minimum

# Each step is a call into Python, so the budgets are modest.
_ENOUGH_STEPS = 30_000
_TRIAL_STEPS = 2_000
_PROBES = 50
_NEAR = 0.01  # of a minimum, relative to the parameters


def descend_by_rows(
    function: Callable[..., Point], start: Floats, options: SGD, rows: int
) -> Descent:
    batch = options.batch

    def advance(chunk: Visit, steps: Floats, walk: Walk) -> None:
        parameters = walk.parameters
        for t, step in enumerate(steps):
            gradient = function(parameters, chunk.order[t * batch : (t + 1) * batch]).gradient
            walk.velocity = options.momentum * walk.velocity - step * gradient
            parameters += walk.velocity
            walk.recent += parameters
            if not np.isfinite(parameters).all():
                break

    def loss_on(chosen: Ints | None) -> Callable[[Floats], float]:
        return lambda w: function(w, chosen).value if np.isfinite(w).all() else math.inf

    epochs = epochs_for(options, rows, _ENOUGH_STEPS * batch)
    walker = Walker(options, advance, Walk.at_start(start), seed=0)
    if isinstance(options.step, str):
        walker.options = replace(
            options, step=(1 - options.momentum) * _probed_step(function, start, rows, batch)
        )
    if options.step == "cv":
        visited = min(epochs * rows, _TRIAL_STEPS * batch)
        step = cross_validated_step(walker, None, rows, visited, loss_on)
        walker.options = replace(options, step=step)
    each = round_over(None, np.arange(rows), options.sampling, loss_on(None))
    trace = walker.run(itertools.repeat(each, epochs), options.max_rows or epochs * rows)
    point = function(walker.walk.estimate(options.average))
    reach = _NEAR * max(1.0, float(np.linalg.norm(point.parameters)))
    return Descent(
        point,
        is_near_minimum(function, point, reach),
        trace,
        "Give it more epochs, or another step.",
        [] if isinstance(options.step, str) else walker.warnings(),
    )


def _probed_step(function: Callable[..., Point], start: Floats, rows: int, batch: int) -> float:
    """1 / (4 L), with L the curvature of some batches along their own gradients, E L² / E L."""
    random, reach = np.random.default_rng(0), 1e-4 * max(1.0, float(np.linalg.norm(start)))
    curvatures = np.zeros(_PROBES)
    for probe in range(_PROBES):
        chosen = random.choice(rows, min(batch, rows), replace=False)
        gradient = function(start, chosen).gradient
        if 0 < (norm := np.linalg.norm(gradient)) < math.inf:
            moved = function(start - reach / norm * gradient, chosen).gradient
            curvatures[probe] = np.linalg.norm(moved - gradient) / reach
    curvatures = curvatures[np.isfinite(curvatures)]
    return float(curvatures.sum() / (4 * curvatures @ curvatures)) if curvatures.any() else 0.01
