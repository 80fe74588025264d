"""A model that `learn` gave curves and pairs, once it leaves the process that made it."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.export.one_row import one_row_scores
from leastwise.results.file.container import _checksum

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def table(rows, seed):
    random = np.random.default_rng(seed)
    a, b, x = random.uniform(-2, 2, (3, rows))
    kind, shop, hours = (random.integers(0, count, rows) for count in (3, 55, 24 * 700))
    truth = (
        2 * np.tanh(3 * a)
        + (1 + np.cos(2 * a)) * b
        + np.sin(2 * x) * (kind - 1)
        + np.sin(7.0 * shop)
    )
    truth += np.sin(hours * 2 * np.pi / 24)
    columns = {
        "y": np.exp((truth + random.normal(0, 0.3, rows)) / 4),
        "a": a,
        "b": b,
        "x": np.where(random.random(rows) < 0.03, np.nan, x),
        "kind": np.array(["p", "q", "r"])[kind],
        "shop": [f"s{one}" for one in shop],
        "t": np.datetime64("2020-01-01", "us") + hours * np.timedelta64(1, "h"),
    }
    return pl.DataFrame(columns, nan_to_null=True)


TRAINING, FRESH = table(900, 0), table(3000, 1)
WITH_OFFSET = pl.col("t").dt.strftime("%Y-%m-%dT%H:%M:%S+02:00")
AT = pl.int_range(pl.len())
# With gaps, new levels, and numbers and times past both ends.
ODD = FRESH.head(60).with_columns(
    a=pl.when(AT % 7 == 1).then(None).when(AT % 7 == 2).then(9 * pl.col("a")).otherwise("a"),
    kind=pl.when(AT % 9 == 1).then(None).when(AT % 9 == 2).then(pl.lit("new")).otherwise("kind"),
    shop=pl.when(AT % 8 == 1).then(None).when(AT % 8 == 2).then(pl.lit("new")).otherwise("shop"),
    t=pl.when(AT % 11 != 1).then(pl.col("t") + timedelta(days=200)),
)


@pytest.fixture(scope="module")
def learned():
    return lw.learn("log(y) ~ .", TRAINING, monotone={"b": "increasing"})


@pytest.fixture(scope="module")
def saved(learned, tmp_path_factory):
    learned.save(path := tmp_path_factory.mktemp("learned") / "model.json")
    return path


@pytest.fixture(scope="module")
def cells():
    """The columns that `learn` keeps for large tables, written by hand."""
    formula = "y ~ ramp(hour(t), k=5) + grid(a, b, k=3) + (1 | ntile(a, 12):ntile(b, 3))"
    return lw.fit(formula + " + (1 | ntile(month(t), 4):shop)", TRAINING, fill=True)


@pytest.fixture(scope="module")
def offset_model():
    return lw.learn("log(y) ~ t", TRAINING.with_columns(WITH_OFFSET), pairs=0)


def test_it_has_every_kind_of_term(learned):
    for kind in ("ramp(a", "ramp(hour(t)", "grid(a, b", "):kind"):
        assert kind in learned._fit.design.formula
    assert "shop" in learned.random_sd


@pytest.mark.parametrize("name", ["learned", "cells"])
def test_an_export_equals_predict(request, name, engine):
    model = request.getfixturevalue(name)
    np.testing.assert_allclose(engine(model, ODD), model.predict(ODD), rtol=1e-11)


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres"], indirect=True)
def test_exported_contributions_are_its_own(learned, engine):
    found, own = engine(learned, ODD, contributions=True), learned.contributions(ODD)
    assert found.columns == own.columns
    np.testing.assert_allclose(found, own, atol=1e-11)


def test_a_query_reads_a_column_once_for_each_curve_and_not_for_each_knot():
    few, many = (lw.fit(f"y ~ ramp(a, k={k})", TRAINING).to_sql() for k in (3, 30))
    assert few.count('"a"') == many.count('"a"')


def test_a_loaded_model_is_the_saved_one(learned, saved):
    loaded = lw.load(saved)
    assert (loaded.summary(), loaded.to_dict()) == (learned.summary(), learned.to_dict())
    assert loaded.path.equals(learned.path)
    for method in ("predict_interval", "contributions", "importance"):
        assert getattr(loaded, method)(ODD).equals(getattr(learned, method)(ODD))


def test_one_row_takes_the_quick_path_to_the_same_answer(saved):
    model = lw.load(saved)
    assert one_row_scores(model._fit, FRESH.row(0, named=True), "auto") is not None
    alone = [model.predict(row)[0] for row in ODD.to_dicts()]
    np.testing.assert_allclose(alone, model.predict(ODD), rtol=1e-11)


@pytest.mark.parametrize(
    "damage",
    [
        {"errors": [1.0]},
        {"metric": "none"},
        {"residuals": [1.0, -1.0]},
        {"importance": {"a": "much"}},
        {"straight": []},
    ],
    ids=str,
)
def test_a_damaged_file_is_refused(saved, damage, tmp_path):
    content = json.loads(saved.read_text())
    content["learning"] |= damage
    del content["sha256"]
    (tmp_path / "model.json").write_text(json.dumps(content | {"sha256": _checksum(content)}))
    with pytest.raises(lw.DataError, match="is damaged"):
        lw.load(tmp_path / "model.json")


def test_its_intervals_cover_fresh_rows(learned):
    ends = learned.predict_interval(FRESH, level=0.9)
    # The rank of 900 residuals has an sd of 0.01, and the folds' fits have fewer rows.
    assert 0.87 < FRESH["y"].is_between(ends["lower"], ends["upper"]).mean() < 0.95
    with pytest.raises(lw.UsageError, match="Ask for a prediction interval"):
        learned.predict_interval(FRESH, "confidence")


def test_more_rows_are_refused_with_a_cure_that_works(learned):
    for pool in (lambda: learned.update(FRESH), lambda: lw.merge([learned, learned])):
        with pytest.raises(lw.UsageError, match="l1_ratio=0"):
            pool()
    straight = lw.learn("log(y) ~ a + kind", TRAINING, l1_ratio=0)
    assert straight.update(FRESH).n_obs == len(TRAINING) + len(FRESH)


def test_a_written_ramp_is_straight_between_its_knots_and_level_beyond():
    x = np.repeat([0.0, 1.0, 5.0], 20)
    y = np.repeat([3.0, -1.0, 7.0], 20) + np.tile([1e-3, -1e-3], 30)
    model = lw.fit("y ~ ramp(x, k=3)", {"x": x, "y": y})
    at = np.array([-4, 0, 0.25, 1, 3, 5, 50])
    expected = np.interp(at, [0, 1, 5], [3, -1, 7])
    np.testing.assert_allclose(model.predict({"x": at}), expected, atol=1e-3)


def test_written_bands_have_about_as_many_rows_each():
    x = np.arange(100.0) ** 2
    model = lw.fit("y ~ 0 + C(ntile(x, 4))", {"x": x, "y": np.arange(100.0)})
    rows = np.unique(model.predict({"x": x}), return_counts=True)[1]
    np.testing.assert_allclose(rows, [25] * 4, atol=1)


def test_a_ramp_of_a_constant_adds_nothing():
    rows = TRAINING.head(50).with_columns(one=1.0)
    model = lw.fit("y ~ a + ramp(one) + grid(one, b)", rows)
    new = rows.with_columns(one=2.0)
    np.testing.assert_allclose(model.predict(new), lw.fit("y ~ a", rows).predict(rows))


def test_times_written_with_one_offset_are_exported_with_their_hours(engine, offset_model):
    model = offset_model
    assert "ramp(hour(t)" in model._fit.design.formula
    typed = FRESH.head(30).select(pl.col("t").dt.replace_time_zone("Etc/GMT-2"))
    written = typed.select(WITH_OFFSET)
    np.testing.assert_allclose(engine(model, typed), model.predict(written), rtol=1e-9)
