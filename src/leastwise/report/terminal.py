"""Tables and paragraphs for a terminal 80 columns wide. A user's text is always made printable."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence

from leastwise.errors import Caveat, printable

WIDTH = 80
_GAP = "  "


class Text(str):
    """A string that a notebook or a prompt shows as it prints, and not as one quoted line."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def sections(*groups: list[str]) -> Text:
    return Text("\n\n".join("\n".join(lines) for lines in groups if lines))


def paragraphs(texts: Iterable[str]) -> list[str]:
    return [
        line
        for text in texts
        for line in textwrap.wrap(printable(text), WIDTH, break_on_hyphens=False)
    ]


def warning_lines(warnings: Iterable[Caveat]) -> list[str]:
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


def wrap_items(items: Iterable[str]) -> list[str]:
    """Several to a line, none of them broken."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + 3 + len(item) <= WIDTH:
            lines[-1] += "   " + item
        else:
            lines.append(item)
    return lines


def natural_width(rows: Sequence[Sequence[str]]) -> int:
    widths = _widths(rows)
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(columns_of, column)) for column in zip(*rows, strict=True)]


def columns_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
