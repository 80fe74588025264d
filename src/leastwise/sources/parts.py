"""The shares of a table that are read apart: a run of a sheet's rows, or some small files."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from leastwise.errors import DataError, quoted
from leastwise.sources import complaints, numbers
from leastwise.sources.columns import Column, Misfit
from leastwise.sources.frames import DaskFrame
from leastwise.sources.headers import locate
from leastwise.sources.sheet import Cells, Opener, Sheet, at_least, block_rows
from leastwise.sources.table import Chunk, Kind, Want
from leastwise.sources.totals import Totals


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
    warnings: list[str] = field(repr=False)

    @property
    def travels(self) -> bool:
        """Whether it can be pickled. A stream has to be read by the process that holds it."""
        return getattr(self.sheets[0], "travels", True)

    def sent(self, client: Any) -> Any:
        """What to hand a Dask task: this part or, if the cluster makes its rows, a future of it."""
        if not isinstance(sheet := self.sheets[0], DaskFrame):
            return self
        bare = replace(self, sheets=[sheet.but(rows_from=None)])
        return client.submit(Part._filled, bare, client.compute(sheet.rows_from), pure=False)

    def shares(self) -> list[Self]:
        first = self.sheets[0]
        if self.sheets[1:] or not isinstance(first, Sheet):
            return [self]
        return [replace(self, sheets=[run]) for run in first.shares()]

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
        return (_joined(*held) for run in alike for held in at_least(rows, run))

    def _filled(self, frame: Any) -> Self:
        return replace(self, sheets=[it.but(rows_from=frame) for it in self.sheets])  # type: ignore[union-attr]

    def _chunks(self, position: int) -> Iterator[Chunk]:
        names = [column.name for column in self.columns]
        valued = [one for one in self.columns if one.want not in (Want.HASHED, Want.EXACT)]
        summed = [column.key for column in valued if column.reading.kind is Kind.NUMBER]
        for sheet in (it if isinstance(it, Sheet) else it(names) for it in self.sheets):
            pairs = list(zip(locate(sheet, names), self.columns, strict=True))
            places = {place for place, _ in pairs}
            as_written = {place for place, column in pairs if not column.is_plain_number}
            totals, row = Totals(sheet.origin, sheet.first_row), sheet.first_row
            for block in sheet.blocks(sorted(places), places - as_written):
                frame = _typed(sheet, block, pairs, row, can_restart=position < self.horizon)
                if block.last_row:
                    totals.add([frame[key] for key in summed], block.height, block.last_row)
                step = self.batch_rows or block.height or 1
                for start in range(0, block.height or 1, step):
                    rows = frame if step >= block.height else frame.slice(start, step)
                    yield Chunk(rows, sheet.origin, row + start, position + start)
                row, position = row + block.height, position + block.height
            noticed = [*sheet.warnings, *totals.review()]
            self.warnings.extend(warning for warning in noticed if warning not in self.warnings)


def _typed(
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
        return pl.DataFrame(typed) if typed else pl.DataFrame(height=block.height)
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


def _joined(first: Chunk, *rest: Chunk) -> Chunk:
    frames = [chunk.frame for chunk in (first, *rest)]
    frame = pl.DataFrame(height=sum(map(len, frames)))
    later = tuple((it.position - first.position, it.origin, it.first_row) for it in rest)
    frame = pl.concat(frames, rechunk=True) if first.frame.width else frame
    return replace(first, frame=frame, later=later)
