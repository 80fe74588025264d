"""Many fits from one reading: rolling windows, and several responses."""

import numpy as np
import polars as pl
import statsmodels.api as sm

import leastwise as lw
from benchmarks.arrays import as_frame, regression
from benchmarks.harness import OURS, Race, call, distance_from, if_installed


def rolling(series, length=3000, window=200):
    """Ours has standard errors, and polars-ols has none. The last series' windows are checked."""
    x, y = regression(series * length, 3)
    group, time = np.divmod(np.arange(len(y)), length)
    frame, count = as_frame(x, y).with_columns(g=group, t=time), length - window + 1

    def peer():
        import polars_ols  # noqa: F401

        fit = pl.col("y").least_squares.rolling_ols(
            *("x0", "x1", "x2"),
            window_size=window,
            min_periods=window,
            add_intercept=True,
            mode="coefficients",
        )
        table = frame.select(fit.over("g")).tail(count).unnest("coefficients")
        return table["const", "x0", "x1", "x2"].to_numpy()

    def ours():
        table = lw.rolling("y ~ x0 + x1 + x2", frame, window, time="t", by="g")
        return table["estimate"].tail(4 * count).to_numpy()

    runs = (slice(end - window, end) for end in range(len(y) - count + 1, len(y) + 1))
    truth = [np.linalg.lstsq(sm.add_constant(x[run]), y[run])[0] for run in runs]
    contenders = {OURS: call(ours), "polars-ols": if_installed("polars_ols", lambda: call(peer))}
    work = f"rolling windows of {window} rows, {series:,} series of {length:,}, 3 columns"
    return Race(work, contenders, distance_from(np.ravel(truth)), 1e-10)
