"""Files that store typed columns: Parquet and Arrow."""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
import struct
from collections.abc import Collection, Iterator, Sequence
from typing import IO

import polars as pl

from leastwise.errors import DataError
from leastwise.sources.cells import Spelling
from leastwise.sources.files import File
from leastwise.sources.frames import batches
from leastwise.sources.options import Options
from leastwise.sources.sheet import PART_BLOCKS, SAMPLE_ROWS, Cells, Sheet, block_rows

_MESSAGE_MARK = b"\xff\xff\xff\xff"
_RECORD_BATCH = 3  # Arrow's number for that type of message
_BLOCK_BYTES = 16 * 2**20


class Parquet(Sheet):
    """Read a part at a time, since Polars decodes far ahead of the batches that are in use."""

    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        self._file = file
        self.origin, self.travels = file.origin, file.travels
        self.spelling = Spelling(options, is_typed=True, decimal=options.decimal or ".")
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
                for frame in _at_least(step // 2, batches(part)):
                    height += frame.height
                    yield from _blocks_of(frame, places)
            if height < count or start + count == end:
                return

    def sample(self, places: Sequence[int]) -> Cells:
        """The type of a column says it all, unless it is text."""
        types = self._schema.dtypes()
        columns = {place: pl.Series(dtype=types[place]) for place in places}
        if text := [place for place in places if types[place] == pl.String]:
            with self._query() as query:
                first_rows = query.select(pl.nth(text)).head(SAMPLE_ROWS).collect()
            columns |= Cells.of(text, first_rows).columns
        return Cells(columns, 0)

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        with self._query() as query:
            self.rows = rows = int(query.select(pl.len()).collect().item())
        step = PART_BLOCKS * block_rows(len(places))
        runs = []
        for start in range(0, rows or 1, step):
            runs.append(run := copy.copy(self))
            run.first_row, run.rows = start, min(step, rows - start)
        return runs

    @contextlib.contextmanager
    def _query(self) -> Iterator[pl.LazyFrame]:
        with self._file.for_polars() as source:
            yield self._scan(source)

    def _scan(self, source: str | bytes) -> pl.LazyFrame:
        return pl.scan_parquet(source, glob=False, hive_partitioning=False)


class ArrowFile(Parquet):
    def _scan(self, source: str | bytes) -> pl.LazyFrame:
        return pl.scan_ipc(source, glob=False, hive_partitioning=False)


class ArrowStream(Sheet):
    """Polars reads this format only whole, so it is handed a few messages at a time."""

    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        self._file = file
        self.origin, self.travels = file.origin, file.travels
        self.spelling = Spelling(options, is_typed=True, decimal=options.decimal or ".")
        self.names = next(self._frames(None, 1)).columns

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        for frame in self._frames(list(places or [0]), _BLOCK_BYTES):
            yield from _blocks_of(frame, places)

    def sample(self, places: Sequence[int]) -> Cells:
        return Cells.of(places, next(self._frames(list(places), 1)).head(SAMPLE_ROWS))

    def _frames(self, places: list[int] | None, size: int) -> Iterator[pl.DataFrame]:
        preamble, pending = b"", bytearray()  # the schema and dictionaries; the rows

        def flushed() -> pl.DataFrame:
            rows = preamble + pending
            pending.clear()
            with self._file.polars_faults():
                return pl.read_ipc_stream(rows, columns=places)

        with self._file.open() as stream:
            for is_rows, message in _messages(stream, self.origin):
                if pending and (len(pending) >= size or not is_rows):
                    yield flushed()
                if is_rows:
                    pending += message
                else:
                    preamble += message
            yield flushed()


def arrow(file: File, options: Options, expected: Sequence[str]) -> Sheet:
    """Arrow's two formats go by the same suffixes."""
    is_stream = file.starts_with(_MESSAGE_MARK)
    return (ArrowStream if is_stream else ArrowFile)(file, options, expected)


def _at_least(rows: int, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    held, height = [], 0
    for frame in frames:
        held.append(frame)
        if (height := height + frame.height) >= rows:
            yield pl.concat(held)
            held, height = [], 0
    if held:
        yield pl.concat(held)


def _blocks_of(frame: pl.DataFrame, places: Sequence[int]) -> Iterator[Cells]:
    step = block_rows(len(places))
    for start in range(0, frame.height or 1, step):
        yield Cells.of(places, frame.slice(start, step))


def _messages(stream: IO[bytes], origin: str) -> Iterator[tuple[bool, bytes]]:
    """Each message of an Arrow stream, and whether it holds rows."""

    def read(count: int) -> bytes:
        if len(found := stream.read(count)) != count:
            raise EOFError
        return found

    try:
        while mark := stream.read(len(_MESSAGE_MARK)):
            if not (length := int.from_bytes(prefix := read(4), "little")):
                return
            header = read(length)
            body = read(_field(header, 3, "<q"))
            yield _field(header, 1, "B") == _RECORD_BATCH, mark + prefix + header + body
    except (EOFError, MemoryError, OverflowError, ValueError, struct.error) as fault:
        raise DataError(f"{origin} is cut off or damaged.\nCopy or download it again.") from fault


def _field(flatbuffer: bytes, number: int, code: str) -> int:
    """A whole-number field of a flatbuffer's root table; 0 if it was left out."""

    def at(code: str, place: int) -> int:
        return int(struct.unpack_from(code, flatbuffer, place)[0])

    table = at("<I", 0)
    offsets = table - at("<i", table)
    slot = 4 + 2 * number
    offset = at("<H", offsets + slot) if slot < at("<H", offsets) else 0
    return at(code, table + offset) if offset else 0
