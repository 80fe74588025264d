"""Telling a column's kind by counting what its cells look like."""

from __future__ import annotations

import functools
import re
from collections import Counter
from dataclasses import dataclass
from operator import add

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.sources import dates
from leastwise.sources.cells import BOOLEANS, CURRENCY, DRESSED_NUMBER, Spelling, spelled, tidy
from leastwise.sources.table import SPARSE_TYPE, Kind, Want

# From here on float64 skips whole numbers, and two labels could fall on one.
_FIRST_INEXACT = 2.0**53
# Every number and date starts like this, and few words do.
_MAY_BE_QUANTITY = re.compile(
    rf"[-+−]?inf(inity)?$|(?=.*[0-9])([\W\d]|{CURRENCY}|{dates.FIRST_WORDS})", re.IGNORECASE
)


@dataclass(frozen=True)
class Reading:
    """How a column's cells are to be taken."""

    kind: Kind
    day_first: bool | None = None


@dataclass(frozen=True)
class KindCounts:
    """Counts of cells. Those of two pieces of a column add up to that of both."""

    filled: int = 0
    numbers: int = 0
    dressed_numbers: int = 0  # `$5`, `1,200`, `7%`
    inexact: int = 0
    booleans: int = 0
    declared: int = 0  # stored as a category
    date_like: int = 0
    formatted: int = 0  # dates in the user's format
    plain_dates: int = 0  # dates whichever of day and month comes first
    day_first: int = 0  # dates, if the day comes first
    month_first: int = 0

    def __add__(self, other: KindCounts) -> KindCounts:
        return KindCounts(*map(add, vars(self).values(), vars(other).values()))

    @property
    def quantities(self) -> int:
        return self.numbers + self.dressed_numbers + self.date_like

    @property
    def is_mostly_quantities(self) -> bool:
        return 2 * self.quantities > self.filled

    def verdict(self, want: Want) -> tuple[Reading, bool]:
        """The reading that these cells call for, and whether every one of them bears it out."""
        if self.declared and want is not Want.NUMBER:
            return Reading(Kind.TEXT), True
        if not self.filled:
            return Reading(Kind.NUMBER), False
        if self.formatted == self.filled:
            return Reading(Kind.DATE), True
        if self.numbers == self.filled:
            return Reading(Kind.TEXT if want is Want.LABEL and self.inexact else Kind.NUMBER), True
        if self.booleans == self.filled:
            return Reading(Kind.BOOLEAN), True
        order = None if self.day_first == self.month_first else self.day_first > self.month_first
        readable = self.plain_dates if order is None else max(self.day_first, self.month_first)
        if readable == self.filled:
            return Reading(Kind.DATE, order), True
        if want is Want.LABEL:
            return Reading(Kind.TEXT), self.day_first < self.filled
        if want is Want.ANY and not self.is_mostly_quantities:
            return Reading(Kind.TEXT), True
        if 2 * self.date_like > self.quantities:
            return Reading(Kind.DATE, order), False
        is_boolean = 2 * self.booleans > self.filled
        return Reading(Kind.BOOLEAN if is_boolean else Kind.NUMBER), False


def stored_kind(dtype: pl.DataType) -> Kind | None:
    """The kind that a type vouches for. Text has none: its cells have to be looked at."""
    if dtype.is_numeric() or dtype == pl.Duration:
        return Kind.NUMBER
    if dtype.is_temporal():
        return Kind.DATE
    if dtype == pl.Boolean:
        return Kind.BOOLEAN
    return Kind.SPARSE if dtype == SPARSE_TYPE else None


def is_category(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical | pl.Enum)


def inexact(numbers: pl.Series) -> Mask:
    sizes = np.abs(numbers.to_numpy())
    return np.asarray((sizes >= _FIRST_INEXACT) & (sizes < np.inf))


@functools.lru_cache(maxsize=2**12)
def is_plain_word(cell: str) -> bool:
    """Tidy, and nothing like a number or a date. The same levels come in block after block."""
    return cell == tidy(cell) and not _MAY_BE_QUANTITY.match(cell)


def count_kinds(column: pl.Series, spelling: Spelling) -> KindCounts:
    count = len(column) - column.null_count()
    match stored_kind(column.dtype):
        case Kind.NUMBER if column.dtype.is_float():
            count = int(column.is_not_nan().sum())
            return KindCounts(count, numbers=count)
        case Kind.NUMBER:
            too_long = inexact(column.cast(pl.Float64)).sum() if column.dtype.is_integer() else 0
            return KindCounts(count, numbers=count, inexact=int(too_long))
        case Kind.DATE:
            return KindCounts(
                count, date_like=count, plain_dates=count, day_first=count, month_first=count
            )
        case Kind.BOOLEAN:
            return KindCounts(count, booleans=count)
    return _census_of_text(spelled(column), spelling) + KindCounts(
        declared=is_category(column.dtype)
    )


def _census_of_text(column: pl.Series, spelling: Spelling) -> KindCounts:
    """Bare numbers are counted at once, and words one distinct cell at a time."""
    census, options = KindCounts(), spelling.options
    if not (options.missing or options.date_format):
        numbers = spelling.bare_numbers(column)
        is_other = np.isnan(numbers.to_numpy())
        if count := len(column) - int(is_other.sum()):
            census = KindCounts(count, numbers=count, inexact=int(inexact(numbers).sum()))
            column = column.filter(is_other) if is_other.any() else column.clear()
    words, booleans, others = 0, 0, Counter[str]()
    for written, repeats in Counter(column.to_list()).items():
        if written is None or spelling.is_gap(cell := tidy(written)):
            continue
        if cell.lower() in BOOLEANS:
            booleans += repeats
        elif options.date_format or _MAY_BE_QUANTITY.match(cell):
            others[cell] += repeats
        else:
            words += repeats
    census += KindCounts(words + booleans + others.total(), booleans=booleans)
    return census + _quantities_among(others, spelling) if others else census


def _quantities_among(counts: Counter[str], spelling: Spelling) -> KindCounts:
    date_format = spelling.options.date_format
    cells, repeats = pl.Series(values=list(counts)), np.array(list(counts.values()))

    def count_of(chosen: pl.Series | Mask) -> int:
        return int(repeats[np.asarray(chosen)].sum())

    numbers = spelling.numbers(cells)
    is_word = numbers.is_null()
    census = KindCounts(numbers=count_of(~is_word), inexact=count_of(inexact(numbers)))
    is_date = dates.looks_like_dates(cells)
    if date_format:
        is_formatted = dates.in_format(cells, date_format).is_not_null()
        is_date |= is_formatted & is_word
        census += KindCounts(formatted=count_of(is_formatted))
    is_dressed = cells.str.contains(DRESSED_NUMBER) & is_word & ~is_date
    census += KindCounts(dressed_numbers=count_of(is_dressed), date_like=count_of(is_date))
    if not census.date_like:
        return census
    plain, day_first, month_first = (
        count_of(dates.dates(cells, order, date_format).is_not_null())
        for order in (None, True, False)
    )
    return census + KindCounts(plain_dates=plain, day_first=day_first, month_first=month_first)
