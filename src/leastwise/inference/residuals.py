"""Least-squares residuals, computed so that large means and near-collinearity cost no digits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import Double, Numbers, rounded

_BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Residuals:
    """r = ([1, x, y] − origin) · c, where c = [−b, 1]; in double-double if c is."""

    relation: Numbers
    origin: Floats

    def __call__(self, batch: Batch) -> Floats:
        x, relation = batch.x, rounded(self.relation)
        at = np.r_[x.dense_at + 1, -1]
        offset = self.relation[0]
        residuals = np.zeros(len(batch))
        if x.sparse is not None:
            of_sparse = relation.copy()
            of_sparse[at] = 0.0
            residuals = x.sparse @ of_sparse[1:-1]
            offset = offset - of_sparse @ self.origin
        step = len(batch) + 1 if x.is_on_device else max(_BLOCK_CELLS // len(at), 64)
        for start in range(0, len(batch), step):
            rows = slice(start, start + step)
            if isinstance(self.relation, Double):
                z = Double(np.column_stack([x.dense[rows], batch.y[rows]]))
                if x.low is not None:
                    z.low[:, :-1] = x.low.dense[rows]
                part = ((z - self.origin[at]) @ self.relation[at, None])[:, 0] + offset
                residuals[rows] = rounded(part + residuals[rows])
            else:
                fitted = (x.dense[rows] - self.origin[at[:-1]]) @ relation[at[:-1]]
                residuals[rows] += (batch.y[rows] - self.origin[-1]) + fitted + offset
        return residuals

    def derivatives(self, batch: Batch) -> tuple[Floats, float]:
        """The slope and curvature of the squared loss."""
        return -self(batch)[:, None], 1.0

    def squares(self, batch: Batch) -> float:
        squares = self(batch) ** 2
        return float(squares.sum() if batch.weights is None else squares @ batch.weights)
