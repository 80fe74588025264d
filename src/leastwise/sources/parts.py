"""The shares of a table that are read apart: a run of a sheet's rows, or some small files."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import polars as pl

from leastwise.errors import Caveat, DataError, quoted
from leastwise.running.threads import one_ahead
from leastwise.sources import complaints
from leastwise.sources.cells import numbers
from leastwise.sources.cells.columns import Column, Misfit
from leastwise.sources.headers import locate
from leastwise.sources.readers.frames import DaskFrame
from leastwise.sources.sheet import Cells, Opener, Sheet, at_least, block_rows, runs_of
from leastwise.sources.table import Chunk, Kind, Want
from leastwise.sources.totals import GLANCE_ROWS, LastRows

if TYPE_CHECKING:
    from distributed import Client, Future


class Contradiction(DataError):
    """Rows that tell against a guessed kind. Its message is right if the guess proves right."""

    column: Column
    has_cell: bool


@dataclass(frozen=True)
class Part:
    sheets: Sequence[Sheet | Opener]
    columns: Sequence[Column]
    batch_rows: int | None
    horizon: float  # how far a pass can go and still be begun again
    warnings: list[Caveat] = field(repr=False)

    @property
    def can_be_sent(self) -> bool:
        """Whether it can be pickled. A stream has to be read by the process that holds it."""
        return getattr(self.sheets[0], "can_be_sent", True)

    def for_dask(self, client: Client) -> Self | Future:
        """What to hand a Dask task: this part or, if the cluster makes its rows, a future of it."""
        part, sheet = self, self.sheets[0]
        if isinstance(sheet, Sheet) and sheet.whole and not sheet.spelling.is_file:
            sheet = sheet.copy_with(whole=None)  # or all the rows would travel with the last
            part = replace(self, sheets=[sheet])
        if not isinstance(sheet, DaskFrame):
            return part
        bare = replace(part, sheets=[sheet.copy_with(rows_from=None)])
        return client.submit(Part._with_frame, bare, client.compute(sheet.rows_from), pure=False)

    def shares(self) -> list[Self]:
        first = self.sheets[0]
        if self.sheets[1:] or not isinstance(first, Sheet):
            return [self]
        return [replace(self, sheets=[run]) for run in runs_of(first, first.shares())]

    def only(self, key: str) -> Self:
        """One column, for a look ahead of the real pass, which is left to give the warnings."""
        return replace(self, columns=[one for one in self.columns if one.key == key], warnings=[])

    def read(self, position: int) -> Iterator[Chunk]:
        chunks = self._chunks(position)
        if len(self.sheets) == 1:
            return chunks
        # Most of what a small chunk costs does not depend on its rows.
        alike = (run for _, run in itertools.groupby(chunks, lambda chunk: chunk.frame.schema))
        rows = block_rows(len(self.columns)) // 2
        return (_join_chunks(*held) for run in alike for held in at_least(rows, run))

    def _with_frame(self, frame: object) -> Self:
        return replace(self, sheets=[it.copy_with(rows_from=frame) for it in self.sheets])  # type: ignore[union-attr]

    def _chunks(self, position: int) -> Iterator[Chunk]:
        names = [column.name for column in self.columns]
        for sheet in (it if isinstance(it, Sheet) else it(names) for it in self.sheets):
            row, last_frames = sheet.first_row, list[pl.DataFrame]()
            last_row: Sequence[str] = ()
            for frame, cells in self._frames(sheet, position):
                step = self.batch_rows or frame.height or 1
                for start in range(0, frame.height or 1, step):
                    rows = frame if step >= frame.height else frame.slice(start, step)
                    yield Chunk(rows, sheet.origin, row + start, position + start)
                row, position = row + frame.height, position + frame.height
                if frame.height:
                    earlier = last_frames[-GLANCE_ROWS:] if frame.height < GLANCE_ROWS else []
                    last_frames, last_row = [*earlier, frame], cells
            noticed = list(sheet.warnings)
            if sheet.has_last_row and last_frames:
                whole = sheet.whole or (None if sheet.has_other_runs else sheet)
                noticed += self._last_rows(sheet, row, last_frames, last_row).review(
                    partial(self._all_numbers, whole) if whole and position < self.horizon else None
                )
            self.warnings.extend(warning for warning in noticed if warning not in self.warnings)

    def _frames(self, sheet: Sheet, position: int) -> Iterator[tuple[pl.DataFrame, Sequence[str]]]:
        """Each block with its columns typed, and the cells of its last row."""
        sheet = in_fitted_spelling(sheet, self.columns)
        names, row = [column.name for column in self.columns], sheet.first_row
        pairs = list(zip(locate(sheet, names), self.columns, strict=True))
        places = {place for place, _ in pairs}
        as_written = {place for place, column in pairs if not column.is_plain_number}
        blocks = sheet.blocks(sorted(places), places - as_written)
        # A pipe may keep a thread waiting for ever.
        for block in one_ahead(blocks) if sheet.spelling.is_file and sheet.can_be_sent else blocks:
            can_restart = position < self.horizon
            yield _typed_frame(sheet, block, pairs, row, can_restart), block.last_row
            row, position = row + block.height, position + block.height

    @property
    def _numeric(self) -> list[Column]:
        valued = (one for one in self.columns if one.want not in (Want.HASHED, Want.EXACT))
        return [column for column in valued if column.reading.kind is Kind.NUMBER]

    def _last_rows(
        self, sheet: Sheet, row: int, frames: Sequence[pl.DataFrame], cells: Sequence[str]
    ) -> LastRows:
        numbers = [frames[-1].get_column(column.key) for column in self._numeric]
        if frames[1:]:
            numbers = [pl.concat([frame[it.name] for frame in frames]) for it in numbers]
        if not cells:
            texts = (column for column in self.columns if column.reading.kind is Kind.TEXT)
            last = (frames[-1].get_column(column.key)[-1] for column in texts)
            cells = [cell for cell in last if isinstance(cell, str)]
        return LastRows(sheet, row, numbers, cells)

    def _all_numbers(self, sheet: Sheet) -> Iterator[list[pl.Series]]:
        part = replace(self, columns=self._numeric)
        places = locate(sheet, [column.name for column in part.columns])
        for run in sheet.split(sorted(set(places))):
            yield from (frame.get_columns() for frame, _ in part._frames(run, 0))


def in_fitted_spelling(sheet: Sheet, columns: Iterable[Column]) -> Sheet:
    """Text that shows no decimal mark has the comma of the rows that were read before it."""
    spelling = sheet.spelling
    if spelling.decimal or spelling.is_typed:
        return sheet
    if not any(column.reading.type.has_decimal_comma for column in columns):
        return sheet
    return sheet.copy_with(spelling=replace(spelling, seen_decimals=(",",)))


def _typed_frame(
    sheet: Sheet, block: Cells, pairs: Sequence[tuple[int, Column]], row: int, can_restart: bool
) -> pl.DataFrame:
    typed, misfits = [], []
    for place, column in pairs:
        column = column if can_restart else replace(column, is_guess=False)
        cells, labels = block.columns[place], sheet.labels.get(sheet.names[place], {})
        try:
            typed.append(column.convert(cells, sheet.spelling, labels).alias(column.key))
        except Misfit as fault:
            misfits.append((fault.index, fault.cell, column))
    if not misfits:
        for cells, (_, column) in zip(typed, pairs, strict=True):
            _refuse_pattern_name(column, cells, sheet)
        return pl.DataFrame(typed) if typed else _no_columns(block.height)
    index, cell, column = min(misfits, key=lambda found: found[0])
    message = f"column {quoted(column.name)} of {sheet.origin} changes its form below row {row:,}."
    message = complaints.misfit(column, cell, row + index + 1, sheet) if cell else message
    # Where numbers are wanted, other rows can change only how their marks are read.
    if not column.is_guess or (
        cell and column.need is Want.NUMBER and not re.match(numbers.DRESSED, cell)
    ):
        raise DataError(message)
    contradiction = Contradiction(message)
    contradiction.column, contradiction.has_cell = column, bool(cell)
    raise contradiction


def _refuse_pattern_name(column: Column, cells: pl.Series, sheet: Sheet) -> None:
    """Polars finds no column by such a name, so only what goes straight to NumPy can have one."""
    if not (column.key.startswith("^") and column.key.endswith("$")):
        return
    if cells.null_count() or column.want is Want.LABEL or column.reading.kind is Kind.TEXT:
        raise DataError(
            f"column {quoted(column.name)} of {sheet.origin} holds labels or missing values, and "
            "Polars takes its name for a pattern.\nRename it, without the first ^ or the last $."
        )


def _no_columns(height: int) -> pl.DataFrame:
    return pl.DataFrame(pl.Series("row").clear(height)).drop("row")


def _join_chunks(first: Chunk, *rest: Chunk) -> Chunk:
    frames = [chunk.frame for chunk in (first, *rest)]
    later = tuple((it.position - first.position, it.origin, it.first_row) for it in rest)
    frame = (
        pl.concat(frames, rechunk=True) if first.frame.width else _no_columns(sum(map(len, frames)))
    )
    return replace(first, frame=frame, later=later)
