from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise import DataError, UsageError
from leastwise.losses import LOSSES, get_loss, named
from leastwise.losses.kinked import Kinked

CLASSIFIERS = ["squared", "logistic", "probit", "cloglog", "exponential", "multinomial"]
OF_NUMBERS = ["squared", "poisson", "negative_binomial(2)", "gamma", "tweedie(1.3)", "huber(1.5)"]
SMOOTH = [
    *((name, 2) for name in CLASSIFIERS),
    *((name, None) for name in [*OF_NUMBERS, "logistic", "probit", "cloglog"]),
    *(("squared", 4), ("multinomial", 4)),
]
KINKED = [("quantile(0.8)", None), ("hinge", 2)]


@pytest.fixture(params=SMOOTH + KINKED, ids=str)
def case(request):
    loss, random = get_loss(*request.param), np.random.default_rng(0)
    y = random.integers(loss.n_classes or 9, size=40).astype(float)
    if not loss.n_classes:
        y = y / 8 if loss.classifies else np.where(loss.admits(y), y, 0.5)
    return loss, y, 2 * random.normal(size=(40, loss.outputs)).squeeze()


def test_every_loss_is_tried_here():
    assert {get_loss(*kind).name for kind in SMOOTH + KINKED} == set(LOSSES)


def hessians(loss, y, scores):
    return loss.hessian(y, scores).to_numpy().squeeze()


def test_derivatives_equal_differences(case):
    loss, y, scores = case
    for function, derivative in (
        (loss.value, loss.derivative),
        (loss.derivative, partial(hessians, loss)),
    ):
        if function == loss.derivative and isinstance(loss, Kinked):
            continue
        nudges = 1e-5 * np.eye(loss.outputs)
        rises = [function(y, scores + h) - function(y, scores - h) for h in nudges]
        expected = np.stack(rises, axis=-1).squeeze() / 2e-5
        assert_allclose(derivative(y, scores), expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("size", [1, 400, 1e12])
def test_extreme_scores_stay_finite_and_one_row_agrees_with_many(case, size):
    loss, y, scores = case
    scores = scores * size
    for function in (loss.value, loss.derivative):
        assert np.isfinite(function(y, scores)).all()
    if not isinstance(loss, Kinked):
        assert np.isfinite(loss.second_derivative(y, scores)).all()
    if loss.gives_probabilities:
        assert_allclose(loss.probabilities(scores).sum(axis=1), 1)
    compiled = loss.compiled_derivative()(y, scores)
    assert_allclose(compiled, loss.derivative(y, scores), rtol=1e-10, atol=1e-14)


def test_refusals():
    with pytest.raises(DataError, match="'sold' has only one class"):
        get_loss("logistic", 1, "sold")
    with pytest.raises(DataError, match="multinomial"):
        get_loss("exponential", 3)
    with pytest.raises(UsageError, match="Did you mean 'logistic'"):
        get_loss("logistc", 2)


@pytest.mark.parametrize(
    ("written", "spelling"),
    [
        ("Logit", "logistic"),
        ("binomial", "logistic"),
        ("GAUSSIAN", "squared"),
        ("Negative Binomial( 2 )", "negative_binomial(2)"),
        ("quantile(tau=.9)", "quantile(0.9)"),
    ],
)
def test_other_spellings(written, spelling):
    assert named(written).spelling() == spelling


@pytest.mark.parametrize(
    "written",
    ["quantile(90)", "quantile(nan)", "tweedie(2)", "tweedie", "huber(-1)", "poisson(2)", "tobit"],
)
def test_a_wrong_parameter_is_refused(written):
    with pytest.raises(UsageError, match="\n"):
        named(written)
