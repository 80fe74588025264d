import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks

import leastwise as lw
from leastwise.estimators import LearningClassifier, LearningRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-2, 2, (200, 2))
Y = X[:, 0] ** 2 + np.sin(3 * X[:, 1]) + X[:, 1] + RANDOM.normal(0, 0.2, 200)


@pytest.mark.parametrize("kind", [LearningRegressor, LearningClassifier])
@pytest.mark.parametrize(
    "check",
    [
        "no_attributes_set_in_init",
        "parameters_default_constructible",
        "estimators_unfitted",
        "estimator_sparse_array",
        "fit2d_1sample",
    ],
)
def test_those_of_scikit_learns_checks_that_need_no_long_fit(kind, check):
    getattr(estimator_checks, f"check_{check}")(kind.__name__, kind())


def test_an_array_is_learned_as_columns_with_numbers_for_names():
    ours = clone(LearningRegressor(pairs=0, monotone={"x1": "increasing"})).fit(X, Y)
    table = {"x0": X[:, 0], "x1": X[:, 1], "y": Y}
    model = lw.learn("y ~ .", table, pairs=0, monotone={"x1": "increasing"})
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), model.predict(table))
    assert np.diff(ours.predict(np.linspace([0, -2], [0, 2], 50))).min() > -1e-9
    assert not hasattr(ours, "coef_")
    assert not hasattr(ours, "partial_fit")


def test_a_frame_may_have_text_and_gaps():
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down")})
    frame.loc[::40, "x"] = np.nan
    labels = np.where(np.abs(X[:, 0]) + RANDOM.normal(0, 0.2, 200) > 1, "far", "near")
    ours = LearningClassifier(pairs=0).fit(frame, labels)
    new = pd.DataFrame({"x": [-1.9, 0.0, 1.9], "side": ["up", "other", None]})
    assert ours.predict(new).tolist() == ["far", "near", "far"]
    np.testing.assert_allclose(ours.predict_proba(new), ours.model_.predict_proba(new))
