import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import leastwise as lw
from leastwise.estimators import Classifier, Regressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 4))
Y = X @ [2, -1, 0, 0] + 1 + RANDOM.normal(size=600)
WEIGHTS = RANDOM.uniform(0.5, 2, 600)
TWO = np.where(Y > 1, "yes", "no")
THREE = np.array([10.0, 20.0, 30.0])[np.digitize(Y, [0, 2])]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")  # the checks' classes separate
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [Regressor, Classifier])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.01, "l1_ratio": 0.5}], ids=["plain", "net"])
def test_scikit_learns_own_checks(kind, options):
    check_estimator(kind(**options))


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix, sparse.coo_array])
def test_regressor_matches_linear_regression(form):
    ours, peer = Regressor().fit(form(X), Y, WEIGHTS), LinearRegression().fit(X, Y, WEIGHTS)
    np.testing.assert_allclose(ours.coef_, peer.coef_, rtol=1e-10)
    assert ours.intercept_ == pytest.approx(peer.intercept_)
    for new in (X, sparse.csr_array(X)):
        np.testing.assert_allclose(ours.predict(new), peer.predict(X))


@pytest.mark.parametrize("labels", [TWO, THREE, Y > 1])
def test_classifier_matches_logistic_regression(labels):
    ours = Classifier().fit(X, labels, WEIGHTS)
    peer = LogisticRegression(C=1e12, solver="newton-cg", tol=1e-12).fit(X, labels, WEIGHTS)
    np.testing.assert_array_equal(ours.classes_, peer.classes_, strict=True)
    np.testing.assert_array_equal(ours.predict(X), peer.predict(X), strict=True)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-7)
    assert (ours.coef_.shape, ours.intercept_.shape) == (peer.coef_.shape, peer.intercept_.shape)
    by_hand = (X @ ours.coef_.T + ours.intercept_).squeeze()
    np.testing.assert_allclose(ours.decision_function(X), by_hand)
    assert ours.model_.classes == peer.classes_.tolist()


def test_options_reach_the_model():
    groups = np.arange(600) // 10
    ours = Regressor(intercept=False).fit(X, Y, cluster=groups)
    model = lw.fit_arrays(X, Y, intercept=False, cluster=groups)
    np.testing.assert_array_equal(ours.model_.std_error, model.std_error)
    assert ours.intercept_ == 0
    assert Classifier(loss="squared").fit(X, THREE).model_.loss == "squared"
    with pytest.raises(lw.UsageError, match="alpha"):
        Regressor(alpha=-1).fit(X, Y)


def test_a_dropped_column_has_the_coefficient_zero():
    with pytest.warns(lw.LeastwiseWarning, match="x4"):
        ours = Regressor().fit(np.c_[X, X[:, 0]], Y)
    assert ours.coef_[4] == 0
    assert np.isnan(ours.model_.coef[5])


def test_feature_names_are_kept_and_checked():
    frame = pd.DataFrame(X, columns=list("abcd"))
    ours = Regressor().fit(frame, Y)
    assert ours.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="same order"):
        ours.predict(frame[list("dcba")])


def test_a_search_over_a_pipeline_scores_as_with_scikit_learns_lasso():
    def search(last):
        pipeline = make_pipeline(StandardScaler(), last)
        grid = {f"{pipeline.steps[-1][0]}__alpha": [0.01, 0.1, 1.0]}
        return GridSearchCV(pipeline, grid, cv=3).fit(X, Y).cv_results_["mean_test_score"]

    np.testing.assert_allclose(search(Regressor(l1_ratio=1)), search(Lasso(tol=1e-12)))


@pytest.mark.parametrize("alpha", [0.0, 0.3])
def test_partial_fit_of_least_squares_is_exact(alpha):
    ours = Regressor(alpha=alpha)
    for rows in np.split(np.arange(600), [50, 51, 300]):
        ours = pickle.loads(pickle.dumps(ours.partial_fit(X[rows], Y[rows], WEIGHTS[rows])))
    whole = clone(ours).fit(X, Y, WEIGHTS)
    np.testing.assert_allclose(ours.coef_, whole.coef_, rtol=1e-11)
    np.testing.assert_allclose(ours.model_.std_error, whole.model_.std_error, rtol=1e-11)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")  # about the batch of one class
@pytest.mark.parametrize("labels", [TWO, THREE])
def test_partial_fit_of_a_classifier_copes_with_absent_classes(labels):
    ours, classes = Classifier(), np.unique(labels)
    first = np.flatnonzero(labels == classes[-1])[:8]
    ours.partial_fit(X[first], labels[first], classes=classes)
    assert ours.predict_proba(X).shape == (600, len(classes))
    for rows in 5 * np.split(np.arange(600), 6):
        ours.partial_fit(X[rows], labels[rows])
    assert ours.score(X, labels) > LogisticRegression().fit(X, labels).score(X, labels) - 0.02


def test_partial_fit_after_fit_goes_on_from_the_coefficients():
    ours = Classifier().fit(X[:500], TWO[:500])
    before = ours.predict_proba(X)
    ours.partial_fit(X[500:510], TWO[500:510])
    assert 0 < abs(ours.predict_proba(X) - before).mean() < 0.05


def test_partial_fit_refuses_what_it_cannot_do():
    with pytest.raises(lw.UsageError, match="classes="):
        Classifier().partial_fit(X, TWO)
    with pytest.raises(lw.DataError, match="'yes'"):
        Classifier().partial_fit(X, TWO, classes=["no", "maybe"])
    with pytest.raises(lw.UsageError, match="must stay"):
        Classifier().fit(X, TWO).partial_fit(X, TWO, classes=["no", "yes", "maybe"])
    assert not hasattr(Regressor(alpha=1, l1_ratio=1), "partial_fit")
    assert not hasattr(Classifier(solver="newton"), "partial_fit")


def test_without_scikit_learn_the_error_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import leastwise.estimators"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "pip install 'leastwise[sklearn]'" in run.stderr
