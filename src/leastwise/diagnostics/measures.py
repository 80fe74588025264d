"""What each row contributes to a fit: its residual, its leverage and its influence."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.dataset import Given, Needs, Rows, reopen
from leastwise.dataset.reopening import OPTIONAL_ROLES
from leastwise.fitting.route import least_squares
from leastwise.inference.sandwich import LEVERAGE_OF_ONE
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.matrix.inverses import inverse_root
from leastwise.objective.passes import weighted_gram
from leastwise.results import Fit
from leastwise.results.sets import ready_to_predict
from leastwise.running.stream import Stream
from leastwise.summaries import CrossProducts, factorise
from leastwise.summaries.residuals import Residuals
from leastwise.summaries.variances import RowVariances, score_roots

COLUMNS = ("fitted", "residual", "studentized", "leverage", "cooks_distance")


def diagnose(fit: Fit, given: Given, batch_rows: int | None = None) -> pl.DataFrame:
    """`COLUMNS` for each row of the data, taken as one of those that were fitted."""
    rows = read_rows(fit, given, batch_rows)
    return pl.concat(rows.map(partial(_table_of_all_rows, Influence.of(fit, rows))), rechunk=True)


def read_rows(fit: Fit, given: Given, batch_rows: int | None = None) -> Stream[Rows]:
    optional = set(OPTIONAL_ROLES) - given.roles.keys()
    roles = fit.settings.roles
    data = reopen(
        fit.design,
        given,
        Needs(roles, optional_roles=optional),
        loss=fit.loss,
        batch_rows=batch_rows,
    )
    return ready_to_predict(fit, data.rows())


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
    variances: RowVariances | None  # under the inverse Hessian: (Xᵀ W X)⁻¹ for least squares
    residuals: Residuals | None = None

    @classmethod
    def of(cls, fit: Fit, rows: Stream[Rows]) -> Influence:
        """This reads the rows only if the fit has neither its sums nor a classical covariance."""
        covariance, dispersion, loss = fit.covariance, fit.statistics.dispersion, fit.loss
        if not has_hat_matrix(fit):
            return cls(fit, None)
        if (root := information_root(fit)) is not None and fit.mixed:
            return cls(fit, RowVariances(root))
        if fit.products is not None and not fit.settings.penalty.has_l1:
            solution = least_squares(fit.design, fit.settings, fit.products)
            root = solution.root
            return cls(fit, RowVariances(root) if root.size else None, solution.residuals)
        if covariance is not None and covariance.kind in ("classical", "quasi") and dispersion:
            return cls(fit, RowVariances(covariance.factor / np.sqrt(dispersion)))
        is_wide = fit.coef.size > tuning.GRAM_COLUMNS
        if fit.is_shrunk or is_wide or not (loss.has_second_derivative or loss.in_units_of_y):
            return cls(fit, None)
        origin = _origin(fit, rows)
        root = _root(fit, origin, rows.sum(partial(_hessian, fit, origin)))
        if fit.binding and root.size:
            root = fit.binding.restrict(root)
        return cls(fit, RowVariances(root) if root.size else None)

    @property
    def is_defined(self) -> bool:
        """Whether studentised residuals and Cook's distances are."""
        has_scale = bool(self.fit.statistics.dispersion) or self.fit.loss.is_likelihood
        return self.variances is not None and has_scale and not self.fit.is_shrunk

    @property
    def whitener(self) -> Floats:
        assert self.variances is not None
        return self.variances.factor

    @property
    def rank(self) -> float:
        """The sum of the leverages."""
        return self.fit.mixed.edf if self.fit.mixed else int(self.whitener.shape[1])

    def __call__(self, batch: Batch) -> Measures:
        """Of a row that stands for several, the figures are those of one of them."""
        batch = batch.without_frequency()
        found = self._residuals(batch, self.fit.scores(batch))
        if self.variances is None:
            return found
        with np.errstate(divide="ignore", invalid="ignore"):
            if found.scores.ndim > 1:
                return self._of_several_scores(batch, found)
            return self._of_one_score(batch, found, self.variances(batch.x))

    def _residuals(self, batch: Batch, scores: Floats) -> Measures:
        fit, roots = self.fit, np.sqrt(batch.row_weights)
        chances = fit.loss.probabilities(scores) if fit.loss.gives_probabilities else None
        fitted, residual = fit.response.residuals(fit.loss, batch, scores)
        if uses_deviance(fit):
            residual = weighted = residual * roots
        else:
            if self.residuals is not None:  # which keeps more digits
                residual = self.residuals(replace(batch, y=less_offset(batch, batch.y)))
            weighted = residual * roots
        unknown = np.full(len(batch), np.nan)
        return Measures(scores, chances, fitted, residual, weighted, unknown, unknown, unknown)

    def _of_one_score(self, batch: Batch, found: Measures, variances: Floats) -> Measures:
        """With h the leverage, e the weighted residual and k the rank, for least squares

        t = e / (σ₍ᵢ₎ √(1 − h)),  σ₍ᵢ₎² = ((n − k) σ² − e² / (1 − h)) / (n − k − 1),
        D = e² h / (k σ² (1 − h)²).
        """
        fit, loss, y = self.fit, self.fit.loss, batch.observed
        leverage = batch.weighted(variances * curvature(loss, y, found.scores))
        found = replace(found, leverage=leverage)
        if not self.is_defined:
            return found
        rest = np.where(leverage < LEVERAGE_OF_ONE, 1 - leverage, np.nan)
        df = fit.census.rows - self.rank
        if not fit.statistics.sigma:
            gain = batch.weighted(loss.derivative(y, found.scores)) ** 2 * variances / rest
            found = self._after_one_step(found, gain, gain / rest)
            if (dispersion := fit.statistics.dispersion or 1.0) == 1:
                return found
            others = ((fit.statistics.deviance or 0.0) - found.residual**2 / rest) / (df - 1)
            studentized = found.studentized / np.sqrt(others)
            cooks = found.cooks_distance / dispersion
            return replace(found, studentized=studentized, cooks_distance=cooks)
        errors = found.weighted
        if not fit.response.has_residuals:  # least squares on classes
            errors = np.sqrt(batch.row_weights) * -loss.derivative(y, found.scores)
        if fit.mixed:  # σ² is also the penalised sum of squares over these, and that is what falls
            df += sum(one.edf for one in fit.mixed.smooths)
        standardized = errors / (fit.statistics.sigma * np.sqrt(rest))
        studentized = standardized * np.sqrt((df - 1 or np.nan) / (df - standardized**2))
        cooks = standardized**2 * leverage / (self.rank * rest)
        return replace(found, studentized=studentized, cooks_distance=cooks)

    def _of_several_scores(self, batch: Batch, found: Measures) -> Measures:
        """With M the covariance of a row's scores, g its gradient and C its Hessian, the leverage
        is tr(C M), and leaving the row out moves its scores by M u, where u = (I − C M)⁻¹ g."""
        loss = self.fit.loss
        leverage, gain, shift = np.empty((3, len(batch)))
        for at, roots in score_roots(batch.x, self.whitener, len(self.fit.coef)):
            if _has_cut_points(self.fit):
                # Only cut − s counts. Far from 0 each is very uncertain, and squares would cancel.
                roots = roots - roots[:, :1]
            rows, values = batch[at], found.scores[at]
            hessians = rows.weighted(loss.hessian(rows.observed, values).to_numpy())
            slopes = rows.weighted(loss.derivative(rows.observed, values))[:, :, None]
            roots, hessians, slopes = _in_scores_used(roots, hessians, slopes)
            covariances, identity = roots @ roots.mT, np.eye(roots.shape[1])
            hat = hessians @ covariances
            remainder = identity - hat
            is_pinned = ~(np.linalg.det(remainder) > 1 - LEVERAGE_OF_ONE)
            remainder[is_pinned], slopes[is_pinned] = identity, np.nan
            steps = np.linalg.solve(remainder, slopes)
            moves, leverage[at] = covariances @ steps, np.einsum("ikk->i", hat)
            gain[at], shift[at] = ((one * moves).sum(axis=(1, 2)) for one in (slopes, steps))
        found = replace(found, leverage=leverage)
        return self._after_one_step(found, gain, shift) if self.is_defined else found

    def _after_one_step(self, found: Measures, gain: Floats, shift: Floats) -> Measures:
        """One Newton step without the row: `gain` is the fall in the other rows' deviance, and
        `shift` the squared length of the step in standard errors. t² = d² + gain, D = shift / k."""
        studentized = np.copysign(np.sqrt(found.residual**2 + gain), found.residual)
        if not uses_deviance(self.fit):
            studentized = np.full(len(gain), np.nan)
        return replace(found, studentized=studentized, cooks_distance=shift / self.rank)


def _in_scores_used(roots: Floats, hessians: Floats, slopes: Floats) -> tuple[Floats, ...]:
    """Without the scores on which a row's loss does not depend, such as all cut-points but two."""
    is_used = hessians.any(axis=2) | (slopes[:, :, 0] != 0)
    if (most := is_used.sum(axis=1).max(initial=1)) == is_used.shape[1]:
        return roots, hessians, slopes
    rows, used = np.arange(len(roots))[:, None], np.argsort(~is_used, axis=1)[:, :most]
    own = hessians[rows[:, :, None], used[:, :, None], used[:, None, :]]
    return roots[rows, used], own, slopes[rows, used]


def has_hat_matrix(fit: Fit) -> bool:
    """The information of a monotone curve ignores its bounds, and Huber's its far rows."""
    if not (fit.has_leverages and fit.mixed):
        return fit.has_leverages
    is_monotone = any(one.smooth and any(one.smooth.signs) for one in fit.design.factors)
    is_robust = fit.loss.resists_outliers
    return not (is_monotone or is_robust) and information_root(fit) is not None


def information_root(fit: Fit) -> Floats | None:
    """With smooths or random effects: F, where F Fᵀ = (Xᵀ W X + S)⁻¹ for their penalty S."""
    covariance, dispersion = fit.covariance, fit.statistics.dispersion
    if fit.mixed is None or covariance is None:
        return None
    if covariance.kind in ("classical", "quasi") and dispersion:
        return np.asarray(covariance.factor / np.sqrt(dispersion))
    return fit.mixed.bread


def uses_deviance(fit: Fit) -> bool:
    return fit.response.uses_deviance(fit.loss)


def less_offset(batch: Batch, values: Floats) -> Floats:
    return -batch.with_offset(-values)


def curvature(loss: Loss, y: Floats, scores: Floats) -> Floats:
    """A robust loss has the leverages of least squares: its own would be 0 for any far row."""
    return np.ones(scores.shape) if loss.in_units_of_y else loss.fisher_information(y, scores)


def _hessian(fit: Fit, origin: Floats, rows: Rows) -> CrossProducts | Floats:
    batch, scores = rows.batch, fit.scores(rows.batch)
    if scores.ndim == 1:
        second = curvature(fit.loss, batch.observed, scores)
        return CrossProducts.of(batch.with_roles(weights=batch.weighted(second), frequency=None))
    hessians = fit.loss.hessian(batch.observed, scores)
    return weighted_gram(batch, hessians, origin)


def _has_cut_points(fit: Fit) -> bool:
    return not fit.named_scores[0].has_intercept


def _origin(fit: Fit, rows: Stream[Rows]) -> Floats:
    """Of the Hessian of several scores: the dense columns' means, if constants can take them up."""
    origin, has_constants = np.zeros(fit.design.width), fit.is_term[:, 0].all()
    if len(fit.coef) > 1 and fit.means and (has_constants or _has_cut_points(fit)):
        for first in rows.head(1):
            origin[first.batch.x.dense_at] = fit.means.columns[first.batch.x.dense_at]
    return origin


def _root(fit: Fit, origin: Floats, hessian: CrossProducts | Floats) -> Floats:
    if isinstance(hessian, CrossProducts):
        return factorise(hessian, fit.design.intercept).root if hessian.weight else np.zeros(0)
    is_fitted = np.isfinite(fit.coef) & fit.is_term
    chosen = np.eye(fit.coef.size)[:, is_fitted.ravel()]
    root = chosen @ inverse_root(chosen.T @ hessian.reshape(len(chosen), -1) @ chosen)[0]
    for own in np.split(root, len(fit.coef)):
        own[0] -= origin @ own[1:]
    return np.asarray(root)


def _table_of_all_rows(influence: Influence, rows: Rows) -> pl.DataFrame:
    measures, table = influence(rows.batch), np.full((len(COLUMNS), len(rows.read)), np.nan)
    table[:, rows.usable] = [getattr(measures, name) for name in COLUMNS]
    return pl.DataFrame(dict(zip(COLUMNS, table, strict=True)), nan_to_null=True)
