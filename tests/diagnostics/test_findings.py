import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import leastwise as lw

scenarios = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("scenarios.py"))))


def made(name, rows=500):
    return scenarios.FLAWED[name][1](np.random.default_rng(1), rows)


@pytest.mark.long
def test_sound_data_has_a_finding_as_seldom_as_the_manual_says():
    manual = (Path(__file__).parents[2] / "docs/diagnostics.md").read_text(encoding="utf-8")
    promised = float(re.search(r"fewer than (\d+)% of fits", manual)[1]) / 100
    found = [
        kinds
        for name in scenarios.SOUND
        for rows, seeds in [(30, 7), (300, 7), (30_000, 1)]
        for kinds in scenarios.kinds(name, rows, range(seeds))
    ]
    assert np.mean([bool(kinds) for kinds in found]) < promised


@pytest.mark.parametrize("name", scenarios.FLAWED)
def test_each_defect_is_found_alone_and_its_advice_cures_it(name):
    formula, data, options = made(name)
    finding, *others = scenarios.findings(formula, data, options)
    # Errors that multiply also spread out: that is a second defect, not an echo of the first.
    assert all((name, one.kind) == ("exponential response", "spread") for one in others)
    assert finding.kind == scenarios.FLAWED[name][0]
    if better := finding.advice.partition("Try: ")[2]:
        assert finding.kind not in [one.kind for one in scenarios.findings(better, data, options)]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("square", "y ~ x + s(z)"),
        ("logarithm", "y ~ x + log(s)"),
        ("exponential response", "log(y) ~ x + z"),
        ("product", "x:z"),
        ("fan", "cov='hc3'"),
        ("four wild rows", "Rows 2, 6, 10 and 16 "),
        ("step", "row 35"),
    ],
)
def test_a_finding_is_specific(name, words):
    assert words in str(scenarios.findings(*made(name))[0])


def test_robust_errors_answer_a_growing_spread():
    formula, data, _ = made("fan")
    assert scenarios.findings(formula, data, {"cov": "hc3"}) == []


def test_too_few_rows():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 12)), rng.normal(size=30)
    assert [one.kind for one in lw.fit_arrays(x, y).findings(x, y)] == ["few_rows"]
    assert lw.fit_arrays(x, y, alpha=1.0).findings(x, y) == []


def test_significant_but_slight_defects_are_not_reported():
    data = scenarios.base(np.random.default_rng(0), 300_000)
    z, e = pl.col("z"), pl.col("e")
    data = data.with_columns(y=z + 0.03 * z**2 + (1 + 0.03 * z) * e + 0.1 * pl.col("t"))
    assert scenarios.findings("y ~ z", data, {}) == []


def test_a_curve_is_measured_on_all_rows():
    formula, data, _ = made("square", 60_000)
    before, after = lw.fit(formula, data), lw.fit("y ~ x + poly(z, 2)", data)
    assert (
        f"remove {1 - (after.sigma / before.sigma) ** 2:.0%} of"
        in before.findings(data)[0].evidence
    )


def test_an_exact_fit_has_no_patterns_in_its_rounding():
    data = pl.DataFrame({"x": np.linspace(0, 9, 200)}).with_columns(y=0.1 * pl.col("x") + 3)
    assert scenarios.findings("y ~ x", data, {}) == []


def found(formula, data, **options):
    return {one.kind: str(one) for one in scenarios.findings(formula, data, options)}


@pytest.fixture
def table():
    return scenarios.base(np.random.default_rng(5), 400)


x, z, s, e, u, t, ROW = (getattr(scenarios, name) for name in [*"xzseut", "ROW"])


def test_collinearity_names_the_bias_of_leaving_a_term_out(table):
    data = table.with_columns(s=x + 0.2 * u / 2).with_columns(y=x + s + e)
    words = found("y ~ x + s", data)["collinearity"]
    kept = "x" if "Leaving out 's'" in words else "s"
    shorter = lw.fit(f"y ~ {kept}", data)
    assert f"to {shorter[kept]:.3g}." in words
    assert "Try:" not in words


def test_lags_are_kept_and_summed(table):
    data = table.with_columns(s=x.cum_sum()).with_columns(a=s.shift(), y=s / 5 + 3 * e)
    total = lw.fit("y ~ s + a", data).test("s + a").estimate
    assert f"long-run effect: {total:.3g}" in found("y ~ s + a", data)["collinearity"]


def test_a_stored_square_is_no_finding(table):
    data = table.with_columns(a=z + 9, b=(z + 9) ** 2 / 100, y=z + e)
    assert found("y ~ a + b", data) == {}


def test_a_curve_keeps_its_lower_powers(table):
    assert "poly(z, 2)" in found("y ~ z | g", table.with_columns(y=z**2 + e))["curvature"]


def test_dependence_shows_beside_a_curve_in_time(table):
    data = table.with_columns(y=40 * (t - 0.5) ** 2 + scenarios.WANDER)
    assert "newey-west" in found("y ~ t", data)["dependence"]
    assert found("y ~ t", data, cov="newey-west").keys() == {"curvature"}
    assert found("y ~ t", table.with_columns(y=40 * (t - 0.5) ** 2 + e)).keys() == {"curvature"}


def test_a_floor_that_is_sorted_apart_is_no_drift(table):
    data = table.with_columns(y=(0.3 * x + e).clip(0)).sort(pl.col("y") == 0, maintain_order=True)
    kinds = found("y ~ x", data)
    assert "floor of 0" in kinds["response"]
    assert not {"drift", "dependence"} & kinds.keys()


def test_probabilities_outside_their_range(table):
    assert "impossible" in found("y ~ x", table.with_columns(y=1 * (2 * x + e > 0)))["response"]


def test_a_row_that_moves_only_its_own_dummy_is_no_finding(table):
    data = table.with_columns(g=ROW // 4)
    data = data.with_columns(x=pl.when(ROW.is_between(4, 7)).then(0).otherwise(x))
    assert "influence" not in found("y ~ x + C(g)", data.with_columns(y=x + e + 30 * (ROW == 7)))
