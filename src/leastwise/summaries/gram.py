"""The hot loop: Zᵀ Z for one batch, where Z = √w ⊙ [1, X − origin, y − origin]."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows, aligned_zeros, padded
from leastwise.matrix import Batch
from leastwise.matrix.blocks import Codes, with_entries
from leastwise.matrix.doubledouble import Double, Numbers, split
from leastwise.running.stream import merge_all
from leastwise.summaries.census import Extent

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_KERNEL_ROWS = 2**17  # in one call, which Ctrl-C must wait for
_SPARSE_BLOCK_ROWS = 2**15
_RUN_ROWS = 2**10  # sparse columns are summed against dense ones in runs of this length


def gram(batch: Batch, origin: Floats, depth: int = 0) -> Numbers:
    """Zᵀ Z in float64, or for `depth` above 0 in double-double, as `rounding` says.

    The origin of a sparse column must be 0.
    """
    if depth and suits_kernel(batch):
        return merge_all(_precise_gram(rows, origin) for rows in _slices(batch))
    if depth:
        return merge_all(_sliced_gram(block, depth) for block in _exact_blocks(batch, origin))
    if batch.x.is_on_device:
        z = np.column_stack([np.ones_like(batch.y), batch.x.dense, batch.y]) - origin
        if batch.weights is not None:
            z *= np.sqrt(batch.weights)[:, None]
        return np.asarray(z.T @ z)
    return measured_gram(batch, origin)[0]


def suits_kernel(batch: Batch) -> bool:
    return not batch.x.is_on_device and len(batch.x.dense_at) <= tuning.KERNEL_COLUMNS


def measured_gram(batch: Batch, origin: Floats) -> tuple[Floats, Extent]:
    """For rows that are not on a GPU: the extent of the dense columns comes at no cost."""
    if not suits_kernel(batch):
        return merge_all(_wide_grams(batch, origin))
    sums, extent = grams_by_group(batch, origin)
    return sums[0], extent


def grams_by_group(
    batch: Batch, origin: Floats, groups: Ints | None = None, count: int = 1
) -> tuple[Floats, Extent]:
    """For a batch that `suits_kernel`: Zᵀ Z of each of a few groups, given each row's group."""
    at, block = _dense_places(batch), batch.x.block

    def of(run: slice) -> tuple[Floats, Extent]:
        rows, own = batch[run], None if groups is None else groups[run]
        cells = Rows(rows.x.dense, rows.y, rows.weights)
        dense, side, sparse, ends = calls.cross_products(
            cells, origin[at], rows.x.entries, own, count
        )
        return dense if block is None else _together(at, dense, side, side, sparse), Extent(*ends)

    is_exact = block is None or _are_counts(batch)
    return merge_all(
        map(of, tuning.runs(len(batch), _KERNEL_ROWS if is_exact else _block_rows(batch)))
    )


def _wide_grams(batch: Batch, origin: Floats) -> Iterator[tuple[Floats, Extent]]:
    """By BLAS, for one block of rows after another."""
    at, length = _dense_places(batch), min(_block_rows(batch), max(len(batch), 1))
    buffer = aligned_zeros(length, padded(len(at)))
    for rows in batch.cut(length):
        z, ends = calls.packed(Rows(rows.x.dense, rows.y, rows.weights), origin[at], buffer)
        if (sparse := rows.x.sparse) is None:
            yield np.roll(z.T @ z, 1, axis=(0, 1)), Extent(*ends)
            continue
        weighted = with_entries(sparse, sparse.data * _per_entry(sparse, z[:, -1]))
        block = _Rounded(z, np.roll(at, -1), weighted)
        yield block.cross(block), Extent(*ends)


def _precise_gram(batch: Batch, origin: Floats) -> Double:
    x, at, remainders, lows = batch.x, _dense_places(batch), None, None
    if x.low is not None:
        remainders = Rows(x.low.dense)
        if x.low.block is not None and not isinstance(x.block, Codes):  # dummies are exact
            lows = x.low.sparse.data
    rows = Rows(x.dense, batch.y, batch.weights)
    dense, side, sparse = calls.precise_products(rows, origin[at], remainders, x.entries, lows)
    return Double(*(dense if x.block is None else _together(at, dense, side, side, sparse)))


def rounding(depth: int) -> float:
    """A bound u on the error of `gram`: entry i, j is within u ‖zᵢ‖ ‖zⱼ‖ of the truth.

    Float64 sums run a few hundred terms before they are pooled, and are typically far better
    than this. Each exact slice gains 18 bits or more.
    """
    return 2.0 ** -(46 + 18 * depth)


def column_rounding(batch: Batch, depth: int) -> Floats:
    """u for each column of Z, so that entry i, j is within √(uᵢ uⱼ) ‖zᵢ‖ ‖zⱼ‖ of the truth.

    A sparse column's entries are added one by one, and the errors of m equal terms pile up to
    about m/6 units in the last place. Plain counts are exact, and a rare level has few terms.
    """
    bounds = np.full(batch.x.width + 2, rounding(depth))
    if batch.x.block and len(batch):
        entries = batch.x.block.counts()
        are_counts = not depth and _are_counts(batch)
        rows = _RUN_ROWS if are_counts else _block_rows(batch)
        terms = np.minimum(entries, rows) if len(batch) < 2 * rows else entries * rows / len(batch)
        scales = np.maximum(terms / 600, 1 / 16 if are_counts else 1 / 4)
        scales[batch.x.dense_at] = 1.0
        bounds[1:-1] *= scales
    return bounds


def _are_counts(batch: Batch) -> bool:
    """Whether the sparse columns' products with each other are exact in any order."""
    if batch.weights is not None or isinstance(batch.x.block, Codes):
        return batch.weights is None
    values = batch.x.sparse.data
    return all(np.isin(some, (0.0, 1.0)).all() for some in (values[:_RUN_ROWS], values))


@dataclass(frozen=True)
class _Rounded:
    """Rows of Z: the columns `at` are dense, and those of X that are not lie in `sparse`."""

    dense: Floats
    at: Ints
    sparse: csr_array

    def cross(self, other: _Rounded) -> Floats:
        if self.sparse is None:
            return self.dense.T @ other.dense
        corner = _in_runs(self.dense, other.dense)
        side = _sparse_by_dense(self.sparse, other.dense)
        top = side if other is self else _sparse_by_dense(other.sparse, self.dense)
        return _together(self.at, corner, side, top, (self.sparse.T @ other.sparse).toarray())


def _in_runs(left: Floats, right: Floats) -> Floats:
    """A block with sparse columns is long, and BLAS may add a narrow one's rows one by one."""
    count = len(left) // _RUN_ROWS
    whole = count * _RUN_ROWS
    first, second = (z[:whole].reshape(count, _RUN_ROWS, z.shape[1]) for z in (left, right))
    sums = left[whole:].T @ right[whole:]
    # For equal factors NumPy calls BLAS's symmetric product, which is slow on few columns.
    for part in slice(1), slice(1, None):
        sums[:, part] += (first.transpose(0, 2, 1) @ second[:, :, part]).sum(axis=0)
    return np.asarray(sums)


def _together(at: Ints, corner: Floats, side: Floats, top: Floats, table: Floats) -> Floats:
    """One table, from the products dense × dense, sparse × dense, the reverse, sparse × sparse."""
    *groups, width, _ = table.shape
    sums = np.zeros((*groups, width + 2, width + 2))
    sums[..., 1:-1, 1:-1] = table
    sums[..., 1:-1, at] += side
    sums[..., at, 1:-1] += top.mT
    sums[..., at[:, None], at] = corner
    return sums


def _sparse_by_dense(sparse: csr_array, dense: Floats) -> Floats:
    """Sᵀ D. Each run of rows sums into columns of its own, which keeps the running sums short."""
    rows, width = sparse.shape
    bounds = np.append(sparse.indptr[:-1:_RUN_ROWS], sparse.nnz)
    runs = len(bounds) - 1
    offsets = np.repeat(width * np.arange(runs, dtype=sparse.indices.dtype), np.diff(bounds))
    spread = type(sparse)(
        (sparse.data, sparse.indices + offsets, sparse.indptr), (rows, runs * width)
    ).T
    if dense.flags.c_contiguous:
        return np.array((spread @ dense).reshape(runs, width, dense.shape[1]).sum(axis=0))
    # SciPy would first copy it row by row, which takes longer than all the products.
    return np.array([(spread @ column).reshape(runs, width).sum(axis=0) for column in dense.T]).T


def _block_rows(batch: Batch) -> int:
    """Few enough to fit the cache, yet many beside the table that each block fills."""
    width = batch.x.width + 2
    if batch.x.block is None:
        return min(tuning.block_rows(width, max(8 * width, 1024)), 4096)
    return max(_SPARSE_BLOCK_ROWS, width**2 // 16)


def _slices(batch: Batch) -> Iterator[Batch]:
    return batch.cut(_block_rows(batch))


@dataclass(frozen=True)
class _Exact:
    """Rows of Z in double-double; `entries` are those of the sparse `pattern`."""

    dense: Double
    at: Ints
    pattern: csr_array
    entries: Double

    def rounded(self) -> _Rounded:
        return self._block(self.dense.high, self.entries.high)

    def split(self) -> tuple[_Rounded, _Exact]:
        columns = np.arange(0) if self.pattern is None else self.pattern.indices
        norms = np.sqrt(np.bincount(columns, self.entries.high**2))
        head, tail = split(self.dense)
        entries_head, entries_tail = split(self.entries, norms[columns])
        rest = _Exact(tail, self.at, self.pattern, entries_tail)
        return self._block(head, entries_head), rest

    def _block(self, dense: Floats, entries: Floats) -> _Rounded:
        sparse = None if self.pattern is None else with_entries(self.pattern, entries)
        return _Rounded(dense, self.at, sparse)


def _exact_blocks(batch: Batch, origin: Floats) -> Iterator[_Exact]:
    at = _dense_places(batch)
    for rows in _slices(batch):
        x, low = rows.x, rows.x.low
        dense = Double(np.column_stack([np.ones(len(rows)), x.dense, rows.y]))
        entries = Double(np.zeros(0) if x.block is None else x.sparse.data)
        if low is not None:
            dense.low[:, 1:-1] = low.dense
            if low.sparse is not None:
                entries = Double(entries.high, low.sparse.data)
        dense -= origin[at]
        if rows.weights is not None:
            roots = _precise_roots(rows.weights)
            dense *= roots[:, None]
            if x.block:
                entries *= Double(_per_entry(x.sparse, roots.high), _per_entry(x.sparse, roots.low))
        yield _Exact(dense, at, x.sparse, entries)


def _precise_roots(weights: Floats) -> Double:
    """By Newton's step r + (w − r²) / 2r. A weight's last bit matters to slopes that are near 0."""
    roots = np.sqrt(weights)
    lack = (Double(weights) - Double(roots) * roots).high
    return Double(roots, lack / np.maximum(2 * roots, np.finfo(float).tiny))


def _sliced_gram(block: _Exact, depth: int) -> Double:
    """With Z = H + T, Zᵀ Z = Hᵀ H + Hᵀ T + Tᵀ H + Tᵀ T.

    Products of heads are exact. T is some 2⁻²⁰ of Z, so Hᵀ T needs one slice fewer and Tᵀ T two.
    """
    heads, tails = [], [block]
    for _ in range(depth):
        head, tail = tails[-1].split()
        heads.append(head)
        tails.append(tail)
    levels = (depth + 1) // 2
    rest = tails[levels].rounded()
    squares, crosses = Double(rest.cross(rest)), Double(0.0)
    for level, head in enumerate(heads[:levels]):
        squares += head.cross(head)
        for other in (*heads[level + 1 : depth - level], tails[depth - level].rounded()):
            crosses += head.cross(other)
    return squares + (crosses + crosses.T)


def _dense_places(batch: Batch) -> Ints:
    return np.concatenate([[0], batch.x.dense_at + 1, [batch.x.width + 1]])


def _per_entry(sparse: csr_array, per_row: Floats) -> Floats:
    return np.repeat(per_row, np.diff(sparse.indptr))
