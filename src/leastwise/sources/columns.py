"""Turning a column as it is stored into the kind that it was found to be."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.sources import codes, dates, kinds, numbers
from leastwise.sources.cells import BOOLEANS, Spelling, bare_numbers, spelled, tidied, tidy
from leastwise.sources.kinds import Reading, count_kinds, is_category
from leastwise.sources.table import Kind, Want, column_name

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

    @property
    def name(self) -> str:
        return column_name(self.key)

    @property
    def is_plain_number(self) -> bool:
        """Whether a parser may make numbers of it. A label's own digits are still needed."""
        is_number = self.reading.kind is Kind.NUMBER and self.want is not Want.LABEL
        return is_number and self.reading.decimal != ","

    def convert(
        self, stored: pl.Series, spelling: Spelling, labels: Mapping[str, str]
    ) -> pl.Series:
        kind = self.reading.kind
        if self.want is Want.VERBATIM:
            return spelled(stored)
        if kind is Kind.TEXT:
            if labels:
                stored = tidied(spelled(stored), spelling.text_gaps()).replace(labels)
            cells = self._text(stored, spelling)
            if self.reading.respelled and cells.dtype == pl.String:
                cells = cells.replace(self.reading.respelled)
            order = self.reading.order
            return cells.cast(pl.String).cast(pl.Enum(order)) if order else cells
        is_stored = kinds.stored_kind(stored.dtype) is kind
        values = _widened(stored) if is_stored else self._parsed(spelled(stored), spelling)
        if kind is not Kind.NUMBER:
            return values
        if math.isnan(values.sum()):
            values = values.fill_nan(None)
        if spelling.number_gaps:
            values = values.set(values.is_in(spelling.number_gaps).fill_null(False), None)
        if self.want is Want.LABEL and not stored.dtype.is_float():
            _refuse_first(kinds.inexact(values), stored)
        if self.is_guess and not codes.have_form(stored, values, self.reading.form):
            raise Misfit
        return values

    def _parsed(self, cells: pl.Series, spelling: Spelling) -> pl.Series:
        reading = self.reading
        if reading.kind is Kind.NUMBER:
            values = bare_numbers(cells, spelling.decimal or reading.decimal)
            if values.null_count() == cells.null_count():
                return values
            others = _distinct(cells.filter(values.is_null()))
            if all(cell is None or spelling.is_gap(cell) for cell in others):
                return values
        filled = spelling.filled(cells)
        match reading.kind:
            case Kind.NUMBER:
                values = numbers.cleaned(filled, spelling, reading.decimal, reading.currency)
            case Kind.DATE:
                values = dates.dates(filled, reading.day_first, spelling.options.date_format)
            case Kind.BOOLEAN:
                values = filled.str.to_lowercase().replace_strict(BOOLEANS, default=None)
            case _:
                values = filled.clear(len(filled))
        _refuse_first(values.is_null() & filled.is_not_null(), filled)
        return values

    def _text(self, stored: pl.Series, spelling: Spelling) -> pl.Series:
        """Only the distinct cells are looked at, since as a rule there is nothing to change."""
        cells = stored if is_category(stored.dtype) else spelled(stored)
        distinct = cells.dtype.categories if isinstance(cells.dtype, pl.Enum) else _distinct(cells)
        gaps = spelling.text_gaps(self.reading.levels)
        few = set(distinct.to_list()) - {None} if len(distinct) <= _FEW_CELLS else None
        is_plain = few is not None and all(map(kinds.is_plain_word, few))
        may_be_wrong = self.is_guess and (spelling.options.date_format or not is_plain)
        if may_be_wrong and self._is_contradicted(cells, distinct, spelling):
            raise Misfit
        if few is None and tidied(distinct, gaps).equals(distinct):
            return cells
        if few is not None and few.isdisjoint(gaps) and all(cell == tidy(cell) for cell in few):
            return cells
        if isinstance(cells.dtype, pl.Enum):
            order = tidied(distinct, gaps).drop_nulls().unique(maintain_order=True)
            return tidied(cells, gaps).cast(pl.Enum(order))
        return tidied(cells, gaps)

    def _is_contradicted(self, cells: pl.Series, distinct: pl.Series, spelling: Spelling) -> bool:
        if is_category(cells.dtype):
            return False
        if self.want is Want.LABEL:
            return distinct.str.contains(codes.WHOLE_WITH_POINT).any()
        has_quantities = count_kinds(distinct, spelling).quantities > 0
        return has_quantities and count_kinds(cells, spelling).is_mostly_quantities


def _distinct(cells: pl.Series) -> pl.Series:
    """Every cell at least once, as far as 64-bit hashes tell."""
    if len(cells) > _FEW_CELLS:  # whole numbers are told apart twice as fast as texts
        cells = cells.gather(cells.hash().arg_unique())
    return cells.cast(pl.String)


def _widened(stored: pl.Series) -> pl.Series:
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
        raise Misfit(index, str(cells[index]))
