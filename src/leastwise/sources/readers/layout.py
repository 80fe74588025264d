"""Finding the header among a file's first lines, by the names that the formula uses."""

import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from leastwise.errors import Caveat, DataError, option, quoted
from leastwise.sources.headers import fold_name, matches
from leastwise.sources.options import Options
from leastwise.sources.records import Dialect

HEADER_LINES = 200  # how far down a header is looked for
STYLE_ROWS = 200  # looked at for the decimal mark and the like
_SEPARATORS = ["\t", ";", "|", ",", " "]  # those least likely to be part of a name come first
_COMMENT = "#"
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Guess:
    """A row that might be the header."""

    cells: Sequence[str]
    next_cells: Sequence[str]
    end: int  # lines up to its end
    dialect: Dialect | None = None


def best_header(candidates: Iterable[Guess], expected: Sequence[str]) -> Guess | None:
    """The first row with the most expected names, preferring one shaped like the row below it."""
    best, best_score = None, (-1, False, False, False)
    for candidate in candidates:
        cells = candidate.cells
        named = sum(map(bool, cells))
        is_wide = named > 1 and named + 1 >= sum(map(bool, candidate.next_cells)) / 2
        fits = is_wide and len(cells) + 1 >= len(without_trailing_blanks(candidate.next_cells))
        is_prose = candidate.dialect is not None and candidate.dialect.separator == " "
        is_plain = not cells[0].startswith(_COMMENT)
        score = (len(matches(cells, expected)), fits and not is_prose, is_plain, fits)
        if score > best_score:
            best, best_score = candidate, score
        if score == (len(set(expected)), True, True, True):
            break
    return best


def text_candidates(
    lines: Sequence[str], expected: Sequence[str], options: Options, suffix: str
) -> Iterable[Guess]:
    filled = [number for number, line in enumerate(lines) if line.strip(' \t\r,;|"')]
    for number in filled[:HEADER_LINES]:
        end = number + 1
        # A name may hold a line break.
        if re.search(r'(^|[,;|\t])"[^"]*$', lines[number]) and lines[number].count('"') % 2:
            closing = (n for n in range(end, len(lines)) if lines[n].count('"') % 2)
            end = next(closing, number) + 1
        line = "\n".join(lines[number:end])
        below = next((lines[n] for n in filled if n >= end), line)
        separator = options.separator or _separator(line, below, expected, suffix)
        dialect = Dialect(separator, _quote(options, separator, suffix))
        if any(cells := dialect.cells(line)):
            yield Guess(
                _without_comment_mark(cells, dialect, expected), dialect.cells(below), end, dialect
            )


def empty(origin: str, options: Options) -> DataError:
    below = " below the skipped lines" if options.skip else ""
    return DataError(f"{origin} is empty{below}.\nIt needs a header, and rows below it.")


def check_header(names: Sequence[str], expected: Sequence[str], origin: str) -> None:
    """Refuse a row of numbers that has none of the expected names."""
    numbers = sum(bool(_NUMBER.fullmatch(name)) for name in names)
    if expected and 2 * numbers >= sum(map(bool, names)) and not matches(names, expected):
        raise DataError(
            f"{origin} has no header, and so no column {quoted(expected[0])}: "
            f"it starts with {quoted(', '.join(names))}.\n"
            f"Add a line of column names or, if there is one further down, pass {option('skip')}."
        )


def unnamed_columns(
    names: Sequence[str], rows: Sequence[Sequence[str]], origin: str
) -> list[Caveat]:
    """Warnings of data under no name. In the first column that is row labels, and usual."""
    return [
        Caveat(
            "unnamed_column",
            f"column {place + 1} of {origin} has no name in the header, and was left out.",
        )
        for place, name in enumerate(names)
        if place and not name and any(any(row[place : place + 1]) for row in rows)
    ]


def have_row_names(lines: Sequence[str], dialect: Dialect, width: int) -> bool:
    """Whether each row starts with a name that the header leaves out, as R writes tables."""
    rows = map(dialect.cells, lines)
    longer = list(itertools.takewhile(lambda row: len(row) == width + 1 and row[-1], rows))
    if not lines or len(names := {row[0] for row in longer}) < len(lines):
        return False
    if lines[0].startswith('"'):
        return True
    if len(lines) <= 2 or any(_NUMBER.fullmatch(it) and not it.isdecimal() for it in names):
        return False  # a measurement: it may be the last column that has no name
    are_numbered = names == {str(number + 1) for number in range(len(lines))}
    return are_numbered or dialect.separator != "," or not _may_hold_a_comma(longer)


def _may_hold_a_comma(rows: Sequence[Sequence[str]]) -> bool:
    """Whether two neighbouring columns could be one text or one number, cut at its comma."""
    has_points = any("." in cell and _NUMBER.fullmatch(cell) for row in rows for cell in row)
    number = re.compile(r"-?\d{1,3},\d{3}(\.\d+)?" if has_points else r"-?\d+,\d+")

    def could_be_one(left: str, right: str) -> bool:
        is_text = not (_NUMBER.fullmatch(left) or _NUMBER.fullmatch(right))
        return is_text or bool(number.fullmatch(f"{left},{right}"))

    neighbours = itertools.pairwise(zip(*rows, strict=True))
    return any(all(map(could_be_one, *columns)) for columns in neighbours)


def without_trailing_blanks(cells: Sequence[str]) -> Sequence[str]:
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def _separator(line: str, below: str, expected: Sequence[str], suffix: str) -> str:
    # What is inside quotes or inside a known name separates nothing.
    line = re.sub(r'"[^"]*"|["\']', "x", line.strip(" ").casefold())
    for name in expected:
        if not name.isidentifier() and name.strip():
            line = line.replace(fold_name(name), "x")
    below = line if below.startswith('"') and below.count('"') % 2 else below  # it goes on
    usual = [mark for mark in _SEPARATORS if mark in line and mark in below.strip(" ")]
    if not usual:
        return "\t" if suffix in (".tsv", ".tab") else ","
    sniffer = csv.Sniffer()
    sniffer.preferred = usual
    return sniffer.sniff(line, "".join(usual)).delimiter


def _quote(options: Options, separator: str, suffix: str) -> str | None:
    if options.quote is ...:
        return None if separator == "\t" and suffix != ".csv" else '"'
    return options.quote


def _without_comment_mark(cells: list[str], dialect: Dialect, expected: Sequence[str]) -> list[str]:
    """A header without the mark that NumPy and many instruments put before it."""
    first = cells[0].removeprefix(_COMMENT).strip()
    if dialect.separator == " " and not first and len(cells) > 1:
        return cells[1:]
    is_name = matches([first], expected) and not matches(cells, [first])
    return [first, *cells[1:]] if is_name else cells
