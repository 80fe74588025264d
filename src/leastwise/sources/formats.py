"""Files as data: `scan`, and which reader serves which format."""

import os
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from types import EllipsisType

from leastwise.errors import UsageError
from leastwise.sources import folders, listing
from leastwise.sources.options import MARK_NAMES, OTHER_MARK, Options, encoding_named
from leastwise.sources.sheet import Opener, Sheet
from leastwise.sources.storage import files
from leastwise.sources.storage.signatures import Format, format_of
from leastwise.sources.storage.stores import store_of

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Reader = Callable[[files.File, Options, Sequence[str]], Sheet]

# By name, so that a command imports the reader of its own format alone.
_READERS = {
    Format.PARQUET: "columnar:parquet",
    Format.ARROW: "columnar:ArrowFile",
    Format.WORKBOOK: "excel:Worksheet",
    Format.SVMLIGHT: "svmlight:Svmlight",
    Format.JSON_LINES: "jsonlines:JsonLines",
    Format.DELIMITED: "delimited:Delimited",
}


@dataclass(frozen=True)
class Scan:
    """Files, and how to read them. Made by `scan`."""

    paths: list[str]
    options: Options


def scan(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    quote: str | EllipsisType | None = ...,
    decimal: str | None = None,
    date_format: str | None = None,
    skip: int = 0,
    missing: str | float | Iterable[str | float] = (),
    keep_na: bool = False,
    sheet: str | int | None = None,
    thousands: str | None = None,
    percent: str | None = None,
) -> Scan:
    """Files with reading options, to pass as `data`.

    Args:
        paths: a path, a pattern such as `"sales-*.csv"`, a folder of Parquet files, an `s3://`
            address, or a list of these. `"-"` is standard input.
        encoding: of text files.
        separator: between cells; `" "` stands for runs of spaces. By default it is found.
        quote: around cells that hold a separator or a line break; None for no quoting. By default
            `"`, except in tab-separated files.
        decimal: `"."` or `","`. By default it is found from the first rows.
        date_format: a pattern such as `"%d/%m/%Y"`.
        skip: lines to pass over before looking for the header.
        missing: further spellings of a missing cell.
        keep_na: make `NA` a level in text columns.
        sheet: of a workbook, by name or by number from 1.
        thousands: the grouping mark, where `1,250` or `1.250` could be read in two ways.
        percent: `"fraction"` if `12%` is 0.12, or `"number"` if it is 12.
    """
    tokens = missing if isinstance(missing, Iterable) and type(missing) is not str else [missing]
    separator, thousands = (it and MARK_NAMES.get(it, str(it)) for it in (separator, thousands))
    options = Options(
        encoding=encoding_named(encoding),
        separator=separator,
        quote=quote or None,
        decimal=decimal or OTHER_MARK.get(thousands or ""),
        thousands=thousands,
        percent=percent,
        date_format=date_format,
        skip=skip,
        missing=tuple(str(token).strip() for token in tokens if token is not None),
        keep_na=bool(keep_na),
        sheet=sheet,
    )
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not given or not all(isinstance(path, str | os.PathLike) and path for path in given):
        raise UsageError("no file was named.\nGive a path, a pattern, or a list of them.")
    return Scan(listing.files_of([os.fspath(path) for path in given]), options)


def inputs(paths: Sequence[str], options: Options, rereadable: bool) -> list[tuple[Opener, int]]:
    """The means to open each, and its size."""
    keys = [folders.keys_in(path) for path in paths]
    shared = [name for name, value in keys[0].items() if all(it.get(name) == value for it in keys)]
    found = [store_of(path).file(path, rereadable) for path in paths]
    return [
        (partial(_open_sheet, it, options, own, shared, number > 0), it.size)
        for number, (it, own) in enumerate(zip(found, keys, strict=True))
    ]


def _reader(form: Format) -> Reader:
    if form in _READERS:
        reader: Reader = pkgutil.resolve_name(f"leastwise.sources.readers.{_READERS[form]}")
        return reader
    from leastwise.sources.readers.readstat import StatisticsFile

    return partial(StatisticsFile, form)


def _open_sheet(
    file: files.File,
    options: Options,
    keys: dict[str, str],
    shared: list[str],
    is_later: bool,
    expected: Sequence[str],
) -> Sheet:
    form = format_of(file)
    sheet = _reader(form)(file, options, expected)
    if is_later:
        sheet.allow_absent(expected)
    is_partition = keys and form in (Format.PARQUET, Format.ARROW)
    return folders.Partition(sheet, keys, shared) if is_partition else sheet
