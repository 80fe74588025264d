"""The fit along one input: the data with their curve, and an input's effect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from leastwise.arrays import Floats, Mask
from leastwise.errors import UsageError, quoted
from leastwise.links import LOG
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import GREY, Key, Style
from leastwise.report.plots.inputs import commonest_levels, even_grid, vary_row
from leastwise.report.plots.subject import Subject
from leastwise.results import outcomes
from leastwise.sources import Kind

_GRID = 240
_MOST_LEVELS = 28
_MOST_HELD = 6  # inputs named in a caption
_QUANTILES = (0.1, 0.5, 0.9)
_PARTIAL_RESIDUALS_LABEL = "rows, other inputs allowed for"


class _Group(NamedTuple):
    cell: pl.Series  # the one value that the input has in this group's curve
    is_own: Mask  # the rows that are drawn with it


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
        groups = _groups(subject, inputs.categories[0])
        if len(groups) < rows[inputs.categories[0]].n_unique():
            title = f"The data and curves of the {len(groups)} commonest levels"
        for place, (cell, is_own) in enumerate(groups):
            x, row = rows[name].filter(is_own), vary_row(subject.typical_row, cell)
            line = _draw_curves(axes, subject, row, even_grid(x, _GRID), place)[0][0]
            y = subject.observed[is_own]
            marks = canvas.dots(axes, x.to_numpy(), y, group=place, among=rows.height)
            key.append(((line, marks), inputs.format_level(cell.name, cell[0])))
    if subject.fit.loss.gives_probabilities or subject.response.has_residuals:
        _keep_in_view(axes, subject.observed)
    return _finish(axes, subject, title, name, key)


def effect(subject: Subject, name: str, ax: Axes | None = None, by: str | None = None) -> Figure:
    """Rows are drawn as partial residuals: the curve's height there plus the row's own error."""
    subject, column = subject.of_groups(*filter(None, (name, by))), subject.rows[name]
    if by == name:
        raise UsageError(f"{quoted(name)} is on the axis already.\nName another input as by.")
    if by is not None and subject.outcomes:
        raise UsageError(
            "this picture has a curve for each class, and no room for more.\n"
            "Leave out by, and draw it once for the rows of each group."
        )
    groups = [] if by is None else _groups(subject, by)
    caption = _caption(subject, name, by, len(groups))
    if name in subject.inputs.categories:
        return _effect_by_level(subject, column, groups, caption, ax)
    axes, key, band = canvas.axes_for(ax), Key(), Key()
    for place, (cell, is_own) in enumerate(groups):
        row, grid = vary_row(subject.typical_row, cell), even_grid(column.filter(is_own), _GRID)
        (line, _), *band = _draw_curves(axes, subject, row, grid, place)
        key.append((line, subject.inputs.format_value(cell)))
    key += band
    if not groups:
        key = _draw_curves(axes, subject, subject.typical_row, even_grid(column, _GRID))
    if subject.response.has_residuals:
        y = _partial_residuals(subject, column, groups)
        key += _scatter(axes, subject, column.to_numpy(), y, groups)
    else:
        rug: Style = {"marker": "|", "markersize": 7, "markeredgewidth": 0.8, "color": GREY}
        canvas.dots(axes, column.to_numpy(), np.full(len(column), -0.035), among=len(column), **rug)
    return _finish(axes, subject, f"The effect of {name}", name, key, caption)


def _groups(subject: Subject, name: str) -> list[_Group]:
    """The commonest levels of a category. A number of many values is taken at three quantiles,
    and each row goes with the nearest."""
    column = subject.rows[name]
    if name in subject.inputs.categories or column.n_unique() <= len(canvas.COLOURS):
        levels = commonest_levels(column, len(canvas.COLOURS)).sort()
        cells = [levels.slice(place, 1) for place in range(len(levels))]
        return [_Group(cell, column.eq_missing(cell).to_numpy()) for cell in cells]
    usual = subject.typical_rows[name].to_numpy()
    values = np.unique(np.quantile(usual, _QUANTILES, method="nearest"))
    nearest = np.abs(column.to_numpy()[:, None] - values).argmin(axis=1)
    return [_Group(pl.Series(name, [one]), nearest == place) for place, one in enumerate(values)]


def _caption(subject: Subject, name: str, by: str | None, groups: int) -> list[str]:
    """Where the other inputs are held, the strongest first."""
    inputs, phrases = subject.inputs, []
    if by in inputs.categories and groups < subject.rows[by].n_unique():
        phrases.append(f"The {groups} commonest levels of {by}.")
    ranked = subject.strongest_inputs if len(inputs.names) > _MOST_HELD else []
    held = [one for one in dict.fromkeys([*ranked, *inputs.names]) if one not in (name, by)]
    values = [inputs.format_value(subject.typical_row[one]) for one in held[:_MOST_HELD]]
    if len(held) > _MOST_HELD:
        values.append(f"and {len(held) - _MOST_HELD:,} more at a median or commonest level")
    if values:
        phrases += ["Held at", *(f"{one}," for one in values[:-1]), f"{values[-1]}."]
    if subject.whole and len(subject.whole.fit.design.groupings) > len(inputs.fit.design.groupings):
        others = "Other random" if inputs.fit.design.groupings else "Random"
        phrases.append(f"{others} effects are 0, as in a typical group.")
    return phrases


def _scatter(axes: Axes, subject: Subject, x: Floats, y: Floats, groups: list[_Group]) -> Key:
    if not groups:
        return subject.scatter(axes, x, y, _PARTIAL_RESIDUALS_LABEL)
    marks = [
        canvas.dots(axes, x[is_own], y[is_own], group=place, among=len(x))
        for place, (_, is_own) in enumerate(groups)
    ]
    return [(marks[0], _PARTIAL_RESIDUALS_LABEL)]


def on_axis(axis: Axis, subject: Subject, name: str) -> None:
    """Dates count days from 1970, as Matplotlib's do."""
    if subject.fit.design.kind(name) is Kind.DATE:
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _finish(
    axes: Axes, subject: Subject, title: str, name: str, key: Key, caption: Sequence[str] = ()
) -> Figure:
    on_axis(axes.xaxis, subject, name)
    if subject.fit.loss.gives_probabilities:
        axes.set_ylim(-0.07, 1.07)
    title += canvas.class_count_note(len(subject.outcomes))
    return canvas.finish(axes, title, name, subject.predicted_name, key, caption)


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


def _partial_residuals(subject: Subject, column: pl.Series, groups: list[_Group]) -> Floats:
    held = subject.inputs.predict(vary_row(subject.typical_row, column))
    for cell, is_own in groups:
        row = vary_row(subject.typical_row, cell)
        held[is_own] = subject.inputs.predict(vary_row(row, column.filter(is_own)))
    loss, observed, fitted = subject.fit.loss, subject["observed"], subject["fitted"]
    if held.ndim == 1 and loss.mean_link == LOG:  # effects multiply
        return np.asarray(loss.mean(held - subject["score"]) * observed)
    return subject.fit.units.value(loss.mean(held) + (observed - fitted))


def _effect_by_level(
    subject: Subject, column: pl.Series, groups: list[_Group], caption: list[str], ax: Axes | None
) -> Figure:
    levels = commonest_levels(column, _MOST_LEVELS).sort()
    lines = _prediction_lines(subject, vary_row(subject.typical_row, levels))
    if column.dtype in (pl.String, pl.Categorical):  # others have an order of their own
        levels = levels.gather(np.argsort(-lines[-1][1], kind="stable"))
        lines = _prediction_lines(subject, vary_row(subject.typical_row, levels))
    if groups:
        lines = []
        for cell, _ in groups:
            rows = vary_row(vary_row(subject.typical_row, cell), levels)
            [(_, values, ends)] = _prediction_lines(subject, rows)
            lines.append((subject.inputs.format_value(cell), values, ends))
    axes, places = canvas.axes_for(ax, canvas.height_for(len(levels))), np.arange(len(levels))
    key, bars = Key(), Key()
    shifts = 0.6 * (np.arange(len(lines)) - (len(lines) - 1) / 2) / len(lines)  # no bars overlap
    for group, (label, values, ends) in enumerate(lines):
        colour = canvas.INK if len(lines) == 1 else canvas.colour(group)
        own = places + shifts[group]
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
        at += np.random.default_rng(0).uniform(-0.25, 0.25, len(at)) / len(lines)
        for shift, (_, is_own) in zip(shifts, groups, strict=False):
            at[is_own] += shift
        key += _scatter(axes, subject, _partial_residuals(subject, column, groups), at, groups)
    canvas.name_rows(axes, [subject.inputs.format_level(column.name, level) for level in levels])
    cut = f": {len(levels)} commonest levels" if len(levels) < column.n_unique() else ""
    title = f"The effect of {column.name}{cut}{canvas.class_count_note(len(subject.outcomes))}"
    return canvas.finish(axes, title, subject.predicted_name, column.name, key, caption)
