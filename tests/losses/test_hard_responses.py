"""Quantile, hinge and Huber fits on skewed inputs, uneven weights, ties, offsets and few rows."""

import numpy as np
import pytest
from scipy import optimize

import leastwise as lw
from leastwise import tuning


def quantile_by_simplex(x, y, tau, weights):
    design = np.column_stack([np.ones(len(y)), x])
    bounds = np.outer(weights, [tau - 1, tau])
    zeros = np.zeros(design.shape[1])
    return -optimize.linprog(-y, A_eq=design.T, b_eq=zeros, bounds=bounds).eqlin.marginals


@pytest.fixture(params=["whole", "reduced"])
def route(request, monkeypatch):
    if request.param == "reduced":
        monkeypatch.setattr(tuning, "SAMPLE_ROWS", 200)


@pytest.mark.parametrize("tau", [0.01, 0.25, 0.95, 0.999])
@pytest.mark.parametrize(("skew", "unevenness"), [(2, 0), (4, 0), (0.1, 3), (2, 5)])
def test_skewed_inputs_and_uneven_weights(route, tau, skew, unevenness):
    rng = np.random.default_rng(3)
    x, weights = rng.lognormal(0, skew, (1200, 2)), rng.lognormal(0, unevenness, 1200)
    y = x.sum(axis=1) + rng.normal(size=1200)
    model = lw.fit_arrays(x, y, loss=f"quantile({tau})", weights=weights)
    np.testing.assert_allclose(model.coef, quantile_by_simplex(x, y, tau, weights), atol=1e-7)


def test_a_group_of_very_light_rows_has_its_own_median():
    rng = np.random.default_rng(0)
    is_light, y = np.arange(402) < 101, rng.normal(size=402)
    weights = np.where(is_light, 1e-10, 1.0)
    model = lw.fit_arrays(is_light[:, None], y, loss="quantile(0.5)", weights=weights)
    assert model.coef.sum() == pytest.approx(np.median(y[is_light]), abs=1e-9)


@pytest.mark.parametrize("loss", ["quantile(0.3)", "huber"])
@pytest.mark.parametrize(("of_x", "of_y"), [(1e9, 0), (0, 1e9)])
def test_an_offset_moves_only_the_intercept(route, loss, of_x, of_y):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2**12, (1000, 2)) / 2**10
    y = np.round((x[:, 0] + rng.normal(size=1000)) * 2**20) / 2**20
    near, far = lw.fit_arrays(x, y, loss=loss), lw.fit_arrays(x + of_x, y + of_y, loss=loss)
    np.testing.assert_allclose(far.coef[1:], near.coef[1:], atol=1e-6)
    np.testing.assert_allclose(far.std_error[1:], near.std_error[1:], rtol=0.02)


def test_the_hinge_under_uneven_weights_is_the_linear_programme():
    rng = np.random.default_rng(1)
    x, weights = rng.lognormal(0, 2, (300, 1)), rng.lognormal(0, 3, 300)
    signs, shares = np.sign(np.log(x[:, 0]) + rng.normal(size=300)), weights / weights.sum()
    penalty = {"alpha": 1e-3, "l1_ratio": 1, "standardize": False}
    model = lw.fit_arrays(x, signs, loss="hinge", weights=weights, **penalty)
    margins = signs * (model.coef[0] + model.coef[1] * x[:, 0])
    ours = shares @ np.maximum(1 - margins, 0) + 1e-3 * abs(model.coef[1])
    slope, bounds = signs * x[:, 0], np.outer(shares, [0, 1])
    dual = optimize.linprog(-np.ones(300), [slope, -slope], [1e-3] * 2, [signs], [0], bounds)
    assert ours == pytest.approx(-dual.fun, rel=1e-8)


def intervals_of_a_null_slope(draw, loss, repeats):
    """The share that hold 0, and the mean standard error over the estimates' own spread."""
    rng = np.random.default_rng(0)
    rows = [lw.fit_arrays(*draw(rng), loss=loss).tidy().row(1, named=True) for _ in range(repeats)]
    covered = np.mean([row["conf_low"] <= 0 <= row["conf_high"] for row in rows])
    errors, estimates = ([row[name] for row in rows] for name in ("std_error", "estimate"))
    return covered, np.mean(errors) / np.std(estimates)


@pytest.mark.long
@pytest.mark.parametrize(
    "response",
    [
        lambda rng: np.round(rng.normal(0.47, 2, 600)),
        lambda rng: (rng.random(600) > 0.45) * rng.lognormal(size=600),
    ],
    ids=["rounded", "often 0"],
)
def test_median_intervals_cover_among_ties(response):
    covered, excess = intervals_of_a_null_slope(
        lambda rng: (rng.integers(0, 2, (600, 1)), response(rng)), "quantile(0.5)", 100
    )
    assert covered >= 0.92
    assert excess < 1.5


def test_errors_among_ties_are_the_same_by_any_route(monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 2, (3001, 1)), np.round(rng.normal(0.49, 2, 3001))
    whole = lw.fit_arrays(x, y, loss="quantile(0.5)")
    table, counts = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    counted = lw.fit_arrays(table[:, :1], table[:, 1], loss="quantile(0.5)", frequency=counts)
    monkeypatch.setattr(tuning, "SAMPLE_ROWS", 300)
    reduced = lw.fit_arrays(x, y, loss="quantile(0.5)", batch_rows=700)
    assert whole.std_error[1] > 0.5
    for other in counted, reduced:
        np.testing.assert_allclose(other.std_error, whole.std_error, rtol=1e-6)


@pytest.mark.long
def test_huber_intervals_cover_at_21_rows_of_uneven_leverage():
    covered, excess = intervals_of_a_null_slope(
        lambda rng: (rng.lognormal(size=(21, 3)), rng.normal(size=21)), "huber", 300
    )
    assert covered >= 0.92
    assert excess < 1.5


def test_huber_errors_are_hc3_with_the_leverages_of_the_columns():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(30), rng.normal(size=30), np.arange(30) < 3])
    y = np.r_[-9, 0, 9, rng.normal(size=27)]  # one row of the small group is near the fit
    model = lw.fit_arrays(x[:, 1:], y, loss="huber")
    residuals, delta = y - x @ model.coef, model.loss_parameters["delta"]
    bread = np.linalg.inv(x.T * (np.abs(residuals) <= delta) @ x)
    scaled = np.clip(residuals, -delta, delta) / (1 - np.diag(x @ np.linalg.pinv(x)))
    expected = np.sqrt(np.diag(bread @ (x.T * scaled**2 @ x) @ bread))
    np.testing.assert_allclose(model.std_error, expected, rtol=1e-6)


@pytest.mark.parametrize(("level", "slope"), [(0, 0), (3.3, 1), (1e9, 0)])
def test_a_delta_that_collapses_is_refused_with_a_cure(level, slope):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1))
    y = level + slope * x[:, 0] + (rng.random(200) < 0.2) * rng.lognormal(size=200)
    with pytest.raises(lw.DataError, match=r"(?s)delta shrinks to nothing.*huber\(") as refusal:
        lw.fit_arrays(x, y, loss="huber")
    assert lw.fit_arrays(x, y, loss=str(refusal.value).split("loss='")[1].split("'")[0]).converged


def test_a_median_has_the_right_error_in_a_small_group_that_spreads_widely():
    rng, is_wide = np.random.default_rng(0), np.arange(400) < 40
    errors = [
        lw.fit_arrays(
            1.0 * is_wide[:, None], noise * (1 + 49 * is_wide), loss="quantile(0.5)"
        ).std_error[1]
        for noise in rng.normal(size=(15, 400))
    ]
    ratios = np.array(errors) / (50 * np.sqrt(np.pi / 2 / 40))  # 1 / (2 f(0) √n)
    assert ratios.min() > 0.4
    assert ratios.max() < 2


def test_a_quantile_beyond_the_rows_has_no_standard_errors():
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    with pytest.warns(lw.LeastwiseWarning, match="edge of the data"):
        model = lw.fit("y ~ x", {"x": x, "y": x + noise}, loss="quantile(0.99)")
    assert np.isnan(model.std_error).all()
