"""The quadratic programme, against its conditions for a minimum and against closed forms."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression, linprog, nnls

from leastwise.solvers.constrained.quadratic import InfeasibleError, minimise_quadratic, null_space


def degenerate_problem(seed):
    """Small whole numbers, so that many rows repeat, imply each other or meet at one point."""
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 9)
    x = rng.normal(size=(size + 2, size))
    inside = rng.integers(-1, 2, size).astype(float)
    a = np.vstack([rng.integers(-1, 2, (rng.integers(0, 25), size)), np.eye(size)[::2]])
    e = rng.integers(-1, 2, (rng.integers(0, 3), size)).astype(float)
    e = np.vstack([e, e.sum(axis=0)])
    l1 = rng.integers(0, 3, size) * rng.choice([0.0, 0.3, 3.0])
    c = a @ inside - rng.integers(0, 2, len(a))
    return x.T @ x, 5 * rng.normal(size=size), (a, c), (e, e @ inside), l1


def assert_is_minimum(found, h, g, inequalities, equalities, l1):
    (a, c), (e, d), b = inequalities, equalities, found.solution
    assert (a @ b >= c - 1e-9).all()
    np.testing.assert_allclose(e @ b, d, atol=1e-9)
    np.testing.assert_array_equal(found.binding, a @ b < c + 1e-9)
    at_zero = (b == 0) & (l1 > 0)
    normals = np.vstack([a[found.binding], e, np.eye(len(b))[at_zero]])
    low = np.concatenate([np.zeros(found.binding.sum()), np.full(len(e), -np.inf), -l1[at_zero]])
    high = np.concatenate([np.full(found.binding.sum() + len(e), np.inf), l1[at_zero]])
    gradient = h @ b - g + l1 * np.sign(b)
    multipliers = linprog(
        np.zeros(len(low)), A_eq=normals.T, b_eq=gradient, bounds=np.column_stack([low, high])
    )
    assert multipliers.success
    rows = np.vstack([a[found.binding], e])
    basis = null_space(rows)
    assert basis.shape[1] == len(b) - np.linalg.matrix_rank(rows)
    np.testing.assert_allclose(rows @ basis, 0, atol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_degenerate_problems_in_any_units(seed):
    h, g, (a, c), (e, d), l1 = problem = degenerate_problem(seed)
    found = minimise_quadratic(h, g, (a, c), (e, d), l1=l1)
    assert_is_minimum(found, *problem)

    rng = np.random.default_rng(seed)
    s, r = 10 ** rng.uniform(-12, 12, len(g)), 10 ** rng.uniform(-12, 12, len(c))
    scaled = minimise_quadratic(
        h * np.outer(s, s), g * s, (a * np.outer(r, s), c * r), (e * s, d), l1=l1 * s
    )
    np.testing.assert_allclose(scaled.solution * s, found.solution, atol=1e-9)

    for start in found.active, rng.permutation(len(c))[:5]:
        again = minimise_quadratic(h, g, (a, c), (e, d), l1=l1, start=start)
        np.testing.assert_allclose(again.solution, found.solution, atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_shares_of_columns_in_wild_units(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 6)) * 10 ** rng.uniform(-9, 9, 6)
    h, g = x.T @ x, x.T @ rng.normal(size=30)
    shares = np.ones((1, 6)), np.ones(1)
    b = minimise_quadratic(h, g, (np.eye(6), np.zeros(6)), shares).solution
    assert b.min() >= 0
    assert b.sum() == pytest.approx(1, abs=1e-14)
    gradient, rounding = h @ b - g, 1e-10 * (np.abs(h) @ b + np.abs(g))
    level = gradient[np.argmin(np.where(b > 0, rounding, np.inf))]
    assert (gradient - level >= -2 * rounding).all()
    assert (np.abs(gradient - level) <= 2 * rounding)[b > 0].all()


def test_signs_give_exact_zeros():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(80, 40)), rng.normal(size=80)
    found = minimise_quadratic(x.T @ x, x.T @ y, (np.eye(40), np.zeros(40)))
    np.testing.assert_allclose(found.solution, nnls(x, y)[0], rtol=1e-10)


def test_every_pair_in_order_is_isotonic_regression():
    y = np.random.default_rng(0).normal(size=60) + np.linspace(0, 3, 60)
    lower, upper = np.triu_indices(60, 1)
    a = np.eye(60)[upper] - np.eye(60)[lower]
    found = minimise_quadratic(np.eye(60), y, (a, np.zeros(len(a))))
    expected = isotonic_regression(y).x
    np.testing.assert_allclose(found.solution, expected, atol=1e-12)
    assert null_space(a[found.binding]).shape == (60, len(np.unique(expected)))


def test_only_the_rows_in_conflict_are_named():
    a, c = np.eye(3), np.array([1.0, 1.0, 1.0])
    with pytest.raises(InfeasibleError) as raised:
        minimise_quadratic(np.eye(3), np.zeros(3), (a, c), (np.array([[1.0, 0, 1]]), np.ones(1)))
    assert raised.value.rows == [0, 2, 3]
    with pytest.raises(InfeasibleError) as raised:
        minimise_quadratic(np.eye(3), np.zeros(3), None, (a[[0, 1, 0]], np.arange(3.0)))
    assert raised.value.rows == [0, 2]


def test_null_space_has_exact_zeros_for_what_is_fixed():
    rows = np.array([[0.1, 0.3, 0, 0], [0.7, -0.2, 0, 0], [0.8, 0.1, 0, 0], [1, 1, 1e-9, 1e9]])
    basis = null_space(rows)
    np.testing.assert_allclose(basis, [[0], [0], [1], [-1e-18]], rtol=1e-14)
