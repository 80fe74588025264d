"""How well a classifier does, over all rows: its mistakes, its ranking and its probabilities."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import DataError
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import Key
from leastwise.report.plots.subject import Subject

_MOST_CLASSES = 25
_MOST_COUNTS_WRITTEN = 8
_UNIT = (-0.03, 1.03)


def confusion(subject: Subject, ax: Axes | None = None) -> Figure:
    counts = np.array(subject.examination.scores["confusion"])
    totals = counts.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
    counts, totals = counts[np.ix_(shown, shown)], totals[shown]
    shares = counts / np.where(totals, totals, 1)[:, None]
    names = [subject.class_names[k] for k in shown]
    axes = canvas.axes_for(ax, max(canvas.height_for(len(shown)), canvas.HEIGHT))
    edges = np.arange(len(shown) + 1) - 0.5
    axes.grid(False)
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=-0.03, vmax=1.15, ec="white", lw=1.5)
    if len(shown) <= _MOST_COUNTS_WRITTEN:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else canvas.INK
            axes.text(column, row, _amount(count), ha="center", va="center", color=colour, size=9)
    labels = [canvas.shorten(name, 4.2 / len(names)) for name in names]
    if labels != names:  # no room for them across, so the classes are numbered
        labels = [str(place + 1) for place in range(len(names))]
        names = [f"{name} ({label})" for name, label in zip(names, labels, strict=True)]
    axes.set_xticks(range(len(names)), labels, **canvas.TEXT)
    canvas.name_rows(axes, names)
    axes.set_ylim(edges[-1], edges[0])
    axes.spines[:].set_visible(False)
    cut = canvas.class_count_note(len(subject.class_names), _MOST_CLASSES)
    name = subject.response.name
    return canvas.finish(axes, f"True and predicted classes{cut}", f"predicted {name}", name)


def _amount(weight: float) -> str:
    return f"{weight:,.0f}" if weight >= 100 else f"{weight:.3g}"


def roc(subject: Subject, ax: Axes | None = None) -> Figure:
    curves = subject.examination.roc[: len(canvas.COLOURS)]
    if not curves:
        raise DataError("these rows are all of one class.\nA ROC curve needs rows of two.")
    axes, key = canvas.axes_for(ax), Key()
    for group, one in enumerate(curves):
        rates = one.false_positive_rate, one.true_positive_rate
        line = axes.plot(*rates, color=canvas.colour(group), linewidth=2)[0]
        key.append((line, f"{one.label}: AUC {one.auc:.3f}"))
    key.append((canvas.reference_line(axes, (0, 0), 1), "guessing"))
    axes.set(xlim=_UNIT, ylim=_UNIT)
    title = "ROC curves, each against the rest" if subject.class_names[2:] else "The ROC curve"
    title += canvas.class_count_note(len(subject.class_names))
    return canvas.finish(axes, title, "false positive rate", "true positive rate", key)


def calibration(subject: Subject, ax: Axes | None = None) -> Figure:
    """The bars are Wilson's 95% intervals: (k + z²/2 ± z √(k (n − k) / n + z²/4)) / (n + z²)."""
    axes, key, z = canvas.axes_for(ax), Key(), 1.96
    classes = subject.examination.calibration[: len(canvas.COLOURS)]
    for group, one in enumerate(classes):
        x, n, colour = one.mean_probability, one.count, canvas.colour(group)
        k = one.observed_share * n
        middle, reach = k + z**2 / 2, z * np.sqrt(np.maximum(k * (n - k), 0) / n + z**2 / 4)
        low, high = (middle - reach) / (n + z**2), (middle + reach) / (n + z**2)
        bars = axes.vlines(x, low, high, colour, alpha=0.4, linewidth=1.6)
        marks = canvas.dots(axes, x, one.observed_share, group=group, among=0, alpha=1)
        key.append((marks, str(one.label)))
    key += [(bars, "95% interval"), (canvas.reference_line(axes, (0, 0), 1), "well calibrated")]
    axes.set(xlim=_UNIT, ylim=_UNIT)
    title = (
        f"The calibration of the probabilities{canvas.class_count_note(len(subject.class_names))}"
    )
    return canvas.finish(axes, title, "predicted probability", "share of rows in the class", key)
