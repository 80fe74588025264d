"""The delta method, from which every answer has its standard error."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.inference.covariance import coefficient_table
from leastwise.results import Fit


def delta_method(fit: Fit, estimates: Floats, jacobian: Floats, level: float) -> dict[str, Floats]:
    """The table of functions g(b) with these values and gradients J: their covariance is J V Jᵀ.

    J has a column for each entry of `fit.coef`. A row of NaN stands for an error that is unknown.
    """
    if (covariance := fit.covariance) is None:
        return coefficient_table(estimates, np.full(len(estimates), np.nan), fit.df, level)
    errors = np.linalg.norm(jacobian @ covariance.factor, axis=1)
    if covariance.unknown is not None:
        errors[jacobian[:, covariance.unknown].any(axis=1)] = np.nan
    errors[np.isnan(estimates)] = np.nan
    if not fit.binding:
        return covariance.table(estimates, errors, jacobian, level)
    is_fixed = fit.binding.fixes(jacobian) & ~np.isnan(errors)
    table = covariance.table(estimates, np.where(is_fixed, 0.0, errors), jacobian, level)
    return table | {key: np.where(is_fixed, np.nan, table[key]) for key in ("statistic", "p_value")}
