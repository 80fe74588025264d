"""Files that store typed columns: Parquet and Arrow."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.errors import DataError
from leastwise.sources.cells.spelling import Spelling
from leastwise.sources.options import Options
from leastwise.sources.readers.arrow import Arrow, without_intervals
from leastwise.sources.readers.frames import Query
from leastwise.sources.sheet import FileSheet, Sheet, at_least, block_rows, part_rows
from leastwise.sources.storage.files import DiskFile, File

if TYPE_CHECKING:
    import pyarrow as pa


def parquet(file: File, options: Options, expected: Sequence[str]) -> Sheet:
    """Polars can write integers of 128 bits, and PyArrow then cannot open the file."""
    try:
        return ParquetFile(file, options, expected)
    except DataError as fault:
        if not (isinstance(file, DiskFile) and "more than 64 bits" in str(fault.__cause__)):
            raise
    query = Query(pl.scan_parquet(file.path, glob=False, hive_partitioning=False))
    return query.copy_with(origin=file.origin, spelling=Spelling(options, is_typed=True))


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
        return self.copy_with(first_row=start, rows=stop - start, _groups=groups)

    @contextlib.contextmanager
    def _reader(self, places: Sequence[int]) -> Iterator[Any]:
        from pyarrow import ipc

        is_file = self._file.start().startswith(b"ARROW1")
        read = ipc.open_file if is_file else ipc.open_stream
        options = ipc.IpcReadOptions(included_fields=places)
        with (
            self._file.native() if is_file else self._file.open() as stream,
            self._file.translate_faults(),
        ):
            yield without_intervals(lambda: read(stream, options=options))

    def _lengths(self, reader: Any) -> list[int]:
        return [len(reader.get_batch(n)) for n in range(getattr(reader, "num_record_batches", 0))]

    def _batches(self, places: Sequence[int]) -> Iterator[pa.RecordBatch]:
        with self._reader(places) as reader:
            if hasattr(reader, "get_batch"):
                reader = map(reader.get_batch, self._groups or range(reader.num_record_batches))
            yield from reader


class ParquetFile(ArrowFile):
    @contextlib.contextmanager
    def _reader(self, places: Sequence[int], **options: Any) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with self._file.translate_faults(), self._file.native() as stream:
            # In nanoseconds, a far date such as 9999-12-31 would overflow.
            yield pq.ParquetFile(
                stream, pre_buffer=True, coerce_int96_timestamp_unit="us", **options
            )

    def _lengths(self, reader: Any) -> list[int]:
        return [reader.metadata.row_group(n).num_rows for n in range(reader.num_row_groups)]

    def _batches(self, places: Sequence[int]) -> Iterator[pa.RecordBatch]:
        names = [self.names[place] for place in places]
        with self._reader(places) as reader:
            starts = [0, *itertools.accumulate(self._lengths(reader))]
            first, stop = self.first_row, starts[-1]
            stop = stop if self.rows is None else first + self.rows
            groups = [
                n for n, row in enumerate(starts[:-1]) if row < stop and first < starts[n + 1]
            ]
            metadata, coded = reader.metadata, _coded_texts(reader, names, groups)
        with self._reader(places, metadata=metadata, read_dictionary=coded) as reader:
            for group in groups:
                row = starts[group]
                for batch in reader.iter_batches(block_rows(len(places)), [group], names):
                    yield batch.select(names)[max(first - row, 0) : stop - row]
                    if (row := row + len(batch)) >= stop:
                        return


def _coded_texts(reader: Any, names: Sequence[str], groups: Sequence[int]) -> list[str]:
    """The columns of text that are stored as codes of a few values, and are quicker read so."""
    import pyarrow as pa

    types = pa.string(), pa.large_string(), pa.string_view()
    texts = {field.name for field in reader.schema_arrow if field.type in types} & set(names)
    return [
        column.path
        for at, column in enumerate(reader.schema)
        if column.path in texts
        and all(_is_coded(reader.metadata.row_group(n).column(at)) for n in groups)
    ]


def _is_coded(chunk: Any) -> bool:
    """Each group has its own encodings, and PyArrow cannot read those by deltas as codes."""
    has_deltas = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
    return not has_deltas and chunk.total_uncompressed_size < 3 * chunk.num_values
