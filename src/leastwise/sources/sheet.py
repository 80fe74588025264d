"""What a format has to provide: a `Sheet` of named columns, read in blocks as they are stored."""

import abc
import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import polars as pl

from leastwise.errors import Caveat
from leastwise.sources.cells.spelling import Spelling
from leastwise.sources.options import Options
from leastwise.sources.records import lines
from leastwise.sources.series import as_series
from leastwise.sources.storage.files import File

T = TypeVar("T")

SAMPLE_ROWS = 1_000
_BLOCK_ROWS = 2**17
_BLOCK_CELLS = 2**22
_FEWEST_ROWS = 2**10


class Cells(NamedTuple):
    """Some rows of the columns that were asked for, by their places in the sheet."""

    columns: dict[int, pl.Series]
    height: int
    last_row: Sequence[str] = ()  # all its cells, in formats where they are at hand

    @classmethod
    def of(cls, places: Sequence[int], frame: pl.DataFrame) -> "Cells":
        return cls(dict(zip(places, map(as_series, frame), strict=False)), frame.height)

    def cut(self, rows: int = 0) -> Iterator["Cells"]:
        """In blocks of that many rows, or else of the usual number. There is always one."""
        rows = rows or block_rows(len(self.columns))
        for start in range(0, self.height or 1, rows):
            columns = {place: column.slice(start, rows) for place, column in self.columns.items()}
            yield Cells(columns, min(rows, self.height - start))


class Sheet(abc.ABC):
    """One file or frame, or a run of its rows, with its header found."""

    names: Sequence[str]
    origin = "the data"
    spelling = Spelling(Options(), is_typed=True, is_file=False)
    row_labels: Collection[str] = ()  # columns that `.` leaves out
    # By column, the label of each code. With no labels, the codes themselves are the levels.
    labels: Mapping[str, Mapping[str, str]] = {}
    rows: int | None = None  # an estimate
    first_row = 0
    warnings: Sequence[Caveat] = ()
    can_be_sent = True  # whether another process can read it
    last_row_name: str | None = None  # in a pandas index
    # Where it is a run of another sheet's rows: whether it is one of several, whether it is the
    # last and, if it is, that sheet.
    has_other_runs = False
    has_last_row = True
    whole: "Sheet | None" = None

    @abc.abstractmethod
    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        """At least one block. Text at the `numeric` places may be parsed, if that is faster."""

    def sample(self, places: Sequence[int]) -> Cells:
        """Some first rows."""
        for block in self.blocks(places):
            if block.height:
                break
        return next(block.cut(SAMPLE_ROWS))

    def preview(self) -> Cells:
        """Some first rows of every column, before any are chosen."""
        return self.sample(range(len(self.names)))

    def is_unordered(self, place: int) -> bool:
        """Whether the column is a category that says its levels have no order."""
        return False

    def split(self, places: Sequence[int]) -> Sequence["Sheet"]:
        """Runs of rows that can be read apart. They need keep only the columns at `places`."""
        return [self]

    def shares(self) -> Sequence["Sheet"]:
        """Likewise, where finding the runs is worth its cost only for a cluster."""
        return [self]

    def find_all_names(self) -> None:  # noqa: B027
        """Where a column may first appear in any row, look through them all."""

    def allow_absent(self, names: Sequence[str]) -> None:  # noqa: B027
        """Where a row may leave out a column, take one that all leave out for gaps."""

    def narrow(self, places: Sequence[int]) -> None:  # noqa: B027
        """No other column will be asked for."""

    def close(self) -> None:  # noqa: B027
        """The work has failed, and no more rows will be asked for."""

    def copy_with(self, **changes: object) -> Self:
        vars(twin := copy.copy(self)).update(changes)
        return twin


class FileSheet(Sheet):
    def __init__(self, file: File, options: Options) -> None:
        self._file, self.origin, self.can_be_sent = file, file.origin, file.can_be_sent
        self.spelling = Spelling(options, is_typed=True)

    def _numbered_lines(self, size: int) -> Iterator[tuple[int, bytes]]:
        """Runs of whole lines of about `size` bytes, each with the number of lines above it."""
        line = self.spelling.options.skip
        for text in lines(self._file.text(self.spelling.options.encoding, size), self.origin, line):
            yield line, text
            line += text.count(b"\n")


# Opens a sheet, given the names that its header is expected to have.
Opener = Callable[[Sequence[str]], Sheet]


def runs_of(sheet: Sheet, runs: Sequence[Sheet]) -> Sequence[Sheet]:
    """The runs that the sheet was split into, each knowing whether it is the last."""
    if len(runs) == 1:
        return runs if runs[0] is sheet else [runs[0].copy_with(whole=sheet)]
    earlier = [run.copy_with(has_other_runs=True, has_last_row=False) for run in runs[:-1]]
    return [*earlier, runs[-1].copy_with(has_other_runs=True, whole=sheet)]


def block_rows(width: int) -> int:
    return max(min(_BLOCK_ROWS, _BLOCK_CELLS // max(width, 1)), _FEWEST_ROWS)


def part_rows(width: int) -> int:
    return 8 * block_rows(width)


def at_least(
    rows: int, pieces: Iterable[T], length: Callable[[Any], int] = len
) -> Iterator[list[T]]:
    """Runs of pieces with that many rows, and then the rest. There is always one."""
    run, height, is_first = [], 0, True
    for piece in pieces:
        run.append(piece)
        if (height := height + length(piece)) >= rows:
            yield run
            run, height, is_first = [], 0, False
    if run or is_first:
        yield run
