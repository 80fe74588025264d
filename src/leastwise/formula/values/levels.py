"""The levels of categories, whatever their role: counted in a way that merges, and put in order."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Self, TypeVar

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.formula.values.labels import as_labels, keys_of, respellings_among
from leastwise.matrix.keys import Index, tally
from leastwise.transforms.categories import Level

T = TypeVar("T")

_LEAST_BITS = 2.0**52  # of a float, read as a whole number: smaller keys are the labels themselves


class Levels:
    """The levels that some rows have of one category, with the number of rows of each.

    Those in a declared order come first, and then any others, sorted. A category may combine
    columns, as a^b does, and `part` then says which is meant.
    """

    def __len__(self) -> int:
        raise NotImplementedError

    def __add__(self, other: Self) -> Self:
        raise NotImplementedError

    def has(self, level: Level, part: int = 0) -> bool:
        raise NotImplementedError

    def texts(self, part: int = 0) -> list[str]:
        """The labels that are text, each once."""
        raise NotImplementedError

    def respellings(self, part: int = 0) -> list[str]:
        """The labels that are probably another one, mistyped."""
        return respellings_among(self.texts(part))


@dataclass(frozen=True)
class ListedLevels(Levels):
    """Of terms and classes. They are few and merged for every chunk, so they are a dictionary."""

    counts: Mapping[Level, int] = field(default_factory=dict)
    # The order that a column declares, used or not: a later update may bring the rest.
    declared: tuple[Level, ...] = ()

    def __len__(self) -> int:
        return len(self.counts)

    def __add__(self, other: ListedLevels) -> ListedLevels:
        counts = dict(self.counts)
        for level, count in other.counts.items():
            counts[level] = counts.get(level, 0) + count
        ours, theirs = self.declared, other.declared
        if ours != theirs:
            ours = theirs if set(ours) < set(theirs) else tuple(dict.fromkeys(ours + theirs))
        return ListedLevels(counts, ours)

    def has(self, level: Level, part: int = 0) -> bool:
        return level in self.counts

    def texts(self, part: int = 0) -> list[str]:
        return [level for level in self.counts if isinstance(level, str)]

    def in_order(self) -> list[Level]:
        declared = [level for level in self.declared if level in self.counts]
        others = self.counts.keys() - declared
        return declared + sorted(others, key=lambda one: (type(one) is str, one))


@dataclass(frozen=True, eq=False)
class KeyedLevels(Levels, Index):
    """Of absorbed categories, clusters and groups. There may be millions, so they are arrays."""

    counts: Ints  # of rows
    cells: tuple[pl.Series, ...]  # the labels: one series for each column that is combined
    declared: tuple[tuple[str, ...], ...] = ()  # for each of those columns, any order that it has

    @classmethod
    def of(
        cls, cells: Sequence[pl.Series], declared: Sequence[tuple[str, ...]] = ()
    ) -> KeyedLevels:
        return replace(cls._of(keys_of(cells), None, cells), declared=tuple(declared))

    @classmethod
    def _of(cls, keys: Ints, counts: Ints | None, cells: Sequence[pl.Series]) -> KeyedLevels:
        distinct, counts = tally(keys, counts)
        is_number = len(cells) == 1 and cells[0].dtype.is_float()
        if is_number and (np.abs(distinct[:: max(len(distinct) - 1, 1)] / _LEAST_BITS) < 1).all():
            return cls(distinct, counts, (pl.Series(distinct.astype(np.float64)),))
        rows = np.empty(len(distinct), dtype=np.uint32)
        rows[Index(distinct).codes(keys)] = np.arange(len(keys), dtype=np.uint32)
        return cls(distinct, counts, tuple(as_labels(column.gather(rows)) for column in cells))

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: KeyedLevels) -> KeyedLevels:
        cells = [pl.concat(pair) for pair in zip(self.cells, other.cells, strict=True)]
        both = self._of(np.r_[self.keys, other.keys], np.r_[self.counts, other.counts], cells)
        return replace(both, declared=self.declared)

    def has(self, level: Level, part: int = 0) -> bool:
        cells = self.cells[part]
        return isinstance(level, str) == (cells.dtype == pl.String) and level in cells

    def texts(self, part: int = 0) -> list[str]:
        cells = self.cells[part]
        return cells.unique().to_list() if cells.dtype == pl.String else []

    def respellings(self, part: int = 0) -> list[str]:
        cells = self.cells[part]
        return respellings_among(cells) if cells.dtype == pl.String else []

    @cached_property
    def order(self) -> Ints:
        """The codes, by label. Keys of text follow no order, and differ between installations."""
        columns = []
        for cells, declared in zip_longest(self.cells, self.declared):
            if declared:
                places = {level: place for place, level in enumerate(declared)}
                columns.append(cells.replace_strict(places, default=len(places)))
            columns.append(cells)
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        return frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy()


_NO_LEVELS = ListedLevels()


@dataclass(frozen=True)
class SeenLevels:
    """What some rows showed of each category of a design, under its key."""

    listed: Mapping[str, ListedLevels] = field(default_factory=dict)  # of terms and the response
    widths: Mapping[str, int] = field(default_factory=dict)  # sparse columns: largest index + 1
    absorbed: Mapping[str, KeyedLevels] = field(default_factory=dict)
    clusters: Mapping[str, KeyedLevels] = field(default_factory=dict)  # by column, if it is text
    groupings: Mapping[str, KeyedLevels] = field(default_factory=dict)  # of random effects

    def __add__(self, other: SeenLevels) -> SeenLevels:
        return SeenLevels(
            _merge_by_key(self.listed, other.listed, operator.add),
            _merge_by_key(self.widths, other.widths, max),
            _merge_by_key(self.absorbed, other.absorbed, operator.add),
            _merge_by_key(self.clusters, other.clusters, operator.add),
            _merge_by_key(self.groupings, other.groupings, operator.add),
        )

    def of(self, key: str) -> ListedLevels:
        return self.listed.get(key, _NO_LEVELS)

    def with_listed(self, listed: Mapping[str, ListedLevels]) -> SeenLevels:
        """With these in the place of its own."""
        return replace(self, listed={**self.listed, **listed})


def _merge_by_key(
    left: Mapping[str, T], right: Mapping[str, T], both: Callable[[T, T], T]
) -> dict[str, T]:
    shared = {key: both(left[key], right[key]) for key in left if key in right}
    return {**left, **right, **shared}
