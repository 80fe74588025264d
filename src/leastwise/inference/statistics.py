"""Figures that describe a fit as a whole. None stands for one that does not apply."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.losses import Loss
from leastwise.solvers import Estimate


@dataclass(frozen=True)
class Statistics:
    r_squared: float | None = None
    adj_r_squared: float | None = None
    sigma: float | None = None
    f_statistic: float | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    rank: int | None = None  # the coefficients estimated, where no penalty blurs the count

    @classmethod
    def of(cls, estimate: Estimate, loss: Loss, rows: int, intercept: bool) -> Statistics:
        total, gain, rank = estimate.loss_sum, estimate.gain, None
        if total is None or gain is None:
            return cls()
        if estimate.bread is not None:
            rank = int(np.isfinite(estimate.coef[:, 1 - intercept :]).sum())
        if loss.is_quadratic and loss.outputs == 1:
            return cls.of_squares(2 * gain, 2 * total, rows, rank, intercept, estimate.log_weights)
        if not loss.is_likelihood:
            return cls(rank=rank)
        return cls(log_likelihood=-total) if rank is None else cls.of_likelihood(-total, rank, rows)

    @classmethod
    def of_likelihood(cls, log_likelihood: float, parameters: int, rows: int) -> Statistics:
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
        rows: int,
        rank: int | None,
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
        variance, slopes = residual / (rows - rank), rank - intercept
        likelihood = cls()
        if residual:
            spread = math.log(2 * math.pi) + 1 + math.log(residual) - math.log(rows)
            likelihood = cls.of_likelihood((log_weights - rows * spread) / 2, rank + 1, rows)
        return replace(
            likelihood,
            r_squared=r_squared,
            adj_r_squared=1 - variance / (total / (rows - intercept)) if total else None,
            sigma=math.sqrt(variance),
            f_statistic=explained / slopes / variance if slopes and residual else None,
            rank=rank,
        )
