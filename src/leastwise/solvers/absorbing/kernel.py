"""`Pattern.swept`, compiled: a register holds one row of several columns."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.matrix import Batch
from leastwise.running.jit import kernel, read_only
from leastwise.running.simd import LANES, aligned, load, spread, store, zeros


def swept(
    slots: Ints, starts: Ints, weights: Floats | None, table: Floats, rows: Batch | None
) -> tuple[Floats, Floats]:
    unknowns, width = table.shape
    lanes = -(-width // LANES) * LANES
    padded, sums = aligned(unknowns, lanes), aligned(unknowns + 1, lanes)
    work, padded[:, :width] = aligned(0 if rows is None else len(rows), lanes), table
    if rows is not None:
        work[:, : width - 1], work[:, width - 1] = rows.x.to_numpy(), rows.y
    pattern = slots, starts, np.zeros(0) if weights is None else np.ascontiguousarray(weights)
    _sweep(*map(read_only, pattern), padded, work, sums)  # type: ignore[arg-type, call-arg]
    return work[:, :width], sums[:, :width]


@kernel
def _sweep(
    slots: Ints, starts: Ints, weights: Floats, table: Floats, work: Floats, sums: Floats
) -> None:
    width, first, zero = table.shape[1], min(len(starts), 1), zeros(1)
    for lane in range(0, width, LANES):
        squares = zero
        for group in range(len(starts) - 1 if first else 1):
            start, stop = (starts[group], starts[group + 1]) if first else (0, len(slots))
            centre, mean, total = zero, zero, 0.0
            if first and len(work):
                for i in range(start, stop):
                    weight = weights[i] if len(weights) else 1.0
                    centre += spread(weight, zero) * load(work, i * width + lane, zero)
                    total += weight
                centre, total = centre * spread(1.0 / total, zero), 0.0
            # The first round finds the group's mean, and the second takes it out.
            for is_last in range(1 - first, 2):
                for i in range(start, stop):
                    weight = weights[i] if len(weights) else 1.0
                    value = load(work, i * width + lane, zero) - centre if len(work) else zero
                    for j in range(first, slots.shape[1]):
                        value -= load(table, slots[i, j] * width + lane, zero)
                    if not is_last:
                        mean, total = mean + spread(weight, zero) * value, total + weight
                        continue
                    value -= mean
                    weighted = spread(weight, zero) * value
                    squares += weighted * value
                    for j in range(first, slots.shape[1]):
                        place = slots[i, j] * width + lane
                        store(sums, place, load(sums, place, zero) + weighted)
                    if len(work):
                        store(work, i * width + lane, value)
                mean = mean * spread(1.0 / total, zero)
        store(sums, len(table) * width + lane, squares)
