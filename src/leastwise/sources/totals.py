"""Noticing a last row that adds up the rows above it."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import polars as pl

from leastwise.errors import DataError, quoted

_LABEL = re.compile(
    r"\b((sub)?totals?|totale|totaal|sums?|summe|somme|suma|summa|gesamt\w*|insgesamt|all)\b",
    re.IGNORECASE,
)
_PLAIN_LABEL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
# Without a label, fewer rows or columns than these could well add up by chance.
_FEWEST_ROWS = 6
_FEWEST_COLUMNS = 2
# A spreadsheet adds up unrounded values, so its total is a little off the sum of those shown.
_TOLERANCE = 1e-3


class Totals:
    """Running sums of one file's numeric columns."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._rows = 0
        self._sums: dict[str, float] = {}
        self._last: dict[str, float | None] = {}
        self._last_row: Sequence[str] = ()

    def add(self, numbers: Sequence[pl.Series], height: int, last_row: Sequence[str]) -> None:
        if not last_row:
            return
        self._rows += height
        self._last_row = last_row
        for column in numbers:
            self._sums[column.name] = self._sums.get(column.name, 0.0) + float(column.sum())
            self._last[column.name] = column[-1]

    def review(self) -> list[str]:
        """Refuse a row that adds up and says so; warn of one that does only either."""
        adds_up = [
            math.isclose(last, self._sums[name] - last, rel_tol=_TOLERANCE)
            for name, last in self._last.items()
            if last
        ]
        row = f"row {self._rows:,} of {self._origin}"
        labels = [cell for cell in self._last_row if _LABEL.search(cell)]
        if labels and self._rows > 2 and any(adds_up):
            raise DataError(
                f"{row}, labelled {quoted(labels[0])}, holds the totals of the rows above."
                "\nDelete that row: it is no observation."
            )
        is_labelled = any(map(_PLAIN_LABEL.fullmatch, labels))
        is_sum = self._rows >= _FEWEST_ROWS and len(adds_up) >= _FEWEST_COLUMNS and all(adds_up)
        if not (is_labelled or is_sum):
            return []
        shown = quoted(", ".join(self._last_row))
        return [f"{row} looks like a row of totals: {shown}. If it is one, delete it."]
