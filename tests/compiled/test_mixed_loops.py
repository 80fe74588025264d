"""The loops of random effects and smooths: the sparse factor, sparse rows, splines and levels."""

import pickle

import numpy as np
import pytest
from compiled.layouts import LAYOUTS, SHAPES, sparse_columns, whole_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

from leastwise.compiled import calls
from leastwise.compiled.arguments import Entries, Rows, aligned_zeros


def compressed(table):
    return np.append(0, np.count_nonzero(table, axis=1).cumsum()), np.nonzero(table)[1]


def entries_of(table):
    return Entries.of_csr(*compressed(table), table[table != 0], table.shape[1])


def definite(rng, size, share):
    upper = np.triu(rng.normal(size=(size, size)) * (rng.random((size, size)) < share), 1)
    return upper + upper.T + np.diag(1 + np.abs(upper + upper.T).sum(axis=1))


# The size, the share of entries that are not 0, and the fewest rows that stay sparse.
PATTERNS = [(0, 0, 0), (1, 0, 0), (1, 0, 1), (9, 1, 0), (9, 1, 9), (60, 0, 0), (60, 0.03, 0)]
PATTERNS += [(60, 0.03, 60), (60, 0.1, 25), (150, 0.015, 10)]


@pytest.mark.parametrize(("size", "share", "fewest"), PATTERNS)
def test_the_sparse_factor_is_the_dense_one(rng, size, share, fewest):
    matrix = definite(rng, size, share)
    pattern = calls.fill_pattern(*compressed(np.triu(matrix)), fewest, size**2 + 1)
    pattern, head = pickle.loads(pickle.dumps(pattern)), pattern.head
    assert fewest <= head <= size
    rows, columns = np.triu_indices(size)
    places = calls.find_entries(pattern, rows, columns)
    assert_array_equal(calls.find_entries(pattern, columns, rows), places)
    upper = np.linalg.cholesky(matrix).T
    assert_array_equal(places >= 0, (upper[rows, columns] != 0) | (rows >= head))

    rows, columns, places = (one[places >= 0] for one in (rows, columns, places))
    values = np.zeros(pattern.cells)
    values[places] = matrix[rows, columns]
    calls.eliminate_head(pattern, values)
    schur = upper[head:, head:].T @ upper[head:, head:]
    expected = upper / upper.diagonal()[:, None]
    np.fill_diagonal(expected, upper.diagonal() ** 2)
    expected[head:, head:] = schur
    assert_allclose(values[places], expected[rows, columns], atol=1e-13)

    for width in 0, 1, 11:
        right = rng.normal(size=(size, width))
        table = right.copy()
        calls.solve_head(pattern, values, table, is_forward=True)
        table[head:] = np.linalg.solve(schur, table[head:])
        calls.solve_head(pattern, values, table, is_forward=False)
        assert_allclose(matrix @ table, right, atol=1e-13)

    inverse = calls.invert_head(pattern, values, np.linalg.inv(schur))
    assert_allclose(inverse[places], np.linalg.inv(matrix)[rows, columns], atol=1e-14)


def test_a_factor_with_no_room_has_no_pattern():
    arrow = np.eye(20)
    arrow[0] = 1.0  # which fills every later row
    for room in 0, 19, 209:
        assert calls.fill_pattern(*compressed(arrow), 20, room) is None
    assert calls.fill_pattern(*compressed(arrow), 20, 210).cells == 210


def runs_of_four(rng, rows, width=23):
    """Rows with runs of every length, before and after single entries."""
    is_used = rng.random((rows, width)) < 0.1
    for row, start, length in zip(is_used, *rng.integers(0, width, (2, rows)), strict=True):
        row[start : start + length] = True
    is_used[::3, :4] = True
    is_used[::7] = False
    return is_used * rng.choice([-3.0, -1.0, 2.0, 5.0], (rows, width))


@pytest.mark.parametrize("rows", [0, 1, 9, 300])
def test_rows_with_runs_of_four(rng, rows):
    table, (x, y, weights, origin) = runs_of_four(rng, rows), whole_rows(rng, rows, 2)
    found = calls.cross_products(Rows(x, y, weights), origin, entries_of(table))
    z, weighted = np.column_stack([np.ones(rows), x, y]) - origin, table.T * weights
    assert_array_equal(found.sparse, [weighted @ table])
    assert_array_equal(found.side, [weighted @ z])

    half = rng.integers(-9, 9, (23, 23)) * 1.0
    forms = calls.entries_quadratic(entries_of(table), half + half.T)
    assert_array_equal(forms, 2 * (table @ half * table).sum(axis=1))


@pytest.mark.parametrize(
    "run", [slice(None), slice(0, 0), slice(0, 1), slice(7, 31), slice(39, 99)]
)
@pytest.mark.parametrize("share", [0, 1])
def test_sparse_rows_times_a_table(rng, run, share):
    table, count = runs_of_four(rng, 40) * share, calls.TABLE_COLUMNS
    right, left, products = (aligned_zeros(rows, count) for rows in (23, 40, 40))
    right[:], left[:] = rng.integers(-9, 9, right.shape), rng.integers(-9, 9, left.shape)
    products[:] = np.nan
    expected = products.copy()
    expected[run] = table[run] @ right
    calls.entries_matmul(entries_of(table), run, right, products)
    assert_array_equal(products, expected)
    assert_array_equal(
        calls.entries_rmatmul(entries_of(table), run, left), table[run].T @ left[run]
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", [None, "codes", "csr"])
def test_products_by_level(rng, layout, kind):
    for (rows, width), count in zip(SHAPES, [1, 2, 3] * 4, strict=False):
        x, y, weights, origin = whole_rows(rng, rows, width)
        entries, table = sparse_columns(rng, rows, kind) if kind else (None, np.zeros((rows, 0)))
        z, codes = rng.integers(-4, 5, (count, rows)) * 1.0, rng.integers(0, 5, rows)
        z[0] = 1.0
        own = np.column_stack([np.ones(rows), table, x - origin[1:-1], y - origin[-1]])
        at, sums = np.arange(1 + table.shape[1], own.shape[1]), np.ones((count, 5, own.shape[1]))
        cells = Rows(LAYOUTS[layout](x), y, weights)
        calls.products_by_level(cells, entries, origin[1:], at, z, codes, sums)
        expected = np.einsum("jn,nl,nc->jlc", z * weights, np.eye(5)[codes], own, optimize=True)
        assert_array_equal(sums, 1 + expected)


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 5])
@pytest.mark.parametrize("inner", [[], [0.5], [0.1, 0.2, 0.2, 0.7, 0.9]])
def test_b_splines_inside_at_and_beyond_the_knots(rng, degree, inner):
    knots = np.pad(np.r_[0.0, inner, 1.0], degree, mode="edge")
    x = np.r_[rng.random(37), knots, -0.5, 1.5]
    starts, values = calls.b_splines(x, knots, degree)
    table = np.zeros((len(x), len(knots) - degree - 1))
    table[np.arange(len(x)), starts + np.arange(degree + 1)[:, None]] = values
    assert_allclose(table, BSpline(knots, np.eye(table.shape[1]), degree)(x), 1e-12, 1e-13)


def test_b_splines_of_gaps_stay_within_the_columns():
    knots = np.pad([0.0, 1.0, 2.0], 3, mode="edge")
    assert calls.b_splines(np.array([np.nan, -np.inf, np.inf]), knots, 3)[0].tolist() == [0, 0, 1]
    assert calls.b_splines(np.zeros(0), knots, 3)[1].shape == (4, 0)


def by_level(codes=(0, 1, 1), at=(1, 2), z=(1, 3), entries=None):
    rows, sums = Rows(np.ones((3, 1)), np.ones(3)), np.zeros((1, 2, 3))
    calls.products_by_level(
        rows, entries, np.zeros(2), np.array(at), np.ones(z), np.array(codes), sums
    )


def pattern_of(starts=(0, 2, 3), columns=(0, 1, 1)):
    return calls.fill_pattern(np.array(starts), np.array(columns), 1, 9)


def table_of(rows):
    return aligned_zeros(rows, calls.TABLE_COLUMNS)


SPARSE, CODES = entries_of(np.ones((2, 3))), Entries.of_codes(np.array([[0], [3], [1]]), 3)
REFUSED = {
    "a level too large": lambda: by_level(codes=(0, 1, 2)),
    "a negative level": lambda: by_level(codes=(0, -1, 1)),
    "too few levels": lambda: by_level(codes=(0, 1)),
    "a place too far": lambda: by_level(at=(1, 3)),
    "too few places": lambda: by_level(at=(1,)),
    "a short z": lambda: by_level(z=(1, 2)),
    "a sparse column with no place": lambda: by_level(entries=CODES),
    "an empty row": lambda: pattern_of(starts=(0, 3, 3)),
    "no diagonal": lambda: pattern_of(columns=(1, 1, 1)),
    "a repeated column": lambda: pattern_of(columns=(0, 0, 1)),
    "a column too far": lambda: pattern_of(columns=(0, 2, 1)),
    "starts past the columns": lambda: pattern_of(starts=(0, 2, 4)),
    "an entry outside": lambda: calls.find_entries(pattern_of(), np.array([0]), np.array([2])),
    "too few values": lambda: calls.eliminate_head(pattern_of(), np.ones(2)),
    "too few to invert": lambda: calls.invert_head(pattern_of(), np.ones(2), np.ones((1, 1))),
    "a short table": lambda: calls.solve_head(pattern_of(), np.ones(3), np.ones((1, 2)), True),
    "a table by column": lambda: calls.solve_head(pattern_of(), np.ones(3), np.eye(2).T, True),
    "a short factor": lambda: calls.entries_matmul(SPARSE, slice(2), table_of(2), table_of(2)),
    "short products": lambda: calls.entries_matmul(SPARSE, slice(2), table_of(3), table_of(1)),
    "a narrow table": lambda: calls.entries_rmatmul(SPARSE, slice(2), np.ones((2, 4))),
    "codes for values": lambda: calls.entries_quadratic(CODES, np.eye(3)),
    "a small form": lambda: calls.entries_quadratic(SPARSE, np.eye(2)),
    "a degree too high": lambda: calls.b_splines(np.ones(1), np.arange(200.0), 51),
    "a negative degree": lambda: calls.b_splines(np.ones(1), np.arange(9.0), -1),
    "too few knots": lambda: calls.b_splines(np.ones(1), np.arange(7.0), 3),
    "knots all alike": lambda: calls.b_splines(np.ones(1), np.ones(9), 3),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_what_would_leave_the_arrays_is_refused(fault):
    by_level()
    assert pattern_of().cells == 3
    with pytest.raises((ValueError, IndexError)):
        REFUSED[fault]()
