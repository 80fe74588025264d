"""Compiled passes that multiply each row by a vector, and by the result, in one reading."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.running.jit import kernel
from leastwise.running.simd import (
    LANES,
    LINE,
    address,
    differentiate,
    load,
    prefetch,
    spread,
    store,
    total,
    zeros,
)

_ENTRIES_AHEAD = 48
_RUN_ROWS = 32  # stay in the cache between their two uses


@kernel
def dense_gradient(
    x: Floats,
    y: Floats,
    weights: Floats,
    coef: Floats,
    derivative: tuple[int, float],
    scores: Floats,
) -> Floats:
    """Σ w ∂loss/∂s [1, x], for s = `scores` + [1, x] · coef, which is left in `scores`."""
    (rows, width), like = x.shape, zeros(1)
    whole = width // LANES * LANES
    sums, slopes = np.zeros(1 + width), np.zeros(_RUN_ROWS)
    for start in range(0, rows, _RUN_ROWS):
        run, level = x[start : start + _RUN_ROWS], 0.0
        for r in range(len(run)):
            products = like
            for j in range(0, whole, LANES):
                products += load(run, r * width + j, like) * load(coef, 1 + j, like)
            score = scores[start + r] + coef[0] + total(products)
            for j in range(whole, width):
                score += run[r, np.uint64(j)] * coef[np.uint64(1 + j)]
            scores[start + r] = slopes[r] = score
        for r in range(len(run)):
            for j in range(0, 8 * width, LINE):
                prefetch(address(run, width * (_RUN_ROWS + r)) + j)
            differentiate(derivative, y[start + r], address(slopes, r), 1)
            slopes[r] *= weights[start + r]
            level += slopes[r]
        sums[0] += level
        for j in range(0, whole, LANES):
            products = like
            for r in range(len(run)):
                products += load(run, r * width + j, like) * spread(slopes[r], like)
            store(sums, 1 + j, load(sums, 1 + j, like) + products)
        for j in range(whole, width):
            product = 0.0
            for r in range(len(run)):
                product += run[r, np.uint64(j)] * slopes[r]
            sums[1 + j] += product
    return sums


@kernel
def sandwich(
    starts: Ints, columns: Ints, entries: Floats, weights: Floats, scores: Floats, pairs: Floats
) -> None:
    """scores ← w ⊙ (scores + X v) and u += Xᵀ scores, for sparse X and `pairs` = [v, u].

    Side by side, vⱼ and uⱼ come from memory together. Unsigned indices spare the test for a
    negative one.
    """
    ahead, last = np.uint64(_ENTRIES_AHEAD), np.uint64(len(columns) - 1)
    for i in range(len(scores)):
        start, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        score = scores[i]
        for at in range(start, stop):
            prefetch(address(pairs, 2 * columns[min(at + ahead, last)]))
            score += entries[at] * pairs[np.uint32(columns[at]), 0]
        score *= weights[i]
        scores[i] = score
        for at in range(start, stop):
            pairs[np.uint32(columns[at]), 1] += entries[at] * score
