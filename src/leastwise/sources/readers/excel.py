"""Workbooks. A sheet becomes cells of text, and is then judged as a CSV file is."""

from __future__ import annotations

import datetime as dt
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from leastwise.errors import Caveat, DataError, choices, nearest, option, quoted
from leastwise.sources.cells import numbers
from leastwise.sources.cells.spelling import Spelling
from leastwise.sources.headers import fold_name, matches
from leastwise.sources.options import Options
from leastwise.sources.readers import layout
from leastwise.sources.readers.opendocument import Range, content_of_ods, merged_in_ods
from leastwise.sources.sheet import SAMPLE_ROWS, Cells, FileSheet, block_rows
from leastwise.sources.storage.files import File

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


_DAY = dt.timedelta(days=1)

_Cell: TypeAlias = str | bool | int | float | dt.date | dt.time | dt.timedelta


class Worksheet(FileSheet):
    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        super().__init__(file, options)
        with file.open() as stream:
            content = io.BytesIO(stream.read())
        try:
            book, ods = CalamineWorkbook.from_filelike(content), content_of_ods(content)
            page, header, warnings = self._choose(book, options, expected, is_ods=ods is not None)
        except CalamineError as fault:
            raise DataError(
                f"{self.origin} is damaged, or is no workbook.\n"
                "Save it again as xlsx, with no password."
            ) from fault
        layout.check_header(header.cells, expected, self.origin)
        merged = page.merged_cell_ranges if ods is None else merged_in_ods(ods, page.name)
        self._rows = _body(page, options.skip + header.end, merged)
        self.names, self.rows = header.cells, len(self._rows)
        first_rows = list(map(_texts, self._rows[: layout.STYLE_ROWS]))
        self.warnings = warnings + layout.unnamed_columns(self.names, first_rows, self.origin)
        if options.percent == "number":
            self.warnings += [
                Caveat(
                    "percent_format",
                    f"cells that {self.origin} only shows with % still hold fractions.",
                )
            ]
        marks = numbers.decimals_in(cell for row in first_rows for cell in row)
        typed = [it for row in self._rows[: layout.STYLE_ROWS] for it in row if type(it) is str]
        # A stored fraction must keep its point, but says nothing of how text is typed.
        if numbers.style_of(pl.Series(typed, dtype=pl.String))[0] == ["."]:
            marks = ["."]
        elif marks != [","] and any(type(x) is float and x % 1 for row in self._rows for x in row):
            marks = [".", ","]
        self.spelling = Spelling(options, False, marks, expects_comma=marks == [","])

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        step = block_rows(len(places))
        for start in range(0, self.rows or 1, step):
            yield self._block(self._rows[start : start + step], places, numeric)

    def sample(self, places: Sequence[int]) -> Cells:
        return self._block(self._rows[:SAMPLE_ROWS], places, ())

    def _block(
        self, rows: list[list[_Cell]], places: Sequence[int], numeric: Collection[int]
    ) -> Cells:
        columns, mark = {}, self.spelling.decimal or "."
        for place in places:
            cells = [row[place] for row in rows]
            types = set(map(type, cells))
            # A time of over 24 hours comes as one of Excel's first dates.
            dates = (cell for cell in cells if isinstance(cell, dt.date))
            if dt.time in types or (dt.datetime in types and all(it.year == 1900 for it in dates)):
                cells = [
                    _as_duration(cell) if isinstance(cell, dt.date) else cell for cell in cells
                ]
            if dt.time in types and types <= {dt.time, str}:  # as a text file has them
                cells = list(map(str, cells))
            if place in numeric and types == {float}:
                columns[place] = pl.Series(cells, dtype=pl.Float64)
            else:
                texts = [_text(cell, mark) or None for cell in cells]
                columns[place] = pl.Series(texts, dtype=pl.String)
        return Cells(columns, len(rows), _texts(rows[-1]) if rows else ())

    def _choose(
        self, book: CalamineWorkbook, options: Options, expected: Sequence[str], is_ods: bool
    ) -> tuple[CalamineSheet, layout.Guess, list[Caveat]]:
        """The first sheet with the most of the expected names, and its header."""
        best: list[tuple[CalamineSheet, layout.Guess]] = []
        most = 0
        for title in self._titles(book.sheet_names, options.sheet):
            page = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
            top = page.to_python(False, options.skip + layout.HEADER_LINES)[options.skip :]
            filled = [(n, row) for n, row in enumerate(map(_texts, top), 1) if any(row)]
            pairs = zip(filled, filled[1:] + filled[-1:], strict=True)
            guesses = (layout.Guess(row, below, end) for (end, row), (_, below) in pairs)
            header = layout.best_header(guesses, expected)
            if header and (found := len(matches(header.cells, expected))) >= most:
                best, most = [*(best if found == most else []), (page, header)], found
        if not best:
            raise layout.empty(self.origin, options)
        title, *others = (page.name for page, _ in best)
        warning = Caveat(
            "other_sheets",
            f"read sheet {quoted(title)} of {self.origin}, and not {choices(others)}. "
            f"To choose, pass {option('sheet')}.",
        )
        return *best[0], [warning] if others else []

    def _titles(self, titles: list[str], sheet: str | int | None) -> list[str]:
        if sheet is None:
            return titles
        if named := [title for title in titles if fold_name(title) == fold_name(str(sheet))]:
            return named[:1]
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(titles):
            return [titles[int(sheet) - 1]]
        advice = nearest(str(sheet), titles)
        raise DataError(f"{self.origin} has no sheet {quoted(sheet)}.\n{advice}")


def _body(page: CalamineSheet, start: int, merged: Iterable[Range]) -> list[list[_Cell]]:
    """The rows that are not blank. A cell that is merged downwards stands in each of its rows."""
    rows = enumerate(page.to_python(skip_empty_area=False)[start:], start)
    filled = {number: row for number, row in rows if any(str(cell).strip() for cell in row)}
    for (top, left), (bottom, _) in merged:
        if top in filled and left < len(filled[top]):
            for number in filter(filled.__contains__, range(top + 1, bottom + 1)):
                filled[number][left] = filled[top][left]
    return list(filled.values())


def _text(cell: _Cell, decimal: str = ".") -> str:
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(dt.date.min, cell) - dt.datetime.min
    if isinstance(cell, dt.timedelta):
        cell /= _DAY
    if isinstance(cell, float):
        return str(cell).removesuffix(".0").replace(".", decimal)
    if type(cell) is dt.date:
        return f"{cell} 00:00:00"
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def _texts(row: Sequence[_Cell]) -> list[str]:
    return [_text(cell).strip() for cell in row]


def _as_duration(cell: dt.date) -> dt.date | dt.timedelta:
    """Since the day 0 of either of Excel's calendars, if it is so early a date."""
    start = {1900: dt.datetime(1899, 12, 31), 1904: dt.datetime(1904, 1, 1)}.get(cell.year)
    return dt.datetime.fromisoformat(str(cell)) - start if start else cell
