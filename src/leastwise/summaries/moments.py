"""The mean and the spread of each column, as a sum."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows
from leastwise.matrix import Batch
from leastwise.matrix.blocks import Codes

_ROUNDING = 8 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Moments:
    """Of each column: the weighted mean m, Σ w (x − m)², and the weight of the stored entries."""

    weight: float
    means: Floats
    squares: Floats
    stored: Floats

    @classmethod
    def of(cls, batch: Batch) -> Moments | None:
        if not len(batch):
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            return cls._of(batch)

    @classmethod
    def _of(cls, batch: Batch) -> Moments:
        x, weights = batch.x, batch.row_weights
        weight = float(weights.sum())
        means, squares, stored = np.zeros((3, x.width))
        if isinstance(x.block, Codes):  # all that is stored is 1
            stored = x.block.rmatvec(weights)
            means = stored / weight
            squares = np.where(means < 1 - 1e-12, (weight - stored) * means, 0.0)
        elif x.entries:
            stored, origin, first, second = calls.entries_moments(x.entries, batch.weights)[:, 1:]
            stored, shift = stored.copy(), first / np.where(stored > 0, stored, 1.0)
            absent = np.where(stored < weight * (1 - 1e-12), weight - stored, 0.0)
            means = (origin + shift) * (stored / weight)
            squares = second - first * shift + absent * means * (origin + shift)
        # Measured from one of the rows, a constant column is exactly zero.
        origin = x.dense[weights.argmax()].astype(np.float64)
        if x.is_on_device:
            gaps = x.dense - origin
            first, second = weights @ gaps, weights @ np.square(gaps)
        else:
            (first, second), _ = calls.column_sums(Rows(x.dense, None, batch.weights), origin)
        means[x.dense_at], stored[x.dense_at] = origin + first / weight, weight
        squares[x.dense_at] = second - weight * (first / weight) ** 2
        return cls(weight, means, np.maximum(squares, 0.0), stored)

    def __add__(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        share, gap = other.weight / weight, other.means - self.means
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self.squares + other.squares + self.weight * share * gap**2
        return Moments(weight, self.means + share * gap, squares, self.stored + other.stored)

    def take(self, columns: Ints) -> Moments:
        return Moments(
            self.weight, self.means[columns], self.squares[columns], self.stored[columns]
        )

    @property
    def spreads(self) -> Floats:
        """Population standard deviations; 0 where they are only rounding."""
        spreads = np.sqrt(self.squares / self.weight)
        return np.where(spreads <= _ROUNDING * np.abs(self.means), 0.0, spreads)
