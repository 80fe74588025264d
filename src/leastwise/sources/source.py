"""The one `Source`: sheets of any format, their kinds settled, shared out as parts."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import polars as pl

from leastwise.errors import Caveat, DataError, quoted
from leastwise.running.forks import refuse_if_threads_were_lost
from leastwise.running.progress import progress
from leastwise.running.replay import HEAD_ROWS
from leastwise.running.stream import Stream
from leastwise.sources import complaints
from leastwise.sources.cells import codes, zones
from leastwise.sources.cells.columns import Column
from leastwise.sources.cells.kinds import Reading, count_kinds, is_category, stored_type
from leastwise.sources.headers import has_all, header, locate
from leastwise.sources.parts import Contradiction, Part, in_fitted_spelling
from leastwise.sources.sheet import Opener, Sheet, runs_of
from leastwise.sources.table import Chunk, ColumnType, Kind, Source, Table, Want, column_name, view

T = TypeVar("T")
Wanted = tuple[str, Want]
Share = tuple[Sheet | Opener, int]  # with its size in bytes, if it is a whole file

_SPLIT_BYTES = 32 * 2**20  # a smaller file is not so much as opened until its turn comes
_SMALL_BYTES = 2**20  # a smaller one shares its part with up to a few megabytes of others
_FEWEST_PARTS = 16  # are left, to share out among workers


def revising_kinds(source: Source, work: Callable[[], T]) -> T:
    """Run `work`, which opens the source, again whenever a column's kind had to be revised."""
    while True:
        try:
            return work()
        except BaseException as fault:
            if isinstance(source, Sheets) and source.revise_kind(fault):
                continue
            if isinstance(fault, Contradiction):
                raise DataError(str(fault)) from None
            raise


@dataclass(eq=False)
class Sheets:
    """Files or frames, one after another, as one table."""

    inputs: Sequence[tuple[Opener, int]]  # each with its size in bytes, or 0 if that is unknown
    rereadable: bool
    types: Mapping[str, ColumnType]  # of a fitted model's columns
    levels: Mapping[str, Collection[str]]  # and its levels that are text
    _first: Sheet | None = None
    _known: dict[Wanted, Column] = field(default_factory=dict)
    _doubts: dict[Wanted, list[Caveat]] = field(default_factory=dict)

    def header(self, expected: Sequence[str], in_full: bool = False) -> list[str]:
        first = self._first_sheet(expected)
        if in_full:
            self._find_all_names(first)
        return header(first, expected)

    def date_columns(self, expected: Sequence[str]) -> list[str]:
        sheet, names = self._first_sheet(expected), self.header(expected)
        sample = sheet.preview().columns
        return [name for place, name in enumerate(names) if _has_dates(sample[place], sheet)]

    def open(self, wanted: Mapping[str, Want], batch_rows: int | None) -> Table:
        names = [column_name(key) for key in wanted]
        pairs = [pair for pair in wanted.items() if pair[1] not in (Want.OFFSET, Want.EXACT)]
        first = self._first_sheet(names)
        try:
            if not has_all(first.names, names):
                self._find_all_names(first)
                if self.types or self.inputs[1:]:  # else the name may as well be mistyped
                    first.allow_absent(names)
            first.narrow(sorted(set(locate(first, names))))
            self._guess(first, [pair for pair in pairs if pair not in self._known])
        except BaseException:
            first.close()
            raise
        warnings = [text for pair in pairs for text in self._doubts.get(pair, [])]
        known = {pair[0]: self._known[pair] for pair in pairs}
        for key, column in known.items():
            if view(key, Want.OFFSET) not in wanted or self._rows_to_revise(first) < math.inf:
                known[key] = column.with_any_offsets()
        types = {key: one.fitted or one.reading.type for key, one in known.items()}
        columns = list(known.values())
        for key, want in wanted.items():
            if key not in known:
                types[key], column = ColumnType(Kind.NUMBER), known[column_name(key)]
                if want is Want.EXACT or zones.is_offset(column.reading.type.zone):
                    columns.append(replace(column, key=key, want=want, is_guess=False))
        parts = [
            Part(sheets, columns, batch_rows, self._rows_to_revise(sheets[0]), warnings)
            for sheets in _bundle_sheets(self._shares(names), joins_small=not batch_rows)
        ]
        rows, sizes = first.rows, tuple(size for _, size in self.inputs)
        rows = rows and (rows * sum(sizes) // sizes[0] if sizes[0] else rows * len(sizes))
        return Table(types, Stream(parts, rows), warnings)

    def for_model(
        self, types: Mapping[str, ColumnType], levels: Mapping[str, Collection[str]]
    ) -> "Sheets":
        if types == self.types:
            return self
        return replace(self, types=types, levels=levels, _known={}, _doubts={})

    def revise_kind(self, fault: BaseException) -> bool:
        """Whether a look at all of a column's cells undoes the fault. If not, the reading ends."""
        if isinstance(fault, Contradiction):
            guess, pair = fault.column, (fault.column.key, fault.column.want)
            if pair in self._known and self._known[pair].is_guess:
                self._settle([pair])
                if not fault.has_cell or self._known[pair].reading != guess.reading:
                    return True
        if self._first is not None:
            self._first.close()
        return False

    def _first_sheet(self, expected: Sequence[str]) -> Sheet:
        refuse_if_threads_were_lost()
        if self._first is None or not has_all(self._first.names, expected):
            self._first = self.inputs[0][0](expected)
        return self._first

    def _find_all_names(self, sheet: Sheet) -> None:
        if self._rows_to_revise(sheet) == math.inf:  # not in a stream that may have no end
            sheet.find_all_names()

    def _shares(self, names: Sequence[str]) -> Iterator[Share]:
        for number, (opener, size) in enumerate(self.inputs):
            if number and 0 < size < _SPLIT_BYTES:
                yield opener, size
            else:
                sheet = opener(names) if number else self._first_sheet(names)
                runs = runs_of(sheet, sheet.split(sorted(set(locate(sheet, names)))))
                yield from ((run, 0 if runs[1:] else size) for run in runs)

    def _rows_to_revise(self, sheet: Sheet | Opener) -> float:
        return math.inf if self.rereadable or getattr(sheet, "can_be_sent", True) else HEAD_ROWS

    def _guess(self, sheet: Sheet, pairs: Sequence[Wanted]) -> None:
        """Take kinds from the first rows or, where those leave a doubt, from all."""
        for key, want in pairs:
            fitted = self.types.get(key)
            reading = codes.as_fitted(fitted or ColumnType(Kind.TEXT), self.levels.get(key, ()))
            self._known[key, want] = Column(key, want, reading, fitted=fitted)
        settled = (Want.TEXT, Want.VERBATIM)
        pairs = [pair for pair in pairs if self._known[pair].need not in settled]
        pairs = [pair for pair in pairs if pair[1] is not Want.HASHED]
        sheet = in_fitted_spelling(sheet, self._known.values())
        places, doubtful = locate(sheet, [column_name(key) for key, _ in pairs]), []
        sample = sheet.sample(sorted(set(places))).columns if pairs else {}
        for pair, place in zip(pairs, places, strict=True):
            column, cells = self._known[pair], sample[place]
            reading, is_clear = _reading_from_sample(column, cells, sheet)
            if _is_alphabetical(reading.type.order) and sheet.is_unordered(place):
                reading = reading.with_type(is_alphabetical=True)
            self._known[pair] = column.with_reading(reading, is_guess=True)
            is_coded = sheet.names[place] in sheet.labels and not is_category(cells.dtype)
            if not is_clear or (is_coded and column.fitted is None):
                doubtful.append(pair)
        if doubtful:
            self._settle(doubtful)
        for pair, place in zip(pairs, places, strict=True):
            doubts = complaints.parameter_warnings(self._known[pair], sample[place], sheet)
            self._doubts.setdefault(pair, []).extend(doubts)

    def _settle(self, pairs: Sequence[Wanted]) -> None:
        reviews = [
            codes.ColumnReview(pair[0], _want_to_judge_by(self._known[pair])) for pair in pairs
        ]
        rows, known = 0, [column.name for column in self._known.values()]
        with progress("checking types") as show:
            for share, _ in self._shares(known):
                sheet = share if isinstance(share, Sheet) else share(known)
                sheet = in_fitted_spelling(sheet, self._known.values())
                places = locate(sheet, [column_name(key) for key, _ in pairs])
                for block in sheet.blocks(sorted(set(places))):
                    for review, place in zip(reviews, places, strict=True):
                        labels = sheet.labels.get(sheet.names[place])
                        review.add(block.columns[place], sheet.spelling, labels)
                    rows += block.height
                    show(None, f"{rows:,} rows")
                    if rows >= self._rows_to_revise(sheet):
                        break
        for pair, review in zip(pairs, reviews, strict=True):
            reading, warnings = review.verdict()
            column = self._known[pair]
            self._doubts[pair] = [] if column.fitted else warnings
            self._known[pair] = column.with_reading(_with_format(reading, sheet))


def _want_to_judge_by(column: Column) -> Want:
    return column.want if column.fitted is None else column.need


def _reading_from_sample(column: Column, cells: pl.Series, sheet: Sheet) -> tuple[Reading, bool]:
    """The reading that the first cells call for, and whether they leave no doubt."""
    want = _want_to_judge_by(column)
    if stored := stored_type(cells):
        reading, is_clear = Reading(stored), True
    elif cells.dtype.is_nested():
        raise DataError(
            f"column {quoted(column.key)} of {sheet.origin} holds lists or records.\n"
            "Give each value a column of its own, or leave it out of the formula."
        )
    elif is_category(cells.dtype) and want is not Want.NUMBER:
        order = codes.declared_order(cells, sheet.spelling)
        reading, is_clear = Reading.of(Kind.TEXT, is_coded=True, order=order), True
    else:
        reading, is_clear = count_kinds(cells, sheet.spelling).verdict(want)
    if want is Want.LABEL:
        reading = replace(reading, form=codes.form_of(cells))
        is_clear &= codes.cannot_clash(cells, reading, sheet.spelling)
    return _with_format(reading, sheet), is_clear


def _is_alphabetical(levels: Sequence[str]) -> bool:
    return any(level[:1].isalpha() for level in levels) and list(levels) == sorted(levels)


def _has_dates(cells: pl.Series, sheet: Sheet) -> bool:
    if stored := stored_type(cells):
        return stored.is_calendar
    if cells.dtype.is_nested() or is_category(cells.dtype):
        return False
    return count_kinds(cells, sheet.spelling).verdict(Want.LABEL)[0].type.is_calendar


def _with_format(reading: Reading, sheet: Sheet) -> Reading:
    date_format = sheet.spelling.options.date_format
    if date_format and reading.kind is Kind.DATE:
        return reading.with_type(date_format=date_format)
    if reading.kind is Kind.NUMBER and (sheet.spelling.decimal or reading.decimal) == ",":
        return reading.with_type(has_decimal_comma=True)
    return reading


def _bundle_sheets(
    shares: Iterator[Share], joins_small: bool
) -> Iterator[Sequence[Sheet | Opener]]:
    """The sheets of each part: one, or a few megabytes of small files."""
    for is_small, run in itertools.groupby(shares, lambda it: 0 < it[1] < _SMALL_BYTES):
        sheets, sizes = zip(*run, strict=True)
        most = 8 * _SMALL_BYTES * len(sizes) // sum(sizes) if is_small and joins_small else 1
        step = min(len(sizes) // _FEWEST_PARTS + 1, most)
        yield from (sheets[at : at + step] for at in range(0, len(sheets), step))


def only_column(chunks: Stream[Chunk], key: str) -> Stream[Chunk]:
    """A table's rows with that column, and with no other unless they have been read already."""
    if chunks.steps:  # which may read the others
        return chunks
    parts = [part.only(key) if hasattr(part, "only") else part for part in chunks.parts]
    return replace(chunks, parts=parts)
