"""The reading options of `scan`, checked once."""

import codecs
from dataclasses import dataclass
from types import EllipsisType

import polars as pl

from leastwise.errors import UsageError, option, quoted

OTHER_MARK = {".": ",", ",": "."}
MARK_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}


@dataclass(frozen=True)
class Options:
    encoding: str = "utf-8"
    separator: str | None = None
    quote: str | EllipsisType | None = ...
    decimal: str | None = None
    thousands: str | None = None
    percent: str | None = None
    date_format: str | None = None
    skip: int = 0
    missing: tuple[str, ...] = ()
    keep_na: bool = False
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and not _is_mark(self.separator):
            raise _refusal("separator", self.separator, "one character, such as ';', or 'tab'")
        if self.quote not in (None, ...) and (
            not _is_mark(self.quote) or self.quote in (self.separator, " ")
        ):
            raise _refusal("quote", self.quote, "one character other than the separator, or ''")
        if self.decimal not in (None, ".", ","):
            raise _refusal("decimal", self.decimal, "'.' or ','")
        if self.thousands is not None and self.thousands not in {*",. '_"} - {self.decimal}:
            raise _refusal("thousands", self.thousands, "one of , . ' _ and space, not the decimal")
        if self.percent not in (None, "fraction", "number"):
            raise _refusal("percent", self.percent, "'fraction' if 12% is 0.12, or 'number'")
        if self.date_format is not None and not is_date_format(self.date_format):
            raise _refusal("date_format", self.date_format, "a pattern such as '%d/%m/%Y'")
        if type(self.skip) is not int or self.skip < 0:
            raise _refusal("skip", self.skip, "the number of lines above the header")
        if self.sheet is not None and type(self.sheet) not in (str, int):
            raise _refusal("sheet", self.sheet, "a sheet's name, or its number from 1")


def encoding_named(name: str) -> str:
    """The codec's own name, so that every spelling of UTF-8 takes the path with no decoding."""
    try:
        "x".encode(name)
    except (LookupError, TypeError, ValueError):
        raise _refusal("encoding", name, "a name such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _is_mark(mark: object) -> bool:
    is_character = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
    return is_character and not str(mark).isalnum() and mark not in ("\r", "\n")


def is_date_format(pattern: str) -> bool:
    try:
        pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.strftime(pattern)
        pl.Series([""]).str.to_datetime(pattern, strict=False)
        return "%" in pattern
    except (pl.exceptions.PolarsError, TypeError):
        return False


def _refusal(name: str, value: object, allowed: str) -> UsageError:
    return UsageError(f"{option(name)} cannot be {quoted(value)}.\nGive {allowed}.")
