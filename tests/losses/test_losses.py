from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise import DataError, UsageError
from leastwise.losses import LOSSES, get_loss, named_loss
from leastwise.losses.kinked import Kinked
from leastwise.losses.location_scale import LocationScale
from leastwise.matrix import Batch, Matrix, Roles
from leastwise.objective import Survey
from leastwise.running.stream import InMemory, Stream
from leastwise.solvers import Problem
from leastwise.solvers.prepare import arrange, objective_of

CLASSIFIERS = ["squared", "logistic", "probit", "cloglog", "exponential", "multinomial"]
OF_NUMBERS = ["squared", "poisson", "negative_binomial(2)", "gamma", "tweedie(1.3)", "huber(1.5)"]
COUNTS = ["poisson", "negative_binomial"]
SMOOTH = [
    *((name, 2) for name in CLASSIFIERS),
    *((name, None) for name in [*OF_NUMBERS, "logistic", "probit", "cloglog"]),
    *((name, 4) for name in ["squared", "multinomial", "ordinal", "ordinal_probit"]),
    ("ordinal", 3),
    *((name, None) for name in ["tobit", "weibull", "lognormal"]),
    *((f"{zeros}_{counts}", None) for zeros in ["zero_inflated", "hurdle"] for counts in COUNTS),
]
KINKED = [("quantile(0.8)", None), ("hinge", 2)]


@pytest.fixture(params=SMOOTH + KINKED, ids=str)
def case(request):
    loss, random = get_loss(*request.param), np.random.default_rng(0)
    y = random.integers(loss.n_classes or 9, size=40).astype(float)
    if not loss.n_classes:
        y = y / 8 if loss.classifies else np.where(loss.admits(y), y, 0.5)
    scores = 2 * random.normal(size=(40, loss.outputs))
    if not loss.named_scores()[0].has_intercept:  # the others are cut-points
        scores[:, 1:] = np.sort(scores[:, 1:]) + np.arange(loss.outputs - 1) / 2
    if isinstance(loss, LocationScale):  # only a limit can leave the truth below y
        y = np.column_stack([y, random.integers(-1 if loss.name == "tobit" else 0, 2, 40)])
        scores[:, 1] = np.abs(scores[:, 1]) / 4
    return loss, y, scores.squeeze()


PARTIAL = ["cox", "conditional_logit"]  # which have no loss for a row by itself


def test_every_loss_is_tried_here():
    assert {*(get_loss(*kind).name for kind in SMOOTH + KINKED), *PARTIAL} == set(LOSSES)


@pytest.mark.parametrize("name", PARTIAL)
def test_a_partial_likelihoods_derivatives_equal_differences(name):
    rng = np.random.default_rng(0)
    x, y, stratum = rng.standard_normal((80, 3)), rng.integers(0, 2, 80), rng.integers(0, 9, 80)
    roles = Roles(weights=1.0 + stratum, offset=rng.standard_normal(80), stratum=stratum)
    batch = Batch(Matrix.of(x), y.astype(float), roles)
    if name == "cox":
        start = rng.integers(0, 3, 80).astype(float)
        batch = replace(batch, y=start + rng.integers(1, 4, 80))
        batch = batch.with_roles(censoring=1.0 - y, entry=start)
    problem = arrange(Problem(Stream([InMemory(batch)]), named_loss(name), list("abc"), True))
    objective = objective_of(problem, Survey.of(problem.batches, problem.loss, True))
    at, moves = objective.at(rng.standard_normal(3), hessian=True), 1e-5 * np.eye(3)
    for function, derivative in (objective.values, at.gradient), (objective.gradients, at.hessian):
        change = function(at.parameters + moves) - function(at.parameters - moves)
        assert_allclose(change / 2e-5, derivative, atol=1e-8)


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
    if not loss.has_named_scores:
        compiled = loss.compiled_derivative()(y, scores)
        assert_allclose(compiled, loss.derivative(y, scores), rtol=1e-10, atol=1e-14)


def test_a_likelihood_of_classes_is_that_of_its_probabilities(case):
    loss, y, scores = case
    if loss.is_likelihood and loss.n_classes:
        own = loss.probabilities(scores)[np.arange(len(y)), y.astype(int)]
        assert_allclose(np.exp(-loss.value(y, scores)), own, rtol=1e-12)


def test_the_objective_agrees_with_its_differences(case):
    loss, y, _ = case
    if isinstance(loss, Kinked):
        return
    random = np.random.default_rng(1)
    roles = Roles(weights=random.uniform(0.5, 2, 40), offset=random.normal(0, 0.2, 40))
    rows = Batch(Matrix.of(random.normal(3, 2, (40, 2))), y, roles)
    if y.ndim > 1:
        rows = Batch(rows.x, y[:, 0], roles).with_roles(censoring=y[:, 1])
    problem = Problem(Stream([InMemory(rows)]), loss, ["a", "b"], True)
    objective = objective_of(problem, Survey.of(problem.batches, loss, True))
    parameters, move = objective.start + random.normal(0, 0.05, (2, objective.size))
    point = objective.at(parameters, hessian=True)
    up, down = (objective.at(parameters + h * move) for h in (1e-6, -1e-6))
    assert_allclose(point.gradient @ move, (up.value - down.value) / 2e-6, rtol=1e-6, atol=1e-8)
    product = point.hessian @ move
    assert_allclose(product, (up.gradient - down.gradient) / 2e-6, rtol=1e-6, atol=1e-8)
    assert_allclose(objective.hessian_product(parameters)(move), product, atol=1e-12)
    diagonal = objective.hessian_diagonal(parameters)
    if (loss.second_derivative(y, loss.scores(rows, objective.coefficients(parameters))) < 0).any():
        assert (diagonal > point.hessian.diagonal() - 1e-12).all()  # a row counts by its size
    else:
        assert_allclose(diagonal, point.hessian.diagonal())
    coef = objective.in_data_units(parameters)
    assert_allclose(objective.layout.parameters(coef), parameters, atol=1e-12)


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
    assert named_loss(written).spelling() == spelling


@pytest.mark.parametrize(
    "written",
    ["quantile(90)", "quantile(nan)", "tweedie(2)", "tweedie", "huber(-1)", "poisson(2)", "tobi"],
)
def test_a_wrong_parameter_is_refused(written):
    with pytest.raises(UsageError, match="\n"):
        named_loss(written)
