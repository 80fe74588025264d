"""The random effects of a grouping, in order, with their intervals."""

from __future__ import annotations

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError, listed, nearest, quoted
from leastwise.formula.groupings import CodedGrouping
from leastwise.inference.distributions import critical_value
from leastwise.report.cells import format_number
from leastwise.report.plots import canvas, panels
from leastwise.report.plots.canvas import BLUE, GREY, INK, Key
from leastwise.report.plots.intervals import in_rows
from leastwise.report.plots.panels import Draw
from leastwise.results import Fit

_MOST_PANELS = 12
_MOST_NAMED, _MOST_NAMED_IN_PANEL = 30, 14
_MOST_INTERVALS, _EXTREMES = 300, 20


def random_effects(
    fit: Fit, grouping: str | None = None, term: str | None = None, ax: Axes | None = None
) -> Figure:
    chosen = varying_terms(fit, grouping, term)
    if len(chosen) == 1:
        return picture(fit, *chosen[0])(ax)
    if ax is not None:
        coded, column = chosen[0]
        raise UsageError(
            f"ax holds the effects of one term in one grouping, and there are {len(chosen)} such.\n"
            f"Name them, as in plot.random_effects({quoted(coded.name)}, "
            f"{quoted(coded.names[column])}, ax=ax), or leave out ax."
        )
    cut = f" ({_MOST_PANELS} of {len(chosen):,})" if len(chosen) > _MOST_PANELS else ""
    draws = [picture(fit, *one, is_small=True) for one in chosen[:_MOST_PANELS]]
    return panels.side_by_side(f"The random effects{cut}", draws)


def varying_terms(
    fit: Fit, grouping: str | None = None, term: str | None = None
) -> list[tuple[CodedGrouping, int]]:
    assert fit.mixed is not None
    found = [(it, column) for it, _ in fit.mixed.by_grouping(fit.design) for column in it.columns]
    if grouping is not None:
        names = list(dict.fromkeys(it.name for it, _ in found))
        if not isinstance(grouping, str):
            raise UsageError(f"this picture needs no data.\nName a grouping, of {listed(names)}.")
        if not (found := [(it, column) for it, column in found if it.name == grouping]):
            raise UsageError(
                f"there is no grouping {quoted(grouping)}.\n{nearest(grouping, names)}"
            )
    if term is not None:
        names = list(dict.fromkeys(it.names[column] for it, column in found))
        if not (found := [(it, column) for it, column in found if it.names[column] == term]):
            raise UsageError(f"no term {quoted(term)} varies there.\n{nearest(str(term), names)}")
    return found


def picture(fit: Fit, coded: CodedGrouping, column: int, is_small: bool = False) -> Draw:
    return partial(_draw, fit, coded, column, is_small)


def _draw(fit: Fit, coded: CodedGrouping, column: int, is_small: bool, ax: Axes | None) -> Figure:
    assert fit.mixed is not None
    assert fit.design.random_effects is not None
    place = [one.name for one in fit.design.groupings].index(coded.name)
    variance, effects = fit.mixed.groupings[place], fit.design.random_effects[place][:, column]
    order = coded.labels.order[np.argsort(effects[coded.labels.order], kind="stable")]
    effects, margins = effects[order], np.full(len(order), np.nan)
    if variance.std_errors is not None:
        margins = critical_value(np.inf, 0.95) * variance.std_errors[order, column]
    term = coded.names[column]
    title = f"{coded.name}: {'intercepts' if column == 0 else f'slopes of {term}'}"
    caption = [f"{len(order):,} levels, sd {format_number(variance.sds[column], 3)}."]
    if len(order) <= (_MOST_NAMED_IN_PANEL if is_small else _MOST_NAMED):
        names = _spell(coded, order)
        names = [canvas.shorten(one, panels.NAME_ROOM) for one in names] if is_small else names
        ends = (effects - margins)[::-1], (effects + margins)[::-1]
        axes, key = in_rows(ax, names[::-1], effects[::-1], *ends)
        axes.axvline(0, color=GREY, linewidth=1)
        return canvas.finish(axes, title, "effect", "", None if is_small else key, caption)
    axes = canvas.axes_for(ax)
    key = _by_rank(axes, effects, margins)
    for at, offset in (0, 9), (len(order) - 1, -9):
        [name] = _spell(coded, order[[at]])
        canvas.note(axes, canvas.shorten(name, 1.5), (at + 1, effects[at]), (offset, -offset))
    if len(order) > _MOST_INTERVALS + 2 * _EXTREMES:
        caption.append("Drawn at even steps.")
    across = f"rank among the levels of {coded.name}"
    return canvas.finish(axes, title, across, "effect", None if is_small else key, caption)


def _spell(coded: CodedGrouping, codes: Ints) -> list[str]:
    return coded.grouping.category.spell_levels([one.gather(codes) for one in coded.labels.cells])


def _by_rank(axes: Axes, effects: Floats, margins: Floats) -> Key:
    """Of very many, the levels at even steps of rank, and the most extreme."""
    count = len(effects)
    steps = np.linspace(0, count - 1, _MOST_INTERVALS).round().astype(np.intp)
    at = np.unique(np.r_[steps, :_EXTREMES, count - _EXTREMES : count].clip(0, count - 1))
    if count <= _MOST_INTERVALS + 2 * _EXTREMES:
        at = np.arange(count)
    axes.axhline(0, color=GREY, linewidth=1)
    marks = canvas.dots(axes, at + 1, effects[at], among=4 * len(at), alpha=1, color=INK, zorder=3)
    key: Key = [(marks, "estimate")]
    if np.isfinite(margins).any():
        ends = (effects - margins)[at], (effects + margins)[at]
        width = float(np.clip(120 / len(at), 0.6, 1.6))
        key.append((axes.vlines(at + 1, *ends, BLUE, linewidth=width, alpha=0.6), "95% interval"))
    canvas.whole_numbers(axes.xaxis)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return key
