"""The test error that `learn` states, against its error on rows drawn afresh."""

import functools
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import leastwise as lw

quiet = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def numbers(rows, columns, seed, noise=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    frame = pl.DataFrame(x, schema=[f"x{j}" for j in range(columns)])
    return frame.with_columns(y=x[:, 0] + noise * random.normal(size=rows))


def shops(count, each, seed):
    effects, random = 3 * np.random.default_rng(0).normal(size=count), np.random.default_rng(seed)
    shop = np.tile(np.arange(count), each)
    x, noise = random.normal(size=(2, len(shop)))
    return pl.DataFrame({"shop": [f"s{j}" for j in shop], "x": x, "y": x + effects[shop] + noise})


@quiet
@pytest.mark.parametrize("form", ["frequency", "copies", "copies with an ID", "renumbered copies"])
def test_copies_of_a_row_share_a_fold(form):
    rows, options = numbers(100, 40, 0), {"l1_ratio": 0}
    if form == "frequency":
        rows, options["frequency"] = rows.with_columns(n=5), "n"
    else:
        if form == "copies with an ID":
            rows = rows.with_columns(order=pl.format("o{}", pl.int_range(100)))
        rows = pl.concat([rows] * 5).sample(fraction=1, shuffle=True, seed=0)
        rows = rows.with_row_index("line") if form == "renumbered copies" else rows
    model = lw.learn("y ~ .", rows, **options)
    assert len(model.terms) == 41
    fresh = model.score(numbers(2_000, 40, 1))["mse"]
    assert model.test_error["value"] == pytest.approx(fresh, rel=0.3)


@pytest.mark.parametrize("options", [{}, {"frequency": "n"}])
def test_rows_that_are_equal_by_chance_are_dealt_apart(options):
    random = np.random.default_rng(0)
    town = random.integers(0, 30, 3_000)
    rows = pl.DataFrame({"town": [f"t{j}" for j in town], "y": random.random(3_000) < town / 30})
    rows = rows.group_by("town", "y", maintain_order=True).len("n") if options else rows
    found = lw.learn("y ~ town", rows, l1_ratio=0, **options).test_error
    assert found["method"] == "5-fold cross-validation"
    assert found["value"] == pytest.approx(0.5, rel=0.06)  # the mean entropy of a uniform chance


@quiet
@pytest.mark.parametrize("order", ["oldest first", "newest first", "by series", "shuffled"])
def test_folds_go_forward_where_the_rows_follow_a_date(order):
    day = [date(2020, 1, 1) + timedelta(j // 3) for j in range(300)]
    rows = numbers(300, 1, 0).with_columns(day=pl.Series(day))
    rows = {
        "newest first": rows.reverse(),
        "by series": pl.concat(rows[j::3] for j in range(3)),
        "shuffled": rows.sample(fraction=1, shuffle=True, seed=0),
    }.get(order, rows)
    found = lw.learn("y ~ .", rows, l1_ratio=0, batch_rows=100).test_error
    forward = lw.learn("y ~ x0 + day", rows, l1_ratio=0, time="day").test_error
    assert (found["value"] == pytest.approx(forward["value"])) == (order != "shuffled")


@pytest.mark.parametrize(("first", "is_kept"), [(0, False), (1, False), (1900, True)])
def test_a_column_that_numbers_the_rows_is_left_out(first, is_kept):
    rows = numbers(100, 1, 0).sort("y").with_row_index("record", first)
    model = lw.learn("y ~ .", rows.sample(fraction=1, shuffle=True, seed=0), l1_ratio=0)
    assert ("record" in model.terms) == is_kept
    assert ("Left out as an ID: 'record'" in model.summary()) != is_kept
    assert "record" in lw.learn("y ~ x0 + record", rows, l1_ratio=0).terms


def test_an_id_is_judged_by_all_the_rows():
    from leastwise.fitting.plan import Request
    from leastwise.formula import parse
    from leastwise.selection.learning.profile import Profile
    from leastwise.sources import as_source

    rows = shops(25_000, 2, 1).with_columns(sale=pl.format("s{}", pl.int_range(50_000)))
    [data] = Request.of({"batch_rows": 10_000}).datasets([parse("y ~ .")], as_source(rows))
    assert Profile.of(data).identifiers == ["sale"]


def test_levels_of_just_enough_rows_are_tested_as_they_are_fitted_and_as_new_ones(tmp_path):
    with pytest.warns(lw.LeastwiseWarning, match="On levels never seen"):
        lw.learn("y ~ .", shops(100, 5, 1), l1_ratio=0).save(tmp_path / "model.json")
    model, fresh = lw.load(tmp_path / "model.json"), shops(100, 30, 2)
    assert model.test_error["value"] == pytest.approx(model.score(fresh)["mse"], rel=0.3)
    assert model.test_error["value"] < 1.7
    assert model.test_error["new_levels"] == pytest.approx(
        (fresh["y"] - fresh["x"]).var(), rel=0.15
    )
    assert "On levels of 'shop' never seen" in model.summary()


@quiet
def test_new_levels_are_tested_on_later_rows_where_folds_go_forward():
    rows = shops(60, 12, 1).with_columns(month=pl.int_range(720) // 60)
    found = lw.learn("y ~ .", rows, time="month", l1_ratio=0).test_error
    assert found["new_levels"] == pytest.approx((rows["y"] - rows["x"]).var(), rel=0.3)


@pytest.mark.parametrize(("column", "loss"), [("x0", "squared"), ("y", "squared"), ("x0", "huber")])
def test_mistyped_cells_bend_neither_the_fit_nor_its_test_error(column, loss):
    clean = numbers(500, 3, 0, noise=0.2).with_columns(pl.all() + 10)
    is_mistyped = pl.int_range(500).is_in([7, 70, 400])
    rows = clean.with_columns(pl.col(column) * pl.when(is_mistyped).then(10).otherwise(1))
    with pytest.warns(lw.LeastwiseWarning, match=f"leave out 3 rows .* '{column}' is .* at row 8 "):
        model = lw.learn("y ~ .", rows, loss=loss, l1_ratio=0)
    right = lw.learn("y ~ .", clean, loss=loss, l1_ratio=0)
    np.testing.assert_allclose(model.predict(clean), right.predict(clean), atol=0.02)
    assert model.test_error["value"] == pytest.approx(right.test_error["value"], rel=0.03)


def test_a_long_tail_is_not_taken_for_slips():
    rows = numbers(2_000, 1, 0, noise=0.1).with_columns(pl.col("x0").exp())
    rows = rows.with_columns(pl.when(pl.int_range(2_000) == 3).then(60).otherwise("x0").alias("x0"))
    assert lw.learn("y ~ x0", rows, l1_ratio=0).n_obs == 2_000


def test_a_far_cell_that_follows_the_model_stays():
    rows = numbers(500, 2, 0)
    shift = pl.when(pl.int_range(500) == 3).then(12).otherwise(0)
    model = lw.learn("y ~ .", rows.with_columns(pl.col("x0", "y") + shift), l1_ratio=0)
    assert model.n_obs == 500


@functools.cache
def curved(term):
    rows = numbers(200, 1, 0, noise=0.2).with_columns(pl.col("y").exp())
    return lw.learn(f"log(y) ~ {term}", rows, l1_ratio=0)


@pytest.mark.parametrize("term", ["ns(x0, 3)", "poly(x0, 2)", "x0 + I(x0^2)", "scale(x0)"])
@quiet
def test_a_number_is_held_inside_a_curve(term, engine):
    model, far = curved(term), pl.DataFrame({"x0": [50.0, 99.0]})
    first, second = model.predict(far)
    assert first == second < 500
    np.testing.assert_allclose(engine(model, far), first)


@quiet
@pytest.mark.parametrize(
    ("response", "loss"),
    [("y", "auto"), ("log(n)", "auto"), ("n", "poisson"), ("I(y > 0)", "auto"), ("y", "huber(1)")],
)
def test_the_path_is_in_the_units_of_the_test_error(response, loss):
    rows = numbers(300, 2, 0, noise=0.5).with_columns(n=(1 + 5 * pl.col("y").exp()).round())
    model = lw.learn(f"{response} ~ x0 + x1", rows, loss=loss)
    [chosen] = model.path.filter("chosen").to_dicts()
    assert chosen["score"] == pytest.approx(model.test_error["value"], rel=0.01)
    assert chosen["train_error"] == pytest.approx(chosen["score"], rel=0.3)


@quiet
@pytest.mark.parametrize("term", ["cut(x0, 3)", "C(cut(x0, 3), min_count=5)", "cut(x0, 3):x1"])
def test_bands_that_learn_go_with_pooling(term, tmp_path):
    rows = numbers(200, 2, 0)
    model = lw.learn(f"y ~ {term}", rows, l1_ratio=0)
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        lw.load(tmp_path / "model.json").predict(rows), model.predict(rows)
    )


@quiet
@pytest.mark.parametrize("term", ["empty", "C(empty)", "x0:empty", "hash(empty, bits=4)"])
def test_a_model_of_an_empty_column_loads(term, tmp_path):
    rows = numbers(60, 1, 0).with_columns(empty=pl.lit(None, pl.Float64))
    model = lw.learn(f"y ~ x0 + {term}", rows, folds=2, l1_ratio=0)
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        lw.load(tmp_path / "model.json").predict(rows), model.predict(rows)
    )


@pytest.mark.parametrize("direction", [1, -1])
def test_a_remote_cell_is_wild_whichever_class_it_points_to(direction):
    clean = numbers(500, 3, 0).with_columns(pl.col("y") > 0)
    wrong = pl.when("y").then(direction * 1e4).otherwise(direction * -1e4)
    rows = clean.with_columns(x0=pl.when(pl.int_range(500) < 3).then(wrong).otherwise("x0"))
    with pytest.warns(lw.LeastwiseWarning, match="leave out 3 rows"):
        model = lw.learn("y ~ .", rows, l1_ratio=0)
    right = lw.learn("y ~ .", clean, l1_ratio=0)
    np.testing.assert_allclose(model.predict_proba(clean), right.predict_proba(clean), atol=0.03)


def test_rows_are_still_numbered_once_a_few_are_deleted():
    rows = numbers(100, 1, 0).sort("y").with_row_index("record")
    model = lw.learn("y ~ .", rows.filter(pl.col("record") % 30 != 7), l1_ratio=0)
    assert model.terms == ["Intercept", "x0"]


def test_copies_share_a_fold_though_each_has_a_serial_number():
    rows = pl.concat([numbers(60, 2, 0)] * 4).with_row_index("line", 5_000)
    assert "copies" in lw.learn("y ~ .", rows, l1_ratio=0).test_error["method"]


@quiet
@pytest.mark.parametrize("each", [1, 8])
def test_months_that_are_a_category_are_dates_too(each):
    month = np.arange(36 * each) // each
    rows = numbers(len(month), 1, 0).with_columns(pl.col("y") + month, number=month)
    rows = rows.with_columns(month=pl.Series([f"{2020 + j // 12}-{j % 12 + 1:02}" for j in month]))
    found = lw.learn("y ~ x0 + month", rows, l1_ratio=0, batch_rows=50).test_error
    forward = lw.learn("y ~ x0 + month", rows, l1_ratio=0, time="number").test_error
    assert found["value"] == pytest.approx(forward["value"])


@quiet
def test_seasons_are_not_months():
    seasons = [f"20{j // 8:02}-{j // 8 + 1:02}" for j in range(160)]
    rows = numbers(160, 1, 0).with_columns(season=pl.Series(seasons))
    assert lw.learn("y ~ .", rows, l1_ratio=0).test_error["method"] == "5-fold cross-validation"


def test_intervals_cover_on_levels_never_seen(tmp_path):
    rng = np.random.default_rng(0)
    shop, (x, noise) = rng.integers(0, 300, 6000), rng.normal(size=(2, 6000))
    y = x + 3 * rng.normal(size=300)[shop] + noise
    rows = pl.DataFrame({"shop": [f"s{one}" for one in shop], "x": x, "y": y})
    is_fitted = (shop < 160) & (np.arange(6000) < 4000)
    with pytest.warns(lw.LeastwiseWarning, match="never seen"):
        lw.learn("y ~ .", rows.filter(is_fitted)).save(path := tmp_path / "model.json")
    _, lower, upper = lw.load(path).predict_interval(rows, level=0.9).to_numpy().T
    is_inside = (lower < y) & (y < upper)
    assert is_inside[shop >= 160].mean() == pytest.approx(0.9, abs=0.06)
    assert is_inside[(shop < 160) & ~is_fitted].mean() == pytest.approx(0.9, abs=0.03)
