"""Noticing a last row that adds up or averages the rows above it.

Only the last rows are looked at, unless they raise a suspicion. Then all are read again and summed.
"""

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.errors import Caveat, DataError, quoted
from leastwise.sources.sheet import Sheet

_LABEL = re.compile(
    r"\b((sub)?totals?|totale|totaal|sums?|summe|somme|suma|summa|gesamt\w*|insgesamt|all)\b",
    re.IGNORECASE,
)
_MEAN_LABEL = re.compile(
    r"\b(averages?|avg|means?|mittel\w*|durchschnitt|moyenne|m[eé]dia)\b", re.IGNORECASE
)
_PLAIN_LABEL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_LONGEST_LABEL = 60  # characters; more is prose
# Without a label, fewer rows or columns than these could well add up by chance.
_FEWEST_ROWS = 6
_FEWEST_COLUMNS = 2
# A spreadsheet adds up unrounded values, so its total is a little off the sum of those shown.
_TOLERANCE = 1e-3
# The first look, which every table pays for, is at so many rows and columns.
GLANCE_ROWS = 16
_FIRST_COLUMNS = 8


class _Sum(NamedTuple):
    """A column's last number, and the sum and count of those above it."""

    last: float
    above: float
    rows: int

    @property
    def adds_up(self) -> bool:
        return _is_near(self.last, self.above)

    @property
    def is_mean(self) -> bool:
        """Perhaps below a row of totals."""
        return self.rows > 1 and (
            _is_near(self.last, self.above / self.rows)
            or _is_near(self.last, self.above / 2 / (self.rows - 1))
        )


@dataclass(frozen=True)
class LastRows:
    """Of a file or a frame."""

    sheet: Sheet
    row: int  # the number of the very last, from 1
    numbers: Sequence[pl.Series]  # the numeric columns in use
    texts: Sequence[str]  # the cells of the very last that are at hand

    def review(self, all_rows: Callable[[], Iterable[Sequence[pl.Series]]] | None) -> list[Caveat]:
        """Refuse a row that sums up and says so; warn of one that does only either.

        `all_rows` gives the numeric columns in blocks. It is None if they cannot be read again.
        """
        texts = [cell for cell in self.texts if len(cell) <= _LONGEST_LABEL]
        is_sum = False
        if (self.row > 2 or self.sheet.has_other_runs) and self.numbers and self._is_suspect(texts):
            if all_rows is None:
                is_sum = len(self.numbers[0]) > GLANCE_ROWS and all(map(_is_large, self.numbers))
            else:
                sums = _sums([self.numbers] if self._is_whole else all_rows())
                if self.sheet.spelling.is_typed and any(it.adds_up or it.is_mean for it in sums):
                    texts += _last_texts(self.sheet.whole or self.sheet)
                self._refuse_if_labelled(sums, texts)
                is_sum = len(sums) >= _FEWEST_COLUMNS and all(it.adds_up for it in sums)
        is_sum &= self.row >= _FEWEST_ROWS and len(self.numbers) >= _FEWEST_COLUMNS
        if not (is_sum or any(map(_PLAIN_LABEL.fullmatch, texts))):
            return []
        cells = list(self.texts)
        if self.sheet.spelling.is_typed:
            cells += [f"{column[-1]:g}" for column in self.numbers if column[-1] is not None]
        shown = quoted(", ".join(cells))
        return [
            Caveat(
                "row_of_totals",
                f"{self._place} looks like a row of totals: {shown}. If it is one, delete it.",
            )
        ]

    @property
    def _is_whole(self) -> bool:
        return len(self.numbers[0]) == self.row and not self.sheet.has_other_runs

    @property
    def _place(self) -> str:
        return f"row {self.row:,} of {self.sheet.origin}"

    def _is_suspect(self, texts: Sequence[str]) -> bool:
        is_mean = any(map(_MEAN_LABEL.search, texts))
        if is_mean or any(map(_LABEL.search, texts)):
            if self._is_whole or len(self.numbers[0]) < GLANCE_ROWS:
                return True
            is_middling = is_mean and all(map(_is_middling, self.numbers))
            return is_middling or any(_is_large(it) or _is_large(it[:-1]) for it in self.numbers)
        first_numbers = self.numbers[:_FIRST_COLUMNS]
        return any(
            _is_large(column.tail(GLANCE_ROWS)) and _is_large(column) for column in first_numbers
        )

    def _refuse_if_labelled(self, sums: Sequence[_Sum], texts: Sequence[str]) -> None:
        labels = list(filter(_LABEL.search, texts)) if any(it.adds_up for it in sums) else []
        # One whole number could be a grade beside a grade.
        if all(it.is_mean for it in sums) and (len(sums) > 1 or any(it.last % 1 for it in sums)):
            labels += filter(_MEAN_LABEL.search, texts)
        if labels:
            raise DataError(
                f"{self._place}, labelled {quoted(labels[0])}, sums up the rows above.\n"
                "Delete that row: it is no observation."
            )


def is_label(cell: str) -> bool:
    """Whether a cell among numbers or dates names its row as one of totals or averages."""
    return bool(_PLAIN_LABEL.match(cell) or _MEAN_LABEL.fullmatch(cell) or _LABEL.fullmatch(cell))


def _is_large(column: pl.Series) -> bool:
    """Whether the last number exceeds each of the others, and is about their sum or more."""
    values = column.to_numpy()
    last, above = abs(values[-1]), values[:-1]
    if not len(above):
        return True  # a part of one row
    if not 0 < np.fmax.reduce(abs(above)) < last < np.inf:
        return False
    return bool(last >= 0.99 * abs(np.nansum(above)))


def _is_middling(column: pl.Series) -> bool:
    """Whether the last number is missing, or within a fifth of a standard deviation of the mean."""
    values = column.drop_nulls().to_numpy()
    return column[-1] is None or bool(abs(values[-1] - values.mean()) <= values.std() / 5)


def _sums(blocks: Iterable[Sequence[pl.Series]]) -> list[_Sum]:
    """Of the columns whose last cell is a number other than 0."""
    found: dict[int, tuple[float | None, float, int]] = {}
    for columns in blocks:
        for place, column in enumerate(columns):
            if len(column):
                _, total, count = found.get(place, (None, 0.0, 0))
                found[place] = column[-1], total + float(column.sum()), count + column.count()
    return [_Sum(last, total - last, count - 1) for last, total, count in found.values() if last]


def _last_texts(sheet: Sheet) -> list[str]:
    """The short texts of the last row, among all columns."""
    cells: list[str | None] = [sheet.last_row_name]
    if places := list(_text_places(sheet)):
        run = sheet.split(places)[-1]
        # A run may have kept only those columns.
        places = places if len(run.names) == len(sheet.names) else list(range(len(places)))
        for block in run.blocks(places):
            if block.height:
                cells[1:] = (block.columns[place][-1] for place in places)
    return [cell for cell in cells if isinstance(cell, str) and len(cell) <= _LONGEST_LABEL]


def _text_places(sheet: Sheet) -> Iterator[int]:
    for place in range(len(sheet.names)):
        with contextlib.suppress(DataError):  # a type that cannot be read holds no label
            cells = sheet.sample([place]).columns.get(place)
            if cells is not None and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
                yield place


def _is_near(shown: float, exact: float) -> bool:
    is_rounded = shown in (round(exact, 1), round(exact, 2))
    return is_rounded or math.isclose(shown, exact, rel_tol=_TOLERANCE)
