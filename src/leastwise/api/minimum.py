"""Gradient descent and SGD on a user's own differentiable function."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats, Ints
from leastwise.errors import Caveat, UsageError, announce, counted, quoted
from leastwise.objective import Point
from leastwise.solvers.options import GD, SGD, as_parameters
from leastwise.solvers.problem import History
from leastwise.solvers.schedules import check_count
from leastwise.solvers.sgd.function import descend_by_rows
from leastwise.solvers.smooth.gd import descend

if TYPE_CHECKING:
    from leastwise.api.plots import MinimumPlots

UserObjective = Callable[[Floats, Ints | None], tuple[ArrayLike, ArrayLike]]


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
        from leastwise.api.plots import MinimumPlots

        return MinimumPlots(self)


def minimize(
    objective: UserObjective, start: ArrayLike, *, solver: GD | SGD | str, n_rows: int | None = None
) -> Minimum:
    """Minimise a function by `GD` or `SGD`, from the point `start`.

    `objective(w, rows)` returns the value and the gradient at w: their means over the given row
    numbers, or over all rows when `rows` is None. SGD needs `n_rows`, to draw those numbers.
    """
    options = {"gd": GD(), "sgd": SGD()}.get(solver) if isinstance(solver, str) else solver
    if not isinstance(options, GD | SGD):
        raise UsageError(f"minimize cannot use the solver {quoted(solver)}.\nPass GD() or SGD().")
    weights = as_parameters(start)
    if options.start is not None and not np.array_equal(options.start, weights):
        raise UsageError("the solver has a start of its own.\nGive the start to minimize alone.")
    function = partial(_evaluate, objective)
    if isinstance(options, GD):
        descent = descend(function, weights, options, unit=1.0, seed=0)
    elif n_rows is None:
        raise UsageError("SGD must know how many rows there are to draw from.\nPass n_rows.")
    else:
        check_count("n_rows", n_rows)
        descent = descend_by_rows(function, weights, options, int(n_rows))
    caveats = descent.warnings
    if not descent.converged:
        count = counted(len(descent.trace), "iteration" if isinstance(options, GD) else "epoch")
        caveats = [
            *caveats,
            Caveat("not_converged", f"minimize did not converge in {count}.", descent.cure),
        ]
    announce(caveats)
    history, point = descent.trace.history(lambda path: path, len(weights)), descent.point
    warnings = list(map(str, caveats))
    return Minimum(point.parameters, point.value, descent.converged, history, warnings, objective)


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
            "Give one of each for every coefficient."
        )
    return Point(weights, float(np.ravel(result[0])[0]), gradient)
