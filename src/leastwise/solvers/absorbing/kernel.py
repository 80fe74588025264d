"""`Pattern.swept`, compiled: a register holds one row of several columns."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.matrix import Batch
from leastwise.running.jit import kernel, read_only
from leastwise.running.simd import LANES, aligned, load, spread, store, whole_registers, zeros

_RUN = 256  # rows


def swept(
    slots: Ints, starts: Ints, weights: Floats | None, table: Floats, rows: Batch | None
) -> tuple[Floats, Floats]:
    unknowns, width = table.shape
    lanes = whole_registers(width)
    padded, sums = aligned(unknowns, lanes), aligned(unknowns + 1, lanes)
    work, padded[:, :width] = aligned(0 if rows is None else len(rows), lanes), table
    weights = read_only(np.zeros(0) if weights is None else np.ascontiguousarray(weights))
    slots, starts = read_only(slots), read_only(starts)
    if rows is not None:
        _pack(read_only(rows.x.to_numpy()), read_only(rows.y), starts, weights, work)
    ends = starts if len(starts) else read_only(np.r_[: len(slots) : _RUN, len(slots)])
    scratch = aligned(_RUN + np.diff(ends).max(initial=0), LANES)
    _sweep(slots, ends, min(len(starts), 1), weights, padded, work, sums, scratch)
    return work[:, :width], sums[:, :width]


@kernel
def _pack(x: Floats, y: Floats, starts: Ints, weights: Floats, work: Floats) -> None:
    """work ← M [x, y]."""
    width, zero = work.shape[1], zeros(1)
    for group in range(max(len(starts) - 1, 1)):
        start, stop = (starts[group], starts[group + 1]) if len(starts) else (0, len(y))
        for i in range(np.uint64(start), np.uint64(stop)):
            for j in range(np.uint64(x.shape[1])):
                work[i, j] = x[i, j]
            work[i, np.uint64(x.shape[1])] = y[i]
        for lane in range(0, width if len(starts) else 0, LANES):
            mean, total = zero, 0.0
            for i in range(start, stop):
                weight = weights[np.uint64(i)] if len(weights) else 1.0
                mean += spread(weight, zero) * load(work, i * width + lane, zero)
                total += weight
            mean = mean * spread(1.0 / total, zero)
            for place in range(start * width + lane, stop * width, width):
                store(work, place, load(work, place, zero) - mean)


@kernel
def _sweep(
    slots: Ints,
    ends: Ints,
    first: int,
    weights: Floats,
    table: Floats,
    work: Floats,
    sums: Floats,
    scratch: Floats,
) -> None:
    """A run of groups at a time, in loops so plain that many look-ups are under way at once.

    `first` is the first column of unknown slots: 0 if the `ends` are of mere runs, not of groups.
    """
    width, zero = table.shape[1], zeros(1)
    for lane in range(0, width, LANES):
        squares, low = zero, 0
        while low < len(ends) - 1:
            high = low + 1
            while high < len(ends) - 1 and ends[high] - ends[low] < _RUN:
                high += 1
            start, rows = ends[low], ends[high] - ends[low]
            own = slots[start : start + rows]
            for i in range(rows):
                store(
                    scratch,
                    i * LANES,
                    load(work, (start + i) * width + lane, zero) if len(work) else zero,
                )
            for j in range(first, slots.shape[1]):
                for i in range(rows):
                    effect = load(table, own[i, np.uint64(j)] * width + lane, zero)
                    store(scratch, i * LANES, load(scratch, i * LANES, zero) - effect)
            for group in range(low, high):
                mean, total = zero, 0.0
                for i in range(ends[group], ends[group + 1] if first else 0):
                    weight = weights[np.uint64(i)] if len(weights) else 1.0
                    mean += spread(weight, zero) * load(scratch, (i - start) * LANES, zero)
                    total += weight
                mean = mean * spread(1.0 / total if first else 0.0, zero)
                for i in range(ends[group], ends[group + 1]):
                    value = load(scratch, (i - start) * LANES, zero) - mean
                    weighted = (
                        spread(weights[np.uint64(i)], zero) * value if len(weights) else value
                    )
                    squares += weighted * value
                    store(scratch, (i - start) * LANES, weighted)
                    if len(work):
                        store(work, i * width + lane, value)
            for j in range(first, slots.shape[1]):
                for i in range(rows):
                    place = own[i, np.uint64(j)] * width + lane
                    store(sums, place, load(sums, place, zero) + load(scratch, i * LANES, zero))
            low = high
        store(sums, len(table) * width + lane, squares)
