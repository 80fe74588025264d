"""Moving a group's effect straight to its best value, where Newton's steps would crawl.

Under a binomial loss, the terms may fit every row of a short group almost exactly. Its loss is then
two exponential tails, down which each step moves the effect by 1 or less, however far it has to go.
"""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.solvers.absorbing.buckets import Bucket

_IMBALANCE = 0.25  # the sum of a group's slopes, beside the sum of their sizes
_SHARE_SLOPE = 0.1  # adds to the size for a share, whose slope is 0 at its best score
_EXTREME_SCORE = 40.0  # a score past which all rows of a group pull the same way
_PRECISION = 1e-3


def balancing_shifts(loss: Loss, bucket: Bucket, scores: Floats, slopes: Floats) -> Floats:
    """For each group whose slopes are far from adding up to 0, the shift after which they do.
    It is found by bisection, and is 0 for the other groups."""
    rows, pattern = bucket.rows, bucket.pattern
    sizes = np.abs(slopes) + np.where(loss.recession(rows.y) == 0, _SHARE_SLOPE, 0.0)
    sums = pattern.by_group(rows.weighted(slopes))
    is_off = np.abs(sums) > _IMBALANCE * pattern.by_group(rows.weighted(sizes))
    shifts = np.zeros(len(sums))
    if not is_off.any():
        return shifts
    is_chosen = pattern.to_rows(is_off)
    y, weights, scores = rows.y[is_chosen], rows.row_weights[is_chosen], scores[is_chosen]
    counts = np.diff(pattern.starts)[is_off]
    starts = np.cumsum(counts) - counts
    low = -np.maximum.reduceat(scores, starts) - _EXTREME_SCORE
    width = -np.minimum.reduceat(scores, starts) + _EXTREME_SCORE - low
    while _PRECISION < width.max() < np.inf:
        width /= 2
        trial = scores + np.repeat(low + width, counts)
        is_too_low = np.add.reduceat(weights * loss.derivative(y, trial), starts) < 0
        low = np.where(is_too_low, low + width, low)
    shifts[is_off] = low + width / 2
    return shifts
