"""Cutting batches to the size of the cache, and joining them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix.batch import Batch
from leastwise.matrix.matrix import Matrix

_BLOCK_CELLS = 2**18
_MOST_BLOCK_ROWS = 2**14


def blocks(batch: Batch, fewest_rows: int = 1) -> Iterator[Batch]:
    """Runs of dense rows that stay in the cache. Cutting sparse rows would copy them."""
    rows = max(min(_BLOCK_CELLS // (batch.x.width + 1), _MOST_BLOCK_ROWS), fewest_rows)
    if batch.x.sparse is not None or batch.x.is_on_device or len(batch) <= rows:
        yield batch
    else:
        yield from (batch[start : start + rows] for start in range(0, len(batch), rows))


def joined(batches: Sequence[Batch]) -> Batch:
    """The rows of all, in float64 and row by row in memory, without clusters or places."""
    batches = [batch for batch in batches if len(batch)] or batches[:1]
    first, sparse, weights = batches[0].x, None, None
    if len(batches) == 1:
        dense, sparse = np.ascontiguousarray(first.dense, dtype=np.float64), first.sparse
    else:
        dense = np.empty((sum(map(len, batches)), len(first.dense_at)))
        np.concatenate([batch.x.dense for batch in batches], out=dense)
        if first.sparse is not None:
            sparse = stacked([batch.x.sparse for batch in batches])
    if any(batch.weights is not None for batch in batches):
        weights = np.concatenate([row_weights(batch) for batch in batches])
    y = np.concatenate([batch.y for batch in batches], dtype=np.float64)
    is_large = batches[0].is_of_large_data
    return Batch(Matrix(dense, first.dense_at, sparse), y, weights, is_of_large_data=is_large)


def stacked(pieces: Sequence[Any]) -> Any:
    from scipy.sparse import vstack

    return vstack(pieces, format="csr")


def row_weights(batch: Batch) -> Floats:
    return np.ones(len(batch)) if batch.weights is None else batch.weights


def refilled(sparse: Any, entries: Floats) -> Any:
    """A sparse array of the same pattern, with other entries."""
    return type(sparse)((entries, sparse.indices, sparse.indptr), shape=sparse.shape)


def squared(x: Matrix) -> Matrix:
    """Each entry squared."""
    sparse = x.sparse
    if sparse is not None:
        sparse = refilled(sparse, np.square(sparse.data, dtype=np.float64))
    return Matrix(np.square(x.dense, dtype=np.float64), x.dense_at, sparse)
