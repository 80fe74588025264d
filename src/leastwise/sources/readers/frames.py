"""Data in memory: Polars and pandas frames, dicts of columns, and lazy frames."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.errors import DataError, counted, quoted
from leastwise.sources.series import as_series
from leastwise.sources.sheet import SAMPLE_ROWS, Cells, Sheet, block_rows, part_rows
from leastwise.sources.storage.files import library_faults

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


class Frame(Sheet):
    """Columns of any library, converted only when wanted, and a block at a time."""

    rows: int

    def __init__(self, names: Sequence[str], columns: Any, rows: int, first_row: int = 0) -> None:
        """`columns[place]` is a column."""
        self.names, self._columns, self.rows, self.first_row = names, columns, rows, first_row

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        step = block_rows(len(places))
        return (self._block(places, start, step) for start in range(0, self.rows or 1, step))

    def sample(self, places: Sequence[int]) -> Cells:
        return self._block(places, 0, SAMPLE_ROWS)

    def is_unordered(self, place: int) -> bool:
        return _is_unordered(getattr(self._columns[place], "dtype", None))

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        step, names = part_rows(len(places)), [self.names[at] for at in places]
        return [
            Frame(names, self._rows(places, start, step), min(step, self.rows - start), start)
            for start in range(0, self.rows or 1, step)
        ]

    def _rows(self, places: Sequence[int], start: int, count: int) -> list[Any]:
        columns = [self._columns[place] for place in places]
        return columns if count >= self.rows else [it[start : start + count] for it in columns]

    def _block(self, places: Sequence[int], start: int, count: int) -> Cells:
        columns = map(as_series, self._rows(places, start, count))
        return Cells(dict(zip(places, columns, strict=True)), min(count, self.rows - start))


class _PandasColumns(dict[int, Any]):
    """A pandas frame's columns by place, each taken out at most once: that is slow."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    def __missing__(self, place: int) -> Any:
        labels = self._frame.columns
        column = self._frame[labels[place]] if labels.is_unique else self._frame.iloc[:, place]
        return self.setdefault(place, _without_index(column))


class Query(Sheet):
    """A Polars lazy frame, run anew for each pass."""

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query = query
        with library_faults(self.origin):
            self.names = query.collect_schema().names()

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        query, batch = self._query.select(pl.nth(places or [0])), None
        with library_faults(self.origin):
            for batch in _batches(query, len(places)):
                yield Cells.of(places, batch)
            if batch is None:
                yield Cells.of(places, query.clear().collect())

    def sample(self, places: Sequence[int]) -> Cells:
        with library_faults(self.origin):
            return Cells.of(places, self._query.select(pl.nth(places)).head(SAMPLE_ROWS).collect())


def _batches(query: pl.LazyFrame, width: int) -> Iterator[pl.DataFrame]:
    """Polars' only way to stream a query is marked unstable. Slices need none, but rerun it."""
    if hasattr(query, "collect_batches"):
        yield from query.collect_batches(chunk_size=block_rows(width))
        return
    for start in itertools.count(0, step := part_rows(width)):
        yield from (part := query.slice(start, step).collect()).iter_slices(block_rows(width))
        if part.height < step:
            return


class DaskFrame(Sheet):
    """Read only once it is split into its partitions."""

    def __init__(self, data: dd.DataFrame) -> None:
        self.names, self.rows_from = [str(name) for name in data.columns], data

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        rows = self.rows_from
        return frame(rows if is_frame(rows) else rows.compute()).blocks(places)

    def sample(self, places: Sequence[int]) -> Cells:
        head = self.rows_from.partitions[0].map_partitions(methodcaller("head", SAMPLE_ROWS))
        return frame(head.compute()).sample(places)

    def is_unordered(self, place: int) -> bool:
        return _is_unordered(self.rows_from.dtypes.iloc[place])

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        """Choosing the columns first lets Dask read no others."""
        names, whole = [self.names[place] for place in places], self.rows_from
        pieces = enumerate(whole[[whole.columns[place] for place in places]].to_delayed())
        return [
            self.copy_with(names=names, rows_from=it, origin=f"partition {n} of the data")
            for n, it in pieces
        ]


def _is_unordered(dtype: object) -> bool:
    return not getattr(dtype, "ordered", True)


def is_a(data: object, module: str, *type_names: str) -> bool:
    """`isinstance`, without importing the library."""
    return any(isinstance(data, getattr(sys.modules.get(module), it, ())) for it in type_names)


def is_frame(data: object) -> bool:
    return isinstance(data, pl.DataFrame | Mapping) or is_a(data, "pandas", "DataFrame", "Series")


def frame(data: Any) -> Frame:
    if isinstance(data, pl.DataFrame):
        return Frame(data.columns, data.get_columns(), data.height)
    if isinstance(data, Mapping):
        return _from_mapping({str(name): values for name, values in data.items()})
    if is_a(data, "pandas", "Series"):  # one row
        return Frame([str(name) for name in data.index], [[value] for value in data], 1)
    sheet = Frame([str(name) for name in data.columns.tolist()], _PandasColumns(data), len(data))
    if len(data) and isinstance(name := data.index[-1], str):
        sheet.last_row_name = name
    return sheet


def _from_mapping(data: Mapping[str, Any]) -> Frame:
    columns = {name: _as_column(name, values) for name, values in data.items()}
    lengths = {name: len(column) for name, column in columns.items() if column is not None}
    rows = next(iter(lengths.values()), 1 if data else 0)
    indexed = [name for name, values in data.items() if is_a(values, "pandas", "Series")]
    for name, length in lengths.items():
        if length != rows:
            raise DataError(
                f"column {quoted(name)} has {counted(length, 'value')}, but column "
                f"{quoted(next(iter(lengths)))} has {rows:,}.\nGive every column one value a row."
            )
        if name in indexed and not data[name].index.equals(data[indexed[0]].index):
            raise DataError(
                f"columns {quoted(indexed[0])} and {quoted(name)} have different indexes.\n"
                "To pair them by label, pass pd.DataFrame(data); by position, each one's .array."
            )
    filled = [[data[name]] * rows if it is None else it for name, it in columns.items()]
    return Frame(list(data), filled, rows)


def _as_column(name: str, values: Any) -> Any:
    """Something with a length that can be sliced, or None for a single value."""
    if isinstance(values, list | pl.Series):
        return values
    if is_a(values, "pandas", "Series", "Index"):
        return _without_index(values)
    if (dimensions := getattr(values, "ndim", 1)) > 1:
        raise DataError(
            f"column {quoted(name)} has the shape {tuple(values.shape)}.\n"
            "Give each column as a flat list or array."
        )
    if not dimensions or isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return None
    if hasattr(values, "isna") or type(values).__module__.startswith(("numpy", "pyarrow")):
        return values
    if hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_c_stream__"):
        return pl.Series(values)
    if isinstance(values, Mapping):  # as in pandas' `to_dict()`
        return list(values.values())
    return np.asarray(values) if hasattr(values, "__array__") else list(values)


def _without_index(column: pd.Series) -> NDArray[np.generic] | pd.api.extensions.ExtensionArray:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
