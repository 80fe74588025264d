"""Turning a column as it is stored into the kind that it was found to be."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.errors import option, printable, quoted
from leastwise.sources import dates
from leastwise.sources.cells import (
    CURRENCY,
    DRESSED_NUMBER,
    GROUPED,
    UNIT,
    Spelling,
    booleans,
    spelled,
    tidied,
    tidy,
)
from leastwise.sources.kinds import (
    Reading,
    count_kinds,
    inexact,
    is_category,
    is_plain_word,
    stored_kind,
)
from leastwise.sources.table import Kind, Want, column_name

_FEW_CELLS = 512  # up to here Python is done before Polars has planned a query
_CONTENTS = {
    Kind.NUMBER: "numbers",
    Kind.DATE: "dates",
    Kind.BOOLEAN: "true and false",
    Kind.SPARSE: "sparse entries",
}


class Misfit(Exception):
    """A cell that is not of the column's kind, or with no cell, text that is mostly numbers."""

    def __init__(self, index: int | None = None, cell: str = "") -> None:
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
        return self.reading.kind is Kind.NUMBER and self.want is not Want.LABEL

    def convert(self, stored: pl.Series, spelling: Spelling) -> pl.Series:
        kind = self.reading.kind
        if self.want is Want.VERBATIM:
            return spelled(stored)
        if kind is Kind.TEXT:
            return self._text(stored, spelling)
        if stored_kind(stored.dtype) is kind:
            values = _widened(stored)
        else:
            values = self._parsed(spelled(stored), spelling)
        if kind is not Kind.NUMBER:
            return values
        if self.want is Want.LABEL and not stored.dtype.is_float():
            _refuse_first(inexact(values), stored)
        if math.isnan(values.sum()):
            values = values.fill_nan(None)
        if spelling.number_gaps:
            values = values.set(values.is_in(spelling.number_gaps).fill_null(False), None)
        return values

    def complaint(self, cell: str, place: str, spelling: Spelling) -> str:
        """The message for a cell that does not fit."""
        verb = "must hold" if self.want is Want.NUMBER else "holds"
        return (
            f"column {quoted(self.name)} {verb} {_CONTENTS[self.reading.kind]}, "
            f"but {place} has {quoted(cell)}.\n{self._cure(cell, spelling)}"
        )

    def _cure(self, cell: str, spelling: Spelling) -> str:
        if cell.casefold() == self.name.casefold():
            return "The header is repeated there. Delete that line, or pass the files one by one."
        if self.reading.kind is Kind.DATE and dates.looks_like_dates(pl.Series([cell])).item():
            return (
                "That could be more than one date, or none. "
                f"Say how dates are written, as in {option('date_format', '%d/%m/%Y')}."
            )
        if self.reading.kind is Kind.NUMBER and (dressing := _dressing(cell, spelling)):
            return dressing
        cure = f"Correct the cell, or pass {option('missing', cell)}."
        if self.want is not Want.ANY:
            return cure
        name = printable(self.name if self.name.isidentifier() else f"`{self.name}`")
        return f"{cure} For a category, write C({name})."

    def _parsed(self, cells: pl.Series, spelling: Spelling) -> pl.Series:
        if self.reading.kind is Kind.NUMBER:
            values = spelling.bare_numbers(cells)
            if values.null_count() == cells.null_count():
                return values
            others = _distinct(cells.filter(values.is_null()))
            if all(cell is None or spelling.is_gap(cell) for cell in others):
                return values
        filled = spelling.filled(cells)
        match self.reading.kind:
            case Kind.NUMBER:
                values = spelling.numbers(filled)
            case Kind.DATE:
                values = dates.dates(filled, self.reading.day_first, spelling.options.date_format)
            case Kind.BOOLEAN:
                values = booleans(filled)
            case _:
                values = filled.clear(len(filled))
        _refuse_first(values.is_null() & filled.is_not_null(), filled)
        return values

    def _text(self, stored: pl.Series, spelling: Spelling) -> pl.Series:
        """Only the distinct cells are looked at, since as a rule there is nothing to change."""
        cells = stored if is_category(stored.dtype) else spelled(stored)
        distinct = cells.dtype.categories if isinstance(cells.dtype, pl.Enum) else _distinct(cells)
        gaps = spelling.text_gaps
        if self.want is not Want.TEXT and len(distinct) <= _FEW_CELLS:
            levels = set(distinct.to_list()) - {None}
            is_plain = levels.isdisjoint(gaps) and all(map(is_plain_word, levels))
            if is_plain and not spelling.options.date_format:
                return cells
        if (
            self.is_guess
            and self.want is Want.ANY
            and not is_category(cells.dtype)
            and count_kinds(distinct, spelling).quantities
            and count_kinds(cells, spelling).is_mostly_quantities
        ):
            raise Misfit
        if _is_tidy(distinct, gaps):
            return cells
        if isinstance(cells.dtype, pl.Enum):
            order = tidied(distinct, gaps).drop_nulls().unique(maintain_order=True)
            return tidied(cells, gaps).cast(pl.Enum(order))
        return tidied(cells, gaps)


def _distinct(cells: pl.Series) -> pl.Series:
    """Every cell at least once."""
    return (cells.unique() if len(cells) > _FEW_CELLS else cells).cast(pl.String)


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


def _is_tidy(distinct: pl.Series, gaps: list[str]) -> bool:
    if len(distinct) > _FEW_CELLS:
        return tidied(distinct, gaps).equals(distinct)
    cells = set(distinct.to_list()) - {None}
    return cells.isdisjoint(gaps) and all(cell == tidy(cell) for cell in cells)


def _dressing(cell: str, spelling: Spelling) -> str | None:
    """What keeps a number from being read, and the cure."""
    if not re.match(DRESSED_NUMBER, cell):
        return None
    plain = "Save the column as plain numbers"
    if "%" in cell:
        return f"A percent sign could mean either 5 or 0.05. {plain}."
    if re.search(CURRENCY, cell):
        return f"{plain}, with no currency sign."
    if re.search(UNIT, cell):
        return f"{plain}, with no unit, or put a category inside C()."
    if cell.endswith((")", "-")):
        return f"{plain}, with a minus sign before the negative ones."
    other = "," if spelling.decimal == "." else "."
    mark = f"if '{other}' is the decimal mark, pass {option('decimal', other)}"
    has_one_mark = re.fullmatch(rf"[-+]?[0-9]*[{other}][0-9]+([eE].*)?", cell)
    if has_one_mark and not re.search("[.,][0-9]{3}$", cell):
        return f"Correct the cell or, {mark}."
    if re.search(GROUPED, cell):
        return f"{plain}, with no thousands separators" + (f"; {mark}." if has_one_mark else ".")
    return None
