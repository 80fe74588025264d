"""Smooths, against penalised splines in dense algebra."""

import numpy as np
import polars as pl
import pytest
from mixed.dense import cubic_splines, kinds_of_warning, quietly, rows, smoothest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import block_diag

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore:extrapolation")

INNER = [1.0, 2.0, 3.5, 4.0, 5.0]
CURVE = f"s(t, knots={INNER})"


def basis(data, is_cycle=False):
    """With z as a last column, which has no penalty."""
    t = data["t"].to_numpy()
    knots = np.r_[0, INNER, 6] if is_cycle else np.r_[t.min(), INNER, t.max()]
    table, penalty = cubic_splines(t, knots, "periodic" if is_cycle else "natural")
    return np.column_stack([table, data["z"]]), block_diag(penalty, 0)


@pytest.mark.parametrize("is_cycle", [False, True])
def test_least_squares(is_cycle):
    data = rows()
    (x, penalty), y, w = basis(data, is_cycle), data["y"].to_numpy(), data["w"].to_numpy()

    def derivatives(coef):
        return w @ (x @ coef - y) ** 2 / 2, w * (x @ coef - y) @ x, x.T * w @ x

    coef, inverse, edf = smoothest(derivatives, penalty, len(y) - (2 if is_cycle else 3))
    term = CURVE.replace(")", ", period=6)") if is_cycle else CURVE
    model = lw.fit(f"y ~ z + {term}", data, weights="w")
    variance = 2 * derivatives(coef)[0] / (len(y) - edf)
    assert_allclose([model.edf, model.sigma**2], [edf, variance], rtol=1e-5)
    assert_allclose([one["edf"] for one in model.smooths.values()], edf - 2, rtol=1e-5)
    reach = stats.t.ppf(0.975, len(y) - edf) * np.sqrt(variance * (x @ inverse * x).sum(axis=1))
    band = model.predict_interval(data, "confidence").select("prediction", "upper")
    assert_allclose(band, np.column_stack([x @ coef, x @ coef + reach]), atol=1e-5)


def test_counts():
    data = rows()
    (x, penalty), y = basis(data), data["count"].to_numpy()

    def derivatives(coef):
        means = np.exp(x @ coef)
        return means.sum() - y @ x @ coef, (means - y) @ x, x.T * means @ x

    coef, inverse, edf = smoothest(derivatives, penalty)
    model = quietly(f"count ~ z + {CURVE}", data, loss="poisson")
    assert_allclose([model.edf, model.std_error[1] ** 2], [edf, inverse[-1, -1]], rtol=1e-5)
    assert_allclose(np.log(model.predict(data)), x @ coef, atol=1e-5)


def test_lifetimes_in_strata():
    data = rows()
    (x, penalty), (time, stratum) = basis(data), data.select("time", "c").to_numpy().T
    x, penalty, died = x[:, 1:], penalty[1:, 1:], data["died"].to_numpy() == 1
    at_risk = (time >= time[died, None]) & (stratum == stratum[died, None])

    def derivatives(coef):
        totals = at_risk @ np.exp(x @ coef)
        shares = at_risk * np.exp(x @ coef) / totals[:, None]
        means, value = shares @ x, np.log(totals).sum() - (x[died] @ coef).sum()
        return value, (means - x[died]).sum(axis=0), x.T * shares.sum(axis=0) @ x - means.T @ means

    coef, inverse, edf = smoothest(derivatives, penalty)
    model = lw.fit(f"Surv(time, died) ~ z + {CURVE} + strata(c)", data)
    assert_allclose([model.edf, model.std_error[0] ** 2], [edf, inverse[-1, -1]], rtol=1e-5)
    assert_allclose(model.log_likelihood, -derivatives(coef)[0], atol=1e-4)
    assert np.ptp(np.log(model.predict(data)) - x @ coef) < 1e-4
    steps = (time[died] <= 1.0) / (at_risk @ np.exp(x @ coef))
    hazards = (stratum[:, None] == stratum[died]) @ steps * np.exp(x @ coef)
    assert_allclose(model.survival(data, [1.0]).to_numpy()[:, -1], np.exp(-hazards), atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"cluster": "a"}, {"weights": "w", "cov": "hc1"}])
def test_a_curve_of_two_values_is_cox_s_plain_term(options):
    data = rows().with_columns(
        (pl.col("time") * 4).ceil(), u=(pl.col("t") > 3) * 1.0, shift=pl.col("w") + 900
    )
    terms = "Surv(time, died) ~ z + offset(shift) + strata(c) + "
    model, plain = (lw.fit(terms + term, data, **options) for term in ("s(u)", "u"))
    assert_allclose([model["z"], model.std_error[0]], [plain["z"], plain.std_error[0]], rtol=1e-6)
    for figure in "log_likelihood", "aic", "bic":
        assert_allclose(getattr(model, figure), getattr(plain, figure), rtol=1e-8)
    assert_allclose(model.survival(data, [0.5, 2]), plain.survival(data, [0.5, 2]), atol=1e-7)


def test_what_cox_s_loss_cannot_settle():
    data = rows().with_columns(
        both=pl.col("z") + pl.col("c"), spared=(1 - pl.col("died")) * (pl.col("a") == 0), level="c"
    )
    terms = "Surv(time, died) ~ z + s(t, k=5) + strata(c)"
    model = quietly(f"{terms} + level + both", data)
    assert kinds_of_warning(model) == ["absorbed_columns", "redundant_column"]
    assert_allclose(model.predict(data), lw.fit(terms, data).predict(data), rtol=1e-6)
    with pytest.warns(lw.LeastwiseWarning, match="no finite estimate for 'spared':"):
        lw.fit(f"{terms} + spared", data)
    with pytest.raises(lw.DataError, match="nothing to fit"):
        lw.fit("Surv(time, died) ~ s(t) + strata(time)", data)


@pytest.mark.parametrize("formula", ["y ~ s(t)", "y ~ te(t, x, k=4)", "y ~ s(t, k=5, by=C(c))"])
def test_a_curve_goes_on_straight_and_without_a_corner(formula):
    model = lw.fit(formula, rows())
    for end, away in (rows()["t"].min(), -1), (rows()["t"].max(), 1):
        t = end + away * np.array([-1e-4, 0, 1, 10, 1000])
        curve = model.predict(pl.DataFrame({"t": t}).with_columns(x=0.3, c=1))
        rises = np.diff(curve) / np.diff(t)
        assert_allclose(rises, rises[-1], rtol=1e-5)


def test_a_cycle_repeats():
    model, t = lw.fit("y ~ s(t, period=6)", rows()), np.linspace(0, 6, 13)
    assert_allclose(model.predict({"t": t - 60}), model.predict({"t": t + 6}), atol=1e-10)


@pytest.mark.parametrize("truth", ["2 * t - 1", "0 * t + 3", "sin(t)"])
def test_a_response_with_no_noise_is_met(truth):
    data = rows().with_columns(y=pl.sql_expr(truth))
    model = quietly("y ~ s(t)", data)
    assert model.converged
    assert_allclose(model.predict(data), data["y"], atol=1e-3 if "sin" in truth else 1e-9)


@pytest.mark.parametrize("response", ["y", "yes", "Surv(time, died)"])
@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_a_monotone_curve_never_turns_back(response, direction, sign):
    random = "" if "Surv" in response else "+ (1 | a)"
    model = quietly(f"{response} ~ s(t, k=8, monotone='{direction}') {random}", rows())
    grid = pl.DataFrame({"t": np.linspace(-5, 11, 400)}).with_columns(a=0)
    curve = model.predict_proba(grid)[:, 1] if model.classes else model.predict(grid)
    assert model.converged
    assert (sign * np.diff(curve)).min() > -1e-10
    assert sign > 0 or curve[0] - curve[-1] > 0.1


def test_a_curve_that_rises_anyway_is_left_alone_and_one_that_falls_is_flat():
    data = rows().with_columns(y=pl.col("y") / 5 + pl.col("t") ** 2 / 4 + pl.col("t"))
    free, rising, falling = (
        lw.fit(f"y ~ s(t{one})", data)
        for one in ("", ", monotone='increasing'", ", monotone='decreasing'")
    )
    assert_allclose([*rising.predict(data), rising.edf], [*free.predict(data), free.edf])
    assert_allclose(falling.predict(data), data["y"].mean())
    assert_allclose(falling.edf, 1, atol=1e-6)
