import operator
from fractions import Fraction

import numpy as np
import pytest

from leastwise.matrix.doubledouble import Double, inverse_sqrt


def exact(number):
    as_fractions = np.vectorize(Fraction, otypes=[object])
    return as_fractions(number.high) + as_fractions(number.low)


def random(shape, seed):
    rng = np.random.default_rng(seed)
    high = rng.normal(size=shape) * 10.0 ** rng.integers(-3, 4, shape)
    return Double(high) + high * rng.uniform(-1e-16, 1e-16, shape)


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_keeps_thirty_digits(operation):
    a, b = random(200, 1), random(200, 2)
    for left, right in [(a, b), (a, b.high), (a.high, b)]:
        truth = operation(
            *(exact(v if isinstance(v, Double) else Double(v)) for v in (left, right))
        )
        assert max(abs(exact(operation(left, right)) / truth - 1)) < 1e-30


@pytest.mark.parametrize("power", [0, 1, 2, 7, -3])
def test_whole_powers(power):
    a = random(50, 3)
    assert max(abs(exact(a**power) / exact(a) ** power - 1)) < 1e-30


def test_inverse_square_root():
    squares = random(50, 4) ** 2
    roots = [inverse_sqrt(squares[k]) * np.ones(1) for k in range(50)]
    assert max(abs(np.concatenate(list(map(exact, roots))) ** 2 * exact(squares) - 1)) < 1e-30


def test_a_short_row_times_a_matrix():
    a, b = random((1, 7), 5), random((7, 3), 6)
    errors = (exact(a @ b) - exact(a) @ exact(b)).astype(float)
    assert (np.abs(errors) < 1e-30 * np.abs(a.high) @ np.abs(b.high)).all()


def test_matrix_product_is_right_beside_the_norms():
    a, b = random((4, 300), 5), random((300, 3), 6)
    norms = np.outer(np.linalg.norm(a.high, axis=1), np.linalg.norm(b.high, axis=0))
    errors = (exact(a @ b) - exact(a) @ exact(b)).astype(float)
    assert np.abs(errors / norms).max() < 1e-31
