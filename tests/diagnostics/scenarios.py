"""Generated data that is sound, or has one known defect.

Run it to measure the rates of findings: python tests/diagnostics/scenarios.py ROWS SEEDS
"""

import sys
import warnings
from collections import Counter

import numpy as np
import polars as pl

import leastwise as lw


def base(rng, n):
    return pl.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(-2, 2, n),
            "s": rng.lognormal(size=n),
            "g": rng.permutation(np.resize(list("aaabbc"), n)),
            "w": rng.uniform(0.2, 5, n),
            "e": rng.normal(size=n),
            "u": rng.logistic(size=n),
            "k": rng.exponential(size=n),
            "t": np.arange(n) / n,
        }
    )


x, z, s, g, w, e, u, k, t = map(pl.col, "xzsgweukt")
LINE = 1 + 2 * x - z
WANDER = e.ewm_mean(alpha=0.4, adjust=False) / 0.4  # AR(1) with a correlation of 0.6
ROW = pl.int_range(pl.len())


MEAN = (1 + 0.4 * x - 0.2 * z).exp()


CLUSTER = ROW * 40 // pl.len()


def shared(column):
    """One value for all the rows of a cluster."""
    return column.first().over(CLUSTER)


def slow(column):
    """AR(1) with a correlation of 0.85."""
    return (column * pl.when(ROW == 0).then(0.28).otherwise(1)).ewm_mean(
        alpha=0.15, adjust=False
    ) / 0.28


def drawn(law, parameter):
    """Seeded by the column w, which differs from one table to the next."""

    def draw(both):
        values, noise = (column.to_numpy() for column in both.struct.unnest())
        rng = np.random.default_rng([*law.encode(), int(noise[0] * 1e9)])
        return pl.Series(getattr(rng, law)(values), dtype=pl.Float64)

    return pl.struct(parameter.alias("parameter"), w).map_batches(draw, pl.Float64)


def scenario(formula, response, sort=None, changes=(), inputs=(), **options):
    def make(rng, n):
        data = base(rng, n).with_columns(**dict(inputs), c=CLUSTER, d=ROW % 12)
        data = data.with_columns(y=response).with_columns(**dict(changes))
        return formula, data.sort(sort) if sort else data, options

    return make


CLUSTERED = {"inputs": {"x": shared(x), "e": shared(e) + u / 2}, "cluster": "c"}
SERIES = {"inputs": {"x": slow(x), "e": slow(e)}, "cov": "newey-west"}

SOUND = {
    "plain": scenario("y ~ x + z", LINE + e),
    "skewed input": scenario("y ~ x + s", 20 + x + s + e),
    "skewed errors": scenario("y ~ x + z", LINE + k),
    "categories": scenario("y ~ x + g", x + 2 * (g == "b") + e),
    "polynomial": scenario("y ~ s + I(s^2) + z", s + 0.3 * s**2 + z + e),
    "interaction": scenario("y ~ x * s", x + s + x * s + e),
    "weights": scenario("y ~ x + z", LINE + e / w.sqrt(), weights="w"),
    "sorted by input": scenario("y ~ x + z", LINE + e, "x"),
    "sorted by response": scenario("y ~ x + z", LINE + e, "y"),
    "ridge, sorted": scenario("y ~ x + z", LINE + e, "x", alpha=0.5),
    "logistic": scenario("y ~ x + z", x - 0.5 * z + u > 0),
    "logistic, skewed": scenario("y ~ x + s", x + 0.7 * s + u > 1, "s"),
    "probit": scenario("y ~ x + z", x - 0.5 * z + e > 0, loss="probit"),
    "poisson": scenario("y ~ x + z", drawn("poisson", MEAN), loss="poisson"),
    "rare counts": scenario("y ~ x + g", drawn("poisson", (x / 2 - 1).exp()), loss="poisson"),
    "negative binomial": scenario(
        "y ~ x + z", drawn("poisson", MEAN * k), loss="negative_binomial"
    ),
    "gamma": scenario("y ~ x + z", MEAN * drawn("gamma", 0 * x + 3), loss="gamma"),
    "tweedie": scenario(
        "y ~ x + z",
        MEAN.sqrt() * drawn("gamma", drawn("poisson", MEAN.sqrt())),
        loss="tweedie(1.5)",
    ),
    "huber": scenario("y ~ x + z", LINE + u, loss="huber"),
    "quantile": scenario("y ~ x + z", LINE + k, loss="quantile(0.7)"),
    "absorbed": scenario("y ~ x + z | g", LINE + 2 * (g == "b") + e),
    "logistic, by class": scenario("y ~ x + g", x + (g == "b") + u > 0, "y"),
    "clusters": scenario("y ~ x + z", LINE + e, **CLUSTERED),
    "clustered classes": scenario("y ~ x + z", x + 2 * e > 0, **CLUSTERED),
    "clustered counts": scenario(
        "y ~ x + z", drawn("poisson", MEAN * (e / 3).exp()), loss="poisson", **CLUSTERED
    ),
    "two ways": scenario(
        "y ~ x + z",
        LINE + e + u.first().over("d"),
        inputs={"x": shared(x), "z": z.first().over(ROW % 12), "e": shared(e) + k},
        cluster=["c", "d"],
    ),
    "series": scenario("y ~ x + z", LINE + e, **SERIES),
    "series with a trend": scenario("y ~ t", t + e, **SERIES),
    "survey weights": scenario("y ~ x + z", LINE + e, weights="s", cov="hc1"),
    "weighted classes": scenario(
        "y ~ x + z", x - 0.5 * z + u > 0, changes={"w": (300 * w).round()}, weights="w"
    ),
}
FLAWED = {
    "square": ("curvature", scenario("y ~ x + z", LINE + 0.7 * z**2 + e)),
    "logarithm": ("curvature", scenario("y ~ x + s", x + 2 * s.log() + e)),
    "exponential response": ("curvature", scenario("y ~ x + z", (0.3 * LINE + 0.1 * e).exp())),
    "product": ("curvature", scenario("y ~ x + z", LINE + x * z + e)),
    "logistic square": ("curvature", scenario("y ~ x + z", x + z**2 + u > 1.3)),
    "fan": ("spread", scenario("y ~ z", (6 + 2 * z) * (1 + 0.15 * e))),
    "autoregression": ("dependence", scenario("y ~ x + z", LINE + WANDER)),
    "trend": ("drift", scenario("y ~ x + z", LINE + 2 * t + e)),
    "step": ("drift", scenario("y ~ x + z", LINE + 1.5 * (t > 0.7) + e)),
    "one wild row": (
        "influence",
        scenario("y ~ x + z", LINE + e, changes={"x": x + 30 * (ROW == 7)}),
    ),
    "four wild rows": (
        "influence",
        scenario("y ~ x + z", LINE + e, changes={"x": x + 30 * ROW.is_in([1, 5, 9, 15])}),
    ),
    "mostly zeros": ("response", scenario("y ~ z", drawn("poisson", (z / 10 - 1).exp()))),
    "cap": ("response", scenario("y ~ z", (0.2 * z + e).clip(upper_bound=1.3))),
    "dispersed counts": (
        "response",
        scenario(
            "y ~ x + z", drawn("poisson", MEAN * drawn("gamma", 0 * x + 3) / 3), loss="poisson"
        ),
    ),
    "square within clusters": (
        "curvature",
        scenario("y ~ x + z", LINE + z**2 + e, **CLUSTERED),
    ),
    "square of clusters": (
        "curvature",
        scenario("y ~ z", 1.5 * z**2 + e + shared(x), inputs={"z": shared(z)}, cluster="c"),
    ),
    "square in a series": ("curvature", scenario("y ~ x + z", LINE + x**2 + e, **SERIES)),
    "trend over clusters": ("drift", scenario("y ~ x + z", LINE + 4 * t + e, **CLUSTERED)),
    "wild row in a cluster": (
        "influence",
        scenario("y ~ x + z", LINE + e, changes={"z": z + 60 * (ROW == 7)}, **CLUSTERED),
    ),
    "twins": ("collinearity", scenario("y ~ x + z + s", LINE + e, changes={"s": x + 0.02 * u})),
    "leak": ("leak", scenario("y ~ x + z + s", LINE + e, changes={"s": pl.col("y") + 0.02 * u})),
    "class leak": ("leak", scenario("y ~ x + s", x + u > 0, changes={"s": pl.col("y") + 0.1 * e})),
}


def findings(formula, data, options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lw.LeastwiseWarning)  # few rows may separate the classes
        return lw.fit(formula, data, **options).findings(data)


def kinds(name, rows, seeds):
    """The kinds found, for each seed."""
    make = SOUND.get(name) or FLAWED[name][1]
    generators = (np.random.default_rng([rows, seed, *name.encode()]) for seed in seeds)
    return [[one.kind for one in findings(*make(rng, rows))] for rng in generators]


if __name__ == "__main__":
    rows, count = map(int, sys.argv[1:3])
    false = 0
    for name in SOUND:
        found = kinds(name, rows, range(count))
        false += sum(map(bool, found))
        tally = dict(Counter(kind for one in found for kind in one))
        print(f"{name:24}false {sum(map(bool, found)) / count:6.1%} {tally}")
    print(f"all sound data: {false} of {count * len(SOUND)}")
    for name, (kind, _) in FLAWED.items():
        found = kinds(name, rows, range(max(count // 2, 1)))
        hit, alone = np.mean([(kind in one, one == [kind]) for one in found], axis=0)
        others = dict(Counter(other for one in found for other in one if other != kind))
        print(f"{name:24}found {hit:6.1%}, alone {alone:6.1%} {others}")
