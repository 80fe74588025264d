"""How often 95% intervals hold the true slope. Run this file to print the manual's table."""

import warnings

import numpy as np
import pytest
from scipy.stats import binom

import leastwise as lw

CASES = {
    "absorbed": ("y ~ x | unit + time", {"cluster": "unit"}),
    "Poisson": ("even ~ bounded | unit + time", {"cluster": "unit", "loss": "poisson"}),
    "instrumented": ("z ~ 1 | unit + time | e ~ x", {"cluster": "unit"}),
    "Driscoll–Kraay": ("w ~ shocked | unit", {"cov": "newey-west", "time": "time"}),
}
# Where a few units hold most of the counts, clustered errors run small. The manual says how much.
UNEVEN = {"uneven Poisson": ("count ~ x | unit + time", CASES["Poisson"][1])}


def simulated(rng, units, times):
    """The slope is 0.5. Both x and the error wander within a unit, and go with its effect."""
    x, error = rng.standard_normal((2, units, times)).cumsum(axis=2) / times**0.5
    effects = rng.standard_normal((units, 1)) / 2 + rng.standard_normal(times) / 2
    x, common = x + effects, rng.standard_normal((2, 1, times))
    e, shocked = x + error, rng.standard_normal((units, times)) + common[0]
    columns = {
        "x": x,
        "y": x / 2 + effects + error,
        "e": e,
        "z": e / 2 + effects + error,
        "count": rng.poisson(np.exp(1 + x / 2 + effects + error / 2)),
        "bounded": np.tanh(x),
        "even": rng.spawn(1)[0].poisson(np.exp(1 + (np.tanh(x) + effects + np.tanh(error)) / 2)),
        "shocked": shocked,
        "w": shocked / 2 + effects + common[1],
        **dict(zip(("unit", "time"), np.indices((units, times)), strict=True)),
    }
    return {name: values.ravel() for name, values in columns.items()}


DRAWS = {
    "logistic": lambda rng, mean: rng.binomial(1, mean / (1 + mean)),
    "gamma": lambda rng, mean: rng.gamma(2, mean),
    "tweedie(1.5)": lambda rng, mean: rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5),
    "negative_binomial": lambda rng, mean: rng.negative_binomial(2, 1 / (1 + mean)),
}


def least_share(runs):
    """Intervals that truly cover 95% fall below this share less than one time in twenty."""
    return binom.ppf(0.05, runs, 0.95) / runs


def coverage_under(loss, runs, units, times, **options):
    """With independent rows, so that the classical errors should hold."""
    rng, unit, covered = np.random.default_rng(0), np.arange(units * times) // times, []
    for _ in range(runs):
        effects = rng.standard_normal(units)[unit] / 2
        x = rng.standard_normal(len(unit)) + effects
        data = {"y": DRAWS[loss](rng, np.exp(x / 2 + effects)), "x": x, "unit": unit}
        with warnings.catch_warnings(action="ignore"):
            row = lw.fit("y ~ x | unit", data, loss=loss, **options).tidy().row(0, named=True)
        covered.append(row["conf_low"] < 0.5 < row["conf_high"])
    return np.mean(covered)


@pytest.mark.long
@pytest.mark.parametrize("loss", DRAWS)
def test_intervals_cover_under_other_losses(loss):
    assert coverage_under(loss, 40, 20, 40) >= least_share(40)


def coverage(runs, formula, options):
    rng, shape = np.random.default_rng(0), (10, 100) if "time" in options else (100, 8)
    with warnings.catch_warnings(action="ignore"):
        fits = (lw.fit(formula, simulated(rng, *shape), **options) for _ in range(runs))
        rows = [model.tidy().row(0, named=True) for model in fits]
    return np.mean([row["conf_low"] < 0.5 < row["conf_high"] for row in rows])


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_intervals_cover(case):
    assert least_share(100) <= coverage(100, *CASES[case]) < 1


if __name__ == "__main__":
    for case, (formula, options) in (CASES | UNEVEN).items():
        classical = {key: value for key, value in options.items() if key == "loss"}
        print(case, coverage(1000, formula, options), coverage(1000, formula, classical))
    for loss, shape in [*((loss, (40, 40)) for loss in DRAWS), ("logistic", (400, 4))]:
        clustered = coverage_under(loss, 400, *shape, cluster="unit")
        print(loss, shape, clustered, coverage_under(loss, 400, *shape))
