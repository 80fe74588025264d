from fractions import Fraction

import numpy as np
import pytest
from compiled.layouts import LAYOUTS, SHAPES, sparse_columns, whole_rows
from numpy.testing import assert_allclose, assert_array_equal

from leastwise.compiled import calls
from leastwise.compiled.arguments import Entries, Rows, aligned_zeros, padded

each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def z_of(x, y, weights, origin):
    z = np.column_stack([np.ones(len(y)), x, y]) - origin
    return z if weights is None else z * np.sqrt(weights)[:, None]


def ends_of(x):
    return [x.min(axis=0, initial=np.inf), x.max(axis=0, initial=-np.inf)]


def cases(rng):
    for shape in SHAPES:
        x, y, weights, origin = whole_rows(rng, *shape)
        yield from ((x, y, None, origin), (x, y, weights, origin))


@each_layout
def test_dense_sums(rng, layout):
    for x, y, weights, origin in cases(rng):
        rows, z = Rows(LAYOUTS[layout](x), y, weights), z_of(x, y, weights, origin)
        products = calls.cross_products(rows, origin)
        assert_array_equal(products.dense, [z.T @ z])
        assert_array_equal(products.ends, ends_of(x))
        assert_array_equal(calls.precise_products(rows, origin)[0], [z.T @ z, 0 * z.T @ z])

        packed, ends = calls.packed(rows, origin, aligned_zeros(len(y) + 1, padded(len(origin))))
        assert_array_equal(np.roll(packed, 1, axis=1), z)
        assert_array_equal(ends, ends_of(x))

        sums, ends = calls.column_sums(rows, origin[1:-1])
        assert_array_equal(sums, [z[:, 0] @ z[:, 1:-1], (z[:, 1:-1] ** 2).sum(axis=0)])
        assert_array_equal(ends, ends_of(x))


@pytest.mark.parametrize("kind", ["codes", "csr"])
@pytest.mark.parametrize("count", [1, 3])
def test_sums_with_sparse_columns_and_by_group(rng, kind, count):
    for x, y, weights, origin in [*cases(rng), whole_rows(rng, 4_000, 2)]:
        entries, table = sparse_columns(rng, len(y), kind)
        groups, z = rng.integers(0, count, len(y)), z_of(x, y, weights, origin)
        found = calls.cross_products(
            Rows(x, y, weights), origin, entries, groups if count > 1 else None, count
        )
        for group in range(count):
            own, sparse = z[groups == group], (table * z[:, :1])[groups == group]
            assert_array_equal(found.dense[group], own.T @ own)
            assert_array_equal(found.side[group], sparse.T @ own)
            assert_array_equal(found.sparse[group], sparse.T @ sparse)


@each_layout
def test_sums_of_many_small_groups(rng, layout):
    for x, y, weights, _ in cases(rng):
        rows, groups = Rows(LAYOUTS[layout](x), y, weights), rng.integers(0, 12, len(y))
        sums, origins = calls.products_by_group(rows, groups, 13)
        ends = calls.extent_by_group(rows, groups, 13)
        for group in range(13):
            own = groups == group
            origin = np.r_[0.0, x[own][0], y[own][0]] if own.any() else np.zeros(len(origins))
            z = z_of(x, y, weights, origin)[own]
            assert_array_equal(origins[:, group], origin)
            assert_array_equal(sums[..., group], z.T @ z)
            assert_array_equal(ends[..., group] * [[1], [-1]], ends_of(x[own]))


@pytest.mark.parametrize("layout", ["by row", "by column"])
def test_a_nan_spoils_the_sums_of_its_own_column_alone(rng, layout):
    x, y, _, origin = whole_rows(rng, 200, 11)
    x[150, 4] = np.nan
    found = calls.cross_products(Rows(LAYOUTS[layout](x), y), origin)
    assert_array_equal(np.isnan(found.dense[0].diagonal()), np.arange(13) == 5)
    assert_array_equal(found.ends, [np.nanmin(x, axis=0), np.nanmax(x, axis=0)])


def exact(halves):
    return sum(np.vectorize(Fraction, otypes=[object])(half) for half in halves)


def assert_close_to_exact(halves, truth, bound):
    assert (np.abs(exact(halves) - truth).astype(float) <= bound).all()


def test_precise_products_have_thirty_digits(rng):
    x, y, weights = rng.normal(5, 1, (150, 9)), rng.normal(size=150), rng.random(150)
    low, origin = x * rng.normal(size=x.shape) * 2.0**-54, np.r_[0.0, rng.normal(size=10)]
    z = exact([np.c_[np.ones(150), x, y], np.pad(low, [(0, 0), (1, 1)])]) - exact([origin])
    truth = z.T @ (z * exact([weights])[:, None])
    norms = np.sqrt(truth.diagonal().astype(float))
    found = calls.precise_products(Rows(x, y, weights), origin, Rows(low))[0]
    assert_close_to_exact(found, truth, 2.0**-100 * np.outer(norms, norms))


@pytest.mark.parametrize("are_codes", [False, True])
def test_precise_products_of_entries_have_thirty_digits(rng, are_codes):
    rows = 1100  # past the end of a run
    x, y, weights = rng.normal(5, 1, (rows, 1)), rng.normal(size=rows), rng.random(rows)
    codes, origin = np.c_[rng.integers(0, 3, rows), 3 * rng.integers(0, 2, rows)], np.r_[0.0, 5, 1]
    high = (codes[..., None] == [1, 2, 3]).sum(axis=1).astype(float)
    entries, low, lows = Entries.of_codes(codes, 3), 0 * high, None
    if not are_codes:
        high *= rng.normal(size=high.shape)
        low, at = high * rng.normal(size=high.shape) * 2.0**-54, np.nonzero(high)
        starts = np.searchsorted(at[0], np.arange(rows + 1))
        entries, lows = Entries.of_csr(starts, at[1], high[at], 3), low[at]
    z = np.c_[exact([np.c_[np.ones(rows), x, y]]) - exact([origin]), exact([high, low])]
    truth = z.T @ (z * exact([weights])[:, None])
    norms = np.sqrt(truth.diagonal().astype(float))
    dense, side, pairs = calls.precise_products(Rows(x, y, weights), origin, None, entries, lows)
    found = np.block([[dense, side.mT], [side, pairs]])
    assert_close_to_exact(found, truth, 2.0**-100 * np.outer(norms, norms))


@pytest.mark.parametrize("width", [0, 1, 11])
def test_codes_times_a_table(rng, width):
    codes, table = rng.integers(0, 5, (40, 2)), rng.integers(-9, 9, (40, width))
    dummies = (codes[..., None] == np.arange(5)).sum(axis=1)
    assert_array_equal(calls.codes_rmatmul(Entries.of_codes(codes, 4), table), dummies.T @ table)


@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 0, 3), (1, 1, 1), (3, 7, 9), (2, 5, 35)])
def test_precise_matmul(rng, shape):
    left, right = rng.normal(size=(2, *shape[:2])), rng.normal(size=(2, *shape[1:]))
    for factor in left, right:
        factor[1] *= factor[0] * 2.0**-56
    bound = 2.0**-100 * np.abs(left[0]) @ np.abs(right[0])
    assert_close_to_exact(calls.precise_matmul(left, right), exact(left) @ exact(right), bound)


@pytest.mark.parametrize(("size", "first"), [(1, 0), (2, 0), (2, 1), (6, 0), (13, 1)])
def test_precise_elimination_whitens_all_columns_but_the_last(rng, size, first):
    z = rng.normal(size=(40, size))
    table, work = z.T @ z, np.zeros((2, size, 2 * size))
    table = np.triu(table) + np.triu(table, 1).T
    work[0] = np.hstack([table, np.eye(size)])
    calls.precise_elimination(work, first)
    inverse = exact(work[:, first:, size:])
    products = (inverse @ exact([table]) @ inverse.T)[:-1]
    assert np.abs(products - np.eye(size - first, dtype=int)[:-1]).max(initial=0) < 1e-29
    residuals = z[:, -1] - z[:, first:-1] @ np.linalg.lstsq(z[:, first:-1], z[:, -1])[0]
    assert_allclose(work[0, -1, size - 1], residuals @ residuals, rtol=1e-13)


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 67])
def test_the_ends_of_columns_pass_over_what_is_not_finite(rng, rows):
    table = rng.normal(size=(4, rows))
    table[1, ::2], table[2, ::3], table[2, 1::3], table[3] = np.nan, np.inf, -np.inf, np.nan
    finite = [column[np.isfinite(column)] for column in table]
    ends = [[one.min(initial=np.inf), one.max(initial=-np.inf)] for one in finite]
    assert_array_equal(calls.finite_ends(list(table)).T, ends)
    assert calls.finite_ends([]).shape == (2, 0)
