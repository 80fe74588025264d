"""Zero-inflated and hurdle counts. The figures are those of R's pscl, with reltol = 1e-16."""

import sqlite3

import mpmath
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import leastwise as lw
from leastwise.estimators import Regressor
from leastwise.losses import named_loss

ZIP, ZINB = "zero_inflated_poisson", "zero_inflated_negative_binomial"
HURDLE, HURDLE_NB = "hurdle_poisson", "hurdle_negative_binomial"
every_loss = pytest.mark.parametrize("loss", [ZIP, ZINB, HURDLE, HURDLE_NB])
allows_overdispersion = pytest.mark.filterwarnings("ignore:.*is overdispersed")


def counts(seed=0, rows=400, level=0.7, theta=2.0, odds=-0.7):
    random = np.random.default_rng(seed)
    (x, z), g = random.normal(size=(2, rows)), random.choice(list("abc"), rows)
    means = np.exp(level + 0.5 * x + 0.4 * (g == "b"))
    y = random.poisson(means * random.gamma(theta, 1 / theta, rows))
    y[random.random(rows) < expit(odds + z)] = 0
    more = {"t": random.uniform(0.8, 1.2, rows), "year": random.integers(1990, 2020, rows)}
    return pl.DataFrame({"y": y, "x": x, "z": z, "g": g, **more})


DATA = counts()
PSCL = {  # the log-likelihood, estimates, errors and two predictions
    ZIP: (
        -681.0774644,
        [0.781253, 0.417014, 0.491775, 0.245944, -0.249097, -0.165086, 0.668948],
        [0.091343, 0.040561, 0.103955, 0.111932, 0.120345, 0.119453, 0.132143],
        [2.550467, 1.362573],
    ),
    ZINB: (
        -653.8923356,
        [0.709877, 0.437228, 0.443674, 0.168467, -0.596011, -0.125864, 0.842833, 0.977742],
        [0.126421, 0.060453, 0.151734, 0.157778, 0.199894, 0.140208, 0.180774, 0.286486],
        [2.592517, 1.370127],
    ),
    HURDLE: (
        -679.0049231,
        [0.756938, 0.436758, 0.508481, 0.250531, 0.046637, 0.281049, -0.602486],
        [0.095919, 0.042231, 0.107098, 0.116247, 0.104741, 0.107315, 0.113274],
        [2.372113, 1.287811],
    ),
    HURDLE_NB: (
        -652.3155824,
        [0.678540, 0.477830, 0.481073, 0.160956, 0.046637, 0.281049, -0.602486, 1.002420],
        [0.137582, 0.065757, 0.163643, 0.172885, 0.104741, 0.107315, 0.113274, 0.291647],
        [2.336470, 1.297240],
    ),
}


@allows_overdispersion
@every_loss
def test_against_pscl(loss):
    model = lw.fit("y ~ x + g + offset(log(t)) | x + z", DATA, loss=loss)
    log_likelihood, coef, errors, predictions = PSCL[loss]
    terms = ["Intercept", "x", "g[T.b]", "g[T.c]", "zero|Intercept", "zero|x", "zero|z"]
    assert model.terms == [*terms, "log(theta)"][: len(coef)]
    assert model.log_likelihood == pytest.approx(log_likelihood, abs=1e-6)
    assert_allclose(model.coef, coef, atol=1e-5)
    assert_allclose(model.std_error, errors, rtol=2e-4)
    assert_allclose(model.predict(DATA[:2]), predictions, rtol=1e-5)
    assert_allclose(model.tidy(exponentiate=True)["estimate"], np.exp(model.coef))
    assert ("excess zero" if loss in (ZIP, ZINB) else "count above 0") in model.summary()


def exact_loss(loss, y, log_mean, odds, log_theta=None):
    mean, chance = mpmath.exp(log_mean), 1 / (1 + mpmath.exp(-odds))

    def probability(count):
        if log_theta is None:
            return mpmath.exp(-mean) * mean**count / mpmath.factorial(count)
        theta = mpmath.exp(log_theta)
        ways = mpmath.rf(theta, count) / mpmath.factorial(count)
        return ways * (theta / (theta + mean)) ** theta * (mean / (theta + mean)) ** count

    if loss in (ZIP, ZINB):
        return -mpmath.log(chance * (y == 0) + (1 - chance) * probability(y))
    return -mpmath.log(chance * probability(y) / (1 - probability(0)) if y else 1 - chance)


@every_loss
@pytest.mark.parametrize(
    ("y", "scores"),
    [
        (0, [0.3, -30, 1]),
        (0, [12, 30, 2]),
        (3, [1, 0.5, 30]),
        (2, [-25, 1, -24]),
        (40, [3, -2, 2.6]),
        (10**9, [20.7233, 0, 18]),
    ],
)
def test_the_tails_keep_their_digits(loss, y, scores):
    own = named_loss(loss)
    scores = np.array([scores[: own.outputs]], dtype=float)
    value, slopes = own.value_and_derivative(np.array([float(y)]), scores)
    with mpmath.workdps(80):
        at = [mpmath.mpf(score) for score in scores[0]]
        expected = [
            float(mpmath.diff(lambda *s: exact_loss(loss, y, *s), at, orders))
            for orders in np.eye(1 + len(at), len(at), -1, dtype=int).tolist()
        ]
    # A truncated count's slope in log μ is the difference of two numbers near 1.
    assert_allclose([value[0], *slopes[0]], expected, rtol=1e-9, atol=1e-14 * (scores[0, 0] < 0))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("x + g", "x + g | x + g"),
        (". - t - year - g | .  - t - year - g", "x + z"),
        ("0 + g + x | z", "g + x | z"),
        ("x | 0 + g", "x | g"),
        ("x + g:x | g:x", "g:x | x + x:g"),
        (
            "x + year + I(year^2) + I(year^3) | year + I(year^2)",
            "x + poly(year, 3) | poly(year, 2)",
        ),
    ],
)
def test_formulas_of_the_same_model(written, meant, tmp_path):
    model, other = (lw.fit(f"y ~ {terms}", DATA, loss=HURDLE_NB) for terms in (written, meant))
    assert model.aic == pytest.approx(other.aic, abs=1e-7)
    model.save(tmp_path / "model.json")
    assert_allclose(lw.load(tmp_path / "model.json").predict(DATA), other.predict(DATA), rtol=1e-7)


def test_a_hurdles_zeros_are_a_logistic_fit():
    model = lw.fit("y ~ x | g * z", DATA, loss=HURDLE_NB)
    logistic = lw.fit("I(y > 0) ~ g * z", DATA)
    assert model.terms[2:-1] == [f"zero|{term}" for term in logistic.terms]
    assert_allclose(model.coef[2:-1], logistic.coef, atol=1e-9)
    assert_allclose(model.std_error[2:-1], logistic.std_error, rtol=1e-7)
    alone = lw.fit("y ~ x | 1", DATA, loss=HURDLE_NB)
    assert expit(alone["zero|Intercept"]) == pytest.approx((DATA["y"] > 0).mean())


def test_a_gap_is_marked_on_the_side_that_reads_it():
    data = DATA.with_columns(x=pl.when(pl.col("t") > 0.85).then("x"))
    model = lw.fit("y ~ x | z", data, loss=ZINB, fill=True)
    assert model.terms[:5] == ["Intercept", "x", "missing(x)", "zero|Intercept", "zero|z"]


def test_a_row_that_breaks_a_relation_on_one_side():
    data = DATA.with_columns(twice=2 * pl.col("z"))
    with pytest.warns(lw.LeastwiseWarning, match=r"dropped 'zero\|z'"):
        model = lw.fit("y ~ x + twice | z + twice", data, loss=ZINB)
    assert np.isnan(model.coef).tolist() == [False] * 5 + [True, False]
    model.predict(data)
    with pytest.warns(lw.LeastwiseWarning, match="do not settle"):
        model.predict(data.with_columns(twice=pl.col("x")))


@pytest.mark.filterwarnings("ignore:curves, drift")
def test_a_term_is_collinear_only_with_its_own_side():
    data = DATA.with_columns(twin=pl.col("x") + pl.col("t") / 10)
    model = lw.fit("y ~ x + z | twin + z", data, loss=HURDLE_NB)
    assert not model.findings(data)
    found, own = model.vif(data), lw.fit("y ~ z + twin", data).vif()
    assert found["term"].to_list() == ["x", "z", "zero|z", "zero|twin"]
    assert_allclose(found["vif"][2:], own["vif"])
    assert lw.fit("y ~ x | 1", data, loss=HURDLE_NB).vif(data)["vif"].to_list() == pytest.approx(
        [1]
    )


def test_models_are_nested_side_by_side():
    def fit(terms):
        return lw.fit(f"y ~ {terms}", DATA, loss=ZINB)

    small, large = fit("x | z"), fit("x + z")
    gain = 2 * (large.log_likelihood - small.log_likelihood)
    assert lw.compare([small, large])["statistic"][1] == pytest.approx(gain)
    assert small.anova()["df"].to_list() == [1, 1]
    with pytest.raises(lw.UsageError, match="not nested"):
        lw.compare([fit("x + year | z"), fit("x + g | z + year")])


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x | z + offset(t)", "takes no offset"),
        ("x | z | g", "no absorbed effects"),
        ("x | z ~ t", "or instruments"),
        ("x | 0", "no terms and no intercept"),
    ],
)
def test_formulas_that_are_refused(terms, message):
    with pytest.raises(lw.UsageError, match=message):
        lw.fit(f"y ~ {terms}", DATA, loss=ZIP)


@pytest.mark.parametrize("bad", [-1.0, 0.5])
def test_a_bad_count_is_named_by_its_row(bad):
    data = DATA.with_columns(DATA["y"].cast(float).scatter(6, bad))
    with pytest.raises(lw.DataError, match=r"whole numbers of 0 or more.*row 7"):
        lw.fit("y ~ x", data, loss=HURDLE)
    with pytest.raises(lw.DataError, match="0 in every row"):
        lw.fit("I(0 * y) ~ x", data, loss=ZINB)


NARROW = DATA.with_columns(y=pl.Series(np.random.default_rng(0).binomial(6, 0.4, len(DATA))))


def without_optimum(formula, data, loss, reason, **options):
    with pytest.warns(lw.LeastwiseWarning, match=f"no finite fit is best.*{reason}"):
        model = lw.fit(formula, data, loss=loss, **options)
    assert not model.converged
    return model


def assert_the_rest_is(model, limit):
    is_known = np.isfinite(model.std_error)
    assert np.array(model.terms)[is_known].tolist() == limit.terms
    assert_allclose(model.coef[is_known], limit.coef, atol=1e-6)
    assert_allclose(model.std_error[is_known], limit.std_error, rtol=1e-5)


def test_no_excess_zeros():
    model = without_optimum("y ~ x | 1", NARROW, ZIP, "no excess zeros")
    assert_the_rest_is(model, lw.fit("y ~ x", NARROW, loss="poisson"))
    without_optimum("y ~ x | 1", NARROW, ZIP, "no excess zeros", solver="lbfgs")
    without_optimum("y ~ x | 1", NARROW, ZIP, "no excess zeros", alpha=0.1)
    without_optimum("y ~ x | z", NARROW, ZIP, "no excess zeros", alpha=0.1, l1_ratio=1)


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize(("method", "l1_ratio"), [("ridge", 0), ("lasso", 1)])
def test_a_path_comes_back_from_a_penalty_that_leaves_no_excess_zeros(method, l1_ratio):
    random = np.random.default_rng(1)
    x, z = random.normal(size=(2, 400))
    y = random.poisson(np.exp(0.3 + 1.5 * x) * random.gamma(4, 0.25, 400))
    data = pl.DataFrame({"x": x, "z": z, "y": y * (random.random(400) > expit(2 * z - 2.5))})
    without_optimum("y ~ x | z", data, ZINB, "no excess zeros", alpha=3, l1_ratio=l1_ratio)
    path = lw.select("y ~ x | z", data, loss=ZINB, method=method, alphas=[3, 0.2, 0.01], folds=2)
    alone = lw.fit("y ~ x | z", data, loss=ZINB, alpha=0.01, l1_ratio=l1_ratio)
    assert_allclose(path.coef, alone.coef, atol=1e-4)
    assert path.path["train_error"][-1] == pytest.approx(alone.score(data)["loss"], abs=1e-5)


def test_no_zeros():
    model = without_optimum("y ~ x | 1", NARROW.filter(pl.col("y") > 0), HURDLE, "no zeros")
    assert_allclose(model.coef[:2], lw.fit("y ~ x | 1", NARROW, loss=HURDLE).coef[:2], atol=1e-8)


@pytest.mark.parametrize(("loss", "limit"), [(ZINB, ZIP), (HURDLE_NB, HURDLE)])
def test_theta_runs_to_infinity(loss, limit):
    data = NARROW.with_columns(y=pl.col("y") * (pl.col("t") > 1))
    model = without_optimum("y ~ x | z", data, loss, "theta runs to infinity")
    assert_the_rest_is(model, lw.fit("y ~ x | z", data, loss=limit))


def test_theta_runs_to_zero():
    data = pl.DataFrame({"y": [0] * 30 + [1] * 40 + [2] * 5 + [3, 4, 60, 300]})
    without_optimum("y ~ 1", data, HURDLE_NB, "theta runs to 0")


@pytest.mark.parametrize("loss", [ZINB, HURDLE_NB])
def test_a_level_that_is_all_zeros(loss):
    data = DATA.with_columns(y=pl.col("y") * (pl.col("g") != "c"))
    model = without_optimum("y ~ x + g | g", data, loss, r"'g\[T.c\]' and 'zero\|g\[T.c\]' is")
    assert_the_rest_is(model, lw.fit("y ~ x + g | g", data.filter(pl.col("g") != "c"), loss=loss))
    assert lw.fit("y ~ x + g | g", data, loss=loss, alpha=0.01).converged


@every_loss
@allows_overdispersion
def test_exports(loss):
    model = lw.fit("y ~ x + offset(log(t)) | z", DATA, loss=loss)
    rows = pl.DataFrame({"x": [-90.0, -20, -15, 0, 30], "z": [1.0, -2, 0, 3, 1], "t": 2.0})
    with pytest.warns(lw.LeastwiseWarning, match="extrapolation"):
        expected = model.predict(rows)
    assert_allclose(rows.select(model.to_polars()).to_series(), expected, rtol=1e-11)
    database, query = sqlite3.connect(":memory:"), model.to_sql("sqlite")
    found = [
        database.execute(f"SELECT {query} FROM (SELECT ? x, ? z, ? t)", row).fetchone()[0]
        for row in rows.rows()
    ]
    database.close()
    assert_allclose(found, expected, rtol=1e-11)


@pytest.mark.parametrize(("loss", "cure"), [(ZIP, ZINB), (HURDLE, HURDLE_NB)])
def test_overdispersion_is_warned_of_only_where_it_is(loss, cure):
    with pytest.warns(lw.LeastwiseWarning, match=f"(?s)overdispersed.*{cure}"):
        lw.fit("y ~ x + g | z", counts(level=2), loss=loss)
    assert not lw.fit("y ~ x + g | z", counts(level=2, theta=1e9), loss=loss).warnings


@allows_overdispersion
@pytest.mark.parametrize(
    ("loss", "cure"), [("squared", ZIP), ("poisson", ZIP), ("negative_binomial", ZINB)]
)
def test_the_finding_for_many_zeros_names_these_models(loss, cure):
    data = counts(level=1.5 if loss != "squared" else 0.7, theta=20, rows=2000)
    findings = lw.fit("y ~ x + g", data, loss=loss).findings(data)
    assert any(cure in one.advice and "hurdle_" in one.advice for one in findings)


def test_no_finding_without_excess_zeros():
    data = counts(odds=-50, rows=2000)
    findings = lw.fit("y ~ x + g", data, loss="negative_binomial").findings(data)
    assert "response" not in [one.kind for one in findings]


def test_the_estimator_has_the_slopes_of_the_counts():
    estimator = Regressor(loss=ZINB).fit(DATA.select("x", "z"), DATA["y"])
    model = lw.fit("y ~ x + z", DATA, loss=ZINB)
    assert_allclose(estimator.coef_, model.coef[1:3])
    assert_allclose(estimator.predict(DATA.select("x", "z")), model.predict(DATA))


@pytest.mark.parametrize("loss", [ZINB, HURDLE_NB])
def test_an_interval_of_the_mean_is_even_in_its_logarithm(loss):
    ends = lw.fit("y ~ x | z", DATA, loss=loss).predict_interval(DATA[:5], kind="confidence")
    assert_allclose(ends["lower"] * ends["upper"], ends["prediction"] ** 2)


@pytest.mark.long
def test_intervals_cover():
    truth, hits = np.array([1.2, 0.5, 0.4, 0, -0.7, 1, np.log(2)]), []
    for seed in range(30):
        table = lw.fit("y ~ x + g | z", counts(seed, level=1.2), loss=ZINB).tidy()
        hits.append(
            (table["conf_low"].to_numpy() < truth) & (truth < table["conf_high"].to_numpy())
        )
    assert 0.90 < np.mean(hits) < 0.99


@pytest.mark.parametrize("loss", [ZINB, HURDLE_NB])
def test_theta_is_that_of_its_term(loss):
    model = lw.fit("y ~ x | z", DATA, loss=loss)
    assert model.theta == model.to_dict()["theta"] == pytest.approx(np.exp(model["log(theta)"]))
    assert model.tidy(exponentiate=True)["term", "estimate"].row(-1) == (
        "theta",
        pytest.approx(model.theta),
    )


def test_a_finite_peak_is_not_silent_where_a_step_in_the_zeros_fits_better():
    data = counts(seed=0, rows=150, level=0.0, theta=0.5, odds=-2.0)
    with pytest.warns(lw.LeastwiseWarning, match="best finite fit"):
        model = lw.fit("y ~ x | z", data, loss=ZINB)
    # In the limit, the zeros beyond every count cost nothing, and the other rows have no excess.
    rest = data.filter(pl.col("z") <= pl.col("z").filter(pl.col("y") > 0).max())
    assert lw.fit("y ~ x", rest, loss="negative_binomial").log_likelihood > model.log_likelihood
