"""Rows regrouped so that each level of the largest category lies together, in one bucket."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from leastwise import tuning
from leastwise.arrays import Floats, Ints, Mask
from leastwise.compiled import calls
from leastwise.compiled.arguments import GroupedLevels
from leastwise.matrix import Batch, join_batches
from leastwise.matrix.blocks import csr_of
from leastwise.running.spool import MEMORY_BUDGET
from leastwise.running.stream import Stream

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_Scalar = TypeVar("_Scalar", bound=np.generic)

_FEWEST_BUCKETS = 8  # of large data, so that cores share the work evenly


@dataclass(frozen=True, eq=False)
class Slots:
    """One numbering of the levels of all categories. The first `unknowns` must be solved for.

    The others are the groups: the levels of the largest category, if small enough for a bucket.
    """

    of_codes: Sequence[Ints]  # for each category
    order: Sequence[int]  # of the categories in a pattern: the largest comes first
    unknowns: int

    @property
    def size(self) -> int:
        return sum(map(len, self.of_codes))


@dataclass(frozen=True, eq=False)
class Pattern:
    """The levels of a bucket's rows, and their weights. D stands for the unknowns' dummies."""

    slots: Ints  # rows × categories
    starts: Ints  # of the groups, and the end of the last; empty if these rows are in no groups
    weights: Floats | None

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def nbytes(self) -> int:
        return self.slots.nbytes + (0 if self.weights is None else self.weights.nbytes)

    @property
    def is_grouped(self) -> bool:
        return len(self.starts) > 0

    @property
    def groups(self) -> Ints:
        """Their slots."""
        return self.slots[:, 0].take(self.starts[:-1])

    @property
    def unknown_slots(self) -> Ints:
        return self.slots[:, 1:] if self.is_grouped else self.slots

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def dummies(self, unknowns: int, values: Floats | None = None) -> csr_array:
        """D as a sparse array; with a row's value in place of its ones."""
        slots = self.unknown_slots
        entries = np.ones(slots.size) if values is None else np.repeat(values, slots.shape[1])
        starts = np.arange(len(self) + 1, dtype=np.int32) * slots.shape[1]
        return csr_of(entries, np.array(slots), starts, unknowns)

    def effects_of_rows(self, effects: Floats) -> Floats:
        """D v."""
        return sum((effects[slots] for slots in self.unknown_slots.T), np.zeros(len(self)))

    def by_group(self, values: Floats, function: np.ufunc = np.add) -> Floats:
        return function.reduceat(values, self.starts[:-1], axis=0)

    def to_rows(self, of_groups: NDArray[_Scalar]) -> NDArray[_Scalar]:
        return np.repeat(of_groups, np.diff(self.starts), axis=0)

    def means(self, values: Floats) -> Floats:
        """Of each group, weighted."""
        return (self.by_group(self._times_weights(values)).T / self.by_group(self.row_weights)).T

    def sweep(self, table: Floats, rows: Batch | None = None) -> tuple[Floats, Floats]:
        """r = M (M [x, y] − D table), or without rows −M D table; then Dᵀ W r above Σ w r².

        M takes out the groups' means. Doing so twice keeps large means from costing digits.
        """
        if rows is None:
            return calls.sweep(self._kernel_levels, self.weights, table, None, None)
        x = rows.x.to_numpy() if rows.x.block else rows.x.dense
        return calls.sweep(self._kernel_levels, self.weights, table, x, rows.y)

    @cached_property
    def _kernel_levels(self) -> GroupedLevels:
        return GroupedLevels.of(self.slots, self.starts)

    def _times_weights(self, values: Floats) -> Floats:
        return values if self.weights is None else (values.T * self.weights).T


@dataclass(frozen=True, eq=False)
class Bucket:
    rows: Batch
    pattern: Pattern

    @classmethod
    def of(cls, rows: Batch, slots: Ints, is_grouped: bool) -> Bucket:
        starts = np.flatnonzero(np.diff(slots[:, 0], prepend=-1, append=-1) if is_grouped else [])
        return cls(rows, Pattern(slots, starts, rows.weights))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.pattern.slots.nbytes

    def with_rows(self, is_kept: Mask) -> Bucket:
        if is_kept.all():
            return self
        places = np.flatnonzero(is_kept)
        slots = self.pattern.slots.take(places, axis=0)
        return Bucket.of(self.rows[places], slots, self.pattern.is_grouped)

    def with_working_response(self, weights: Floats, y: Floats) -> Bucket:
        rows = replace(self.rows.with_roles(weights=weights), y=y)
        return Bucket(rows, replace(self.pattern, weights=weights))


def group_effects(relation: Floats, unknowns: Floats, bucket: Bucket) -> list[tuple[Ints, Floats]]:
    """The groups' slots, and their effects on [x, y] · relation, given the unknown levels'."""
    rows, pattern = bucket.rows, bucket.pattern
    if not pattern.is_grouped:
        return []
    values = relation[-1] * rows.y + rows.x.matvec(np.r_[0.0, relation[:-1]])
    return [(pattern.groups, pattern.means(values - pattern.effects_of_rows(unknowns)))]


def make_buckets(
    batches: Stream[Batch], counts: Sequence[Ints], width: int, least: int
) -> tuple[Stream[Bucket], Slots, int]:
    """`counts` has the rows of each level, and a group of fewer than `least` rows is left out.

    Also gives the bytes that a stream of these buckets may keep in memory.
    """
    order = sorted(range(len(counts)), key=lambda category: -len(counts[category]))
    sizes, cells = counts[order[0]], width + len(counts) + 2
    rows = int(sizes.sum())
    most = max(min(tuning.POOL_CELLS // cells, max(rows // _FEWEST_BUCKETS, tuning.CACHE_CELLS)), 1)
    is_oversized = sizes > most
    ranks = np.empty(len(sizes), dtype=np.int32)
    ranks[np.argsort(~is_oversized, kind="stable")] = np.arange(len(sizes))
    of_codes, start = {}, 0
    for category in order[1:]:
        of_codes[category] = start + np.arange(len(counts[category]), dtype=np.int32)
        start += len(counts[category])
    of_codes[order[0]] = start + ranks
    slots = Slots([of_codes[j] for j in range(len(counts))], order, start + int(is_oversized.sum()))

    mixed_buckets = math.ceil(sizes[is_oversized].sum() / most)  # for the oversized levels
    bucket_of_level = np.maximum(np.cumsum(np.where(is_oversized, 0, sizes)) - 1, 0) // most
    # Rows are dealt in the order of these keys, and each bucket has a range of them.
    keys = np.where(
        is_oversized, 0, mixed_buckets + np.where(sizes < least, len(sizes), np.arange(len(sizes)))
    )
    bounds = np.r_[
        :mixed_buckets,
        mixed_buckets + np.searchsorted(bucket_of_level, np.arange(bucket_of_level[-1] + 2)),
    ]
    deal = partial(_deal, slots, keys.astype(np.int32), bounds, mixed_buckets)
    count = len(bounds) - 1
    # Data that nearly fit stay in memory whole: a part on disk would be read in every pass.
    budget = 4 * MEMORY_BUDGET if 8 * rows * cells <= 2 * MEMORY_BUDGET else MEMORY_BUDGET // 4
    return batches.regroup(deal, partial(_join, slots.unknowns), count, budget), slots, budget


def _deal(slots: Slots, keys: Ints, bounds: Ints, mixed_buckets: int, batch: Batch) -> list[Batch]:
    assert batch.roles.absorbed is not None
    codes = batch.roles.absorbed.T
    keys = keys.take(codes[slots.order[0]])
    if mixed_buckets:
        keys = np.where(keys, keys, batch.positions % mixed_buckets)
    numbered = np.column_stack([slots.of_codes[j].take(codes[j]) for j in slots.order])
    batch, order = batch.with_roles(absorbed=numbered), _argsort(keys)
    ends = np.searchsorted(keys.take(order), bounds)
    return [batch[order[start:stop]] for start, stop in itertools.pairwise(ends)]


def _join(unknowns: int, shares: Sequence[Batch]) -> Bucket:
    rows = replace(join_batches(shares), places=np.concatenate([one.positions for one in shares]))
    assert rows.roles.absorbed is not None
    firsts = rows.roles.absorbed[:, 0]
    if is_grouped := bool(len(rows) and firsts[0] >= unknowns):
        rows = rows[_argsort(firsts)]
    slots = np.ascontiguousarray(rows.roles.absorbed)
    return Bucket.of(rows.with_roles(absorbed=None), slots, is_grouped)


def _argsort(keys: Ints) -> Ints:
    """An argsort. Sorting the keys, with their places in the low bits, is far quicker."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))) & 0xFFFFFFFF
