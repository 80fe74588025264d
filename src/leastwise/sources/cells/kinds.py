"""Telling a column's kind by counting what its cells look like."""

import functools
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from operator import add
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.sources.cells import dates, numbers, zones
from leastwise.sources.cells.spelling import BOOLEANS, Spelling, bare_numbers, cells_as_text, tidy
from leastwise.sources.table import SPARSE_TYPE, ColumnType, Kind, Want

# From here on float64 skips whole numbers, and two labels could fall on one.
_FIRST_INEXACT = 2.0**53
# Every number and date starts like this, and few words do.
_MAY_BE_QUANTITY = re.compile(
    rf"[-+−]?inf(inity)?$|(?=.*\d)([\W\d]|P(\d+D)?T|{numbers.CURRENCY}|{dates.FIRST_WORDS})",
    re.IGNORECASE,
)
# Beside 1, 2 and 3 the words may be levels; beside measurements they too stand for a gap.
_STANDS_FOR_GAP = re.compile(
    r"(?P<dashes>[-–—_.*/]+|\.[a-z]|n[./]?[ad]\.?)|(?P<nothings>none|nil|missing|unknown|no data)",
    re.IGNORECASE,
)
_LARGEST_GRADE = 20


@dataclass(frozen=True)
class Reading:
    """A column's type, and how the rows at hand write it."""

    type: ColumnType
    decimal: str | None = None  # as numbers that need cleaning show it
    is_forced: bool = False  # numbers are wanted, but the cells are words
    form: str | None = None  # of numbered codes, such that no two are the same number
    levels: Collection[str] = ()  # of a fitted model, and so no gaps

    @classmethod
    def of(cls, kind: Kind, **details: Any) -> "Reading":
        return cls(ColumnType(kind, **details))

    @property
    def kind(self) -> Kind:
        return self.type.kind

    def with_type(self, **details: Any) -> "Reading":
        """With these changes to its type."""
        return replace(self, type=replace(self.type, **details))


@dataclass(frozen=True)
class KindCounts:
    """Counts of cells. Those of two pieces of a column add up to that of both."""

    filled: int = 0
    numbers: int = 0
    dressed: int = 0  # `$5`, `1,200`, `7%`
    inexact: int = 0
    measured: int = 0  # numbers that are no small whole ones
    dashes: int = 0
    nothings: int = 0
    booleans: int = 0
    letter_t: int = 0
    letter_f: int = 0
    singles: int = 0  # stored in single precision
    durations: int = 0
    written_durations: int = 0
    declared: int = 0  # stored as a category
    date_like: int = 0
    formatted: int = 0  # dates in the user's format
    plain_dates: int = 0  # dates whichever of day and month comes first
    day_first: int = 0  # dates, if the day comes first
    month_first: int = 0
    months: int = 0  # such as `2024-03`
    clocks: int = 0  # times of day
    zoned: int = 0
    zones: tuple[str, ...] = ()
    decimals: tuple[str, ...] = ()
    currencies: tuple[str, ...] = ()

    def __add__(self, other: "KindCounts") -> "KindCounts":
        return KindCounts(*map(add, vars(self).values(), vars(other).values()))

    @property
    def quantities(self) -> int:
        return self.numbers + self.dressed + self.date_like + self.written_durations

    @property
    def is_mostly_quantities(self) -> bool:
        gaps = self.dashes + (self.nothings if self.measured or self.dressed else 0)
        return 2 * self.quantities > self.filled - gaps

    def verdict(self, want: Want) -> tuple[Reading, bool]:
        """The reading that these cells call for, and whether every one of them bears it out."""
        filled, days, months = self.filled, self.day_first, self.month_first
        if self.declared and want is not Want.NUMBER:
            return Reading.of(Kind.TEXT, is_coded=True), True
        if not filled:
            return Reading.of(Kind.NUMBER), False
        if self.formatted == filled:
            return self._dates(want, None), True
        if self.months == filled and want in (Want.NUMBER, Want.CODES):
            return Reading.of(Kind.DATE, date_format="%Y-%m"), True
        if self.numbers == filled:
            if want is Want.LABEL and self.inexact:
                return Reading.of(Kind.TEXT, is_coded=True), True
            unit = "duration" if self.durations else None
            return Reading.of(Kind.NUMBER, unit=unit, bits=32 if self.singles else 64), True
        if self.written_durations and self.is_mostly_quantities:
            return Reading.of(Kind.NUMBER, unit="duration"), self.quantities == filled
        if filled in (self.letter_t, self.letter_f) and want in (Want.ANY, Want.LABEL):
            return Reading.of(Kind.TEXT), False  # `F` alone may as well be followed by `M`
        if self.booleans == filled:
            return Reading.of(Kind.BOOLEAN), True
        order = None if days == months else days > months
        if filled == (self.plain_dates if order is None else max(days, months)):
            return self._dates(want, order), True
        if want is Want.LABEL:
            return Reading.of(Kind.TEXT), days < filled
        if want is Want.ANY and not self.is_mostly_quantities:
            return Reading.of(Kind.TEXT), True
        if 2 * self.date_like > self.quantities:
            return self._dates(want, order), False
        if 2 * self.booleans > filled:
            return Reading.of(Kind.BOOLEAN), False
        decimal = self.decimals[0] if len(set(self.decimals)) == 1 else None
        currency = self.currencies[0] if self.currencies else None
        is_forced = not self.is_mostly_quantities and filled > 1
        reading = Reading(ColumnType(Kind.NUMBER, currency=currency), decimal, is_forced)
        return reading, self.quantities == filled

    def _dates(self, want: Want, day_first: bool | None) -> Reading:
        zone = None
        if self.zoned:
            zone = self.zones[0] if self.zoned >= self.date_like else zones.UTC_OFFSET
        if self.clocks and self.clocks == self.date_like:
            return Reading.of(Kind.DATE, unit="clock", zone=zone)
        if want is Want.LABEL and self.inexact:
            return Reading.of(Kind.TEXT, unit="instant", zone=zone, day_first=day_first)
        has_one_offset = zones.is_offset(zone) and {*self.zones} == {zone}
        return Reading.of(Kind.DATE, zone=zone, has_one_offset=has_one_offset, day_first=day_first)


def stored_type(stored: pl.Series) -> ColumnType | None:
    """As far as its dtype tells."""
    dtype, kind = stored.dtype, stored_kind(stored.dtype)
    if kind is None:
        return None
    unit = "duration" if dtype == pl.Duration else "clock" if dtype == pl.Time else None
    bits = 32 if dtype == pl.Float32 else 64
    return ColumnType(kind, unit, zones.zone_of(stored), zones.has_offsets(dtype), bits=bits)


def stored_kind(dtype: pl.DataType) -> Kind | None:
    """The kind that a type vouches for. Text has none: its cells have to be looked at."""
    if dtype.is_numeric() or dtype == pl.Duration:
        return Kind.NUMBER
    if dtype.is_temporal() or zones.has_offsets(dtype):
        return Kind.DATE
    if dtype == pl.Boolean:
        return Kind.BOOLEAN
    return Kind.SPARSE if dtype == SPARSE_TYPE else None


def is_category(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical | pl.Enum)


def inexact(values: pl.Series) -> Mask:
    sizes = np.abs(values.to_numpy())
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
            return KindCounts(count, numbers=count, singles=int(column.dtype == pl.Float32))
        case Kind.NUMBER:
            durations = int(column.dtype == pl.Duration)
            too_long = 0 if durations else inexact(column.cast(pl.Float64)).sum()
            return KindCounts(count, numbers=count, inexact=int(too_long), durations=durations)
        case Kind.DATE:
            counts = KindCounts(
                count,
                inexact=int(dates.below_microsecond(column).sum()),
                date_like=count,
                plain_dates=count,
                day_first=count,
                month_first=count,
                clocks=count if column.dtype == pl.Time else 0,
            )
            if zones.has_offsets(column.dtype):
                offsets = zones.all_of(column.struct.field("utc_offset"))
                return replace(counts, zoned=count, zones=offsets or (zones.UTC_OFFSET,))
            zone = zones.zone_of(column)
            return replace(counts, zoned=count, zones=(zone,)) if zone else counts
        case Kind.BOOLEAN:
            return KindCounts(count, booleans=count)
    counts = _count_text(cells_as_text(column), spelling) + KindCounts(
        declared=is_category(column.dtype)
    )
    if counts.dressed:
        decimals, currencies = numbers.style_of(spelling.without_gaps(cells_as_text(column)))
        counts += KindCounts(decimals=(*decimals,), currencies=(*currencies[:1],))
    return counts


def _count_text(column: pl.Series, spelling: Spelling) -> KindCounts:
    """Bare numbers are counted at once, and words one distinct cell at a time."""
    counts, options = KindCounts(), spelling.options
    if not (options.missing or options.date_format):
        values = bare_numbers(column, spelling.decimal)
        is_other = np.isnan(values.to_numpy())
        if count := len(column) - int(is_other.sum()):
            counts = _count_numbers(values, count) + KindCounts(count)
            column = column.filter(is_other) if is_other.any() else column.clear()
    words, others = Counter[str](), Counter[str]()
    for written, repeats in Counter(column.to_list()).items():
        if written is None or spelling.is_gap(cell := tidy(written)):
            continue
        words["filled"] += repeats
        if cell.lower() in BOOLEANS:
            words["booleans"] += repeats
            if len(cell) == 1:
                words[f"letter_{cell.lower()}"] += repeats
        elif gap := _STANDS_FOR_GAP.fullmatch(cell):
            words[str(gap.lastgroup)] += repeats
        elif options.date_format or _MAY_BE_QUANTITY.match(cell):
            others[cell] += repeats
    counts += KindCounts(**dict[str, Any](words))
    return counts + _count_quantities(others, spelling) if others else counts


def _count_numbers(values: pl.Series, count: int) -> KindCounts:
    sizes = np.abs(values.to_numpy())
    are_measured = ((sizes > _LARGEST_GRADE) | (np.floor(sizes) < sizes)).any()
    return KindCounts(numbers=count, inexact=int(inexact(values).any()), measured=int(are_measured))


def _count_quantities(others: Counter[str], spelling: Spelling) -> KindCounts:
    date_format = spelling.options.date_format
    cells, repeats = pl.Series(values=list(others)), np.array(list(others.values()))

    def count_of(chosen: pl.Series) -> int:
        return int(repeats[chosen.to_numpy()].sum())

    values = bare_numbers(cells.str.replace("−", "-", literal=True), spelling.decimal)
    counts, is_word = _count_numbers(values, count_of(values.is_not_null())), values.is_null()
    is_duration = dates.looks_like_durations(cells)
    counts += KindCounts(written_durations=count_of(is_duration))
    is_date = dates.looks_like_dates(cells) & ~is_duration
    if date_format:
        is_formatted = dates.in_format(cells, date_format).is_not_null()
        is_date |= is_formatted & is_word
        counts += KindCounts(formatted=count_of(is_formatted))
    is_dressed = cells.str.contains(numbers.DRESSED) & is_word & ~is_date
    counts += KindCounts(dressed=count_of(is_dressed), date_like=count_of(is_date))
    counts += KindCounts(months=count_of(cells.str.contains(r"^\d{4}-(?:0[1-9]|1[0-2])$")))
    if not counts.date_like:
        return counts
    if any(":" in cell for cell in others):
        offsets = zones.written_offsets(cells)
        counts += KindCounts(
            inexact=int(dates.below_microsecond(cells).sum()),
            clocks=count_of(dates.are_clocks(cells)),
            zoned=count_of(offsets.is_not_null()),
            zones=zones.all_of(offsets),
        )
    plain = day_first = month_first = count_of(dates.dates(cells, None, date_format).is_not_null())
    if plain < repeats.sum():
        day_first, month_first = (
            count_of(dates.dates(cells, order, date_format).is_not_null())
            for order in (True, False)
        )
    return counts + KindCounts(plain_dates=plain, day_first=day_first, month_first=month_first)
