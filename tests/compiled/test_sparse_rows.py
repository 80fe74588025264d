"""Rows of splines: making them, and the sums that take their runs of four as vectors."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from leastwise.compiled import calls
from leastwise.compiled.arguments import Entries, Rows


def spline_rows(rng, rows, runs, singles):
    """As entries, and as a dense table. All are small whole numbers, so sums are exact."""
    lengths = [4] * runs + [1] * singles
    firsts = [rng.integers(0, 3, rows) for _ in lengths]
    parts = [(firsts[k], 7 * k + j) for k, length in enumerate(lengths) for j in range(length)]
    values = rng.integers(-2, 3, (len(parts), rows)).astype(float)
    dense = np.zeros((rows, 7 * len(lengths)))
    for (first, shift), own in zip(parts, values, strict=True):
        dense[np.arange(rows), first + shift] = own
    columns, cells = calls.interleave_entries(*zip(*parts, strict=True), values, rows)
    starts = np.arange(rows + 1) * len(parts)
    return Entries.of_csr(starts, columns.ravel(), cells.ravel(), dense.shape[1]), dense


@pytest.mark.parametrize("rows", [0, 1, 131])
@pytest.mark.parametrize(("runs", "singles"), [(0, 3), (1, 0), (3, 0), (2, 2)])
def test_sums_over_runs_and_single_entries(rng, rows, runs, singles):
    entries, dense = spline_rows(rng, rows, runs, singles)
    x, weights = rng.integers(-3, 4, (rows, 6)).astype(float), rng.integers(1, 3, rows) ** 2.0
    found = calls.cross_products(Rows(x[:, :-1], x[:, -1], weights), np.zeros(7), entries)
    assert_array_equal(found.sparse[0], dense.T * weights @ dense)
    assert_array_equal(found.side[0], dense.T * weights @ np.c_[np.ones(rows), x])
    half = rng.integers(-3, 4, (dense.shape[1],) * 2).astype(float)
    forms = calls.entries_quadratic(entries, half + half.T)
    assert_array_equal(forms, 2 * (dense @ half * dense).sum(axis=1))
    assert_array_equal(calls.count_entries(entries), np.count_nonzero(dense, axis=0))


def test_a_constant_serves_every_row():
    columns, values = calls.interleave_entries([2, np.arange(3)], [0, 5], [np.ones(3), 0.5], 3)
    assert columns.tolist() == [[2, 5], [2, 6], [2, 7]]
    assert values.tolist() == [[1.0, 0.5]] * 3
    with pytest.raises(ValueError, match="broadcast"):
        calls.interleave_entries([np.arange(2)], [0], [np.ones(3)], 3)


def test_rows_are_added_from_another_origin(rng):
    table, sums = rng.integers(-9, 9, (2, 6, 3)).astype(float)
    places, step, expected = np.array([5, 0, 2]), np.array([0.0, 2.0, -0.5]), sums.copy()
    expected[places] += table[:3] + table[:3, :1] * step
    calls.add_rows(table[:3], step, places, sums)
    assert_array_equal(sums, expected)
    with pytest.raises(IndexError):
        calls.add_rows(table[:3], step, places + 1, sums)
