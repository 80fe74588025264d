"""Workbooks. A sheet becomes cells of text, and is then judged as a CSV file is."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.errors import DataError, listed, nearest, option, quoted
from leastwise.sources import layout
from leastwise.sources.cells import Spelling, spelled
from leastwise.sources.files import File
from leastwise.sources.options import Options
from leastwise.sources.sheet import SAMPLE_ROWS, Cells, Sheet, block_rows, folded, matches

if TYPE_CHECKING:
    import fastexcel


class Worksheet(Sheet):
    rows: int

    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        import fastexcel

        self.origin = file.origin
        with file.open() as stream:
            content = stream.read()
        try:
            book = fastexcel.read_excel(content)
            title, header, warnings = self._choose(book, options, expected)
            cells, decimal = _exact_cells(book, title, options.skip + header.end, options.decimal)
        except fastexcel.FastExcelError as fault:
            raise DataError(
                f"{self.origin} is damaged, or is no workbook.\n"
                "Save it again as xlsx, with no password."
            ) from fault
        layout.check_header(header.cells, expected, self.origin)
        self.names = header.cells
        self._cells = cells.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
        self.rows = self._cells.height
        first_rows = _rows(self._cells.head(layout.STYLE_ROWS))
        self.warnings = warnings + layout.unnamed_columns(self.names, first_rows, self.origin)
        self.spelling = Spelling(options, is_typed=False, decimal=decimal)

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        step = block_rows(len(places))
        for start in range(0, self.rows or 1, step):
            yield _block(self._cells.slice(start, step), places)

    def sample(self, places: Sequence[int]) -> Cells:
        return _block(self._cells.head(SAMPLE_ROWS), places)

    def _choose(
        self, book: fastexcel.ExcelReader, options: Options, expected: Sequence[str]
    ) -> tuple[str, layout.Guess, list[str]]:
        """The first sheet with the most of the expected names, and its header."""
        headers = {}
        for title in self._titles(book.sheet_names, options.sheet):
            top = _cells(book, title, "string", n_rows=options.skip + layout.HEADER_LINES)
            filled = [(n, row) for n, row in enumerate(_rows(top[options.skip :]), 1) if any(row)]
            candidates = (
                layout.Guess(row, below, end)
                for (end, row), (_, below) in zip(filled, filled[1:] + filled[-1:], strict=True)
            )
            if header := layout.best_header(candidates, expected):
                headers[title] = header
        if not headers:
            raise layout.empty(self.origin, options)
        found = {title: len(matches(header.cells, expected)) for title, header in headers.items()}
        title, *others = (title for title in found if found[title] == max(found.values()))
        warning = (
            f"read sheet {quoted(title)} of {self.origin}, and not {listed(others, joiner='or')}. "
            f"To choose, pass {option('sheet')}."
        )
        return title, headers[title], [warning] if others else []

    def _titles(self, titles: list[str], sheet: str | int | None) -> list[str]:
        if sheet is None:
            return titles
        if named := [title for title in titles if folded(title) == folded(str(sheet))]:
            return named[:1]
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(titles):
            return [titles[int(sheet) - 1]]
        raise DataError(
            f"{self.origin} has no sheet {quoted(sheet)}.\n{nearest(str(sheet), titles)}"
        )


def _cells(
    book: fastexcel.ExcelReader, title: str, dtype: Any, n_rows: int | None = None
) -> pl.DataFrame:
    sheet = book.load_sheet(title, header_row=None, skip_rows=0, n_rows=n_rows, dtypes=dtype)
    return pl.DataFrame(sheet) if sheet.width else pl.DataFrame()


def _exact_cells(
    book: fastexcel.ExcelReader, title: str, skip: int, decimal: str | None
) -> tuple[pl.DataFrame, str]:
    """The cells as text, and the decimal mark of numbers typed as text, which all then share."""
    as_text, as_numbers = (_cells(book, title, dtype)[skip:] for dtype in ("string", "float"))
    decimal = decimal or layout.decimal_mark(_rows(as_text.head(layout.STYLE_ROWS)))
    columns = []
    for text, numbers in zip(as_text, as_numbers, strict=True):
        # The library rounds a number as it spells it.
        is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        columns.append(spelled(numbers).zip_with(is_rounded, text))
    if decimal == ",":
        # Asked for truth values, the library gives them for stored numbers, and not for text.
        as_truths = _cells(book, title, "boolean")[skip:]
        columns = [
            text.zip_with(truths.is_null(), text.str.replace(".", ",", literal=True))
            for text, truths in zip(columns, as_truths, strict=True)
        ]
    return pl.DataFrame(columns), decimal


def _rows(cells: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in cells.rows()]


def _block(cells: pl.DataFrame, places: Sequence[int]) -> Cells:
    columns = {place: cells.to_series(place) for place in places}
    return Cells(columns, cells.height, _rows(cells.tail(1))[0] if cells.height else ())
