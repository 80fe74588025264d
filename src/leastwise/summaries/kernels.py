"""Compiled loops for long, narrow arrays, where BLAS spends its time packing, not multiplying."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.jit import kernel

_ROWS = 256  # a transposed block of this many rows stays in the first-level cache
_POOL_EVERY = 64 * _ROWS  # short running sums keep rounding errors from piling up


@kernel
def narrow_gram(x: Floats, y: Floats, weights: Floats | None, origin: Floats) -> Floats:
    """Zᵀ Z for Z = √w ⊙ [1, X − origin, y − origin]."""
    n, width = x.shape[0], x.shape[1] + 2
    padded = (width + 2) // 3 * 3
    block = np.zeros((padded, _ROWS))
    running, sums = np.zeros((padded, padded)), np.zeros((padded, padded))
    for start in range(0, n, _ROWS):
        rows = min(_ROWS, n - start)
        source, response = x[start : start + rows], y[start : start + rows]
        for j in range(width - 2):
            line, shift = block[j + 1], origin[j + 1]
            for r in range(rows):
                line[r] = source[r, j] - shift
        for r in range(rows):
            block[0, r] = 1.0
            block[width - 1, r] = response[r] - origin[width - 1]
        if weights is not None:
            for r in range(rows):
                block[0, r] = np.sqrt(weights[start + r])
            for j in range(1, width):
                for r in range(rows):
                    block[j, r] *= block[0, r]
        for i in range(0, padded, 3):
            for j in range(i, padded, 3):
                _add_tile(block, rows, i, j, running)
        if (start + _ROWS) % _POOL_EVERY == 0 or start + rows == n:
            for i in range(width):
                for j in range(i, width):
                    sums[j, i] = sums[i, j] = sums[i, j] + running[i, j]
                    running[i, j] = 0.0
    return sums[:width, :width]


@kernel
def _add_tile(block: Floats, rows: int, i: int, j: int, sums: Floats) -> None:
    """Nine dot products at once: six loads feed nine vector sums that stay in registers."""
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
    for r in range(rows):
        a0, a1, a2 = block[i, r], block[i + 1, r], block[i + 2, r]
        b0, b1, b2 = block[j, r], block[j + 1, r], block[j + 2, r]
        s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
        s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
        s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
    for k, (s0, s1, s2) in enumerate(((s00, s01, s02), (s10, s11, s12), (s20, s21, s22))):
        sums[i + k, j] += s0
        sums[i + k, j + 1] += s1
        sums[i + k, j + 2] += s2
