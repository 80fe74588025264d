"""Finding the rows that are alone in a level, or come to be once others are dropped."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Ints, Mask


def surviving_levels(counts: Ints, sums: Ints) -> Mask:
    """Which levels still have rows, when every row that is alone in one has gone.

    `counts` has each level's rows, and `sums` (levels × categories) the sums of those rows' slots.
    Where one row is left, the sums are its slots. So no row is read, and each goes once.
    """
    counts, sums = counts.copy(), sums.copy()
    alone = np.flatnonzero(counts == 1)
    while len(alone):
        rows = sums[alone]
        # A row that is alone in several levels is taken from the first of them.
        firsts = rows[np.arange(len(rows)), (counts[rows] == 1).argmax(axis=1)]
        rows = rows[firsts == alone]
        np.subtract.at(counts, rows, 1)
        np.subtract.at(sums, rows, rows[:, None, :])
        alone = np.unique(rows[counts[rows] == 1])
    return counts > 0
