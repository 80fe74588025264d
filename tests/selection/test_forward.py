"""Forward folds, against fits to the earlier rows."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import leastwise as lw
from leastwise.cli.choosing import cv

pytestmark = pytest.mark.filterwarnings("ignore:extrapolation")


def days(count=30, seed=0):
    random = np.random.default_rng(seed)
    day = random.permutation(np.repeat(np.arange(count) ** 2, random.integers(3, 9, count)))
    x, z = random.normal(size=(2, len(day)))
    y = x + np.sqrt(day) / 10 + random.normal(size=len(day))
    return pl.DataFrame({"day": day, "x": x, "z": z, "y": y, "up": y > 1.5, "n": 1 + day % 3})


ROWS = days()


def by_hand(formula, rows, starts, metric="mse", **options):
    total = count = 0
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        model = lw.fit(formula, rows.filter(pl.col("day") < start), **options)
        held = rows.filter(pl.col("day") >= start, pl.col("day") < end)
        found = model.score(held, unseen="null")
        total, count = total + found[metric] * found["n_obs"], count + found["n_obs"]
    return total / count


@pytest.mark.parametrize("batch_rows", [None, 7])
@pytest.mark.parametrize(
    ("formula", "metric", "options"),
    [
        ("y ~ x", "mse", {}),
        ("y ~ poly(x, 2)", "mse", {"alpha": 0.1}),
        ("y ~ ns(x, 2)", "mse", {}),
        ("y ~ x", "mse", {"frequency": "n"}),
        ("up ~ x", "log_loss", {"alpha": 0.1}),
    ],
)
def test_each_run_is_predicted_from_those_before(formula, metric, options, batch_rows):
    found = lw.cross_validate(formula, ROWS, time="day", folds=2, batch_rows=batch_rows, **options)
    expected = by_hand(formula, ROWS, [100, 400], metric, **options)
    assert found.scores[0] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + shop", "y ~ ns(x, 2) + shop"])
def test_a_level_is_tested_from_the_run_after_its_first(formula):
    shop = pl.when(pl.col("z") < 0).then(pl.lit("a")).when(pl.col("day") < 150).then(pl.lit("b"))
    rows = ROWS.with_columns(shop=shop.otherwise(pl.lit("c")))
    with pytest.warns(lw.LeastwiseWarning, match="'c' first in a held-out run"):
        found = lw.cross_validate(formula, rows, time="day", folds=2)
    assert found.scores[0] == pytest.approx(by_hand(formula, rows, [100, 400]), rel=1e-9)


def test_a_holdout_is_the_last_times():
    found = lw.cross_validate("y ~ x", ROWS, time="day", holdout=0.2)
    assert found.scores[0] == pytest.approx(by_hand("y ~ x", ROWS, [24**2]), rel=1e-9)


def test_select_and_learn_go_forward_too():
    expected = by_hand("y ~ x + z", ROWS, [100, 400])
    for options in {}, {"cov": "newey-west"}:
        model = lw.select("y ~ x + z", ROWS, method="forward", time="day", folds=2, **options)
        assert model.path["score"][-1] == pytest.approx(expected, rel=1e-9)
    model = lw.learn("y ~ x + z", ROWS, time="day", folds=2, l1_ratio=0)
    alpha = model.path.filter("chosen")["alpha"][0]
    expected = by_hand("y ~ x + z", ROWS, [100, 400], alpha=alpha)
    assert model.test_error["value"] == pytest.approx(expected, rel=1e-9)


def test_the_command_takes_a_time_and_leaves_it_out_of_the_dot(tmp_path):
    ROWS["day", "x", "y"].write_csv(path := tmp_path / "days.csv")
    done = CliRunner().invoke(cv, ["y ~ .", str(path), "--time", "day", "--folds", "2", "--json"])
    assert json.loads(done.output)["scores"] == [pytest.approx(by_hand("y ~ x", ROWS, [100, 400]))]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold_column": "n"}, "does not go with"),
        ({"folds": "loo"}, "does not go with"),
        ({"folds": 30}, "at most --folds 29"),
        ({"criterion": "bic"}, "has no folds"),
    ],
)
def test_what_forward_folds_refuse(options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.select("y ~ x", ROWS, method="forward", time="day", **options)


@pytest.mark.parametrize("options", [{"folds": 3}, {"fold_column": "day"}, {"metric": "mae"}])
def test_a_criterion_without_folds_refuses_their_options(options):
    with pytest.raises(lw.UsageError, match=f"{next(iter(options))} is for cross-validation"):
        lw.select("y ~ x", ROWS, method="forward", criterion="aic", **options)
