"""Numbers as they are written in tables, and a table of such cells."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import compress


def format_number(value: float, digits: int = 4) -> str:
    """Significant digits, with an exponent only for the very small and the very large."""
    if math.isnan(value):
        return ""
    if value == 0 or math.isinf(value):
        return f"{value + 0.0:g}"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    if -4 < exponent < 7:
        return f"{value:.{max(digits - 1 - exponent, 0)}f}"
    return f"{value:.{digits - 1}e}"


def format_statistic(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e4 else format_number(value, 2)


def format_df(value: float) -> str:
    """Degrees of freedom, with one decimal where they have one and it matters."""
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}".removesuffix(".0")


def p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    return "<1e-16" if value < 1e-16 else f"{value:.1e}" if value < 0.001 else f"{value:.3f}"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def without_empty_columns(self) -> Table:
        is_kept = list(map(any, zip(*self.rows, strict=True)))
        header, *rows = (list(compress(row, is_kept)) for row in (self.header, *self.rows))
        return Table(self.title, header, rows)
