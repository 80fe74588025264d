"""What a model that fills does with levels that it never saw."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw

TOWNS = ["Ely"] * 30 + ["Rye"] * 30 + [f"hamlet {j}" for j in range(10)]
ROWS = pl.DataFrame({"town": TOWNS, "y": np.random.default_rng(0).normal(size=70)})


@pytest.fixture(scope="module", params=["learn", "fill", "min_count"])
def model(request, tmp_path_factory):
    made = {
        "learn": lambda: lw.learn("y ~ town", ROWS, l1_ratio=0),
        "fill": lambda: lw.fit("y ~ town", ROWS, fill=True),
        "min_count": lambda: lw.fit("y ~ C(town, min_count=5)", ROWS),
    }[request.param]()
    made.save(path := tmp_path_factory.mktemp("levels") / "model.json")
    return lw.load(path)


def test_a_few_new_levels_and_any_rare_ones_pass_in_silence(model):
    assert np.isfinite(model.predict({"town": ["new"] * 5 + ["Ely"] * 5})).all()
    assert np.isfinite(model.predict(ROWS.tail(10), unseen="error")).all()


def test_a_column_of_new_levels_is_named(model):
    shouted = ROWS.with_columns(pl.col("town").str.to_uppercase())
    for call in model.predict, model.score:
        with pytest.warns(lw.LeastwiseWarning, match="'town' has a level .* in 70 of 70 rows"):
            call(shouted)


def test_unseen_is_obeyed(model):
    rows = {"town": ["Ely", "ely", "hamlet 3"], "y": [0.0, 1.0, 2.0]}
    with pytest.raises(lw.DataError, match="'ely' at row 2 "):
        model.predict(rows, unseen="error")
    assert np.isnan(model.predict(rows, unseen="null")).tolist() == [False, True, False]
    assert model.score(rows, unseen="null")["n_dropped"] == 1


def test_a_learned_model_warns_of_new_groups_that_have_a_random_slope():
    x, noise = np.random.default_rng(0).normal(size=(2, 120))
    groups = np.arange(120) % 12
    rows = {"x": x, "g": [f"g{one}" for one in groups], "y": x * groups + groups + noise}
    model = lw.learn("y ~ x + (1 + x | g)", rows, curves=False, pairs=0, folds=2)
    with pytest.warns(lw.LeastwiseWarning, match="'g' has a level that the fit never saw"):
        model.predict({"x": x[:6], "g": ["new"] * 6})
