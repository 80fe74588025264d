import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import leastwise as lw
from leastwise.answers import resampling
from leastwise.answers.refits import Refits
from leastwise.dataset import Given

ENDS = "conf_low", "conf_high"
CUT_OFF = stats.chi2.ppf(0.95, 1)
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def deviance(y, x, family, offset=None):
    return sm.GLM(y, sm.add_constant(x), family=family, offset=offset).fit(tol=1e-12).deviance


def test_at_each_end_the_deviance_has_risen_by_the_cut_off(people):
    y, z, smokes = people["ill", "z", "smokes"].to_numpy().T
    model, family = lw.fit("ill ~ z + smokes", people, loss="logistic"), sm.families.Binomial()
    least = deviance(y, np.c_[z, smokes], family)
    slope, odds, ratio = model.intervals(people, "z, exp(z), smokes / z", batch_rows=100)[
        ENDS
    ].rows()
    rises = [deviance(y, smokes, family, end * z) - least for end in slope]
    rises += [deviance(y, z + end * smokes, family) - least for end in ratio]
    assert_allclose(rises, CUT_OFF, rtol=1e-6)
    assert_allclose(odds, np.exp(slope))
    assert_allclose(model.intervals(people, exponentiate=True)[ENDS].row(1), odds)


def test_least_squares_gets_the_intervals_of_t_and_of_fieller(people):
    model = lw.fit("y ~ z + age + tool", people, weights="w")
    assert_allclose(model.intervals(people, level=0.9)[ENDS], model.tidy(level=0.9)[ENDS])
    b, t = np.array([model["z"], model["age"]]), stats.t.ppf(0.975, 356)
    (zz, za), (_, aa) = np.outer(b, b) - t**2 * np.asarray(model.covariance)[1:3, 1:3]
    assert_allclose(
        model.intervals(people, "z / age")[ENDS].row(0), sorted(np.roots([aa, -2 * za, zz]))
    )
    low, high = model.tidy()[ENDS].row(3)
    assert low < 0 < high
    with pytest.warns(lw.LeastwiseWarning, match="no bound to 'z / tool'"):
        ratio, square = model.intervals(people, ["z / tool", "tool^2"])[ENDS].rows()
    assert ratio == (-np.inf, np.inf)
    assert square == pytest.approx((0, max(low**2, high**2)))


def test_theta_is_fitted_again_with_dummies_or_absorbed_effects(people):
    y, z, region = people["visits", "z", "region"].to_numpy().T
    y = y * (1 + 2 * people["ill"].to_numpy())
    data, dummies = people.with_columns(visits=y), np.eye(6)[region.astype(int)]

    def least(x, offset=0.0):
        def cost(values):
            mean, theta = np.exp(x @ values[1:] + offset), np.exp(values[0])
            return -2 * stats.nbinom.logpmf(y, theta, theta / (theta + mean)).sum()

        return optimize.minimize(cost, np.zeros(1 + x.shape[1])).fun

    ends, absorbed = (
        lw.fit(formula, data, loss="negative_binomial").intervals(data, "z")[ENDS].row(0)
        for formula in ("visits ~ z + C(region)", "visits ~ z | region")
    )
    rise = least(dummies, ends[1] * z) - least(np.c_[dummies, z])
    assert rise == pytest.approx(CUT_OFF, rel=1e-5)
    assert_allclose(absorbed, ends, rtol=1e-6)


def test_a_separated_level_has_one_end():
    data = pl.DataFrame({"g": list("aabb"), "y": [0, 1, 1, 1], "n": [6, 4, 3, 5]})
    model = lw.fit("y ~ 0 + g", data, loss="logistic", frequency="n")
    low, high = model.intervals(data, "g[b]")[ENDS].row(0)
    assert -2 * 8 * np.log(special.expit(low)) == pytest.approx(CUT_OFF)
    assert high == np.inf


def counts_of_draws(size, draws, seed):
    return list(resampling.Bundles(seed, np.arange(size)).counts(draws))


def draws_of(model, data, draws, batch_rows=None):
    return resampling.bootstrap(Refits.of(model._fit, Given(data), None, batch_rows), draws, 3)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_draw_is_the_fit_to_rows_taken_with_replacement(people, loss):
    model = lw.fit("visits ~ z + town", people, loss=loss, weights="w")
    keys = resampling.combine_keys([np.arange(360), np.zeros(360, np.int64)])
    for ours, counts in zip(draws_of(model, people, 3), counts_of_draws(360, 3, 3), strict=True):
        assert counts.sum() == 360
        taken = people[np.repeat(np.argsort(keys), counts)]
        assert_allclose(
            ours, lw.fit(model.formula, taken, loss=loss, weights="w").tidy()["estimate"]
        )


@pytest.mark.parametrize("most", [20, 4096])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ z + town + offset(age)", {"frequency": "many", "where": "age > 25"}),
        ("y ~ z + n", {"frequency": "n", "weights": "w", "cluster": "unit"}),
        ("y ~ z + post | unit", {"cluster": "unit"}),
        ("y ~ z + rare", {}),
    ],
)
def test_sums_equal_refits_at_any_batch_size(people, monkeypatch, formula, options, most):
    rare = pl.Series(["a"] + ["b", "c"] * 179 + ["b"])
    data = people.with_columns(many=1 + 30 * (pl.col("unit") == 0), rare=rare)
    monkeypatch.setattr(resampling, "MOST_BUNDLES", most)
    model = lw.fit(formula, data, **options)
    by_sums = draws_of(model, data, 4)
    monkeypatch.setattr(resampling, "_MOST_CELLS", 8200 if most > 20 else 200)
    assert_allclose(draws_of(model, data, 4, batch_rows=97), by_sums, rtol=1e-8)
    monkeypatch.setattr(resampling, "_sums_suffice", lambda *_: False)
    assert_allclose(draws_of(model, data, 4), by_sums, rtol=1e-7)


@pytest.mark.parametrize(
    "options", [{"cov": "hc0"}, {"cluster": "g"}, {"cov": "hc0", "frequency": "n"}]
)
def test_on_many_rows_the_bootstrap_agrees_with_the_sandwich(options):
    rng, n = np.random.default_rng(2), 12_000
    g = rng.integers(300, size=n)
    x = rng.normal(size=300)[g] + rng.normal(size=n)
    y = x * (rng.normal(size=300)[g] + rng.normal(size=n))
    data = pl.DataFrame({"x": x, "y": y, "g": g, "n": rng.integers(1, 9, n)})
    model = lw.fit("y ~ x", data, **options)
    ours, theirs = model.intervals(data, method="bootstrap"), model.tidy()
    assert_allclose(np.diff(ours[ENDS]), np.diff(theirs[ENDS]), rtol=0.08)


def test_the_ends_are_order_statistics_of_the_expression(people, run, tmp_path):
    model = lw.fit("y ~ z + age", people, seed=3)
    draws = draws_of(model, people, 199)
    expected = np.sort(draws[:, 1] / draws[:, 2])[[4, -5]]
    model.save(saved := tmp_path / "model.json")
    people.write_csv(rows := tmp_path / "rows.csv")
    flags = "--of", "z / age", "--method", "bootstrap", "--draws", "199", "--batch-rows", "50"
    found = json.loads(run("intervals", saved, rows, *flags, "--json").stdout)
    assert_allclose([found[end]["z / age"] for end in ENDS], expected)
    other = model.intervals(people, "z / age", "bootstrap", draws=199, seed=4)
    assert other["conf_low"][0] != pytest.approx(expected[0])


def test_arrays_get_the_intervals_of_the_formula(people):
    x, (y, n) = people["z", "age"].to_numpy(), people["visits", "n"].to_numpy().T
    ours = lw.fit_arrays(x, y, loss="poisson", frequency=n)
    theirs = lw.fit("visits ~ z + age", people, loss="poisson", frequency="n")
    for choices in {}, {"method": "bootstrap", "draws": 9, "level": 0.8}:
        found = ours.intervals(x, y=y, frequency=n, **choices)
        assert_allclose(found[ENDS], theirs.intervals(people, **choices)[ENDS], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "choices", "message"),
    [
        ({"cov": "hc3"}, {}, "needs a likelihood"),
        ({"loss": "quantile(0.5)"}, {}, "needs a likelihood"),
        ({"alpha": 0.1}, {"method": "bootstrap"}, "penalty"),
        ({"constraints": "z >= 0"}, {}, "near a constraint"),
        ({"cov": "newey-west"}, {"method": "bootstrap"}, "dependence in time"),
        ({"cluster": ["unit", "year"]}, {"method": "bootstrap"}, "several ways"),
        ({"strata": "region"}, {"method": "bootstrap"}, "strata"),
        ({}, {"method": "bootstrap", "draws": 20}, "cannot show the ends"),
        ({}, {"seed": 1}, "for the bootstrap"),
        ({}, {"method": "wald"}, "no method"),
        ({}, {"of": "z = 1"}, "is an equation"),
    ],
)
def test_refusals(people, options, choices, message):
    with pytest.raises(lw.UsageError, match=message):
        lw.fit("y ~ z", people, **options).intervals(people, **choices)


@pytest.mark.parametrize("method", ["profile", "bootstrap"])
def test_other_rows_are_refused(people, method):
    with pytest.raises(lw.DataError, match="training data"):
        lw.fit("y ~ z", people).intervals(people[:300], method=method)


def test_drawing_rows_of_small_absorbed_groups_is_doubted(people):
    pairs = people.with_columns(pair=pl.int_range(pl.len()) // 2)
    with pytest.warns(lw.LeastwiseWarning, match="cluster='pair'"):
        lw.fit("y ~ z | pair", pairs).intervals(pairs, method="bootstrap", draws=39)
