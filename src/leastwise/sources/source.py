"""The one `Source`: sheets of any format, their kinds settled, cut into chunks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import polars as pl

from leastwise.errors import DataError, quoted
from leastwise.running.progress import progress
from leastwise.running.stream import Stream
from leastwise.sources.bundle import bundled
from leastwise.sources.columns import Column, Misfit
from leastwise.sources.kinds import KindCounts, Reading, count_kinds, is_category, stored_kind
from leastwise.sources.partitions import Partitions
from leastwise.sources.replay import HEAD_ROWS
from leastwise.sources.sheet import Cells, Opener, Sheet, header, locate, matches
from leastwise.sources.table import Chunk, Kind, Source, Table, Want, column_name
from leastwise.sources.totals import Totals

T = TypeVar("T")

# A smaller file is one part, and is not so much as opened until its turn comes.
_SPLIT_BYTES = 32 * 2**20


class Contradiction(DataError):
    """Rows that tell against a guessed kind. Its message is right if the guess proves right."""

    def __init__(self, message: str, column: Column, has_cell: bool) -> None:
        super().__init__(message)
        self.column, self.has_cell = column, has_cell

    def __reduce__(self) -> tuple[object, ...]:
        return Contradiction, (str(self), self.column, self.has_cell)


def revising_kinds(source: Source, work: Callable[[], T]) -> T:
    """Run `work`, which opens the source, again whenever a column's kind had to be revised."""
    while True:
        try:
            return work()
        except Contradiction as contradiction:
            if not (isinstance(source, Sheets) and source.revise(contradiction)):
                raise DataError(str(contradiction)) from None


@dataclass(frozen=True)
class Input:
    """A file or a frame, not yet opened."""

    open: Opener
    size: int = 0  # in bytes, where that is known


@dataclass(frozen=True)
class SheetPart:
    """A sheet, or the means to open one, read as chunks of the wanted columns."""

    sheet: Sheet | Opener
    columns: Sequence[Column]
    batch_rows: int | None
    horizon: int | None
    warnings: list[str] = field(repr=False)

    @property
    def travels(self) -> bool:
        """Whether it can be pickled. A stream has to be read by the process that holds it."""
        return not isinstance(self.sheet, Sheet) or self.sheet.travels

    def sent(self, client: Any) -> Any:
        """What to hand a Dask task: this part or, if the cluster makes its rows, a future of it."""
        if not isinstance(self.sheet, Partitions):
            return self
        bare = replace(self, sheet=self.sheet.filled([]))
        return client.submit(SheetPart._filled, bare, client.compute(self.sheet.pieces), pure=False)

    def only(self, key: str) -> SheetPart:
        """One column, for a look ahead of the real pass, which is left to give the warnings."""
        return replace(self, columns=[one for one in self.columns if one.key == key], warnings=[])

    def _filled(self, frames: Sequence[Any]) -> SheetPart:
        assert isinstance(self.sheet, Partitions)
        return replace(self, sheet=self.sheet.filled(frames))

    def read(self, position: int) -> Iterator[Chunk]:
        names = [column.name for column in self.columns]
        sheet = self.sheet if isinstance(self.sheet, Sheet) else self.sheet(names)
        places = locate(sheet, names)
        as_written = {
            place
            for place, column in zip(places, self.columns, strict=True)
            if not column.is_plain_number
        }
        numbers = [column.key for column in self.columns if column.reading.kind is Kind.NUMBER]
        totals = Totals(sheet.origin)
        row = sheet.first_row
        for block in sheet.blocks(sorted(set(places)), set(places) - as_written):
            frame = self._typed(sheet, block, places, row, position)
            if block.last_row:
                totals.add([frame[key] for key in numbers], block.height, block.last_row)
            step = self.batch_rows or block.height or 1
            for start in range(0, block.height or 1, step):
                rows = frame if step >= block.height else frame.slice(start, step)
                yield Chunk(rows, sheet.origin, row + start, position + start)
            row += block.height
            position += block.height
        noticed = [*sheet.warnings, *totals.review()]
        self.warnings.extend(warning for warning in noticed if warning not in self.warnings)

    def _typed(
        self, sheet: Sheet, block: Cells, places: Sequence[int], row: int, position: int
    ) -> pl.DataFrame:
        can_restart = self.horizon is None or position < self.horizon
        typed = []
        misfits: list[tuple[int, Column, Misfit]] = []
        for place, column in zip(places, self.columns, strict=True):
            if not can_restart:
                column = Column(column.key, column.want, column.reading)
            try:
                typed.append(column.convert(block.columns[place], sheet.spelling).alias(column.key))
            except Misfit as fault:
                misfits.append((fault.index or 0, column, fault))
        if not misfits:
            return pl.DataFrame(typed) if typed else pl.DataFrame(height=block.height)
        index, column, misfit = min(misfits, key=lambda found: found[0])
        where = f"row {row + index + 1:,} of {sheet.origin}"
        if misfit.index is None:
            message = f"column {quoted(column.name)} turns from text to numbers by {where}."
        else:
            message = column.complaint(misfit.cell, where, sheet.spelling)
        if column.is_guess:
            raise Contradiction(message, column, has_cell=misfit.index is not None)
        raise DataError(message)


class Sheets:
    """Files or frames, one after another, as one table."""

    def __init__(self, inputs: Sequence[Input], rereadable: bool = True) -> None:
        self._inputs = inputs
        self._rereadable = rereadable
        self._first: Sheet | None = None
        self._known: dict[tuple[str, Want], Column] = {}

    def header(self, expected: Sequence[str]) -> list[str]:
        return header(self._first_sheet(expected), expected)

    def open(self, wanted: Mapping[str, Want], batch_rows: int | None) -> Table:
        names = [column_name(key) for key in wanted]
        first = self._first_sheet(names)
        warnings = self._guess(first, [pair for pair in wanted.items() if pair not in self._known])
        columns = [self._known[pair] for pair in wanted.items()]
        shares, file_sizes = zip(*self._shares(names), strict=True)
        parts = [
            SheetPart(sheet, columns, batch_rows, self._horizon(sheet), warnings)
            for sheet in shares
        ]
        rows, sizes = first.rows, [each.size for each in self._inputs]
        if rows and len(sizes) > 1:
            rows = rows * sum(sizes) // sizes[0] if sizes[0] else rows * len(sizes)
        kinds = {column.key: column.reading.kind for column in columns}
        return Table(kinds, Stream(list(bundled(parts, file_sizes)), rows), warnings)

    def revise(self, contradiction: Contradiction) -> bool:
        """Settle the column by all its cells. False if the guess was right and the cell wrong."""
        guess = contradiction.column
        pair = guess.key, guess.want
        if pair not in self._known or not self._known[pair].is_guess:
            return False
        self._settle([pair])
        return not contradiction.has_cell or self._known[pair].reading != guess.reading

    def _first_sheet(self, expected: Sequence[str]) -> Sheet:
        if self._first is None or len(matches(self._first.names, expected)) < len(set(expected)):
            self._first = self._inputs[0].open(expected)
        return self._first

    def _shares(self, names: Sequence[str]) -> Iterator[tuple[Sheet | Opener, int]]:
        """Each with its size in bytes, if it is a whole file."""
        for number, each in enumerate(self._inputs):
            if number and 0 < each.size < _SPLIT_BYTES:
                yield each.open, each.size
            else:
                sheet = each.open(names) if number else self._first_sheet(names)
                runs = sheet.split(sorted(set(locate(sheet, names))))
                yield from ((run, 0 if runs[1:] else each.size) for run in runs)

    def _horizon(self, sheet: Sheet | Opener) -> int | None:
        """How far a pass can go and still be begun again."""
        is_stream = isinstance(sheet, Sheet) and not sheet.travels
        return HEAD_ROWS if is_stream and not self._rereadable else None

    def _guess(self, sheet: Sheet, pairs: Sequence[tuple[str, Want]]) -> list[str]:
        """Take kinds from the first rows or, where those leave a doubt, from all."""
        places = locate(sheet, [column_name(key) for key, _ in pairs])
        unsure = {}
        for place, (key, want) in zip(places, pairs, strict=True):
            if want in (Want.TEXT, Want.VERBATIM):
                self._known[key, want] = Column(key, want, Reading(Kind.TEXT))
            else:
                unsure[key, want] = place
        if not unsure:
            return []
        sample = sheet.sample(sorted(set(unsure.values()))).columns
        doubtful, warnings = [], []
        for (key, want), place in unsure.items():
            cells = sample[place]
            if cells.dtype.is_nested() and not stored_kind(cells.dtype):
                raise DataError(
                    f"column {quoted(key)} of {sheet.origin} holds lists or records.\n"
                    "Give each value a column of its own, or leave it out of the formula."
                )
            if kind := stored_kind(cells.dtype):
                reading, is_clear = Reading(kind), True
            elif is_category(cells.dtype) and want is not Want.NUMBER:
                reading, is_clear = Reading(Kind.TEXT), True
            else:
                reading, is_clear = count_kinds(cells, sheet.spelling).verdict(want)
            self._known[key, want] = Column(key, want, reading, is_guess=want is not Want.NUMBER)
            if not is_clear:
                doubtful.append((key, want))
        if doubtful:
            self._settle(doubtful)
        for (key, want), place in unsure.items():
            if want is Want.ANY and self._known[key, want].is_plain_number:
                warnings += _digits_as_text(key, sample[place], sheet)
        return warnings

    def _settle(self, pairs: Sequence[tuple[str, Want]]) -> None:
        names = [column_name(key) for key, _ in pairs]
        counts = [KindCounts()] * len(pairs)
        rows = 0
        with progress("checking types") as show:
            for share, _ in self._shares(self._names()):
                sheet = share if isinstance(share, Sheet) else share(self._names())
                places, horizon = locate(sheet, names), self._horizon(sheet)
                for block in sheet.blocks(sorted(set(places))):
                    counts = [
                        count + count_kinds(block.columns[place], sheet.spelling)
                        for count, place in zip(counts, places, strict=True)
                    ]
                    rows += block.height
                    show(None, f"{rows:,} rows")
                    if horizon and rows >= horizon:
                        break
        for (key, want), count in zip(pairs, counts, strict=True):
            self._known[key, want] = Column(key, want, count.verdict(want)[0])

    def _names(self) -> list[str]:
        return [column.name for column in self._known.values()]


def narrowed(chunks: Stream[Chunk], key: str) -> Stream[Chunk]:
    """A table's rows with that column, and with no other unless they have been read already."""
    parts = [part.only(key) if hasattr(part, "only") else part for part in chunks.parts]
    return replace(chunks, parts=parts)


def _digits_as_text(name: str, cells: pl.Series, sheet: Sheet) -> list[str]:
    """Where nothing like an `NA` explains why numbers were stored as text, it may be meant."""
    if not sheet.spelling.is_typed or cells.dtype != pl.String:
        return []
    if not sheet.spelling.bare_numbers(cells).null_count() == cells.null_count() < len(cells):
        return []
    return [
        f"column {quoted(name)} is stored as text, but its cells are numbers and were used as "
        "such. If it is a category, put it inside C()."
    ]
