"""Exported expressions, run by the real engines, against `predict`."""

import datetime
import functools
import os
import warnings

import duckdb
import numpy as np
import polars as pl
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
HOSTILE = ["O'Brien", 'a"b', "x'); DROP TABLE given; --", "back\\slash", "{0} %s é"]


def table(seed, rows, reach=1.0):
    random = np.random.default_rng(seed)
    x, z = reach * random.normal(size=rows), random.uniform(0.5, 9, rows)
    start = datetime.datetime(1969, 6, 1)
    frame = pl.DataFrame(
        {
            "x": x,
            "z": z,
            "cents": np.round(random.normal(size=rows), 2),
            "n": random.integers(-4, 5, rows),
            "g": random.choice(["a", "b", "c", "d"], rows, p=[0.5, 0.3, 0.18, 0.02]),
            "odd \"na'me": random.choice(HOSTILE, rows),
            "^z$": random.normal(size=rows),
            "flag": random.random(rows) < 0.4,
            "at": [start + datetime.timedelta(hours=int(h)) for h in random.integers(0, 2e4, rows)],
            "y": np.exp(0.3 * x + 0.1 * z + 0.3 * random.normal(size=rows)),
            "count": random.poisson(np.exp(0.3 * x + 1)),
            "won": x + random.logistic(size=rows) > 0,
            "kind": np.array(["p", "q", "r"])[np.digitize(x + random.normal(size=rows), [-1, 1])],
        }
    )
    return frame.with_columns(day=pl.col("at").dt.date(), side=pl.col("n") > 0)


def holed(frame, *names):
    row = pl.int_range(pl.len())
    return frame.with_columns(
        pl.when(row % 13 != place).then(pl.col(name)).alias(name)
        for place, name in enumerate(names)
    )


TRAIN = holed(table(0, 400), "x", "g", "n", "day")
NEW = holed(table(1, 120, reach=2.0), "x", "g", "n", "day", "z", "flag").with_columns(
    g=pl.when(pl.int_range(pl.len()) % 17 == 7).then(pl.lit("new")).otherwise(" " + pl.col("g")),
    n=pl.when(pl.int_range(pl.len()) % 19 == 8).then(99).otherwise("n"),
)
FULL = {"fill": True, "alpha": 0.01, "coding": "full"}
CASES = [
    ("y ~ x * g + flag + C(n) + `odd \"na'me` + `^z$`", {}),
    ("y ~ g * flag * z + ordinal(g, ['d', 'c', 'b', 'a']):x", {}),
    ("y ~ log(z) + log2(z):x + log10(z):n + log1p(z) + log(z, 3):cents + sqrt(z) + exp(x)", {}),
    ("y ~ abs(x) + sin(pi * x) + cos(x) + square(x) + power(z, x) + I(-x / z - 1) + I(n / 3)", {}),
    ("y ~ floor(x) + ceil(z) + round(cents, 1) + np.round(cents, 1) + round(5 * n, -1)", {}),
    ("y ~ I(n %% 3) + I(x % -2) + pmin(x, z, 1) + pmax(x, 0) + ifelse(x > 0, log(x), n^2)", {}),
    (
        "y ~ I(g == 'a') + I(g %in% ['b', 'c']):x + I(n %in% [1, 2]) + I((x > 0) & flag | side)",
        {},
    ),
    ("y ~ I('b' != g) + I(day > '1970-06-01') + ifelse(x > 0, g, 'low') + C(floor(z))", {}),
    ("y ~ poly(z, 14) + poly(x, 3, raw=True) + center(n):scale(cents)", {}),
    ("y ~ bs(x, 6) + ns(z, 4):g + ns(cents, knots=[0, 1]):poly(n, 2) + bs(z, 3, degree=1):x", {}),
    (
        "y ~ cut(x, 4) + cut(z, [1, 3, 8], right=False):n + cut(n, [-4, 0, 4], include.lowest=T)",
        {},
    ),
    ("y ~ cut(x, [-Inf, 0, Inf], labels=False) + i(n, flag, ref=0)", {}),
    ("y ~ day + at:x + year(day) + C(month(at)) + day(at) + C(weekday(day)) + hour(at)", {}),
    ("y ~ x + z + g * flag + C(n):z + day + ordinal(g, ['a', 'b', 'c', 'd']):x", {"fill": True}),
    ("y ~ C(g, min_count=20) * x + C(n, min_count=2) + C(flag, min_count=2)", {}),
    ("log(y) ~ C(g, min_count=20) * flag + C(n) + ns(x, 3)", FULL | {"original_scale": True}),
    ("log1p(count) ~ x + z + g", {"original_scale": True, "alpha": 0.05, "l1_ratio": 1}),
    ("y ~ x | g + n^flag", {}),
    ("y ~ x | n + side^flag", {}),
    ("y ~ z | g | x ~ count", {}),
    ("count ~ x + offset(log(z)) | g", {"loss": "poisson"}),
    ("count ~ x + g + offset(log(z))", {"loss": "negative_binomial"}),
    ("y ~ x + g", {"loss": "quantile(0.8)"}),
    ("won ~ I(300 * x) + g + offset(900 * x)", {"alpha": 1.0}),
    ("won ~ x + g", {"loss": "probit"}),
    ("won ~ x + g", {"loss": "cloglog"}),
    ("won ~ x + g", {"loss": "exponential"}),
    ("won ~ x + g", {"loss": "hinge", "alpha": 0.01}),
    ("kind ~ x + g", {}),
    ("ordinal(kind, ['r', 'q', 'p']) ~ x + g + offset(log(z))", {}),
    ("C(count) ~ x + g", {"loss": "ordinal_probit"}),
    ("won ~ x + g", {"loss": "ordinal"}),
    ("C(won) ~ x + g", {"loss": "squared"}),
    ("log10(y) ~ x + floor(log10(10^n)) + floor(log2(2^(25 + n))):z", {"original_scale": True}),
    ("y ~ I(" + " - ".join(["x", "z"] * 520) + ")", {}),
    ("y ~ I(" + "".join(f"ifelse(z < {1 + k / 5}, {k}, " for k in range(22)) + "x" + ")" * 23, {}),
    ("y ~ g:C(n):flag + cut(x, 40) + floor(49 * n / 49) + I(z" + " / 3 * 3" * 30 + ")", FULL),
    ("kind ~ x + g", FULL),
]


@functools.cache
def fitted(place):
    formula, options = CASES[place]
    rows = TRAIN.filter(pl.col("z").is_between(1, 7.9)) if "cut(z" in formula else TRAIN
    unseen = "auto" if options.get("fill") or "min_count" in formula else "null"
    with warnings.catch_warnings(action="ignore"):
        model = lw.fit(formula, rows, **options)
        if len(model.classes or ()) == 2 and model.loss != "hinge":
            return model, model.predict_proba(NEW, unseen=unseen)[:, 1]
        return model, model.predict(NEW, unseen=unseen)


@pytest.mark.parametrize("place", range(len(CASES)), ids=[case[0][:40] for case in CASES])
def test_expression_equals_predict(place, engine):
    model, expected = fitted(place)
    found = engine(model, NEW)
    if expected.dtype == np.float64:
        assert np.isfinite(expected).sum() > 40
        np.testing.assert_allclose(np.array(found, float), expected, rtol=1e-9, atol=1e-12)
    else:
        assert found == expected.tolist()


@pytest.mark.parametrize("formula", ["y ~ x | age + year + born", "y ~ x + born | age + year"])
def test_a_row_that_the_fitted_ones_do_not_settle_is_null(formula, engine):
    age, year = np.random.default_rng(0).integers(0, 5, (2, 400))
    rows = TRAIN.with_columns(age=age, year=year, born=year - age).drop_nulls()
    new = pl.DataFrame({"x": [1.0, 1.0], "age": [2, 2], "year": [3, 3], "born": [1, 0]})
    model = lw.fit(formula, rows)
    assert engine(model, new) == [pytest.approx(model.predict(new[:1])[0]), None]


def test_more_classes_than_a_function_takes_arguments(engine):
    model, rows = many_classes()
    assert engine(model, rows) == model.predict(rows).tolist()


@functools.cache
def many_classes():
    angles = np.arange(260) % 130
    rows = pl.DataFrame(
        {"y": [f"k{it}" for it in angles], "a": np.sin(angles), "b": np.cos(angles)}
    )
    return lw.fit("y ~ a + b", rows, alpha=0.1, loss="multinomial"), rows[::20]


@pytest.mark.parametrize(("response", "loss"), [("won", "probit"), ("kind", "auto")])
def test_duckdb_is_given_no_join_that_would_reorder_the_rows(response, loss):
    rows = TRAIN.to_arrow()  # noqa: F841
    sql = lw.fit(f"{response} ~ x", TRAIN, loss=loss).to_sql()
    assert "JOIN" not in str(duckdb.sql(f"EXPLAIN SELECT {sql} FROM rows").fetchall()).upper()


def test_polars_gets_no_branch_for_each_level_of_a_crossed_category():
    def branches(levels):
        row = np.arange(4 * levels)
        rows = pl.DataFrame({"y": np.sin(row), "x": np.cos(row), "g": row // 4, "h": row % 2})
        model = lw.fit("y ~ x | g^h", rows)
        found = rows.select(model.to_polars()).to_series()
        np.testing.assert_allclose(found, model.predict(rows), atol=1e-12)
        return str(model.to_polars()).count("when")

    assert branches(200) == branches(5)


@pytest.mark.parametrize(
    "formula",
    [
        "won ~ log(z)",
        "kind ~ log(z)",
        "won ~ I(1 / z + sqrt(z))",
        "y ~ pmax(log(z), 1)",
        "y ~ I(log(z) > 1)",
        "y ~ ifelse(z < 5, log(z), 0)",
        "y ~ C(floor(log(z)), min_count=2)",
    ],
)
@pytest.mark.parametrize("z", [0.0, -1.0, np.inf])
def test_a_row_that_predict_refuses_gets_no_answer(formula, z, engine):
    model, row = with_gaps_filled(formula), pl.DataFrame({"z": [z]})
    with pytest.raises(lw.DataError):
        model.predict(row)
    try:
        assert engine(model, row) == [None]
    except Exception as fault:
        if type(fault).__module__ != "psycopg.errors":
            raise
        assert fault.sqlstate.startswith("22")  # PostgreSQL's own error of data


@functools.cache
def with_gaps_filled(formula):
    return lw.fit(formula, TRAIN, fill=True)


def test_the_command_writes_levels_in_utf8_whatever_the_locale(run, tmp_path):
    rows = TRAIN.with_columns(pl.col("g").replace("a", "Łódź"))
    lw.fit("y ~ g", rows).save(tmp_path / "model.json")
    done = run(
        "export", "model.json", "--to", "sql", env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "'Łódź'" in done.stdout


@pytest.mark.long
def test_a_thousand_terms_nest_within_every_limit(engine):
    model, frame = thousand_terms()
    np.testing.assert_allclose(engine(model, frame), model.predict(frame), atol=1e-12)


@functools.cache
def thousand_terms():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        random.normal(size=(8, 1005)), [f"c{j}" for j in range(1005)], orient="row"
    )
    return lw.fit("c0 ~ .", frame, alpha=1.0), frame


@pytest.mark.parametrize("term", ["hash(g, n)", "words(g)", "lag(z, 2, by=None)"])
def test_what_no_row_can_compute_is_refused_by_name(term):
    model = lw.fit(f"y ~ z + {term}", TRAIN, alpha=0.1)
    for export in (model.to_sql, model.to_polars):
        with pytest.raises(lw.UsageError, match=term.partition(",")[0].replace("(", ".")[:-1]):
            export()


def test_a_loss_of_ones_own_is_exported_if_its_mean_is_known(engine):
    class Counts(lw.Loss):
        def value(self, y, scores):
            return np.exp(scores) - y * scores

        def derivative(self, y, scores):
            return np.exp(scores) - y

        def mean(self, scores):
            return np.exp(scores)

    class Capped(Counts):
        def mean(self, scores):
            return np.minimum(np.exp(scores), 1e6)

    model = lw.fit("count ~ z", TRAIN, loss=Counts())
    np.testing.assert_allclose(engine(model, TRAIN), model.predict(TRAIN), rtol=1e-12)
    with pytest.raises(lw.UsageError, match="the mean of the loss Capped"):
        lw.fit("count ~ z", TRAIN, loss=Capped()).to_sql()


def test_names_that_differ_in_case_alone_are_refused_where_case_is_ignored():
    model = lw.fit("y ~ z + Z", TRAIN.with_columns(Z=pl.col("cents")))
    assert '"Z"' in model.to_sql("postgres")
    with pytest.raises(lw.UsageError, match="cannot tell the columns"):
        model.to_sql("sqlite")


def test_duckdb_reads_yes_and_no_as_booleans(tmp_path):
    rows = TRAIN.with_columns(pl.col("flag", "side").replace_strict({True: "Yes", False: "no"}))
    rows["y", "flag", "side"].write_csv(path := tmp_path / "rows.csv")
    model = lw.fit("y ~ flag + I(side != 'Yes')", path, fill=True)
    found = duckdb.sql(f"SELECT {model.to_sql()} FROM '{path}'").fetchall()
    np.testing.assert_allclose(np.ravel(found), model.predict(path), rtol=1e-12)
