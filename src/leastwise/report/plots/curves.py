"""The fit along one input: the data with their curve, and an input's effect."""

from __future__ import annotations

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from leastwise.arrays import Floats
from leastwise.links import LOG
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import GREY, Key, Style
from leastwise.report.plots.inputs import commonest_levels, even_grid, vary_row
from leastwise.report.plots.subject import Subject
from leastwise.results import outcomes
from leastwise.sources import Kind

_GRID = 240
_MOST_LEVELS = 28
_PARTIAL_RESIDUALS_LABEL = "rows, other inputs allowed for"


def curve(subject: Subject, ax: Axes | None = None) -> Figure:
    inputs, rows = subject.inputs, subject.rows
    name, axes = inputs.numbers[0], canvas.axes_for(ax)
    title, key = "The data and the fitted curve", Key()
    if not inputs.categories:
        key = _draw_curves(axes, subject, subject.typical_row, even_grid(rows[name], _GRID))
        if subject.outcomes:
            _draw_rugs(axes, rows[name].to_numpy(), subject.observed)
        else:
            key += subject.scatter(axes, rows[name].to_numpy(), subject.observed)
    else:
        category = rows[inputs.categories[0]]
        levels = commonest_levels(category, len(canvas.COLOURS)).sort()
        if len(levels) < category.n_unique():
            title = f"The data and curves of the {len(levels)} commonest levels"
        for group, level in enumerate(levels):
            own = category.eq_missing(levels.slice(group, 1)).to_numpy()
            x, row = rows[name].filter(own), vary_row(subject.typical_row, levels.slice(group, 1))
            line = _draw_curves(axes, subject, row, even_grid(x, _GRID), group)[0][0]
            y = subject.observed[own]
            marks = canvas.dots(axes, x.to_numpy(), y, group=group, among=rows.height)
            key.append(((line, marks), inputs.format_level(category.name, level)))
    if subject.fit.loss.gives_probabilities or subject.response.has_residuals:
        _keep_in_view(axes, subject.observed)
    return _finish(axes, subject, title, name, key)


def effect(subject: Subject, name: str, ax: Axes | None = None) -> Figure:
    """Rows are drawn as partial residuals: the curve's height there plus the row's own error."""
    column = subject.rows[name]
    if name in subject.inputs.categories:
        return _effect_by_level(subject, column, ax)
    axes = canvas.axes_for(ax)
    key = _draw_curves(axes, subject, subject.typical_row, even_grid(column, _GRID))
    if subject.response.has_residuals:
        key += subject.scatter(
            axes, column.to_numpy(), _partial_residuals(subject, column), _PARTIAL_RESIDUALS_LABEL
        )
    else:
        rug: Style = {"marker": "|", "markersize": 7, "markeredgewidth": 0.8, "color": GREY}
        canvas.dots(axes, column.to_numpy(), np.full(len(column), -0.035), among=len(column), **rug)
    return _finish(axes, subject, f"The effect of {name}", name, key)


def on_axis(axis: Axis, subject: Subject, name: str) -> None:
    """Dates count days from 1970, as Matplotlib's do."""
    if subject.fit.design.kind(name) is Kind.DATE:
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _finish(axes: Axes, subject: Subject, title: str, name: str, key: Key) -> Figure:
    on_axis(axes.xaxis, subject, name)
    if subject.fit.loss.gives_probabilities:
        axes.set_ylim(-0.07, 1.07)
    title += canvas.class_count_note(len(subject.outcomes))
    return canvas.finish(axes, title, name, subject.predicted_name, key)


def _keep_in_view(axes: Axes, values: Floats) -> None:
    """A curve that runs wild between the rows must not squash them flat."""
    if room := float(np.ptp(values)) / 2:
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, values.min() - room), min(high, values.max() + room))


def _prediction_lines(
    subject: Subject, rows: pl.DataFrame
) -> list[tuple[str, Floats, Floats | None]]:
    """For each line to draw: its name, its values, and the two ends of their intervals."""
    scores, band = subject.inputs.predict(rows), subject.inputs.band(rows)
    table = outcomes.values(subject.fit, scores.reshape(rows.height, -1))
    return [
        (label, table[:, place], None if band is None else band[place])
        for place, label in enumerate(subject.outcomes[: len(canvas.COLOURS)] or ["fit"])
    ]


def _draw_curves(
    axes: Axes, subject: Subject, row: pl.DataFrame, grid: pl.Series, group: int | None = None
) -> Key:
    x, lines = grid.to_numpy(), _prediction_lines(subject, vary_row(row, grid))
    key, bands = Key(), Key()
    for place, (label, values, ends) in enumerate(lines, group or 0):
        colour = canvas.INK if group is None and len(lines) == 1 else canvas.colour(place)
        key.append((axes.plot(x, values, color=colour, linewidth=2, zorder=3)[0], label))
        if ends is not None:
            band = axes.fill_between(x, *ends, color=colour, alpha=0.18, linewidth=0, zorder=2.5)
            bands.append((band, "95% confidence"))
    return key + bands[:1]


def _draw_rugs(axes: Axes, x: Floats, classes: Floats) -> None:
    """The rows of each class, in its colour, along the bottom."""
    for place in range(len(canvas.COLOURS)):
        own = x[classes == place]
        height = np.full(len(own), -0.015 * (1 + place % 3))
        canvas.dots(axes, own, height, group=place, among=len(x))


def _partial_residuals(subject: Subject, column: pl.Series) -> Floats:
    held = subject.inputs.predict(vary_row(subject.typical_row, column))
    loss, observed, fitted = subject.fit.loss, subject["observed"], subject["fitted"]
    if held.ndim == 1 and loss.mean_link == LOG:  # effects multiply
        return np.asarray(loss.mean(held - subject["score"]) * observed)
    return subject.fit.units.value(loss.mean(held) + (observed - fitted))


def _effect_by_level(subject: Subject, column: pl.Series, ax: Axes | None) -> Figure:
    levels = commonest_levels(column, _MOST_LEVELS).sort()
    lines = _prediction_lines(subject, vary_row(subject.typical_row, levels))
    if column.dtype in (pl.String, pl.Categorical):  # others have an order of their own
        levels = levels.gather(np.argsort(-lines[-1][1], kind="stable"))
        lines = _prediction_lines(subject, vary_row(subject.typical_row, levels))
    axes, key, places = (
        canvas.axes_for(ax, canvas.height_for(len(levels))),
        Key(),
        np.arange(len(levels)),
    )
    bars = Key()
    for group, (label, values, ends) in enumerate(lines):
        colour = canvas.INK if len(lines) == 1 else canvas.colour(group)
        own = places + 0.6 * (group - (len(lines) - 1) / 2) / len(lines)  # so no bars overlap
        marks = canvas.dots(
            axes, values, own, group=group, among=0, alpha=1, zorder=4, color=colour
        )
        key.append((marks, label))
        if ends is not None:
            bar = axes.hlines(own, *ends, color=colour, linewidth=1.6, zorder=3)
            bars.append((bar, "95% confidence"))
    key += bars[:1]
    if subject.response.has_residuals:
        place_of = {level: place for place, level in enumerate(levels)}
        at = np.array([place_of.get(level, np.nan) for level in column], dtype=float)
        at += np.random.default_rng(0).uniform(-0.25, 0.25, len(at))
        key += subject.scatter(
            axes, _partial_residuals(subject, column), at, _PARTIAL_RESIDUALS_LABEL
        )
    canvas.name_rows(axes, [subject.inputs.format_level(column.name, level) for level in levels])
    cut = f": {len(levels)} commonest levels" if len(levels) < column.n_unique() else ""
    title = f"The effect of {column.name}{cut}{canvas.class_count_note(len(subject.outcomes))}"
    return canvas.finish(axes, title, subject.predicted_name, column.name, key)
