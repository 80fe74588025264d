"""An expression in the place of a column of numbers gives what that column would."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw


@pytest.fixture
def data():
    rng, rows = np.random.default_rng(0), 120
    x, inc = rng.normal(size=rows), rng.uniform(1, 9, rows)
    year, month = np.divmod(rng.permutation(rows), 12)
    columns = {"x": x, "inc": inc, "y": x + rng.normal(size=rows) * np.sqrt(inc)}
    frame = pl.DataFrame(columns | {"year": year, "month": month, "k": rng.integers(1, 4, rows)})
    return frame.with_columns(inc=pl.when(pl.int_range(rows) != 3).then("inc"))


EXPRESSIONS = {"weights": "1 / inc", "frequency": "2 * k - 2", "time": "12 * year + month"}
COLUMNS = {
    "weights": 1 / pl.col("inc"),
    "frequency": 2 * pl.col("k") - 2,
    "time": 12 * pl.col("year") + pl.col("month"),
}


def results(data, formula, roles):
    weights, time = roles["weights"], roles["time"]
    model = lw.fit(formula, data, cov="newey-west", lags=2, batch_rows=50, **roles)
    plain = lw.fit(formula, data[:60], weights=weights).update(data[60:])
    return [
        *model.coef,
        *model.std_error,
        model.n_dropped,
        model.score(data)["mse"],
        model.effects(data)["estimate"][0],
        *plain.std_error,
        plain.diagnose(data)["leverage"][0],
        *lw.cross_validate(formula, data, folds=3, **roles).scores,
        *lw.learn("y ~ x + k", data, weights=weights, time=time).coef,
        lw.rolling(formula, data, 60, time, weights=weights)["estimate"][-1],
    ]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x * inc + C(k)"])
def test_everything_agrees_with_the_columns(data, formula):
    expected = results(data.with_columns(**COLUMNS), formula, {role: role for role in COLUMNS})
    assert results(data, formula, EXPRESSIONS) == pytest.approx(expected, rel=1e-10)


def test_a_column_of_that_name_wins(data):
    both = data.with_columns(pl.col("k").alias("1 / inc"))
    assert lw.fit("y ~ x", both, weights="1 / inc").coef == pytest.approx(
        lw.fit("y ~ x", data, weights="k").coef
    )


def test_its_inputs_stay_in_the_dot_and_may_be_absent_later(data):
    model = lw.fit("y ~ .", data["y", "x", "k"], weights="sqrt(k)")
    assert list(model.terms) == ["Intercept", "x", "k"]
    model, rows = lw.fit("y ~ x", data, weights="sqrt(k)"), data["y", "x"]
    errors = rows["y"].to_numpy() - model.predict(rows)
    assert model.score(rows)["mse"] == pytest.approx(np.mean(errors**2))


def test_only_chosen_rows_are_computed(data):
    model = lw.fit("y ~ x", data, weights="1 / month", where="month > 0")
    chosen = data.filter(pl.col("month") > 0).with_columns(w=1 / pl.col("month"))
    assert model.coef == pytest.approx(lw.fit("y ~ x", chosen, weights="w").coef)


def test_a_lag(data):
    shifted = data.with_columns(w=1 / pl.col("k").shift())
    assert lw.fit("y ~ x", data, weights="1 / lag(k)", batch_rows=7).coef == pytest.approx(
        lw.fit("y ~ x", shifted, weights="w").coef
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("1 / month", "no finite value at row"),
        ("-k", "not negative"),
        ("1 / incc", "Did you mean 'inc'"),
        ("size (kgs)", r"Did you mean 'size \(kg\)'"),
        ("scale(k) + 5", "learns from the rows"),
        ("1 / 2", "uses no column"),
        ("k +", "k \\+"),
    ],
)
def test_faults(data, weights, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit("y ~ x", data.with_columns(pl.col("k").alias("size (kg)")), weights=weights)


def test_the_spaces_in_an_expression_do_not_make_models_differ(data):
    first, second = lw.fit("y ~ x", data[:60], weights="1/inc"), data[60:]
    whole = lw.fit("y ~ x", data, weights="1 / inc")
    merged = lw.merge([first, lw.fit("y ~ x", second, weights="1 / inc")])
    assert merged.coef == pytest.approx(whole.coef)
    found = lw.compare([lw.fit("y ~ 1", data, weights="1/inc"), whole])
    assert found["statistic"][1] == pytest.approx(whole.f_statistic)
    with pytest.raises(lw.UsageError, match="differ in 'weights'"):
        lw.merge([first, lw.fit("y ~ x", second, weights="2 / inc")])


def test_an_expression_goes_with_a_fold_column(data):
    rows = data.with_columns(w=1 / pl.col("inc"))
    ours, plain = (
        lw.cross_validate("y ~ x", rows, weights=weights, fold_column="k", where="year > 0")
        for weights in ("1 / inc", "w")
    )
    assert ours.scores == pytest.approx(plain.scores)


def test_strata_count_computed_frequencies_outside_the_condition_too(data):
    options = {"strata": "k", "where": "x > 0"}
    repeated = data[np.repeat(np.arange(len(data)), data["month"] + 1)]
    found = lw.fit("y ~ x", data, frequency="month + 1", **options)
    assert found.std_error == pytest.approx(lw.fit("y ~ x", repeated, **options).std_error)
