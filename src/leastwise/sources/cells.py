"""What a cell of text says: nothing, a number, or true or false."""

from __future__ import annotations

import contextlib
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from leastwise.sources.options import Options

# Beside numbers, dates or booleans these mean "no value", in any letter case.
_NO_VALUE = ["", "na", "?", "n/a", "#n/a", "nan", "null", "nat"]
BOOLEANS = {"true": True, "t": True, "false": False, "f": False}
# Characters that make two cells differ though they look the same.
_INVISIBLE = {"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": ""}
_VISIBLE = str.maketrans(_INVISIBLE)

UNIT = r" (?:[kmc]?m[2²3³]?|[km]?g|lbs?|oz|m?[lL]|ft|sq ?ft|km/h|mph|kWh?|ms)| ?°[CF]?"
CURRENCY = r"[$¢£¤¥\u20a0-\u20bf]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF|JPY"
GROUPED = r"[0-9]{1,3}(?:[,.'’_ \u00a0\u2009\u202f][0-9]{2,3})+(?:[.,][0-9]+)?"
# A number as people show it: grouped, in brackets, with a currency, a unit or a percent sign.
DRESSED_NUMBER = (
    rf"^[-+−(]?(?:{CURRENCY})?\s*[-+−(]?(?:{GROUPED}|[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?)"
    rf"\s*(?:%|{CURRENCY}|{UNIT})?[-)]?$"
)


@dataclass(frozen=True)
class Spelling:
    """How one file or frame writes its cells."""

    options: Options
    is_typed: bool  # it has types and nulls of its own, so a text of `NA` was put there on purpose
    decimal: str = "."

    @cached_property
    def text_gaps(self) -> list[str]:
        keeps_na = self.is_typed or self.options.keep_na
        return ["", *self.options.missing, *([] if keeps_na else ["NA"])]

    @cached_property
    def number_gaps(self) -> list[float]:
        """The user's tokens that are numbers, so that -999 also stands for -999.0."""
        gaps = []
        for token in self.options.missing:
            with contextlib.suppress(ValueError):
                gaps.append(float(token.replace(self.decimal, ".")))
        return gaps

    def is_gap(self, cell: str) -> bool:
        """Whether a tidy cell is missing, in a column that is not text."""
        return cell in self.text_gaps or cell.lower() in _NO_VALUE

    def filled(self, cells: pl.Series) -> pl.Series:
        """The cells trimmed, and null where a column of numbers would have a gap."""
        cells = tidied(cells, self.text_gaps)
        return cells.set(cells.str.to_lowercase().is_in(_NO_VALUE).fill_null(False), None)

    def bare_numbers(self, cells: pl.Series) -> pl.Series:
        """Null where a cell is anything but a number with nothing around it."""
        if self.decimal == ",":
            cells = cells.str.replace_many([",", "."], [".", ","])
        return cells.cast(pl.Float64, strict=False)

    def numbers(self, filled: pl.Series) -> pl.Series:
        return self.bare_numbers(filled.str.replace("−", "-", literal=True))


def tidy(text: str) -> str:
    """Trimmed, with plain spaces and with accents composed."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_VISIBLE))
    return text.strip()


def tidied(cells: pl.Series, gaps: list[str]) -> pl.Series:
    """`tidy` for a whole column, with null in place of the `gaps`."""
    cells = cells.cast(pl.String)
    if cells.str.len_bytes().sum() != cells.str.len_chars().sum():
        cells = cells.str.replace_many(_INVISIBLE).str.normalize("NFC")
    cell = pl.first().str.strip_chars()
    return cells.to_frame().select(pl.when(~cell.is_in(gaps)).then(cell)).to_series()


def booleans(filled: pl.Series) -> pl.Series:
    lowered = filled.str.to_lowercase()
    return lowered.replace_strict(BOOLEANS, default=None, return_dtype=pl.Boolean)


def spelled(column: pl.Series) -> pl.Series:
    """Any column as text, whole numbers without `.0`."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column.cast(pl.String)
