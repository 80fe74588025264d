"""Files that store typed columns: Parquet and Arrow."""

import base64
import contextlib
import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl

from leastwise.sources import sheet
from leastwise.sources.arrow import Arrow, pandas_notes, without_intervals
from leastwise.sources.files import DiskFile, File
from leastwise.sources.options import Options
from leastwise.sources.series import as_series
from leastwise.sources.sheet import Cells, FileSheet, Sheet, at_least, block_rows, part_rows

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
ARROW_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
# A time zone that is an offset or has no region, in a stored schema. Polars panics at most.
_ODD_ZONE = re.compile(rb"[-+]\d\d:?\d\d\0|tzlocal|dateutil/")


def parquet(file: File, options: Options, expected: Sequence[str]) -> Sheet:
    """By Polars, which is the faster, wherever it can."""
    if isinstance(file, DiskFile):
        with file.reading():
            metadata = pl.read_parquet_metadata(file.path)
            if not _ODD_ZONE.search(base64.b64decode(metadata.get("ARROW:schema", ""))):
                return PolarsParquet(file, options, metadata.get("pandas"))
    return ArrowParquet(file, options, expected)


class PolarsParquet(FileSheet):
    """Read a part at a time, since Polars decodes far ahead of the batches that are in use."""

    def __init__(self, file: DiskFile, options: Options, notes: str | None) -> None:
        super().__init__(file, options)
        self._path, self._orders = file.path, dict[int, pl.DataType]()
        self._schema = self._scan().collect_schema()
        self.row_labels, self.labels = pandas_notes(notes)
        self.names = self._schema.names()

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        step, most = block_rows(len(places)), part_rows(len(places))
        end = math.inf if self.rows is None else self.first_row + self.rows
        for start in itertools.count(self.first_row, most):
            count, height = int(min(most, end - start)), 0
            part = self._scan().slice(start, count).select(pl.nth(places or [0]))
            with self._file.reading():
                # Whole row groups, where they suit: a block that spans two must be copied.
                for frames in at_least(step // 2, part.collect_batches()):
                    frame = pl.concat(frames) if frames else part.clear().collect()
                    columns = dict(zip(places, map(self._ordered, places, frame), strict=True))
                    height += frame.height
                    yield from Cells(columns, frame.height).cut()
            if height < count or start + count == end:
                return

    def sample(self, places: Sequence[int]) -> Cells:
        """Of a column of numbers, the type says it all."""
        types = self._schema.dtypes()
        columns = {at: pl.Series(dtype=types[at]) for at in places if types[at].is_numeric()}
        if others := [place for place in places if place not in columns]:
            columns |= next(self.but(first_row=0, rows=sheet.SAMPLE_ROWS).blocks(others)).columns
        return Cells(columns, 0)

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        with self._file.reading():
            self.rows = rows = int(self._scan().select(pl.len()).collect().item())
        starts = range(0, rows or 1, step := part_rows(len(places)))
        return [self.but(first_row=start, rows=min(step, rows - start)) for start in starts]

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._path, glob=False, hive_partitioning=False)

    def _ordered(self, place: int, column: pl.Series) -> pl.Series:
        """Polars drops the order of pandas' categories, so PyArrow is asked for it."""
        if column.dtype != pl.Categorical or self.names[place] not in self.labels:
            return as_series(column)
        if place not in self._orders:
            first_rows = ArrowParquet(self._file, self.spelling.options, ()).sample([place])
            self._orders[place] = first_rows.columns[place].dtype
        ordered = column.cast(self._orders[place], strict=False)
        return ordered if ordered.null_count() == column.null_count() else column


class ArrowFile(FileSheet, Arrow):
    """In the file or the stream format, which go by the same suffixes."""

    _groups: Sequence[int] = ()  # of rows: those of this part, or else all

    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        super().__init__(file, options)
        with self._reader([]) as reader:
            self._describe(getattr(reader, "schema_arrow", None) or reader.schema)

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        with self._reader(places[:1] or [0]) as reader:
            lengths = self._lengths(reader)
        starts, rows = [0, *itertools.accumulate(lengths)], part_rows(len(places))
        self.rows, runs = starts[-1], at_least(rows, range(len(lengths)), lengths.__getitem__)
        return [self.but(first_row=starts[min(run, default=0)], _groups=run) for run in runs]

    @contextlib.contextmanager
    def _reader(self, places: Sequence[int]) -> Iterator[Any]:
        from pyarrow import ipc

        is_file = self._file.start().startswith(b"ARROW1")
        read = ipc.open_file if is_file else ipc.open_stream
        options = ipc.IpcReadOptions(included_fields=places)
        with self._file.native() if is_file else self._file.open() as stream, self._file.reading():
            yield without_intervals(lambda: read(stream, options=options))

    def _lengths(self, reader: Any) -> list[int]:
        return [len(reader.get_batch(n)) for n in range(getattr(reader, "num_record_batches", 0))]

    def _batches(self, places: Sequence[int]) -> Iterator[Any]:
        with self._reader(places) as reader:
            if hasattr(reader, "get_batch"):
                reader = map(reader.get_batch, self._groups or range(reader.num_record_batches))
            yield from reader


class ArrowParquet(ArrowFile):
    @contextlib.contextmanager
    def _reader(self, places: Sequence[int]) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with self._file.reading(), self._file.native() as stream:
            yield ParquetFile(stream, pre_buffer=True)

    def _lengths(self, reader: Any) -> list[int]:
        return [reader.metadata.row_group(n).num_rows for n in range(reader.num_row_groups)]

    def _batches(self, places: Sequence[int]) -> Iterator[Any]:
        names = [self.names[place] for place in places]
        with self._reader(places) as reader:
            for group in self._groups or range(reader.num_row_groups):
                for batch in reader.iter_batches(block_rows(len(places)), [group], names):
                    yield batch.select(names)
