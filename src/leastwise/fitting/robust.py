"""Replacing a fit's classical covariance by a robust or clustered one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import UsageError, option
from leastwise.inference.sandwich import Bread, clustered, robust
from leastwise.matrix import Batch
from leastwise.results import Fit
from leastwise.running.stream import Stream


def with_sandwich(fit: Fit, batches: Stream[Batch], bread: Bread, slopes: Floats | None) -> Fit:
    """`slopes` are the last whitened coefficients, which all vanish if the model's slopes do."""
    classical, settings, rows = fit.covariance, fit.settings, fit.census.rows
    assert classical is not None
    if settings.cluster is not None:
        sandwich = clustered(batches, bread, rows)
    elif bread.outputs > 1 and settings.cov in ("hc2", "hc3"):
        raise UsageError(
            f"{settings.cov} needs one leverage for each row, so it serves at most two classes.\n"
            f"Use {option('cov', 'hc1')}."
        )
    else:
        sandwich = robust(batches, bread, settings.cov, rows, classical.df)
    covariance = sandwich.covariance
    if classical.unknown is not None:
        more = False if covariance.unknown is None else covariance.unknown
        covariance = replace(covariance, unknown=classical.unknown | more)
    is_testable = slopes is not None and fit.statistics.f_statistic and covariance.unknown is None
    f_statistic = _wald(slopes, sandwich.meat) if slopes is not None and is_testable else None
    return replace(
        fit,
        covariance=covariance,
        statistics=replace(fit.statistics, f_statistic=f_statistic),
        warnings=(*fit.warnings, *sandwich.warnings),
    )


def _wald(slopes: Floats, meat: Floats) -> float | None:
    """F = cᵀ M⁻¹ c / q for the q whitened slopes c; None if M is singular, as with few clusters."""
    count = len(slopes)
    block = meat[-count:, -count:]
    try:
        root = np.linalg.cholesky(block)
    except np.linalg.LinAlgError:
        return None
    if (root.diagonal() ** 2 < 1e-10 * block.diagonal()).any():
        return None
    return float(slopes @ np.linalg.solve(block, slopes) / count)
