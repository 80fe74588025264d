"""An event study: the coefficients of i() over its levels."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.formula import FormulaDesign
from leastwise.formula.language.syntax import show
from leastwise.formula.values.labels import spell_level
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import BLUE, GREY, INK, TEXT, Key
from leastwise.results import Fit
from leastwise.sources.table import Kind

_MOST_NAMES = 6


def over_time(fit: Fit, ax: Axes | None = None) -> Figure:
    assert isinstance(fit.design, FormulaDesign)
    group, table = fit.design.layout.events()[0], fit.table()
    periods, *others = group.axes
    places = fit.term_places(range(group.start, group.start + group.width))
    values, low, high = (table[name][places] for name in ("estimate", "conf_low", "conf_high"))
    kind, labels = periods.factor.kind, periods.labels
    times = np.array(labels if kind in (Kind.NUMBER, Kind.DATE) else range(len(labels)), float)
    at = times if periods.omitted is None else np.delete(times, periods.omitted)

    is_finite = np.isfinite(at)  # units that are never treated have no place on the axis
    at, values, low, high = (one[is_finite] for one in (at, values, low, high))

    axes = canvas.axes_for(ax)
    axes.axhline(0, color=GREY, linewidth=1)
    key: Key = [(canvas.dots(axes, at, values, among=0, alpha=1), "estimate")]
    if np.isfinite(low).any():
        key.append((axes.vlines(at, low, high, BLUE, linewidth=1.6), "95% interval"))
    if periods.omitted is not None:
        ring = axes.plot(times[periods.omitted], 0, "o", color=INK, markerfacecolor="white")
        key.append((ring[0], "reference"))
    if kind is not Kind.NUMBER:
        step = math.ceil(len(labels) / _MOST_NAMES)
        names = [canvas.shorten(spell_level(label, kind), 0.8) for label in labels[::step]]
        axes.set_xticks(times[::step], names, **TEXT)
    elif not (at % 1).any():
        canvas.whole_numbers(axes.xaxis)
    period, effect = show(periods.factor.node), ":".join(one.factor.name for one in others)
    title = f"The effect of {effect} at each {period}" if effect else f"The effect of each {period}"
    return canvas.finish(axes, title, period, "coefficient", key)
