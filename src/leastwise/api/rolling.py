"""`rolling`, and its picture."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, TypedDict, Unpack

import polars as pl

from leastwise.api.options import takes
from leastwise.arrays import Data
from leastwise.errors import announce
from leastwise.fitting.plan import Request
from leastwise.fitting.rolling import Rolling
from leastwise.fitting.windows import Window
from leastwise.sources import as_source, revising_kinds

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class RollingOptions(TypedDict, total=False):
    weights: str | None
    where: str | None
    batch_rows: int | None


@takes(RollingOptions)
def rolling(
    formula: str,
    data: Data,
    window: int | str | timedelta | None = 250,
    time: str | None = None,
    by: str | Sequence[str] | None = None,
    *,
    min_rows: int | None = None,
    **options: Unpack[RollingOptions],
) -> pl.DataFrame:
    """Least squares on the window of rows up to each time, as a frame with the columns of `by`,
    that of `time`, `term`, `estimate` and `std_error`.

    Args:
        formula, data, weights, where, batch_rows: as for `fit`.
        window: a number of complete rows; a span, such as "90d", "12h" or "6mo", or "5i" for
            times that are numbers; or None for all rows so far.
        time: the column that orders the rows. Without it they are taken as they come, and the
            frame has the number of each window's last `row`.
        by: the column, or a list of them, that tells the series apart.
        min_rows: the fewest rows of a window that is reported. By default a window of rows must be
            full, and any other must have more rows than terms.
    """
    windows = open_rolling(formula, data, window, time, by, min_rows=min_rows, **options)
    table = pl.concat(windows, rechunk=False)
    announce(windows.warnings)
    return table


def open_rolling(
    formula: str,
    data: Data,
    window: int | str | timedelta | None,
    time: str | None,
    by: str | Sequence[str] | None,
    *,
    min_rows: int | None,
    **options: Unpack[RollingOptions],
) -> Rolling:
    request, extent = Request.of(options, loss="squared"), Window.of(window, min_rows)
    source = as_source(data)
    return revising_kinds(source, lambda: Rolling.of(formula, source, extent, time, by, request))


def plot_rolling(table: pl.DataFrame, term: str | None = None, *, ax: Axes | None = None) -> Figure:
    """One term of what `rolling` gave, over time, with a band of two standard errors. By default
    it is the first after the intercept."""
    from leastwise.report.plots.rolling import over_time

    return over_time(table, term, ax)
