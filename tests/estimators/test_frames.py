import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_selection import SelectFromModel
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


@pytest.mark.usefixtures("unrendered")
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


@pytest.mark.parametrize("formula", [None, "."])
def test_balanced_classes_count_the_weights_of_their_rows(formula):
    random = np.random.default_rng(0)
    x = pd.DataFrame({"a": random.normal(size=300)})
    y = x["a"] + random.logistic(size=300) > 1
    weights = np.where(y, 5, 1) * random.uniform(0.5, 2, 300)
    ours = Classifier(class_weight="balanced", formula=formula).fit(x, y, weights)
    theirs = LogisticRegression(C=np.inf, class_weight="balanced", tol=1e-10).fit(x, y, weights)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)


def test_balanced_classes_count_weights_and_frequencies_together():
    rows = {"y": ["a", "b", "b", "a"], "w": [1.0, 2, 3, 0.5], "n": [4, 1, 7, 2]}
    model = lw.fit("y ~ 1", rows, weights="w", frequency="n", class_weight="balanced")
    assert model.coef[0] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    "labels", [["+1", "-1"], ["1", "2", "10"], ["T", "false"], [" b", "a"], ["01", "1", "NA"]]
)
def test_a_formula_keeps_the_order_of_labels_that_look_like_something_else(labels):
    places = np.arange(120) % len(labels)
    x = pd.DataFrame({"a": places + np.random.default_rng(0).normal(size=120)})
    y = np.array(labels)[places]
    ours = Classifier(formula="a").fit(x, y)
    theirs = LogisticRegression(C=np.inf, tol=1e-10).fit(x, y)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)


def test_coef_goes_by_the_columns_of_x_or_is_absent():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["b", "c", "a a"])
    y = 5 * x["a a"] - x["b"]
    np.testing.assert_allclose(Regressor(formula="`a a` + b").fit(x, y).coef_, [-1, 0, 5])
    selector = SelectFromModel(Regressor(formula="`a a` + b + c")).fit(x, y)
    assert list(selector.get_feature_names_out()) == ["a a"]
    with pytest.raises(AttributeError, match=r"Read model_\.coef"):
        _ = Regressor(formula="b * c").fit(x, y).coef_


@pytest.mark.parametrize(("count", "loss"), [(2, "cloglog"), (3, "auto")])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_the_decision_function_marks_the_predicted_class(count, loss, alpha):
    y = np.arange(300) % count
    x = y[:, None] + np.random.default_rng(0).normal(size=(300, 1))
    fitted = Classifier(loss=loss, alpha=alpha).fit(x, y)
    decisions = fitted.decision_function(x)
    marked = decisions > 0 if count == 2 else decisions.argmax(axis=1)
    np.testing.assert_array_equal(marked, fitted.predict_proba(x).argmax(axis=1))
    assert fitted.coef_.shape == (1 if count == 2 else count, 1)


def test_a_regressor_never_predicts_a_probability_in_place_of_y():
    x = pd.DataFrame({"a": np.arange(40.0)})
    with pytest.raises(lw.LeastwiseError, match="logistic"):
        Regressor(formula="a", loss="logistic").fit(x, 1 + np.arange(40) % 2)


def test_partial_fit_refuses_a_penalty_that_it_would_not_apply():
    x = np.random.default_rng(0).normal(size=(20, 2))
    fitted = Regressor().partial_fit(x, x.sum(axis=1))
    with pytest.raises(lw.UsageError, match="'alpha' cannot change"):
        fitted.set_params(alpha=1.0).partial_fit(x, x.sum(axis=1))


def test_a_function_of_the_response_is_refused():
    with pytest.raises(lw.UsageError, match="TransformedTargetRegressor"):
        Regressor(formula="log(price) ~ area").fit(FRAME, PRICE)
