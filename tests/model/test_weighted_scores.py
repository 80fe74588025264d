import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import leastwise as lw
from leastwise.responses.ranking import Ranking


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(8)
    x, e = rng.normal(size=(2, 200))
    return pl.DataFrame({"x": x, "y": x + e, "c": 1 * (x + e > 0.5), "w": rng.lognormal(size=200)})


def test_numbers_are_scored_by_the_weights_that_the_data_have(table):
    model = lw.fit("y ~ x", table, weights="w")
    pair = table["y"], model.predict(table)
    for data, weights in (table, table["w"]), (table.drop("w"), None):
        found = model.score(data)
        assert found["mse"] == pytest.approx(
            metrics.mean_squared_error(*pair, sample_weight=weights)
        )
        assert found["mae"] == pytest.approx(
            metrics.mean_absolute_error(*pair, sample_weight=weights)
        )
        assert found["r_squared"] == pytest.approx(metrics.r2_score(*pair, sample_weight=weights))
        assert found["n_obs"] == 200


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_classes_are_scored_by_weights_and_not_by_class_weights(table, class_weight):
    model = lw.fit("C(c) ~ x", table, weights="w", class_weight=class_weight)
    found, y, by = model.score(table), table["c"], {"sample_weight": table["w"]}
    guess, p = model.predict(table), model.predict_proba(table)[:, 1]
    assert found["error"] == pytest.approx(metrics.zero_one_loss(y, guess, **by))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, p, **by))
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, p, **by))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, p, **by))
    np.testing.assert_allclose(found["confusion"], metrics.confusion_matrix(y, guess, **by))
    assert found["n_obs"] == 200


def test_arrays_are_scored_by_the_weights_that_are_passed(table):
    x, y, w = table[["x"]].to_numpy(), table["y"].to_numpy(), table["w"].to_numpy()
    model = lw.fit_arrays(x, y, weights=w)
    squares = (y - model.predict(x)) ** 2
    assert model.score(x, y, w)["mse"] == pytest.approx(np.average(squares, weights=w))
    assert model.score(x, y)["mse"] == pytest.approx(squares.mean())


def test_scores_that_differ_by_rounding_are_ties():
    exact, y = np.repeat([-2.0, 0.0, 0.3], 4), np.array([0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1.0])
    ranking = Ranking.of(exact + 1e-15 * y, y, np.ones(12))
    assert ranking.value() == pytest.approx(metrics.roc_auc_score(y, exact), rel=1e-14)
