"""Every kind of model gives the same answers for the same rows in another form."""

import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw


def table(rows=120):
    """Numbers are multiples of 2⁻¹⁰, so that a shift does not round them."""
    random = np.random.default_rng(0)
    x, z, lever, noise = np.round(random.normal(size=(4, rows)) * 1024) / 1024
    g, site = random.integers(3, size=rows), random.integers(8, size=rows)
    score = 0.7 * x - 0.4 * z + 0.3 * g + random.normal(size=8)[site] / 2
    stop = np.ceil(random.weibull(1.5, rows) * np.exp(-score / 2) * 32) / 8
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "lever": lever,
            "e": lever + noise,
            "g": np.array(["a", "b", "c"])[g],
            "site": site,
            "y": np.maximum(score + noise / 2 + random.normal(size=rows), -1),
            "yes": score + random.logistic(size=rows) > 0,
            "grade": np.digitize(score + random.logistic(size=rows), [-0.5, 1]),
            "count": random.poisson(np.exp(score / 2 + 1)) * (random.random(rows) < 0.7),
            "start": np.floor(stop * random.random(rows) * 4) / 8,
            "stop": stop,
            "died": random.random(rows) < 0.75,
            "copies": random.integers(1, 4, rows),
        }
    )


ROWS = table()
KINDS = {
    "quantile": ("y ~ x + z + g", {"loss": "quantile(0.31)", "cov": "hc1"}),
    "counts": ("count ~ x + z + g", {"loss": "negative_binomial", "cov": "hc1"}),
    "classes": ("C(grade) ~ x + z + g", {}),
    "ordinal": ("grade ~ x + z + g", {"loss": "ordinal", "cluster": "site"}),
    "tobit": ("censored(y, low=-1) ~ x + z + g", {}),
    "weibull": ("Surv(stop, died) ~ x + z + g", {"loss": "weibull"}),
    "cox": ("Surv(start, stop, died) ~ x + z + strata(g)", {}),
    "sets": ("yes ~ x + z + g + strata(site)", {"loss": "conditional_logit"}),
    "hurdle": ("count ~ x + z + g | x", {"loss": "hurdle_poisson"}),
    "instruments": ("y ~ x + z + g | site | e ~ lever", {"cov": "hc1"}),
    "constrained": ("count ~ x + z + g", {"loss": "poisson", "constraints": "x <= 0"}),
}
NAMES = {"z": "^z$", "g": "it's a|b", "lever": "*", "stop": "2024", "y": 'é "日"', "e": "x[1]"}
LEVELS = {"a": "z]", "b": "'q\"", "c": "^%s{0}$"}
each_kind = pytest.mark.parametrize("kind", KINDS)
quiet = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def disguised(rows):
    """In other units, far from 0, and with names and levels that look like syntax."""
    rows = rows.with_columns(
        pl.col("x") + 1e6,
        pl.col("z") * 1e-6,
        pl.col("e", "lever") * 1e6,
        g=rows["g"].replace(LEVELS),
    )
    return pl.DataFrame({NAMES.get(one.name, one.name): one for one in rows})


def figures(model, rows, term="z"):
    """The tests of one input, and the predictions. Those of Cox's model are only relative."""
    table = model.tidy()
    tests = table.filter(table["term"].str.ends_with(term))["statistic"].to_numpy()
    if model.loss == "cox":
        found = model.survival(rows, [1, 3]).to_numpy()
    else:
        found = model.predict_proba(rows) if model.classes else model.predict(rows)
    assert len(tests)
    return np.r_[tests, model.n_obs, model.log_likelihood or 0, found.ravel()]


@quiet
@each_kind
def test_other_units_names_order_and_files_then_saved(kind, tmp_path):
    formula, options = KINDS[kind]
    expected = figures(lw.fit(formula, ROWS, **options), ROWS)
    formula = re.sub(r"\w+", lambda it: f"`{NAMES[it[0]]}`" if it[0] in NAMES else it[0], formula)
    rows = disguised(ROWS.sort("g", "grade", descending=True))
    rows[:50].write_parquet(tmp_path / "first.parquet")
    rows[50:].write_csv(tmp_path / "rest.csv")
    files = [tmp_path / "first.parquet", tmp_path / "rest.csv"]
    lw.fit(formula, files, batch_rows=41, **options).save(tmp_path / "model.json")
    found = figures(lw.load(tmp_path / "model.json"), disguised(ROWS), NAMES["z"])
    assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@quiet
@each_kind
def test_a_frequency_is_so_many_copies(kind):
    formula, options = KINDS[kind]
    rows = ROWS[:60]
    copies = rows[np.repeat(np.arange(len(rows)), rows["copies"])]
    found = figures(lw.fit(formula, rows, frequency="copies", **options), rows)
    assert_allclose(found, figures(lw.fit(formula, copies, **options), rows), 1e-6, 1e-6)


@pytest.mark.parametrize("origin", [-1e6, -2.0])
def test_spans_may_lie_before_their_origin(origin):
    formula, earlier = "Surv(start, stop, died) ~ x + z", pl.col("start", "stop") + origin
    plain, model = lw.fit(formula, ROWS), lw.fit(formula, rows := ROWS.with_columns(earlier))
    assert_allclose([model.coef, model.std_error], [plain.coef, plain.std_error], 1e-9)
    assert_allclose(model.survival(rows, [origin + 1]), plain.survival(ROWS, [1]), 1e-9)
    assert_allclose(model.diagnose(rows)["residual"], plain.diagnose(ROWS)["residual"], atol=1e-9)
    assert model.score(rows)["concordance"] == plain.score(ROWS)["concordance"]


def test_cox_on_an_input_far_from_zero():
    formula, far = "Surv(stop, died) ~ x", ROWS.with_columns(pl.col("x") + 1.7e9)
    model, expected = lw.fit(formula, far), lw.fit(formula, ROWS).score(ROWS)["concordance"]
    assert model.score(far)["concordance"] == pytest.approx(expected)
    for rows in (far, far[0]):
        with pytest.warns(lw.LeastwiseWarning, match=r"infinite or 0(?s:.*)center\(x\)"):
            model.predict(rows)
    assert np.isfinite(lw.fit("Surv(stop, died) ~ center(x)", far).predict(far)).all()


def test_a_name_that_polars_takes_for_a_pattern():
    rows = pl.DataFrame({"y": ROWS["y"], "^x$": ROWS["x"], "^g$": ROWS["g"]})
    found = lw.fit("y ~ `^x$`", rows, where="`^x$` > 0").coef
    assert_allclose(found, lw.fit("y ~ x", ROWS.filter(pl.col("x") > 0)).coef)
    with pytest.raises(lw.DataError, match=r"'\^g\$'.*pattern.\nRename it"):
        lw.fit("y ~ `^g$`", rows)


def test_learn_takes_single_trials_as_two_classes():
    random = np.random.default_rng(7)
    x, z, u = random.uniform(-2, 2, (3, 500))
    yes = 1 * (3 * u - 3 + 2 * x * z + random.logistic(size=500) > 0)
    rows = {"x": x, "z": z, "u": u, "yes": yes, "no": 1 - yes}
    classes, trials = (
        lw.learn(f"{y} ~ x + z + u", rows, folds=2) for y in ("yes", "cbind(yes, no)")
    )
    assert any("grid" in term for term in classes.terms)
    assert_allclose(trials.predict(rows), classes.predict_proba(rows)[:, 1], atol=0.01)


def test_a_column_named_like_a_curve_does_not_hide_it():
    rows = ROWS.select("x", "z", y=(2 * pl.col("x")).sin() + pl.col("lever") / 10)
    plain = lw.learn("y ~ .", rows, folds=2)
    [curve] = {term.partition("[")[0] for term in plain.terms if term.startswith("ramp(x")}
    rows, expected = rows.rename({"z": curve}), plain.predict(rows)
    assert_allclose(lw.learn("y ~ .", rows, folds=2).predict(rows), expected)


def test_learn_doubts_its_error_on_a_few_rows():
    with pytest.warns(lw.LeastwiseWarning, match="test error rests on only 8 rows"):
        lw.learn("y ~ x + z", ROWS[:8])


def test_the_cure_for_a_monotone_boolean():
    rows, way = ROWS.select("y", "yes"), {"yes": "decreasing"}
    with pytest.raises(lw.UsageError, match="as numbers, such as 0 and 1"):
        lw.learn("y ~ yes", rows, monotone=way)
    model = lw.learn("y ~ yes", rows.cast(float), monotone=way, folds=2)
    assert np.diff(model.predict({"yes": [0, 1]})) <= 1e-9


def test_a_censored_response_far_from_zero():
    def widths(origin):
        rows = ROWS.with_columns((pl.col("y") * 1024).round() / 1024 + origin)
        model = lw.fit(f"censored(y, low={origin - 1}) ~ x + z", rows)
        ends = model.predict_interval(rows, "confidence")
        return np.r_[ends["upper"] - ends["lower"], model.effects(rows)["std_error"]]

    assert_allclose(widths(1.7e9), widths(0), rtol=2e-5)


@pytest.mark.parametrize("cov", ["classical", "hc1"])
@pytest.mark.parametrize("kind", ["classes", "ordinal", "weibull", "hurdle"])
def test_the_influence_of_rows_on_several_scores_far_from_zero(kind, cov):
    formula, loss = (
        KINDS[kind][0].replace("+ g", "+ g + C(copies):z"),
        KINDS[kind][1].get("loss", "auto"),
    )
    far, columns = ROWS.with_columns(pl.col("x") + 1e8), ["leverage", "cooks_distance"]
    found = lw.fit(formula, far, loss=loss, cov=cov).diagnose(far)[columns]
    assert_allclose(found, lw.fit(formula, ROWS, loss=loss).diagnose(ROWS)[columns], 1e-4, 1e-8)


@quiet
@pytest.mark.parametrize("terms", ["x * g", "0 + g + x:g"])
def test_a_clustered_test_of_spread_with_slopes_far_from_zero(terms):
    far, near = (
        lw.fit(f"y ~ {terms}", rows, cluster="site").residual_tests(rows)
        for rows in (ROWS.with_columns(pl.col("x") + 1e6), ROWS)
    )
    assert far["df"][0] == 5
    assert_allclose(far["statistic"][0], near["statistic"][0], rtol=1e-6)
