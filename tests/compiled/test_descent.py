"""Gradients, and the steps of SGD."""

import _thread
import functools
import itertools
import signal
import weakref

import numpy as np
import pytest
from compiled.layouts import LAYOUTS, SHAPES, sparse_columns, whole_rows
from numpy.testing import assert_allclose, assert_array_equal

from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows, Rule, Terms, padded


@pytest.mark.parametrize("kind", ["codes", "csr"])
@pytest.mark.parametrize("rows", [0, 1, 77])
def test_products_with_sparse_columns(rng, kind, rows):
    entries, table = sparse_columns(rng, rows, kind)
    coef, (values, weights) = rng.integers(-9, 9, 9) * 1.0, rng.integers(-9, 9, (2, rows)) * 1.0
    assert_array_equal(calls.entries_matvec(entries, np.r_[0, coef]), table @ coef)
    assert_array_equal(calls.entries_rmatvec(entries, values)[1:], values @ table)
    stored, first, sums, squares = calls.entries_moments(entries, np.abs(weights) + 1)[:, 1:]
    gaps = (table - first) * (table != 0)
    assert first.tolist() == [next(filter(None, column), 0) for column in table.T]
    assert_array_equal([stored, sums, squares], (np.abs(weights) + 1) @ [table != 0, gaps, gaps**2])
    moves = weights * (values + table @ coef)
    sums = calls.entries_hessian_product(entries, weights, values, np.r_[0, coef])
    assert_array_equal(sums[1:], moves @ table)
    assert_array_equal(values, moves)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_gradient_in_one_reading(rng, layout):
    for shape, kind in itertools.product(SHAPES, ["codes", "csr", None]):
        x, y, weights, origin = whole_rows(rng, *shape)
        entries, table = sparse_columns(rng, len(y), kind) if kind else (None, x[:, :0])
        weights = weights if kind != "csr" else None
        z = np.column_stack([np.ones(len(y)), x - origin[1:-1], table])
        coef, scores = rng.integers(-3, 4, z.shape[1]) * 1.0, rng.integers(0, 5, len(y)) * 1.0
        wanted, dense_coef, slot_coef = scores + z @ coef, *np.split(coef, [shape[1] + 1])
        dense, slots = calls.loss_gradient(
            *(LAYOUTS[layout](x), entries, y, weights, calls.Derivative("squared"), origin[1:-1]),
            *(dense_coef, np.r_[0, slot_coef] if kind else slot_coef, scores),
        )
        assert_array_equal(scores, wanted)
        slopes = (wanted - y) * (1 if weights is None else weights)
        assert_array_equal(np.r_[dense, slots[1:]], slopes @ z)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_gradients_of_many_fits(rng, layout):
    for shape, fits in itertools.product(SHAPES, [0, 1, 8, 11]):
        x, y, weights, origin = whole_rows(rng, *shape)
        weights, offsets = (weights, y[::-1]) if fits % 2 else (None, None)
        z = np.column_stack([np.ones(len(y)), x - origin[1:-1]])
        coefs = rng.integers(-3, 4, (fits, z.shape[1])) * 1.0
        slopes = (coefs @ z.T + offsets - y) * weights if fits % 2 else coefs @ z.T - y
        found = calls.path_gradients(
            LAYOUTS[layout](x),
            y,
            weights,
            offsets,
            calls.Derivative("squared"),
            origin[1:-1],
            coefs,
        )
        assert_array_equal(found, slopes @ z)


@pytest.mark.parametrize("rows", [0, 1, 3, 37, 5_000])
def test_the_exponential_is_right_to_the_last_digit_but_one(rng, rows):
    scores = rng.uniform(-700, 500, rows) * rng.choice([1, 1e-2, 1e-9], rows)
    assert_allclose(calls.Derivative("poisson")(np.zeros(rows), scores), np.exp(scores), rtol=5e-16)


@pytest.mark.parametrize(
    "name",
    [
        "squared",
        "huber",
        "quantile",
        "hinge",
        "exponential",
        "logistic",
        "probit",
        "cloglog",
        "poisson",
        "negative_binomial",
        "gamma",
        "tweedie",
    ],
)
def test_a_derivative_is_finite_and_rising_and_the_same_in_any_lane(name):
    scores = np.r_[-800, np.linspace(-40, 40, 83), 800]
    derivative = calls.Derivative(name, {"quantile": 0.3}.get(name, 1.5))
    for y in np.zeros(len(scores)), np.ones(len(scores)):
        slopes = derivative(y, scores)
        assert np.isfinite(slopes).all()
        assert (np.diff(slopes) >= -1e-15).all()
        assert_array_equal(slopes, [derivative(y[:1], np.array([one]))[0] for one in scores])


@pytest.mark.parametrize("outputs", [1, 2, 11])
def test_the_derivatives_of_several_scores(rng, outputs):
    y, scores = rng.integers(0, outputs + 1, 30), rng.normal(0, 5, (30, outputs + 1))
    marks, odds = np.eye(outputs + 1)[y], np.exp(scores - scores[:, :1])
    slopes, relative = odds / odds.sum(axis=1, keepdims=True) - marks, np.log(odds[:, 1:])
    assert_allclose(calls.Derivative("softmax")(y, scores), slopes, atol=1e-14)
    assert_allclose(calls.Derivative("multinomial")(y, relative), slopes[:, 1:], atol=1e-14)
    targets = marks[:, 1:] - marks[:, :1]
    assert_array_equal(calls.Derivative("squared_on_classes")(y, relative), relative - targets)


def test_an_error_in_a_derivative_of_python_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        calls.Derivative(lambda y, scores: 1 // 0)(np.zeros(2), np.zeros(2))


def plain_steps(z, y, weights, offsets, order, steps, batch, ridge, momentum, start):
    """Towards y + k for output k. Gives the last weights, and the sum of all."""
    theta, sums, velocity = start.copy(), 0 * start, 0 * start
    for t, step in enumerate(steps):
        rows = order[t * batch : (t + 1) * batch]
        slopes = z[rows] @ theta.T + (offsets - y)[rows, None] - np.arange(len(start))
        gradient = (slopes.T * weights[rows] / 2) @ z[rows] / len(rows) + ridge * theta
        velocity = momentum * velocity - step * gradient
        theta = theta + velocity
        sums += theta
    return theta, sums


@pytest.mark.parametrize("kind", ["codes", "csr", None])
@pytest.mark.parametrize(("outputs", "batch"), [(1, 1), (1, 7), (3, 1), (2, 500)])
def test_steps_of_sgd(rng, kind, outputs, batch):
    derivative = calls.Derivative(
        "squared" if outputs == 1 else lambda y, scores: scores - y[:, None] - np.arange(outputs)
    )
    for (rows, width), visits in zip(SHAPES[1:], itertools.cycle([90, 1, 0, 90]), strict=False):
        x, y, weights, _ = whole_rows(rng, rows, width)
        entries, table = sparse_columns(rng, rows, kind) if kind else (None, x[:, :0])
        size, momentum, offsets = padded(width + 1), 0.0 if kind else 0.4, rng.normal(size=rows)
        centre, inverse, ridge = np.zeros((3, size))
        centre[: width + 1], ridge[:width] = np.r_[rng.normal(size=width), -1], rng.random(width)
        inverse[: width + 1], scales = np.r_[rng.random(width) / 99, 1], rng.random(table.shape[1])
        z = np.c_[(np.pad(x, [(0, 0), (0, size - width)]) - centre) * inverse, table * scales]
        order = rng.integers(0, rows, visits)
        steps, start = rng.random(-(-visits // batch)) / 50, rng.normal(size=(outputs, z.shape[1]))
        dense, sparse = np.zeros((4, outputs, size)), np.zeros((4, outputs, 1 + table.shape[1]))
        dense[0], sparse[0, :, 1:] = start[:, :size], start[:, size:]
        # The common ridge is so strong that the sparse weights must catch up on the way.
        settings = outputs, batch, 0.0, 2.0, momentum, 20.0, np.inf, np.inf, 0.0
        with derivative.in_use():
            calls.sgd_steps(
                *(Rows(x, y, weights), entries, offsets, order, steps),
                Rule(derivative.address, *settings),
                Terms(centre, inverse, ridge, None, list(dense)),
                entries and Terms(None, scales, None, None, list(sparse), 1),
            )
        ridges = np.r_[ridge, np.full(len(scales), 20.0)]
        wanted = plain_steps(z, y, weights, offsets, order, steps, batch, ridges, momentum, start)
        found = np.concatenate([dense[:2], sparse[:2, :, 1:]], axis=2)
        assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)


def test_an_l1_penalty_moves_each_weight_towards_zero_by_what_it_owes(rng):
    """With no gradient, that is soft thresholding."""
    entries, _ = sparse_columns(rng, 20, "codes")
    derivative, l1 = calls.Derivative(lambda y, scores: 0 * scores), rng.random(17)
    dense, sparse, start = np.zeros((4, 1, 8)), np.zeros((4, 1, 9)), rng.normal(size=17)
    dense[0], sparse[0] = start[:8], start[8:]
    calls.sgd_steps(
        *(Rows(np.ones((20, 3)), np.zeros(20)), entries, None, np.arange(20), np.full(20, 0.05)),
        Rule(derivative.address, 1, 1, 0.0, 1.0, 0.0, 0.0, np.inf, np.inf, 0.0),
        Terms(np.zeros(8), np.ones(8), np.zeros(8), l1[:8], list(dense)),
        Terms(None, np.ones(9), np.zeros(9), l1[8:], list(sparse)),
    )
    wanted = np.sign(start) * np.maximum(np.abs(start) - l1, 0)
    assert_allclose(np.r_[dense[0, 0], sparse[0, 0]], wanted, atol=1e-14)


def test_ctrl_c_between_two_calls_of_a_derivative_of_python_is_not_lost():
    references = []

    def derivative(y, scores):
        # The signal comes as y is freed, once the call has returned, and runs no Python code.
        signals = iter(_thread.interrupt_main, "never")
        references.append(weakref.ref(y, functools.partial(next, signals)))
        return scores - y

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    x, y, coef = np.ones((200, 1)), np.ones(200), np.zeros(2)
    try:
        with pytest.raises(KeyboardInterrupt):
            calls.loss_gradient(
                x, None, y, None, calls.Derivative(derivative), coef[1:], coef, coef[:0], 0 * y
            )
        assert len(references) == 1
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize("count", [0, 1, 7, 5003])
def test_softplus_keeps_its_digits_in_both_tails(rng, count):
    z = rng.normal(size=count) * rng.choice([1e-9, 1.0, 30.0, 150.0], count)
    values, slopes = calls.softplus(z[::-1])
    assert_allclose(values[::-1], np.logaddexp(0.0, z), rtol=1e-15)
    assert_allclose(slopes[::-1], 1 / (1 + np.exp(-z)), rtol=1e-15)


def test_softplus_of_cells_that_are_not_finite():
    values, slopes = calls.softplus(np.array([[-np.inf, np.inf], [np.nan, 800.0]]).T)
    assert_allclose(values, [[0, np.nan], [np.inf, 800]], rtol=0)
    assert_allclose(slopes, [[0, np.nan], [1, 1]], rtol=0)
