"""Solving with a Hessian that may be singular or, for a user's loss, indefinite."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.summaries.cholesky import inverted

_FLAT = 1e-14  # a curvature this small beside the others is only rounding


def inverse_root(hessian: Floats) -> tuple[Floats, bool]:
    """F with F Fᵀ = H⁻¹, and whether H is positive definite.

    If it is not, F Fᵀ inverts |H| in the directions that are not flat, so −F Fᵀ g leads downhill.
    """
    sizes = np.sqrt(np.abs(hessian.diagonal()))
    sizes[sizes == 0] = 1.0
    balanced = hessian / sizes / sizes[:, None]
    try:
        lower = np.asarray(np.linalg.cholesky(balanced), dtype=np.float64)
        if (lower.diagonal() ** 2 > _FLAT).all():
            return inverted(lower).T / sizes[:, None], True
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(balanced)
    kept = np.abs(values) > _FLAT * np.abs(values).max()
    return vectors[:, kept] / np.sqrt(np.abs(values[kept])) / sizes[:, None], False


def newton_step(root: Floats, gradient: Floats) -> Floats:
    return -(root @ (gradient @ root))
