"""The coefficients, and how a selection arrived at them."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.arrays import Floats
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import BLUE, GREY, INK, RED, Key
from leastwise.report.plots.intervals import in_rows
from leastwise.responses.metrics import METRICS
from leastwise.results import Fit
from leastwise.results.selection import Selection

_MOST_TERMS = 16


def estimates(fit: Fit, standardized: bool, ax: Axes | None = None) -> Figure:
    """Without intercepts, cut-points and scales, unless they are all there is; never a basis."""
    table = fit.table()
    values, margins = table["estimate"], table["conf_high"] - table["estimate"]
    is_shown = ~(np.isnan(values) | fit.is_basis) & ((values != 0) | (not fit.design.is_wide))
    places = np.flatnonzero(is_shown)
    if (is_slope := fit.locate(places)[1] > 0).any():
        is_shown[places[~is_slope]] = False
    standardized &= bool(np.isfinite(table["standardized"][is_shown]).all())
    if standardized:
        with np.errstate(divide="ignore", invalid="ignore"):
            margins = margins * table["standardized"] / values
        values = table["standardized"]
    shown, title = np.flatnonzero(is_shown), "The coefficients"
    if len(shown) > _MOST_TERMS:
        title = f"The {_MOST_TERMS} largest of {len(shown):,} coefficients"
        shown = shown[np.argpartition(-np.abs(values[shown]), _MOST_TERMS)[:_MOST_TERMS]]
        shown = shown[np.argsort(-values[shown], kind="stable")]
    values, margins = values[shown], margins[shown]
    names = list(map(fit.label, shown.tolist()))
    axes, key = in_rows(ax, names, values, values - margins, values + margins)
    axes.axvline(0, color=GREY, linewidth=1)
    label = "standardised coefficient" if standardized else "coefficient"
    return canvas.finish(axes, title, label, "term", key if key[1:] else None)


def cross_validation(selection: Selection, ax: Axes | None = None) -> Figure:
    axes, (x, label) = canvas.axes_for(ax), _complexity(selection)
    scores, errors, train = np.array(
        [(one.score, one.std_error, one.train_error) for one in selection.candidates], dtype=float
    ).T
    is_cv = selection.criterion == "cv"
    name = "cross-validated" if is_cv else selection.criterion.upper()
    line = axes.plot(x, scores, color=BLUE, marker="o" if len(x) < 40 else "", markersize=3.5)[0]
    key: Key = [(line, name)]
    if np.isfinite(errors).any():
        band = axes.fill_between(x, scores - errors, scores + errors, color=BLUE, alpha=0.18, lw=0)
        key.append((band, "± 1 std error"))
    if is_cv and np.isfinite(train).any():
        key.append((axes.plot(x, train, color=RED, linestyle=(0, (4, 2)))[0], "training"))
    if is_cv and 0 < 30 * np.nanmin(scores) < np.nanmax(scores):
        canvas.logarithmic(axes.yaxis)
    key += _mark_choice(axes, selection, x)
    title = f"The {name} error of each candidate" if is_cv else f"The {name} of each candidate"
    measure = METRICS[selection.metric].title if is_cv else name
    return canvas.finish(axes, title, label, measure, key)


def paths(selection: Selection, ax: Axes | None = None) -> Figure:
    axes, (x, label) = canvas.axes_for(ax), _complexity(selection)
    table = np.nan_to_num(selection.paths)
    # The terms that matter in the chosen model get the colours; then those that grow largest.
    ranked = np.lexsort((-np.abs(table).max(axis=0), -np.abs(table[selection.chosen])))
    named, rest = np.split(ranked, [len(canvas.COLOURS) - 1])
    axes.axhline(0, color=GREY, linewidth=1)
    key = Key()
    for group, j in enumerate(named):
        line = axes.plot(x, table[:, j], color=canvas.colour(group), lw=1.8, zorder=3)[0]
        key.append((line, selection.traced[j]))
    if len(rest):
        broken = np.vstack([table[:, rest], np.full(len(rest), np.nan)]).T.ravel()
        others = axes.plot(np.tile(np.r_[x, np.nan], len(rest)), broken, color="#B4BDC7", lw=0.8)
        key.append((others[0], f"{len(rest):,} more"))
    key += _mark_choice(axes, selection, x)
    return canvas.finish(axes, "The coefficients' paths", label, "standardised coefficient", key)


def _complexity(selection: Selection) -> tuple[Floats, str]:
    candidates = selection.candidates
    if all(one.alpha for one in candidates):
        return np.array([one.alpha for one in candidates]), "alpha (a weaker penalty to the right)"
    if selection.method == "learn":
        return np.arange(len(candidates), dtype=float), "model"
    unit = {"pcr": "principal components", "pls": "components"}.get(selection.method, "terms")
    return np.array([one.size for one in candidates], dtype=float), f"number of {unit}"


def _mark_choice(axes: Axes, selection: Selection, x: Floats) -> Key:
    """Mark the chosen candidate, on an axis that runs from the simplest."""
    line = axes.axvline(x[selection.chosen], color=INK, linewidth=1.2, linestyle=":")
    if all(one.alpha for one in selection.candidates):
        canvas.logarithmic(axes.xaxis)
        axes.invert_xaxis()
    elif selection.method == "learn":
        axes.set_xticks(x, _stages(selection))
    else:
        canvas.whole_numbers(axes.xaxis)
    return [(line, "chosen")]


def _stages(selection: Selection) -> list[str]:
    """What each candidate of `learn` adds to the one before."""
    names, terms = ["straight"], [set(one.terms or ()) for one in selection.candidates]
    for before, after in pairwise(terms):
        is_pair = all(":" in one or one.startswith("grid(") for one in after - before)
        names.append("+ pairs" if is_pair else "+ curves")
    return names
