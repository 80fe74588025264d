"""What a penalty does by default to several classes, and to words and hashes."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

import leastwise as lw
from leastwise.estimators import Classifier

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 2))
KINDS = (np.c_[X, -X[:, 0]] + RANDOM.gumbel(size=(150, 3))).argmax(axis=1)
ROWS = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.array(["p", "q", "r"])[KINDS]})


def test_every_class_is_penalised_alike(tmp_path):
    scaled = X / X.std(axis=0)
    expected = LogisticRegression(C=1 / 15, tol=1e-12).fit(scaled, KINDS).predict_proba(scaled)
    lw.fit("kind ~ a + b", ROWS, alpha=0.1).save(tmp_path / "model.json")
    for found in (
        lw.load(tmp_path / "model.json").predict_proba(ROWS),
        lw.select("kind ~ a + b", ROWS, method="ridge", alphas=[0.1], folds=2).predict_proba(ROWS),
        lw.fit_arrays(X, ROWS["kind"], alpha=0.1).predict_proba(X),
        Classifier(alpha=0.1).fit(X, KINDS).predict_proba(X),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(("coding", "is_same"), [("auto", True), ("baseline", False)])
def test_no_test_error_depends_on_which_class_is_first(coding, is_same):
    renamed = ROWS.with_columns(pl.col("kind").replace("p", "z"))
    first, second = (
        lw.cross_validate("kind ~ a + b", rows, alpha=0.1, l1_ratio=0.5, coding=coding, folds=3)
        for rows in (ROWS, renamed)
    )
    assert (first.scores == pytest.approx(second.scores, rel=1e-6)) == is_same


@pytest.mark.parametrize("term", ["words(word, bits=14)", "hash(word, bits=14)"])
def test_words_and_hashes_are_not_scaled(term):
    words = [f"w{j}" for j in np.random.default_rng(1).geometric(0.3, 150)]
    rows = ROWS.with_columns(word=pl.Series(words))
    x = np.c_[X[:, 1] / X[:, 1].std(), CountVectorizer().fit_transform(words).toarray()]
    expected = Ridge(15.0).fit(x, X[:, 0]).predict(x)
    found = lw.fit(f"a ~ b + {term}", rows, alpha=0.1).predict(rows)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_lasso_that_is_chosen_by_absolute_errors_is_the_whole_fit():
    model = lw.select("a ~ b + kind", ROWS, method="lasso", metric="mae", alphas=[0.01], folds=3)
    residuals = X[:, 0] - model.predict(ROWS)
    assert model.r_squared == pytest.approx(1 - np.mean(residuals**2) / X[:, 0].var())
