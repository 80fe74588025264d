"""Several responses: each against its fit alone, and the joint tests against R's car."""

import json

import numpy as np
import polars as pl
import pytest

import leastwise as lw

NAMES = ["a", "b", "log(d)"]


def table(rows=90):
    rng = np.random.RandomState(0)  # its stream never changes
    x, g = rng.normal(size=rows), rng.choice(list("pqr"), rows)
    a, b, d = rng.normal(size=(3, rows)) + rng.normal(size=rows) + x / 3 + (g == "q") / 2
    columns = {"x": x, "g": g, "a": a, "b": b + 1000, "d": np.exp(d), "w": rng.uniform(1, 3, rows)}
    return pl.DataFrame(columns | {"k": rng.randint(0, 3, rows), "site": np.arange(rows) % 15})


def with_gaps(data):
    """One response never meets the level 'p', and another lacks the largest x."""
    return data.with_columns(
        a=pl.when(pl.col("x") < 1).then("a"),
        b=pl.when(pl.col("g") != "p").then("b"),
        x=pl.when(pl.col("site") != 3).then("x"),
    )


def assert_equal_alone(models, names, terms, data, **options):
    assert list(models) == names
    predictions = models.predict(data, unseen="null")
    for name, model in models.items():
        alone = lw.fit(f"{name} ~ {terms}", data, **options)
        assert (model.formula, model.terms) == (alone.formula, alone.terms)
        assert (model.n_obs, model.n_dropped) == (alone.n_obs, alone.n_dropped)
        assert model.warnings == alone.warnings
        for figure in "coef", "std_error", "r_squared", "aic":
            assert getattr(model, figure) == pytest.approx(getattr(alone, figure), nan_ok=True)
        expected = alone.predict(data, unseen="null")
        assert predictions[name].to_numpy() == pytest.approx(expected, nan_ok=True)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x * g", {"batch_rows": 17}),
        ("0 + x + offset(w)", {"weights": "1 / w", "frequency": "k", "where": "site > 0"}),
        ("ns(x, 3) + scale(w)", {}),
        ("x + g + lag(a)", {"fill": True}),
        ("x + g", {"cluster": "site"}),
        ("x + g", {"alpha": 0.1}),
        ("x + g", {"loss": "huber"}),
        ("x | site", {}),
    ],
)
def test_each_equals_the_fit_made_alone(terms, options, gaps, tmp_path):
    data = with_gaps(table()) if gaps else table()
    lw.fit(f"c(a, b, log(d)) ~ {terms}", data, **options).save(tmp_path / "models.json")
    assert_equal_alone(lw.load(tmp_path / "models.json"), NAMES, terms, data, **options)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_many_rows_are_read_once(monkeypatch):
    from leastwise.sources.parts import Part

    data, readings, read = with_gaps(table(30_000)), [], Part.read
    monkeypatch.setattr(Part, "read", lambda *call: readings.append(1) or read(*call))
    models = lw.fit("c(a, b, log(d)) ~ x + g + C(site)", data, batch_rows=8000)
    assert len(readings) == 1
    assert_equal_alone(models, NAMES, "x + g + C(site)", data)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    "terms", ["x + g", "0 + x + g", "x + I(2 * x) + w", "I(w + 1000) + I((w + 1000)^2) + C(site)"]
)
def test_a_shared_factor_keeps_the_digits(terms):
    data = table(12_000).with_columns(b=pl.col("x") + pl.col("b") / 1e5)
    models = lw.fit(f"c(a, b, log(d)) ~ {terms}", data)
    for name in "a", "b", "log(d)":
        model, alone = models[name], lw.fit(f"{name} ~ {terms}", data)
        np.testing.assert_allclose(model.coef, alone.coef, 1e-9, 1e-12)
        np.testing.assert_allclose(model.std_error, alone.std_error, 1e-9)
        np.testing.assert_allclose(model.update(data).coef, alone.update(data).coef, 1e-6, 1e-9)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("gaps", [False, True])
def test_one_more_pass_serves_just_the_responses_that_need_digits(gaps, monkeypatch):
    from leastwise.dataset import responses

    half = table(6_000)
    # Mirrored rows leave b and d with slopes that are all but 0.
    data = pl.concat([half, half.with_columns(b=2000 - pl.col("b"), d=-pl.col("d"))])
    data = data.with_columns(pl.col("b", "d") + pl.col("x") / 1e7)
    if gaps:
        data = data.with_columns(a=pl.when(pl.col("k") > 0).then("a"))
    passes, summarise = [], responses._complete_and_others

    def noted(coders, places, depth, chunk):
        passes.append((places, depth > 0))
        return summarise(coders, places, depth, chunk)

    monkeypatch.setattr(responses, "_complete_and_others", noted)
    models = lw.fit("c(a, b, w, d) ~ x + g + C(site)", data)
    assert passes == [([0, 1, 2, 3], False), ([1, 3], True)]
    for name, model in models.items():
        alone = lw.fit(f"{name} ~ x + g + C(site)", data)
        assert np.abs(model.coef - alone.coef)[1:].max() < 1e-10 * np.abs(alone.coef[1:]).max()
        np.testing.assert_allclose(model.std_error, alone.std_error, 1e-9)


def test_responses_may_learn_and_differ_in_kind():
    data = table()
    models = lw.fit("c(scale(a), pmax(b, 1000)) ~ x", data)
    assert_equal_alone(models, ["scale(a)", "pmax(b, 1000)"], "x", data)
    models = lw.fit("c(a, b > 1000) ~ x", data)
    assert [model.loss for model in models.values()] == ["squared", "logistic"]
    assert models.predict(data).dtypes == [pl.Float64, pl.Boolean]


def test_the_dot_has_no_response_and_cbind_is_the_same():
    data = table()["a", "b", "d", "x"]
    models = lw.fit("cbind(a, b, log(d)) ~ .", data, loss="squared")
    assert models.tidy()["response", "term"].rows() == [
        (name, term) for name in NAMES for term in ("Intercept", "x")
    ]
    assert "log(d)" in lw.table(models)


def test_one_response_is_tested_by_its_own_f():
    data = table()
    found, alone = lw.fit("c(a) ~ x * g", data).anova(), lw.fit("a ~ x * g", data).anova()
    assert found["p_value"].to_list() == pytest.approx(alone["p_value"].to_list())


def test_why_there_is_no_joint_test():
    data = table().with_columns(sum=pl.col("a") + pl.col("x"))
    for formula, options, reason in [
        ("c(a, b) ~ x", {"cov": "hc1"}, "classical errors"),
        ("c(a, b) ~ x | site", {}, "ordinary least squares"),
        ("c(a, sum) ~ x", {}, "'sum' follows exactly"),
        ("c(a, b, d, w, k) ~ x", {"where": "site == 0"}, "more complete rows"),
    ]:
        models = lw.fit(formula, data, **options)
        assert models.to_dict()["joint_test"] is None
        with pytest.raises(lw.UsageError, match=reason):
            models.anova()
    with pytest.raises(lw.UsageError, match="linear"):
        lw.fit("c(a, b) ~ x + w", data).test("x / w = 1")


def test_responses_that_share_no_row():
    data = table().with_columns(a=pl.when(pl.col("k") > 0).then("a"), b=pl.when(k=0).then("b"))
    for terms in "x", "scale(x)":
        with pytest.warns(lw.LeastwiseWarning, match="for 'b': dropped"):
            models = lw.fit(f"c(a, b) ~ {terms}", data)
        assert models["a"].coef == pytest.approx(lw.fit(f"a ~ {terms}", data).coef)
        with pytest.raises(lw.UsageError, match="too few rows have every response"):
            models.anova()


@pytest.mark.parametrize(
    ("call", "formula", "options", "message"),
    [
        (lw.fit, "c(a, a) ~ x", {}, "named twice"),
        (lw.fit, "c(a, ) ~ x", {}, "expected a response"),
        (lw.fit, "c(a, b) ~ x", {"by": "g"}, "by"),
        (lw.fit, "c(d, a) ~ x", {"loss": "gamma"}, "for 'a', "),
        (lw.fit, "c(a, b) ~ b", {}, "also a term"),
        (lw.cross_validate, "c(a, b) ~ x", {}, "one response at a time"),
        (lw.rolling, "c(a, b) ~ x", {}, "one response at a time"),
    ],
)
def test_refusals(call, formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        call(formula, table(), **options)


def test_the_commands(run, tmp_path):
    data = table()
    data.write_csv(tmp_path / "data.csv")
    models = lw.fit("c(a, b) ~ x + g", data)
    found = json.loads(run("fit", models.formula, "data.csv", "-o", "m.json", "--json").stdout)
    assert found["responses"]["b"]["coef"]["x"] == pytest.approx(models["b"]["x"])
    assert found["joint_test"]["pillai"]["g"] == pytest.approx(models.anova()["pillai"][1])
    assert json.loads(run("anova", "m.json", "--json").stdout) == found["joint_test"]
    assert "Pillai" in run("show", "m.json").stdout
    tested = json.loads(run("test", "m.json", "g", "--json").stdout)
    assert tested["p_value"] == pytest.approx(found["joint_test"]["p_value"]["g"])
    written = pl.read_csv(run("predict", "m.json", "data.csv", "--keep", "g").stdout.encode())
    assert written.columns == ["row", "g", "a", "b"]
    assert written["a", "b"].to_numpy() == pytest.approx(models.predict(data).to_numpy())
    assert "each response" in run("score", "m.json", "data.csv", status=2).stderr


FIGURES = "pillai", "statistic", "df_numerator", "df_denominator", "p_value"


def test_each_term_agrees_with_manova(tmp_path):
    lw.fit("c(a, b, log(d)) ~ x * g", table(), batch_rows=7).save(tmp_path / "models.json")
    expected = [
        [0.195910291, 6.659557045, 3, 82, 0.0004427551019],
        [0.1366763325, 2.029372889, 6, 166, 0.06445562682],
        [0.1398152444, 2.079482563, 6, 166, 0.05820325229],
    ]
    found = lw.load(tmp_path / "models.json").anova()
    np.testing.assert_allclose(found[FIGURES].to_numpy(), expected, 1e-8)


def test_the_joint_test_takes_the_rows_that_have_every_response():
    expected = [
        [0.1464205663, 2.630235994, 3, 46, 0.06126765099],
        [0.1631029863, 2.988315666, 3, 46, 0.04061333323],
    ]
    found = lw.fit("c(a, b, log(d)) ~ x + g", with_gaps(table())).anova()
    np.testing.assert_allclose(found[FIGURES].to_numpy(), expected, 1e-8)


def test_restrictions_agree_with_linear_hypothesis():
    found = lw.fit("c(a, b, log(d)) ~ x * g", table()).test("x = 0.5, g[T.q] = g[T.r]")
    assert (found.statistic, found.df, found.df_denominator) == pytest.approx((2.512151933, 6, 166))
    found = lw.fit("c(a, log(d)) ~ x + g", table(), weights="w").test("Intercept")
    assert found.p_value == pytest.approx(0.2379682522)
