"""Least squares in instance space, where each row is a dimension and each column a vector.

However many rows there are, the first column, the fit ŷ and the residual span three dimensions at
most, so they can be drawn with their true lengths and angles.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from leastwise.arrays import Floats
from leastwise.matrix.doubledouble import as_float64
from leastwise.report.cells import format_number
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import BLUE, GREEN, GREY, INK, RED, Key
from leastwise.results import Fit


@dataclass(frozen=True, eq=False)
class _Scene:
    """In axes along the first column, across it within the columns' span, and out of the span."""

    fitted: Floats
    observed: Floats
    columns: dict[str, Floats]  # unit vectors
    is_centred: bool

    @classmethod
    def of(cls, fit: Fit) -> _Scene:
        assert fit.products is not None
        products, design = fit.products.select(fit.design.keys), fit.design
        used = np.flatnonzero(fit.is_term[0] & ~np.isnan(fit.coef[0]))
        # Means usually dwarf all else. Without them the intercept's column is no longer needed.
        is_centred = design.intercept and len(used) > 2
        if is_centred:
            used = used[1:]
        measured = products.centred() if is_centred else products.with_origin(0 * products.origin)
        gram, coef = as_float64(measured.sums), fit.coef[0, used]
        inner = gram[np.ix_(used, used)]

        def position_of(multipliers: Floats) -> Floats:
            along = inner[0] @ multipliers / np.sqrt(inner[0, 0])
            return np.array(
                [along, np.sqrt(max(multipliers @ inner @ multipliers - along**2, 0.0)), 0.0]
            )

        fitted = position_of(coef)
        residual = np.sqrt(max(gram[-1, -1] - fitted @ fitted, 0.0))
        if fit.statistics.sigma is not None and fit.statistics.rank is not None:
            residual = fit.statistics.sigma * np.sqrt(fit.census.rows - fit.statistics.rank)
        columns = {}
        for place in range(2 if len(used) == 2 else 1):
            column = position_of(np.eye(1, len(used), place)[0]) * [1, np.sign(coef[place]) or 1, 0]
            name = design.names[used[place] - 1] if used[place] else "Intercept"
            columns[name] = column / np.linalg.norm(column)
        return cls(fitted, fitted + np.array([0, 0, residual]), columns, is_centred)


def projection(fit: Fit, ax: Axes | None = None) -> Figure:
    scene, axes = _Scene.of(fit), canvas.axes_3d_for(ax)
    fitted, observed, origin = scene.fitted, scene.observed, np.zeros(3)
    size, residual = float(np.linalg.norm(observed)), observed[2]
    reach = max(float(np.linalg.norm(fitted)), size / 2)
    tips = {name: 0.6 * reach * column for name, column in scene.columns.items()}
    everything = np.array([origin, observed, *tips.values()])
    low, high = everything.min(axis=0) - 0.16 * reach, everything.max(axis=0) + 0.16 * reach
    low[2], high[2] = 0.0, max(1.1 * residual, 0.25 * size)
    corners = [(low[0], low[1]), (high[0], low[1]), (high[0], high[1]), (low[0], high[1])]
    span = Poly3DCollection([[(*corner, 0) for corner in corners]], color=BLUE, alpha=0.12)
    axes.add_collection3d(span).set_clip_on(False)

    columns: Key = [
        (_arrow(axes, origin, tip, colour, 1.3), f"column {name}")
        for (name, tip), colour in zip(tips.items(), (GREY, GREEN), strict=False)
    ]
    side = min(0.07 * size, 0.4 * residual)
    back, up = -side * fitted / np.linalg.norm(fitted), np.array([0, 0, side])
    axes.plot(*np.transpose(fitted + np.array([back, back + up, up])), color=INK, linewidth=0.9)
    name = f"{fit.design.response_name}{', centred' if scene.is_centred else ''}"
    key: Key = [
        (_arrow(axes, origin, observed, INK), name),
        (_arrow(axes, origin, fitted, BLUE), "its projection: the fit"),
        (_arrow(axes, fitted, observed, RED), f"residual, of length {format_number(residual, 3)}"),
        *columns,
    ]
    if np.count_nonzero(~np.isnan(fit.estimates)) > 1:
        key.append((Patch(color=BLUE, alpha=0.12), "span of the columns"))
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(0, high[2]))
    axes.set(xticks=[], yticks=[], zticks=[], proj_type="ortho")
    axes.set_box_aspect(high - low, zoom=1.22)
    bearing = np.degrees(np.arctan2(fitted[1], fitted[0]))
    axes.view_init(24, bearing - (65 if fitted[1] >= 0 else 115))
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.labelpad = -12
    labels = [f"along {canvas.shorten(next(iter(tips)), 1.5)}", "across it", "out of the span"]
    return canvas.finish_3d(axes, "Least squares as a projection", labels, key)


def _arrow(axes: Any, start: Floats, end: Floats, colour: str, width: float = 2.2) -> Any:
    style = {"color": colour, "linewidth": width, "markersize": 2.4 * width, "clip_on": False}
    return axes.plot(*np.transpose([start, end]), marker="o", markevery=[1], **style)[0]
