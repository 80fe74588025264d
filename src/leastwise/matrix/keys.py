"""Keys of 64 bits, such as those of levels and clusters: making, counting and numbering them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Ints
from leastwise.compiled import calls

_SPARSEST = 8  # slots to a key


@dataclass(frozen=True, eq=False)
class Index:
    keys: Ints  # sorted and distinct; a key's code is its place

    def codes(self, keys: Ints) -> Ints:
        """−1 for a key that is not here. Most are found at once, by their last bits."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        if span(self.keys[[0, -1]]) == len(self.keys) - 1:  # consecutive numbers
            first, last = self.keys[0], self.keys[-1]
            return np.where((keys >= first) & (keys <= last), keys - first, -1)
        codes = self._table.take(keys & (len(self._table) - 1))
        missed = np.flatnonzero(self.keys.take(codes) != keys)
        places = np.searchsorted(self.keys[:-1], keys[missed])
        codes[missed] = np.where(self.keys[places] == keys[missed], places, -1)
        return codes

    @cached_property
    def _table(self) -> Ints:
        size = min(span(self.keys[[0, -1]]), _SPARSEST * len(self.keys))
        table = np.zeros(1 << size.bit_length(), dtype=np.intp)
        table[self.keys & (len(table) - 1)] = np.arange(len(self.keys))
        return table


@dataclass(frozen=True, eq=False)
class Distinct:
    """The values that occur, as a sum."""

    values: NDArray[Any]  # keys or times, in order

    def __add__(self, other: Distinct) -> Distinct:
        return Distinct.of(np.append(self.values, other.values))

    @classmethod
    def of(cls, values: NDArray[Any]) -> Distinct:
        ordered = np.sort(values)
        return cls(np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


def tally(keys: Ints, counts: Ints | None = None) -> tuple[Ints, Ints]:
    """The distinct keys in order, and how often each occurs, where each stands for a count."""
    if len(keys) and span(keys) < _SPARSEST * len(keys):
        totals = np.bincount(keys - (least := keys.min()), counts)
        places = np.flatnonzero(totals > 0)
        return places + least, totals.take(places).astype(np.int64, copy=False)
    present, totals = np.unique(keys, return_counts=True)
    if counts is not None:
        totals = np.bincount(Index(present).codes(keys), counts).astype(np.int64)
    return present, totals


def rows_by_code(codes: Ints, count: int) -> list[Ints]:
    """For each code below `count`, its rows in order. Narrow integers sort in linear time."""
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


def union(ours: Ints, theirs: Ints) -> tuple[Ints, Ints | slice, Ints | slice]:
    """Of two sets of sorted keys whose sums are to merge; and the places of each set in it."""
    both = np.concatenate([ours, theirs])
    keys = tally(both)[0] if both.dtype == np.int64 else np.unique(both)

    def places(some: Ints) -> Ints | slice:
        return slice(None) if len(some) == len(keys) else np.searchsorted(keys, some)

    return keys, places(ours), places(theirs)


def span(keys: Ints) -> int:
    return int(keys.max()) - int(keys.min())


def distinct(column: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct values in the order in which they come, and each row's place among them.

    Rows that are null are passed over. Floats are told apart by their bits.
    """
    if column.null_count():
        column = column.drop_nulls()
    if column.dtype == pl.String:
        firsts, codes = calls.number_texts(column)
    else:
        keys = (column if column.dtype.is_numeric() else column.to_physical()).to_numpy()
        wide = keys.astype(np.float64 if keys.dtype.kind == "f" else np.int64, copy=False)
        firsts, codes = calls.number_keys(wide)
    return column[firsts], codes


def combine_keys(keys: Sequence[Ints]) -> Ints:
    """One key for each combination of these, which have 64 bits each. It is a hash."""
    first, *others = (key.view(np.int64) for key in keys)
    for other in others:
        first = random_keys(first) ^ other
    return first


def random_keys(counters: Ints, seed: int = 0) -> Ints:
    """A random 63-bit number for each counter: SplitMix64, started from the seed."""
    state = counters.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state += np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    state ^= state >> np.uint64(31)
    numbers: Ints = (state >> np.uint64(1)).view(np.int64)
    return numbers
