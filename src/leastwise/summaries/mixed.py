"""All that least squares with random effects needs: sums by level, and by pair of levels."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows
from leastwise.errors import DataError
from leastwise.matrix import Batch
from leastwise.matrix.groups import GroupedBatch, GroupRows
from leastwise.matrix.keys import union
from leastwise.summaries.crossproducts import CrossProducts

if TYPE_CHECKING:
    from scipy.sparse import bsr_array


@dataclass(frozen=True, eq=False)
class LevelSums:
    """For each level of a grouping, with v = [1, z] − origin: tables of v × levels × columns."""

    keys: Ints  # sorted
    columns: tuple[Hashable, ...]  # what each column of z is
    origin: Floats
    own: Floats  # Σ w v vᵀ
    cross: Floats  # Σ w v [1, x, y]ᵀ, measured as the `CrossProducts` beside it are

    @classmethod
    def of(cls, rows: GroupRows, batch: Batch, origin: Floats) -> LevelSums:
        x, (count, _), levels = batch.x, rows.values.shape, len(rows.keys)
        own, cross = np.zeros((count, levels, count)), _table(count, levels, x.width + 2)
        at, cells = np.r_[x.dense_at + 1, x.width + 1], Rows(x.dense, batch.y, batch.weights)
        calls.products_by_level(cells, x.entries, origin[at], at, rows.values, rows.codes, cross)
        if count == 1:
            return cls(rows.keys, rows.columns, rows.origin, cross[..., :1].copy(), cross)
        at, cells = np.arange(1, count), Rows(rows.values[1:].T, None, batch.weights)
        calls.products_by_level(cells, None, np.zeros(len(at)), at, rows.values, rows.codes, own)
        return cls(rows.keys, rows.columns, rows.origin, own, cross)

    @cached_property
    def blocks(self) -> Floats:
        """`own`, as levels × v × v."""
        return np.ascontiguousarray(self.own.transpose(1, 0, 2))

    def change_to(self, columns: Sequence[Hashable], origin: Floats) -> Floats | None:
        """R such that v R is those columns from that origin; None if it is v already."""
        if tuple(columns) == self.columns and np.array_equal(origin, self.origin):
            return None
        change = np.eye(len(self.origin) + 1)[:, _places(self.columns, columns)][:-1]
        change[0] += self.origin @ change - origin
        return change


@dataclass(frozen=True, eq=False)
class MixedSums:
    products: CrossProducts
    levels: tuple[LevelSums, ...]
    # For each two groupings, in rising order: Σ w v vᵀ for each two levels that share a row.
    pairs: Mapping[tuple[int, int], bsr_array]

    @classmethod
    def of(cls, rows: GroupedBatch, keys: Sequence[Hashable] = ()) -> MixedSums:
        batch, groups = rows.batch, rows.groups
        products = CrossProducts.of(batch, 0, keys)
        levels = tuple(LevelSums.of(one, batch, products.origin) for one in groups)
        pairs = {
            (j, k): _pair_sums(groups[j], groups[k], batch.row_weights)
            for j, k in itertools.combinations(range(len(groups)), 2)
            if len(batch)
        }
        return cls(products, levels, pairs)

    @classmethod
    def of_working(cls, rows: GroupedBatch, curvatures: Floats, y: Floats) -> MixedSums:
        """Of the least squares that stands in for a loss: weights w × curvature, and this y."""
        batch = rows.batch.with_roles(weights=rows.batch.weighted(curvatures), frequency=None)
        return cls.of(replace(rows, batch=replace(batch, y=y)))

    @property
    def cells(self) -> int:
        """The numbers that it holds for levels and pairs."""
        sizes = [one.own.size + one.cross.size for one in self.levels]
        return sum(sizes) + sum(one.data.size for one in self.pairs.values())

    def __add__(self, other: MixedSums) -> MixedSums:
        if not (self.products.weight and other.products.weight):
            return self if self.products.weight else other
        products = self.products + other.products
        ours, theirs = self.select(products.keys), other.select(products.keys)
        steps = [one.products.origin - products.origin for one in (ours, theirs)]
        levels, our_places, their_places = [], [], []
        for place, (first, second) in enumerate(zip(ours.levels, theirs.levels, strict=True)):
            origins = dict(zip(first.columns, first.origin[1:], strict=True))
            for column, origin in zip(second.columns, second.origin[1:], strict=True):
                origins.setdefault(column, origin)
            frame = place, tuple(origins), np.array([0.0, *origins.values()])
            ours, theirs = ours.with_group_columns(*frame), theirs.with_group_columns(*frame)
            total, at, their_at = _level_total(ours.levels[place], theirs.levels[place], steps)
            levels.append(total)
            our_places.append(at)
            their_places.append(their_at)
        counts = [len(one.keys) for one in levels]
        pairs = {
            pair: _renumbered(ours.pairs[pair], pair, our_places, counts)
            + _renumbered(theirs.pairs[pair], pair, their_places, counts)
            for pair in ours.pairs
        }
        return MixedSums(products, tuple(levels), pairs)

    def discounted(self, factor: float) -> MixedSums:
        """As if each row had been counted `factor` times."""
        levels = (replace(it, own=it.own * factor, cross=it.cross * factor) for it in self.levels)
        pairs = {pair: one * factor for pair, one in self.pairs.items()}
        return MixedSums(self.products.discounted(factor), tuple(levels), pairs)

    def select(self, keys: Sequence[Hashable]) -> MixedSums:
        """With the columns of x that have these keys."""
        known = self.products.keys
        if tuple(keys) == known:
            return self
        at = _places(known, keys)
        at, is_present = np.append(at, len(known) + 1), np.append(at <= len(known), True)
        tables = [one.cross.take(at, axis=2) for one in self.levels]
        for table in tables:
            table[..., ~is_present] = 0.0
        return self._with(self.products.select(keys), tables)

    def with_origin(self, origin: Floats) -> MixedSums:
        tables = [one.cross for one in self.levels]
        if (step := self.products.origin - origin).any():
            tables = [_added(table.shape[1], [(table, step, slice(None))]) for table in tables]
        return self._with(self.products.with_origin(origin), tables)

    def with_group_columns(
        self, place: int, columns: Sequence[Hashable], origin: Floats | None = None
    ) -> MixedSums:
        """With these columns of z for one grouping; from the origin that they have, or another."""
        old = self.levels[place]
        if origin is None:
            origin = np.append(old.origin, 0.0)[_places(old.columns, columns)]
        if (change := old.change_to(columns, origin)) is None:
            return self
        own, cross = (np.tensordot(change.T, one, 1) for one in (old.own @ change, old.cross))
        levels = list(self.levels)
        levels[place] = LevelSums(old.keys, tuple(columns), origin, own, cross)
        pairs = {
            pair: _with_blocks(one, pair.index(place), change) if place in pair else one
            for pair, one in self.pairs.items()
        }
        return MixedSums(self.products, tuple(levels), pairs)

    def _with(self, products: CrossProducts, tables: Sequence[Floats]) -> MixedSums:
        levels = (replace(one, cross=table) for one, table in zip(self.levels, tables, strict=True))
        return MixedSums(products, tuple(levels), self.pairs)


def _table(count: int, levels: int, width: int) -> Floats:
    """Zeros for sums by level, if a fit has room for its copies of them."""
    if not limits.holds_level_sums(count * levels * width):
        raise DataError(
            f"random effects for {levels:,} levels or more, beside {width - 2:,} columns of terms, "
            "need more memory than there is.\nMake a category of many levels a random effect too, "
            "(1 | column); or absorb the levels: y ~ x | group."
        )
    return np.zeros((count, levels, width))


def _places(known: Sequence[Hashable], wanted: Sequence[Hashable]) -> Ints:
    """Of the constant and the wanted columns among [1, known]; one past the end if absent."""
    places = {key: place for place, key in enumerate(known, start=1)}
    return np.array([0, *(places.get(key, len(known) + 1) for key in wanted)])


def _level_total(
    ours: LevelSums, theirs: LevelSums, steps: Sequence[Floats]
) -> tuple[LevelSums, Ints | slice, Ints | slice]:
    """With the places of each one's levels in it. `steps` lead from its origin to each one's."""
    keys, *places = union(ours.keys, theirs.keys)
    still = np.zeros((2, len(ours.own)))
    own = _added(len(keys), list(zip((ours.own, theirs.own), still, places, strict=True)))
    cross = _added(len(keys), list(zip((ours.cross, theirs.cross), steps, places, strict=True)))
    return replace(ours, keys=keys, own=own, cross=cross), places[0], places[1]


def _added(levels: int, parts: Sequence[tuple[Floats, Floats, Ints | slice]]) -> Floats:
    """The sum of tables by level. Each has a step to its own origin, and its levels' places."""
    count, _, width = parts[0][0].shape
    sums, every = _table(count, levels, width), np.arange(levels)
    for tables, step, places in parts:
        own = every if isinstance(places, slice) else places
        for table, total in zip(tables, sums, strict=True):
            calls.add_rows(table, step, own, total)
    return sums


def _pair_sums(first: GroupRows, second: GroupRows, weights: Floats) -> bsr_array:
    from scipy.sparse import csr_array

    shape = len(first.keys), len(second.keys)
    # Each keeps its sums of 0, so all have the same entries.
    tables = [
        csr_array((weights * left * right, (first.codes, second.codes)), shape)
        for left in first.values
        for right in second.values
    ]
    blocks = np.column_stack([one.data for one in tables])
    blocks = blocks.reshape(-1, len(first.values), len(second.values))
    return block_matrix(blocks, tables[0].indices, tables[0].indptr, shape[1])


def block_matrix(blocks: Floats, columns: Ints, starts: Ints, count: int) -> bsr_array:
    """Compressed rows of blocks, in `count` columns of blocks."""
    from scipy.sparse import bsr_array

    shape = (len(starts) - 1) * blocks.shape[1], count * blocks.shape[2]
    return bsr_array((blocks, columns, starts), shape)


def pair_levels(pairs: bsr_array) -> tuple[Ints, Ints]:
    """The two levels of each block."""
    return np.repeat(np.arange(len(pairs.indptr) - 1), np.diff(pairs.indptr)), pairs.indices


def _with_blocks(pairs: bsr_array, side: int, change: Floats) -> bsr_array:
    blocks = np.einsum("nij,jk->nik" if side else "nij,ik->nkj", pairs.data, change, order="C")
    return block_matrix(blocks, pairs.indices, pairs.indptr, pairs.shape[1] // pairs.blocksize[1])


def _renumbered(
    pairs: bsr_array, pair: tuple[int, int], places: list[Ints | slice], counts: list[int]
) -> bsr_array:
    """Among more levels, which keep their order."""
    rows, columns = (places[j] for j in pair)
    lengths = np.zeros(counts[pair[0]] + 1, dtype=pairs.indptr.dtype)
    lengths[1:][rows] = np.diff(pairs.indptr)
    indices = pairs.indices
    if not isinstance(columns, slice):
        indices = columns.astype(indices.dtype).take(indices)
    return block_matrix(pairs.data, indices, lengths.cumsum(dtype=lengths.dtype), counts[pair[1]])
