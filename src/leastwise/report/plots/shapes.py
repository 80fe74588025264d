"""Every curve and pair of a model, on one scale."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from leastwise.arrays import Floats
from leastwise.errors import UsageError, counted, listed, quoted
from leastwise.report.learned import score_title
from leastwise.report.plots import canvas, panels
from leastwise.report.plots.canvas import BLUE, GREY, INK, RED, Key
from leastwise.report.plots.curves import on_axis
from leastwise.report.plots.panels import Draw
from leastwise.report.plots.shape_values import Panel, Ruler, Shape, Shapes, has_curve_by_level
from leastwise.report.plots.subject import Subject

_MOST_PANELS, _MOST_LEVELS, _MOST_RUG_ROWS = 36, 14, 300
_HEIGHT = 3.5
_STRIP = 0.07  # of the axes' height, for the rows
_DIVERGING = LinearSegmentedColormap.from_list("", ["#003E63", BLUE, "#F4F1EC", RED, "#7A3300"])
_BAND = "95% confidence"


def shapes(subject: Subject, term: str | None = None, ax: Axes | None = None) -> Figure:
    found = Shapes(subject.fit, subject.examination.typical)
    chosen, notes = (found.named(term), []) if term is not None else telling_panels(found)
    if not chosen:
        raise UsageError(
            f"this model has no shape to draw. {' '.join(notes)}\nUse plot.coefficients."
        )
    drawn = [found.shape(one) for one in chosen]
    if ax is not None and len(drawn) > 1:
        raise UsageError(
            f"ax holds one shape, and there are {len(drawn)}: {listed(it.title for it in drawn)}.\n"
            f"Name one, as in term={quoted(drawn[0].title.replace(' × ', ':'))}, or leave out ax."
        )
    if ax is None and len(drawn) == 1 and len(drawn[0].rulers) == 2:
        drawn = [_layer(drawn[0], place) for place in range(len(drawn[0].layers))][:_MOST_PANELS]
    draws = pictures(subject, drawn, is_small=len(drawn) > 1)
    if len(draws) == 1:
        return draws[0](ax)
    but = " but the map" if any(one.is_map for one in drawn) else ""
    caption = [f"All{but} are on one scale, and measured from the mean of the rows fitted.", *notes]
    title = "What each input adds" + (", the most important first" if chosen[1:] else "")
    return panels.side_by_side(title, draws, caption)


def telling_panels(found: Shapes) -> tuple[list[Panel], list[str]]:
    """Those to draw, and sentences on the others."""
    telling = [one for one in found.panels if one.importance.any()]
    chosen, notes = list(filter(found.can_draw, telling)), []
    if len(chosen) < len(telling):
        notes.append("Words, and terms of three inputs or more, are not drawn.")
    if idle := len(found.panels) - len(telling):
        notes.append(
            f"Left out, for adding nothing: {counted(idle, 'input or pair', 'inputs or pairs')}."
        )
    first, later = chosen[:_MOST_PANELS], list(filter(found.was_learned, chosen[_MOST_PANELS:]))
    if len(first) + len(later) < len(chosen):
        also = ", and every later curve and pair" if later else ""
        notes.append(f"These are the first {_MOST_PANELS} of {len(chosen):,}{also}.")
    return first + later, notes


def pictures(subject: Subject, drawn: list[Shape], is_small: bool = False) -> list[Draw]:
    """A pair shows the class that it moves most. Bands widen the scale only a little."""
    drawn = [_layer(one, _strongest(one)) if one.rulers[1:] else one for one in drawn]
    alike = [one for one in drawn if not one.is_map]
    values = np.concatenate([[0.0], *(it.ravel() for one in alike for it in _extents(one, 0.0))])
    ends = np.concatenate([values, *(it.ravel() for one in alike for it in _extents(one, 1.0))])
    low, high = np.nanmin(values), np.nanmax(values)
    room = (high - low) or 1.0
    low, high = max(np.nanmin(ends), low - room / 4), min(np.nanmax(ends), high + room / 4)
    limits = float(low - room / 25), float(high + room / 25)
    drawing = _Drawing(subject, limits, float(np.nanmax(np.abs(values))) or 1.0, is_small)
    return [partial(drawing.draw, one) for one in drawn]


def _extents(shape: Shape, reach: float) -> list[Floats]:
    margins = 0.0 if shape.margins is None else reach * shape.margins
    found = [shape.values - margins, shape.values + margins]
    found += [] if shape.at_gap is None else [shape.at_gap]
    return [one[np.isfinite(one)] for one in found]


def _strongest(shape: Shape) -> int:
    return int(np.nansum(shape.values**2, axis=(1, 2)).argmax())


def _layer(shape: Shape, place: int) -> Shape:
    if len(shape.layers) == 1:
        return shape
    title = f"{shape.title}, for {shape.layers[place]}"
    margins = None if shape.margins is None else shape.margins[[place]]
    return replace(shape, title=title, layers=[""], values=shape.values[[place]], margins=margins)


@dataclass(frozen=True, eq=False)
class _Drawing:
    subject: Subject
    limits: tuple[float, float]
    largest: float  # of the values, whatever their signs
    is_small: bool

    def draw(self, shape: Shape, ax: Axes | None) -> Figure:
        axes, rulers = canvas.axes_for(ax, _HEIGHT), shape.rulers
        if len(rulers) == 2 and not has_curve_by_level(rulers):
            return self._surface(axes, shape)
        return (self._levels if rulers[0].is_category else self._curves)(axes, shape)

    @property
    def _measure(self) -> str:
        return f"added to {score_title(self.subject.fit)}"

    def _curves(self, axes: Axes, shape: Shape) -> Figure:
        along, *by = shape.rulers
        names = self._names(by[0]) if by else shape.layers[: len(canvas.COLOURS)]
        x, key, bands = along.points.to_numpy(), Key(), Key()
        table = shape.values.reshape(-1, len(x))
        axes.axhline(0, color=GREY, linewidth=0.8)
        for place, (name, values) in enumerate(zip(names, table, strict=False)):
            colour, marker = canvas.colour(place), "" if along.is_continuous else "o"
            [line] = axes.plot(x, values, color=colour, lw=2, marker=marker, ms=3.5, zorder=3)
            key += [(line, name)] if len(names) > 1 else []
            if shape.margins is not None:
                margins = shape.margins.reshape(table.shape)[place]
                ends = values - margins, values + margins
                alpha = 0.2 if len(names) < 4 else 0.1
                bands.append((axes.fill_between(x, *ends, color=colour, alpha=alpha, lw=0), _BAND))
            if shape.at_gap is not None:
                level = axes.axhline(shape.at_gap[place, 0], color=colour, lw=1.2, linestyle=":")
                key += [] if place else [(level, "where missing")]
        low, high = self.limits
        axes.set_ylim(low - (high - low) * _STRIP / (1 - _STRIP), high)
        _draw_rows(axes, along)
        self._mark(axes.xaxis, along)
        title = shape.title + canvas.class_count_note(len(shape.layers))
        key += [] if self.is_small else bands[:1]
        return canvas.finish(axes, title, along.variable.name, self._measure, key, _cuts(shape))

    def _levels(self, axes: Axes, shape: Shape) -> Figure:
        """Of many, those furthest from 0. Text is in order of its values."""
        [ruler], table = shape.rulers, shape.values[: len(canvas.COLOURS), 0]
        sizes = np.nan_to_num(np.abs(table)).max(axis=0)
        shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS])
        if not ruler.points.dtype.is_numeric() and ruler.points.dtype != pl.Enum:
            shown = shown[np.argsort(-table[-1, shown], kind="stable")]
        axes.axvline(0, color=GREY, linewidth=0.8)
        key, bars = Key(), Key()
        for place, values in enumerate(table[:, shown]):
            at = np.arange(len(shown)) + 0.6 * (place - (len(table) - 1) / 2) / len(table)
            marks = canvas.dots(axes, values, at, group=place, among=0, alpha=1, zorder=3)
            key += [(marks, shape.layers[place])] if len(table) > 1 else []
            if shape.margins is not None:
                margins = shape.margins[place, 0, shown]
                ends = values - margins, values + margins
                bars.append((axes.hlines(at, *ends, canvas.colour(place), linewidth=1.6), _BAND))
        axes.set_xlim(self.limits)
        canvas.name_rows(axes, self._names(replace(ruler, points=ruler.points.gather(shown))))
        caption = [f"The {len(shown)} levels furthest from 0."] if len(shown) < len(ruler) else []
        title = shape.title + canvas.class_count_note(len(shape.layers))
        key += [] if self.is_small else bars[:1]
        return canvas.finish(axes, title, self._measure, "", key, caption)

    def _surface(self, axes: Axes, shape: Shape) -> Figure:
        (across, up), values = shape.rulers, np.ma.masked_invalid(shape.values[0])
        x, y = (
            np.arange(len(it)) if it.is_category else it.points.to_numpy() for it in shape.rulers
        )
        end = self.largest
        if shape.is_map and values.count():  # a few dear cells would leave the rest pale
            end = float(np.quantile(np.abs(values.compressed()), 0.995)) or end
        mesh = axes.pcolormesh(x, y, values, cmap=_DIVERGING, vmin=-end, vmax=end, rasterized=True)
        axes.grid(False)
        if shape.is_map and across.is_continuous and up.is_continuous and np.abs(y).max() <= 90:
            axes.set_aspect(1 / math.cos(math.radians(np.median(y))), adjustable="datalim")
        is_smooth = across.is_continuous and not (shape.has_cells or shape.is_map)
        if is_smooth and values.count() and np.ptp(values.compressed()):
            lines = axes.contour(x, y, values, 5, colors=INK, linewidths=0.6, alpha=0.7)
        else:
            lines = None
        self._mark(axes.xaxis, across)
        self._mark(axes.yaxis, up)
        if lines is not None:
            axes.clabel(lines, fontsize=7, fmt="%g", inline_spacing=2)
        canvas.colour_bar(axes, mesh, self._measure)
        caption = ["With both curves added in,", "on its own scale."] if shape.is_map else []
        caption += ["White has no rows."] if values.count() < values.size else []
        names = [one.variable.name for one in shape.rulers]
        return canvas.finish(axes, shape.title, names[0], names[1], None, caption + _cuts(shape))

    def _names(self, ruler: Ruler) -> list[str]:
        variable, inputs = ruler.variable, self.subject.inputs
        if variable.part is None and variable.period is None:
            names = [inputs.format_level(variable.input, point) for point in ruler.points]
        else:
            names = [variable.ticks.get(point, f"{point:g}") for point in ruler.points]
        return (
            [canvas.shorten(name, panels.NAME_ROOM) for name in names] if self.is_small else names
        )

    def _mark(self, axis: Axis, ruler: Ruler) -> None:
        variable, axes = ruler.variable, axis.axes
        assert isinstance(axes, Axes)
        if ruler.is_category and axis is axes.yaxis:
            canvas.name_rows(axes, self._names(ruler))
        elif ruler.is_category:
            canvas.name_columns(axes, self._names(ruler))
        elif variable.ticks:
            low, high = axis.get_view_interval()
            ticks = [tick for tick in variable.ticks if low <= tick <= high]
            ticks = ticks[:: 2 if len(ticks) > 7 else 1]
            axis.set_ticks(ticks, [variable.ticks[tick] for tick in ticks])
        elif ruler.is_log:
            canvas.logarithmic(axis)
        else:
            if not ruler.is_continuous and (ruler.points % 1 == 0).all():
                canvas.whole_numbers(axis)
            if variable.name == variable.input:
                on_axis(axis, self.subject, variable.input)


def _cuts(shape: Shape) -> list[str]:
    return [
        f"Commonest levels of {one.variable.name}."
        if one.is_category
        else "Far rows are off the axis."
        for one in shape.rulers
        if one.is_cut
    ][:1]


def _draw_rows(axes: Axes, ruler: Ruler) -> None:
    """Along the bottom: a mark for each of few rows, or else their density."""
    points, values = ruler.points.to_numpy(), ruler.of_rows.drop_nulls().to_numpy()
    values = values[(values >= points[0]) & (values <= points[-1])]
    at_bottom = axes.get_xaxis_transform()
    if not ruler.is_continuous:
        counts = np.bincount(ruler.places + 1, minlength=len(points) + 1)[1:]
        axes.vlines(points, 0, _STRIP * counts / counts.max(), "#B4BDC7", lw=4, transform=at_bottom)
    elif len(values) <= _MOST_RUG_ROWS:
        axes.vlines(values, 0, _STRIP / 2, GREY, linewidth=0.6, alpha=0.6, transform=at_bottom)
    else:
        counts, edges = np.histogram(values, np.r_[points[:-1:4], points[-1]])
        heights = np.r_[counts, 0] * _STRIP / counts.max()
        axes.fill_between(edges, heights, step="post", color="#B4BDC7", lw=0, transform=at_bottom)
