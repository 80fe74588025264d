"""Gradient descent and SGD on a user's own differentiable function."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.errors import LeastwiseWarning, UsageError, counted, quoted
from leastwise.objective import Point
from leastwise.solvers.epochs import (
    Chunk,
    Walk,
    Walker,
    cross_validated_step,
    epochs_for,
    round_over,
)
from leastwise.solvers.gd import descend, is_near_minimum
from leastwise.solvers.options import GD, SGD, as_weights
from leastwise.solvers.problem import Descent, History
from leastwise.solvers.schedules import check_count

if TYPE_CHECKING:
    from leastwise.report.plots import MinimumPlots

UserObjective = Callable[[Floats, Ints | None], tuple[Any, Any]]

# Each step is a call into Python, so the budgets are modest.
_ENOUGH_STEPS = 30_000
_TRIAL_STEPS = 2_000
_MOST_EPOCHS = 500
_PROBES = 50
_NEAR = 0.01  # of a minimum, relative to the weights


@dataclass(frozen=True, eq=False)
class Minimum:
    """What `minimize` found."""

    coef: Floats
    value: float
    converged: bool
    history: History
    warnings: list[str]
    _objective: UserObjective = field(repr=False)

    @property
    def plot(self) -> MinimumPlots:
        """Pictures, as Matplotlib figures: `plot.contours()` and `plot.history()`."""
        from leastwise.report.plots import MinimumPlots

        return MinimumPlots(self)


def minimize(
    objective: UserObjective, start: Any, *, solver: GD | SGD | str, n_rows: int | None = None
) -> Minimum:
    """Minimise a function by `GD` or `SGD`, from the weights `start`.

    `objective(w, rows)` returns the value and the gradient at w: their means over the given row
    numbers, or over all rows when `rows` is None. SGD needs `n_rows`, to draw those numbers.
    """
    options = {"gd": GD(), "sgd": SGD()}.get(solver) if isinstance(solver, str) else solver
    if not isinstance(options, GD | SGD):
        raise UsageError(f"minimize cannot use the solver {quoted(solver)}.\nPass GD() or SGD().")
    weights = as_weights(start)
    if options.start is not None and not np.array_equal(options.start, weights):
        raise UsageError("the solver has a start of its own.\nGive the start to minimize alone.")
    function = partial(_evaluate, objective)
    if isinstance(options, GD):
        descent = descend(function, weights, options, unit=1.0, seed=0)
    elif n_rows is None:
        raise UsageError("SGD must know how many rows there are to draw from.\nPass n_rows.")
    else:
        check_count("n_rows", n_rows)
        descent = _by_rows(function, weights, options, int(n_rows))
    messages = descent.warnings
    if not descent.converged:
        count = counted(len(descent.trace), "iteration" if isinstance(options, GD) else "epoch")
        messages = [*messages, f"minimize did not converge in {count}.\n{descent.cure}"]
    for message in messages:
        warnings.warn(message, LeastwiseWarning, stacklevel=2)
    history, point = descent.trace.history(lambda path: path, len(weights)), descent.point
    return Minimum(point.weights, point.value, descent.converged, history, messages, objective)


def _evaluate(objective: UserObjective, weights: Floats, rows: Ints | None = None) -> Point:
    try:
        result = objective(weights.copy(), rows)
    except OverflowError:  # Python's own floats raise where NumPy's give infinity
        return Point(weights, math.inf, np.full_like(weights, np.nan))
    if not (isinstance(result, tuple | list) and len(result) == 2 and np.size(result[0]) == 1):
        raise UsageError("the objective must return a pair.\nReturn (value, gradient).")
    gradient = np.array(result[1], dtype=np.float64).ravel()
    if len(gradient) != len(weights):
        raise UsageError(
            f"start has {counted(len(weights), 'value')}, but the gradient has {len(gradient):,}.\n"
            "Give one of each for every weight."
        )
    return Point(weights, float(np.ravel(result[0])[0]), gradient)


def _by_rows(function: Callable[..., Point], start: Floats, options: SGD, rows: int) -> Descent:
    batch = options.batch

    def advance(chunk: Chunk, steps: Floats, weights: Floats, sums: Floats) -> None:
        for t, step in enumerate(steps):
            weights -= step * function(weights, chunk.order[t * batch : (t + 1) * batch]).gradient
            sums += weights
            if not np.isfinite(weights).all():
                break

    def loss_on(chosen: Ints | None) -> Callable[[Floats], float]:
        return lambda w: function(w, chosen).value if np.isfinite(w).all() else math.inf

    epochs = epochs_for(options, rows, _ENOUGH_STEPS * batch, _MOST_EPOCHS)
    walker = Walker(options, advance, Walk.starting(start), seed=0)
    if isinstance(options.step, str):
        walker.options = replace(options, step=_probed_step(function, start, rows, batch))
    if options.step == "cv":
        visited = min(epochs * rows, _TRIAL_STEPS * batch)
        step = cross_validated_step(walker, None, rows, visited, loss_on)
        walker.options = replace(options, step=step)
    each = round_over(None, np.arange(rows), options.sampling, loss_on(None))
    trace = walker.run(itertools.repeat(each, epochs), options.max_rows or epochs * rows)
    point = function(walker.walk.estimate(options.average))
    reach = _NEAR * max(1.0, float(np.linalg.norm(point.weights)))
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
