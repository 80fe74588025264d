"""The quadratic form of each row in the inverse of some cross-products."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.matrix import Matrix
from leastwise.matrix.blocks import Sparse


@dataclass(frozen=True, eq=False)
class RowVariances:
    """‖[1, x] F‖² for each row x: the variance of its score, or its leverage."""

    factor: Floats
    _rotations: dict[bytes, tuple[Floats, Floats]] = field(default_factory=dict)

    def __call__(self, x: Matrix) -> Floats:
        factor, variances = self.factor, np.zeros(len(x))
        if x.block:
            factor, rest = self._rotation(x.dense_at)
            variances = calls.entries_quadratic(Sparse(x.sparse).entries, rest)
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


def score_roots(x: Matrix, factor: Floats, outputs: int) -> Iterator[tuple[slice, Floats]]:
    """For runs of rows: rows × scores × rank, where R Rᵀ is the covariance of a row's scores.

    The factor F of the coefficients' covariance has the rows [1, x] for each score in turn.
    """
    rank = factor.shape[1]
    side_by_side = np.hstack(np.split(factor, outputs))
    for run in tuning.runs(len(x), tuning.block_rows(outputs * rank, 64)):
        own = x[run]
        yield run, own.matvec(side_by_side).reshape(len(own), outputs, rank)
