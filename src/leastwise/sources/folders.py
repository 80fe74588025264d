"""Tables that are folders, with columns kept in the names of subfolders: `year=2024/`."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from leastwise.sources.sheet import Cells, Sheet


def keys_in(path: str) -> dict[str, str]:
    folders = (part.partition("=") for part in Path(os.path.dirname(path)).parts)  # noqa: PTH120
    return {unquote(name): unquote(value) for name, sign, value in folders if name and sign}


class Partition(Sheet):
    """A file with the columns that its folders give it. `.` leaves out those that all share."""

    def __init__(self, sheet: Sheet, keys: Mapping[str, str], shared: Collection[str]) -> None:
        self._sheet, self._keys, self._shared = sheet, keys, shared
        self.names = [*sheet.names, *(name for name in keys if name not in sheet.names)]
        self.row_labels = [*sheet.row_labels, *(set(shared) - set(sheet.names))]
        self.origin, self.spelling, self.labels = sheet.origin, sheet.spelling, sheet.labels
        self.can_be_sent, self.first_row, self.rows = sheet.can_be_sent, sheet.first_row, sheet.rows

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        stored = self._stored_places(places)
        keys = {at: _key_column(self._keys[self.names[at]]) for at in places if at not in stored}
        for block in self._sheet.blocks(stored):
            added = {at: key.new_from_index(0, block.height) for at, key in keys.items()}
            yield Cells(block.columns | added, block.height)

    def split(self, places: Sequence[int]) -> Sequence[Sheet]:
        runs, self.rows = self._sheet.split(self._stored_places(places)), self._sheet.rows
        return [Partition(run, self._keys, self._shared) for run in runs]

    def _stored_places(self, places: Sequence[int]) -> list[int]:
        return [place for place in places if place < len(self._sheet.names)]


def _key_column(value: str) -> pl.Series:
    cell = pl.Series([None if value == "__HIVE_DEFAULT_PARTITION__" else value], dtype=pl.String)
    typed = (cell.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    return next((number for number in typed if number.cast(pl.String).equals(cell)), cell)
