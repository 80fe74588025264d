"""Gradient descent and SGD on a user's own differentiable function."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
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
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from leastwise.report.plots.descent import Run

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
        return MinimumPlots(self)


@dataclass(frozen=True, eq=False)
class MinimumPlots:
    """Pictures of a minimisation. `others` are more results of `minimize`; a dict names them."""

    _minimum: Minimum

    def contours(
        self,
        *,
        terms: Sequence[str] | None = None,
        others: Sequence[Minimum] | Mapping[str, Minimum] = (),
        ax: Axes | None = None,
    ) -> Figure:
        """The function that was minimised over two `terms`, named w0, w1, ..., and the path."""
        from leastwise.api.runs import places_of
        from leastwise.report.plots import descent

        coef, runs = self._minimum.coef, self._runs(others)
        if any(run.path.shape[1] != len(coef) for run in runs):
            raise UsageError(
                "the results have different numbers of coefficients.\n"
                "Compare them with plot.history."
            )
        names = [f"w{place}" for place in range(len(coef))]
        shown = places_of(terms, names, descent.weights_to_show(runs, intercept=False))

        def surface(points: Floats) -> Floats:
            weights = np.tile(coef, (len(points), 1))
            weights[:, shown] = points
            return np.array([self._value(one) for one in weights])

        return descent.contours(surface, runs, shown, [names[place] for place in shown], ax)

    def history(
        self, *, others: Sequence[Minimum] | Mapping[str, Minimum] = (), ax: Axes | None = None
    ) -> Figure:
        """The function's value after each iteration."""
        from leastwise.report.plots import descent

        return descent.history(self._runs(others), ax)

    def _value(self, weights: Floats) -> float:
        """NaN where the picture reaches beyond the function's domain."""
        with np.errstate(all="ignore"), contextlib.suppress(ArithmeticError, ValueError):
            return float(np.ravel(self._minimum._objective(weights, None)[0])[0])
        return np.nan

    def _runs(self, others: object) -> list[Run]:
        from leastwise.api.runs import by_label, named_runs
        from leastwise.report.plots.descent import Run

        results = by_label(others, Minimum, "Minimum")
        return named_runs(self._minimum, results, lambda one: Run.of("run", one.coef, one.history))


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
