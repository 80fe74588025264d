"""Asking what more columns would add to a fit, without fitting again.

Any loss is taken to second order at the fit, which makes it weighted least squares.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.inference.covariance import RowVariances
from leastwise.losses.logistic import Logistic
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.pieces import row_weights
from leastwise.results import Fit
from leastwise.results.prediction import scores
from leastwise.summaries import CrossProducts, factorise

_LEAST_CURVATURE = 1e-4
_MOST_STEPS = 15
_TINY = float(np.finfo(float).tiny)
_NEGLIGIBLE = 1e-11  # the share of a column's square that is only rounding


def linearised(fit: Fit, batch: Batch, place: int) -> tuple[Batch, Floats]:
    """The rows and their scores; for a classifier, as the class at `place` against the rest."""
    values = scores(fit, batch.x)
    if fit.design.is_classifier:
        p = np.clip(fit.loss.probabilities(values)[:, place], 1e-15, 1 - 1e-15)
        values, batch = np.log(p / (1 - p)), replace(batch, y=1.0 * (batch.y == place))
    return replace(batch, weights=row_weights(batch)), values


def working(batch: Batch, values: Floats, is_class: bool) -> tuple[Batch, float]:
    """The residuals and weights of the least-squares problem at these scores, and the deviance."""
    weights = row_weights(batch)
    if not is_class:
        errors = batch.y - values
        return Batch(batch.x, errors, weights), float(weights @ errors**2)
    losses, slopes = Logistic().value_and_derivative(batch.y, values)
    curvature = np.maximum(np.abs(slopes) * (1 - np.abs(slopes)), _LEAST_CURVATURE)
    return Batch(batch.x, -slopes / curvature, weights * curvature), 2 * float(weights @ losses)


def small_logistic(batch: Batch, columns: Floats, start: Floats) -> tuple[Floats, float]:
    """The scores and deviance of a few columns, by Newton's method from scores near `start`."""
    basis = _orthonormal(_unit_length(columns, np.ones(len(batch))))
    values = np.zeros(len(batch))
    step, (_, deviance) = basis @ (basis.T @ start), working(batch, values, is_class=True)
    length = 1.0
    for _ in range(_MOST_STEPS):
        problem, trial = working(batch, values + length * step, is_class=True)
        if trial >= deviance:
            length /= 4
            continue
        values, gain, deviance, length = values + length * step, deviance - trial, trial, 1.0
        if gain < 2e-4 * deviance:
            break
        weighted = basis.T * row_weights(problem)
        step = basis @ np.linalg.lstsq(weighted @ basis, weighted @ problem.y)[0]
    return values, deviance


def _unit_length(columns: Floats, roots: Floats) -> Floats:
    """So that each has length 1 once its rows are scaled by `roots`."""
    columns = np.asfortranarray(columns)
    columns = columns / np.maximum(np.abs(columns).max(axis=0), _TINY)  # or squares could overflow
    result: Floats = columns / np.maximum(np.sqrt(roots**2 @ columns**2), _TINY)
    return result


def _orthonormal(columns: Floats) -> Floats:
    """A basis for columns whose lengths were 1 before anything was taken from them."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    is_new = values > _NEGLIGIBLE
    result: Floats = columns @ (vectors[:, is_new] / np.sqrt(values[is_new]))
    return result


def extended(x: Matrix, columns: Floats) -> Matrix:
    width, sparse = x.width + columns.shape[1], x.sparse
    if sparse is not None:
        sparse = type(sparse)((sparse.data, sparse.indices, sparse.indptr), shape=(len(x), width))
    return Matrix(np.hstack([x.dense, columns]), np.r_[x.dense_at, x.width : width], sparse)


@dataclass(frozen=True, eq=False)
class Span:
    """The columns of a design, with every row scaled by the root of its weight."""

    x: Matrix
    roots: Floats
    whitener: Floats
    leverage: Floats

    @classmethod
    def of(cls, batch: Batch, intercept: bool) -> Span:
        factor, weights = factorise(CrossProducts.of(batch), intercept), row_weights(batch)
        whitener = factor.in_data_units(factor.whitener)[:-1][:, factor.kept]
        leverage = weights * RowVariances(whitener)(batch.x)
        return cls(batch.x, np.sqrt(weights), whitener, leverage)

    @property
    def free(self) -> int:
        """The degrees of freedom that are left."""
        return int(len(self.roots) - self.whitener.shape[1])

    def outside(self, columns: Floats) -> Floats:
        """Rows × columns, scaled, less their projection on the span."""
        scaled = columns * self.roots[:, None]
        weighted = scaled * self.roots[:, None]
        sums = np.vstack([weighted.sum(axis=0), self.x.rmatvec(weighted)])
        return scaled - self._combined(self.whitener @ (self.whitener.T @ sums))

    def directions(self, columns: Floats, freed: Floats | None = None) -> Floats:
        """An orthonormal basis for what the columns add to the span, or to it less `freed`."""
        columns = _unit_length(columns, self.roots)
        rest = self.outside(columns)
        if freed is not None:
            rest += freed @ (freed.T @ (columns * self.roots[:, None]))
        return _orthonormal(rest)

    def owed_to(self, columns: Sequence[int]) -> Floats:
        """An orthonormal basis for what the span would lose without these columns of the design."""
        rows = self.whitener[np.array(columns, dtype=np.intp) + 1]
        return self._combined(self.whitener @ np.linalg.qr(rows[rows.any(axis=1)].T)[0])

    def part(self, values: Floats, columns: Sequence[int]) -> Floats:
        """What these columns contribute to values that lie in the span."""
        weighted, at = values * self.roots**2, np.array(columns, dtype=np.intp) + 1
        sums, coef = np.r_[weighted.sum(), self.x.rmatvec(weighted)], np.zeros(self.x.width + 1)
        coef[at] = self.whitener[at] @ (self.whitener.T @ sums)
        return self.x.matvec(coef[1:])

    def _combined(self, coef: Floats) -> Floats:
        result: Floats = (self.x.matvec(coef[1:]) + coef[0]) * self.roots[:, None]
        return result
