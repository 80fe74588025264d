"""Files that store typed columns: Parquet and Arrow."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from leastwise.sources.cells import Spelling
from leastwise.sources.files import File
from leastwise.sources.frames import polars_faults
from leastwise.sources.options import Options
from leastwise.sources.sheet import PART_BLOCKS, SAMPLE_ROWS, Block, Sheet, block_rows


class Parquet(Sheet):
    rows: int

    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        self._file = file
        self.origin, self.travels = file.origin, file.travels
        self.spelling = Spelling(options, is_typed=True, decimal=options.decimal or ".")
        with self._query() as query:
            self.names = query.collect_schema().names()
            self.rows = query.select(pl.len()).collect().item()

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Block]:
        step = block_rows(len(places))
        for start in range(0, self.rows or 1, step):
            yield self._block(places, start, step)

    def sample(self, places: Sequence[int]) -> Block:
        return self._block(places, 0, SAMPLE_ROWS)

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        step = PART_BLOCKS * block_rows(len(places))
        runs = []
        for start in range(0, self.rows or 1, step):
            runs.append(run := copy.copy(self))
            run.first_row, run.rows = start, min(step, self.rows - start)
        return runs

    def _block(self, places: Sequence[int], start: int, count: int) -> Block:
        with self._query() as query:
            rows = query.slice(self.first_row + start, min(count, self.rows - start))
            return Block.of(places, rows.select(pl.nth(places or [0])).collect())

    @contextlib.contextmanager
    def _query(self) -> Iterator[pl.LazyFrame]:
        with self._file.for_polars() as source, polars_faults(self.origin):
            yield pl.scan_parquet(source, glob=False, hive_partitioning=False)
