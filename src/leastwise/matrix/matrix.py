"""A design matrix whose columns are stored dense, as codes, or sparse."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.compiled.arguments import Entries
from leastwise.matrix.blocks import (
    BasisProduct,
    Codes,
    Renumbering,
    Sparse,
    csr_of,
    take_rows,
    with_entries,
)
from leastwise.running.device import OnDevice

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Matrix:
    """Rows × `width`, without the intercept's column, which every user implies.

    `dense` holds the columns `dense_at`, in any memory order and any real type, here or on a GPU:
    a caller's array is viewed, never copied whole. `block` holds the others.
    """

    dense: Floats
    dense_at: Ints
    block: Codes | Sparse | BasisProduct | None = None
    # What rounding to float64 took off each entry, in the same layout, where it was asked for.
    low: Matrix | None = None

    @classmethod
    def of(cls, array: Floats | csr_array) -> Matrix:
        """Wrap a two-dimensional dense array or a CSR array."""
        if not hasattr(array, "indptr"):
            return cls(array, np.arange(array.shape[1]))
        return cls(np.empty((array.shape[0], 0)), np.arange(0), Sparse(array))

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return self.block.width if self.block else int(self.dense.shape[1])

    @property
    def is_on_device(self) -> bool:
        return isinstance(self.dense, OnDevice)

    @property
    def size(self) -> int:
        """The entries stored."""
        return int(self.dense.size + (self.block.size if self.block else 0))

    @property
    def sparse(self) -> csr_array:
        """The block's entries as a CSR array, or None."""
        return self.block and self.block.csr

    @property
    def entries(self) -> Entries | None:
        """The same, for compiled loops."""
        return None if self.block is None else self.block.entries

    def __getitem__(self, rows: slice | Ints | Mask) -> Matrix:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        low = None if self.low is None else self.low[rows]
        return Matrix(
            take_rows(self.dense, rows), self.dense_at, self.block and self.block[rows], low
        )

    def matvec(self, coef: Floats) -> Floats:
        """[1, X] b, for a vector or a matrix b."""
        if self.block is None:
            product = self.dense @ coef[1:]
        else:
            product = self.block.matvec(coef[1:])
            if len(self.dense_at):
                product += self.dense @ coef[self.dense_at + 1]
        product += coef[0]
        return product

    def rmatvec(self, values: Floats) -> Floats:
        """[1, X]ᵀ v, for a vector or a matrix v."""
        product = np.empty((1 + self.width, *values.shape[1:]))
        if self.block:
            product[1:] = self.block.rmatvec(values)
        product[0], product[self.dense_at + 1] = values.sum(axis=0), self.dense.T @ values
        return product

    def map_entries(self, function: Callable[[Floats], Floats]) -> Matrix:
        """With a function of each entry, which must take 0 to 0 and 1 to 1."""
        block = self.block
        if block and not isinstance(block, Codes):
            block = Sparse(with_entries(self.sparse, function(self.sparse.data)))
        return Matrix(function(self.dense.astype(np.float64, copy=False)), self.dense_at, block)

    def take(self, which: Ints | Renumbering) -> Matrix:
        """Only these columns, given in rising order."""
        chosen = which if isinstance(which, Renumbering) else Renumbering(which, self.width)
        columns = chosen.columns
        at = np.searchsorted(columns, self.dense_at)
        is_taken = at < np.searchsorted(columns, self.dense_at, side="right")
        block = chosen.of(self.block) if self.block and is_taken.sum() < len(columns) else None
        return Matrix(self.dense.compress(is_taken, axis=1), at[is_taken], block)

    def with_more_columns(self, *columns: Floats) -> Matrix:
        """With more dense columns at the end: single ones, or tables of them."""
        dense = np.vstack([self.dense.T, *(one.T for one in columns)], dtype=np.float64).T
        width, block = self.width + dense.shape[1] - len(self.dense_at), self.block
        if isinstance(block, Codes):
            block = Codes(block.codes, width)
        elif block is not None:
            block = Sparse(csr_of(block.csr.data, block.csr.indices, block.csr.indptr, width))
        low = None if self.low is None else self.low.with_more_columns(*map(np.zeros_like, columns))
        return Matrix(dense, np.r_[self.dense_at, self.width : width], block, low)

    def with_columns_replaced(self, columns: Ints, values: Floats) -> Matrix:
        """With dense values in the place of these columns."""
        stays, block = ~np.isin(self.dense_at, columns), self.block
        if block and not np.isin(columns, self.dense_at).all():
            csr = self.sparse
            block = Sparse(
                with_entries(csr, np.where(np.isin(csr.indices, columns), 0.0, csr.data))
            )
        at = np.r_[self.dense_at[stays], columns]
        dense = np.hstack([np.asarray(self.dense)[:, stays], values])
        return Matrix(dense.take(np.argsort(at), axis=1), np.sort(at), block)

    def to_numpy(self) -> Floats:
        if self.block is None:
            return np.asarray(self.dense, dtype=np.float64)
        full: Floats = self.sparse.toarray()
        full[:, self.dense_at] = self.dense
        return full
