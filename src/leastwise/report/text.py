"""Tables and paragraphs for a terminal 80 columns wide. A user's text is always made printable."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from leastwise.errors import counted, printable
from leastwise.report.wording import Summary, figure, p_value
from leastwise.results import Fit

WIDTH = 80
_GAP = "  "
_INTERVAL_COLUMNS = 2
_HEADINGS = {"p_value": "p", "conf_low": "low", "conf_high": "high", "df_denominator": "df 2"}


def summary(fit: Fit, with_warnings: bool = True, exponentiate: bool = False) -> str:
    parts = Summary.of(fit, exponentiate)
    header, rows = parts.header, parts.rows
    # Long names matter more than the interval, which follows from the columns before it.
    is_too_wide = len(header) > 2 + _INTERVAL_COLUMNS and _natural_width([header, *rows]) > WIDTH
    if is_too_wide and not exponentiate:
        header, *rows = (row[:-_INTERVAL_COLUMNS] for row in (header, *rows))
    candidates = []
    if fit.selection is not None and fit.learning is None:
        from leastwise.report.ranking import path_table

        candidates = path_table(fit.selection)
    return sections(
        paragraphs([parts.title, *parts.lead]),
        table(header, rows),
        _flowed(parts.figures) + paragraphs(parts.notes),
        candidates,
        warning_lines(fit.warnings if with_warnings else ()),
    )


def scores(found: dict[str, Any]) -> str:
    gaps = f"; {found['n_dropped']:,} more could not be scored" if found["n_dropped"] else ""
    names = [name for name in found if name not in ("classes", "confusion", "n_obs", "n_dropped")]
    rows = [[name, "" if found[name] is None else figure(found[name], 6)] for name in names]
    confusion = []
    if "confusion" in found:
        labels = [str(label) for label in found["classes"]]
        counts = zip(labels, found["confusion"], strict=True)
        body = [[label, *(f"{count:,}" for count in row)] for label, row in counts]
        confusion = table(["true \\ predicted", *labels], body)
    lead = f"Scored on {counted(found['n_obs'], 'row')}{gaps}."
    return sections([lead], table(["score", "value"], rows), confusion)


def frame(found: pl.DataFrame) -> list[str]:
    """A frame of results whose first column has their names. Empty columns are left out."""

    def cell(column: str, value: Any) -> str:
        if not isinstance(value, float):
            return "" if value is None else str(value)
        return p_value(value) if column.startswith("p_") else figure(value)

    names = [one.name for one in found if one.null_count() < found.height]
    rows = [list(map(cell, names, row)) for row in found[names].rows()]
    return table([_HEADINGS.get(name, name).replace("_", " ") for name in names], rows)


def sections(*groups: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in groups if lines)


def paragraphs(texts: Iterable[str]) -> list[str]:
    return [
        line
        for text in texts
        for line in textwrap.wrap(printable(text), WIDTH, break_on_hyphens=False)
    ]


def warning_lines(warnings: Iterable[str]) -> list[str]:
    return paragraphs(line for one in warnings for line in f"Warning: {one}".split("\n"))


def table(header: Sequence[str], rows: Sequence[Sequence[str]], width: int = WIDTH) -> list[str]:
    """Names on the left and figures on the right. A name that is too long gets its own lines."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = _widths(cells)
    room = width - sum(widths[1:]) - len(_GAP) * (len(widths) - 1)
    if room >= columns_of(cells[0][0]):
        widths[0] = min(widths[0], room)
    lines = []
    for name, *figures in cells:
        if columns_of(name) > widths[0]:
            lines += textwrap.wrap(name, WIDTH, break_on_hyphens=False)
            name = ""
        padded = [
            " " * (w - columns_of(text)) + text for text, w in zip(figures, widths[1:], strict=True)
        ]
        lines.append(_GAP.join([name + " " * (widths[0] - columns_of(name)), *padded]).rstrip())
    lines.insert(1, "-" * columns_of(lines[0]))
    return lines


def _flowed(items: Iterable[str]) -> list[str]:
    """Several to a line, none of them broken."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + 3 + len(item) <= WIDTH:
            lines[-1] += "   " + item
        else:
            lines.append(item)
    return lines


def _natural_width(rows: Sequence[Sequence[str]]) -> int:
    widths = _widths(rows)
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(columns_of, column)) for column in zip(*rows, strict=True)]


def columns_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
