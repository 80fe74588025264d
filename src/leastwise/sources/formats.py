"""Files as data: `scan`, and which reader serves which suffix."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from types import EllipsisType

from leastwise.errors import UsageError
from leastwise.sources import columnar, excel, files, remote, svmlight
from leastwise.sources.delimited import Delimited
from leastwise.sources.options import Options, encoding_named, separator_named
from leastwise.sources.sheet import Sheet
from leastwise.sources.source import Input

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# Any other suffix is delimited text.
_FORMATS: dict[str, Callable[[files.File, Options, Sequence[str]], Sheet]] = {
    **dict.fromkeys([".parquet", ".pq", ".parq"], columnar.Parquet),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], columnar.arrow),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], excel.Worksheet),
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], svmlight.Svmlight),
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
) -> Scan:
    """Files with reading options, to pass as `data`.

    Args:
        paths: a path, a pattern such as `"sales-*.csv"`, an `s3://` address, or a list of these.
            `"-"` is standard input.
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
    """
    tokens = missing if isinstance(missing, Iterable) and type(missing) is not str else [missing]
    options = Options(
        encoding_named(encoding),
        separator_named(separator),
        quote or None,
        decimal,
        date_format,
        skip,
        tuple(str(token).strip() for token in tokens if token is not None),
        bool(keep_na),
        sheet,
    )
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not given or not all(isinstance(path, str | os.PathLike) and path for path in given):
        raise UsageError("no file was named.\nGive a path, a pattern, or a list of them.")
    return Scan([name for path in given for name in _expand(os.fspath(path))], options)


def _expand(path: str) -> list[str]:
    return remote.expand(path) if remote.is_url(path) else files.expand(path)


def inputs(paths: Sequence[str], options: Options, rereadable: bool) -> list[Input]:
    found = [
        remote.S3Object(path) if remote.is_url(path) else files.local_file(path, rereadable)
        for path in paths
    ]
    return [
        Input(partial(_FORMATS.get(file.suffix, Delimited), file, options), file.size)
        for file in found
    ]
