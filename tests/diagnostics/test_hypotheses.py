import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.outliers_influence import variance_inflation_factor

import leastwise as lw


@pytest.mark.parametrize("cov", ["classical", "hc3"])
@pytest.mark.parametrize(
    "hypothesis", ["x = z", "2*x - z = 1, g[T.b] = 0", "x = z = 0", "(x + z) / 2 = -Intercept", "z"]
)
def test_wald_tests_equal_statsmodels(data, cov, hypothesis):
    kind = {"classical": "nonrobust", "hc3": "HC3"}[cov]
    peer = smf.wls("y ~ x + z + g", data, weights=data.w).fit(cov_type=kind)
    expected = peer.f_test(hypothesis)
    found = lw.fit("y ~ x + z + g", data, weights="w", cov=cov).test(hypothesis)
    assert (found.df, found.df_denominator) == (expected.df_num, expected.df_denom)
    assert_allclose([found.statistic, found.p_value], [expected.fvalue, expected.pvalue], 1e-8)


def test_a_classifier_is_tested_by_chi_squared(data):
    peer = smf.logit("c ~ x + z", data).fit(disp=False).t_test("x - z = 1")
    found = lw.fit("C(c) ~ x + z", data).test(["x - z = 1"])
    assert_allclose([found.estimate + 1, found.std_error], [peer.effect[0], peer.sd[0, 0]], 1e-6)
    assert found.p_value == pytest.approx(peer.pvalue, rel=1e-6)
    assert "chi-squared(1)" in str(found)


def test_every_term_can_be_named_as_the_model_spells_it(data):
    data = data.rename(columns={"z": "a - b", "w": "2 w"}).assign(g=data.g + ", =")
    model = lw.fit("C(k) ~ poly(x, 2) + `a - b` * g + log(`2 w`)", data)
    for term, coef in zip(model.terms, model.coef, strict=True):
        assert model.test(f"-2*{term} == 1e0").estimate == pytest.approx(-2 * coef - 1)
    assert model.test("1|`a - b` = 1|poly(x,2)[1]").df == 1


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x = 1, x = 2", "contradict"),
        ("x = z, z = 0, x = 0", "redundant"),
        ("log(x - x) = 0", "no finite value"),
        ("x - x = 0", "cancel"),
        ("xx = 0", "no coefficient 'xx'"),
        ("g = 1", r"'g\[T.b\]' or 'g\[T.c\]'"),
        ("twice = 0", "dropped 'twice'"),
        ("x = ", "lacks a term"),
        ("x / 0 = 1", "divides by 0"),
        ("x = 1e999", "too large"),
        ("(" * 500 + "x", "too many brackets"),
        ([], "is text"),
    ],
)
def test_a_bad_hypothesis_is_explained(data, hypothesis, message):
    with pytest.warns(lw.LeastwiseWarning, match="dropped"):
        model = lw.fit("y ~ x + z + g + twice", data.assign(twice=2 * data.x))
    with pytest.raises(lw.UsageError, match=message):
        model.test(hypothesis)


def test_a_penalised_fit_has_no_tests(data):
    with pytest.raises(lw.UsageError, match="standard errors"):
        lw.fit("y ~ x", data, alpha=1).anova()


@pytest.mark.parametrize("robust", [None, "hc3"])
def test_anova_equals_statsmodels_type_two(data, robust):
    formula = "y ~ x * g + z"
    peer = sm.stats.anova_lm(smf.wls(formula, data, weights=data.w).fit(), typ=2, robust=robust)
    found = lw.fit(formula, data, weights="w", cov=robust or "classical").anova()
    peer = peer.loc[found["term"].to_list()]
    assert_allclose(found["df", "statistic", "p_value"], peer[["df", "F", "PR(>F)"]], rtol=1e-8)
    assert set(found["type"]) == {"II"}
    if not robust:
        assert_allclose(found["sum_of_squares"], peer["sum_sq"])


def test_vif_equals_statsmodels_and_its_generalisation(data):
    x = smf.ols("y ~ x + z + g", data).exog  # Intercept, g[T.b], g[T.c], x, z
    correlations, det = np.corrcoef(x[:, 1:].T), np.linalg.det
    general = det(correlations[:2, :2]) * det(correlations[2:, 2:]) / det(correlations)
    expected = [variance_inflation_factor(x, 3), variance_inflation_factor(x, 4), general]
    assert_allclose(lw.fit("y ~ x + z + g", data).vif()["vif"], expected)
    classifier = lw.fit("C(c) ~ x + z + g", data)
    with pytest.raises(lw.UsageError, match="training rows"):
        classifier.vif()


def test_weighted_vif_is_that_of_the_weighted_auxiliary_regression(data):
    expected = 1 / (1 - smf.wls("x ~ z + g", data, weights=data.w).fit().rsquared)
    assert lw.fit("y ~ x + z + g", data, weights="w").vif()["vif"][0] == pytest.approx(expected)
