"""Compiled loops over sparse rows."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.jit import kernel


@kernel
def sandwich(
    starts: Ints,
    columns: Ints,
    entries: Floats,
    weights: Floats,
    vector: Floats,
    scores: Floats,
    out: Floats,
) -> None:
    """scores ← w ⊙ (scores + X v) and out += Xᵀ scores, reading each row of X once.

    Unsigned indices spare the test for a negative one.
    """
    for i in range(len(scores)):
        start, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        score = scores[i]
        for at in range(start, stop):
            score += entries[at] * vector[np.uint32(columns[at])]
        score *= weights[i]
        scores[i] = score
        for at in range(start, stop):
            out[np.uint32(columns[at])] += entries[at] * score
