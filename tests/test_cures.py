"""Each cure that names an option is followed. Those for files and formulas have their own tests."""

import ast
import inspect
import re
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest

import leastwise as lw

RNG = np.random.default_rng(0)
D = pd.DataFrame(RNG.normal(size=(120, 3)), columns=["x", "z", "e"])
D = D.assign(y=D.x + D.e, g=np.resize([*"abc"], 120), team=np.arange(120) % 60, one=1, n=10)
D = D.assign(won=D.y > 0, sure=D.x > 0, k=RNG.integers(1, 9, 120), w=RNG.uniform(1, 2, 120))
D = D.assign(flag=D.won.astype(float), half=D.won * 2 + (D.z > 0))
NEW = D.assign(g=D.g.mask(D.index == 3, "d"))


def complaint(call, **options):
    """The call's error or warnings, as text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            call(**options)
        except lw.LeastwiseError as error:
            return f"error: {error}"
    return "\n".join(str(warning.message) for warning in caught)


def offers(message):
    pairs = re.findall(r"\(Python: (\w+)=([^ ]*?)\)[.,; ]", message + " ")
    return [(name, ast.literal_eval(value)) for name, value in pairs]


def fit(formula, data=D, **options):
    return partial(lw.fit, formula, data, **options)


def validate(formula, data=D, **options):
    return partial(lw.cross_validate, formula, data, **options)


def select(formula="y ~ x + z", data=D, **options):
    return partial(lw.select, formula, data, **options)


WIDE = pd.DataFrame(RNG.normal(size=(12, 15))).add_prefix("v").assign(y=D.y)
# The call, words of its complaint, and whatever else the cure asks for or leaves to the user.
CURES = {
    "numbers of classes": (fit("g ~ x", loss="poisson"), "needs numbers", {}),
    "three classes": (fit("g ~ x", loss="logistic"), "for two classes", {}),
    "quasipoisson": (fit("k ~ x", loss="quasipoisson"), "no loss", {"loss": "poisson"}),
    "quasibinomial": (fit("won ~ x", loss="quasibinomial"), "no loss", {"loss": "logistic"}),
    "shares": (fit("cbind(k, n) ~ x", loss="poisson"), "is a share", {}),
    "quasi": (fit("g ~ x", cov="quasi"), "rescales", {}),
    "leverage of classes": (fit("g ~ x", cov="hc3"), "one leverage", {}),
    "one cluster": (fit("y ~ x", cluster="one"), "one cluster", {"cluster": None}),
    "idle ratio": (fit("y ~ x", l1_ratio=1), "no effect", {"alpha": 0.1}),
    "separation": (fit("sure ~ x"), "separation", {}),
    "wide": (fit("y ~ .", WIDE), "more columns than rows", {}),
    "wide, in steps": (fit("y ~ .", WIDE, solver="lbfgs"), "more columns", {}),
    "solver": (fit("won ~ x", solver="direct"), "error:", {}),
    "lasso's solver": (fit("y ~ x", solver="newton", alpha=0.1, l1_ratio=1), "error:", {}),
    "no count": (fit("y ~ x", frequency="w"), "no count", {"frequency": None, "weights": "w"}),
    "folds by name": (validate("y ~ x", folds="g"), "whole", {"folds": 3, "fold_column": "g"}),
    "many folds": (validate("y ~ x", folds=500), "more folds", {}),
    "counted rows": (validate("won ~ x", folds="loo", frequency="k"), "frequency", {}),
    "metric": (validate("y ~ x", metric="auc"), "error:", {"metric": "mse"}),
    "one class a fold": (
        validate("won ~ x", fold_column="half", metric="auc"),
        "none has an AUC",
        {},
    ),
    "errors of a penalty": (fit("y ~ x", alpha=0.1, cov="hc3"), "do not apply", {"alpha": 0}),
    "penalty of a lasso": (
        select(method="lasso", alpha=0.1),
        "itself",
        {"alpha": 0, "alphas": [0.1, 0.01]},
    ),
    "penalties of a search": (
        select(method="forward", alphas=[0.1]),
        "has no penalty",
        {"alphas": None},
    ),
    "components of classes": (select("won ~ x + z", method="pcr"), "is for", {}),
    "size of a ridge": (select(method="ridge", size=1), "keeps every", {}),
    "penalised search": (select(method="forward", alpha=0.1), "without a penalty", {"alpha": 0}),
    "ratio of a lasso": (select(method="lasso", l1_ratio=0.5), "does not go", {}),
    "backward": (select("y ~ .", WIDE, method="backward"), "starts from all", {}),
    "criterion": (select("y ~ .", WIDE, method="forward", criterion="aic"), "every row", {}),
}


@pytest.mark.parametrize("fault", CURES)
def test_every_option_on_offer_is_taken_and_cures(fault):
    call, words, besides = CURES[fault]
    message = complaint(call)
    assert words in message
    assert offers(message), message
    for name, value in offers(message):
        assert name in inspect.signature(call.func).parameters
        after = complaint(call, **{name: value} | besides)
        assert "error:" not in after
        assert words not in after


PENALISED = fit("y ~ x", alpha=0.1)


@pytest.mark.parametrize(
    ("ask", "wrong", "words", "right"),
    [
        (lambda it: it.predict_proba(D), fit("flag ~ x"), "loss='logistic'", {"loss": "logistic"}),
        (lambda it: it.predict_interval(D), PENALISED, "without a penalty", {"alpha": 0}),
        (lambda it: it.test("x = 0"), PENALISED, "without a penalty", {"alpha": 0}),
        (lambda it: it.update(D), fit("won ~ x"), "solver='sgd'", {"solver": "sgd"}),
    ],
)
def test_a_model_that_cannot_answer_is_fitted_again_as_advised(ask, wrong, words, right):
    assert words in complaint(lambda: ask(wrong()))
    assert "error:" not in complaint(lambda: ask(wrong(**right)))


def test_a_margin_gets_its_penalty():
    (_, alpha), (_, method) = offers(complaint(fit("won ~ x", loss="hinge")))
    assert lw.fit("won ~ x", D, loss="hinge", alpha=alpha).coef[1] > 0
    assert "error:" not in complaint(select("won ~ x + z", loss="hinge", method=method, folds=2))


def test_a_level_called_na_is_kept_by_scan(tmp_path):
    (path := tmp_path / "data.csv").write_text("y,g\n4,EU\n6,EU\n" + "1,NA\n3,NA\n" * 9)
    assert "scan(path, keep_na=True)" in complaint(fit("y ~ 0 + g", path))
    assert lw.fit("y ~ 0 + g", lw.scan(path, keep_na=True)).coef == pytest.approx([5, 2])


@pytest.mark.parametrize("term", ["g", "ordinal(g, ['a', 'b', 'c'])"])
def test_unseen_is_offered_only_where_it_is_taken(term, tmp_path):
    model = lw.fit(f"y ~ x + {term}", D)
    for call in (model.predict, model.predict_interval, model.score):
        assert offers(complaint(partial(call, NEW))) == [("unseen", "null")]
    assert model.score(NEW, unseen="null")["n_obs"] == 119
    stepped = lw.fit(f"y ~ x + {term}", D, solver="sgd")
    report = partial(model.report, tmp_path / "page.html")
    for call in (stepped.update, model.diagnose, model.findings, model.plot.residuals, report):
        message = complaint(partial(call, NEW))
        assert "has 'd' at row 4" in message
        assert "unseen" not in message


KEYWORDS = [
    (fit("k ~ x"), {"family": "poisson"}, "loss=", {"loss": "poisson"}),
    (fit("y ~ x"), {"sample_weight": "w"}, "weights=", {"weights": "w"}),
    (fit("y ~ x"), {"freq_weights": "k"}, "frequency=", {"frequency": "k"}),
    (fit("y ~ x"), {"cov_type": "HC3"}, "cov='hc3'", {"cov": "hc3"}),
    (fit("y ~ x"), {"groups": "team"}, "cluster=", {"cluster": "team"}),
    (fit("y ~ x"), {"penalty": "l2"}, "alpha=", {"alpha": 0.1}),
    (fit("y ~ x"), {"max_iter": 9}, "GD(", {"solver": lw.GD(max_iter=1000, tol=1e-8)}),
    (fit("y ~ x"), {"wieghts": "w"}, "Did you mean 'weights'", {"weights": "w"}),
    (fit("y ~ x"), {"subset": D.x > 0}, "Pass where=", {"where": "x > 0"}),
    (fit("y ~ x"), {"thousands": ","}, "scan(path, thousands=", {}),
    (validate("y ~ x"), {"cv": 3}, "folds=", {"folds": 3}),
    (validate("y ~ x"), {"scoring": "r2"}, "metric='mse'", {"metric": "mse"}),
    (select(method="forward"), {"random_state": 1}, "seed=", {"seed": 1}),
]


@pytest.mark.parametrize(("call", "wrong", "words", "right"), KEYWORDS)
def test_another_librarys_keyword_names_ours(call, wrong, words, right):
    with pytest.raises(TypeError, match=re.escape(words)):
        call(**wrong)
    assert "error:" not in complaint(call, **right)


def test_hac_is_another_name_for_newey_west():
    assert lw.fit("y ~ x", D, cov="HAC").to_dict()["covariance"]["kind"] == "newey-west"
