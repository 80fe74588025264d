"""The one `Source`: sheets of any format, their kinds settled, cut into chunks."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import polars as pl

from leastwise.errors import DataError, quoted
from leastwise.running.forks import watched
from leastwise.running.progress import progress
from leastwise.running.stream import Stream
from leastwise.sources import codes, complaints, numbers
from leastwise.sources.bundle import bundled
from leastwise.sources.columns import Column, Misfit
from leastwise.sources.kinds import Reading, count_kinds, is_category, stored_kind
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


@watched
def revising_kinds(source: Source, work: Callable[[], T]) -> T:
    """Run `work`, which opens the source, again whenever a column's kind had to be revised."""
    if not isinstance(source, Sheets):
        return work()
    with source.closed_on_fault():
        while True:
            try:
                return work()
            except Contradiction as contradiction:
                if not source.revise(contradiction):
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
        bare = replace(self, sheet=self.sheet.but(pieces=[]))
        return client.submit(SheetPart._filled, bare, client.compute(self.sheet.pieces), pure=False)

    def only(self, key: str) -> SheetPart:
        """One column, for a look ahead of the real pass, which is left to give the warnings."""
        return replace(self, columns=[one for one in self.columns if one.key == key], warnings=[])

    def _filled(self, frames: Sequence[Any]) -> SheetPart:
        assert isinstance(self.sheet, Partitions)
        return replace(self, sheet=self.sheet.but(pieces=frames))

    def read(self, position: int) -> Iterator[Chunk]:
        names = [column.name for column in self.columns]
        sheet = self.sheet if isinstance(self.sheet, Sheet) else self.sheet(names)
        places = locate(sheet, names)
        pairs = zip(places, self.columns, strict=True)
        as_written = {place for place, column in pairs if not column.is_plain_number}
        summed = [column.key for column in self.columns if column.reading.kind is Kind.NUMBER]
        totals = Totals(sheet.origin)
        row = sheet.first_row
        for block in sheet.blocks(sorted(set(places)), set(places) - as_written):
            frame = self._typed(sheet, block, places, row, position)
            if block.last_row:
                totals.add([frame[key] for key in summed], block.height, block.last_row)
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
            column = column if can_restart else replace(column, is_guess=False)
            try:
                cells, labels = block.columns[place], sheet.labels.get(sheet.names[place], {})
                typed.append(column.convert(cells, sheet.spelling, labels).alias(column.key))
            except Misfit as fault:
                misfits.append((fault.index or 0, column, fault))
        if not misfits:
            return pl.DataFrame(typed) if typed else pl.DataFrame(height=block.height)
        index, column, misfit = min(misfits, key=lambda found: found[0])
        if misfit.index is None:
            where = f"row {row + block.height:,} of {sheet.origin}"
            message = f"the cells of column {quoted(column.name)} change their form by {where}."
        else:
            message = complaints.misfit(column, misfit.cell, row + index + 1, sheet)
        # Where numbers are wanted, other rows can change only how their marks are read.
        if column.is_guess and (
            column.want is not Want.NUMBER or re.match(numbers.DRESSED, misfit.cell)
        ):
            raise Contradiction(message, column, has_cell=misfit.index is not None)
        raise DataError(message)


class Sheets:
    """Files or frames, one after another, as one table."""

    def __init__(
        self,
        inputs: Sequence[Input],
        rereadable: bool,
        levels: Mapping[str, Collection[str]] | None,
    ) -> None:
        self._inputs, self._rereadable, self._levels = inputs, rereadable, levels or {}
        self._doubts: dict[tuple[str, Want], list[str]] = {}
        self._first: Sheet | None = None
        self._known: dict[tuple[str, Want], Column] = {}

    @watched
    def header(self, expected: Sequence[str]) -> list[str]:
        return header(self._first_sheet(expected), expected)

    @watched
    def open(self, wanted: Mapping[str, Want], batch_rows: int | None) -> Table:
        names = [column_name(key) for key in wanted]
        first = self._first_sheet(names)
        with self.closed_on_fault():
            first.narrow(sorted(set(locate(first, names))))
            self._guess(first, [pair for pair in wanted.items() if pair not in self._known])
        warnings = [text for pair in wanted.items() for text in self._doubts.get(pair, [])]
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

    @contextlib.contextmanager
    def closed_on_fault(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if self._first is not None:
                self._first.close()
            raise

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

    def _guess(self, sheet: Sheet, pairs: Sequence[tuple[str, Want]]) -> None:
        """Take kinds from the first rows or, where those leave a doubt, from all."""
        places = locate(sheet, [column_name(key) for key, _ in pairs])
        unsure, doubtful = {}, []
        for place, (key, want) in zip(places, pairs, strict=True):
            if want in (Want.TEXT, Want.VERBATIM):
                self._known[key, want] = Column(
                    key, want, codes.as_fitted(self._levels.get(key, ()))
                )
            else:
                unsure[key, want] = place
        sample = sheet.sample(sorted(set(unsure.values()))).columns if unsure else {}
        for (key, want), place in unsure.items():
            cells = sample[place]
            if kind := stored_kind(cells.dtype):
                reading, is_clear = Reading(kind), True
            elif cells.dtype.is_nested():
                raise DataError(
                    f"column {quoted(key)} of {sheet.origin} holds lists or records.\n"
                    "Give each value a column of its own, or leave it out of the formula."
                )
            elif is_category(cells.dtype) and want is not Want.NUMBER:
                reading, is_clear = Reading(Kind.TEXT), True
            else:
                reading, is_clear = count_kinds(cells, sheet.spelling).verdict(want)
            if want is Want.LABEL:
                reading = replace(reading, form=codes.form_of(cells))
                is_clear &= codes.cannot_clash(cells, reading, sheet.spelling)
            self._known[key, want] = Column(key, want, reading, is_guess=True)
            if not is_clear or (
                sheet.names[place] in sheet.labels and not is_category(cells.dtype)
            ):
                doubtful.append((key, want))
        if doubtful:
            self._settle(doubtful)
        for pair, place in unsure.items():
            doubts = complaints.doubts(self._known[pair], sample[place], sheet)
            self._doubts[pair] = self._doubts.get(pair, []) + doubts

    def _settle(self, pairs: Sequence[tuple[str, Want]]) -> None:
        censuses = [codes.Census(*pair) for pair in pairs]
        rows, known = 0, [column.name for column in self._known.values()]
        with progress("checking types") as show:
            for share, _ in self._shares(known):
                sheet = share if isinstance(share, Sheet) else share(known)
                places = locate(sheet, [column_name(key) for key, _ in pairs])
                for block in sheet.blocks(sorted(set(places))):
                    for census, place in zip(censuses, places, strict=True):
                        labels = sheet.labels.get(sheet.names[place])
                        census.add(block.columns[place], sheet.spelling, labels)
                    rows += block.height
                    show(None, f"{rows:,} rows")
                    if rows >= (self._horizon(sheet) or rows + 1):
                        break
        for pair, census in zip(pairs, censuses, strict=True):
            reading, doubts = census.verdict()
            if pair not in self._doubts or reading.kind is not Kind.NUMBER:
                self._doubts[pair] = doubts
            self._known[pair] = Column(*pair, reading)


def narrowed(chunks: Stream[Chunk], key: str) -> Stream[Chunk]:
    """A table's rows with that column, and with no other unless they have been read already."""
    parts = [part.only(key) if hasattr(part, "only") else part for part in chunks.parts]
    return replace(chunks, parts=parts)
