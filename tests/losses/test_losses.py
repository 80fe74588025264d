from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise import DataError, UsageError
from leastwise.losses import LOSSES, get_loss

KINDS = [(name, 2) for name in LOSSES] + [("squared", None), ("squared", 4), ("multinomial", 4)]


@pytest.fixture(params=KINDS, ids=str)
def case(request):
    loss, random = get_loss(*request.param), np.random.default_rng(0)
    y = random.integers(loss.n_classes or 9, size=40).astype(float)
    return loss, y, 2 * random.normal(size=(40, loss.outputs)).squeeze()


def hessians(loss, y, scores):
    second, coupling = loss.second_derivative(y, scores), loss.coupling(scores)
    if scores.ndim == 1:
        return second
    apart = 0 if coupling is None else -np.einsum("ik,im->ikm", coupling, coupling)
    return np.where(np.eye(loss.outputs), second[:, :, None], apart)


def test_derivatives_equal_differences(case):
    loss, y, scores = case
    for function, derivative in (
        (loss.value, loss.derivative),
        (loss.derivative, partial(hessians, loss)),
    ):
        nudges = 1e-5 * np.eye(loss.outputs)
        rises = [function(y, scores + h) - function(y, scores - h) for h in nudges]
        expected = np.stack(rises, axis=-1).squeeze() / 2e-5
        assert_allclose(derivative(y, scores), expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("size", [1, 400, 1e12])
def test_extreme_scores_stay_finite_and_one_row_agrees_with_many(case, size):
    loss, y, scores = case
    scores = scores * size
    for function in (loss.value, loss.derivative, loss.second_derivative):
        assert np.isfinite(function(y, scores)).all()
    if loss.n_classes:
        assert_allclose(loss.probabilities(scores).sum(axis=1), 1)
    rows = scores.reshape(len(y), -1).copy()
    for label, row in zip(y.tolist(), rows, strict=True):
        loss.row_derivative(label, row, loss.outputs)
    assert_allclose(rows.squeeze(), loss.derivative(y, scores), atol=1e-14)


def test_refusals():
    with pytest.raises(DataError, match="'sold' has only one class"):
        get_loss("logistic", 1, "sold")
    with pytest.raises(DataError, match="multinomial"):
        get_loss("exponential", 3)
    with pytest.raises(UsageError, match="Did you mean 'logistic'"):
        get_loss("logit", 2)
