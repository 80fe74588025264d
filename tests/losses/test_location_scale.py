"""Tobit, Weibull and lognormal fits. Figures called R's are from survival::survreg."""

import duckdb
import mpmath
import numpy as np
import polars as pl
import pytest
from losses.lifetimes import rows
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw
from leastwise import tuning
from leastwise.losses import named_loss
from leastwise.losses.location_scale import Tobit

D = rows()
LEFT = {"tobit": "censored(y, low=0, high=2)"}
LEFT |= dict.fromkeys(["weibull", "lognormal"], "Surv(time, died)")
every_loss = pytest.mark.parametrize("loss", LEFT)

# With weights and an offset: estimates, errors and log-likelihood. Then, without: clustered errors.
R = {
    "tobit": (
        [0.916532335, 0.745660632, 0.79808246, 0.148718394, 0.0429744238],
        [0.160344248, 0.113638587, 0.226996838, 0.235316322, 0.0880154894],
        -171.225133,
        [0.19972487, 0.104092398, 0.300599225, 0.243826594, 0.0883565614],
    ),
    "weibull": (
        [3.38686039, 0.758180593, 0.411406415, 0.40116409, -0.482744559],
        [0.123293356, 0.0820947873, 0.162662824, 0.165509015, 0.0797507646],
        -390.356898,
        [0.116988694, 0.0845173225, 0.159234925, 0.171490096, 0.0913717115],
    ),
    "lognormal": (
        [3.10603067, 0.770154173, 0.367424721, 0.302008051, -0.231782676],
        [0.133399011, 0.0901140912, 0.179973244, 0.189894886, 0.0739104507],
        -391.622373,
        [0.139426788, 0.0994650983, 0.171510788, 0.209128966, 0.0996318148],
    ),
}


def fit(loss, data=D, terms="x + g", **options):
    return lw.fit(f"{LEFT[loss]} ~ {terms}", data, loss=loss, **options)


def censored_above(truth, limit=2.0, **columns):
    """For every loss, the same rows: `truth` is y, or the logarithm of the time."""
    y = np.minimum(truth, limit)
    return pl.DataFrame({"y": y, "time": np.exp(y), "died": truth < limit, **columns})


@every_loss
def test_estimates_and_errors_are_those_of_r(loss):
    coef, errors, log_likelihood, clustered = R[loss]
    model = fit(loss, terms="x + g + offset(shift)", weights="w")
    assert model.terms == ["Intercept", "x", "g[T.b]", "g[T.c]", "log(scale)"]
    assert_allclose([model.coef, model.std_error], [coef, errors], rtol=1e-7)
    assert model.log_likelihood == pytest.approx(log_likelihood, rel=1e-8)
    factor = np.sqrt(30 / 29 * 119 / 115)
    assert_allclose(fit(loss, cluster="site").std_error, factor * np.array(clustered), rtol=1e-7)


@pytest.mark.parametrize(
    ("loss", "medians", "chances"),
    [
        ("weibull", [25.349357, 29.6917017], [0.634917439, 0.709870176]),
        ("lognormal", [23.9808701, 27.9372429], [0.595498938, 0.671858599]),
    ],
)
def test_medians_and_survival_are_those_of_r(loss, medians, chances):
    model = fit(loss)
    assert_allclose(model.predict(D[:2]), medians, rtol=1e-7)
    found = model.survival(D[:2].select("x", "g"), [0, 20, np.inf])
    assert_allclose(found.to_numpy().T, [[1, 1], chances, [0, 0]], rtol=1e-7)


@pytest.mark.parametrize("limits", [(0, 2), (0, np.inf), (-np.inf, 2)])
def test_the_tobit_mean_is_the_integral_far_into_its_tails(limits):
    loss, (low, high) = named_loss("tobit"), limits
    loss.limits = limits

    def mean(centre):
        with mpmath.workdps(200):
            a, b = ((mpmath.mpf(end) - centre) / 2 for end in limits)
            inside = centre * (mpmath.ncdf(b) - mpmath.ncdf(a))
            inside += 2 * (mpmath.npdf(a) - mpmath.npdf(b))
            ends = [(low, mpmath.ncdf(a)), (high, mpmath.ncdf(-b))]
            return float(inside + sum(end * chance for end, chance in ends if chance))

    centres = [-40, -3, 0, 1, 2.5, 40]
    scores = np.column_stack([centres, np.full(6, np.log(2))])
    assert_allclose(loss.mean(scores), [*map(mean, centres)], rtol=1e-10)


@pytest.mark.parametrize("z", [-30.0, 0.0, 40.0, 999.0, 1e8])
def test_the_normal_tail_keeps_its_digits(z):
    with mpmath.workdps(60):
        hazard = mpmath.npdf(z) / mpmath.ncdf(-z)
        value = -mpmath.log(mpmath.ncdf(-z)) if z > 0 else -mpmath.log1p(-mpmath.ncdf(z))
        expected = [float(one) for one in (value, hazard, hazard * (hazard - z))]
    assert_allclose(np.ravel(Tobit.cost(np.array([z]), np.array([False]))), expected, rtol=1e-9)


@every_loss
def test_frequencies_files_and_saving_change_nothing(loss, tmp_path, monkeypatch):
    model = fit(loss, frequency="n")
    D[np.repeat(np.arange(len(D)), D["n"])].write_csv(tmp_path / "rows.csv")
    monkeypatch.setattr(tuning, "SAMPLE_ROWS", 40)
    repeated = fit(loss, tmp_path / "rows.csv", batch_rows=50)
    assert_allclose([repeated.coef, repeated.std_error], [model.coef, model.std_error], atol=1e-7)
    model.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").score(D) == pytest.approx(
        repeated.score(tmp_path / "rows.csv"), rel=1e-6
    )


@every_loss
def test_exports_equal_predictions(loss):
    model = fit(loss, terms="x + g + offset(shift)")
    data = D.with_columns(D["x"].clone().scatter(3, None), shift=20 * D["shift"])
    in_sql = duckdb.from_arrow(data.to_arrow()).select(model.to_sql()).pl()
    with pytest.warns(lw.LeastwiseWarning, match="extrapolation"):
        expected = model.predict(data)
    for found in in_sql, data.select(model.to_polars()):
        assert_allclose(found.to_numpy().ravel(), expected, rtol=1e-9)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0.0), (1e12, 0.0), (1.0, 1e6)])
def test_tobit_follows_the_units_of_its_response(factor, shift):
    data, plain = D.with_columns(pl.col("y") * factor + shift), fit("tobit")
    model = lw.fit(f"censored(y, low={shift}, high={2 * factor + shift}) ~ x + g", data)
    assert_allclose(model.coef[1:-1], factor * plain.coef[1:-1], rtol=1e-8)
    assert_allclose(model.std_error[:-1], factor * plain.std_error[:-1], rtol=1e-8)


def test_tobit_with_no_row_at_its_limit_is_least_squares():
    data = {"y": [-3.0, 1, -1, 3], "x": [1.0, 2, 3, 4]}
    model, plain = lw.fit("censored(y, low=-9) ~ x", data), lw.fit("y ~ x", data)
    assert_allclose(model.coef[:2], plain.coef)
    assert model.log_likelihood == pytest.approx(plain.log_likelihood)


@every_loss
@pytest.mark.parametrize(("scale", "share_exact"), [(1e-5, 0.5), (1, 0.02), (1e-3, 0.02)])
def test_the_optimum_with_a_tiny_scale_or_few_exact_rows(loss, scale, share_exact):
    random = np.random.default_rng(3)
    x, shift = random.normal(size=(2, 500))
    truth = x + 10 * shift + scale * np.log(random.exponential(size=500))
    data = censored_above(truth + 2 - np.quantile(truth, share_exact), x=x, shift=10 * shift)
    left = "censored(y, high=2)" if loss == "tobit" else LEFT[loss]
    model = lw.fit(f"{left} ~ x + offset(shift)", data, loss=loss)
    errors, is_exact = stats.gumbel_l if loss == "weibull" else stats.norm, data["died"].to_numpy()

    def log_likelihood(coef):
        law = errors(coef[0] + coef[1] * x + 10 * shift, np.exp(coef[2]))
        return np.where(is_exact, law.logpdf(data["y"]), law.logsf(data["y"])).sum()

    assert len(model.history.loss) < 10  # the start is all but there
    # A hundredth of a standard error either way costs the same, and what the information says.
    for step in np.linalg.cholesky(model.covariance).T / 100:
        falls = [log_likelihood(model.coef) - log_likelihood(model.coef + h) for h in (step, -step)]
        assert_allclose(falls, 0.5e-4, rtol=0.03)


@every_loss
@pytest.mark.parametrize("level", ["a", "b"])
def test_a_level_with_no_exact_row_is_separated(loss, level):
    is_own = pl.col("g") == level
    data = D.with_columns(
        y=pl.when(is_own).then(0).otherwise("y"), died=pl.col("died") & ~is_own, own=is_own
    )
    with pytest.warns(lw.LeastwiseWarning, match="separation: .*(limit|no event) in 40 rows"):
        model = fit(loss, data)
    others = fit(loss, data.filter(~is_own))
    assert not model.converged
    assert np.isnan(model.std_error[2])
    assert_allclose(model.coef[[1, -1]], others.coef[[1, -1]], atol=1e-6)
    assert_allclose(model.std_error[[1, -1]], others.std_error[[1, -1]], rtol=1e-5)
    assert fit(loss, data, alpha=0.01).converged


@every_loss
@pytest.mark.parametrize("slope", [0.0, 1.0])
def test_a_perfect_fit_has_no_optimum(loss, slope):
    data = censored_above(1 + slope * D["x"].to_numpy().clip(-0.9), x=D["x"].clip(-0.9))
    with pytest.warns(lw.LeastwiseWarning, match="the scale runs to 0"):
        model = fit(loss, data, "x")
    assert not model.converged
    assert np.isnan(model.std_error).all()


@pytest.mark.parametrize("values", [[0.0], [2.0], [0.0, 2.0]])
def test_tobit_needs_a_row_between_its_limits(values):
    with pytest.raises(lw.DataError, match="every row is censored"):
        fit("tobit", D.filter(pl.col("y").is_in(values)))


def test_a_time_of_0_is_named_by_its_row():
    with pytest.raises(lw.DataError, match=r"takes times above 0, .* is 0 at row 8"):
        fit("weibull", D.with_columns(D["time"].clone().scatter(7, 0)))


@pytest.mark.long
@every_loss
def test_intervals_cover(loss):
    covered = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        x = random.normal(size=150)
        errors = (
            np.log(random.exponential(size=150)) if loss == "weibull" else random.normal(size=150)
        )
        data = censored_above(1 + x + errors, x=x).with_columns(pl.col("y").clip(0))
        table = fit(loss, data, "x").tidy()
        truth = np.array([1.0, 1.0, 0.0])
        covered.append(
            (table["conf_low"] < pl.Series(truth)) & (table["conf_high"] > pl.Series(truth))
        )
    assert 0.9 < np.mean(covered) < 0.99


@every_loss
def test_the_summary_says_what_is_predicted(loss):
    summary = " ".join(fit(loss).summary().split())
    assert ("as it is recorded" if loss == "tobit" else "predicts the median time") in summary


def test_a_table_has_the_scale_after_every_slope():
    table = lw.table([fit("weibull", terms="x"), fit("weibull")])
    assert table.index("g[T.c]") < table.index("log(scale)")


def test_a_learned_tobit_interval_stays_within_the_limits():
    found = lw.learn(f"{LEFT['tobit']} ~ x", D).predict_interval(D)
    assert (found["lower"].min(), found["upper"].max()) == (0, 2)


def test_the_finding_of_a_pile_names_a_response_that_works():
    data = rows(600).with_columns(y=(pl.col("x") + pl.col("shift")).clip(upper_bound=1 / 3))
    [finding] = [one for one in lw.fit("y ~ x", data).findings(data) if one.kind == "response"]
    left = finding.advice[finding.advice.index("censored(") :].partition(")")[0] + ")"
    assert lw.fit(f"{left} ~ x", data)["x"] == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("loss", ["weibull", "lognormal"])
def test_an_exponentiated_table_calls_the_scale_by_its_name(loss):
    model = fit(loss)
    term, estimate = model.tidy(exponentiate=True)["term", "estimate"].row(-1)
    assert (term, estimate) == ("scale", pytest.approx(np.exp(model["log(scale)"])))
    groups = fit(loss, terms="x", by="g")
    for shown in (model, groups):
        assert "log(scale)" not in shown.summary(exponentiate=True)
    assert "log(scale)" not in lw.table([model], exponentiate=True)


@every_loss
@pytest.mark.parametrize(("bend", "unit"), [(0.0, 1.0), (0.5, 1.0), (0.5, 1e5)])
def test_findings_tell_a_curve_from_censoring(loss, bend, unit):
    random = np.random.default_rng(0)
    x, shift, errors = random.normal(size=(3, 500))
    if loss == "weibull":
        errors = np.log(random.exponential(size=500))
    truth = x + bend * x**2 + shift + errors
    data = {"x": x, "shift": shift, "died": truth < 1, "time": unit * np.exp(truth.clip(max=1))}
    left = LEFT[loss]
    if loss == "tobit":
        left, data = "censored(y, low=0)", data | {"y": unit * truth.clip(0), "shift": unit * shift}
    found = lw.fit(f"{left} ~ x + offset(shift)", data, loss=loss).findings(data)
    assert [one.kind for one in found] == (["curvature"] if bend else [])
    assert all("poly(x, 2)" in one.advice for one in found)


def test_a_rounded_limit_that_censors_nothing_is_noticed_and_the_cure_works():
    data = D.with_columns(amount=pl.col("y").clip(0.3), logged=pl.col("y").clip(0.3).log())
    with pytest.warns(lw.LeastwiseWarning, match="do not reach the limit low=-1.204") as caught:
        lw.fit("censored(log(amount), low=-1.204) ~ x", data)
    limit = str(caught[0].message).rpartition("write ")[2].rstrip(".")
    mended = lw.fit(f"censored(log(amount), {limit}) ~ x", data)
    assert_allclose(
        mended.coef, lw.fit(f"censored(logged, low={data['logged'].min()}) ~ x", data).coef
    )


def test_an_input_called_scale_is_not_confused_with_the_scale():
    data = D.with_columns(scale=pl.col("x").exp())
    with pytest.raises(lw.UsageError, match=r"Write I\(log\(scale\)\)"):
        fit("weibull", data, "log(scale)")
    assert_allclose(fit("weibull", data, "I(log(scale))").coef, fit("weibull", terms="x").coef)


@pytest.mark.parametrize("loss", ["weibull", "cox"])
def test_censored_rows_coded_1_are_not_taken_as_events_when_where_leaves_no_2(loss):
    data = D.with_columns(status=pl.col("died").cast(int) + 1)
    with pytest.raises(lw.DataError, match="status == 1"):
        lw.fit("Surv(time, status) ~ x", data, loss=loss, where="status < 2")
    events = lw.fit("Surv(time, status == 1) ~ x", data, loss=loss, where="status < 2")
    assert events.n_obs == (data["status"] == 1).sum()


def test_findings_name_a_missing_product_of_lifetimes():
    x, z, errors = np.random.default_rng(0).normal(size=(3, 800))
    truth = x + z + 0.7 * x * z + errors
    data = {"x": x, "z": z, "died": truth < 2, "time": np.exp(truth.clip(max=2))}
    [found] = fit("lognormal", data, "x + z").findings(data)
    assert "x:z" in found.advice
