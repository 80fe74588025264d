"""Figures against statsmodels, scikit-learn, SciPy's distributions and its linear programmes."""

import numpy as np
import pytest
import statsmodels.api as sm
from losses.cases import design, table
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from sklearn.svm import SVC

import leastwise as lw
from leastwise import tuning

FRAME = table()
X = design(FRAME).astype(float)
TERMS = ["Intercept", "g[T.b]", "g[T.c]", "x", "z"]
families, links = sm.families, sm.families.links
GLMS = [
    ("poisson", "count", families.Poisson()),
    ("negative_binomial(2)", "spread", families.NegativeBinomial(alpha=0.5)),
    ("gamma", "amount", families.Gamma(links.Log())),
    ("tweedie(1.5)", "claim", families.Tweedie(links.Log(), 1.5)),
    ("logistic", "yes", families.Binomial()),
    ("probit", "yes", families.Binomial(links.Probit())),
    ("cloglog", "yes", families.Binomial(links.CLogLog())),
]


def fitted(response, loss, more="", data=FRAME, **options):
    model = lw.fit(f"{response} ~ g + x + z{more}", data, loss=loss, **options)
    assert model.terms == TERMS
    return model


@pytest.mark.parametrize(("loss", "response", "family"), GLMS, ids=[row[0] for row in GLMS])
def test_generalised_linear_models(loss, response, family):
    model = fitted(response, loss, " + offset(shift)", weights="w", cov="classical")
    glm = sm.GLM(FRAME[response], X, family, offset=FRAME["shift"], var_weights=FRAME.w)
    peer = glm.fit(tol=1e-14, tol_criterion="params")
    assert_allclose(model.coef, peer.params, rtol=1e-9)
    assert_allclose(model.std_error, peer.bse, rtol=1e-8)
    figures = [model.deviance, model.null_deviance, model.dispersion]
    assert_allclose(figures, [peer.deviance, peer.null_deviance, peer.scale], rtol=1e-7)
    assert model.digits > 10


@pytest.mark.parametrize(("loss", "response", "family"), GLMS, ids=[row[0] for row in GLMS])
def test_sandwiches_have_the_expected_information_as_bread(loss, response, family):
    glm = sm.GLM(FRAME[response], X, family)
    coef = glm.fit(tol=1e-14, tol_criterion="params").params
    bread = np.linalg.inv(glm.hessian(coef, scale=1, observed=False))
    scores = glm.score_obs(coef, scale=1)
    expected = np.sqrt(np.diag(bread @ scores.T @ scores @ bread))
    assert_allclose(fitted(response, loss, cov="HC0").std_error, expected, rtol=1e-8)


def test_likelihoods_have_their_constants():
    model = fitted("count", "poisson")
    expected = stats.poisson.logpmf(FRAME["count"], model.predict(FRAME)).sum()
    assert_allclose([model.log_likelihood, model.aic], [expected, 10 - 2 * expected])
    model = fitted("amount", "gamma")
    shape = len(X) / model.deviance
    expected = stats.gamma.logpdf(FRAME.amount, shape, scale=model.predict(FRAME) / shape).sum()
    assert_allclose([model.log_likelihood, model.aic], [expected, 12 - 2 * expected])


def test_quasi_likelihood_and_rate_ratios():
    model = fitted("spread", "poisson", cov="quasi")
    peer = sm.GLM(FRAME.spread, X, families.Poisson()).fit(scale="X2", use_t=True, tol=1e-13)
    ratios = model.tidy(level=0.9, exponentiate=True)
    assert_allclose(model.dispersion, peer.scale)
    assert_allclose(ratios["estimate"], np.exp(peer.params))
    assert_allclose(ratios["conf_low", "conf_high"], np.exp(peer.conf_int(0.1)), rtol=1e-6)
    assert "rate ratio" in model.summary(exponentiate=True)


@pytest.mark.parametrize(
    ("response", "options"), [("cbind(hits, misses)", {}), ("share", {"weights": "trials"})]
)
def test_shares(response, options):
    model = fitted(response, "binomial", **options)
    peer = sm.GLM(FRAME[["hits", "misses"]], X, families.Binomial()).fit(tol=1e-13)
    assert (model.n_obs, model.classes) == (len(X), None)
    assert_allclose([model.coef, model.std_error], [peer.params, peer.bse], rtol=1e-6)
    assert_allclose([model.deviance, model.aic], [peer.deviance, peer.aic])
    assert_allclose(model.predict(FRAME[["x", "z", "g"]]), peer.fittedvalues)


def test_theta_is_estimated_by_likelihood():
    model = fitted("spread", "negative_binomial")
    peer = sm.NegativeBinomial(FRAME.spread, X).fit(np.r_[model.coef, 0.4], "newton", disp=0)
    assert_allclose(np.r_[model.coef, 1 / model.theta], peer.params, rtol=1e-6)
    assert_allclose([model.log_likelihood, model.aic], [peer.llf, peer.aic])


def test_counts_with_little_spread_give_the_poisson_fit():
    with pytest.warns(lw.LeastwiseWarning, match="no more than Poisson"):
        model = fitted("trials", "negative_binomial", data=FRAME.assign(trials=FRAME.n + 4))
    assert_allclose(model.coef, sm.Poisson(FRAME.n + 4, X).fit(disp=0).params, atol=1e-8)


def test_huber_solves_the_equations_of_proposal_2():
    model = fitted("number", "huber")
    delta, residuals = model.loss_parameters["delta"], FRAME.number - X @ model.coef
    clipped = np.clip(residuals, -delta, delta)
    if_normal = stats.norm.expect(lambda z: min(z * z, 1.345**2), epsabs=1e-12)
    assert_allclose(X.T @ clipped, 0, atol=1e-7)
    assert clipped @ clipped / (len(X) - 5) == pytest.approx(if_normal * (delta / 1.345) ** 2)


def least_pinball(x, y, tau, w):
    """By the dual programme: the greatest y·a with Xᵀa = 0 and (τ − 1) w ≤ a ≤ τ w."""
    bounds = np.outer(w, [tau - 1, tau])
    return -optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds).fun


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:there are too few rows for any to lie beyond")
@pytest.mark.parametrize("seed", range(24))
def test_quantiles_are_the_exact_minimum(seed, monkeypatch):
    """Ties, rare levels, heavy tails and sorted rows; whole, and by the rows near the fit."""
    monkeypatch.setattr(tuning, "SAMPLE_ROWS", 500)
    random = np.random.default_rng(seed)
    rows, tau = random.choice([15, 200, 3000]), random.choice([0.01, 0.25, 0.5, 0.9])
    x = np.column_stack([random.lognormal(size=(rows, 3)), np.arange(rows) < 3])
    y = x @ [1, -2, 0, 5] + random.standard_cauchy(rows) * x[:, 0]
    if seed % 3 == 0:
        x, y = x.round(), np.maximum(y.round(), 0)
    order, w = np.argsort(y if seed % 2 else x[:, 1]), random.integers(1, 4, rows)
    x, y = x[order], y[order]
    batch_rows = max(128, int(rows) // 8)
    model = lw.fit_arrays(x, y, weights=w, loss=f"quantile({tau})", batch_rows=batch_rows)
    residuals = y - model.predict(x)
    least = least_pinball(np.column_stack([np.ones(rows), x]), y, tau, w)
    assert model.converged
    assert w @ (residuals * (tau - (residuals < 0))) == pytest.approx(least, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(("columns", "excess"), [(20, 1e-9), (2500, 1e-5)])
def test_hinge_is_the_support_vector_machine(columns, excess):
    random = np.random.default_rng(0)
    x = sparse.random_array((300, columns), density=8 / columns, rng=random, format="csr")
    signs = np.where(x @ random.normal(size=columns) + random.normal(size=300) > 0.3, 1, -1)
    model = lw.fit_arrays(x, signs, loss="hinge", alpha=0.01, standardize=False)
    peer = SVC(kernel="linear", C=1 / (0.01 * 300), tol=1e-9).fit(x.toarray(), signs)

    def objective(b):
        return np.maximum(1 - signs * (b[0] + x @ b[1:]), 0).mean() + 0.005 * b[1:] @ b[1:]

    assert model.converged
    assert objective(model.coef) <= objective(np.r_[peer.intercept_, peer.coef_[0]]) + excess


@pytest.mark.parametrize(
    ("loss", "cell"), [("poisson", -1), ("gamma", 0), ("tweedie(1.5)", -2), ("logistic", 1.5)]
)
def test_a_response_out_of_range_is_located(loss, cell, tmp_path):
    frame = FRAME.assign(y=FRAME.w / 2)
    frame.loc[6, "y"] = cell
    frame.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(lw.DataError, match=r"'y' is .* (row 7|line 8)"):
        fitted("y", loss, data=tmp_path / "rows.csv")
