"""The quadratic form of each row in the inverse of some cross-products."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.matrix import Matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class RowVariances:
    """‖[1, x] F‖² for each row x: the variance of its score, or its leverage."""

    factor: Floats
    _rotations: dict[bytes, tuple[Floats, Floats]] = field(default_factory=dict)

    def __call__(self, x: Matrix) -> Floats:
        factor, variances = self.factor, np.zeros(len(x))
        if x.block:
            factor, rest = self._rotation(x.dense_at)
            variances = _sparse_quadratic(x.sparse, rest)
        for run in tuning.runs(len(x), tuning.block_rows(factor.shape[1], 2048)):
            scores = x[run].matvec(factor)
            variances[run] += np.einsum("ij,ij->i", scores, scores)
        return variances

    def _rotation(self, dense_at: Ints) -> tuple[Floats, Floats]:
        """Split F into F Q, where Q spans the dense columns' rows, and the Gram of the remainder.

        Only sparse columns reach the remainder, so a row costs a few look-ups there instead of a
        product as wide as the model.
        """
        key = dense_at.tobytes()
        if key not in self._rotations:
            basis = np.linalg.qr(self.factor[np.r_[0, dense_at + 1]].T)[0]
            near = self.factor @ basis
            far = (self.factor - near @ basis.T)[1:]
            self._rotations[key] = near, far @ far.T
        return self._rotations[key]


def _sparse_quadratic(sparse: csr_array, gram: Floats) -> Floats:
    """sᵀ T s for each row s of a CSR array, by pairing its entries with those `lag` further on."""
    columns, values, starts = sparse.indices, sparse.data, sparse.indptr
    lengths = np.diff(starts)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    terms = values**2 * gram.diagonal()[columns]
    first = np.arange(len(rows))
    for lag in range(1, lengths.max(initial=0)):
        first = first[first + lag < starts[rows[first] + 1]]
        second = first + lag
        terms[first] += 2 * values[first] * values[second] * gram[columns[first], columns[second]]
    return np.bincount(rows, terms, minlength=len(lengths)).astype(np.float64, copy=False)
