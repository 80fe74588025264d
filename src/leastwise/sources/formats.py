"""Files as data: `scan`, and which reader serves which suffix."""

import glob
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import Any

from leastwise.errors import UsageError
from leastwise.sources import columnar, excel, files, folders, readstat, remote, svmlight
from leastwise.sources.delimited import Delimited
from leastwise.sources.jsonlines import JsonLines
from leastwise.sources.options import MARK_NAMES, OTHER_MARK, Options, encoding_named
from leastwise.sources.sheet import Opener, Sheet

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Reader = Callable[[files.File, Options, Sequence[str]], Sheet]

_FORMATS: dict[str, Reader] = {
    **dict.fromkeys(columnar.PARQUET_SUFFIXES, columnar.parquet),
    **dict.fromkeys(columnar.ARROW_SUFFIXES, columnar.ArrowFile),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], excel.Worksheet),
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], svmlight.Svmlight),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], JsonLines),
    **dict.fromkeys(readstat.READERS, readstat.StatisticsFile),
}
# With any other suffix, a file that starts with none of these is delimited text.
_SIGNATURES: dict[bytes, Reader] = {
    b"PAR1\x15": columnar.parquet,
    b"ARROW1\0": columnar.ArrowFile,
    **dict.fromkeys([b'{"', b'{ "', b'[{"'], JsonLines),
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
    return Scan([name for path in given for name in _expand(os.fspath(path))], options)


def _expand(path: str) -> list[str]:
    """The files that a pattern or a folder stands for. A file's own name is no pattern."""
    if remote.URL.match(path):
        return remote.expand(path)
    path = os.path.expanduser(path)  # noqa: PTH111
    is_pattern = files.is_pattern(path) and not os.path.lexists(path)
    names = sorted(glob.glob(path, recursive=True)) if is_pattern else [path]  # noqa: PTH207
    if found := [name for name in names if name == "-" or not os.path.isdir(name)]:  # noqa: PTH112
        return found
    for folder in map(Path, names):
        found += folders.members(str(folder), [str(it) for it in folder.rglob("*") if it.is_file()])
    if not found:
        raise files.no_match(path)
    return found


def inputs(paths: Sequence[str], options: Options, rereadable: bool) -> list[tuple[Opener, int]]:
    """The means to open each, and its size."""
    keys = [folders.keys_in(path) for path in paths]
    shared = [name for name, value in keys[0].items() if all(it.get(name) == value for it in keys)]
    found = [
        remote.S3Object(it) if remote.URL.match(it) else files.local_file(it, rereadable)
        for it in paths
    ]
    return [
        (partial(_opened, it, options, own, shared), it.size)
        for it, own in zip(found, keys, strict=True)
    ]


def _opened(
    file: files.File, options: Options, keys: dict[str, str], shared: list[str], expected: Any
) -> Sheet:
    reader = _FORMATS.get(file.suffix)
    # People give these names to text files too.
    if reader is None or (file.suffix in (".dta", ".sav") and b"\0" not in file.start()):
        start = file.start()
        reader = next((it for sign, it in _SIGNATURES.items() if start.startswith(sign)), Delimited)
    sheet = reader(file, options, expected)
    is_partition = keys and file.suffix in folders.COLUMNAR
    return folders.Partition(sheet, keys, shared) if is_partition else sheet
