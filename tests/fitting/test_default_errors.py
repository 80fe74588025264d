"""The default covariance: classical, unless the rows cannot be draws of the likelihood."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import leastwise as lw

ROWS = 300
FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, trials = rng.normal(size=ROWS), rng.integers(3, 30, ROWS)
    years, chance = rng.uniform(0.5, 3, ROWS), 1 / (1 + np.exp(1 - x))
    count, won = rng.poisson(years * np.exp(0.3 * x)), rng.binomial(trials, chance)
    columns = {"x": x, "trials": trials, "years": years, "g": np.arange(ROWS) % 3}
    columns |= {"yes": (rng.random(ROWS) < chance) * 1, "won": won, "lost": trials - won}
    columns |= {"share": won / trials, "percent": np.round(won / trials, 2)}
    columns |= {"count": count, "rate": count / years, "plain": rng.poisson(np.exp(0.3 * x))}
    columns |= {"amount": rng.gamma(2, np.exp(x / 3)), "fraction": rng.beta(2, 3, ROWS)}
    columns |= {"wild": rng.poisson(20 * rng.gamma(1, 1, ROWS)), "ones": np.ones(ROWS)}
    wild_won = rng.binomial(trials, rng.beta(1, 1, ROWS))
    return pl.DataFrame(columns | {"wild_share": wild_won / trials})


def errors_by_algebra(model, table, y, weights, kind):
    x = np.column_stack([np.ones(len(table)), table["x"]])
    family, y = FAMILIES[model.loss], table[y].to_numpy()
    means = family.link.inverse(x @ model.coef)
    bread = np.linalg.inv(x.T * (weights * family.variance(means)) @ x)
    if kind == "classical":
        return np.sqrt(bread.diagonal())
    meat = x.T * (weights * (y - means)) ** 2 @ x * len(y) / (len(y) - 2)
    return np.sqrt((bread @ meat @ bread).diagonal())


def kind_of(model):
    return model.to_dict()["covariance"]["kind"]


@pytest.mark.parametrize(
    ("loss", "y", "weights", "kind"),
    [
        ("logistic", "yes", None, "classical"),
        ("logistic", "yes", "trials", "classical"),
        ("logistic", "yes", "years", "hc1"),
        ("logistic", "share", "trials", "classical"),
        ("logistic", "percent", "trials", "classical"),
        ("logistic", "fraction", None, "hc1"),
        ("logistic", "fraction", "ones", "hc1"),
        ("logistic", "share", "years", "hc1"),
        ("poisson", "plain", None, "classical"),
        ("poisson", "rate", "years", "classical"),
        ("poisson", "amount", None, "hc1"),
        ("poisson", "amount", "trials", "hc1"),
    ],
)
def test_each_kind_of_row_gets_its_errors(table, loss, y, weights, kind):
    w = np.ones(ROWS) if weights is None else table[weights].to_numpy()
    by_arrays = lw.fit_arrays(
        table["x"].to_numpy()[:, None],
        table[y].to_numpy(),
        loss=loss,
        weights=None if weights is None else w,
    )
    for model in lw.fit(f"{y} ~ x", table, loss=loss, weights=weights, batch_rows=70), by_arrays:
        assert kind_of(model) == kind
        expected = errors_by_algebra(model, table, y, w, kind)
        np.testing.assert_allclose(model.std_error, expected, rtol=1e-7)


def test_class_weights_are_no_trials_even_when_whole(table):
    model = lw.fit("C(yes) ~ x", table, class_weight={1: 3})
    expected = errors_by_algebra(model, table, "yes", 1 + 2 * table["yes"].to_numpy(), "hc1")
    np.testing.assert_allclose(model.std_error, expected, rtol=1e-7)


def test_frequencies_leave_the_choice_as_for_the_rows_written_out(table):
    options = {"loss": "poisson", "weights": "years", "frequency": "trials"}
    assert kind_of(lw.fit("rate ~ x", table, **options)) == "classical"
    assert kind_of(lw.fit("amount ~ x", table, **options)) == "hc1"


@pytest.mark.parametrize("loss", ["poisson", "negative_binomial(2)"])
def test_amounts_are_robust_wherever_they_are_fitted(table, loss, tmp_path):
    robust = lw.fit("amount ~ x", table, loss=loss, cov="hc1")
    lw.fit("amount ~ x", table, loss=loss).save(tmp_path / "model.json")
    np.testing.assert_allclose(lw.load(tmp_path / "model.json").std_error, robust.std_error)
    assert {kind_of(one) for one in lw.fit("amount ~ x", table, loss=loss, by="g").values()} == {
        "hc1"
    }
    assert kind_of(lw.select("amount ~ x + years", table, loss=loss, method="forward")) == "hc1"
    assert kind_of(lw.fit("amount ~ x", table, loss=loss, cov="classical")) == "classical"


def test_errors_of_amounts_do_not_follow_their_unit(table):
    for formula in "{} ~ x", "{} ~ x | g":
        whole, cents = (
            lw.fit(formula.format(y), table, loss="poisson") for y in ("amount", "I(100 * amount)")
        )
        assert cents.std_error[-1] == pytest.approx(whole.std_error[-1], rel=1e-7)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("wild ~ x", {"loss": "poisson"}),
        ("wild ~ x | g", {"loss": "poisson"}),
        ("wild ~ x", {"loss": "negative_binomial(50)"}),
        ("wild_share ~ x", {"loss": "logistic", "weights": "trials"}),
    ],
)
def test_overdispersed_counts_keep_their_errors_and_warn(table, formula, options):
    with pytest.warns(lw.LeastwiseWarning, match="overdispersed"):
        model = lw.fit(formula, table, **options)
    classical = lw.fit(formula, table, cov="classical", **options)
    np.testing.assert_allclose(model.std_error, classical.std_error)
    assert model.log_likelihood == pytest.approx(classical.log_likelihood)
    assert not lw.fit(formula, table, cov="hc1", **options).warnings


def test_rare_counts_raise_no_alarm():
    rng = np.random.default_rng(1)
    for _ in range(40):
        x = rng.normal(size=(400, 1))
        assert not lw.fit_arrays(x, rng.poisson(np.exp(2 * x[:, 0] - 4)), loss="poisson").warnings


def test_default_and_classical_fits_merge(table):
    halves = lw.fit("amount ~ x", table[:100]), lw.fit("amount ~ x", table[100:], cov="classical")
    np.testing.assert_allclose(lw.merge(halves).std_error, lw.fit("amount ~ x", table).std_error)


def test_saturated_counts_and_shares_have_the_textbook_errors():
    arms = {"arm": ["a", "b"], "won": [30, 45], "lost": [70, 20], "years": [9.5, 4.0]}
    rates = lw.fit("won ~ arm + offset(log(years))", arms, loss="poisson")
    assert rates.std_error[1] == pytest.approx(np.sqrt(1 / 30 + 1 / 45))
    odds = lw.fit("cbind(won, lost) ~ arm", arms)
    assert odds.std_error[1] == pytest.approx(np.sqrt(1 / 30 + 1 / 45 + 1 / 70 + 1 / 20))
    for model in rates, odds:
        assert "std error" in model.summary()
        model.diagnose(arms)
    for cov in "hc1", "quasi":
        with pytest.warns(lw.LeastwiseWarning):
            model = lw.fit("won ~ arm", arms, loss="poisson", cov=cov)
        assert np.isnan(model.std_error).all()


@pytest.mark.parametrize("values", [(0.2, 0.7), (0.0, 0.5), (0.5, 1.0)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_shares_of_few_values_are_not_classes(values, dtype):
    x, share = np.arange(8.0), np.array(values, dtype)[[0, 0, 1, 0, 1, 0, 1, 1]]
    trials = np.full(8, 10.0)
    peer = sm.GLM(share.astype(float), sm.add_constant(x), FAMILIES["logistic"], var_weights=trials)
    frame = {"x": x, "share": share, "trials": trials}
    for model in (
        lw.fit("share ~ x", frame, loss="logistic", weights="trials", batch_rows=2),
        lw.fit_arrays(x[:, None], share, loss="logistic", weights=trials),
    ):
        assert model.classes is None
        np.testing.assert_allclose(model.coef, peer.fit().params, atol=1e-6)


def test_a_table_with_a_row_for_each_of_many_levels_is_no_id():
    won, lost = np.arange(3.0, 43), np.arange(60.0, 20, -1)
    rows = {"town": [f"t{row}" for row in range(40)], "won": won, "lost": lost}
    rates = lw.fit("won ~ 0 + town + offset(log(lost))", rows, loss="poisson")
    odds = lw.fit("cbind(won, lost) ~ 0 + town", rows)
    order = np.argsort(rows["town"])
    for model, variance in (rates, 1 / won), (odds, 1 / won + 1 / lost):
        assert model.coef == pytest.approx(np.log(won / lost)[order], abs=1e-7)
        assert model.std_error == pytest.approx(np.sqrt(variance)[order])
    with pytest.raises(lw.DataError, match="like an ID"):
        lw.fit("won ~ .", rows, loss="poisson")


def test_least_squares_on_three_classes_takes_a_penalty(table):
    x, g = table["x"].to_numpy(), table["g"].to_numpy()
    model = lw.fit("C(g) ~ x", table, loss="squared", alpha=0.5)
    own = [lw.fit_arrays(x[:, None], 1.0 * (g == k), alpha=0.5).coef for k in range(3)]
    assert model.coef == pytest.approx(np.r_[own[1] - own[0], own[2] - own[0]])
    lasso = {"loss": "squared", "alpha": 0.001, "l1_ratio": 1}
    with pytest.raises(lw.UsageError, match="coding='baseline'"):
        lw.fit("C(g) ~ x", table, **lasso)
    assert lw.fit("C(g) ~ x", table, coding="baseline", **lasso).converged
