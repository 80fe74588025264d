"""Many fits from one reading: rolling windows and several responses. And average effects."""

from functools import partial
from itertools import product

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


def _in_turn(*contenders):
    """For each, its median time after a first round, and its answer."""
    rounds = [[contender() for contender in contenders] for _ in range(4)]
    return [
        (np.median([run.seconds for run in runs[1:]]), runs[0].answer)
        for runs in zip(*rounds, strict=True)
    ]


def _with_categories(frame, sizes, rng):
    codes = {f"g{size}": rng.integers(0, size, len(frame)) for size in sizes}
    return frame.with_columns(**codes).with_columns(pl.col(*codes).cast(pl.String) + "th")


def many_responses(rows, count=50):
    """On 18 numbers, without and with categories of 330 levels.

    A frame is fitted in this process, and a file by the whole command. The slopes of pure noise are
    so small that ten digits of them may take a second pass. The one response never is noise.
    """

    def make():
        rng, (x, y) = np.random.default_rng(1), regression(rows, 18)
        signals = {f"y{j}": y * (1 + j / count) / 4 for j in range(count)}
        signals |= {f"noise{j}": 0.0 for j in range(0, count, 5)}
        responses = {name: one + rng.standard_normal(rows) for name, one in signals.items()}
        frame = _with_categories(as_frame(x, y).drop("y").with_columns(**responses), (30, 300), rng)
        return frame.with_columns(pl.col(pl.Float64).round(4))

    paths = {kind: kept(f"many-responses-{rows}.{kind}", make) for kind in ("parquet", "csv")}
    frame, numbers = pl.read_parquet(paths["parquet"]), " + ".join(f"x{j}" for j in range(18))

    def fitting(formula, source):
        if source == "frame":
            return call(lambda: lw.fit(formula, frame).to_dict())
        return command("fit", formula, paths[source], "--json")

    shapes = {"numbers": numbers, "categories": f"{numbers} + g30 + g300"}
    lists = {
        "": [f"y{j}" for j in range(count)],
        ", a fifth pure noise": [f"y{j}" if j % 5 else f"noise{j}" for j in range(count)],
    }
    for source, (shape, terms) in product(("frame", *paths), shapes.items()):
        lefts = "y7", *(f"c({', '.join(names)})" for names in lists.values())
        (one, _), *found = _in_turn(*(fitting(f"{left} ~ {terms}", source) for left in lefts))
        for (label, names), (many, answer) in zip(lists.items(), found, strict=True):
            alone = lw.fit(f"{names[5]} ~ {terms}", frame).coef
            among = list(answer["responses"][names[5]]["coef"].values())
            yield (
                f"{rows:,} rows, {source}, {shape}{label}: one response {one:.2f} s, {count} "
                f"{many:.2f} s, {many / one:.1f} times; {distance_from(alone)(among):.0e} from the "
                "fit alone"
            )


def effects(rows):
    """Average effects on a Parquet file, beside the fit and beside `score`, which is one pass."""

    def make():
        rng, (x, y) = np.random.default_rng(1), regression(rows, 12)
        is_event = (y - y.mean()) / y.std() + rng.logistic(size=rows) > 0
        frame = as_frame(x, y).with_columns(event=is_event, size=np.exp(pl.col("x11") / 4))
        return _with_categories(frame, (5, 30, 50, 300), rng)

    path, numbers = kept(f"effects-{rows}.parquet", make), " + ".join(f"x{j}" for j in range(10))
    formulas = {
        "least squares, 330 levels": f"y ~ {numbers} + g30 + g300",
        "least squares, curves and products": (
            f"y ~ {numbers} + I(x0**2) + log(size) + bs(x10, df=5) + x1:x2 + x3 * g5 + g50"
        ),
        "logistic, 55 levels": f"event ~ {numbers} + g5 + g50",
        "logistic, 330 levels": f"event ~ {numbers} + g30 + g300",
    }
    for name, formula in formulas.items():
        model = lw.fit(formula, path)
        works = partial(lw.fit, formula), model.score, model.effects
        (fit, _), (score, _), (own, _) = _in_turn(*(call(partial(it, path)) for it in works))
        yield (
            f"{rows:,} rows, {name}: fit {fit:.2f} s, score {score:.2f} s, effects {own:.2f} s, "
            f"{own / fit:.1f} times the fit"
        )
