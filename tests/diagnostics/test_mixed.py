"""Diagnostics of models with smooths and random effects."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw
from leastwise.diagnostics.checks.groups import shapiro_francia

scenarios = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("mixed_scenarios.py"))))
SOUND, FLAWED = scenarios.SOUND, scenarios.FLAWED
e, r, t, u, z = map(pl.col, "ertuz")


@pytest.fixture(scope="module")
def table():
    rows = scenarios.table(np.random.default_rng(5), 300, 10)
    return rows.with_columns(y=(6 * t).sin() + z + e / 2)


@pytest.mark.parametrize("name", SOUND)
def test_sound_data_has_no_finding(name):
    assert scenarios.kinds(SOUND[name], 300, 1) == []


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("name", FLAWED)
def test_a_defect_is_found_and_its_formula_cures_it(name):
    kind, make = FLAWED[name]
    model, data, options = scenarios.fitted(make, 500, 1)
    [finding] = [one for one in model.findings(data) if one.kind == kind]
    if kind in ("outlying_group", "effect_distribution"):
        assert ("Level '3' of 'g'" in finding.title) == (kind == "outlying_group")
        return
    cured = lw.fit(finding.advice.split("Try: ")[1], data, **options)
    assert kind not in [one.kind for one in cured.findings(data)]


def test_the_slope_within_levels_is_that_of_absorbing():
    model, data, _ = scenarios.fitted(FLAWED["confounded"][1], 500, 1)
    within = data.select(pl.col("x", "y") - pl.col("x", "y").mean().over("g")).to_numpy().T
    slope = within[0] @ within[1] / (within[0] @ within[0])
    assert f"within the levels about {slope:.3g}." in model.findings(data)[0].evidence


def test_a_smooth_is_advised_only_where_it_can_be_fitted(table):
    data = table.with_columns(y=(9 * r).sin() + z + e / 3)
    assert str(lw.fit("y ~ r + z", data).findings(data)[0]).endswith("y ~ z + s(r)")
    for options in {"alpha": 1e-4}, {"loss": "quantile(0.5)"}:
        [finding] = lw.fit("y ~ r + z", data, **options).findings(data)
        assert finding.kind == "curvature"
        assert " s(r)" not in finding.advice


def test_advice_beside_random_effects_names_no_refused_option(table):
    data = table.with_columns(y=3 * z + u + e * (z / 2).exp())
    [finding] = [it for it in lw.fit("y ~ z + (1 | g)", data).findings(data) if it.kind == "spread"]
    assert "cov" not in finding.advice


def test_the_test_of_normality_holds_its_level():
    draws = np.random.default_rng(0).normal(size=(1500, 40))
    fits, p_values = np.array([shapiro_francia(one) for one in draws]).T
    assert 0.035 < np.mean(p_values < 0.05) < 0.065
    assert fits[0] == pytest.approx(stats.probplot(draws[0])[1][2] ** 2, abs=2e-3)


@pytest.mark.parametrize("options", [{}, {"cov": "hc3"}, {"cluster": "h"}])
def test_leverages_are_those_of_the_penalised_hat_matrix(table, options, tmp_path):
    """With a natural spline on given knots, and the penalty whose hat matrix has the same trace."""
    from scipy.interpolate import CubicSpline
    from scipy.optimize import brentq

    lw.fit("y ~ s(t, knots=[0.2, 0.4, 0.6, 0.8]) + z", table, **options).save(tmp_path / "m.json")
    model, at = lw.load(tmp_path / "m.json"), table["t"].to_numpy()
    spline = CubicSpline([0, 0.2, 0.4, 0.6, 0.8, at.max()], np.eye(6), bc_type="natural")
    columns, bends = np.c_[spline(at), table["z"]], spline(np.linspace(0, at.max(), 20_001), 2)
    penalty = np.pad(bends.T @ bends / len(bends), (0, 1))

    def hat(weight):
        return columns @ np.linalg.solve(columns.T @ columns + np.exp(weight) * penalty, columns.T)

    matrix = hat(brentq(lambda weight: np.trace(hat(weight)) - model.edf, -25, 10))
    found, h = model.diagnose(table), matrix.diagonal()
    assert_allclose(found["fitted"], matrix @ table["y"].to_numpy(), atol=1e-4)
    assert_allclose(found["leverage"], h, rtol=1e-3)
    cooks = found["residual"] ** 2 * h / (model.edf * model.sigma**2 * (1 - h) ** 2)
    assert_allclose(found["cooks_distance"], cooks, rtol=1e-3)


def test_a_wild_row_is_named_without_a_basis_column(table):
    data = table.with_columns(y=pl.col("y") + 40 * (t == 0))
    [finding] = [it for it in lw.fit("y ~ s(t) + z", data).findings(data) if it.kind == "influence"]
    assert finding.evidence.startswith("Row 1 has")
    assert "s(t)[" not in finding.evidence


def test_what_does_not_apply_is_null_or_refused(table):
    model = lw.fit("y ~ z + (1 | g)", table)
    found = model.diagnose(table)
    assert_allclose(found["residual"], table["y"] - model.predict(table))
    assert found["leverage"].is_null().all()
    rising = lw.fit("y ~ s(z, monotone='increasing')", table)
    assert rising.diagnose(table)["leverage"].is_null().all()
    for one in model, lw.fit("y ~ s(t)", table):
        with pytest.raises(lw.UsageError, match="smooths, random effects"):
            one.residual_tests(table)


@pytest.mark.parametrize("other", ["s(t)", "(1 | g)"])
def test_inflation_is_of_the_plain_terms(table, other):
    data = table.with_columns(x=z + r / 2, y=pl.col("y") + u)
    model = lw.fit(f"y ~ x + z + {other}", data)
    errors = dict(zip(model.terms, model.std_error, strict=True))
    both = model.test("x + z = 0").std_error ** 2
    correlation = (both - errors["x"] ** 2 - errors["z"] ** 2) / (2 * errors["x"] * errors["z"])
    assert model.vif()["term"].to_list() == ["x", "z"]
    assert_allclose(model.vif()["vif"], 1 / (1 - correlation**2))
    [finding] = [one for one in model.findings(data) if one.kind == "collinearity"]
    assert "s(t)" not in str(finding)
