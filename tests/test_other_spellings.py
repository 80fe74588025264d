"""What users of other packages type either works, or gets an error that names ours."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.api import attributes
from leastwise.errors import nearest
from leastwise.losses import LOSSES, named_loss, spellings

RNG = np.random.default_rng(0)
D = pd.DataFrame({name: RNG.normal(size=120) for name in "yxz"}).assign(
    w=RNG.integers(1, 5, 120), g=np.arange(120) % 40, half=np.arange(120) % 2
)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("OLS", "squared"),
        ("squared_error", "squared"),
        ("log_loss", "logistic"),
        ("negbin", "negative_binomial"),
        ("NegativeBinomial", "negative_binomial"),
        ("negative.binomial(2)", "negative_binomial(2)"),
        ("glm.nb", "negative_binomial"),
        ("ZeroInflatedPoisson", "zero_inflated_poisson"),
        ("absolute_error", "quantile(0.5)"),
        ("rq(tau=0.9)", "quantile(0.9)"),
        ('binomial(link = "probit")', "probit"),
        ("binomial(cloglog)", "cloglog"),
        ("polr(probit)", "ordinal_probit"),
        ("Gamma('log')", "gamma"),
    ],
)
def test_another_name_for_a_loss(theirs, ours):
    assert named_loss(theirs).spelling() == ours


def test_every_synonym_is_of_a_loss_and_hides_none():
    assert {ours.partition("(")[0] for ours in spellings._SYNONYMS} <= set(LOSSES)
    assert not any(spellings.synonym(name) or spellings.cure_for(name) for name in LOSSES)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": "Gamma(link=inverse)"}, "no inverse link"),
        ({"loss": "binomial(log)"}, "no log link"),
        ({"loss": "NegativeBinomial(alpha=0.5)"}, "theta"),  # which is 1 / alpha
        ({"loss": "median(0.9)"}, "no parameter"),
        ({"loss": "lasso"}, "That is a penalty"),
        ({"loss": "zeroinfl"}, "zero_inflated_poisson"),
        ({"cov": "cluster"}, "needs clusters"),
        ({"cov": "iid", "cluster": "g"}, "Leave out one"),
        ({"cov": "white"}, "'hc0'"),
        ({"cov": "hac-groupsum"}, "need the time"),
        ({"cov": "~g + half"}, "Pass cluster=['g', 'half']"),
        ({"cov": {"CRV1": "g"}}, "Pass cluster=['g'], and leave cov out"),
        ({"cov": {"CRV3": "g"}}, "Pass cluster=['g'] and cov='jackknife'"),
        ({"weights": D.w}, "pass weights='w'"),
        ({"weights": D.w.to_numpy()}, "data.assign(weights=...)"),
        ({"frequency": pl.Series("w", D.w)}, "pass frequency='w'"),
        ({"cluster": D.g}, "pass cluster='g'"),
        ({"by": D.half}, "pass by='half'"),
    ],
)
def test_what_cannot_be_taken_as_it_is_names_ours(options, words):
    with pytest.raises(lw.UsageError) as caught:
        lw.fit("y ~ x", D, **options)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("theirs", "in_statsmodels"),
    [
        ({"cov": "iid"}, {}),
        ({"cov": "nonrobust"}, {}),
        ({"cov": "hetero"}, {"cov_type": "HC1"}),
        ({"cov": "HC"}, {"cov_type": "HC0"}),
        ({"cov": "CRV1", "cluster": "g"}, {"cov_type": "cluster", "cov_kwds": {"groups": D.g}}),
    ],
)
def test_another_name_for_a_covariance(theirs, in_statsmodels):
    import statsmodels.formula.api as smf

    expected = smf.ols("y ~ x", D).fit(**in_statsmodels).bse
    np.testing.assert_allclose(lw.fit("y ~ x", D, **theirs).std_error, expected)


def test_their_attributes_name_ours():
    model, groups = lw.fit("y ~ x", D), lw.fit("y ~ x", D, by="half")
    for name, words in ("params", "Use coef"), ("coef_", "intercept first"), ("bse", "std_error"):
        with pytest.raises(AttributeError, match=words):
            getattr(model, name)
    for name in "params", "coef":
        with pytest.raises(AttributeError, match="take one"):
            getattr(groups, name)
    assert not any(map(attributes.cure_for, dir(model)))
    assert not hasattr(model, "nothing") and not hasattr(groups, "nothing")
    assert copy.copy(model).terms == pickle.loads(pickle.dumps(model)).terms == model.terms


def test_known_names_are_listed_in_full_unless_they_are_very_many():
    with pytest.raises(lw.UsageError) as caught:
        named_loss("qqq")
    assert all(f"'{name}'" in str(caught.value) for name in LOSSES)
    assert "more" not in nearest("qqq", [f"x{j}" for j in range(14)])
    assert nearest("qqq", [f"x{j}" for j in range(5000)]).endswith("'x11' or 4,988 more.")
