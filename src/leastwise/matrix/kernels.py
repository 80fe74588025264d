"""Compiled moves of dense rows, and products with a block of codes."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.running.jit import kernel
from leastwise.running.simd import LINE, address, prefetch

_AHEAD = 6  # rows


@kernel
def reorder_rows(table: Floats, order: Ints) -> None:
    """table ← table[order]. Reading in turn and writing to a few folds misses the cache least."""
    places, scratch = np.empty(len(order), dtype=np.uint32), np.empty(len(order))
    for place, row in enumerate(order):
        places[row] = place
    for j in range(table.shape[1]):
        for row in range(len(order)):
            scratch[places[row]] = table[row, j]
        for row in range(len(order)):
            table[row, j] = scratch[row]


@kernel
def look_up(codes: Ints, table: Floats) -> Floats:
    sums = np.zeros(len(codes))
    for i in range(len(codes)):
        for k in range(codes.shape[1]):
            sums[i] += table[np.uint32(codes[i, k])]
    return sums


@kernel
def sum_by_code(codes: Ints, values: Floats, size: int) -> Floats:
    sums = np.zeros(size)
    for i in range(len(codes)):
        for k in range(codes.shape[1]):
            sums[np.uint32(codes[i, k])] += values[i]
    return sums


@kernel
def gather(dense: Floats, rows: Ints, out: Floats) -> None:
    """out ← dense[rows]. NumPy would wait for each row to come from memory in its turn."""
    width = dense.shape[1]
    for r, i in enumerate(rows):
        coming = address(dense, rows[min(r + _AHEAD, len(rows) - 1)] * width)
        for j in range(0, 8 * width + LINE - 8, LINE):
            prefetch(coming + j)
        for j in range(width):
            out[r, np.uint64(j)] = dense[i, np.uint64(j)]
