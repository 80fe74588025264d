"""Which terms `learn` finds, on rows whose truth is known."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise import tuning
from leastwise.selection.learning.stages import TermSearch

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
NOISE = 0.5


def table(rows, seed):
    """A curve in x, a line in w, and a pair of x and z."""
    rng = np.random.default_rng(seed)
    x, z, w = rng.uniform(-2, 2, (3, rows))
    truth = np.sin(2 * x) + 0.5 * w + 0.6 * np.tanh(x * z)
    y = truth + rng.normal(0, NOISE, rows)
    kind = np.array(["a", "b", "c"])[np.digitize(y, [-0.7, 0.7])]
    counts = rng.poisson(np.exp(truth))
    responses = {"y": y, "n": counts, "kind": kind, "floored": y.clip(-1)}
    return pl.DataFrame({"x": x, "z": z, "w": w, "truth": truth, **responses})


ROWS, FRESH = table(800, 1), table(4000, 2)


def terms(model):
    return model.path.filter("chosen")["terms"][0].to_list()


def learned(formula, rows=ROWS, **options):
    return lw.learn(formula, rows, folds=2, **options)


@pytest.fixture(scope="module")
def model():
    return lw.learn("y ~ x + z + w", ROWS)


def test_a_curve_and_a_pair_are_found_and_a_line_stays_one(model):
    added = [one.partition(", k=")[0] for one in terms(model) if "(" in one]
    assert added == ["ramp(x", "grid(x, z"]
    assert np.mean((model.predict(FRESH) - FRESH["truth"].to_numpy()) ** 2) < 0.1 * NOISE**2


def test_the_stated_error_is_that_of_fresh_rows(model):
    stated = model.test_error
    assert abs(stated["value"] - model.score(FRESH)["mse"]) < 3 * stated["std_error"]


def test_far_past_the_data_a_prediction_stays_among_the_responses(model):
    far, farther = (model.predict(ROWS.with_columns(x=pl.lit(one))) for one in (1e3, 1e9))
    np.testing.assert_array_equal(far, farther)
    assert np.abs(far).max() < ROWS["y"].abs().max()


def test_straight_rows_get_the_straight_model():
    rows = ROWS.with_columns(y=pl.col("y") - pl.col("truth") + pl.col("x") - pl.col("w"))
    assert list(lw.learn("y ~ x + z + w", rows).tidy()["term"])[1:] == ["x", "z", "w"]


@pytest.mark.parametrize(
    ("term_options", "functions"), [({"pairs": 0}, ["ramp"]), ({"curves": False}, ["grid"])]
)
def test_curves_and_pairs_can_each_be_left_out(term_options, functions):
    found = terms(learned("y ~ x + z + w", **term_options))
    assert sorted({one.partition("(")[0] for one in found if "(" in one}) == functions


@pytest.mark.parametrize(
    ("response", "loss"),
    [
        ("y", "quantile(0.8)"),
        ("y", "huber(1)"),
        ("n", "poisson"),
        ("n", "negative_binomial"),
        ("I(y > 0)", "hinge"),
        ("kind", "auto"),
        ("ordinal(kind, ['a', 'b', 'c'])", "auto"),
        ("censored(floored, low=-1)", "auto"),
    ],
)
def test_each_loss_nears_the_fit_that_is_told_the_truth(response, loss):
    def fresh_loss(one):
        return one.score(FRESH)[metric]

    model = learned(f"{response} ~ x + z + w", loss=loss)
    # Deviances under different thetas do not compare.
    metric = "mse" if loss == "negative_binomial" else model.test_error["metric"]
    same = {"loss": loss, "alpha": 1e-4}
    best = fresh_loss(lw.fit(f"{response} ~ truth", ROWS, **same))
    line = fresh_loss(lw.fit(f"{response} ~ x + z + w", ROWS, **same))
    assert fresh_loss(model) < best + 0.3 * (line - best)


@pytest.mark.parametrize("response", ["y", "I(y > 0)"])
def test_monotone_holds_on_every_row_and_through_pairs(response):
    rows = ROWS.with_columns(y=pl.col("y") + pl.col("x") * (pl.col("z") + 2))
    model = learned(f"{response} ~ x + z + w", rows, monotone={"x": "increasing"})
    assert any(one.startswith("grid(x") for one in terms(model))
    moved = FRESH.head(200).drop("x").join(pl.DataFrame({"x": np.linspace(-3, 3, 61)}), how="cross")
    scores = model.contributions(moved.sort("z", "x")).sum_horizontal().to_numpy()
    assert np.diff(scores.reshape(200, 61)).min() > -1e-9


def test_the_cycles_of_a_date_are_found():
    rng, hours = np.random.default_rng(0), np.arange(24 * 70)
    truth = np.sin(hours % 24 / 24 * 2 * np.pi) + (hours // 24 % 7 >= 5)
    times = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=int(one)) for one in hours]
    rows = pl.DataFrame({"at": times, "y": truth + rng.normal(0, 0.3, len(hours))})
    model = learned("y ~ at", rows.head(24 * 56))
    assert np.mean((model.predict(rows.tail(24 * 14)) - truth[24 * 56 :]) ** 2) < 0.02


def test_many_levels_are_shrunk_as_random_effects_are():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(150), 6)
    y = rng.normal(0, 1, 150)[groups] + rng.normal(0, 1, len(groups))
    rows = pl.DataFrame({"g": [f"shop {one}" for one in groups], "y": y})
    # In a balanced table, REML's variances are those of the analysis of variance.
    means = y.reshape(150, 6).mean(axis=1)
    kept = 1 - y.reshape(150, 6).var(axis=1, ddof=1).mean() / (6 * means.var(ddof=1))
    predicted = learned("y ~ g", rows).predict(rows)[::6]
    np.testing.assert_allclose(predicted, y.mean() + kept * (means - y.mean()), atol=0.05)


def test_no_held_out_row_reaches_the_search_for_terms(monkeypatch):
    seen, stages = [], TermSearch.stages

    def recorded(self):
        seen.append(set(self.data.pieces.sum(lambda chunk: chunk.frame["fold"].to_list())))
        return stages(self)

    monkeypatch.setattr(TermSearch, "stages", recorded)
    rows = ROWS.with_columns(fold=pl.int_range(pl.len()) % 3)
    lw.learn("y ~ x + z + w", rows, fold_column="fold", pairs=0)
    found = sorted(sorted(int(float(one)) for one in own) for own in seen)
    assert found == [[0, 1], [0, 1, 2], [0, 2], [1, 2]]


def test_terms_found_in_a_sample_are_fitted_to_all_the_rows(monkeypatch):
    monkeypatch.setattr(tuning, "SHAPING_ROWS", 600)
    model = lw.learn("y ~ x + z + w", FRESH, batch_rows=1500)
    assert model.n_obs == len(FRESH)
    assert np.mean((model.predict(ROWS) - ROWS["truth"].to_numpy()) ** 2) < 0.06 * NOISE**2


def test_numbers_that_tell_subjects_apart_get_the_error_on_new_subjects():
    rng = np.random.default_rng(0)
    (height, weight, own), subject = rng.normal(size=(3, 30)), np.repeat(np.arange(30), 15)
    y = own[subject] + rng.normal(0, 0.2, len(subject))
    rows = pl.DataFrame({"height": height[subject], "weight": weight[subject], "y": y})
    with pytest.warns(lw.LeastwiseWarning, match="levels of 'height'(.|\n)*fold_column"):
        stated = lw.learn("y ~ .", rows).test_error
    assert stated["value"] < 0.3 * own.var() < 0.5 * stated["new_levels"]
