"""Cross-validation of random effects and smooths, against fits made fold by fold."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.dataset.dataset import Given
from leastwise.report.generalisation import Generalisation
from leastwise.report.plots.subject import Subject

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 240
    x, z, g = rng.uniform(0, 6, n), rng.normal(size=n), rng.integers(0, 15, n)
    g[:4] = 20, 21, 22, 23  # levels that only one fold has
    score = np.sin(x) + rng.normal(size=24)[g] + rng.normal(0, 0.5, 24)[g] * z
    columns = {"x": x, "z": z, "g": [f"g{one}" for one in g], "w": rng.uniform(0.5, 2, n)}
    responses = {"y": score + rng.normal(size=n), "b": rng.logistic(score) > 0}
    return pl.DataFrame(columns | responses | {"fold": np.arange(n) % 3, "whole": g % 3})


def by_hand(formula, data, column, weights=None):
    total = 0.0
    for fold in range(3):
        training, held = (data.filter((data[column] == fold) == it) for it in (False, True))
        model = lw.fit(formula, training, weights=weights)
        if model.classes:
            errors = -np.log(model.predict_proba(held)[range(len(held)), held["b"].cast(int)])
        else:
            errors = (held["y"].to_numpy() - model.predict(held)) ** 2
        total += errors @ (held[weights].to_numpy() if weights else np.ones(len(held)))
    return total / (data[weights].sum() if weights else len(data))


@pytest.mark.parametrize(
    ("formulas", "column", "weights"),
    [
        (["y ~ x", "y ~ x + (z | g)", "y ~ s(x)"], "fold", None),
        (["y ~ s(x, k=6) + (1 | g)", "y ~ x"], "whole", "w"),
        (["b ~ x + (1 | g)", "b ~ s(x, k=5)"], "fold", None),
    ],
)
def test_each_fold_is_predicted_by_a_fit_to_the_others(data, formulas, column, weights):
    found = lw.cross_validate(formulas, data, fold_column=column, weights=weights, batch_rows=100)
    expected = [by_hand(one, data, column, weights) for one in formulas]
    np.testing.assert_allclose(found.scores, expected, rtol=1e-5)


def test_the_training_error_has_the_effects(data):
    model = lw.fit("y ~ x + (1 | g)", data)
    found = lw.cross_validate("y ~ x + (1 | g)", data, folds=2)
    assert found.train_errors[0] == pytest.approx(
        np.mean((data["y"].to_numpy() - model.predict(data)) ** 2)
    )


def test_leaving_out_one_row_takes_no_shortcut(data):
    few, formula = data.filter(pl.col("g").is_in(["g1", "g2", "g3"])).head(14), "y ~ (1 | g)"
    errors = [
        few["y"][j] - lw.fit(formula, few.filter(np.arange(14) != j)).predict(few[j])[0]
        for j in range(14)
    ]
    found = lw.cross_validate(formula, few, folds="loo")
    assert found.scores[0] == pytest.approx(np.mean(np.square(errors)), rel=1e-6)


def test_a_holdout_gains_from_the_effects(data):
    found = lw.cross_validate(["y ~ x", "y ~ x + (1 | g)"], data, holdout=0.4)
    assert found.scores[1] < 0.9 * found.scores[0]
    assert found.train_errors[1] < 0.9 * found.train_errors[0]


def test_reml_is_for_the_formulas_that_have_it(data):
    found = lw.cross_validate(["y ~ x", "y ~ x + (1 | g)"], data, folds=2, reml=False)
    assert found.scores[1] != lw.cross_validate("y ~ x + (1 | g)", data, folds=2).scores[0]


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ s(x)"])
def test_select_has_nothing_to_choose(data, formula):
    with pytest.raises(lw.LeastwiseError, match="none to select"):
        lw.select(formula, data, method="lasso")


def test_the_report_measures_the_error_beside_a_constant(data):
    model = lw.fit("I(b * 2) ~ x + (1 | g)", data, loss="poisson")
    found = Generalisation.of(Subject(model._fit, Given.of(data)))
    formulas = [model.formula, "I(b * 2) ~ 1"]
    expected = lw.cross_validate(formulas, data, loss="poisson", metric=found.metric).scores
    assert [found.test, found.baseline] == pytest.approx(expected)
    assert "more rows of these levels" in found.note
