from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from leastwise import tuning
from leastwise.matrix import Batch, Matrix, Roles
from leastwise.matrix.blocks import Codes, Sparse
from leastwise.matrix.doubledouble import Double, as_float64
from leastwise.responses.numbers import SquaredErrors
from leastwise.summaries import CrossProducts, factorise
from leastwise.summaries.census import Extent
from leastwise.summaries.gram import measured_gram


def batch_of(rows, seed, is_weighted, is_mixed):
    """Small whole numbers and square weights, so that NumPy's own sums are exact."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-9, 10, (rows, 5)) + np.array([0.0, 1000, 0, 0, -77])
    matrix = Matrix.of(x)
    if is_mixed:
        matrix = Matrix(
            x[:, [1, 4]], np.array([1, 4]), Sparse(sparse.csr_array(x * [1, 0, 1, 1, 0]))
        )
    weights = rng.integers(1, 4, rows) ** 2.0 if is_weighted else None
    return Batch(matrix, rng.integers(50, 60, rows).astype(float), Roles(weights))


def plain_sums(batch):
    z = np.column_stack([np.ones(len(batch)), batch.x.to_numpy(), batch.y])
    return z.T @ (z if batch.weights is None else z * batch.weights[:, None])


def from_zero(products):
    return as_float64(products.with_origin(np.zeros_like(products.origin)).sums)


@settings(max_examples=80)
@given(st.integers(0, 60), st.integers(0, 60), st.booleans(), st.booleans(), st.integers(0, 3))
def test_two_merged_halves_equal_the_whole(rows, cut, is_weighted, is_mixed, depth):
    whole = batch_of(rows, cut, is_weighted, is_mixed)
    merged = CrossProducts.of(whole[:cut], depth) + CrossProducts.of(whole[cut:], depth)
    assert merged.rows == rows
    np.testing.assert_array_equal(from_zero(merged), plain_sums(whole))


def test_summaries_of_different_columns_merge_by_key():
    first, second = batch_of(9, 1, False, False), batch_of(7, 2, False, False)
    merged = CrossProducts.of(first, keys="abcde") + CrossProducts.of(second, keys="fedcb")
    x = np.zeros((16, 7))
    x[:9, :5], x[9:, 5:0:-1] = first.x.dense, second.x.dense
    expected = plain_sums(Batch(Matrix.of(x), np.r_[first.y, second.y]))
    np.testing.assert_array_equal(from_zero(merged.select("abcdefg")), expected)


def test_a_change_of_basis_equals_summing_the_changed_columns():
    batch = batch_of(30, 3, True, False)
    basis = np.triu(np.random.default_rng(0).integers(-3, 4, (6, 6))).astype(float)
    basis[0, 0] = 1
    changed = replace(batch, x=Matrix.of(basis[0, 1:] + batch.x.dense @ basis[1:, 1:]))
    for depth in (0, 3):
        products = CrossProducts.of(batch, depth).in_basis(basis)
        np.testing.assert_array_equal(from_zero(products), plain_sums(changed))


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_noise_bounds_the_rounding_even_when_errors_all_lean_one_way(depth, is_sparse):
    rows = 100_000
    x = np.column_stack([np.resize([0.0, 0.1, 0.1], rows), np.resize([0.7, 0.0], rows)])
    matrix = Matrix.of(sparse.csr_array(x) if is_sparse else x)
    batch = Batch(matrix, np.resize([0.3, 1.1, 0.9, 1.1, 0.3], rows), Roles(np.full(rows, 0.25)))
    products, truth = CrossProducts.of(batch, depth), CrossProducts.of(batch, 3)
    errors = np.abs(as_float64(truth.sums - products.sums))
    assert isinstance(truth.sums, Double)
    assert (errors <= np.outer(products.noise, products.noise)).all()


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("kernel_columns", [-1, 200])
def test_noise_bounds_the_rounding_of_precise_sparse_sums(monkeypatch, depth, kernel_columns):
    monkeypatch.setattr(tuning, "KERNEL_COLUMNS", kernel_columns)
    cycle = np.array([[1, 0, 0.7, 0.3], [1, 0.1, 0, 1.1], [1, 0.1, 0.7, 0.9]])
    z, exact = np.tile(cycle, (12_000, 1)), np.vectorize(Fraction)
    batch = Batch(Matrix.of(sparse.csr_array(z[:, 1:3])), z[:, 3], Roles(np.full(len(z), 0.3)))
    products = CrossProducts.of(batch, depth)
    centred = exact(cycle) - exact(products.origin)
    truth = centred.T @ centred * 12_000 * Fraction(0.3)
    errors = np.abs(exact(products.sums.halves).sum(axis=0) - truth).astype(float)
    assert (errors <= np.outer(products.noise, products.noise)).all()


@pytest.mark.parametrize("weight", [None, 0.3])
def test_noise_bounds_the_rounding_of_sums_by_level(weight):
    rows = 100_000
    codes = np.column_stack([np.resize([2, 0, 2, 3], rows), np.resize([4, 0, 5], rows)])
    x = Matrix(np.resize([0.0, 0.1, 0.1], (rows, 1)), np.arange(1), Codes(codes.astype("i4"), 5))
    roles = Roles(weight and np.full(rows, weight))
    batch = Batch(x, np.resize([0.3, 1.1, 0.9, 1.1, 0.3], rows), roles)
    products, truth = CrossProducts.of(batch), CrossProducts.of(batch, 3)
    errors = np.abs(as_float64(truth.sums - products.sums))
    assert (errors <= np.outer(products.noise, products.noise)).all()


@pytest.mark.parametrize("width", [1, 6, 7, 15, 30, 230])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "layout",
    [lambda x: x.copy(), lambda x: x.astype(np.float32), lambda x: x, lambda x: x[::-1, ::-1]],
)
def test_the_compiled_kernel_sums_and_measures_what_numpy_does(width, is_weighted, layout):
    rng = np.random.default_rng(width)
    among_gaps = np.full((4_500, width + 3), np.nan)
    among_gaps[:, 2:-1] = rng.integers(-99, 99, (4_500, width)) + np.arange(width)
    x, y = layout(among_gaps[:, 2:-1]), rng.integers(0, 9, 4_500).astype(float)
    weights = rng.integers(1, 4, 4_500) ** 2.0 if is_weighted else None
    origin = np.r_[0.0, rng.integers(-9, 9, width + 1)]
    sums, extent = measured_gram(Batch(Matrix.of(x), y, Roles(weights)), origin)
    centred = Batch(Matrix.of(x - origin[1:-1]), y - origin[-1], Roles(weights))
    np.testing.assert_array_equal(sums, plain_sums(centred))
    np.testing.assert_array_equal([extent.low, extent.high], [x.min(axis=0), x.max(axis=0)])


@pytest.mark.parametrize("rows", [0, 1, 70_001])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kernel_columns", [1, 200])
def test_sparse_columns_beside_dense_ones(monkeypatch, rows, is_weighted, kernel_columns):
    monkeypatch.setattr(tuning, "KERNEL_COLUMNS", kernel_columns)
    batch = batch_of(rows, 4, is_weighted, True)
    np.testing.assert_array_equal(from_zero(CrossProducts.of(batch)), plain_sums(batch))


@pytest.mark.parametrize("value", [np.nan, -np.inf, np.inf, 0.0])
@pytest.mark.parametrize("part", ["x", "y", "weights"])
def test_unchecked_rows_are_summed_only_if_they_prove_clean(part, value):
    parts = {"x": np.ones((2**19, 8)), "y": np.ones(2**19), "weights": np.ones(2**19)}
    parts[part][400_001] = value
    batch = Batch(Matrix.of(parts["x"]), parts["y"], Roles(parts["weights"]))
    is_clean = value == 0 and part != "weights"
    assert (CrossProducts.of_unchecked(batch, range(8)) is not None) == is_clean


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda x: x[::2, ::2]])
def test_extent(layout):
    x = np.random.default_rng(5).normal(size=(70_001, 3))
    x[60_000, 2] = np.nan
    x = layout(x)
    extent = Extent.of(x[:500]) + Extent.of(x[500:])
    np.testing.assert_array_equal([extent.low, extent.high], [x.min(axis=0), x.max(axis=0)])


@given(st.integers(0, 20))
def test_squared_errors_merge(cut):
    y, predictions = np.random.default_rng(cut).normal(1e6, 1, (2, 20))
    merged = SquaredErrors.of(y[:cut], predictions[:cut], np.ones(cut)) + SquaredErrors.of(
        y[cut:], predictions[cut:], np.ones(20 - cut)
    )
    mse = np.mean((y - predictions) ** 2)
    expected = {"mse": mse, "rmse": mse**0.5, "r_squared": 1 - mse / y.var()}
    assert merged.scores(has_constant=True) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("response", [None, 1])
def test_any_column_can_be_regressed_on_others(response, intercept):
    table = np.random.default_rng(0).normal(3, size=(40, 5))
    products = CrossProducts.of(Batch(Matrix.of(table[:, :4]), table[:, 4], Roles()))
    found = factorise(products.take(np.array([3, 0]), response), intercept)
    x = np.column_stack([np.full(40, float(intercept)), table[:, [3, 0]]])
    y = table[:, 4 if response is None else response]
    expected = np.linalg.lstsq(x, y)[0]
    assert found.coef == pytest.approx(expected)
    assert found.residual_squares == pytest.approx(np.sum((y - x @ expected) ** 2))
