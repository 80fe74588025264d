"""Observed against predicted means, by tenths of the rows in the order of their predictions."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.arrays import Floats
from leastwise.report.plots import canvas
from leastwise.results import Fit


def by_tenths(fit: Fit, observed: Floats, predicted: Floats, ax: Axes | None = None) -> Figure:
    axes, tenths = canvas.axes_for(ax), np.arange(1, len(observed) + 1)
    [line] = axes.plot(tenths, predicted, color=canvas.RED, linewidth=2)
    marks = canvas.dots(axes, tenths, observed, among=0, alpha=1, markersize=7)
    axes.set_xticks(tenths)
    name = fit.response.prediction_title(fit.loss, fit.outcome_name)
    across = "tenth of the rows, from the lowest predictions up"
    key = [(marks, "observed"), (line, "predicted")]
    return canvas.finish(
        axes,
        "Observed and predicted, by tenths",
        across,
        name if fit.classes else f"mean {name}",
        key,
    )
