"""Compiled sums for each of many groups of rows."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.running.jit import kernel


@kernel
def products_by_code(
    codes: Ints, columns: Floats, y: Floats, weights: Floats, size: int
) -> tuple[Floats, Floats]:
    """Σ w z zᵀ for each code, where z is [1, x, y] less the code's first row; and those rows.

    Rows are put in order of code first, which turns scattered additions into runs.
    """
    width, starts = len(columns) + 2, np.zeros(size + 1, dtype=np.int64)
    for code in codes:
        starts[code + 1] += 1
    starts = np.cumsum(starts)
    places, ends = np.empty(len(codes), dtype=np.uint32), starts[:-1].copy()
    for row, code in enumerate(codes):
        places[row] = ends[code]
        ends[code] += 1
    table = np.empty((width, len(codes)))  # the weights stand in the constant's row
    for j in range(width):
        source = weights if j == 0 else y if j == width - 1 else columns[j - 1]
        for row in range(len(codes)):
            table[j, places[row]] = source[row]
    sums, origin = np.zeros((width, width, size)), np.zeros((width, size))
    for code in range(size):
        rows = range(np.uint32(starts[code]), np.uint32(starts[code + 1]))
        for i in range(1, width if len(rows) else 0):
            origin[i, code] = table[i, starts[code]]
            for row in rows:
                table[i, row] -= origin[i, code]
    for i in range(width):
        weighted = table[0] * table[i] if i else table[0]
        for j in range(i + 1):
            products = weighted * table[j] if j else weighted
            for code in range(size):
                total = 0.0
                for row in range(np.uint32(starts[code]), np.uint32(starts[code + 1])):
                    total += products[row]
                sums[i, j, code] = sums[j, i, code] = total
    return sums, origin


@kernel
def ends_by_code(codes: Ints, values: Floats, size: int) -> Floats:
    """For each code: the least value, and minus the greatest."""
    ends = np.full((size, 2), np.inf)
    for row in range(len(codes)):
        code = np.uint32(codes[row])
        ends[code, 0] = min(ends[code, 0], values[row])
        ends[code, 1] = min(ends[code, 1], -values[row])
    return ends
