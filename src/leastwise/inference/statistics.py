"""Figures that describe a fit as a whole. None stands for one that does not apply."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.losses import Loss
from leastwise.losses.parametric import Parametric
from leastwise.matrix import Batch
from leastwise.solvers import Estimate
from leastwise.solvers.problem import Bread


@dataclass(frozen=True)
class Statistics:
    r_squared: float | None = None
    adj_r_squared: float | None = None
    sigma: float | None = None
    f_statistic: float | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    deviance: float | None = None
    null_deviance: float | None = None
    dispersion: float | None = None
    theta: float | None = None
    within_r_squared: float | None = None
    # The coefficients and absorbed effects estimated, where no penalty blurs the count.
    # Of smooths, their effective degrees of freedom.
    rank: int | float | None = None

    @property
    def parameters(self) -> int:
        """Those that the AIC counts: coefficients, variances, correlations and any of the loss."""
        return round((self.aic or 0.0) / 2 + (self.log_likelihood or 0.0))

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        rows: float,
        intercept: bool,
        is_quasi: bool = False,
        saturated: float | None = None,
    ) -> Statistics:
        """`saturated` is as for `log_likelihood`."""
        loss, total, gain, rank = estimate.loss, estimate.loss_sum, estimate.gain, None
        if estimate.bread is not None:
            rank = estimate.edf or estimate.count_terms(intercept)
            rank, intercept = rank + estimate.absorbed.rank, intercept or estimate.absorbed.rank > 0
        found = cls(rank=rank, theta=_theta(estimate))
        if total is None:
            return found
        if loss.has_residual_variance:
            assert gain is not None
            found = cls.of_squares(2 * gain, 2 * total, rows, rank, intercept, estimate.log_weights)
            found = replace(found, dispersion=found.sigma and found.sigma**2)
        elif loss.has_dispersion or is_quasi:
            found = replace(found, dispersion=_pearson(estimate, rows - (rank or rows)))
        elif loss.is_likelihood:
            found = replace(found, dispersion=1.0)
        if gain is not None:
            found = replace(found, deviance=2 * total, null_deviance=2 * (total + gain))
        if is_quasi or (value := log_likelihood(estimate, saturated)) is None:
            return found
        if rank is None:
            return replace(found, log_likelihood=value)
        known = cls.of_likelihood(value, rank + other_parameters(loss), rows)
        return replace(found, log_likelihood=value, aic=known.aic, bic=known.bic)

    @classmethod
    def of_likelihood(cls, log_likelihood: float, parameters: float, rows: float) -> Statistics:
        """AIC = 2k − 2 log L and BIC = k log n − 2 log L."""
        deviance = -2 * log_likelihood
        return cls(
            log_likelihood=log_likelihood,
            aic=deviance + 2 * parameters,
            bic=deviance + math.log(rows) * parameters,
            rank=parameters,
        )

    @classmethod
    def of_squares(
        cls,
        explained: float,
        residual: float,
        rows: float,
        rank: float | None,
        intercept: bool,
        log_weights: float = 0.0,
    ) -> Statistics:
        """From weighted sums of squares, taken about the mean if there is an intercept.

        log L = (Σ log w − n (log 2π + 1 + log(RSS/n))) / 2, and sigma counts as a parameter.
        """
        total = explained + residual
        r_squared = explained / total if total else None
        if rank is None or rows <= rank:
            return cls(r_squared, rank=rank)
        constants = 1 if intercept else 0
        variance, slopes = residual / (rows - rank), rank - constants
        likelihood = cls()
        if residual:
            spread = math.log(2 * math.pi) + 1 + math.log(residual) - math.log(rows)
            likelihood = cls.of_likelihood((log_weights - rows * spread) / 2, rank + 1, rows)
        return replace(
            likelihood,
            r_squared=r_squared,
            adj_r_squared=1 - variance / (total / (rows - constants)) if total else None,
            sigma=math.sqrt(variance),
            f_statistic=explained / slopes / variance if slopes and residual else None,
            rank=rank,
        )


def log_likelihood(estimate: Estimate, saturated: float | None = None) -> float | None:
    """log L = the saturated model's − deviance / (2 φ). An unknown φ is deviance / Σ w, as in R.

    The `saturated` model's takes a pass, unless it is given.
    """
    loss, total, rows = estimate.loss, estimate.loss_sum, estimate.rows
    if total is None or rows is None or not loss.has_log_likelihood:
        return None
    if loss.n_classes or not loss.overrides("saturated_log_likelihood"):
        return -total
    dispersion = 2 * total / rows.sum(_weight) if loss.has_dispersion else 1.0
    if not dispersion > 0:
        return None
    if saturated is None:
        saturated = rows.sum(partial(loss.saturated_log_likelihood, dispersion=dispersion))
    return saturated - total / dispersion


def other_parameters(loss: Loss) -> int:
    """Those of the likelihood that are estimated, apart from the coefficients."""
    is_free = isinstance(loss, Parametric) and loss.in_likelihood and loss.is_estimated
    return int(is_free or loss.has_dispersion)


def _pearson(estimate: Estimate, df: float) -> float | None:
    """Σ w (y − μ)² / V(μ) / df, in which each square is slope² / information."""
    if estimate.bread is None or estimate.rows is None or df < 1:
        return None
    return estimate.rows.sum(partial(_pearson_squares, estimate.bread)) / df


def _pearson_squares(bread: Bread, batch: Batch) -> float:
    slopes, information = bread.derivatives(batch)
    return batch.total(slopes[:, 0] ** 2 / np.maximum(information, np.finfo(float).tiny))


def _weight(batch: Batch) -> float:
    return float(batch.row_weights.sum())


def _theta(estimate: Estimate) -> float | None:
    """The negative binomial's, which is the loss's own parameter or has a score of its own."""
    loss = estimate.loss
    if isinstance(loss, Parametric):
        return loss.parameter if loss.in_likelihood else None
    if loss.has_named_scores:
        for score, row in zip(loss.named_scores(), estimate.coef, strict=True):
            if score.logarithm_of == "theta":
                return math.exp(row[0])
    return None
