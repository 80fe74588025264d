"""The kinds of thing that can be passed as `data`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import polars as pl

from leastwise.errors import UsageError
from leastwise.sources import frames, partitions
from leastwise.sources.formats import Scan, inputs, scan
from leastwise.sources.sheet import Sheet
from leastwise.sources.source import Input, Sheets
from leastwise.sources.table import Source


def as_source(data: Any, *, keep_na: bool = False, rereadable: bool = True) -> Source:
    """A source for any `data`.

    `keep_na` turns that option on for files. Without `rereadable`, only the head of a stream is
    kept for another pass.
    """
    if _is_path(data) or (_is_list(data) and all(map(_is_path, data))):
        data = scan(data)
    if isinstance(data, Scan):
        options = replace(data.options, keep_na=True) if keep_na else data.options
        return Sheets(inputs(data.paths, options, rereadable), rereadable)
    for is_kind, make_sheet in _KINDS:
        if is_kind(data):
            return _source_of(make_sheet(data, rereadable), rereadable)
    if all(callable(getattr(type(data), method, None)) for method in ("header", "open")):
        return cast(Source, data)
    cure = "Give a path, a pandas or Polars frame, a dict of columns, or an iterator of frames."
    if hasattr(data, "shape"):
        cure += " For an array, use fit_arrays."
    raise UsageError(f"cannot read data of type {type(data).__name__}.\n{cure}")


def _source_of(sheet: Sheet, rereadable: bool) -> Source:
    return Sheets([Input(lambda expected: sheet)], rereadable)


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_list(data: object) -> bool:
    return isinstance(data, Sequence) and not isinstance(data, str | bytes)


def _is_arrow_stream(data: object) -> bool:
    is_column = isinstance(data, pl.Series) or frames.is_pandas(data, "Series")
    return hasattr(type(data), "__arrow_c_stream__") and not is_column


# The first that matches makes the sheet, from the data and whether it must be rereadable.
_KINDS: list[tuple[Callable[[Any], bool], Callable[[Any, bool], Sheet]]] = [
    (frames.is_frame, lambda data, _: frames.frame(data)),
    (lambda data: isinstance(data, pl.LazyFrame), lambda data, _: frames.Query(data)),
    (partitions.is_dask, lambda data, _: partitions.Partitions.of(data)),
    (_is_arrow_stream, lambda data, again: frames.FrameStream(frames.arrow_frames(data), again)),
    (lambda data: isinstance(data, Iterator) or _is_list(data), frames.FrameStream),
]
