"""What a cell of text says: nothing, a plain number, or true or false."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from leastwise.sources.cells import zones
from leastwise.sources.options import Options

# What R, pandas, databases and spreadsheets write for no value, even among text.
_WRITTEN_GAPS = [
    *("NA", "<NA>", "NaN", "NULL", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
]
# Beside numbers, dates or booleans these mean the same, in any letter case.
_NO_VALUE = ["", ".", "?", "n/a", "nat", *map(str.lower, _WRITTEN_GAPS)]
BOOLEANS = {"true": True, "t": True, "false": False, "f": False}
# Characters that make two cells differ though they look the same.
INVISIBLE = {"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": ""}
# Unicode's white space, which is trimmed from both ends.
WHITESPACE = "\t\n\v\f\r \x85\u1680\u2028\u2029\u205f\u3000" + "".join(map(chr, range(8192, 8203)))
_VISIBLE = str.maketrans(INVISIBLE)


@dataclass(frozen=True)
class Spelling:
    """How one file or frame writes its cells."""

    options: Options
    is_typed: bool  # it has types and nulls of its own, so a text of `NA` was put there on purpose
    seen_decimals: Collection[str] = ()  # the decimal marks in the first rows, of any column
    expects_comma: bool = False  # as the decimal mark, as with semicolons between cells
    is_file: bool = True  # so that reading options can be advised

    @cached_property
    def decimal(self) -> str | None:
        """None if nothing shows it."""
        return self.options.decimal or max(self.seen_decimals, default=None)  # the point wins

    @cached_property
    def is_sure(self) -> bool:
        """Of the decimal mark, so that the other one in `1,250` can only group."""
        usual = "," if self.expects_comma else "."
        return bool(self.options.decimal) or set(self.seen_decimals) == {usual}

    @cached_property
    def number_gaps(self) -> list[float]:
        """The user's tokens that are numbers, so that -999 also stands for -999.0."""
        tokens = [token.replace(self.decimal or ".", ".") for token in self.options.missing]
        return bare_numbers(pl.Series(tokens), ".").drop_nulls().to_list() if tokens else []

    def text_gaps(self, levels: Collection[str] = ()) -> list[str]:
        written = [] if self.is_typed or self.options.keep_na else _WRITTEN_GAPS
        return ["", *self.options.missing, *(gap for gap in written if gap not in levels)]

    def is_gap(self, cell: str) -> bool:
        """Whether a tidy cell is missing, in a column that is not text."""
        return cell in self.options.missing or cell.lower() in _NO_VALUE

    def without_gaps(self, cells: pl.Series) -> pl.Series:
        """The cells trimmed, and null where a column of numbers would have a gap."""
        cells = tidy_column(cells, self.text_gaps())
        return cells.set(cells.str.to_lowercase().is_in(_NO_VALUE).fill_null(False), None)


def bare_numbers(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Null where a cell is anything but a number with nothing around it."""
    if decimal == ",":
        cells = cells.str.replace_many([",", "."], [".", ","])
    return cells.cast(pl.Float64, strict=False)


def tidy(text: str) -> str:
    """Trimmed, with plain spaces and with accents composed."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_VISIBLE))
    return text.strip(WHITESPACE)


def tidy_expression(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many(INVISIBLE).str.normalize("NFC").str.strip_chars(WHITESPACE)


def tidy_column(cells: pl.Series, gaps: list[str]) -> pl.Series:
    """`tidy` for a whole column, with null in place of the `gaps`."""
    cells = cells.cast(pl.String)
    is_ascii = cells.str.len_bytes().sum() == cells.str.len_chars().sum()
    cell = pl.first().str.strip_chars() if is_ascii else tidy_expression(pl.first())
    return cells.to_frame().select(pl.when(~cell.is_in(gaps)).then(cell)).to_series()


def cells_as_text(column: pl.Series) -> pl.Series:
    """Any column as text, whole numbers without `.0`."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if zones.has_offsets(column.dtype):
        return zones.as_text(column)
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column.cast(pl.String)


def single_decimals(values: pl.Series) -> pl.Series:
    """In single precision, as the decimals that they stand for: 0.1, not 0.10000000149."""
    singles = values.cast(pl.Float32)
    fractions = singles.filter(singles != singles.floor()).unique()
    widened = singles.cast(pl.Float64)
    if fractions.is_empty():
        return widened
    return widened.replace(fractions.cast(pl.Float64), fractions.cast(pl.String).cast(pl.Float64))
