"""What every kind of data looks like from above: a `Source` that opens into a `Table`."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise import tuning
from leastwise.running.stream import Stream

SPARSE_TYPE = pl.List(pl.Struct({"index": pl.Int32, "value": pl.Float64}))
_VERBATIM_MARK = "\x1f"


class Kind(enum.StrEnum):
    """What a column holds, and so the type that it has in a chunk. A missing cell is null."""

    NUMBER = "number"  # Float64, never NaN
    DATE = "date"  # Float64: days since 1970-01-01
    BOOLEAN = "boolean"  # Boolean
    TEXT = "text"  # String or Categorical; Enum where the column declares an order
    SPARSE = "sparse"  # SPARSE_TYPE: a row's entries, by their column numbers as written


class Want(enum.Enum):
    """What the caller needs a column to be."""

    ANY = enum.auto()  # whatever it holds; a mostly numeric column must be wholly so
    NUMBER = enum.auto()  # NUMBER, DATE or BOOLEAN; a cell of text is an error
    LABEL = enum.auto()  # a category: its own kind if every cell agrees, else TEXT
    TEXT = enum.auto()  # TEXT, even where cells look like numbers
    VERBATIM = enum.auto()  # String, to be copied to the output: nothing is parsed or missing


def verbatim(name: str) -> str:
    """A second key for a column, so that it can be wanted both as a predictor and as it stands."""
    return name + _VERBATIM_MARK


def column_name(key: str) -> str:
    return key.removesuffix(_VERBATIM_MARK)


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

    def locate(self, index: int) -> str:
        """`row 3,001 of sales.csv`, counting data rows from 1."""
        place = index if self.kept is None else int(self.kept[index])
        spans = [(0, self.origin, self.first_row), *self.later]
        start, origin, first_row = next(span for span in reversed(spans) if span[0] <= place)
        return f"row {first_row + place - start + 1:,} of {origin}"


@dataclass(frozen=True)
class Table:
    """The wanted columns of a source, under the names that they were asked for by."""

    kinds: Mapping[str, Kind]
    chunks: Stream[Chunk]
    warnings: list[str]  # what reading noticed; whole once a pass has ended
    is_file: bool = False

    def size(self, passes: int = 1) -> tuning.Size:
        rows = self.chunks.expected_rows
        uses = passes / (tuning.FILE_PATIENCE if self.is_file else 1)
        return tuning.Size(rows, tuning.is_large((rows or 0) * len(self.kinds), uses))


class Source(Protocol):
    """Data that can be read any number of times."""

    def header(self, expected: Sequence[str]) -> list[str]:
        """All column names. The `expected` ones tell where the header is, and come back in
        the caller's spelling."""

    def open(self, wanted: Mapping[str, Want], batch_rows: int | None) -> Table: ...
