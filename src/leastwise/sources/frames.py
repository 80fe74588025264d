"""Data in memory: Polars and pandas frames, dicts of columns, queries, and streams of frames."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import DataError, UsageError, counted, quoted
from leastwise.sources.cells import Spelling
from leastwise.sources.files import polars_faults
from leastwise.sources.options import Options
from leastwise.sources.replay import Replay
from leastwise.sources.series import as_series, rows_of
from leastwise.sources.sheet import PART_BLOCKS, SAMPLE_ROWS, Cells, Sheet, block_rows, locate

ORIGIN = "the data"
_SPELLING = Spelling(Options(), is_typed=True)
_COLUMN_OVERHEAD = 512  # bytes, so that a stream of tiny frames is not taken to weigh nothing


class Frame(Sheet):
    """Columns of any library, converted only when wanted, and a block at a time."""

    origin = ORIGIN
    spelling = _SPELLING
    rows: int

    def __init__(self, names: Sequence[str], columns: Any, rows: int, first_row: int = 0) -> None:
        """`columns[place]` is a column."""
        self.names, self._columns, self.rows, self.first_row = names, columns, rows, first_row

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        step = block_rows(len(places))
        for start in range(0, self.rows or 1, step):
            yield self._block(places, start, start + step)

    def sample(self, places: Sequence[int]) -> Cells:
        return self._block(places, 0, SAMPLE_ROWS)

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        step = PART_BLOCKS * block_rows(len(places))
        names = [self.names[place] for place in places]
        columns = [self._columns[place] for place in places]
        return [
            Frame(
                names,
                [rows_of(column, start, start + step) for column in columns],
                min(step, self.rows - start),
                start,
            )
            for start in range(0, self.rows or 1, step)
        ]

    def copy(self) -> Frame:
        """The same rows as Polars columns that share no memory with these."""
        columns = self._block(range(len(self.names)), 0, self.rows).columns.values()
        return Frame(self.names, [column[np.arange(self.rows)] for column in columns], self.rows)

    def measure(self) -> tuple[int, int]:
        """The rows and bytes of a frame of Polars columns."""
        sizes = (int(column.estimated_size()) + _COLUMN_OVERHEAD for column in self._columns)
        return self.rows, sum(sizes)

    def _block(self, places: Sequence[int], start: int, stop: int) -> Cells:
        columns = {place: as_series(rows_of(self._columns[place], start, stop)) for place in places}
        return Cells(columns, min(stop, self.rows) - start)


class _PandasColumns:
    """A pandas frame's columns by place, each taken out at most once: that is slow."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._taken: dict[int, Any] = {}

    def __getitem__(self, place: int) -> Any:
        if place not in self._taken:
            labels = self._frame.columns
            column = self._frame[labels[place]] if labels.is_unique else self._frame.iloc[:, place]
            self._taken[place] = _unlabelled(column)
        return self._taken[place]


def is_pandas(data: object, type_name: str = "DataFrame") -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, getattr(pandas, type_name))


def is_frame(data: object) -> bool:
    return isinstance(data, pl.DataFrame | Mapping) or is_pandas(data)


def frame(data: Any) -> Frame:
    if isinstance(data, pl.DataFrame):
        return Frame(data.columns, data.get_columns(), data.height)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    return Frame([str(name) for name in data.columns.tolist()], _PandasColumns(data), len(data))


class Query(Sheet):
    """A Polars lazy frame, run anew for each pass."""

    origin = ORIGIN
    spelling = _SPELLING

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query = query
        with polars_faults(self.origin):
            self._schema = query.collect_schema()
        self.names = self._schema.names()

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        with polars_faults(self.origin):
            for batch in batches(self._selected(places), block_rows(len(places))):
                yield Cells.of(places, batch)

    def sample(self, places: Sequence[int]) -> Cells:
        with polars_faults(self.origin):
            return Cells.of(places, self._selected(places).head(SAMPLE_ROWS).collect())

    def _selected(self, places: Sequence[int]) -> pl.LazyFrame:
        return self._query.select(pl.nth(places or [0]))


class FrameStream(Sheet):
    """Frames that come one after another, and only once."""

    origin = ORIGIN
    spelling = _SPELLING
    travels = False

    def __init__(self, frames: Iterable[Any], rereadable: bool) -> None:
        self._frames = Replay(_converted(frames), Frame.measure, rereadable)
        first = next(iter(self._frames), None)
        if first is None:
            raise DataError(
                "the data is an iterator that gave no frames.\n"
                "If it has been used before, make a new one."
            )
        self.names = first.names

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        names = [self.names[place].strip() for place in places]
        for number, piece in enumerate(self._frames, start=1):
            piece.origin = f"frame {number:,} of {ORIGIN}"
            own = places if piece.names == self.names else locate(piece, names)
            for block in piece.blocks(own):
                columns = {place: block.columns[at] for place, at in zip(places, own, strict=True)}
                yield Cells(columns, block.height)

    def sample(self, places: Sequence[int]) -> Cells:
        for block in self.blocks(places):
            if block.height:
                break
        columns = {place: column.head(SAMPLE_ROWS) for place, column in block.columns.items()}
        return Cells(columns, min(block.height, SAMPLE_ROWS))


def arrow_frames(stream: Any) -> Iterator[pl.LazyFrame]:
    with polars_faults(ORIGIN):
        yield pl.scan_arrow_c_stream(stream)


def batches(query: pl.LazyFrame, rows: int | None = None) -> Iterator[pl.DataFrame]:
    """A query's rows in order, as at least one frame."""
    is_empty = True
    for batch in query.collect_batches(chunk_size=rows):
        is_empty = False
        yield batch
    if is_empty:
        yield pl.DataFrame(schema=query.collect_schema())


def _from_mapping(data: Mapping[Any, Any]) -> Frame:
    names = [str(name) for name in data]
    columns = [_as_column(name, column) for name, column in zip(names, data.values(), strict=True)]
    lengths = {name: len(it) for name, it in zip(names, columns, strict=True) if it is not None}
    rows = next(iter(lengths.values()), 1 if data else 0)
    for name, length in lengths.items():
        if length != rows:
            raise DataError(
                f"column {quoted(name)} has {counted(length, 'value')}, but column "
                f"{quoted(next(iter(lengths)))} has {rows:,}.\nGive every column one value a row."
            )
    filled = [
        [value] * rows if column is None else column
        for value, column in zip(data.values(), columns, strict=True)
    ]
    return Frame(names, filled, rows)


def _as_column(name: str, values: Any) -> Any:
    """Something with a length that can be sliced, or None for a single value."""
    if isinstance(values, list | pl.Series):
        return values
    if is_pandas(values, "Series") or is_pandas(values, "Index"):
        return _unlabelled(values)
    if getattr(values, "ndim", 1) > 1:
        raise DataError(
            f"column {quoted(name)} has the shape {tuple(values.shape)}.\n"
            "Give each column as a flat list or array."
        )
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return None
    if getattr(values, "ndim", 1) == 0:
        return None
    if isinstance(values, np.ndarray) or hasattr(values, "isna"):
        return values
    if hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_c_stream__"):
        return pl.Series(values)
    if isinstance(values, Mapping):  # as in pandas' `to_dict()`
        return list(values.values())
    return np.asarray(values) if hasattr(values, "__array__") else list(values)


def _unlabelled(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _converted(frames: Iterable[Any]) -> Iterator[Frame]:
    """Each frame as Polars columns of its own: its maker may fill the same arrays again."""
    for data in frames:
        if isinstance(data, pl.LazyFrame):
            with polars_faults(ORIGIN):
                yield from map(frame, batches(data, block_rows(len(data.collect_schema()))))
        elif isinstance(data, pl.DataFrame):
            yield frame(data)
        elif is_frame(data):
            yield frame(data).copy()
        elif hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
            yield frame(pl.DataFrame(data))
        else:
            raise UsageError(
                f"the data has an item of type {type(data).__name__}.\n"
                "Give frames or dicts of columns."
            )
