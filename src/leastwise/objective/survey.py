"""A first look at the rows: how many, how spread, and a sample that fits in memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import DataError
from leastwise.losses import Loss
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.pieces import blocks, joined, refilled, row_weights
from leastwise.running.stream import Stream, merge_all

_SAMPLE_ROWS = 2**15
_SAMPLE_CELLS = 2**22
# 2⁶⁴ over the golden ratio. Its multiples spread evenly, and follow no period in the data.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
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
            return merge_all(map(cls._of, [batch] if batch.suits_kernels else blocks(batch)))

    @classmethod
    def _of(cls, batch: Batch) -> Moments:
        x, weights = batch.x, row_weights(batch)
        weight = float(weights.sum())
        means, squares, stored = np.zeros((3, x.width))
        if x.sparse is not None:
            means = x.sparse.T @ weights / weight
            stored = refilled(x.sparse, np.ones(x.sparse.nnz)).T @ weights
            gaps = means[x.sparse.indices]
            gaps -= x.sparse.data
            absent = np.where(stored < weight * (1 - 1e-12), weight - stored, 0.0)
            squares = refilled(x.sparse, np.square(gaps, out=gaps)).T @ weights + absent * means**2
        # Measured from one of the rows, a constant column is exactly zero.
        origin = x.dense[weights.argmax()].astype(np.float64)
        if batch.suits_kernels and len(origin):
            from leastwise.summaries.kernels import column_sums

            first, second, _ = column_sums(batch, origin)
        else:
            gaps = x.dense - origin
            first, second = weights @ gaps, weights @ np.square(gaps, out=gaps)
        means[x.dense_at], stored[x.dense_at] = origin + first / weight, weight
        squares[x.dense_at] = second - weight * (first / weight) ** 2
        return cls(weight, means, np.maximum(squares, 0.0), stored)

    def __add__(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        share, gap = other.weight / weight, other.means - self.means
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self.squares + other.squares + self.weight * share * gap**2
        return Moments(weight, self.means + share * gap, squares, self.stored + other.stored)

    @property
    def spreads(self) -> Floats:
        """Population standard deviations; 0 where they are only rounding."""
        spreads = np.sqrt(self.squares / self.weight)
        return np.where(spreads <= _ROUNDING * np.abs(self.means), 0.0, spreads)


@dataclass(frozen=True, eq=False)
class Survey:
    rows: int
    cells: int  # the entries stored
    response: Moments
    class_weights: Floats | None
    sample: Batch  # spread evenly over the rows; all of them where they are few
    columns: Moments  # of all rows or of the sample

    @classmethod
    def of(cls, batches: Stream[Batch], loss: Loss, exact: bool) -> Survey:
        """Unless `exact`, the sample's moments stand in for those of dense columns."""
        expected = batches.expected_rows or batches.sum(len)
        look = partial(_look, loss.n_classes, exact, max(expected, 1))
        rows, cells, response, class_weights, pieces, columns = batches.sum(look)
        if response is None:
            raise DataError("there are no rows to fit.\nCheck the data, and its gaps and weights.")
        sample = joined(pieces)
        columns = columns or Moments.of(sample)
        assert columns is not None
        if not exact and sample.x.sparse is None and len(sample) < rows:
            # A column that is flat in the sample may not be so elsewhere.
            columns = columns if columns.spreads.all() else batches.sum(Moments.of) or columns
        return cls(rows, cells, response, class_weights, sample, columns)

    @property
    def weight(self) -> float:
        return self.response.weight

    @property
    def is_whole(self) -> bool:
        return len(self.sample) == self.rows

    @property
    def unit(self) -> float:
        """The size of a score that matters."""
        if self.class_weights is not None:
            return 1.0
        return float(self.response.spreads[0] or abs(self.response.means[0]) or 1.0)

    def constant(self, loss: Loss) -> Floats:
        """The best scores that ignore the columns; for a user's loss, a guess at them."""
        if self.class_weights is None:
            return self.response.means
        if not self.class_weights.all():
            return np.zeros(loss.outputs)
        return loss.best_constant(self.class_weights / self.weight)

    def null_loss_sum(self, loss: Loss, intercept: bool) -> float | None:
        scores = self.constant(loss) * intercept
        if self.class_weights is not None:
            classes = np.arange(len(self.class_weights), dtype=np.float64)
            tiled = np.tile(scores, (len(classes), 1)).squeeze()
            return float(self.class_weights @ loss.value(classes, tiled))
        if not loss.is_quadratic:
            return None
        gap = self.response.means[0] - scores[0]
        return float(self.response.squares[0] + self.weight * gap**2) / 2


def _look(
    n_classes: int | None, exact: bool, expected: int, batch: Batch
) -> tuple[int, int, Moments | None, Floats | None, list[Batch], Moments | None]:
    response = Moments.of(Batch(Matrix.of(batch.y[:, None]), batch.y, batch.weights))
    class_weights = None
    if n_classes is not None:
        counts = np.bincount(batch.y.astype(np.intp), batch.weights, n_classes)
        class_weights = counts.astype(np.float64)
    wanted = min(_SAMPLE_ROWS, _SAMPLE_CELLS * len(batch) / max(batch.x.size, 1))
    sample = batch
    if 0 < 2 * wanted < expected:
        draws = batch.positions.astype(np.uint64) * _GOLDEN
        sample = batch[np.flatnonzero(draws < np.uint64(2.0**64 * wanted / expected))]
    columns = Moments.of(batch) if exact or batch.x.sparse is not None else None
    return len(batch), batch.x.size, response, class_weights, [sample], columns
