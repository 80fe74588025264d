"""The test that a smooth is 0, after Wood (2013, Biometrika 100, 221)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.inference.distributions import f_tail


@dataclass(frozen=True)
class SmoothTest:
    name: str
    edf: float
    most: int  # the edf that its basis allows
    df: float | None = None  # of the test
    statistic: float | None = None  # F; or where the dispersion is known, χ² over its df
    p_value: float | None = None


def smooth_test(
    coef: Floats, factor: Floats, gram: Floats, rank: float, residual_df: float
) -> tuple[float, float] | None:
    """F and p. With f the smooth's values in the rows and V their covariance, it is fᵀ V⁻ f / r
    for an inverse of the fractional rank r.

    That inverse takes the first ⌊r⌋ − 1 axes of V whole, and weights the next two by
    [[1, ±ρ], [±ρ, ν]], where ν = r − ⌊r⌋ and ρ² = ν (1 − ν) / 2. So the sum has the mean and
    the variance of a χ² on r. The sign is arbitrary, and the two p are averaged.
    """
    values, vectors = np.linalg.eigh(gram)
    root = (vectors * np.sqrt(values.clip(0))).T
    axes, sizes, _ = np.linalg.svd(root @ factor, full_matrices=False)
    if not (count := int((sizes > 1e-7 * sizes.max(initial=0.0)).sum())):
        return None
    z = axes[:, :count].T @ root @ coef / sizes[:count]
    rank = min(max(rank, 1.0), count)
    whole, part = int(rank), rank % 1
    squares, cross = z[:whole] @ z[:whole], 0.0
    if part:
        squares += part * z[whole] ** 2
        cross = 2 * math.sqrt(part * (1 - part) / 2) * z[whole - 1] * z[whole]
    tails = f_tail((squares + np.array([cross, -cross])) / rank, rank, residual_df)
    return float(squares / rank), float(tails.mean())
