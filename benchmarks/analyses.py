"""Many fits from one reading: rolling windows, and several responses."""

import numpy as np
import polars as pl
import statsmodels.api as sm

import leastwise as lw
from benchmarks.arrays import as_frame, regression
from benchmarks.harness import OURS, Race, call, command, distance_from, if_installed, kept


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


def many_responses(rows, count=50):
    """Whole processes, on 18 numbers and categories of 330 levels."""
    rng = np.random.default_rng(0)

    def make():
        x, y = regression(rows, 18)
        categories = {f"g{size}": rng.integers(0, size, rows).astype(str) for size in (30, 300)}
        responses = {
            f"y{j}": y * (1 + j / count) / 4 + rng.standard_normal(rows) for j in range(count)
        }
        frame = as_frame(x, y).drop("y").with_columns(**categories, **responses)
        return frame.with_columns(pl.col(pl.String) + "th", pl.col(pl.Float64).round(4))

    terms = " + ".join([*(f"x{j}" for j in range(18)), "g30", "g300"])
    listing = ", ".join(f"y{j}" for j in range(count))
    for suffix in "parquet", "csv":
        path = kept(f"responses-{rows}.{suffix}", make)
        fits = [
            command("fit", f"{left} ~ {terms}", path, "--json") for left in ("y7", f"c({listing})")
        ]
        ones, manys = zip(*([fit() for fit in fits] for _ in range(4)), strict=True)
        one, many = (np.median([run.seconds for run in runs[1:]]) for runs in (ones, manys))
        alone, among = (
            np.array(list(fit["coef"].values()))
            for fit in (ones[0].answer, manys[0].answer["responses"]["y7"])
        )
        yield (
            f"{rows:,} rows of {suffix}: one response takes {one:.2f} s, and {count} take "
            f"{many:.2f} s, or {many / one:.1f} times that; their coefficients differ by "
            f"{distance_from(alone)(among):.0e}"
        )
