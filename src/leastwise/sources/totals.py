"""Noticing a last row that adds up or averages the rows above it."""

import math
import re
from collections.abc import Sequence

import polars as pl

from leastwise.errors import DataError, quoted

_LABEL = re.compile(
    r"\b((sub)?totals?|totale|totaal|sums?|summe|somme|suma|summa|gesamt\w*|insgesamt|all)\b",
    re.IGNORECASE,
)
_MEAN_LABEL = re.compile(
    r"\b(averages?|avg|means?|mittel\w*|durchschnitt|moyenne|m[eé]dia)\b", re.IGNORECASE
)
_PLAIN_LABEL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
# Without a label, fewer rows or columns than these could well add up by chance.
_FEWEST_ROWS = 6
_FEWEST_COLUMNS = 2
# A spreadsheet adds up unrounded values, so its total is a little off the sum of those shown.
_TOLERANCE = 1e-3


class Totals:
    """Running sums of one file's numeric columns."""

    def __init__(self, origin: str, rows_above: int) -> None:
        self._origin, self._rows = origin, rows_above
        self._columns: dict[str, tuple[float, int, float | None]] = {}  # sum, count and last
        self._last_row: Sequence[str] = ()

    def add(self, numbers: Sequence[pl.Series], height: int, last_row: Sequence[str]) -> None:
        self._rows, self._last_row = self._rows + height, last_row
        for it in numbers:
            total, count, _ = self._columns.get(it.name, (0.0, 0, None))
            self._columns[it.name] = total + float(it.sum()), count + it.count(), it[-1]

    def review(self) -> list[str]:
        """Refuse a row that sums up and says so; warn of one that does only either."""
        ends = [(last, total - last, n - 1) for total, n, last in self._columns.values() if last]
        adds_up = [_is_near(last, above) for last, above, _ in ends]
        labels = [cell for cell in self._last_row if _LABEL.search(cell)]
        is_refused = labels and any(adds_up)
        if means := [cell for cell in self._last_row if _MEAN_LABEL.search(cell)]:
            # Perhaps below a row of totals. One whole number could be a grade beside a grade.
            are_means = [
                n > 1 and (_is_near(last, above / n) or _is_near(last, above / 2 / (n - 1)))
                for last, above, n in ends
            ]
            if all(are_means) and (len(ends) > 1 or any(last % 1 for last, _, _ in ends)):
                labels, is_refused = means, True
        row = f"row {self._rows:,} of {self._origin}"
        if is_refused and self._rows > 2:
            raise DataError(
                f"{row}, labelled {quoted(labels[0])}, sums up the rows above.\n"
                "Delete that row: it is no observation."
            )
        is_labelled = any(map(_PLAIN_LABEL.fullmatch, labels))
        is_sum = self._rows >= _FEWEST_ROWS and len(adds_up) >= _FEWEST_COLUMNS and all(adds_up)
        if not (is_labelled or is_sum):
            return []
        shown = quoted(", ".join(self._last_row))
        return [f"{row} looks like a row of totals: {shown}. If it is one, delete it."]


def _is_near(shown: float, exact: float) -> bool:
    is_rounded = shown in (round(exact, 1), round(exact, 2))
    return is_rounded or math.isclose(shown, exact, rel_tol=_TOLERANCE)
