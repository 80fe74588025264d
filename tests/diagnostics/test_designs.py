"""Findings and named tests allow for how the rows were drawn: clusters, series, weights, plans."""

import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import leastwise as lw

scenarios = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("scenarios.py"))))
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def made(name, seed=1, rows=400):
    make = scenarios.SOUND.get(name) or scenarios.FLAWED[name][1]
    return make(np.random.default_rng(seed), rows)


def kinds(formula, data, **options):
    return [one.kind for one in scenarios.findings(formula, data, options)]


@pytest.mark.parametrize("name", ["clusters", "series"])
def test_only_undeclared_dependence_passes_for_a_curve(name):
    tables = [made(name, seed) for seed in range(25)]
    assert sum("curvature" in kinds(formula, data) for formula, data, _ in tables) >= 5
    assert sum(bool(kinds(formula, data, **options)) for formula, data, options in tables) <= 1


@pytest.mark.long
@pytest.mark.parametrize("name", ["clusters", "series"])
def test_named_tests_hold_their_level_under_dependence(name):
    def rejections(formula, data, options):
        return lw.fit(formula, data, **options).residual_tests(data)["p_value"][:2] < 0.05

    rates = np.mean([rejections(*made(name, seed)) for seed in range(50)], axis=0)
    assert (rates <= 0.1).all()


def test_named_tests_keep_their_power_under_clusters():
    data = made("clusters")[1]
    curved = data.with_columns(y=scenarios.z + scenarios.z**2 + scenarios.e)
    fanned = data.with_columns(y=(2.2 + scenarios.z) * scenarios.u)
    assert lw.fit("y ~ z", curved, cluster="c").residual_tests(curved)["p_value"][1] < 1e-4
    assert lw.fit("y ~ z", fanned, cluster="c").residual_tests(fanned)["p_value"][0] < 1e-3


def test_a_class_of_whole_clusters_is_no_leak():
    data = made("clusters", rows=4000)[1].with_columns(y=scenarios.shared(scenarios.u) > 0)
    assert "leak" in kinds("y ~ x + z", data)
    assert kinds("y ~ x + z", data, cluster="c") == []


def test_arrays_take_their_clusters_again():
    data = made("square within clusters")[1]
    x, y, cluster = data["x", "z"].to_numpy(), data["y"].to_numpy(), data["c"].to_numpy()
    model = lw.fit_arrays(x, y, cluster=cluster)
    [ours], [theirs] = (
        model.findings(x, y, cluster=cluster),
        scenarios.findings("y ~ x + z", data, {"cluster": "c"}),
    )
    assert ours.evidence == theirs.evidence
    with pytest.warns(lw.LeastwiseWarning, match="Pass it too, as cluster="):
        assert model.findings(x, y) == []
    with pytest.raises(lw.UsageError, match="Pass it too, as cluster="):
        model.residual_tests(x, y)


@pytest.mark.parametrize(
    "name",
    ["logistic", "logistic square", "poisson", "dispersed counts", "gamma", "fan", "one wild row"],
)
@pytest.mark.parametrize("cov", ["classical", "hc1"])
def test_the_scale_of_the_weights_changes_no_finding(name, cov):
    formula, data, options = made(name)
    options = options | {"weights": "w", "cov": cov}

    def found(scale):
        scaled = data.with_columns(w=(1 + pl.col("w") / 20) * scale)
        return [(one.kind, one.title) for one in scenarios.findings(formula, scaled, options)]

    assert found(1e-7) == found(1) == found(1e5)
    if name in scenarios.SOUND:
        assert found(1) == []
    elif cov == "classical":
        assert found(1)[0][0] == scenarios.FLAWED[name][0]


FACTORIAL = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))
STAR = np.vstack([FACTORIAL, 2 * np.eye(4), -2 * np.eye(4), np.zeros((4, 4))])
SQUARE = [(i, j, (i + j) % 5, (i + 2 * j) % 5) for i in range(5) for j in range(5)]


@pytest.mark.parametrize(
    ("formula", "runs"),
    [
        ("y ~ (a + b + c + d)^2", FACTORIAL),
        ("y ~ (a + b + c + d)^2", FACTORIAL[1:]),
        ("y ~ (a + b + c + d)^2 + I(a^2) + I(b^2) + I(c^2) + I(d^2)", STAR),
        ("y ~ C(a) + C(b) + C(c) + covariate", SQUARE),
    ],
)
def test_a_planned_experiment_has_rows_enough(formula, runs):
    rng, data = np.random.default_rng(3), dict(zip("abcd", np.array(runs).T, strict=True))
    data |= {"y": data["a"] + rng.normal(size=len(runs)), "covariate": rng.normal(size=len(runs))}
    assert kinds(formula, data) == []


def test_unplanned_categories_are_still_too_many_and_get_no_ridge():
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.integers(0, 2, 30) for j in range(12)} | {"y": rng.normal(size=30)}
    [finding] = lw.fit("y ~ .", data).findings(data)
    assert finding.kind == "few_rows"
    assert "ridge" not in finding.advice


def test_trials_count_as_rows():
    data = {"x": [0.1, 0.5, 0.7, 1.2, 2], "a": [30, 41, 44, 58, 75], "b": [70, 59, 56, 42, 25]}
    assert kinds("cbind(a, b) ~ x + I(x^2)", data) == []
