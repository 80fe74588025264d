"""The levels of an absorbed category. There may be millions, so they are held in arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.matrix.batch import combined


@dataclass(frozen=True, eq=False)
class Labels:
    """A level's code is the place of its key."""

    keys: Ints  # sorted
    counts: Ints  # of rows
    cells: tuple[pl.Series, ...]  # the labels: one series for each column that is combined

    @classmethod
    def of(cls, cells: Sequence[pl.Series]) -> Labels:
        keys = keys_of(cells)
        distinct, counts = np.unique(keys, return_counts=True)
        rows = np.empty(len(distinct), dtype=np.uint32)
        rows[cls(distinct, counts, ()).codes(keys)] = np.arange(len(keys), dtype=np.uint32)
        return cls(distinct, counts, tuple(_plain(column.gather(rows)) for column in cells))

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: Labels) -> Labels:
        keys = np.r_[self.keys, other.keys]
        order = keys.argsort(kind="stable")  # which merges two sorted runs in one sweep
        is_first = np.ones(len(keys), dtype=np.bool_)
        is_first[1:] = np.diff(keys[order]) != 0
        firsts = np.flatnonzero(is_first)
        counts = np.add.reduceat(np.r_[self.counts, other.counts][order], firsts)
        rows, pairs = order[firsts].astype(np.uint32), zip(self.cells, other.cells, strict=True)
        return Labels(keys[rows], counts, tuple(pl.concat(pair).gather(rows) for pair in pairs))

    def codes(self, keys: Ints) -> Ints:
        """−1 for a level that is not here. Most keys are found at once, by their last bits."""
        if not len(self):
            return np.full(len(keys), -1, dtype=np.int32)
        codes = self._table.take(keys & (len(self._table) - 1))
        missed = np.flatnonzero(self.keys.take(codes) != keys)
        places = np.searchsorted(self.keys[:-1], keys[missed])
        codes[missed] = np.where(self.keys[places] == keys[missed], places, -1)
        return codes

    @cached_property
    def order(self) -> Ints:
        """The codes, by label. Keys of text follow no order, and differ between installations."""
        frame = pl.DataFrame({str(place): column for place, column in enumerate(self.cells)})
        return frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy()

    @cached_property
    def _table(self) -> Ints:
        span = int(self.keys[-1]) - int(self.keys[0])
        table = np.zeros(1 << min(span, 8 * len(self)).bit_length(), dtype=np.int32)
        table[self.keys & (len(table) - 1)] = np.arange(len(self), dtype=np.int32)
        return table


def keys_of(cells: Sequence[pl.Series]) -> Ints:
    """64 bits for each row: a whole number itself, another's bits, or a hash."""
    return combined([_keys(column) for column in cells])


def _keys(column: pl.Series) -> Ints:
    if not column.dtype.is_float():
        return _plain(column).hash().to_numpy()
    values = column.to_numpy()
    with np.errstate(invalid="ignore"):
        wholes = values.astype(np.int64)
    is_whole = wholes == values
    return wholes if is_whole.all() else np.where(is_whole, wholes, values.view(np.int64))


def _plain(column: pl.Series) -> pl.Series:
    return column if column.dtype.is_float() else column.cast(pl.String)
