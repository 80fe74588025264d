"""Looking for cliffs: vary one thing at a time, beside scikit-learn's fastest solver."""

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

import leastwise as lw
from benchmarks.arrays import regression
from benchmarks.files import FORMULA, sales
from benchmarks.harness import call


def lines(shrink):
    yield f"{'':52}{'ms':>10}{'peak MB':>9}{'peer ms':>10}"
    for group in (shapes, layouts, tables, predictions):
        for label, ours, *peer in group(10**6 // shrink):
            run = best(ours)
            beside = "".join(f"{1000 * best(one).seconds:10.1f}" for one in peer)
            yield f"{label:52}{1000 * run.seconds:10.1f}{run.peak / 1e6:9.0f}{beside}"


def best(function):
    runs = [call(function)()]
    while len(runs) < (3 if runs[-1].seconds < 1 else 2 if runs[-1].seconds < 5 else 1):
        runs.append(call(function)())
    return min(runs, key=lambda run: run.seconds)


def both(label, x, y, weights=None):
    ridge = Ridge(0.0, solver="cholesky")
    return label, lambda: lw.fit_arrays(x, y, weights=weights), lambda: ridge.fit(x, y, weights)


def shapes(million):
    for rows in (100, 1000, 10_000, million // 10, million, 100 * million):
        yield both(f"{rows:,} × 4", *regression(rows, 4))
    for columns in (1, 20, 30, 300, 5000 if million == 10**6 else 1500):
        rows = max(min(30 * million // columns, million), 2 * columns)
        yield both(f"{rows:,} × {columns:,}", *regression(rows, columns))


def layouts(rows):
    x, y = regression(rows, 40)
    rng = np.random.default_rng(0)
    yield both(f"{rows:,} × 40, C order", x, y)
    yield both("  Fortran order", np.asfortranarray(x), y)
    yield both("  every other column of a wider array", np.repeat(x, 2, axis=1)[:, ::2], y)
    yield both("  float32", x.astype(np.float32), y)
    yield both("  weights", x, y, rng.uniform(1, 2, rows))
    with threadpool_limits(1):
        yield both("  one thread", x, y)
    variants = {
        "gaps in 1% of cells": np.where(rng.random(x.shape) < 0.01, np.nan, x),
        "two columns correlated at 0.999999": np.c_[x[:, 1:], x[:, 1] + 1.4e-3 * x[:, 0]],
        "a redundant column": np.c_[x[:, 1:], x[:, 1] + x[:, 2]],
    }
    for label, variant in variants.items():
        yield f"  {label}", lambda variant=variant: lw.fit_arrays(variant, y)
    yield "  hc1", lambda: lw.fit_arrays(x, y, cov="hc1")
    yield "  hc3", lambda: lw.fit_arrays(x, y, cov="hc3")
    for count in (100, rows // 5):
        clusters = rng.integers(0, count, rows)
        yield f"  {count:,} clusters", lambda c=clusters: lw.fit_arrays(x, y, cluster=c)


def tables(rows):
    frame = sales(rows).with_columns(
        w=pl.col("x0").abs() + 1, side=pl.col("region").str.slice(2).is_in(list("01234"))
    )
    for name, data in (("Polars", frame), ("pandas", frame.to_pandas())):
        yield f"{name}, {rows:,} rows, 18 numbers, 330 levels", lambda d=data: lw.fit(FORMULA, d)
    gappy = frame.with_columns(pl.when(pl.col("x1").abs() > 0.05).then("x1"))
    yield "  gaps", lambda: lw.fit(FORMULA, gappy)
    for options in ({"weights": "w"}, {"cov": "hc3"}, {"cluster": "region"}):
        yield f"  {options}", lambda options=options: lw.fit(FORMULA, frame, **options)
    for formula in (
        "y ~ x0 + x1 + side",
        "y ~ poly(x0, 5) + bs(x1, 8)",
        "y ~ x0 * store",
        "y ~ side * store",
        "y ~ x0 + region * store",
        "side ~ x0 + x1 + store",
    ):
        yield f"  {formula}", lambda formula=formula: lw.fit(formula, frame)


def predictions(rows):
    x, y = regression(5 * rows, 20)
    model, peer = lw.fit_arrays(x, y), Ridge().fit(x[:1000], y[:1000])
    for part in (x[:1], x):
        yield (
            f"predict, array of {len(part):,} × 20",
            lambda p=part: model.predict(p),
            lambda p=part: peer.predict(p),
        )
    frame = sales(rows)
    model = lw.fit(FORMULA, frame)
    for part in (frame[:1], frame):
        yield f"predict, frame of {len(part):,}", lambda part=part: model.predict(part)
    yield "  with intervals", lambda: model.predict_interval(frame)
    yield "score, the same frame", lambda: model.score(frame)
    yield "update, the same frame", lambda: model.update(frame)
