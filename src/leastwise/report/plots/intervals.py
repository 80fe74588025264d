"""Estimates in rows: average effects, and one coefficient under other choices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.answers.estimates import Estimates
from leastwise.answers.robustness import Sensitivity
from leastwise.arrays import Floats
from leastwise.errors import counted, quoted
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import BLUE, GREY, INK, RED, Key
from leastwise.report.robustness import judgements

_MOST_ROWS = 30
_MOST_REFITS_SHOWN = 5  # of the terms, and of the clusters


def in_rows(
    ax: Axes | None,
    names: Sequence[str],
    values: Floats,
    low: Floats,
    high: Floats,
    level: float = 0.95,
) -> tuple[Axes, Key]:
    axes, places = canvas.axes_for(ax, canvas.height_for(len(names))), np.arange(len(names))
    key: Key = [(canvas.dots(axes, values, places, among=0, alpha=1), "estimate")]
    if np.isfinite(high - low).any():
        bars = axes.hlines(places, low, high, BLUE, linewidth=1.6)
        key.append((bars, f"{100 * level:g}% interval"))
    canvas.name_rows(axes, names)
    return axes, key


def answers(found: Estimates, response: str, is_difference: bool, ax: Axes | None = None) -> Figure:
    values, low, high = found.frame["estimate", "conf_low", "conf_high"].to_numpy().T
    shown = np.sort(np.argsort(-np.abs(np.nan_to_num(values)), kind="stable")[:_MOST_ROWS])
    names = [found.names[place] for place in shown]
    axes, key = in_rows(ax, names, values[shown], low[shown], high[shown], found.level)
    if is_difference:
        axes.axvline(0, color=GREY, linewidth=1)
    title = found.title + (f" (the {len(shown)} largest)" if len(shown) < len(values) else "")
    label = f"change in {response}" if is_difference else response
    return canvas.finish(axes, title, label, "input", key if key[1:] else None)


def robustness(found: Sensitivity, ax: Axes | None = None) -> Figure:
    def furthest(estimates: Mapping[str, float | None], noun: str) -> list[tuple[str, float]]:
        pairs = [(f"without {noun}{name}", it) for name, it in estimates.items() if it is not None]
        return sorted(pairs, key=lambda pair: -abs(pair[1] - found.estimate))[:_MOST_REFITS_SHOWN]

    tested = judgements(found)
    removals = (one for one in (found.significance_change, found.sign_change) if one)
    refits = [
        *furthest(found.without_term, ""),
        *furthest(found.without_cluster, "cluster "),
        *dict.fromkeys(
            (f"without {counted(it.n_rows, 'chosen row')}", it.estimate) for it in removals
        ),
    ]
    ends = [(one.conf_low, one.conf_high) for one in tested.values()] + [(None, None)] * len(refits)
    values = np.r_[[found.estimate] * len(tested), [np.nan] * len(refits)]
    low, high = np.array(ends, dtype=float).T
    axes, key = in_rows(ax, [*tested, *(name for name, _ in refits)], values, low, high)
    if refits:
        moved, places = np.array([value for _, value in refits]), np.arange(len(tested), len(ends))
        diamonds = canvas.dots(axes, moved, places, among=0, alpha=1, color=RED, marker="D")
        key.append((diamonds, "refit"))
    axes.axvline(0, color=GREY, linewidth=1)
    axes.axvline(found.estimate, color=INK, linewidth=1, linestyle=":")
    return canvas.finish(axes, f"How firm {quoted(found.focus)} is", "coefficient", "choice", key)
