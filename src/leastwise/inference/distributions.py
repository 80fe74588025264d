"""Tails of Student's t, F and χ², and t's critical values.

Every table of coefficients needs them, and importing SciPy's takes longer than a small fit.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.compiled import calls

_ENDLESS_DF = 1e25  # at which t is normal to the last digit
_MOST_STEPS = 100


def f_tail(statistic: ArrayLike, df: ArrayLike, residual_df: ArrayLike) -> Floats:
    """P(F > statistic) = Iₓ(residual_df / 2, df / 2), at 1 / x = 1 + statistic df / residual_df."""
    return _f_tail(statistic, df, residual_df)[0]


def t_tails(statistic: ArrayLike, df: ArrayLike) -> Floats:
    """P(|t| > |statistic|)."""
    with np.errstate(over="ignore"):
        return f_tail(np.square(statistic), 1.0, df)


def chi2_tail(statistic: ArrayLike, df: ArrayLike) -> Floats:
    return f_tail(np.divide(statistic, df), df, math.inf)


def critical_value(df: ArrayLike, level: float) -> Floats:
    """The c with P(|t| > c) = 1 − level, by Newton's method on log P, which is concave in log c."""
    distinct, places = np.unique(df, return_inverse=True)
    wanted = math.log1p(-level)
    squares = np.full(len(distinct), -2 * wanted)
    for _ in range(_MOST_STEPS):
        tails, slopes = _f_tail(squares, 1.0, distinct)
        steps = (np.log(tails) - wanted) * tails / slopes
        squares *= np.exp(steps)
        if not (np.abs(steps) > 1e-9).any():
            break
    return np.asarray(np.sqrt(squares)[places]).reshape(np.shape(df))


def _f_tail(statistic: ArrayLike, df: ArrayLike, residual_df: ArrayLike) -> tuple[Floats, Floats]:
    """With minus its derivative in the statistic's logarithm. NaN where a df is not positive."""
    top, bottom = (np.where(np.greater(one, 0), one, np.nan) for one in (df, residual_df))
    bottom = np.minimum(bottom, _ENDLESS_DF)
    return calls.incomplete_beta(bottom / 2, top / 2, np.maximum(statistic, 0.0) * (top / bottom))
