"""The levels that some rows have, whatever their role. There may be millions: they are arrays."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.matrix.batch import combined
from leastwise.matrix.keys import Index, tally

_LEAST_BITS = 2.0**52  # of a float, read as a whole number: smaller keys are the labels themselves
_STRAIGHT_QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}


@dataclass(frozen=True, eq=False)
class Labels(Index):
    counts: Ints  # of rows
    cells: tuple[pl.Series, ...]  # the labels: one series for each column that is combined
    declared: tuple[tuple[str, ...], ...] = ()  # for each of those columns, any order that it has

    @classmethod
    def of(cls, cells: Sequence[pl.Series], declared: Sequence[tuple[str, ...]] = ()) -> Labels:
        return replace(cls._of(keys_of(cells), None, cells), declared=tuple(declared))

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
        both = self._of(np.r_[self.keys, other.keys], np.r_[self.counts, other.counts], cells)
        return replace(both, declared=self.declared)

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


def folded(levels: pl.Series) -> pl.Series:
    """Without letter case, a last full stop, curly quotes or wide letters."""
    text = pl.first()
    if levels.str.len_bytes().sum() != levels.str.len_chars().sum():
        text = text.str.normalize("NFKC").str.to_uppercase().str.replace_many(_STRAIGHT_QUOTES)
    return levels.to_frame().select(text.str.to_lowercase().str.strip_suffix(".")).to_series()


def respelled(levels: pl.Series | Collection[object]) -> list[str]:
    """The levels that are text, and differ from another only in what `folded` takes away."""
    if not isinstance(levels, pl.Series):
        texts = [one for one in levels if isinstance(one, str)]
        plain = {one.lower().removesuffix(".") for one in texts if one.isascii()}
        if len(plain) == len(texts):  # as a rule, and a small fit cannot afford a query
            return []
        levels = pl.Series(texts, dtype=pl.String)
    if levels.dtype != pl.String:
        return []
    levels = levels.unique()
    return sorted(levels.filter(folded(levels).is_duplicated()))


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
