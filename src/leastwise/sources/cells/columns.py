"""Turning a column as it is stored into the kind that it was found to be."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.compiled import calls
from leastwise.matrix.keys import distinct as distinct_values
from leastwise.sources.cells import codes, dates, kinds, numbers, zones
from leastwise.sources.cells.kinds import Reading, count_kinds, is_category
from leastwise.sources.cells.spelling import (
    BOOLEANS,
    Spelling,
    bare_numbers,
    cells_as_text,
    single_decimals,
    tidy,
    tidy_column,
)
from leastwise.sources.table import ColumnType, Kind, Want, column_name

_FEW_CELLS = 512  # up to here Python is done before Polars has planned a query


class Misfit(Exception):
    """A cell that is not of the column's kind or, with no cell, rows that call for a new look."""

    def __init__(self, index: int = 0, cell: str = "") -> None:
        self.index, self.cell = index, cell


@dataclass(frozen=True)
class Column:
    """A wanted column, and how its cells are taken."""

    key: str
    want: Want
    reading: Reading
    is_guess: bool = False
    fitted: ColumnType | None = None  # what a model knows of it

    @property
    def name(self) -> str:
        return column_name(self.key)

    @property
    def need(self) -> Want:
        """What its cells must be. A fitted type decides that, whatever the use."""
        if self.fitted is None:
            return Want.NUMBER if self.want is Want.CODES else self.want
        return {Kind.TEXT: Want.TEXT, Kind.SPARSE: Want.ANY}.get(self.fitted.kind, Want.NUMBER)

    @property
    def is_plain_number(self) -> bool:
        """Whether a parser may make numbers of it. A label's own digits are still needed."""
        is_label = self.want in (Want.HASHED, Want.EXACT) or self.need is Want.LABEL
        return self.reading.kind is Kind.NUMBER and not is_label and self.reading.decimal != ","

    def with_reading(self, reading: Reading, is_guess: bool = False) -> "Column":
        """With what some rows show. Of a fitted column they show only how it is written."""
        found, fitted = reading.type, self.fitted
        if fitted is not None:
            # True and false, times of day and durations are all numbers, and pass for each other.
            is_strict = fitted.bits and (fitted.labels or fitted.is_calendar or found.is_calendar)
            day_first = found.day_first if fitted.day_first is None else fitted.day_first
            kind = fitted.kind if is_strict else found.kind
            if (kind, day_first) != (fitted.kind, fitted.day_first):
                fitted = replace(fitted, kind=kind, day_first=day_first)
            if found.date_format and not fitted.date_format:  # months, such as `2024-03`
                fitted = replace(fitted, date_format=found.date_format)
            if found.currency and not fitted.currency:
                fitted = replace(fitted, currency=found.currency)
            reading = reading if fitted == found else replace(reading, type=fitted)
        return Column(self.key, self.want, reading, is_guess, self.fitted)

    def with_any_offsets(self) -> "Column":
        """With no claim that its times have one offset, which only a whole pass can bear out."""
        if self.fitted is not None or not self.reading.type.has_one_offset:
            return self
        return replace(self, reading=self.reading.with_type(has_one_offset=False))

    def convert(
        self, stored: pl.Series, spelling: Spelling, labels: Mapping[str, str]
    ) -> pl.Series:
        """`labels` are those of the file at hand."""
        if self.is_guess and labels and self.fitted is None:
            raise Misfit
        match self.want:
            case Want.VERBATIM:
                return cells_as_text(stored)
            case Want.OFFSET:
                offsets = self._times(stored, spelling)[1]
                return (stored.clear(len(stored)) if offsets is None else offsets).cast(pl.Int32)
            case Want.EXACT:
                return self._exact(stored, spelling)
        if self.reading.kind is Kind.TEXT:
            return self._levels(stored, spelling, labels)
        if self.want is Want.HASHED:
            return self._values_or_text(stored, spelling, labels)
        return self._values(stored, spelling, labels)

    def _levels(
        self, stored: pl.Series, spelling: Spelling, labels: Mapping[str, str]
    ) -> pl.Series:
        own = self.reading.type
        if own.unit == "instant":
            return dates.sortable_text(self._exact(stored, spelling), own.zone)
        if labels or own.labels:
            # Where a label is also the code of another, text is the label and a number the code.
            kept = () if stored.dtype.is_numeric() else own.codes
            known = {code: label for code, label in own.labels.items() if code not in kept}
            known |= {f"{code}.0": label for code, label in known.items()}
            stored = tidy_column(cells_as_text(stored), spelling.text_gaps()).replace(
                {**known, **labels}
            )
        cells = self._text(stored, spelling)
        if own.respelled and not isinstance(cells.dtype, pl.Enum):
            return cells.cast(pl.String).replace(own.respelled)
        return cells

    def _values(
        self, stored: pl.Series, spelling: Spelling, labels: Mapping[str, str]
    ) -> pl.Series:
        own = self.reading.type
        if own.kind is Kind.DATE:
            values = self._days(stored, spelling)
            if self.need is Want.LABEL and own.unit is None:
                _refuse_first(dates.below_microsecond(stored) > 0, stored)
            return values
        is_label = self.want in (Want.LABEL, Want.HASHED)
        may_be_compared = self.want is Want.CODES or self.fitted is None
        if own.labels_are_values and labels:
            stored = cells_as_text(stored).replace(labels)
        elif own.labels and not stored.dtype.is_numeric():
            by_label = {label: code for label, code in own.codes.items() if label not in own.labels}
            stored = tidy_column(cells_as_text(stored), []).replace(by_label)
        if kinds.stored_kind(stored.dtype) is not own.kind:
            values = self._parse(cells_as_text(stored), spelling)
        elif stored.dtype == pl.Float32 and own.bits == 64 and (is_label or may_be_compared):
            values = single_decimals(stored)
        else:
            values = _widen_to_float64(stored)
        if own.kind is not Kind.NUMBER:
            return values
        if math.isnan(values.sum()):
            values = values.fill_nan(None)
        if gaps := spelling.number_gaps:
            gaps = (
                pl.Series(gaps).cast(pl.Float32).to_list() if stored.dtype == pl.Float32 else gaps
            )
            values = values.set(values.is_in(gaps).fill_null(False), None)
        if is_label and not stored.dtype.is_float():
            _refuse_first(kinds.inexact(values), stored)
        if self.is_guess and not codes.have_form(stored, values, self.reading.form):
            raise Misfit
        return values

    def _values_or_text(
        self, stored: pl.Series, spelling: Spelling, labels: Mapping[str, str]
    ) -> pl.Series:
        """Later IDs need not look like the first, and each cell is judged alone."""
        try:
            return self._values(stored, spelling, labels)
        except Misfit:
            filled, own = spelling.without_gaps(cells_as_text(stored)), self.reading.type
        if own.kind is Kind.NUMBER:
            values = bare_numbers(filled, spelling.decimal) + 0.0
            values = values.set(pl.Series(kinds.inexact(values)), None)
            values = single_decimals(values) if own.is_single else values
        elif own.kind is Kind.DATE:
            values = dates.in_zone(*self._times(filled, spelling), own.zone)
        else:
            values = _truths(filled)
        return cells_as_text(values).fill_null(filled)

    def _times(self, stored: pl.Series, spelling: Spelling) -> tuple[pl.Series, pl.Series | None]:
        """In days, and their offsets from UTC."""
        if kinds.stored_kind(stored.dtype) is Kind.DATE:
            return dates.days(stored), zones.stored_offsets(stored)
        own = self.reading.type
        date_format = spelling.options.date_format or own.date_format
        return dates.with_offsets(
            spelling.without_gaps(cells_as_text(stored)), own.day_first, date_format
        )

    def _days(self, stored: pl.Series, spelling: Spelling) -> pl.Series:
        zone, is_guess = self.reading.type.zone, self.is_guess and self.fitted is None
        checks_offset = is_guess and self.reading.type.has_one_offset
        is_stored = kinds.stored_kind(stored.dtype) is Kind.DATE
        if is_stored and (zone is None) == (zones.zone_of(stored) is None) and not checks_offset:
            return dates.days(stored)
        values, offsets = self._times(stored, spelling)
        if zone is None and offsets is not None and is_guess:
            raise Misfit
        if checks_offset and offsets is not None and {*zones.all_of(offsets)} - {zone}:
            raise Misfit
        values = dates.in_zone(values, offsets, zone)
        if values.null_count() > stored.null_count():
            filled = spelling.without_gaps(cells_as_text(stored))
            _refuse_first(values.is_null() & filled.is_not_null(), filled)
        return values

    def _exact(self, stored: pl.Series, spelling: Spelling) -> pl.Series:
        if self.reading.kind is Kind.DATE or self.reading.type.unit == "instant":
            return dates.nanoseconds(stored, self._days(stored, spelling))
        if not stored.dtype.is_integer():
            stored = cells_as_text(stored).str.strip_chars().str.strip_suffix(".0")
        return stored.cast(pl.Int128, strict=False)

    def _parse(self, cells: pl.Series, spelling: Spelling) -> pl.Series:
        reading = self.reading
        if reading.kind is Kind.NUMBER:
            values = bare_numbers(cells, spelling.decimal or reading.decimal)
            if values.null_count() == cells.null_count():
                return values
            others = _distinct(cells.filter(values.is_null()))
            if all(map(spelling.is_gap, others)):
                return values
        filled = spelling.without_gaps(cells)
        match reading.kind:
            case Kind.NUMBER if reading.type.unit == "duration":
                values = bare_numbers(filled, spelling.decimal).fill_null(dates.durations(filled))
            case Kind.NUMBER if self.want is not Want.HASHED:
                values = numbers.plain_numbers(
                    filled, spelling, reading.decimal, reading.type.currency
                )
            case Kind.BOOLEAN:
                values = _truths(filled)
            case _:
                values = filled.clear(len(filled))
        _refuse_first(values.is_null() & filled.is_not_null(), filled)
        return values

    def _text(self, stored: pl.Series, spelling: Spelling) -> pl.Series:
        """Only the distinct cells are looked at, since as a rule there is nothing to change."""
        cells = stored if is_category(stored.dtype) else cells_as_text(stored)
        gaps = spelling.text_gaps(self.reading.levels)
        if self._is_plainly_text(cells, gaps):
            return cells
        distinct = cells.dtype.categories if isinstance(cells.dtype, pl.Enum) else _distinct(cells)
        few = set(distinct.to_list()) if len(distinct) <= _FEW_CELLS else None
        is_plain = few is not None and all(map(kinds.is_plain_word, few))
        may_be_wrong = self.is_guess and (spelling.options.date_format or not is_plain)
        if may_be_wrong and self._is_contradicted(cells, distinct, spelling):
            raise Misfit
        if few is None and tidy_column(distinct, gaps).equals(distinct):
            return cells
        if few is not None and few.isdisjoint(gaps) and all(cell == tidy(cell) for cell in few):
            return cells
        if isinstance(cells.dtype, pl.Enum):
            order = tidy_column(distinct, gaps).drop_nulls().unique(maintain_order=True)
            return tidy_column(cells, gaps).cast(pl.Enum(order))
        return tidy_column(cells, gaps)

    def _is_plainly_text(self, cells: pl.Series, gaps: Sequence[str]) -> bool:
        """Whether their first and last bytes show the cells to be tidy, no gaps and no numbers."""
        may_be_quantities = self.is_guess and self.want is not Want.LABEL
        if may_be_quantities or cells.dtype != pl.String or len(cells) <= _FEW_CELLS:
            return False
        firsts, lasts, is_ascii = calls.text_ends(cells.drop_nulls())
        if not is_ascii or min(firsts + lasts, default=0) <= ord(" "):
            return False
        if self.is_guess and ord("0") in lasts and min(firsts) <= ord("9"):  # as in `3.0`
            return False
        spellings = (gap.encode() for gap in gaps if gap)
        return not any(gap[0] in firsts and gap[-1] in lasts for gap in spellings)

    def _is_contradicted(self, cells: pl.Series, distinct: pl.Series, spelling: Spelling) -> bool:
        if is_category(cells.dtype):
            return False
        if self.want is Want.LABEL:
            return distinct.str.contains(codes.WHOLE_WITH_POINT).any()
        has_quantities = count_kinds(distinct, spelling).quantities > 0
        return has_quantities and count_kinds(cells, spelling).is_mostly_quantities


def _distinct(cells: pl.Series) -> pl.Series:
    """Every cell that is not null, at least once."""
    if len(cells) <= _FEW_CELLS:
        return cells.drop_nulls().cast(pl.String)
    return distinct_values(cells)[0].cast(pl.String)


def _truths(filled: pl.Series) -> pl.Series:
    return filled.str.to_lowercase().replace_strict(BOOLEANS, default=None)


def _widen_to_float64(stored: pl.Series) -> pl.Series:
    if stored.dtype == pl.Float64 and stored.n_chunks() == 1:
        return stored
    if stored.dtype.is_temporal():
        return dates.days(stored)
    if stored.dtype.is_decimal():  # by way of its digits, to be rounded only once
        stored = stored.cast(pl.String)
    elif not stored.dtype.is_numeric():
        return stored
    return stored.cast(pl.Float64).rechunk()  # once here, or NumPy copies it at every look


def _refuse_first(is_wrong: pl.Series | Mask, cells: pl.Series) -> None:
    if is_wrong.any():
        index = int(np.argmax(np.asarray(is_wrong)))
        raise Misfit(index, str(cells_as_text(cells.slice(index, 1))[0]))
