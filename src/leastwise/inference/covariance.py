"""The covariance of the coefficients, kept as a factor: it stays accurate where V would not."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.matrix import Matrix

_BLOCK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Covariance:
    """V = F Fᵀ, with a row of F for each coefficient of [1, x], output by output."""

    factor: Floats
    df: float  # of Student's t for its tests; infinite where they are normal
    kind: str = "classical"
    clusters: int | None = None
    unknown: Mask | None = None  # coefficients whose variance the data do not settle

    @cached_property
    def std_errors(self) -> Floats:
        errors: Floats = np.linalg.norm(np.ascontiguousarray(self.factor), axis=1)
        return errors if self.unknown is None else np.where(self.unknown, np.nan, errors)

    @cached_property
    def of_scores(self) -> RowVariances:
        return RowVariances(self.factor)

    def p_values(self, statistics: Floats) -> Floats:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.df, -np.abs(statistics)))

    def critical_value(self, level: float) -> float:
        """The half-width of an interval of this level, in standard errors."""
        from scipy.special import stdtrit

        return -float(stdtrit(self.df, (1 - level) / 2))


@dataclass(frozen=True, eq=False)
class RowVariances:
    """‖[1, x] F‖² for each row x: the variance of its score, or its leverage."""

    factor: Floats
    _rotations: dict[bytes, tuple[Floats, Floats]] = field(default_factory=dict)

    def __call__(self, x: Matrix) -> Floats:
        factor, variances = self.factor, np.zeros(len(x))
        if x.sparse is not None:
            factor, rest = self._rotated(x.dense_at)
            variances = _sparse_quadratic(x.sparse, rest)
        step = max(_BLOCK_CELLS // (factor.shape[1] + 1), 2048)
        for start in range(0, len(x), step):
            scores = x[start : start + step].matvec(factor[1:]) + factor[0]
            variances[start : start + step] += np.einsum("ij,ij->i", scores, scores)
        return variances

    def _rotated(self, dense_at: Ints) -> tuple[Floats, Floats]:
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


def _sparse_quadratic(sparse: Any, table: Floats) -> Floats:
    """sᵀ T s for each row s of a CSR array, by pairing its entries with those `lag` further on."""
    columns, values, starts = sparse.indices, sparse.data, sparse.indptr
    lengths = np.diff(starts)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    terms = values**2 * table.diagonal()[columns]
    first = np.arange(len(rows))
    for lag in range(1, lengths.max(initial=0)):
        first = first[first + lag < starts[rows[first] + 1]]
        second = first + lag
        terms[first] += 2 * values[first] * values[second] * table[columns[first], columns[second]]
    return np.bincount(rows, terms, minlength=len(lengths)).astype(np.float64, copy=False)
