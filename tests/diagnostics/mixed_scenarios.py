"""Generated data with groups or curves, which is sound or has one known defect.

Run it to measure the rates of findings: python tests/diagnostics/mixed_scenarios.py ROWS SEEDS
"""

import sys
import warnings
from collections import Counter

import numpy as np
import polars as pl

import leastwise as lw


def table(rng, n, size):
    """In order of the groups g, which have `size` rows on average. u, v and m are theirs."""
    g, h = np.sort(rng.integers(0, n // size, n)), rng.integers(0, 12, n)
    u, v, m = rng.normal(size=(3, n // size))[:, g]
    x, z, e = rng.normal(size=(3, n))
    columns = {"g": g, "h": h, "u": u, "v": v, "m": m, "of_h": rng.normal(size=12)[h], "e": e}
    columns |= {"x": x + m, "z": z, "t": np.arange(n) / n, "r": rng.random(n)}
    return pl.DataFrame(columns | {"k": rng.exponential(size=n), "l": rng.logistic(size=n)})


g, h, u, v, m, of_h, e, x, z, t, r, k, noise = map(pl.col, [*"ghuvm", "of_h", *"exztrkl"])
WAVE = (6 * t).sin()


def scenario(formula, response, size=10, counts=False, **options):
    def make(rng, n):
        data = table(rng, n, size).with_columns(y=response, c=(h % 3).cast(pl.String))
        if counts:
            data = data.with_columns(y=rng.poisson(np.exp(data["y"].to_numpy())))
        return formula, data, options | ({"loss": "poisson"} if counts else {})

    return make


SOUND = {
    "intercepts": scenario("y ~ x + z + (1 | g)", x + z + u + e),
    "pairs": scenario("y ~ x + m + (1 | g)", x + m + 2 * u + e, size=2),
    "weak groups": scenario("y ~ x + (1 | g)", x + u / 5 + e),
    "skewed errors": scenario("y ~ x + z + (1 | g)", x + u + k),
    "slopes": scenario("y ~ x + z + (z | g)", x + (1 + v / 2) * z + u + e),
    "crossed": scenario("y ~ x + (1 | g) + (1 | h)", x + u + of_h + e),
    "classes": scenario("y ~ x + z + (1 | g)", x / 2 + u + noise > 0),
    "counts": scenario("y ~ x + z + (1 | g)", 1 + x / 4 + u / 2, counts=True),
    "curve": scenario("y ~ s(t) + z", WAVE + z + e / 2),
    "straight curve": scenario("y ~ s(x) + s(z)", x + e),
    "curves by level": scenario("y ~ s(t, by=c)", WAVE * (h % 3) + e),
    "surface": scenario("y ~ te(t, r, k=6)", WAVE * r + e / 2),
    "curve of classes": scenario("y ~ s(t) + z", 2 * WAVE + noise > 0),
    "curve and groups": scenario("y ~ s(r) + z + (1 | g)", (6 * r).sin() + u + e),
    "clustered curve": scenario("y ~ s(t) + z", WAVE + u + e, cluster="g"),
}
FLAWED = {
    "few knots": ("knots", scenario("y ~ s(r, k=4) + z", (15 * r).sin() + e / 2)),
    "fast wave": ("knots", scenario("y ~ s(r)", (100 * r).sin() + e / 2)),
    "stiff cycle": ("knots", scenario("y ~ s(r, period=1, k=5, by=c)", (18.85 * r).sin() + e / 2)),
    "stiff surface": ("knots", scenario("y ~ te(t, r, k=3)", 4 * t * r + (9 * r).sin() + e / 2)),
    "missed curve": ("curvature", scenario("y ~ r + z + (1 | g)", (9 * r).sin() + u + e)),
    "missed pair": ("curvature", scenario("y ~ s(x) + s(z)", x + z + x * z + e)),
    "outlying group": ("outlying_group", scenario("y ~ z + (1 | g)", u + 8 * (g == 3) + e)),
    "two kinds": ("effect_distribution", scenario("y ~ z + (1 | g)", 6 * (v > 0) + u / 2 + e)),
    "missed slope": ("random_slope", scenario("y ~ x + z + (1 | g)", x + v * z / 2 + u + e)),
    "of counts": ("random_slope", scenario("y ~ z + (1 | g)", 1 + (v * z + u) / 3, counts=True)),
    "confounded": ("group_means", scenario("y ~ x + (1 | g)", x + 2 * m + u + e, size=4)),
    "three levels": ("few_levels", scenario("y ~ z + (1 | c)", z + h % 3 + e)),
}


def fitted(make, rows, seed):
    formula, data, options = make(np.random.default_rng(seed), rows)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lw.LeastwiseWarning)
        return lw.fit(formula, data, **options), data, options


def kinds(make, rows, seed):
    model, data, _ = fitted(make, rows, seed)
    return [one.kind for one in model.findings(data)]


if __name__ == "__main__":
    rows, seeds = map(int, sys.argv[1:])
    alarms = 0
    for place, (name, make) in enumerate(SOUND.items()):
        found = [kinds(make, rows, [place, seed]) for seed in range(seeds)]
        alarms += sum(map(bool, found))
        print(f"{name:20}", dict(Counter(kind for own in found for kind in own)))
    print(f"{alarms} of {seeds * len(SOUND)} sound data sets have a finding")
    for name, (wanted, make) in FLAWED.items():
        found = Counter(kind for seed in range(seeds) for kind in kinds(make, rows, seed))
        print(f"{name:20} {found.pop(wanted, 0)} of {seeds}", dict(found))
