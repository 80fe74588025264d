"""A design matrix whose columns are each stored dense or sparse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.running.device import OnDevice


@dataclass(frozen=True, eq=False)
class Matrix:
    """Rows × `width`, without the intercept's column, which every user implies.

    `dense` holds the columns `dense_at`, in any memory order and any real type: a caller's array
    is viewed, never copied whole. `sparse`, a SciPy CSR array of the full width with no repeated
    entries, holds the others: categories as one entry per row, words, or sparse input.
    """

    dense: Floats
    dense_at: Ints
    sparse: Any = None
    # What rounding to float64 took off each entry, in the same layout, where it was asked for.
    low: Matrix | None = None

    @classmethod
    def of(cls, array: Any) -> Matrix:
        """Wrap a two-dimensional dense array or a CSR array."""
        if not hasattr(array, "indptr"):
            return cls(array, np.arange(array.shape[1]))
        return cls(np.empty((array.shape[0], 0)), np.arange(0), array)

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return int(self.dense.shape[1] if self.sparse is None else self.sparse.shape[1])

    @property
    def is_on_device(self) -> bool:
        return isinstance(self.dense, OnDevice)

    @property
    def size(self) -> int:
        """The entries stored."""
        return int(self.dense.size + (0 if self.sparse is None else self.sparse.nnz))

    def __getitem__(self, rows: slice | Ints | Mask) -> Matrix:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        return Matrix(
            self.dense[rows],
            self.dense_at,
            None if self.sparse is None else _rows_of(self.sparse, rows),
            None if self.low is None else self.low[rows],
        )

    def matvec(self, coef: Floats) -> Floats:
        """X b, for a vector or a matrix b."""
        if self.sparse is None:
            return self.dense @ coef
        product: Floats = self.sparse @ coef
        if len(self.dense_at):
            product += self.dense @ coef[self.dense_at]
        return product

    def rmatvec(self, values: Floats) -> Floats:
        """Xᵀ v, for a vector or a matrix v."""
        if self.sparse is None:
            return self.dense.T @ values
        product: Floats = self.sparse.T @ values
        product[self.dense_at] = self.dense.T @ values
        return product

    def to_numpy(self) -> Floats:
        if self.sparse is None:
            return np.asarray(self.dense, dtype=np.float64)
        full: Floats = self.sparse.toarray()
        full[:, self.dense_at] = self.dense
        return full


def _rows_of(sparse: Any, rows: slice | Ints | Mask) -> Any:
    """Consecutive rows are a view. SciPy's own slicing, and its constructor, would copy them."""
    if not isinstance(rows, slice) or rows.step not in (None, 1):
        return sparse[rows]
    start, stop, _ = rows.indices(sparse.shape[0])
    starts = sparse.indptr[start : max(start, stop) + 1]
    part = type(sparse)((len(starts) - 1, sparse.shape[1]), dtype=sparse.dtype)
    entries = slice(starts[0], starts[-1])
    part.data, part.indices, part.indptr = (
        sparse.data[entries],
        sparse.indices[entries],
        starts - starts[0],
    )
    return part
