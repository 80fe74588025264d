import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import table
from scipy import stats
from sklearn.linear_model import Ridge

import leastwise as lw

FORMULAS = ["y ~ x + z", "y ~ x * g + h", "y ~ 0 + x + z", "y ~ g * h + x:h"]


def reference(formula, frame, weighted, cov):
    model = smf.wls(formula, frame, weights=frame.w if weighted else 1.0)
    if cov == "cluster":
        return model.fit(cov_type="cluster", cov_kwds={"groups": frame.site}, use_t=True)
    return model.fit(cov_type="nonrobust" if cov == "classical" else cov.upper(), use_t=True)


def ours(formula, frame, weighted, cov, **options):
    choice = {"cluster": "site"} if cov == "cluster" else {"cov": cov}
    return lw.fit(formula, frame, weights="w" if weighted else None, **choice, **options)


def assert_same_table(model, peer):
    tidy = model.tidy()
    bounds = peer.conf_int()
    columns = [peer.params, peer.bse, peer.tvalues, peer.pvalues, bounds[0], bounds[1]]
    for name, expected in zip(tidy.columns[1:7], columns, strict=True):
        np.testing.assert_allclose(tidy[name], expected[model.terms], rtol=1e-7, atol=1e-12)


@settings(max_examples=60)
@given(
    st.sampled_from(FORMULAS),
    st.integers(0, 1000),
    st.booleans(),
    st.sampled_from(["classical", "hc0", "hc1", "hc2", "hc3", "cluster"]),
    st.sampled_from([None, 17]),
)
def test_inference_equals_statsmodels(formula, seed, weighted, cov, batch_rows):
    frame = table(90, seed)
    model = ours(formula, frame, weighted, cov, batch_rows=batch_rows)
    peer = reference(formula, frame, weighted, cov)
    assert_same_table(model, peer)
    assert [model.r_squared, model.adj_r_squared, model.sigma**2, model.f_statistic] == (
        pytest.approx([peer.rsquared, peer.rsquared_adj, peer.scale, peer.fvalue], rel=1e-8)
    )
    # Sigma counts as a parameter here, as in R.
    assert [model.log_likelihood, model.aic, model.bic] == (
        pytest.approx([peer.llf, peer.aic + 2, peer.bic + np.log(90)], rel=1e-10)
    )


@pytest.mark.parametrize("cov", ["classical", "hc3", "cluster"])
def test_many_levels_are_summed_by_their_codes(cov):
    frame = table(9000).assign(k=lambda f: [f"k{place % 70:02}" for place in range(len(f))])
    formula = "y ~ x + k + z * g"
    model, peer = ours(formula, frame, True, cov), reference(formula, frame, True, cov)
    assert_same_table(model, peer)
    bounds = model.predict_interval(frame, "confidence")
    critical = stats.t.ppf(0.975, 11 if cov == "cluster" else peer.df_resid)
    expected = critical * peer.get_prediction().se_mean
    np.testing.assert_allclose(bounds["upper"] - bounds["prediction"], expected, rtol=1e-8)


def test_robust_errors_survive_a_large_mean():
    frame = table(300).assign(x=lambda f: f.x.round(0))
    for choice in ({"cov": "hc3"}, {"cluster": "site"}):
        near = lw.fit("y ~ x + z", frame, **choice)
        far = lw.fit("y ~ x + z", frame.assign(x=frame.x + 1e9), **choice)
        np.testing.assert_allclose(far.std_error[1:], near.std_error[1:], rtol=1e-8)


def test_a_row_of_leverage_one_leaves_its_own_term_without_an_error():
    frame = table(40)
    frame.loc[6, "g"] = "rare"
    with pytest.warns(lw.LeastwiseWarning, match="row 7 has leverage 1"):
        model = lw.fit("y ~ x + g", frame, cov="hc3")
    assert np.isnan(model.std_error[-1])
    without = smf.ols("y ~ x + g", frame.drop(6)).fit(cov_type="HC3")
    np.testing.assert_allclose(model.std_error[:-1], without.bse[model.terms[:-1]])


def test_standardised_coefficients_are_those_of_standardised_columns():
    frame = table()[["y", "x", "z"]]
    peer = smf.ols("y ~ x + z", (frame - frame.mean()) / frame.std()).fit()
    standardized = lw.fit("y ~ x + z", frame).tidy()["standardized"]
    assert standardized[0] is None
    np.testing.assert_allclose(standardized[1:], peer.params.iloc[1:])


@pytest.mark.parametrize("standardize", [False, True])
def test_ridge_equals_scikit_learn(standardize):
    frame = table()
    x, w = frame[["x", "z"]].to_numpy(), frame.w.to_numpy()
    scales = np.sqrt(np.cov(x.T, aweights=w, ddof=0).diagonal()) if standardize else 1.0
    peer = Ridge(alpha=0.3 * w.sum()).fit(x / scales, frame.y, w)
    model = lw.fit("y ~ x + z", frame, weights="w", alpha=0.3, standardize=standardize)
    np.testing.assert_allclose(model.coef, [peer.intercept_, *peer.coef_ / scales])
    assert model.r_squared == pytest.approx(peer.score(x / scales, frame.y, w))
    assert np.isnan(model.std_error).all()


@pytest.mark.parametrize("cov", ["classical", "hc0", "cluster"])
def test_logistic_errors_equal_statsmodels(cov):
    frame = table(400).assign(y=lambda f: (f.y + 8 * np.sin(np.arange(400)) > 21).astype(int))
    kinds = {"classical": "nonrobust", "hc0": "HC0", "cluster": "cluster"}
    groups = {"cov_kwds": {"groups": frame.site}} if cov == "cluster" else {}
    peer = smf.logit("y ~ x + g", frame).fit(cov_type=kinds[cov], disp=0, **groups)
    model = ours("y ~ x + g", frame, False, cov, loss="logistic")
    np.testing.assert_allclose(model.std_error, peer.bse[model.terms], rtol=1e-6)
    assert [model.log_likelihood, model.aic] == pytest.approx([peer.llf, peer.aic])


def test_logistic_hc3_follows_its_formula():
    frame = table(300)
    y = (frame.y + 8 * np.sin(np.arange(300)) > 21).to_numpy(float)
    x = sm.add_constant(frame[["x", "z"]].to_numpy())
    p = sm.Logit(y, x).fit(disp=0).predict()
    bread = np.linalg.inv(x.T * (p * (1 - p)) @ x)
    leverage = p * (1 - p) * np.einsum("ij,jk,ik->i", x, bread, x)
    meat = x.T * ((y - p) / (1 - leverage)) ** 2 @ x
    model = lw.fit_arrays(x[:, 1:], y, loss="logistic", cov="hc3")
    np.testing.assert_allclose(model.std_error, np.sqrt((bread @ meat @ bread).diagonal()), 1e-6)


def test_multinomial_robust_errors_equal_statsmodels():
    frame = table(300)
    codes, x = pd.factorize(frame.g, sort=True)[0], sm.add_constant(frame[["x", "z"]].to_numpy())
    peer = sm.MNLogit(codes, x).fit(cov_type="HC0", disp=0)
    robust = lw.fit("g ~ x + z", frame, cov="hc0")
    np.testing.assert_allclose(robust.std_error, peer.bse.T.ravel(), rtol=1e-6)
    # With a cluster for each row, the two sandwiches differ by a known factor.
    alone = lw.fit("g ~ x + z", frame.assign(row=np.arange(300)), cluster="row")
    np.testing.assert_allclose(alone.std_error, robust.std_error * np.sqrt(300 / 294), rtol=1e-8)


def test_least_squares_on_two_classes_codes_them_as_signs():
    frame = table()
    model = lw.fit("h ~ x + z", frame, loss="squared")
    peer = smf.ols("sign ~ x + z", frame.assign(sign=np.where(frame.h == "v", 1, -1))).fit()
    np.testing.assert_allclose(model.coef, peer.params)
    assert model.predict(frame).tolist() == np.where(peer.fittedvalues > 0, "v", "u").tolist()
