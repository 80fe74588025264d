"""`learn` on tables that are weighted, copied or oddly named, against the same table when plain."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw

FORMULA = "y ~ x + z + u"


def table(rows, seed):
    rng = np.random.default_rng(seed)
    x, z, u = rng.uniform(-2, 2, (3, rows))
    y = 2 * np.sin(2 * x) + x * z + 0.4 * rng.normal(size=rows)
    return pl.DataFrame({"x": x, "z": z, "u": u, "y": y})


def classes(data, above=0):
    return data.with_columns(y=pl.col("y") > above)


NUMBERS, FRESH = table(240, 0), table(300, 1)


@pytest.mark.parametrize("weight", [1e-3, 500.0])
def test_equal_weights_leave_a_classifier_as_it_was(weight):
    data = classes(NUMBERS).with_columns(w=weight)
    plain, weighted = (
        lw.learn(FORMULA, data, folds=2),
        lw.learn(FORMULA, data, weights="w", folds=2),
    )
    losses = [
        one.score(classes(FRESH).with_columns(w=1.0))["log_loss"] for one in (plain, weighted)
    ]
    assert losses[0] < 0.3
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)


def test_balanced_classes_get_their_curves():
    model = lw.learn(FORMULA, classes(NUMBERS, 1.5), class_weight="balanced", folds=2)
    assert model.score(classes(FRESH, 1.5))["auc"] > 0.95


@pytest.mark.parametrize("by_frequency", [False, True])
def test_copies_of_the_rows_tell_no_more_than_the_rows(by_frequency):
    if by_frequency:
        copied = lw.learn(FORMULA, NUMBERS.with_columns(n=20), frequency="n", folds=2)
    else:
        copied = lw.learn(FORMULA, pl.concat([NUMBERS] * 4), folds=2)
    once = lw.learn(FORMULA, NUMBERS, folds=2).score(FRESH)["rmse"]
    assert once < 0.5  # the noise is 0.4, and a line's error 1.9
    assert copied.score(FRESH)["rmse"] == pytest.approx(once, rel=0.05)


def test_a_name_may_hold_a_backtick_or_look_like_a_pattern():
    names = {"x": "a`b", "z": "`", "u": "^u.*$"}
    model = lw.learn("y ~ .", NUMBERS.rename(names), folds=2)
    assert model.score(FRESH.rename(names))["rmse"] < 0.5


def test_a_constant_response_leaves_nothing_to_search():
    with pytest.warns(lw.LeastwiseWarning, match="same in every row") as caught:
        model = lw.learn(FORMULA, NUMBERS.with_columns(y=2.0), folds=2)
    assert len(caught) == 1  # and no overflow
    assert model.predict(FRESH) == pytest.approx(2.0)


def test_the_first_batch_has_no_say():
    data = NUMBERS.sort("z")
    whole, parts = (lw.learn(FORMULA, data, folds=2, batch_rows=rows) for rows in (1000, 100))
    assert parts.predict(FRESH) == pytest.approx(whole.predict(FRESH), abs=1e-8)
