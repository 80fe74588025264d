"""Where a fit goes wrong: predictions against the truth, residuals, and influential rows."""

from __future__ import annotations

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from leastwise.arrays import Floats
from leastwise.errors import UsageError
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import GREY, RED, Key, Style
from leastwise.report.plots.subject import Subject

_NAMED_ROWS = 3
_ROWS_PER_BIN = 15


def observed_against_fitted(subject: Subject, ax: Axes | None = None) -> Figure:
    axes, fitted = canvas.axes_for(ax), subject.fitted
    key = subject.scatter(axes, fitted, subject.observed)
    key.append((canvas.reference_line(axes, (fitted[0], fitted[0]), 1), "a perfect fit"))
    name = subject.fit.outcome_name
    return canvas.finish(axes, "Observed against fitted", f"fitted {name}", name, key)


def residuals(subject: Subject, ax: Axes | None = None) -> Figure:
    fit, fitted, values = subject.fit, subject["fitted"], subject["residual"]
    label = fit.response.residual_title(fit.loss)
    x_label = f"fitted {fit.response.prediction_title(fit.loss, fit.response.name)}"
    is_weighted = label == "residual" and fit.settings.weights is not None
    if is_weighted and np.isfinite(subject["studentized"]).any():
        values, label = subject["studentized"], "studentised residual"  # these allow for weights
    axes = canvas.axes_for(ax)
    axes.axhline(0, color=GREY, linewidth=1)
    key = subject.scatter(axes, fitted, values)
    is_typical = subject["is_typical"] & np.isfinite(values)
    if is_typical.sum() >= 3 * _ROWS_PER_BIN and fit.response.has_residuals:
        trend = _binned_means(fitted[is_typical], values[is_typical])
        key.append((axes.plot(*trend, color=RED, linewidth=2)[0], "their local mean"))
    _name_rows(axes, subject, fitted, values, np.abs(values))
    return canvas.finish(axes, "Residuals against the fit", x_label, label, key)


def qq(subject: Subject, ax: Axes | None = None) -> Figure:
    axes, quantiles = canvas.axes_for(ax), subject.examination.residual_quantiles
    expected = ndtri(quantiles.probabilities)
    marks = canvas.dots(axes, expected, quantiles.values, among=min(len(expected), 400), alpha=0.8)
    key: Key = [(marks, "rows"), (canvas.reference_line(axes, (0, 0), 1), "normal errors")]
    title = "Residuals against a normal distribution (Q-Q)"
    return canvas.finish(axes, title, "normal quantile", "standardised residual", key)


def influence(subject: Subject, ax: Axes | None = None) -> Figure:
    leverage, values, distance = (subject[n] for n in ("leverage", "studentized", "cooks_distance"))
    if not (np.isfinite(distance) & np.isfinite(values)).any():
        raise UsageError(
            "the influence of these rows is not defined: the fit is exact, or too wide.\n"
            "plot.predictions suits this model."
        )
    axes = canvas.axes_for(ax)
    axes.axhline(0, color=GREY, linewidth=1)
    key = subject.scatter(axes, leverage, values)
    top = _name_rows(axes, subject, leverage, values, distance)
    ring: Style = {"s": 70, "facecolors": "none", "edgecolors": RED, "linewidths": 1.4}
    rings = axes.scatter(leverage[top], values[top], zorder=3, **ring)
    key.append((rings, f"largest Cook's distances, up to {distance[top[0]]:.2g}"))
    return canvas.finish(axes, "The influence of rows", "leverage", "studentised residual", key)


def _binned_means(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """In bins of as many rows each, but for narrower ones at the ends, where a bend shows first."""
    count = min(len(x) // _ROWS_PER_BIN, round(len(x) ** 0.33))
    shares = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 4 + np.linspace(0, 0.5, count + 1)
    bins = np.searchsorted(np.quantile(x, shares[1:-1]), x)  # equal values share a bin
    rows = np.bincount(bins)
    across, up = (np.bincount(bins, one)[rows > 0] / rows[rows > 0] for one in (x, y))
    return across, up


def _name_rows(axes: Axes, subject: Subject, x: Floats, y: Floats, sizes: Floats) -> list[int]:
    """Number the rows of the largest sizes, each where it covers no other's number."""
    is_drawn = np.isfinite(x + y + sizes)
    top = np.flatnonzero(is_drawn)[np.argsort(-sizes[is_drawn], kind="stable")[:_NAMED_ROWS]]
    (left, right), (bottom, roof) = axes.get_xlim(), axes.get_ylim()
    taken: list[tuple[float, float]] = []
    for at in top:
        across, up = (x[at] - left) / (right - left), (y[at] - bottom) / (roof - bottom)
        inward = 1 if across < 0.5 else -1
        sides = [inward, -inward] if 0.18 < across < 0.82 else [inward]
        for lift, side in itertools.product((0, -1, 1) if up > 0.5 else (0, 1, -1), sides):
            spot = across + 0.09 * side, up + 0.06 * lift
            if all(abs(spot[0] - a) > 0.16 or abs(spot[1] - b) > 0.045 for a, b in taken):
                number = f"row {subject['row'][at]:,.0f}"
                canvas.note(axes, number, (x[at], y[at]), (7 * side, 11 * lift))
                taken.append(spot)
                break
    return list(top)
