"""Sampling weights say how many people a row stands for, so their unit changes no result."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import t

import leastwise as lw

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, 200))
ROWS = pl.DataFrame(
    {
        "x": X,
        "y": X + NOISE,
        "count": RANDOM.poisson(np.exp(np.sin(2 * X))),
        "region": np.arange(200) % 4,
        "n": RANDOM.integers(1, 3, 200),
        "w": RANDOM.uniform(500, 2000, 200) * (1 + np.arange(200) % 4),
    }
)
SAMPLE = {"weights": "w", "strata": "region"}


@pytest.mark.parametrize("part", [{"where": "region == 3"}, {"by": "region"}])
def test_sigma_and_prediction_intervals_are_in_the_units_of_y(part):
    model = lw.fit("y ~ x", ROWS, frequency="n", **SAMPLE, **part)
    model, rows = model[3] if "by" in part else model, ROWS.filter(region=3)
    n, weights = rows["n"].sum(), rows["n"] * rows["w"]
    mean_square = np.average((rows["y"].to_numpy() - model.predict(rows)) ** 2, weights=weights)
    assert model.sigma**2 == pytest.approx(mean_square * n / (n - 2))
    margin = t.ppf(0.975, n - 2) * np.hypot(model.sigma, model.std_error[0])
    assert model.predict_interval({"x": [0]})["upper"][0] == pytest.approx(model.coef[0] + margin)


@pytest.mark.parametrize("terms", ["x", "s(x)"])
def test_their_unit_changes_no_smoothness_deviance_or_influence(terms, tmp_path):
    found = []
    for rows in ROWS, ROWS.with_columns(pl.col("w") / 1000):
        lw.fit(f"count ~ {terms}", rows, loss="poisson", **SAMPLE).save(tmp_path / "model.json")
        model = lw.load(tmp_path / "model.json")
        found.append([*model.coef, model.deviance, *model.diagnose(rows)["cooks_distance"]])
    np.testing.assert_allclose(*found, rtol=1e-5, atol=1e-9)


def test_a_selected_model_and_one_of_several_are_the_fit_made_alone():
    alone = lw.fit("y ~ x", ROWS, **SAMPLE)
    chosen = lw.select("y ~ x", ROWS, method="forward", **SAMPLE)
    for model in chosen, lw.fit("c(y, count) ~ x", ROWS, **SAMPLE)["y"]:
        assert [model.sigma, *model.std_error] == pytest.approx([alone.sigma, *alone.std_error])


def test_they_give_no_aic_and_scores_count_people():
    model = lw.fit("I(y > 0) ~ x", ROWS, **SAMPLE)
    assert model.aic is model.bic is None
    assert "AIC" not in model.summary()
    assert np.sum(model.score(ROWS)["confusion"]) == pytest.approx(ROWS["w"].sum())
