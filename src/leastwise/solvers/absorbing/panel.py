"""The rows that can say something about the coefficients, and how their levels hang together."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import DataError
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.matrix.effects import Connections, Effects
from leastwise.running.stream import Stream
from leastwise.solvers.absorbing.buckets import Bucket, Pattern, Slots, make_buckets
from leastwise.solvers.absorbing.islands import Islands
from leastwise.solvers.absorbing.nesting import Nesting
from leastwise.solvers.absorbing.singletons import surviving_levels
from leastwise.solvers.checks.margins import separating_signs
from leastwise.summaries import CrossProducts

NOT_INSTRUMENTS = (
    "After the first '|' come categories to absorb; instruments are written "
    "y ~ controls | endogenous ~ instruments."
)
_FAR = 16  # standard deviations from 0

# Islands are by pair of a pattern's columns, and nestings by way of clustering and column.
# Last comes the count of buckets that have an offset.
_Survey: TypeAlias = tuple[CrossProducts, tuple[Islands, ...], tuple[tuple[Nesting, ...], ...], int]
_OfGroups: TypeAlias = Sequence[tuple[Ints, Floats]]  # some slots, and a value for each


@dataclass(frozen=True, eq=False)
class Panel:
    buckets: Stream[Bucket]
    slots: Slots
    budget: int  # of memory, for a stream of such buckets
    loss: Loss
    rows: int
    is_kept: Mask  # for each slot
    singletons: int = 0
    separated: int = 0

    @classmethod
    def of(
        cls,
        batches: Stream[Batch],
        counts: Sequence[Ints],
        rows: int,
        width: int,
        loss: Loss,
    ) -> Panel:
        """`counts` has the rows of each level; with frequencies they stand for more `rows`."""
        least = 2 if counts[0].sum() == rows else 1
        buckets, slots, budget = make_buckets(batches, counts, width, least)
        is_kept = np.ones(slots.size, dtype=np.bool_)
        return cls(buckets, slots, budget, loss, rows, is_kept)._prune("singletons")

    def without(self, is_separated: Callable[[Bucket], Mask]) -> Panel:
        buckets = self.buckets.map(partial(_without, is_separated))
        return replace(self, buckets=buckets.cached(budget=self.budget))._prune("separated")

    def _prune(self, reason: str) -> Panel:
        """Without the levels that have one row, or no finite effect, until none is left.

        Rows that are gone already are counted under the `reason`.
        """
        is_kept, rows = self.is_kept, self.rows
        lost: dict[str, int] = {"singletons": self.singletons, "separated": self.separated}
        while True:
            counts, recessions = self.buckets.sum(partial(_counts, is_kept, self.loss))
            left = round(counts.sum() / len(self.slots.order))
            lost[reason], rows = lost[reason] + rows - left, left
            if (is_separated := separating_signs(counts, recessions) != 0).any():
                reason, is_kept = "separated", is_kept & ~is_separated
            elif (counts == 1).any():
                sums = self.buckets.sum(partial(_slot_sums, is_kept))
                reason, is_kept = "singletons", surviving_levels(counts.astype(np.int64), sums)
            else:
                break
        if not rows:
            raise _no_rows_left(self.loss, lost["separated"])
        buckets = self.buckets
        if is_kept is not self.is_kept:
            buckets = buckets.map(partial(_without, partial(_is_in_dropped_level, is_kept)))
            buckets = buckets.cached(budget=self.budget)
        return replace(
            self,
            buckets=buckets,
            rows=rows,
            is_kept=counts > 0,
            singletons=lost["singletons"],
            separated=lost["separated"],
        )

    def patterns(self, buckets: Stream[Bucket]) -> Stream[Pattern]:
        return buckets.map(attrgetter("pattern")).cached(budget=self.budget)

    @property
    def sums(self) -> CrossProducts:
        """Of the columns as they are."""
        return self._survey[0]

    @cached_property
    def origin(self) -> Floats:
        """For [x, y]: the means that are so large that they are better taken out first."""
        means, spreads = self.sums.means[1:], self.sums.spreads[1:]
        is_far = np.abs(means) > _FAR * spreads
        if not self.loss.is_quadratic:  # a shift of y is then no shift of the scores
            is_far[-1] = False
        return np.where(is_far, means, 0.0)

    @property
    def has_offset(self) -> bool:
        return self._survey[3] > 0

    @property
    def centred_buckets(self) -> Stream[Bucket]:
        return self.buckets.map(partial(subtract_origin, self.origin))

    @property
    def nestings(self) -> list[list[bool]]:
        """For each way of clustering and each category: whether each level is in one cluster."""
        return [[way[j].holds for j in np.argsort(self.slots.order)] for way in self._survey[2]]

    @cached_property
    def connections(self) -> Connections:
        of_codes, found = self.slots.of_codes, {}
        is_fitted = [self.is_kept[slots] for slots in of_codes]
        pairs = itertools.combinations(self.slots.order, 2)
        for (first, second), islands in zip(map(sorted, pairs), self._survey[1], strict=True):
            of_slots = islands.of_slots(self.slots.size)
            ours, theirs = of_slots[of_codes[first]], of_slots[of_codes[second]]
            if np.ptp(ours[is_fitted[first]]):
                found[first, second] = ours, theirs
        return Connections(is_fitted, found)

    def by_category(self, unknowns: Floats, of_groups: _OfGroups) -> list[Floats]:
        """Values for the slots, by code; NaN for a level that was dropped."""
        by_slot = np.zeros(self.slots.size)
        by_slot[: len(unknowns)] = unknowns
        for slots, values in of_groups:
            by_slot[slots] = values
        by_slot[~self.is_kept] = np.nan
        return [by_slot[slots] for slots in self.slots.of_codes]

    def effects(self, unknowns: Floats, of_groups: _OfGroups, constant: float) -> Effects:
        """Centred in the order written, so that the first category has the constant."""
        values, links = self.by_category(unknowns, of_groups), self.connections
        first, *later = links.centre(values, range(len(values)))
        return Effects([first + constant, *later], links.islands, self.singletons, self.separated)

    def mean_effects(self, effects: Effects) -> tuple[float, ...]:
        """Of each category, over the rows."""
        by_slot = np.zeros(self.slots.size)
        for slots, values in zip(self.slots.of_codes, effects.values, strict=True):
            by_slot[slots] = values
        totals = self.buckets.sum(partial(_total_effects, by_slot))[np.argsort(self.slots.order)]
        return tuple((totals / self.sums.weight).tolist())

    @cached_property
    def _survey(self) -> _Survey:
        return self.buckets.sum(partial(_survey, self.slots.unknowns))


def _no_rows_left(loss: Loss, separated: int) -> DataError:
    if separated and loss.classifies:
        return DataError(
            "no rows are left: in each level of an absorbed category the response never varies, "
            "or the terms and the effects tell its values apart without error.\n"
            "Absorb only categories within which it varies, and drop a term that gives it away."
        )
    zeros = ", or in one whose responses are all 0" if separated else ""
    return DataError(
        f"no rows are left: each is alone in a level of an absorbed category{zeros}.\n"
        f"Absorb only categories whose levels recur. {NOT_INSTRUMENTS}"
    )


def _is_in_dropped_level(is_kept: Mask, bucket: Bucket) -> Mask:
    return np.asarray(~np.all([is_kept.take(slots) for slots in bucket.pattern.slots.T], axis=0))


def _without(is_dropped: Callable[[Bucket], Mask], bucket: Bucket) -> Bucket:
    return bucket.with_rows(~is_dropped(bucket))


def _counts(is_kept: Mask, loss: Loss, bucket: Bucket) -> tuple[Floats, Floats]:
    """For each slot: its rows, and the sum of their recessions."""
    if not loss.can_separate:
        return _sums_by_slot(is_kept, bucket, [None])[0], np.zeros(len(is_kept))
    counts, recessions = _sums_by_slot(is_kept, bucket, [None, loss.recession(bucket.rows.y)])
    return counts, recessions


def _slot_sums(is_kept: Mask, bucket: Bucket) -> Ints:
    sums = _sums_by_slot(is_kept, bucket, list(bucket.pattern.slots.T))
    return np.column_stack(sums).astype(np.int64)


def _sums_by_slot(
    is_kept: Mask, bucket: Bucket, columns: Sequence[Floats | Ints | None]
) -> list[Floats]:
    """Of each column, or of ones for None, over the copies of the rows that are left."""
    slots, copies, sums = bucket.pattern.slots, bucket.rows.roles.frequency, []
    if not is_kept.all():
        copies = np.where(
            _is_in_dropped_level(is_kept, bucket), 0.0, 1.0 if copies is None else copies
        )
    for column in columns:
        values = copies if column is None else column if copies is None else column * copies
        by_slot = None if values is None else np.repeat(values, slots.shape[1])
        sums.append(np.bincount(slots.ravel(), by_slot, len(is_kept)))
    return [np.asarray(one, np.float64) for one in sums]


def _total_effects(by_slot: Floats, bucket: Bucket) -> Floats:
    return np.array([bucket.rows.total(by_slot.take(slots)) for slots in bucket.pattern.slots.T])


def _survey(unknowns: int, bucket: Bucket) -> _Survey:
    pattern, clusters = bucket.pattern, bucket.rows.roles.cluster
    columns = range(pattern.slots.shape[1])
    islands = (Islands.of(pattern, *pair, unknowns) for pair in itertools.combinations(columns, 2))
    nestings = (
        tuple(Nesting.of(pattern, column, keys, unknowns) for column in columns)
        for keys in (() if clusters is None else clusters.T)
    )
    offsets = int(bucket.rows.roles.offset is not None)
    return CrossProducts.of(bucket.rows), tuple(islands), tuple(nestings), offsets


def subtract_origin(origin: Floats, bucket: Bucket) -> Bucket:
    """[x, y] − origin. A sparse column that has an origin becomes dense."""
    if not origin.any():
        return bucket
    rows, far = bucket.rows, np.flatnonzero(origin[:-1])
    x = rows.x.with_columns_replaced(far, rows.x.take(far).to_numpy() - origin[far])
    return replace(bucket, rows=replace(rows, x=x, y=rows.y - origin[-1]))
