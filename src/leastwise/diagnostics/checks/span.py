"""Asking what more columns would add to a fit, without fitting again.

Any loss is taken to second order at the fit, which makes it weighted least squares.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from leastwise.arrays import Floats
from leastwise.diagnostics.measures import less_offset, uses_deviance
from leastwise.losses import Loss, Squared, get_loss
from leastwise.losses.location_scale import LocationScale
from leastwise.matrix import Batch, Matrix, Roles
from leastwise.results import Fit
from leastwise.summaries import CrossProducts, factorise
from leastwise.summaries.variances import RowVariances

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LEAST_CURVATURE = 1e-4
_MOST_STEPS = 15
_TINY = float(np.finfo(float).tiny)
_NEGLIGIBLE = 1e-11  # the share of a column's square that is only rounding


def one_score_problem(fit: Fit, batch: Batch, place: int) -> tuple[Batch, Floats, Loss]:
    """The rows, their scores less any offset, and a loss of one score.

    For classes that is one against the rest; without a deviance, least squares on the slopes.
    """
    loss, scores = fit.loss, fit.scores(batch)
    if isinstance(loss, LocationScale):
        return loss.at_fitted_scale(batch, scores)
    if loss.gives_probabilities:
        p = np.clip(loss.probabilities(scores)[:, place], 1e-15, 1 - 1e-15)
        batch = replace(batch, y=1.0 * (batch.y == place))
        scores, loss = np.log(p / (1 - p)), get_loss("logistic", 2)
    elif not uses_deviance(fit):
        if not loss.is_quadratic:
            curvature: Floats | float = loss.typical_curvature()
            if not loss.in_units_of_y:  # a user's loss
                curvature = np.maximum(loss.fisher_information(batch.y, scores), _LEAST_CURVATURE)
                batch = batch.with_roles(weights=batch.row_weights * curvature)
            batch = replace(batch, y=scores - loss.derivative(batch.y, scores) / curvature)
        less = replace(batch, y=less_offset(batch, batch.y)).with_roles(offset=None)
        return less, less_offset(batch, scores), Squared()
    return batch, less_offset(batch, scores), loss


def working_problem(batch: Batch, scores: Floats, loss: Loss) -> tuple[Batch, float]:
    """The working residuals and weights at these scores, and the deviance."""
    with np.errstate(over="ignore", invalid="ignore"):  # a trial step
        y, scores = batch.observed, batch.with_offset(scores)
        values, slopes = loss.value_and_derivative(y, scores)
        curvature = np.maximum(loss.fisher_information(y, scores), _LEAST_CURVATURE)
        residuals, deviance = -slopes / curvature, 2 * batch.total(values)
    return Batch(batch.x, residuals, Roles(batch.weighted(curvature))), deviance


def small_fit(batch: Batch, loss: Loss, columns: Floats, start: Floats) -> tuple[Floats, float]:
    """The scores and deviance of a few columns, by Newton's method from scores near `start`."""
    basis = _orthonormal(_unit_length(columns, np.ones(len(batch))))
    values, length = np.full(len(batch), start.mean()), 1.0
    step, (_, deviance) = basis @ (basis.T @ start) - values, working_problem(batch, values, loss)
    for _ in range(_MOST_STEPS):
        problem, trial = working_problem(batch, values + length * step, loss)
        if not trial < deviance:
            length /= 4
            continue
        values, gain, deviance, length = values + length * step, deviance - trial, trial, 1.0
        if gain < 2e-4 * deviance:
            break
        weighted = basis.T * problem.row_weights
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


@dataclass(frozen=True, eq=False)
class Span:
    """The columns of a design, with every row scaled by the root of its weight."""

    x: Matrix
    roots: Floats
    whitener: Floats
    leverage: Floats

    @classmethod
    def of(cls, batch: Batch, intercept: bool) -> Span:
        factor, weights = factorise(CrossProducts.of(batch), intercept), batch.row_weights
        leverage = weights * RowVariances(factor.root)(batch.x)
        return cls(batch.x, np.sqrt(weights), factor.root, leverage)

    @classmethod
    def of_constant(cls, rows: int) -> Span:
        whitener, leverage = np.full((1, 1), rows**-0.5), np.full(rows, 1 / rows)
        return cls(Matrix.of(np.empty((rows, 0))), np.ones(rows), whitener, leverage)

    @property
    def free(self) -> int:
        """The degrees of freedom that are left."""
        return int(len(self.roots) - self.whitener.shape[1])

    def outside(self, columns: Floats) -> Floats:
        """Rows × columns, scaled, less their projection on the span."""
        scaled = columns * self.roots[:, None]
        sums = self.x.rmatvec(scaled * self.roots[:, None])
        return scaled - self._linear_combination(self.whitener @ (self.whitener.T @ sums))

    def directions(self, columns: Floats, freed: Floats | None = None) -> Floats:
        """An orthonormal basis for what the columns add to the span, or to it less `freed`."""
        columns = _unit_length(columns, self.roots)
        rest = self.outside(columns)
        if freed is not None:
            rest += freed @ (freed.T @ (columns * self.roots[:, None]))
        return _orthonormal(rest)

    def projected_squares(self, vectors: csr_array) -> Floats:
        """The squared length of the projection on the span of each row, which is scaled."""
        x, whitener = self.x, self.whitener
        scaled = vectors.multiply(self.roots).tocsr()
        whitened = np.outer(scaled.sum(axis=1), whitener[0])
        whitened += scaled @ x.dense @ whitener[1 + x.dense_at]
        if x.block:
            whitened += scaled @ x.sparse @ whitener[1:]
        return np.asarray(np.sum(whitened**2, axis=1))

    def unique_directions(self, columns: Sequence[int]) -> Floats:
        """An orthonormal basis for what the span would lose without these columns of the design."""
        rows = self.whitener[np.array(columns, dtype=np.intp) + 1]
        return self._linear_combination(self.whitener @ np.linalg.qr(rows[rows.any(axis=1)].T)[0])

    def part(self, values: Floats, columns: Sequence[int]) -> Floats:
        """What these columns contribute to values that lie in the span."""
        weighted, at = values * self.roots**2, np.array(columns, dtype=np.intp) + 1
        sums, coef = self.x.rmatvec(weighted), np.zeros(self.x.width + 1)
        coef[at] = self.whitener[at] @ (self.whitener.T @ sums)
        return self.x.matvec(coef)

    def _linear_combination(self, coef: Floats) -> Floats:
        result: Floats = self.x.matvec(coef) * self.roots[:, None]
        return result
