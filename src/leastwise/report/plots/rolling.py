"""A coefficient over the windows of a rolling fit."""

from __future__ import annotations

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from leastwise.errors import UsageError, nearest, quoted
from leastwise.fitting.rolling import RESULTS
from leastwise.report.plots import canvas
from leastwise.report.plots.canvas import GREY, Key

_MOST_POINTS = 4_000
_MOST_BANDS = 3


def over_time(table: pl.DataFrame, term: str | None, ax: Axes | None) -> Figure:
    if not (isinstance(table, pl.DataFrame) and tuple(table.columns[1:][-3:]) == RESULTS):
        raise UsageError("this picture is of a rolling fit.\nPass the frame that `rolling` gave.")
    *by, time = table.columns[:-3]
    terms = table["term"].unique(maintain_order=True).to_list()
    if term is None:
        term = next((one for one in terms if one != "Intercept"), "Intercept")
    if term not in terms:
        raise UsageError(f"there is no term {quoted(term)}.\n{nearest(str(term), terms)}")
    own = table.filter(pl.col("term") == term)
    series = own.partition_by(by, as_dict=True) if by else {(): own}
    shown = list(series.items())[: len(canvas.COLOURS)]
    axes, key = canvas.axes_for(ax), Key()
    axes.axhline(0, color=GREY, linewidth=1)
    for place, (level, rows) in enumerate(shown):
        rows, colour = _thinned(rows), canvas.colour(place)
        times = rows[time]
        if times.dtype == pl.Datetime:
            times = times.dt.replace_time_zone(None)
        x, estimates, errors = (one.to_numpy() for one in (times, *rows[:, -2:]))
        line = axes.plot(x, estimates, color=colour, lw=1.4, marker="" if len(x) > 1 else "o")[0]
        key.append((line, ", ".join(map(str, level)) or "estimate"))
        if len(shown) <= _MOST_BANDS:
            bounds = estimates - 2 * errors, estimates + 2 * errors
            band = axes.fill_between(x, *bounds, color=colour, alpha=0.18, lw=0)
            key += [(band, "± 2 std errors")] if place == len(shown) - 1 else []
    _leave_out_widest_bands(axes, pl.concat(rows for _, rows in shown))
    if own[time].dtype.is_temporal():
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        formatter = ConciseDateFormatter(locator, usetex=False)  # type: ignore[no-untyped-call]
        axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    some = f" ({len(shown)} of {len(series):,} series)" if len(shown) < len(series) else ""
    return canvas.finish(axes, f"{term} in each window{some}", time, "coefficient", key)


def _leave_out_widest_bands(axes: Axes, rows: pl.DataFrame) -> None:
    """The first windows may have very few rows, and would flatten all the others."""
    estimates, errors = (rows[name].drop_nulls().to_numpy() for name in RESULTS[1:])
    if len(errors) and (reach := 5 * float(np.median(errors))):
        low, high = axes.get_ylim()
        ends = min(estimates.min(), 0) - reach, max(estimates.max(), 0) + reach
        axes.set_ylim(max(low, ends[0]), min(high, ends[1]))


def _thinned(rows: pl.DataFrame) -> pl.DataFrame:
    """Of a long series, the least and the greatest estimate in each stretch."""
    if len(rows) <= _MOST_POINTS:
        return rows
    stretches = np.array_split(rows["estimate"].fill_null(0.0).to_numpy(), _MOST_POINTS // 2)
    starts = np.cumsum([0, *map(len, stretches[:-1])])
    places = starts[:, None] + [(one.argmin(), one.argmax()) for one in stretches]
    return rows[np.unique(np.r_[0, places.ravel(), len(rows) - 1])]
