"""What every kind of data looks like from above: a `Source` that opens into a `Table`."""

import enum
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.errors import Caveat
from leastwise.running.stream import Stream
from leastwise.sources.time_steps import TimeStep

SPARSE_TYPE = pl.List(pl.Struct({"index": pl.Int32, "value": pl.Float64}))
_VIEW_MARK = "\x1f"


class Kind(enum.StrEnum):
    """What a column holds, and so the type that it has in a chunk. A missing cell is null."""

    NUMBER = "number"  # Float64, never NaN
    DATE = "date"  # Float64: days since 1970-01-01
    BOOLEAN = "boolean"  # Boolean
    TEXT = "text"  # String or Categorical; Enum where the column declares an order
    SPARSE = "sparse"  # SPARSE_TYPE: a row's entries, by their column numbers as written


@dataclass(frozen=True)
class ColumnType:
    """What a column's cells mean. A fit settles it, and the model reads all later rows by it."""

    kind: Kind
    # "duration" for numbers that count days, "clock" for times of day, and "instant" for text
    # that spells times too close together for float64.
    unit: str | None = None
    # A named zone, to which every time is converted. Or an offset such as "+01:00": each time then
    # keeps its own, and this one is for those that have none. None for times with no zone.
    zone: str | None = None
    has_one_offset: bool = False  # every fitted time is known to have had that of `zone`
    has_decimal_comma: bool = False  # so a later file that shows no mark of its own has one too
    currency: str | None = None  # the sign that its amounts were written with
    merges_labels: bool = False  # it is a category too, whose levels float64 may run together
    day_first: bool | None = None
    date_format: str | None = None
    bits: int | None = 64  # of its floats; None where an older model file does not tell
    labels: dict[str, str] = field(default_factory=dict)  # by code
    is_coded: bool = False  # a category that arithmetic may take as its codes
    labels_are_values: bool = False  # a file's labels are numbers, and stand for its codes
    order: tuple[str, ...] = ()  # of the levels, where one is declared
    is_alphabetical: bool = False  # that order is only what an unordered category was sorted into
    respelled: dict[str, str] = field(default_factory=dict)  # `3.0`, where `3` occurs too
    time_step: TimeStep | None = None  # of a column that is the time of a lag

    @property
    def is_calendar(self) -> bool:
        return self.kind is Kind.DATE and self.unit is None

    @property
    def is_single(self) -> bool:
        return self.bits == 32

    @property
    def codes(self) -> dict[str, str]:
        """By label."""
        return {label: code for code, label in self.labels.items()}


class Want(enum.Enum):
    """What the caller needs a column to be."""

    ANY = enum.auto()  # whatever it holds; a mostly numeric column must be wholly so
    NUMBER = enum.auto()  # NUMBER, DATE or BOOLEAN; a cell of text is an error
    CODES = enum.auto()  # as NUMBER, but a labelled or declared category stays one
    LABEL = enum.auto()  # a category: its own kind if every cell agrees, else TEXT
    HASHED = enum.auto()  # in later rows: of the fitted type or, cell by cell, else text
    TEXT = enum.auto()  # TEXT, even where cells look like numbers
    # The rest are further views of a column, under the keys that `view` gives.
    VERBATIM = enum.auto()  # String, to be copied to the output: nothing is parsed or missing
    OFFSET = enum.auto()  # Int32: seconds east of UTC. Left out unless times keep their own
    EXACT = enum.auto()  # Int128: a whole number, or nanoseconds since 1970; else null


def view(name: str, want: Want) -> str:
    """A further key for a column, so that it can be wanted in more than one way."""
    return name + _VIEW_MARK + want.name


def verbatim(name: str) -> str:
    return view(name, Want.VERBATIM)


def column_name(key: str) -> str:
    return key.partition(_VIEW_MARK)[0]


@dataclass(frozen=True)
class Chunk:
    """Some consecutive rows of a table, less any that were filtered out."""

    frame: pl.DataFrame
    origin: str  # as messages name it: "sales.csv", "the data"
    first_row: int  # rows of the origin before this chunk
    position: int  # rows of the whole table before this chunk
    kept: NDArray[np.int64] | None = None  # after `filter`: the rows' places in the chunk as read
    # Where it goes on with other files: the place, the origin and the first row of each.
    later: tuple[tuple[int, str, int], ...] = ()

    def __len__(self) -> int:
        return self.frame.height

    @property
    def nbytes(self) -> int:
        return int(self.frame.estimated_size())

    @property
    def positions(self) -> NDArray[np.int64]:
        """Each row's place in the whole table, from 0."""
        return self.position + (np.arange(len(self)) if self.kept is None else self.kept)

    def filter(self, keep: NDArray[np.bool_]) -> Self:
        if keep.all():
            return self
        kept = np.flatnonzero(keep) if self.kept is None else self.kept[keep]
        return replace(self, frame=self.frame.filter(keep), kept=kept)

    def only(self, names: Collection[str]) -> Self:
        """These columns, with their views."""
        keys = [key for key in self.frame.columns if column_name(key) in names]
        return replace(self, frame=self.frame[keys])

    def with_column(self, cells: pl.Series) -> Self:
        """In place of the column of that name, and of its views."""
        views = [key for key in self.frame.columns if column_name(key) == cells.name != key]
        frame = self.frame.drop(views) if views else self.frame
        return replace(self, frame=frame.with_columns(cells))

    def locate(self, index: int) -> str:
        """`row 3,001 of sales.csv`, counting data rows from 1."""
        place = index if self.kept is None else int(self.kept[index])
        spans = [(0, self.origin, self.first_row), *self.later]
        start, origin, first_row = next(span for span in reversed(spans) if span[0] <= place)
        return f"row {first_row + place - start + 1:,} of {origin}"


@dataclass(frozen=True)
class Table:
    """The wanted columns of a source, under the names that they were asked for by."""

    types: Mapping[str, ColumnType]
    chunks: Stream[Chunk]
    warnings: list[Caveat]  # what reading noticed; whole once a pass has ended


class Source(Protocol):
    """Data that can be read any number of times."""

    rereadable: bool  # whether a stream is kept whole, and not only its first rows

    def header(self, expected: Sequence[str], in_full: bool = False) -> list[str]:
        """The column names. The `expected` ones tell where the header is, and come back in
        the caller's spelling. Where only a look at every row finds them all, that needs `in_full`.
        """

    def date_columns(self, expected: Sequence[str]) -> list[str]:
        """Those whose first cells are dates."""

    def open(self, wanted: Mapping[str, Want], batch_rows: int | None) -> Table: ...
