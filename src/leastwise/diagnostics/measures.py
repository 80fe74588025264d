"""What each row contributes to a fit: its residual, its leverage and its influence."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.dataset.fresh import FreshRows, rows_as_fitted
from leastwise.fitting.least_squares import solve
from leastwise.inference.covariance import RowVariances
from leastwise.inference.residuals import Residuals
from leastwise.losses import Loss, Squared
from leastwise.matrix import Batch
from leastwise.matrix.pieces import row_weights
from leastwise.objective.passes import weighted_gram
from leastwise.results import Fit
from leastwise.results.prediction import scores
from leastwise.running.stream import Stream
from leastwise.summaries import CrossProducts, factorise

COLUMNS = ("fitted", "residual", "studentized", "leverage", "cooks_distance")
MOST_COLUMNS = 2_000  # for which a table of columns × columns is summed anew
_LEVERAGE_OF_ONE = 1 - 1e-9
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
_BLOCK_CELLS = 2**19


def diagnose(
    fit: Fit, data: Any, y: Any = None, weights: Any = None, *, batch_rows: int | None = None
) -> pl.DataFrame:
    """`COLUMNS` for each row of the data, taken as one of those that were fitted."""
    rows = read(fit, data, y, weights, batch_rows)
    return pl.concat(rows.map(partial(_in_place, Influence.of(fit, rows))), rechunk=True)


def read(fit: Fit, data: Any, y: Any, weights: Any, batch_rows: int | None) -> Stream[FreshRows]:
    return rows_as_fitted(
        fit.design,
        data,
        y,
        weights,
        weighted_by=fit.settings.weights,
        clustered_by=fit.settings.cluster,
        batch_rows=batch_rows,
    )


def is_shrunk(fit: Fit) -> bool:
    """Whether a penalty, or a choice of components, holds the coefficients back."""
    return fit.settings.alpha > 0 or (fit.selection is not None and fit.selection.method == "pcr")


def gives_probabilities(fit: Fit) -> bool:
    return fit.design.is_classifier and type(fit.loss).probabilities is not Loss.probabilities


@dataclass(frozen=True, eq=False)
class Measures:
    """Of the rows of a batch. NaN stands for a figure that is not defined."""

    scores: Floats
    probabilities: Floats | None
    fitted: Floats
    residual: Floats
    weighted: Floats  # the residual, on the scale of a row of weight 1
    studentized: Floats
    leverage: Floats
    cooks_distance: Floats


@dataclass(frozen=True, eq=False)
class Influence:
    """Measures rows against a fit."""

    fit: Fit
    whitener: Floats | None  # F with F Fᵀ the inverse Hessian: (Xᵀ W X)⁻¹ for least squares
    residuals: Residuals | None = None

    @classmethod
    def of(cls, fit: Fit, rows: Stream[FreshRows]) -> Influence:
        """This reads the rows only if the fit has neither its sums nor a classical covariance."""
        settings, covariance, sigma = fit.settings, fit.covariance, fit.statistics.sigma
        is_ridge = settings.alpha > 0 and settings.l1_ratio == 0
        if is_shrunk(fit) and not (is_ridge and fit.products is not None):
            return cls(fit, None)
        if fit.products is not None:
            factor = solve(fit.design, settings, fit.products).factor
            whitener = factor.in_data_units(factor.whitener)[:-1][:, factor.kept]
            relation = factor.relations[fit.design.width + 1]
            return cls(fit, whitener, Residuals(relation, factor.products.origin))
        if covariance is not None and covariance.kind == "classical" and sigma != 0:
            return cls(fit, covariance.factor / (sigma or 1.0))
        if fit.coef.size > MOST_COLUMNS or not fit.loss.has_second_derivative:
            return cls(fit, None)
        return cls(fit, _whitener(fit, rows.sum(partial(_hessian, fit))))

    @cached_property
    def is_defined(self) -> bool:
        """Whether studentised residuals and Cook's distances are defined."""
        fit = self.fit
        has_scale = bool(fit.statistics.sigma) or fit.loss.is_likelihood
        return self.whitener is not None and has_scale and not is_shrunk(fit)

    @cached_property
    def variances(self) -> RowVariances:
        assert self.whitener is not None
        return RowVariances(self.whitener)

    def __call__(self, batch: Batch) -> Measures:
        fit, values = self.fit, scores(self.fit, batch.x)
        unknown = np.full(len(batch), np.nan)
        probabilities, fitted, residual, weighted = None, unknown, unknown, unknown
        if not fit.design.is_classifier:
            fitted = values
            residual = batch.y - values if self.residuals is None else self.residuals(batch)
            weighted = _root_weighted(batch, residual)
        elif gives_probabilities(fit):
            probabilities = fit.loss.probabilities(values)
            own = probabilities[np.arange(len(batch)), batch.y.astype(np.intp)]
            if fit.loss.is_likelihood:
                surprise = fit.loss.value(batch.y, values)
            else:
                surprise = -np.log(np.maximum(own, _LEAST_PROBABILITY))
            fitted, residual = own, _root_weighted(batch, np.sqrt(2 * np.abs(surprise)))
            if values.ndim == 1:
                fitted, residual = probabilities[:, 1], residual * (2 * batch.y - 1)
            weighted = residual
        found = Measures(values, probabilities, fitted, residual, weighted, *(unknown,) * 3)
        if self.whitener is None:
            return found
        with np.errstate(divide="ignore", invalid="ignore"):
            if values.ndim > 1:
                return self._of_classes(batch, found)
            return self._of_one_score(batch, found)

    def _of_one_score(self, batch: Batch, found: Measures) -> Measures:
        """With h the leverage, e the weighted residual and k the rank, for least squares

        t = e / (σ₍ᵢ₎ √(1 − h)),  σ₍ᵢ₎² = ((n − k) σ² − e² / (1 − h)) / (n − k − 1),
        D = e² h / (k σ² (1 − h)²).
        """
        fit, variances = self.fit, self.variances(batch.x)
        leverage = variances if batch.weights is None else variances * batch.weights
        if not fit.loss.is_quadratic:
            leverage = leverage * fit.loss.second_derivative(batch.y, found.scores)
        found = replace(found, leverage=leverage)
        if not self.is_defined:
            return found
        rest = np.where(leverage < _LEVERAGE_OF_ONE, 1 - leverage, np.nan)
        if not isinstance(fit.loss, Squared):
            slopes = row_weights(batch) * fit.loss.derivative(batch.y, found.scores)
            gain = slopes**2 * variances / rest
            return self._after_one_step(found, gain, gain / rest)
        errors = found.weighted
        if fit.design.is_classifier:
            errors = _root_weighted(batch, 2 * batch.y - 1 - found.scores)
        assert fit.statistics.sigma is not None
        df = fit.census.rows - self.rank
        standardized = errors / (fit.statistics.sigma * np.sqrt(rest))
        squares = standardized**2
        studentized = standardized * np.sqrt((df - 1 or np.nan) / (df - squares))
        cooks = squares * leverage / (self.rank * rest)
        return replace(found, studentized=studentized, cooks_distance=cooks)

    def _of_classes(self, batch: Batch, found: Measures) -> Measures:
        """With M the covariance of a row's scores, g its gradient and C its Hessian, the leverage
        is tr(C M), and leaving the row out moves its scores by M u, where u = (I − C M)⁻¹ g."""
        assert self.whitener is not None
        loss, outputs = self.fit.loss, len(self.fit.coef)
        factors = np.split(self.whitener, outputs)
        leverage, gain, shift = np.empty((3, len(batch)))
        step = max(_BLOCK_CELLS // (outputs * self.rank), 64)
        for start in range(0, len(batch), step):
            at = slice(start, start + step)
            rows, values = batch[at], found.scores[at]
            roots = np.stack([rows.x.matvec(part[1:]) + part[0] for part in factors], axis=1)
            covariances, weights = roots @ roots.mT, row_weights(rows)[:, None, None]
            hat = weights * loss.second_derivative(rows.y, values) @ covariances
            slopes = weights * loss.derivative(rows.y, values)[:, :, None]
            remainder = np.eye(outputs) - hat
            is_pinned = ~(np.linalg.det(remainder) > 1 - _LEVERAGE_OF_ONE)
            remainder[is_pinned], slopes[is_pinned] = np.eye(outputs), np.nan
            steps = np.linalg.solve(remainder, slopes)
            moves = covariances @ steps
            leverage[at] = np.einsum("ikk->i", hat)
            gain[at], shift[at] = (
                (slopes * moves).sum(axis=(1, 2)),
                (steps * moves).sum(axis=(1, 2)),
            )
        found = replace(found, leverage=leverage)
        return self._after_one_step(found, gain, shift) if self.is_defined else found

    def _after_one_step(self, found: Measures, gain: Floats, shift: Floats) -> Measures:
        """One Newton step without the row: `gain` is the fall in the other rows' deviance, and
        `shift` the squared length of the step in standard errors. t² = d² + gain, D = shift / k."""
        studentized = np.copysign(np.sqrt(found.residual**2 + gain), found.residual)
        if not self.fit.design.is_classifier:  # a user's likelihood has no known deviance
            studentized = np.full(len(gain), np.nan)
        return replace(found, studentized=studentized, cooks_distance=shift / self.rank)

    @property
    def rank(self) -> int:
        assert self.whitener is not None
        return int(self.whitener.shape[1])


def _root_weighted(batch: Batch, values: Floats) -> Floats:
    return values if batch.weights is None else values * np.sqrt(batch.weights)


def _hessian(fit: Fit, rows: FreshRows) -> CrossProducts | Floats:
    batch = rows.batch
    second = fit.loss.second_derivative(batch.y, scores(fit, batch.x))
    second = (second.T * row_weights(batch)).T
    if second.ndim == 1:
        return CrossProducts.of(replace(batch, weights=second))
    return weighted_gram(batch, second, np.zeros(fit.coef.shape[1]))


def _whitener(fit: Fit, hessian: CrossProducts | Floats) -> Floats | None:
    if isinstance(hessian, CrossProducts):
        if not hessian.weight:
            return None
        factor = factorise(hessian, fit.design.intercept)
        return factor.in_data_units(factor.whitener)[:-1][:, factor.kept]
    is_fitted = np.isfinite(fit.coef)
    is_fitted[:, 0] = fit.design.intercept
    hessian = hessian.reshape(fit.coef.size, fit.coef.size)
    sizes = np.sqrt(hessian.diagonal())
    scales = np.divide(is_fitted.ravel(), sizes, out=np.zeros_like(sizes), where=sizes > 0)
    values, vectors = np.linalg.eigh(hessian * scales * scales[:, None])
    is_kept = values > 1e-13
    return np.asarray(scales[:, None] * vectors[:, is_kept] / np.sqrt(values[is_kept]))


def _in_place(influence: Influence, rows: FreshRows) -> pl.DataFrame:
    measures, table = influence(rows.batch), np.full((len(COLUMNS), len(rows.usable)), np.nan)
    for column, name in zip(table, COLUMNS, strict=True):
        column[rows.usable] = getattr(measures, name)
    return pl.DataFrame(dict(zip(COLUMNS, table, strict=True)), nan_to_null=True)
