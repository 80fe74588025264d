"""Cross-products for each of many groups of rows, made and merged for all groups at once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows
from leastwise.matrix import Batch
from leastwise.matrix.keys import union
from leastwise.summaries.census import Extent
from leastwise.summaries.crossproducts import CrossProducts
from leastwise.summaries.gram import rounding


@dataclass(frozen=True, eq=False)
class KeyedProducts:
    """As `CrossProducts`, with a last axis for the group. Each group has one of its own rows as its
    origin, and a group with no rows has sums of 0."""

    keys: Ints  # sorted
    sums: Floats
    origin: Floats
    counts: Floats  # the rows, the rows that were dropped, and Σ log w
    ends: Floats  # of each numeric input: the least value, then minus the greatest

    @classmethod
    def of(
        cls, keys: Ints, codes: Ints, batch: Batch, inputs: Sequence[Floats], dropped: Ints
    ) -> KeyedProducts:
        """`codes` has each row's place among the keys, and `dropped` each dropped row's."""
        size, weights = len(keys), batch.weights
        columns = batch.x.dense if batch.x.block is None else batch.x.to_numpy()
        sums, origin = calls.products_by_group(Rows(columns, batch.y, weights), codes, size)
        ends = calls.extent_by_group(Rows(inputs or np.empty((len(batch), 0))), codes, size)
        logs = np.zeros(size) if weights is None else np.bincount(codes, np.log(weights), size)
        counts = [np.bincount(codes, minlength=size), np.bincount(dropped, minlength=size), logs]
        return cls(keys, sums, origin, np.array(counts), ends)

    def __add__(self, other: KeyedProducts) -> KeyedProducts:
        keys, our_places, their_places = union(self.keys, other.keys)
        ours, theirs = self._among(keys, our_places), other._among(keys, their_places)
        is_ours = ours.sums[0, 0] >= theirs.sums[0, 0]  # the heavier keeps its origin
        origin = np.where(is_ours, ours.origin, theirs.origin)
        other_origin = np.where(is_ours, theirs.origin, ours.origin)
        totals = np.where(is_ours, theirs.sums[0], ours.sums[0])
        sums = _move_origin(ours.sums + theirs.sums, totals, other_origin - origin)
        ends = np.minimum(ours.ends, theirs.ends)
        return KeyedProducts(keys, sums, origin, ours.counts + theirs.counts, ends)

    def about(self, origin: Floats) -> Floats:
        return _move_origin(self.sums.copy(), self.sums[0], self.origin - origin)

    @cached_property
    def noise(self) -> Floats:
        """Rows are added one by one, so rounding grows as the root of their number."""
        bounds = rounding(0) * np.maximum(np.sqrt(self.counts[0]) / 64, 1 / 4)
        return np.asarray(np.sqrt(bounds * np.abs(np.einsum("iig->ig", self.sums))))

    def group(self, code: int, columns: Sequence[Hashable]) -> CrossProducts:
        rows, _, logs = self.counts[:, code].tolist()
        sums, origin, noise = (it[..., code].copy() for it in (self.sums, self.origin, self.noise))
        return CrossProducts(sums, origin, noise, int(rows), logs, (*columns,))

    def extent(self, code: int) -> Extent:
        return Extent(self.ends[0, :, code].copy(), -self.ends[1, :, code])

    def _among(self, keys: Ints, places: Ints | slice) -> KeyedProducts:
        if len(keys) == len(self.keys):
            return self

        def spread(values: Floats, blank: float = 0.0) -> Floats:
            full = np.full((*values.shape[:-1], len(keys)), blank)
            full[..., places] = values
            return full

        parts = spread(self.sums), spread(self.origin), spread(self.counts)
        return KeyedProducts(keys, *parts, spread(self.ends, np.inf))


def _move_origin(sums: Floats, totals: Floats, step: Floats) -> Floats:
    """`CrossProducts.with_origin` in place, for rows that have these totals."""
    with np.errstate(over="ignore", invalid="ignore"):
        update = step[:, None] * (totals + step * (totals[0] / 2))
        sums += update
        sums += update.transpose(1, 0, 2)
    return sums
