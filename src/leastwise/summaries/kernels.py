"""Cross-products of large data, by compiled loops.

A few rows at a time go into a block that stays in the cache. They are measured, centred and
weighted on the way, and the next rows are fetched while these are multiplied. So the data are read
once, and the reading is hidden behind the arithmetic.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.matrix import Batch
from leastwise.matrix.blocks import Codes
from leastwise.running.jit import kernel, read_only
from leastwise.running.simd import (
    LANES,
    LINE,
    address,
    aligned,
    greater,
    lesser,
    load,
    prefetch,
    spread,
    store,
    whole_registers,
    zeros,
)
from leastwise.summaries.census import Extent

_ROWS = 64  # in a block
_TILE = 4  # columns that are multiplied at once by one or two registers of others
# Short running sums keep rounding errors from piling up.
_POOLED_ROWS = 16 * _ROWS

# The dense columns of X; y; and the roots of the weights, or nothing.
Rows = tuple[Floats, Floats, Floats]
Entries = tuple[Ints, Ints, Floats]  # sparse columns, in CSR's three arrays


def tiled_products(batch: Batch, origin: Floats) -> tuple[Floats, Floats, Floats, Extent]:
    """Dᵀ D, Sᵀ D and Sᵀ S, and the extent of the dense columns apart from any NaN.

    D = √w ⊙ ([1, dense columns, y] − origin), and S = √w ⊙ the sparse columns.
    """
    marks, rest = _marks(origin), batch.x.block
    width, padded, more = len(origin), marks.shape[1], rest.width + 1 if rest else 0
    # The first row of the block's sums, and of its table, takes whatever has the code 0.
    table, sums = np.zeros((more, more)), np.zeros((padded + more, padded))
    codes = rest.codes if isinstance(rest, Codes) else None
    entries = (rest.csr.indptr, rest.csr.indices, rest.csr.data) if rest and codes is None else None
    block, running = aligned(_ROWS, padded), aligned(*sums.shape)
    _sum_all(_rows(batch), codes, entries, table, marks, block, running, sums)
    if codes is not None:
        table += table.T
        np.fill_diagonal(table, sums[padded:, 0])
    lower = sums[:width, :width]
    corner = np.where(np.tri(width, dtype=np.bool_), lower, lower.T)
    return corner, sums[padded + 1 :, :width], table[1:, 1:], Extent(*marks[1:, 1 : width - 1])


def packed(batches: Iterable[Batch], origin: Floats) -> Iterator[tuple[Floats, Extent]]:
    """D itself, for BLAS to multiply, and the extent. Each D overwrites the one before."""
    block = None
    for batch in batches:
        marks, width = _marks(origin), len(origin)
        if block is None:
            block = np.empty((len(batch), marks.shape[1]))
        _pack_all(_rows(batch), marks, block)
        yield block[: len(batch), :width], Extent(*marks[1:, 1 : width - 1])


def column_sums(batch: Batch, origin: Floats) -> tuple[Floats, Floats, Extent]:
    """Σ w (x − origin) and Σ w (x − origin)² for each dense column, and the extent."""
    marks, inner = _marks(np.r_[0.0, origin, 0.0]), slice(1, len(origin) + 1)
    sums = np.zeros_like(marks)
    _measure_all(_rows(batch), marks, aligned(_ROWS, marks.shape[1]), sums)
    return sums[0, inner], sums[1, inner], Extent(*marks[1:, inner])


def _rows(batch: Batch) -> Rows:
    roots = np.zeros(0) if batch.weights is None else np.sqrt(batch.weights)
    return read_only(batch.x.dense), read_only(np.ascontiguousarray(batch.y)), roots


def _marks(origin: Floats) -> Floats:
    """The origin, and the least and the greatest values so far, padded to whole registers."""
    marks = np.zeros((3, whole_registers(len(origin))))
    marks[0, : len(origin)], marks[1], marks[2] = origin, np.inf, -np.inf
    return marks


@kernel
def _sum_all(
    rows: Rows,
    codes: Ints | None,
    entries: Entries | None,
    table: Floats,
    marks: Floats,
    block: Floats,
    running: Floats,
    sums: Floats,
) -> None:
    x, padded = rows[0], block.shape[1]
    down = x.strides[0] if _lies_by_row(x) else 0
    for start in range(0, len(x), _ROWS):
        stop = min(start + _ROWS, len(x))
        _pack(rows, start, marks, block[: stop - start])
        coming = address(x, 0) + stop * down
        _add_products(block[: stop - start], x.shape[1] + 2, running, coming, _ROWS * down)
        if entries is not None:
            _add_entries(entries, start, block[: stop - start], running[padded:], table)
        if codes is not None:
            _add_codes(codes[start:stop], block, running[padded:], table)
        if stop % _POOLED_ROWS == 0 or stop == len(x):
            for i in range(len(sums)):
                for j in range(padded):
                    sums[i, j] += running[i, j]
                    running[i, j] = 0.0


@kernel
def _measure_all(rows: Rows, marks: Floats, block: Floats, sums: Floats) -> None:
    x, padded, like = rows[0], block.shape[1], zeros(1)
    down = x.strides[0] if _lies_by_row(x) else 0
    step = 2 * _TILE if down * _ROWS > 2**14 else _ROWS
    for start in range(0, len(x), step):
        count = min(step, len(x) - start)
        _pack(rows, start, marks, block[:count])
        for j in range(0, padded, LANES):
            first = second = like
            for r in range(count):
                prefetch(address(x, 0) + (start + 2 * step + r) * down + j * x.itemsize)
                values = load(block, r * padded + j, like)
                first += values * spread(block[r, 0], like)
                second += values * values
            store(sums, j, load(sums, j, like) + first)
            store(sums, padded + j, load(sums, padded + j, like) + second)


@kernel
def _pack_all(rows: Rows, marks: Floats, block: Floats) -> None:
    x = rows[0]
    step = _TILE if _lies_by_row(x) else _ROWS  # few long rows stream better than many
    for start in range(0, len(x), step):
        _pack(rows, start, marks, block[start : min(start + step, len(x))])


@kernel
def _pack(rows: Rows, start: int, marks: Floats, block: Floats) -> None:
    """Fill the block with the rows of Z from `start`. Its padding gets whatever lies nearby."""
    x, y, roots = rows
    stop, last = start + len(block), x.shape[1] + 1
    # Whole registers reach into the rows before and after, so those must exist.
    if _lies_by_row(x) and start > 0 and stop + 2 * LANES < len(x):
        stride = x.strides[0] // x.itemsize
        _centre(x, start * stride - 1, stride, roots[start:stop], marks, block)
    else:
        _copy(x, start, block)
        _centre(block, 0, block.shape[1], roots[start:stop], marks, block)
    for r in range(len(block)):
        root = roots[start + r] if len(roots) else 1.0
        block[r, 0], block[r, last] = root, root * (y[start + r] - marks[0, last])


@kernel
def _lies_by_row(x: Floats) -> bool:
    down, across = x.strides
    return x.size > 0 and across == x.itemsize and down > 0 and down % across == 0


@kernel
def _copy(x: Floats, start: int, block: Floats) -> None:
    """Unsigned indices spare the test for a negative one."""
    rows, (down, across) = len(block), x.strides
    for j in range(x.shape[1]):
        for r in range(0, rows, LINE // 8):
            prefetch(address(x, 0) + (start + _ROWS + r) * down + j * across)
        for r in range(rows):
            block[np.uint64(r), np.uint64(j + 1)] = x[np.uint64(start + r), np.uint64(j)]


@kernel
def _centre(
    source: Floats, first: int, stride: int, roots: Floats, marks: Floats, block: Floats
) -> None:
    (rows, padded), like = block.shape, zeros(1)
    for j in range(0, padded, LANES):
        origin = load(marks, j, like)
        low, high = load(marks, padded + j, like), load(marks, 2 * padded + j, like)
        for r in range(rows):
            values = load(source, first + r * stride + j, like)
            low, high = lesser(low, values), greater(high, values)
            values = values - origin
            if len(roots):
                values = values * spread(roots[r], like)
            store(block, r * padded + j, values)
        store(marks, padded + j, low)
        store(marks, 2 * padded + j, high)


@kernel
def _add_products(block: Floats, width: int, sums: Floats, coming: int, size: int) -> None:
    """The lower triangle of Zᵀ Z. Meanwhile `size` bytes are fetched from the address `coming`."""
    tiles = max(width * width // (4 * _TILE * LANES), (width + _TILE - 1) // _TILE)
    step = min(size // (tiles * _ROWS) + 1, LINE)
    for j in range(0, width, 2 * LANES):
        for i in range(j, width, _TILE):
            if i + _TILE - j <= LANES:
                _add_tile(block, i, j, sums, zeros(1), coming, step)
            else:
                _add_tile(block, i, j, sums, zeros(2), coming, step)
            coming += step * _ROWS


@kernel
def _add_tile(
    block: Floats, i: int, j: int, sums: Floats, zero: Any, coming: int, step: int
) -> None:
    """Columns i to i + 3 times a vector of columns from j, with the sums kept in registers."""
    rows, padded = block.shape
    s0 = s1 = s2 = s3 = zero
    for r in range(rows):
        prefetch(coming + r * step)
        others = load(block, r * padded + j, zero)
        s0 += others * spread(block[r, np.uint64(i)], zero)
        s1 += others * spread(block[r, np.uint64(i + 1)], zero)
        s2 += others * spread(block[r, np.uint64(i + 2)], zero)
        s3 += others * spread(block[r, np.uint64(i + 3)], zero)
    for k, total in enumerate((s0, s1, s2, s3)):
        store(sums, (i + k) * padded + j, load(sums, (i + k) * padded + j, zero) + total)


@kernel
def _add_entries(entries: Entries, start: int, block: Floats, sums: Floats, table: Floats) -> None:
    starts, columns, values = entries
    for r in range(len(block)):
        root, first, last = block[r, 0], starts[start + r], starts[start + r + 1]
        for at in range(first, last):
            column, value = columns[at] + 1, values[at] * root
            _add_row(block, r, value, sums, column)
            for other in range(first, last):
                table[column, columns[other] + 1] += value * (values[other] * root)


@kernel
def _add_codes(codes: Ints, block: Floats, sums: Floats, table: Floats) -> None:
    """Each pair of categories is counted once, on one side of the table's diagonal."""
    for r in range(len(codes)):
        root = block[r, 0]
        for k in range(codes.shape[1]):
            _add_row(block, r, root, sums, codes[r, k])
            for other in range(k):
                table[np.uint32(codes[r, k]), np.uint32(codes[r, other])] += root * root


@kernel
def _add_row(block: Floats, r: int, value: float, sums: Floats, column: int) -> None:
    """An entry adds its row of the block to its column's sums."""
    padded, like = block.shape[1], zeros(1)
    for j in range(0, padded, LANES):
        product = load(block, r * padded + j, like) * spread(value, like)
        store(sums, column * padded + j, load(sums, column * padded + j, like) + product)
