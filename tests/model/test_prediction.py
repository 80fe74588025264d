import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracles import table
from scipy.sparse import csr_array
from sklearn import metrics

import leastwise as lw

FRAME, NEW = table(300), table(40, seed=1)
MODEL = lw.fit("y ~ x * g + z", FRAME)


def test_predictions_and_intervals_equal_statsmodels():
    expected = smf.ols("y ~ x * g + z", FRAME).fit().get_prediction(NEW).summary_frame(alpha=0.1)
    np.testing.assert_allclose(MODEL.predict(NEW), expected["mean"])
    for kind, prefix in (("confidence", "mean_ci"), ("prediction", "obs_ci")):
        bounds = MODEL.predict_interval(NEW, kind, level=0.9)
        assert bounds.columns == ["prediction", "lower", "upper"]
        np.testing.assert_allclose(bounds[:, 1:], expected[[f"{prefix}_lower", f"{prefix}_upper"]])


def test_a_row_with_a_gap_keeps_its_place():
    gappy = NEW.assign(x=NEW.x.mask(NEW.index == 2), g=NEW.g.mask(NEW.index == 5))
    expected = np.where(NEW.index.isin([2, 5]), np.nan, MODEL.predict(NEW))
    np.testing.assert_allclose(MODEL.predict(gappy), expected)
    assert MODEL.predict_interval(gappy).row(5) == (None, None, None)
    assert MODEL.predict(NEW[:0]).shape == (0,)


def test_an_unseen_level():
    strange = NEW.assign(g=NEW.g.mask(NEW.index == 3, "d"))
    with pytest.raises(lw.DataError, match=r"'g' has 'd' at row 4"):
        MODEL.predict(strange)
    assert np.flatnonzero(np.isnan(MODEL.predict(strange, unseen="null"))).tolist() == [3]


def test_regression_scores_equal_scikit_learn():
    scores, predictions = MODEL.score(NEW), MODEL.predict(NEW)
    assert scores["mse"] == pytest.approx(metrics.mean_squared_error(NEW.y, predictions))
    assert scores["rmse"] == pytest.approx(scores["mse"] ** 0.5)
    assert scores["r_squared"] == pytest.approx(metrics.r2_score(NEW.y, predictions))


@pytest.mark.parametrize("response", ["h", "g"])
def test_classifier_scores_equal_scikit_learn(response):
    model, truth = lw.fit(f"{response} ~ x + y", FRAME), NEW[response]
    labels, shares, scores = model.predict(NEW), model.predict_proba(NEW), model.score(NEW)
    assert labels.tolist() == [model.classes[place] for place in shares.argmax(axis=1)]
    assert scores["error"] == pytest.approx(metrics.zero_one_loss(truth, labels))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(truth, shares))
    assert scores["confusion"] == metrics.confusion_matrix(truth, labels).tolist()
    assert model.predict(NEW.assign(x=NEW.x.mask(NEW.index == 1)))[1] is None


def test_a_model_of_arrays():
    x, new = FRAME[["x", "z"]].to_numpy(), NEW[["x", "z"]].to_numpy().copy()
    model = lw.fit_arrays(x, FRAME.y)
    new[3, 0] = np.nan
    np.testing.assert_allclose(model.predict(new), model.coef[0] + new @ model.coef[1:])
    assert model.score(x, FRAME.y)["r_squared"] == pytest.approx(model.r_squared)
    with pytest.raises(lw.DataError, match="2 columns, but X has 1"):
        model.predict(new[:, :1])


def test_extrapolation_is_named_and_counted():
    far = pd.concat([NEW, NEW[:3].assign(x=[100, -50, FRAME.x.max() + 0.1])])
    with pytest.warns(lw.LeastwiseWarning, match=r"extrapolation: 'x' .* in 2 rows\."):
        MODEL.predict(far)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.predict_proba(NEW), "need a classifier"),
        (lambda: MODEL.predict_interval(NEW, "tolerance"), "'confidence' or 'prediction'"),
        (lambda: MODEL.predict_interval(NEW, level=95), "between 0 and 1"),
        (lambda: MODEL.predict(NEW.drop(columns="z")), "'z'"),
        (lambda: lw.fit("y ~ x", FRAME, alpha=1).predict_interval(NEW), "standard errors"),
    ],
)
def test_what_a_model_cannot_do(call, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        call()


def test_a_model_cannot_be_changed():
    with pytest.raises(AttributeError):
        MODEL.coef = None
    with pytest.raises(ValueError, match="read-only"):
        MODEL.coef[0] = 1
    MODEL.terms.clear()
    assert MODEL.terms[0] == "Intercept"


def test_dense_and_sparse_rows_serve_either_kind_of_model():
    x = FRAME[["x", "z"]].to_numpy()
    expected = lw.fit_arrays(x, FRAME.y).predict(x)
    for fitted, given in ((x, csr_array(x)), (csr_array(x), x)):
        np.testing.assert_allclose(lw.fit_arrays(fitted, FRAME.y).predict(given), expected)
