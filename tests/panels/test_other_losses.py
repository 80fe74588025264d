"""Absorbed effects under the binomial losses, Gamma, Tweedie and the negative binomial."""

import duckdb
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.special import expit

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

links, families = sm.families.links, sm.families
LOSSES = {
    "logistic": ("won", families.Binomial()),
    "probit": ("won", families.Binomial(links.Probit())),
    "cloglog": ("won", families.Binomial(links.CLogLog())),
    "gamma": ("amount", families.Gamma(links.Log())),
    "tweedie(1.7)": ("claim", families.Tweedie(links.Log(), var_power=1.7)),
    "negative_binomial(2)": ("visits", families.NegativeBinomial(alpha=0.5)),
}


@pytest.fixture
def outcomes(panel):
    def make(seed=0, rows=400, workers=40, **shape):
        data, rng = panel(seed, rows, workers, firms=6, **shape), np.random.default_rng(seed)
        level = np.sin(data["worker"].str.slice(1).cast(int).to_numpy())
        mean = np.exp(data["x"].to_numpy() / 2 - data["z"].to_numpy() / 4 + level)
        trials = rng.integers(1, 9, rows)
        wins = rng.binomial(trials, mean / (1 + mean))
        return data.with_columns(
            won=rng.binomial(1, mean / (1 + mean)),
            amount=rng.gamma(1.5, mean),
            claim=rng.gamma(2, 1, rows) * rng.poisson(mean),
            visits=rng.negative_binomial(2, 1 / (1 + mean)),
            wins=wins,
            defeats=trials - wins,
        )

    return make


def dummies(data, terms=("x", "z")):
    table = data.select("worker", "firm").to_dummies().to_numpy().astype(float)
    basis, sizes, _ = np.linalg.svd(table, full_matrices=False)
    return np.column_stack([*(data[name] for name in terms), basis[:, sizes > 1e-9]])


def is_gap(predictions):
    return np.array([one is None or one != one for one in predictions])


def fitted_rows(model, data):
    return data.filter(~is_gap(model.predict(data)))


@pytest.mark.parametrize("loss", LOSSES)
def test_against_a_glm_on_dummies(outcomes, route, loss):
    (y, family), data = LOSSES[loss], outcomes()
    formula = f"{y} ~ x + z + offset(log(w)) | worker + firm"
    model = lw.fit(formula, data, loss=loss, frequency="n")
    kept = fitted_rows(model, data)
    rows = kept[np.repeat(np.arange(len(kept)), kept["n"])]
    glm = sm.GLM(rows[y].to_numpy(), dummies(rows), family, np.log(rows["w"].to_numpy()))
    peer, figures = glm.fit(tol=1e-13, tol_criterion="params", maxiter=300), model.to_dict()
    assert model.n_obs == len(rows)
    assert_allclose(model.coef, peer.params[:2], rtol=1e-8)
    assert_allclose(model.std_error, peer.bse[:2], rtol=1e-8)
    assert_allclose(figures["deviance"], peer.deviance, rtol=1e-10)
    assert_allclose(figures["null_deviance"], peer.null_deviance, rtol=1e-7)
    means = model.predict_proba(rows)[:, 1] if y == "won" else model.predict(rows)
    assert_allclose(means, peer.fittedvalues, rtol=1e-7)


@pytest.mark.parametrize(
    ("y", "loss", "options"),
    [
        ("won", "probit", {"cov": "hc1", "weights": "w"}),
        ("won", "logistic", {"class_weight": {0: 1, 1: 3}}),
        ("won", "exponential", {}),
        ("cbind(wins, defeats)", "auto", {"cov": "quasi"}),
        ("amount", "gamma", {"cluster": "year", "weights": "w"}),
        ("visits", "negative_binomial", {"batch_rows": 7}),
        ("count", "negative_binomial", {}),
    ],
)
def test_options_act_as_on_dummies(outcomes, y, loss, options):
    data = outcomes()
    model = lw.fit(f"{y} ~ x + z | worker + firm", data, loss=loss, **options)
    plain = lw.fit(
        f"{y} ~ x + z + worker + C(firm)", fitted_rows(model, data), loss=loss, **options
    )
    assert_allclose(model.coef, plain.coef[1:3], rtol=1e-8)
    assert_allclose(model.std_error, plain.std_error[1:3], rtol=1e-8)
    ours, theirs = model.to_dict(), plain.to_dict()
    for figure in "log_likelihood", "aic", "theta", "dispersion", "null_deviance":
        assert_allclose(*np.array([ours.get(figure), theirs.get(figure)], float), rtol=1e-8)


def test_levels_whose_scales_differ_by_many_powers(outcomes):
    data = outcomes().with_columns(amount=pl.col("amount") ** 3)
    scale = 10.0 ** (pl.col("firm") * 2) * 10.0 ** (pl.col("worker").rank("dense") % 9)
    formula = "amount ~ x + z | worker + firm"
    scaled = lw.fit(formula, data.with_columns(pl.col("amount") * scale), loss="gamma")
    assert scaled.converged
    assert_allclose(scaled.coef, lw.fit(formula, data, loss="gamma").coef, rtol=1e-9)


def separated(data, terms):
    """By a linear program: the rows whose margin some direction raises, while it lowers none."""
    signed = dummies(data, terms) * (2.0 * data["won"].to_numpy() - 1)[:, None]
    rows, width = signed.shape
    cost, bounds = np.r_[np.zeros(width), -np.ones(rows)], [(None, None)] * width + [(0, 1)] * rows
    found = linprog(cost, np.hstack([-signed, np.eye(rows)]), np.zeros(rows), bounds=bounds)
    return found.x[width:] > 0.5


@pytest.mark.parametrize("loss", ["logistic", "probit", "cloglog"])
@pytest.mark.parametrize("seed", range(3))
def test_separated_rows_are_those_of_a_linear_program(outcomes, loss, seed):
    data = outcomes(seed, rows=300, workers=60)
    is_mixed = (pl.col("worker").rank("dense") % 4 == 0) == (pl.col("firm") == 0)
    data = data.with_columns(  # no one level gives these away
        won=pl.when(is_mixed).then("won").otherwise((pl.col("firm") == 0).cast(int))
    ).with_columns(tell=((pl.col("won") == 1) & (pl.col("km") > 1.3)).cast(float))
    model = lw.fit("won ~ x + tell | worker + firm", data, loss=loss)
    is_dropped = is_gap(model.predict(data))
    assert_array_equal(is_dropped, separated(data, ("x", "tell")))
    assert model.converged
    assert np.isnan(model.coef[1])
    rest = data.filter(~is_dropped)
    plain = lw.fit("won ~ x + worker + C(firm)", rest, loss=loss)
    assert_allclose(model.coef[0], plain.coef[1], rtol=1e-8)


def far_rows():
    """A heavy tail, so that in many groups of 4 every row is fitted almost exactly."""
    rng, group = np.random.default_rng(1), np.arange(2000) // 4
    x = rng.lognormal(0, 2, 2000)
    won = rng.binomial(1, expit(x - 2 + rng.normal(size=500)[group]))
    tell = won * (rng.random(2000) < 0.02)
    return pl.DataFrame({"won": won, "x": x, "tell": tell, "group": group})


@pytest.mark.parametrize("loss", ["logistic", "probit", "cloglog"])
def test_groups_far_out_neither_slow_the_fit_nor_hide_separation(loss):
    data = far_rows()
    rest = data.filter(pl.col("tell") == 0).filter(pl.col("won").n_unique().over("group") > 1)
    model = lw.fit("won ~ x | group", rest, loss=loss)
    assert model.converged
    assert model.n_obs == len(rest)
    assert len(model.history.loss) < 20
    if loss == "logistic":  # the likelihood's equations
        errors = rest.with_columns(e=pl.col("won") - model.predict_proba(rest)[:, 1])
        assert abs(errors["e"].dot(errors["x"])) < 1e-9
        assert errors.group_by("group").sum()["e"].abs().max() < 1e-12
    separated = lw.fit("won ~ x + tell | group", data, loss=loss)
    assert_allclose(separated.coef, [model.coef[0], np.nan], rtol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_a_term_that_is_constant_in_each_group_does_not_stop_convergence(outcomes, seed):
    data = outcomes(seed, rows=150, workers=30).with_columns(
        trait=pl.col("z").first().over("worker")
    )
    model = lw.fit("won ~ x + trait | worker + firm", data, loss="logistic")
    assert model.converged
    without = lw.fit("won ~ x | worker + firm", data, loss="logistic")
    assert_allclose(model.coef, [without.coef[0], np.nan], rtol=1e-9)


def test_complete_separation_is_an_error(outcomes):
    with pytest.raises(lw.DataError, match="tell its values apart without error"):
        lw.fit("I(x > 0) ~ x + z | worker", outcomes(), loss="logistic")


def test_short_groups_warn_of_their_bias(outcomes):
    data = outcomes()
    (warning,) = lw.fit("won ~ x | firm + worker", data, loss="logistic").warnings
    assert "biased" in warning
    assert "strata(worker)" in warning
    assert "conditional_logit" in warning
    assert not lw.fit("won ~ x | firm", data, loss="logistic").warnings
    assert not lw.fit("cbind(wins, defeats) ~ x | worker", data).warnings
    assert not lw.fit("amount ~ x | worker", data, loss="gamma").warnings


def test_two_classes_must_name_their_loss(outcomes):
    data = outcomes().with_columns(pl.col("won") == 1)
    with pytest.raises(lw.UsageError, match=r"(?s)logistic.*squared"):
        lw.fit("won ~ x | worker", data)


@pytest.mark.parametrize(("y", "loss"), [("word", "logistic"), ("visits", "negative_binomial")])
@pytest.mark.usefixtures("unrendered")
def test_what_follows_the_fit(outcomes, tmp_path, y, loss):
    data = outcomes(workers=90).with_columns(word=pl.col("won").replace_strict({0: "no", 1: "yes"}))
    model = lw.fit(f"{y} ~ x + z | worker + firm", data, loss=loss, cluster="worker")
    model.save(tmp_path / "model.json")
    loaded, kept = lw.load(tmp_path / "model.json"), fitted_rows(model, data)
    assert len(kept) == model.n_obs == loaded.score(data)["n_obs"] < len(data)
    assert loaded.summary() == model.summary()
    assert_array_equal(loaded.predict(data), model.predict(data))
    expected = model.predict_proba(data)[:, 1] if model.classes else model.predict(data)
    database = duckdb.connect().register("rows", data.to_arrow())
    for exported in (
        database.sql(f"select {loaded.to_sql()} from rows").pl().to_series(),
        data.select(loaded.to_polars()).to_series(),
    ):
        assert_array_equal(exported.is_null(), is_gap(expected))
        assert exported.drop_nulls().to_list() == pytest.approx(list(expected[~is_gap(expected)]))
    plain = lw.fit(f"{y} ~ x + z + worker + C(firm)", kept, loss=loss)
    assert_allclose(loaded.effects(data)["estimate"], plain.effects(kept)["estimate"][:2])
    loaded.report(tmp_path / "report.html", data)
    assert "picture is left out" not in (tmp_path / "report.html").read_text()
