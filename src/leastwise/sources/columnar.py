"""Files that store typed columns: Parquet and Arrow."""

import base64
import contextlib
import itertools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl
from polars.exceptions import PanicException, PolarsError

from leastwise.sources import sheet
from leastwise.sources.arrow import Arrow, pandas_notes, without_intervals
from leastwise.sources.files import DiskFile, File
from leastwise.sources.options import Options
from leastwise.sources.series import MOST_DECIMAL_DIGITS, as_series
from leastwise.sources.sheet import Cells, FileSheet, Sheet, at_least, block_rows, part_rows

# A time zone that is an offset or has no region, in a stored schema. Polars' panic at most of
# those can be caught, but not kept off the terminal.
_ODD_ZONE = re.compile(rb"[-+]\d\d:?\d\d\0|tzlocal|dateutil/")
_POLARS_FAULTS = PolarsError, PanicException
_LAST_NANOSECOND = 2**63 - 1  # what Polars makes of a 96-bit time outside the years 1677 to 2262


def parquet(file: File, options: Options, expected: Sequence[str]) -> Sheet:
    """By Polars, which is loaded already, wherever it can. PyArrow reads more of the format."""
    if isinstance(file, DiskFile):
        with file.reading(), contextlib.suppress(*_POLARS_FAULTS):
            footer = _footer(file)
            if not _ODD_ZONE.search(base64.b64decode(_note(footer, b"ARROW:schema"))):
                return PolarsParquet(file, options, _note(footer, b"pandas"))
    return ArrowParquet(file, options, expected)


def _footer(file: DiskFile) -> bytes:
    """A Parquet file ends with its footer, the footer's length in four bytes, and `PAR1`."""
    with file.stored() as stream:
        stream.seek(max(file.size - 8, 0))
        length = int.from_bytes(stream.read(4), "little")
        if stream.read() != b"PAR1" or length + 8 > file.size:
            return b""
        stream.seek(-8 - length, os.SEEK_END)
        return stream.read(length)


def _note(footer: bytes, key: bytes) -> bytes:
    """The value that a writer stored under a key, if any.

    In Thrift's compact form, the key and the value are each the byte 0x18, a length in groups of
    seven bits, and the text.
    """
    _, found, rest = footer.rpartition(b"\x18%c%b\x18" % (len(key), key))
    if not (found and (groups := re.match(rb"[\x80-\xff]*[\0-\x7f]", rest))):
        return b""
    length = sum((group & 0x7F) << 7 * at for at, group in enumerate(groups[0]))
    return rest[groups.end() : groups.end() + length]


class PolarsParquet(FileSheet):
    """Read a part at a time. A part that Polars cannot decode is left to PyArrow."""

    def __init__(self, file: DiskFile, options: Options, notes: bytes) -> None:
        super().__init__(file, options)
        self._path, self._orders = file.path, dict[int, pl.DataType]()
        self._schema = self._scan().collect_schema()
        self.row_labels, self.labels = pandas_notes(notes)
        self.names = self._schema.names()

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        most = part_rows(len(places))
        for done in itertools.count(0, most):
            count, height = most if self.rows is None else min(most, self.rows - done), 0
            for block in self._part(places, self.first_row + done, count):
                height += block.height
                yield block
            if height < count or done + count == self.rows:
                return

    def sample(self, places: Sequence[int]) -> Cells:
        """Of a column of integers or floats, the type says it all."""
        types = self._schema.dtypes()
        plain = [at for at in places if types[at].is_integer() or types[at].is_float()]
        columns = {at: pl.Series(dtype=types[at]) for at in plain}
        if others := [place for place in places if place not in columns]:
            columns |= next(self._part(others, 0, sheet.SAMPLE_ROWS)).columns
        return Cells(columns, 0)

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        with self._file.reading():
            self.rows = rows = int(self._scan().select(pl.len()).collect().item())
        starts = range(0, rows or 1, step := part_rows(len(places)))
        return [self.but(first_row=start, rows=min(step, rows - start)) for start in starts]

    def _part(self, places: Sequence[int], start: int, count: int) -> Iterator[Cells]:
        frame = self._decoded(places or [0], start, count)
        if frame is None:
            yield from self._by_pyarrow().but(first_row=start, rows=count).blocks(places)
            return
        # Whole row groups, where they suit: a block that spans two must be copied.
        row, groups = 0, frame.to_series().chunk_lengths()
        for height in map(sum, at_least(block_rows(len(places)) // 2, groups, int)):
            columns = map(self._ordered, places, frame.slice(row, height))
            yield from Cells(dict(zip(places, columns, strict=True)), height).cut()
            row += height

    def _decoded(self, places: Sequence[int], start: int, count: int) -> pl.DataFrame | None:
        types = self._schema.dtypes()
        if any(getattr(types[at], "precision", 0) > MOST_DECIMAL_DIGITS for at in places):
            return None
        with self._file.reading():
            try:
                frame = self._scan().slice(start, count).select(pl.nth(places)).collect()
            except _POLARS_FAULTS:
                return None
        times = (column for column in frame if column.dtype == pl.Datetime("ns"))
        return None if any(it.to_physical().max() == _LAST_NANOSECOND for it in times) else frame

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._path, glob=False, hive_partitioning=False)

    def _by_pyarrow(self) -> "ArrowParquet":
        return ArrowParquet(self._file, self.spelling.options, ())

    def _ordered(self, place: int, column: pl.Series) -> pl.Series:
        """Polars drops the order of pandas' categories, so PyArrow is asked for it."""
        if column.dtype != pl.Categorical or self.names[place] not in self.labels:
            return as_series(column)
        if place not in self._orders:
            self._orders[place] = self._by_pyarrow().sample([place]).columns[place].dtype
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
        return [self._run(run, starts) for run in runs] if lengths else [self]

    def _run(self, groups: Sequence[int], starts: Sequence[int]) -> Sheet:
        start, stop = starts[groups[0]], starts[groups[-1] + 1]
        return self.but(first_row=start, rows=stop - start, _groups=groups)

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
            # In nanoseconds, a far date such as 9999-12-31 would overflow.
            yield ParquetFile(stream, pre_buffer=True, coerce_int96_timestamp_unit="us")

    def _lengths(self, reader: Any) -> list[int]:
        return [reader.metadata.row_group(n).num_rows for n in range(reader.num_row_groups)]

    def _batches(self, places: Sequence[int]) -> Iterator[Any]:
        names = [self.names[place] for place in places]
        with self._reader(places) as reader:
            starts = [0, *itertools.accumulate(self._lengths(reader))]
            first, stop = self.first_row, starts[-1]
            stop = stop if self.rows is None else first + self.rows
            for group, (row, end) in enumerate(itertools.pairwise(starts)):
                if end <= first or row >= stop:
                    continue
                for batch in reader.iter_batches(block_rows(len(places)), [group], names):
                    yield batch.select(names)[max(first - row, 0) : stop - row]
                    if (row := row + len(batch)) >= stop:
                        return
