"""Inverses of symmetric matrices in float64, as roots."""

import numpy as np

from leastwise.arrays import Floats

_FLAT = 1e-14  # a curvature this small beside the others is only rounding
_WIDE_COLUMNS = 64


def triangular_inverse(lower: Floats) -> Floats:
    """By halves: NumPy's own inverse does not know that the matrix is triangular."""
    if len(lower) <= _WIDE_COLUMNS:
        return np.asarray(np.linalg.inv(lower), dtype=np.float64)
    half = len(lower) // 2
    result = np.zeros_like(lower)
    result[:half, :half] = first = triangular_inverse(lower[:half, :half])
    result[half:, half:] = second = triangular_inverse(lower[half:, half:])
    result[half:, :half] = -second @ lower[half:, :half] @ first
    return result


def inverse_cholesky(matrix: Floats) -> Floats:
    """L⁻¹, where L Lᵀ is the matrix. Only its lower triangle is read."""
    return triangular_inverse(np.asarray(np.linalg.cholesky(matrix), dtype=np.float64))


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
            return triangular_inverse(lower).T / sizes[:, None], True
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(balanced)
    kept = np.abs(values) > _FLAT * np.abs(values).max()
    return vectors[:, kept] / np.sqrt(np.abs(values[kept])) / sizes[:, None], False
