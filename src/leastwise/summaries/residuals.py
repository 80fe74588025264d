"""Least-squares residuals, computed so that large means and near-collinearity cost no digits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import Double, Numbers, as_float64


@dataclass(frozen=True, eq=False)
class Residuals:
    """r = ([1, x, y] − origin) · c, where c = [−b, 1]; in double-double if c is."""

    relation: Numbers
    origin: Floats

    def __call__(self, batch: Batch) -> Floats:
        return np.concatenate([self._of(rows) for rows in batch.blocks()])

    def _of(self, rows: Batch) -> Floats:
        x, relation = rows.x, as_float64(self.relation)
        at, rest, level = np.r_[x.dense_at + 1, -1], np.zeros(1), self.relation[0]
        if x.block:
            of_block = relation.copy()
            of_block[at] = 0.0
            rest, level = x.block.matvec(of_block[1:-1]), level - of_block @ self.origin
        if not isinstance(self.relation, Double):
            fitted = (x.dense - self.origin[at[:-1]]) @ relation[at[:-1]]
            return np.asarray(rest + ((rows.y - self.origin[-1]) + fitted + level))
        z = Double(np.column_stack([x.dense, rows.y]))
        if x.low is not None:
            z.low[:, :-1] = x.low.dense
        return as_float64(((z - self.origin[at]) @ self.relation[at, None])[:, 0] + level + rest)

    def derivatives(self, batch: Batch) -> tuple[Floats, float]:
        """The slope and curvature of the squared loss."""
        return -self(batch)[:, None], 1.0

    def squares(self, batch: Batch) -> float:
        return batch.total(self(batch) ** 2)
