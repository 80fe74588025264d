import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import leastwise as lw
from leastwise.estimators import Classifier, Regressor

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "area": RANDOM.uniform(1, 9, 200),
        "y": RANDOM.normal(size=200),
        "town": ["a", "b", "c", "d"] * 50,
    },
    index=np.arange(200)[::-1],
)
PRICE = np.log(FRAME["area"]) + (FRAME["town"] == "b") + RANDOM.normal(0, 0.3, 200)


def test_terms_have_the_names_of_the_columns(tmp_path):
    x = FRAME[["area", "y"]]
    estimator = Regressor().fit(x, PRICE).partial_fit(x, PRICE)
    estimator.model_.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").terms == ["Intercept", "area", "y"]
    Regressor().fit(x, PRICE).model_.report(tmp_path / "report.html", x, PRICE)


@pytest.mark.parametrize("formula", ["log(area) + town + y", "price ~ log(area) + . - area"])
@pytest.mark.parametrize("frame", [FRAME, pl.from_pandas(FRAME)])
def test_a_formula_takes_text_columns(formula, frame):
    weights = np.arange(1.0, 201)
    table = FRAME.assign(price=PRICE, w=weights)
    expected = lw.fit("price ~ log(area) + town + y", table, weights="w").predict(table)
    found = Regressor(formula=formula).fit(frame, PRICE, weights).predict(frame)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [10, 9, 2], ["b", "C", "a"]])
def test_labels_come_back_as_they_were_given(labels):
    y = np.array(labels)[np.digitize(PRICE, [1.5, 2.2][: len(labels) - 1])]
    gappy = FRAME.assign(y=FRAME["y"].where(FRAME["y"] < 1))
    estimator = Classifier(formula="log(area) + town + y", fill=True, alpha=1e-3)
    assert cross_val_score(estimator, gappy, y, cv=3).mean() > 0.7
    with pytest.raises(lw.DataError, match="fill=True"):
        estimator.set_params(fill=False).fit(FRAME, y).predict(gappy)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 4}])
def test_class_weights_are_scikit_learns(class_weight):
    x, y = FRAME[["area", "y"]], (PRICE > 2.2).astype(int)
    peer = LogisticRegression(C=np.inf, class_weight=class_weight, tol=1e-12).fit(x, y)
    for formula in None, ".":
        ours = Classifier(class_weight=class_weight, formula=formula).fit(x, y)
        np.testing.assert_allclose(ours.coef_, peer.coef_, rtol=1e-5)


def test_a_function_of_the_response_is_refused():
    with pytest.raises(lw.UsageError, match="TransformedTargetRegressor"):
        Regressor(formula="log(price) ~ area").fit(FRAME, PRICE)
