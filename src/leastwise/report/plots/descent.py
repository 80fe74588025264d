"""How solvers got where they did: their paths in weight space, and their loss by iteration."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from leastwise.arrays import Floats, Ints
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import Key, Style
from leastwise.results import Fit
from leastwise.solvers import History

_GRID = 61
_CONTOUR_LEVELS = 13
_MOST_MARKED = 80

# Maps points × weights shown to the loss at each point.
Surface = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Run:
    label: str
    losses: Floats
    path: Floats  # the start and each iterate; or, where they are unknown, the end alone
    is_stochastic: bool
    lowered: Ints  # the iterations at which the step size was lowered

    @classmethod
    def of_fit(cls, fit: Fit) -> Run:
        return cls.of(fit.solver, fit.estimates, fit.history)

    @classmethod
    def of(cls, solver: str, coef: Floats, history: History | None) -> Run:
        path = coef[None, :]
        if history is not None and history.coef is not None:
            # Restarts, or the mean that SGD returns, may end elsewhere than the last iterate.
            path = np.vstack([history.coef, coef])
        losses = np.zeros(0) if history is None else history.loss
        label = solver.upper() if solver in ("gd", "sgd") else solver
        lowered = np.flatnonzero(history.lowered if history else [])
        return cls(label, losses, np.nan_to_num(path), solver == "sgd", lowered)


def weights_to_show(runs: Sequence[Run], intercept: bool) -> list[int]:
    """The two weights that move most or, with no path, are largest; slopes where there are two."""
    path = max((run.path for run in runs), key=len)
    distances = np.ptp(path, axis=0) if len(path) > 1 else np.abs(path[0])
    if intercept:
        distances[0] = -1.0
    return sorted(np.argsort(-distances, kind="stable")[:2].tolist())


def contours(
    surface: Surface,
    runs: Sequence[Run],
    shown: list[int],
    names: list[str],
    ax: Axes | None = None,
) -> Figure:
    """Over the two weights `shown`; for one weight, the loss as a curve."""
    axes, paths = canvas.axes_for(ax), [run.path[:, shown] for run in runs]
    grids = _grids(paths)
    if len(shown) == 1:
        axes.plot(grids[0], surface(grids[0][:, None]), color=canvas.GREY, linewidth=1.5)
        paths = [np.column_stack([path, surface(path)]) for path in paths]
    else:
        across, up = np.meshgrid(*grids)
        heights = surface(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
        _draw_contours(axes, across, up, np.ma.masked_invalid(heights))
    key = Key()
    for group, (run, path) in enumerate(zip(runs, paths, strict=True)):
        key.append((_draw_path(axes, path[:, 0], path[:, 1], group), run.label))
    style: Style = {"linestyle": "", "markeredgecolor": canvas.INK, "markerfacecolor": "white"}
    if starts := [path[0] for path in paths if len(path) > 1]:
        key.append((axes.plot(*np.transpose(starts), marker="s", ms=7, **style)[0], "start"))
    ends = np.transpose([path[-1] for path in paths])
    key.append((axes.plot(*ends, marker="*", ms=12, **style)[0], "end"))
    title = "The loss and the path down it" if starts else "The loss around the fit"
    if (count := runs[0].path.shape[1]) > len(shown):
        title += f", in {len(shown)} of {count:,} coefficients"
    return canvas.finish(axes, title, names[0], [*names, "loss"][1], key)


def history(runs: Sequence[Run], ax: Axes | None = None) -> Figure:
    axes, key = canvas.axes_for(ax), Key()
    for group, run in enumerate(runs):
        iterations = np.arange(1.0, len(run.losses) + 1)
        key.append((_draw_path(axes, iterations, run.losses, group), run.label))
    marks = [(j + 1, run.losses[j]) for run in runs for j in run.lowered[:_MOST_MARKED]]
    if marks:
        triangles = axes.plot(*np.transpose(marks), "v", color=canvas.INK, ms=6)[0]
        key.append((triangles, "step lowered"))
    losses = np.concatenate([run.losses for run in runs])
    if losses.min() > 0 and losses.max() > 10 * losses.min():
        canvas.logarithmic(axes.yaxis)
    if max(len(run.losses) for run in runs) > 50:
        canvas.logarithmic(axes.xaxis)
    else:
        canvas.whole_numbers(axes.xaxis)
    unit = "iteration (for SGD, epoch)" if any(run.is_stochastic for run in runs) else "iteration"
    return canvas.finish(axes, "The loss at each iteration", unit, "loss", key)


def _grids(paths: list[Floats]) -> list[Floats]:
    """Wide enough for every path, and for as much again on the far side of its end."""
    points, end = np.concatenate(paths), paths[0][-1]
    low, high = points.min(axis=0), points.max(axis=0)
    size = np.where(high > low, high - low, np.where(end == 0, 2.0, 2 * np.abs(end)))
    low, high = np.minimum(low, end - 0.3 * size), np.maximum(high, end + 0.3 * size)
    count = _GRID if len(end) == 2 else 4 * _GRID
    return list(np.linspace(low - 0.1 * size, high + 0.1 * size, count).T)


def _draw_contours(axes: Axes, across: Floats, up: Floats, heights: Floats) -> None:
    lowest, highest = heights.min(), heights.max()
    if highest > lowest:
        # Levels that crowd towards the bottom, where the paths spend most of their steps.
        levels = lowest + (highest - lowest) * np.linspace(0, 1, _CONTOUR_LEVELS) ** 3
        greys = np.linspace(0.82, 1.0, _CONTOUR_LEVELS - 1)[:, None] ** [1.15, 1.0, 0.85]
        axes.contourf(across, up, heights, levels, colors=greys)
        style: Style = {"colors": "#9AA5B1", "linewidths": 0.6, "linestyles": "solid"}
        axes.contour(across, up, heights, levels[1:-1], **style)
    axes.grid(False)


def _draw_path(axes: Axes, x: Floats, y: Floats, group: int) -> Line2D:
    marked = np.arange(len(x))
    if len(x) > _MOST_MARKED:
        marked = np.unique(np.geomspace(1, len(x), _MOST_MARKED).astype(np.intp) - 1)
    marker = canvas.MARKERS[group % len(canvas.MARKERS)]
    style: Style = {"color": canvas.colour(group), "linewidth": 1.4, "markersize": 3.5}
    return axes.plot(x, y, marker=marker, markevery=marked.tolist(), **style)[0]
