"""The levels of an absorbed category. There may be millions, so they are held in arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.matrix.batch import combined
from leastwise.matrix.keys import Index, tally

_LEAST_BITS = 2.0**52  # of a float, read as a whole number: smaller keys are the labels themselves


@dataclass(frozen=True, eq=False)
class Labels(Index):
    counts: Ints  # of rows
    cells: tuple[pl.Series, ...]  # the labels: one series for each column that is combined

    @classmethod
    def of(cls, cells: Sequence[pl.Series]) -> Labels:
        return cls._of(keys_of(cells), None, cells)

    @classmethod
    def _of(cls, keys: Ints, counts: Ints | None, cells: Sequence[pl.Series]) -> Labels:
        distinct, counts = tally(keys, counts)
        is_number = len(cells) == 1 and cells[0].dtype.is_float()
        if is_number and (np.abs(distinct[:: max(len(distinct) - 1, 1)] / _LEAST_BITS) < 1).all():
            return cls(distinct, counts, (pl.Series(distinct.astype(np.float64)),))
        rows = np.empty(len(distinct), dtype=np.uint32)
        rows[Index(distinct).codes(keys)] = np.arange(len(keys), dtype=np.uint32)
        return cls(distinct, counts, tuple(_plain(column.gather(rows)) for column in cells))

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: Labels) -> Labels:
        cells = [pl.concat(pair) for pair in zip(self.cells, other.cells, strict=True)]
        return self._of(np.r_[self.keys, other.keys], np.r_[self.counts, other.counts], cells)

    @cached_property
    def order(self) -> Ints:
        """The codes, by label. Keys of text follow no order, and differ between installations."""
        frame = pl.DataFrame({str(place): column for place, column in enumerate(self.cells)})
        return frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy()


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
