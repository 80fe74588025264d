"""The columns that are not stored dense. A block is as wide as its matrix, and 0 in the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints, Mask
from leastwise.compiled import calls
from leastwise.compiled.arguments import Entries

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Sparse:
    """Words, sparse input, or numbers by category: a SciPy CSR array with no repeated entries."""

    csr: csr_array

    @property
    def width(self) -> int:
        return int(self.csr.shape[1])

    @property
    def size(self) -> int:
        return int(self.csr.nnz)

    @cached_property
    def entries(self) -> Entries:
        return Entries.of_csr(self.csr.indptr, self.csr.indices, self.csr.data, self.width)

    def __getitem__(self, rows: slice | Ints | Mask) -> Sparse:
        """Consecutive rows are a view. SciPy's own slicing, and its constructor, would copy."""
        csr = self.csr
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return Sparse(csr[rows])
        start, stop, _ = rows.indices(csr.shape[0])
        starts = csr.indptr[start : max(start, stop) + 1]
        part, entries = type(csr)((len(starts) - 1, self.width)), slice(starts[0], starts[-1])
        part.data, part.indices = csr.data[entries], csr.indices[entries]
        part.indptr = starts - starts[0]
        return Sparse(part)

    def matvec(self, coef: Floats) -> Floats:
        return np.asarray(self.csr @ coef)

    def rmatvec(self, values: Floats) -> Floats:
        return np.asarray(self.csr.T @ values)

    def counts(self) -> Floats:
        """The entries of each column that are not 0."""
        return self._counts.astype(np.float64)

    @cached_property
    def _counts(self) -> Ints:
        return calls.count_entries(self.entries)


@dataclass(frozen=True, eq=False)
class Codes:
    """Dummy columns: for each row and category, 1 + the column that holds a 1; 0 for a baseline."""

    codes: Ints  # rising along a row, but for the zeros
    width: int

    @property
    def size(self) -> int:
        return self.codes.size

    @cached_property
    def entries(self) -> Entries:
        return Entries.of_codes(self.codes, self.width)

    @cached_property
    def csr(self) -> csr_array:
        is_set = self.codes > 0
        if self.size and is_set.all():  # as for hashes
            starts = np.arange(0, self.size + 1, self.codes.shape[1], dtype=np.int32)
            return csr_of(np.ones(self.size), self.codes - 1, starts, self.width)
        starts = np.append(0, np.cumsum(is_set.sum(axis=1))).astype(np.int32)
        return csr_of(np.ones(starts[-1]), self.codes[is_set] - 1, starts, self.width)

    def __getitem__(self, rows: slice | Ints | Mask) -> Codes:
        return replace(self, codes=np.ascontiguousarray(take_rows(self.codes, rows)))

    def matvec(self, coef: Floats) -> Floats:
        if coef.ndim == 1:
            return calls.entries_matvec(self.entries, np.append(0.0, coef))
        if coef.shape[1:] == (1,):
            return self.matvec(coef[:, 0])[:, None]
        table = np.insert(coef, 0, 0.0, axis=0)
        return np.asarray(sum(table.take(codes, axis=0) for codes in self.codes.T))

    def rmatvec(self, values: Floats) -> Floats:
        if values.ndim == 1:
            return calls.entries_rmatvec(self.entries, values)[1:]
        return calls.codes_rmatmul(self.entries, values)[1:]

    def counts(self) -> Floats:
        return np.bincount(self.codes.ravel("K"), minlength=self.width + 1)[1:].astype(np.float64)


@dataclass(frozen=True, eq=False)
class BasisProduct:
    """Another block times a sparse basis. The product may be dense, so it is seldom made."""

    block: Codes | Sparse | BasisProduct
    basis: csr_array

    @property
    def width(self) -> int:
        return int(self.basis.shape[1])

    @property
    def size(self) -> int:
        return self.block.size

    @cached_property
    def csr(self) -> csr_array:
        return (self.block.csr @ self.basis).sorted_indices()

    @cached_property
    def entries(self) -> Entries:
        return Sparse(self.csr).entries

    def __getitem__(self, rows: slice | Ints | Mask) -> BasisProduct:
        return BasisProduct(self.block[rows], self.basis)

    def matvec(self, coef: Floats) -> Floats:
        return self.block.matvec(self.basis @ coef)

    def rmatvec(self, values: Floats) -> Floats:
        return np.asarray(self.basis.T @ self.block.rmatvec(values))

    def counts(self) -> Floats:
        return Sparse(self.csr).counts()


@dataclass(frozen=True, eq=False)
class Renumbering:
    """Some of many columns, for taking them from batch after batch."""

    columns: Ints  # rising
    width: int

    @cached_property
    def _bits(self) -> NDArray[np.uint64]:
        """One for each code, which is 1 + a column."""
        return calls.mark_codes(self.columns + 1, self.width + 1)

    def of(self, block: Codes | Sparse | BasisProduct) -> Codes | Sparse:
        if isinstance(block, Codes):
            return Codes(calls.rank_codes(block.codes, self._bits), len(self.columns))
        csr = block.csr
        codes = calls.rank_codes(csr.indices + 1, self._bits)
        if not codes.all():
            return Sparse(csr[:, self.columns])
        return Sparse(csr_of(csr.data, codes - 1, csr.indptr, len(self.columns)))


def join_blocks(blocks: Sequence[Codes | Sparse | BasisProduct]) -> Codes | Sparse:
    codes = [one.codes for one in blocks if isinstance(one, Codes)]
    if len(codes) == len(blocks):
        return Codes(np.concatenate(codes), blocks[0].width)
    from scipy.sparse import vstack

    return Sparse(vstack([one.csr for one in blocks], format="csr"))


def csr_of(values: Floats, columns: Ints, starts: Ints, width: int) -> csr_array:
    from scipy.sparse import csr_array

    return csr_array((values.ravel(), columns.ravel(), starts), shape=(len(starts) - 1, width))


def with_entries(csr: csr_array, entries: Floats) -> csr_array:
    """A sparse array of the same pattern, with other entries."""
    return csr_of(entries, csr.indices, csr.indptr, csr.shape[1])


def take_rows(values: Any, rows: slice | Ints | Mask) -> Any:
    """values[rows]. `take` is several times as quick, but would copy a view whole."""
    if isinstance(values, np.ndarray) and not isinstance(rows, slice) and rows.dtype != bool:
        if values.flags.c_contiguous:
            return values.take(rows, axis=0)
        if values.flags.f_contiguous:
            return values.T.take(rows, axis=1).T
    return values[rows]
