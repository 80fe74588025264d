"""Asking what more columns would add to a fit, without fitting again.

Any loss is taken to second order at the fit, which makes it weighted least squares.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.diagnostics.measures import gives_probabilities
from leastwise.inference.covariance import RowVariances
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.pieces import row_weights
from leastwise.model import Fit
from leastwise.model.prediction import scores
from leastwise.summaries import CrossProducts, factorise

_LEAST_CURVATURE = 1e-4
_NEGLIGIBLE = 1e-11  # the share of a column's square that is only rounding


def linearised(fit: Fit, batch: Batch, place: int) -> tuple[Batch, Floats, float]:
    """Working residuals and weights, as a batch; the scores; and the deviance.

    For a classifier they are those of the log-odds of the class at `place` against the rest.
    """
    values, weights = scores(fit, batch.x), row_weights(batch)
    if not gives_probabilities(fit):
        errors = batch.y - values
        return Batch(batch.x, errors, weights), values, float(weights @ errors**2)
    p = np.clip(fit.loss.probabilities(values)[:, place], 1e-15, 1 - 1e-15)
    is_member, curvature = batch.y == place, np.maximum(p * (1 - p), _LEAST_CURVATURE)
    deviance = -2 * float(weights @ np.log(np.where(is_member, p, 1 - p)))
    working = Batch(batch.x, (is_member - p) / curvature, weights * curvature)
    return working, np.log(p / (1 - p)), deviance


@dataclass(frozen=True, eq=False)
class Span:
    """The design's columns and some added ones, with every row scaled by the root of its weight."""

    x: Matrix
    roots: Floats
    whitener: Floats
    added: Floats  # orthonormal, and orthogonal to the design
    leverage: Floats

    @classmethod
    def of(cls, batch: Batch, intercept: bool) -> Span:
        factor, weights = factorise(CrossProducts.of(batch), intercept), row_weights(batch)
        whitener = factor.in_data_units(factor.whitener)[:-1][:, factor.kept]
        leverage = weights * RowVariances(whitener)(batch.x)
        return cls(batch.x, np.sqrt(weights), whitener, np.empty((len(batch), 0)), leverage)

    @property
    def free(self) -> int:
        """The degrees of freedom that are left."""
        return int(len(self.roots) - self.whitener.shape[1] - self.added.shape[1])

    def outside(self, columns: Floats) -> Floats:
        """Rows × columns, scaled, less their projection on the span."""
        scaled = columns * self.roots[:, None]
        weighted = scaled * self.roots[:, None]
        sums = np.vstack([weighted.sum(axis=0), self.x.rmatvec(weighted)])
        scaled -= self._combined(self.whitener @ (self.whitener.T @ sums))
        result: Floats = scaled - self.added @ (self.added.T @ scaled)
        return result

    def directions(self, columns: Floats, freed: Floats | None = None) -> Floats:
        """An orthonormal basis for what the columns add to the span, or to it less `freed`."""
        columns = columns / np.maximum(np.sqrt(self.roots**2 @ columns**2), np.finfo(float).tiny)
        rest = self.outside(columns)
        if freed is not None:
            rest += freed @ (freed.T @ (columns * self.roots[:, None]))
        values, vectors = np.linalg.eigh(rest.T @ rest)
        is_new = values > _NEGLIGIBLE
        result: Floats = rest @ (vectors[:, is_new] / np.sqrt(values[is_new]))
        return result

    def owed_to(self, columns: Sequence[int]) -> Floats:
        """An orthonormal basis for what the span would lose without these columns of the design."""
        rows = self.whitener[np.array(columns, dtype=np.intp) + 1]
        return self._combined(self.whitener @ np.linalg.qr(rows[rows.any(axis=1)].T)[0])

    def including(self, directions: Floats) -> Span:
        leverage = self.leverage + np.sum(directions**2, axis=1)
        return replace(self, added=np.hstack([self.added, directions]), leverage=leverage)

    def _combined(self, coef: Floats) -> Floats:
        result: Floats = (self.x.matvec(coef[1:]) + coef[0]) * self.roots[:, None]
        return result
