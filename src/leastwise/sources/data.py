"""The kinds of thing that can be passed as `data`."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import polars as pl

from leastwise.errors import UsageError
from leastwise.sources.formats import Scan, inputs, scan
from leastwise.sources.readers import frames
from leastwise.sources.readers.arrow import Arrow
from leastwise.sources.readers.streams import SheetStream
from leastwise.sources.sheet import Sheet
from leastwise.sources.source import Sheets
from leastwise.sources.table import ColumnType, Source

TextLevels = Mapping[str, Collection[str]]
_NO_LEVELS: TextLevels = {}
_NO_TYPES: Mapping[str, ColumnType] = {}


def as_source(
    data: Any,
    *,
    keep_na: bool = False,
    rereadable: bool = True,
    types: Mapping[str, ColumnType] = _NO_TYPES,
    levels: TextLevels = _NO_LEVELS,
) -> Source:
    """A source for any `data`.

    `keep_na` turns that option on for files. Without `rereadable`, only the head of a stream is
    kept for another pass. `types` and `levels` are those of a fitted model's columns. A cell that
    is such a level is never a gap, and a whole number is spelled as it is there.
    """
    if isinstance(data, Sheets) and types:
        return data.for_model(types, levels)
    is_list = isinstance(data, Sequence) and not isinstance(data, str | bytes)
    if all(isinstance(it, str | os.PathLike) for it in (data if is_list else [data])):
        data = scan(data)
    if isinstance(data, Scan):
        options = replace(data.options, keep_na=True) if keep_na else data.options
        return Sheets(inputs(data.paths, options, rereadable), rereadable, types, levels)
    make: Callable[[], Sheet]  # not yet: a query would start, and a later fault leave it open
    is_whole = frames.is_frame(data) or frames.is_a(data, "pyarrow", "Table")
    if frames.is_a(data, "dask.dataframe", "DataFrame"):
        make = partial(frames.DaskFrame, data)
    elif is_whole or isinstance(data, pl.LazyFrame):
        make = partial(_sheet, data)
    elif is_list or isinstance(data, Iterator) or _is_arrow(data):
        make = partial(SheetStream, map(_sheet, [data] if _is_arrow(data) else data), rereadable)
    elif all(callable(getattr(type(data), method, None)) for method in ("header", "open")):
        return cast(Source, data)
    else:
        cure = "Give a path, a pandas or Polars frame, a dict of columns, or an iterator of frames."
        cure += " For an array, use fit_arrays." if hasattr(data, "shape") else ""
        raise UsageError(f"cannot read data of type {type(data).__name__}.\n{cure}")
    made = cache(make)
    return Sheets([(lambda expected: made(), 0)], rereadable, types, levels)


def _sheet(data: Any) -> Sheet:
    if frames.is_frame(data):
        return frames.frame(data)
    if isinstance(data, pl.LazyFrame):
        return frames.Query(data)
    if _is_arrow(data):
        return Arrow(data)
    raise UsageError(
        f"the data has an item of type {type(data).__name__}.\nGive frames or dicts of columns."
    )


def _is_arrow(data: object) -> bool:
    is_exported = any(hasattr(type(data), f"__arrow_c_{form}__") for form in ("stream", "array"))
    return is_exported and not isinstance(data, pl.Series)
