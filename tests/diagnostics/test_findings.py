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


def test_sound_data_seldom_has_a_finding():
    found = [
        kinds
        for name in scenarios.SOUND
        for rows, seeds in [(30, 4), (300, 4), (30_000, 1)]
        for kinds in scenarios.kinds(name, rows, range(seeds))
    ]
    assert np.mean([bool(kinds) for kinds in found]) < 0.05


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
        ("square", "poly(z, 2)"),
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
