"""Conjugate gradients, for one right side or for a table of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from leastwise.arrays import Floats

Operator: TypeAlias = Callable[[Floats], Floats]

_LEAST_SLOPE = 1e-60  # a step's slope, beside the first


def conjugate_steps(
    product: Operator,
    precondition: Operator,
    residuals: Floats,
    solution: Floats,
    noise: Floats | float = 0.0,
) -> Iterator[tuple[Floats, Floats]]:
    """Move the solution of A x = `residuals` from those into `solution`, bit by bit and in place.

    Yields each step's length, and the fall that it brings in xᵀA x / 2 − xᵀb, for each right side.
    A direction is made conjugate to the last outright, d ← z − d (zᵀA d) / (dᵀA d), so the
    preconditioner may change from one step to the next. It must give a new array, z.
    It stops once zᵀr is mere `noise`, which for a singular A would lead ever further astray.
    """
    direction, scratch = precondition(residuals), np.empty_like(solution)
    slope = dots(direction, residuals)
    least = np.maximum(_LEAST_SLOPE * slope, noise)
    while (np.abs(slope) > least).any():
        image = product(direction)
        curvature = dots(direction, image)
        if not (curvature > 0).any():
            return
        length = ratios(slope, curvature)
        solution += np.multiply(direction, length, out=scratch)
        residuals -= np.multiply(image, length, out=scratch)
        yield length, length * slope / 2
        guess = precondition(residuals)
        direction *= -ratios(dots(guess, image), curvature)
        direction += guess
        slope = dots(direction, residuals)


def ratios(tops: Floats, bottoms: Floats) -> Floats:
    """0 where the bottom is."""
    return np.asarray(np.divide(tops, bottoms, out=np.zeros_like(tops), where=bottoms > 0))


def dots(left: Floats, right: Floats) -> Floats:
    """Of two vectors, or of two tables column by column."""
    return np.asarray(left @ right if left.ndim == 1 else np.einsum("ij,ij->j", left, right))
