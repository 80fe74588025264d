"""Rows in the order of their group and their time, a few megabytes at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.matrix import Batch, Matrix, Roles
from leastwise.running.stream import Stream

_SAMPLES_A_BUCKET = 64


def series_rows(batch: Batch, groups: Ints, times: Floats) -> Batch:
    """Dense rows, whose stratum is their group's place among the groups."""
    x = Matrix(batch.x.to_numpy(), np.arange(batch.x.width), None)
    roles = Roles(weights=batch.weights, stratum=groups, time=times)
    return Batch(x, batch.y, roles, batch.positions)


def groups_and_times(batch: Batch) -> tuple[Ints, Floats]:
    assert batch.roles.stratum is not None
    assert batch.roles.time is not None
    return batch.roles.stratum, batch.roles.time


def join_rows(batches: Sequence[Batch]) -> Batch:
    """Unlike `join_batches`, with their places, and in the layout that they came in."""
    first, *later = batches = [batch for batch in batches if len(batch)] or batches[:1]
    if not later:
        return first
    x = replace(first.x, dense=np.concatenate([batch.x.dense for batch in batches]))
    roles = Roles.join([batch.roles for batch in batches])
    y, places = zip(*((batch.y, batch.positions) for batch in batches), strict=True)
    return Batch(x, np.concatenate(y), roles, np.concatenate(places))


def in_series_order(batches: Stream[Batch], rows: int, width: int) -> Iterator[Batch]:
    """Of `series_rows`, which are read twice. Rows of one group and time come together."""
    count = rows * (width + 4) // tuning.POOL_CELLS + 1
    step = max(rows // (count * _SAMPLES_A_BUCKET), 1)
    sample = np.sort(np.concatenate(batches.map(partial(_sampled_keys, step)).collect()))
    cuts = _Cuts(np.unique(sample[np.arange(1, count) * len(sample) // count]))
    buckets = batches.regroup(cuts.deal, _join_in_order, len(cuts.keys) + 1)
    return (bucket for part in buckets.parts for bucket in Stream[Batch]([part]) if len(bucket))


@dataclass(frozen=True, eq=False)
class _Cuts:
    keys: NDArray[np.complex128]  # with which the later buckets start

    def deal(self, batch: Batch) -> list[Batch]:
        batch = _in_order(batch)
        groups, times = groups_and_times(batch)
        bounds = [0]
        for key in self.keys.tolist():
            low, high = np.searchsorted(groups, [int(key.real), int(key.real) + 1]).tolist()
            bounds.append(low + int(np.searchsorted(times[low:high], key.imag)))
        return [batch[start:stop] for start, stop in pairwise([*bounds, len(batch)])]


def _sampled_keys(step: int, batch: Batch) -> NDArray[np.complex128]:
    """NumPy orders complex numbers by their real part first."""
    groups, times = groups_and_times(batch)
    return groups[::step] + 1j * times[::step]


def _join_in_order(shares: Sequence[Batch]) -> Batch:
    return _in_order(join_rows(shares))


def _in_order(batch: Batch) -> Batch:
    """Rows seldom need a sort by time, and a stable sort of few groups is a count."""
    if _is_in_order(batch):
        return batch
    groups = groups_and_times(batch)[0]
    batch = batch[np.argsort(groups.astype(np.min_scalar_type(groups.max())), kind="stable")]
    return batch if _is_in_order(batch) else batch[np.lexsort(groups_and_times(batch)[::-1])]


def _is_in_order(batch: Batch) -> bool:
    groups, times = groups_and_times(batch)
    rises = (groups[1:] == groups[:-1]) & (times[1:] >= times[:-1])
    return bool((rises | (groups[1:] > groups[:-1])).all())
