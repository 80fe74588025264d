import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.dataset import Given
from leastwise.diagnostics import diagnose

FORMULA = "y ~ x + z + g"
z_has_an_outlier = pytest.mark.filterwarnings("ignore:very few clusters carry the estimate of 'z'")


@z_has_an_outlier
@pytest.mark.parametrize("options", [{}, {"cov": "hc3"}, {"cluster": "firm"}, {"solver": "newton"}])
@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares_influence_equals_statsmodels(data, tmp_path, options, weights):
    peer = smf.wls(FORMULA, data, weights=data.w if weights else 1.0).fit()
    influence = sm.OLS(peer.model.wendog, peer.model.wexog).fit().get_influence()
    lw.fit(FORMULA, data, weights=weights, **options).save(tmp_path / "model.json")
    found = lw.load(tmp_path / "model.json").diagnose(data)
    expected = {
        "fitted": peer.fittedvalues,
        "residual": peer.resid,
        "studentized": influence.resid_studentized_external,
        "leverage": influence.hat_matrix_diag,
        "cooks_distance": influence.cooks_distance[0],
    }
    assert found.columns == list(expected)
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"cov": "hc1"}, {"loss": "multinomial"}])
def test_logistic_influence_equals_statsmodels(data, options):
    family = sm.families.Binomial()
    peer = smf.glm("c ~ x + g", data, family=family, var_weights=data.w).fit(tol=1e-13)
    found = lw.fit("C(c) ~ x + g", data, weights="w", **options).diagnose(data)
    hat, deviance = peer.get_hat_matrix_diag(), peer.resid_deviance
    pearson = peer.resid_pearson**2 * hat / (1 - hat)
    assert_allclose(found["fitted"], peer.fittedvalues, rtol=1e-6)
    assert_allclose(found["residual"], deviance, rtol=1e-6)
    assert_allclose(found["leverage"], hat, rtol=1e-6)
    assert_allclose(found["cooks_distance"], pearson / (1 - hat) / 4, rtol=1e-6)
    assert_allclose(found["studentized"], np.sign(deviance) * np.sqrt(deviance**2 + pearson), 1e-6)


@pytest.mark.parametrize("cov", ["classical", "hc1"])
def test_cooks_distance_of_many_classes_is_one_newton_step_without_the_row(data, cov):
    found = lw.fit("C(k) ~ x", data, cov=cov).diagnose(data)
    peer = smf.mnlogit("k ~ x", data).fit(disp=False, tol=1e-12)
    rest, params = smf.mnlogit("k ~ x", data.drop(5)), peer.params.to_numpy().ravel("F")
    step = np.linalg.solve(rest.hessian(params), rest.score(params))
    expected = -step @ peer.model.hessian(params) @ step / 4
    assert found["cooks_distance"][5] == pytest.approx(expected, rel=1e-5)
    assert found["leverage"].sum() == pytest.approx(4)
    assert (found["residual"] ** 2).sum() == pytest.approx(-2 * peer.llf)


@z_has_an_outlier
def test_rows_that_were_not_fitted_are_null_whatever_the_batches(data):
    data = data.astype({"firm": float})
    data.loc[3, "x"], data.loc[8, "w"], data.loc[9, "firm"] = np.nan, 0, np.nan
    model = lw.fit(FORMULA, data, weights="w", cluster="firm")
    found = diagnose(model._fit, Given(data), batch_rows=1)
    assert found["fitted"].is_null().arg_true().to_list() == [3, 8, 9]
    assert_allclose(found.to_numpy(), model.diagnose(data).to_numpy(), rtol=1e-9)


def test_a_row_of_leverage_one_has_no_studentised_residual(data):
    data = data.assign(g=["lone", *data.g[1:]])
    row = lw.fit(FORMULA, data).diagnose(data).row(0, named=True)
    assert row["leverage"] == pytest.approx(1)
    assert row["studentized"] is row["cooks_distance"] is None


def test_ridge_has_leverage_and_nothing_that_needs_sigma(data):
    x = data[["x", "z"]].to_numpy()
    found = lw.fit_arrays(x, data.y, alpha=0.3, standardize=False).diagnose(x, data.y)
    full = sm.add_constant(x)
    hat = full @ np.linalg.solve(full.T @ full + 0.3 * len(x) * np.diag([0, 1, 1]), full.T)
    assert_allclose(found["leverage"], hat.diagonal())
    assert found["studentized"].null_count() == found["cooks_distance"].null_count() == len(x)


def test_weights_of_arrays_must_be_given_again(data):
    x = data[["x", "z"]].to_numpy()
    model = lw.fit_arrays(x, data.y, weights=data.w)
    expected = lw.fit("y ~ x + z", data, weights="w").diagnose(data)
    assert_allclose(model.diagnose(x, data.y, data.w).to_numpy(), expected.to_numpy())
    with pytest.raises(lw.UsageError, match="with weights"):
        model.diagnose(x, data.y)
