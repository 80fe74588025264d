"""Figures that describe a fit as a whole. None stands for one that does not apply."""

from __future__ import annotations

import math
from dataclasses import dataclass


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
        *,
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
        return cls(
            r_squared,
            1 - variance / (total / (rows - intercept)) if total else None,
            math.sqrt(variance),
            explained / slopes / variance if slopes and residual else None,
            likelihood.log_likelihood,
            likelihood.aic,
            likelihood.bic,
            rank,
        )
