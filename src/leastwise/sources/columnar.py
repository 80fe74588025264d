"""Files that store typed columns: Parquet and Arrow."""

from __future__ import annotations

import base64
import contextlib
import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl

from leastwise.sources.arrow import Arrow, pandas_notes
from leastwise.sources.files import DiskFile, File
from leastwise.sources.options import Options
from leastwise.sources.sheet import PART_BLOCKS, Cells, FileSheet, Sheet, at_least, block_rows

# A time zone that is an offset or has no region, in a stored schema. Polars panics at most.
_ODD_ZONE = re.compile(rb"[-+]\d\d:?\d\d\0|tzlocal|dateutil/")


def parquet(file: File, options: Options, expected: Sequence[str]) -> Sheet:
    """Polars is the faster reader, but it drops the order of pandas' categories."""
    if isinstance(file, DiskFile):
        with file.reading():
            metadata = pl.read_parquet_metadata(file.path)
            row_labels, categories = pandas_notes(metadata.get("pandas"))
            schema = base64.b64decode(metadata.get("ARROW:schema", ""))
        if not (categories or _ODD_ZONE.search(schema)):
            return PolarsParquet(file, options, row_labels)
    return ArrowParquet(file, options, expected)


class PolarsParquet(FileSheet):
    """Read a part at a time, since Polars decodes far ahead of the batches that are in use."""

    def __init__(self, file: DiskFile, options: Options, row_labels: Sequence[str]) -> None:
        super().__init__(file, options)
        self._path, self.row_labels = file.path, row_labels
        with self._query() as query:
            self._schema = query.collect_schema()
        self.names = self._schema.names()

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        step = block_rows(len(places))
        end = math.inf if self.rows is None else self.first_row + self.rows
        for start in itertools.count(self.first_row, PART_BLOCKS * step):
            count, height = int(min(PART_BLOCKS * step, end - start)), 0
            with self._query() as query:
                part = query.slice(start, count).select(pl.nth(places or [0]))
                # Whole row groups, where they suit: a block that spans two must be copied.
                for frames in at_least(step // 2, part.collect_batches()):
                    frame = pl.concat(frames) if frames else part.clear().collect()
                    height += frame.height
                    for first in range(0, frame.height or 1, step):
                        yield Cells.of(places, frame.slice(first, step))
            if height < count or start + count == end:
                return

    def sample(self, places: Sequence[int]) -> Cells:
        """The type of a column says it all, unless it is text or an extension."""
        types = self._schema.dtypes()
        cells = Cells(
            {at: pl.Series(dtype=types[at]) for at in places if types[at].is_numeric()}, 0
        )
        if others := [place for place in places if place not in cells.columns]:
            with self._query() as query:
                cells.columns.update(Cells.first(others, query).columns)
        return cells

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        with self._query() as query:
            self.rows = rows = int(query.select(pl.len()).collect().item())
        step = PART_BLOCKS * block_rows(len(places))
        return [
            self.but(first_row=at, rows=min(step, rows - at)) for at in range(0, rows or 1, step)
        ]

    @contextlib.contextmanager
    def _query(self) -> Iterator[pl.LazyFrame]:
        with self._file.reading():
            yield pl.scan_parquet(self._path, glob=False, hive_partitioning=False)


class ArrowFile(FileSheet, Arrow):
    """In the file or the stream format, which go by the same suffixes."""

    _groups: Sequence[int] | None = None  # of rows: those of this part, or else all

    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        super().__init__(file, options)
        with self._reader([]) as reader:
            self._describe(getattr(reader, "schema_arrow", None) or reader.schema)

    def close(self) -> None:
        """Nothing stays open."""

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        groups = [(n, length) for n, length in enumerate(self._lengths(places))]
        runs, self.rows = [], 0
        for run in at_least(PART_BLOCKS * block_rows(len(places)), groups, lambda it: it[1]):
            runs.append(self.but(first_row=self.rows, _groups=[n for n, _ in run] or None))
            self.rows += sum(length for _, length in run)
        return runs

    @contextlib.contextmanager
    def _reader(self, places: Sequence[int]) -> Iterator[Any]:
        from pyarrow import ipc

        is_stream = not self._file.start().startswith(b"ARROW1")
        options = ipc.IpcReadOptions(included_fields=list(places))
        opened = self._file.open if is_stream else self._file.native
        with self._file.reading(), opened() as stream, self._file.reading():
            yield (ipc.open_stream if is_stream else ipc.open_file)(stream, options=options)

    def _lengths(self, places: Sequence[int]) -> list[int]:
        with self._reader(places[:1] or [0]) as reader:
            return [
                len(reader.get_batch(n)) for n in range(getattr(reader, "num_record_batches", 0))
            ]

    def _batches(self, places: Sequence[int]) -> Iterator[Any]:
        with self._reader(places or [0]) as reader:
            if hasattr(reader, "get_batch"):
                reader = map(reader.get_batch, self._groups or range(reader.num_record_batches))
            yield from reader


class ArrowParquet(ArrowFile):
    @contextlib.contextmanager
    def _reader(self, places: Sequence[int]) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with self._file.reading(), self._file.native() as stream:
            yield ParquetFile(stream, pre_buffer=True)

    def _lengths(self, places: Sequence[int]) -> list[int]:
        with self._reader(places) as reader:
            return [reader.metadata.row_group(n).num_rows for n in range(reader.num_row_groups)]

    def _batches(self, places: Sequence[int]) -> Iterator[Any]:
        names = [self.names[place] for place in places]
        with self._reader(places) as reader:
            for group in self._groups or range(reader.num_row_groups):
                for batch in reader.iter_batches(block_rows(len(places)), [group], names):
                    yield batch.select(names)
