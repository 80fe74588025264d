"""The fit over two inputs: a classifier's boundary, and a regression's plane."""

from __future__ import annotations

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.arrays import Floats
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import Key
from leastwise.report.plots.curves import on_axis
from leastwise.report.plots.inputs import even_grid
from leastwise.report.plots.subject import Subject

_MOST_STEMS = 100


def boundary(subject: Subject, ax: Axes | None = None) -> Figure:
    across, up, scores = _over_grid(subject, 120)
    names, rows, axes = subject.inputs.numbers, subject.rows, canvas.axes_for(ax)
    loss = subject.fit.loss
    if loss.has_named_scores:  # they are not one for each class
        table = loss.probabilities(scores).reshape(*across.shape, -1)
    else:
        first = np.full(across.shape, loss.even_score)
        table = np.dstack([first, scores.reshape(*across.shape, -1)])
    key, observed = Key(), subject.observed
    for place in np.unique(observed).astype(int).tolist():
        # A class's lead over the best of the rest is smooth enough to contour; a label is not.
        lead = table[..., place] - np.delete(table, place, axis=2).max(axis=2)
        if (most := np.nanmax(lead)) > 0:
            axes.contourf(across, up, lead, [0, most], colors=[canvas.colour(place)], alpha=0.13)
            if np.nanmin(lead) < 0:
                axes.contour(across, up, lead, [0], colors=canvas.INK, linewidths=1.2, zorder=3)
        own = rows.filter(observed == place).select(names).to_numpy().T
        marks = canvas.dots(axes, *own, group=place, among=len(observed) // 2, clip_on=False)
        key.append((marks, subject.class_names[place]))
    axes.grid(False)
    for axis, name in zip((axes.xaxis, axes.yaxis), names, strict=True):
        on_axis(axis, subject, name)
    title = "The classes and the boundary between them"
    return canvas.finish(axes, title, names[0], names[1], key[: 2 * len(canvas.COLOURS)])


def plane(subject: Subject, ax: Axes | None = None) -> Figure:
    across, up, scores = _over_grid(subject, 13)
    values = subject.fit.mean(scores).reshape(across.shape)
    names, axes = subject.inputs.numbers, canvas.axes_3d_for(ax)
    x, y = subject.rows.select(names).to_numpy().T
    observed, fitted = subject.observed, subject.fitted
    above = observed >= fitted
    if len(x) <= _MOST_STEMS:
        ends = ((x, x), (y, y), (observed, fitted))
        stems = (np.column_stack([*pair, np.full(len(x), np.nan)]).ravel() for pair in ends)
        axes.plot(*stems, color=canvas.GREY, linewidth=0.6, zorder=1)
    lower, upper = (
        canvas.dots(axes, x[own], y[own], observed[own], group=group, among=len(x), zorder=order)
        for own, group, order in ((~above, 1, 2), (above, 0, 4))
    )
    style = {"color": "#AEB8C2", "edgecolor": canvas.GREY, "linewidth": 0.4, "alpha": 0.45}
    axes.plot_surface(across, up, values, shade=False, zorder=3, **style)
    # From the low corner, and a little aside, the plane is seen neither edge on nor face on.
    rise = np.nanmean(values[:, -1] - values[:, 0]), np.nanmean(values[-1] - values[0])
    facing = np.degrees(np.arctan2(-rise[1], -rise[0])) + 45
    axes.set_box_aspect((4, 4, 2.7), zoom=1.08)
    axes.view_init(18, facing // 90 * 90 + np.clip(facing % 90, 25, 65))
    for axis, name in zip((axes.xaxis, axes.yaxis), names, strict=True):
        on_axis(axis, subject, name)
    key: Key = [(upper, "rows above the fit"), (lower, "rows below it")]
    title = "The data and the fitted surface"
    return canvas.finish_3d(axes, title, [*names, subject.fit.outcome_name], key)


def _over_grid(subject: Subject, count: int) -> tuple[Floats, Floats, Floats]:
    names, rows = subject.inputs.numbers, subject.rows
    across, up = np.meshgrid(*(even_grid(rows[name], count).to_numpy() for name in names))
    grid = pl.DataFrame({names[0]: across.ravel(), names[1]: up.ravel()})
    return across, up, subject.inputs.predict(grid)
