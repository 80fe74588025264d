"""The passes that every fit makes over its rows, whether they come from a table or from arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, DataError, counted, option, quoted
from leastwise.formula import Design
from leastwise.formula.level_warnings import level_warnings
from leastwise.matrix import Batch
from leastwise.running.stream import Stream, merge
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census, Extent

# The rows of an endless stream from which levels and transforms are learned.
STREAM_HEAD_ROWS = 50_000
_GAPS_CURE = (
    "Leave such columns out of the formula or fill them; "
    f"if NA is a real level, pass {option('keep_na', True)}."
)

Piece = TypeVar("Piece")  # a chunk of a table, or a batch of a caller's arrays
Seen = TypeVar("Seen")  # the levels of some pieces, which merge


@dataclass(frozen=True, eq=False)
class Given:
    """Rows as a user hands them over. Only arrays have their response and roles apart."""

    data: Any
    y: Any = None
    roles: Mapping[str, Any] = field(default_factory=dict)  # by the name of the argument

    @classmethod
    def of(cls, data: Any, y: Any = None, **roles: Any) -> Given:
        return cls(data, y, {name: one for name, one in roles.items() if one is not None})


class Coder(Protocol[Piece, Seen]):
    """Turns pieces of data into batches. It is small, and travels to wherever they are read."""

    @property
    def design(self) -> Design: ...

    def admit(self, piece: Piece, measured: bool = True) -> tuple[Piece, Census]:
        """The rows that can be fitted, and a count of all; if `measured`, with their extent."""

    def levels_in(self, piece: Piece) -> Seen: ...

    def with_levels(self, levels: Seen) -> Self: ...

    def batch(self, piece: Piece, precise: bool = False) -> Batch: ...

    def saturated_batch(
        self, piece: Piece, precise: bool, most_columns: int | None
    ) -> tuple[Batch | None, Sequence[Hashable], Seen]:
        """A batch with a column for every level, unless too many; their keys; those levels."""

    def inputs(self, piece: Piece, rows: Ints) -> pl.DataFrame:
        """Of some rows, as they were read."""

    def number(self, piece: Piece, index: int) -> Floats:
        """One of the design's numeric inputs."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A piece of the data as it was `read`, of whose rows the `used` ones are in `batch`."""

    coder: Coder[Any, Any]
    read: Any
    used: Any
    batch: Batch  # its y is 0 where no response was asked for
    census: Census

    @classmethod
    def of(cls, coder: Coder[Piece, Seen], piece: Piece) -> Rows:
        rows, census = coder.admit(piece)
        return cls(coder, piece, rows, coder.batch(rows), census)

    @property
    def extent(self) -> Extent:
        assert self.census.extent is not None
        return self.census.extent

    @property
    def usable(self) -> Mask:
        if len(self.batch) == len(self.read):
            return np.ones(len(self.batch), dtype=np.bool_)
        return np.isin(self.read.positions, self.batch.positions)

    def with_gaps(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A result for each used row, in its place among all; null for the others."""
        if frame.height == len(self.read):
            return frame
        places = np.where(usable := self.usable, np.cumsum(usable) - 1, frame.height)
        return pl.concat([frame, frame.clear(1)])[places]

    def inputs(self, rows: Ints) -> pl.DataFrame:
        return self.coder.inputs(self.used, rows)

    def number(self, index: int) -> Floats:
        return self.coder.number(self.used, index)


class KeptBatches(NamedTuple):
    """What a coder has made of some pieces."""

    pieces: Stream[Any]
    coder: Coder[Any, Any]
    batches: Stream[Batch]


@dataclass(frozen=True)
class Dataset:
    pieces: Stream[Any]
    coder: Coder[Any, Any]
    is_in_memory: bool  # so that batches are views, and keeping them would gain nothing
    reading_warnings: list[Caveat] = field(default_factory=list)
    known_census: Census | None = None
    single_pass: _SinglePass | None = None
    earlier: tuple[Census, Any] | None = None  # the census and levels of rows fitted before
    kept: KeptBatches | None = None

    @property
    def design(self) -> Design:
        return self.coder.design

    @property
    def census(self) -> Census:
        assert self.known_census is not None, "no pass has been made yet"
        return (self.single_pass and self.single_pass.census) or self.known_census

    @property
    def is_stream(self) -> bool:
        """Whether the rows arrive once, and can be read again only from a copy."""
        return not self.pieces.can_be_sent

    @property
    def warnings(self) -> list[Caveat]:
        census, found = self.census, [*self.reading_warnings, *level_warnings(self.design)]
        if census.dropped > census.rows:
            total = census.dropped + census.rows + census.weightless
            what = f"dropped {census.dropped:,} of {total:,} rows. {_gaps(census)}"
            found.append(Caveat("most_rows_dropped", what, _GAPS_CURE))
        return found

    def find_levels(self) -> Dataset:
        """With the rows counted and the levels fixed: a pass, unless one has been made."""
        if self.known_census is not None:
            return self
        return self.with_census(*self.pieces.sum(partial(_survey, self.coder)))

    def count_rows(self) -> Dataset:
        """With the rows counted and the levels left as they are."""
        return replace(self, known_census=self.pieces.sum(partial(_count, self.coder)))

    def summarise(self, depth: int = 0, most_columns: int | None = None) -> tuple[Dataset, Any]:
        """Survey and sum in one pass. The sums have a column for every level, baselines too.

        They are None if the levels make more than `most_columns`.
        """
        summarise = partial(_summarise, self.coder, depth, most_columns)
        census, levels, sums = self.pieces.sum(summarise)
        return self.with_census(census, levels), sums.products

    def for_single_pass(self, max_rows: int) -> Dataset:
        """For a stream that may never end: levels come from its head, and no rows are kept."""
        head = self.pieces.head(min(max_rows, STREAM_HEAD_ROWS))
        surveyed = replace(self, pieces=head).find_levels()
        single_pass = _SinglePass(self.pieces, surveyed.coder, max_rows)
        return replace(surveyed, pieces=self.pieces, single_pass=single_pass)

    def with_design(self, design: Design) -> Dataset:
        coder: Any = self.coder
        return replace(self, coder=replace(coder, design=design))

    def batches(self, precise: bool = False) -> Stream[Batch]:
        pieces = self.pieces
        if self.census.dropped or self.census.weightless or not self.is_in_memory:
            pieces = pieces.map(partial(admit_rows, self.coder))
        return pieces.map(partial(self.coder.batch, precise=precise))

    def rows(self) -> Stream[Rows]:
        return self.pieces.map(partial(Rows.of, self.coder))

    def kept_batches(self) -> Stream[Batch]:
        """For many passes: only the first one reads and parses."""
        if self.single_pass is not None:
            return Stream([self.single_pass], self.single_pass.max_rows)
        if self.kept and self.kept.pieces is self.pieces and self.kept.coder is self.coder:
            return self.kept.batches
        return self.batches() if self.is_in_memory else self.batches().cached()

    def with_census(self, census: Census, levels: Any) -> Dataset:
        census, levels = merge(self.earlier, (census, levels))
        require_rows(census)
        return replace(self, coder=self.coder.with_levels(levels), known_census=census)


@dataclass
class _SinglePass:
    """The first `max_rows` usable rows of a stream, counted as they go by."""

    pieces: Stream[Any]
    coder: Coder[Any, Any]
    max_rows: int
    census: Census | None = None

    def read(self, position: int) -> Iterator[Batch]:
        rows, self.census = 0, None
        for piece in self.pieces:
            piece, census = admit_with_census(self.coder, piece)
            batch = self.coder.batch(piece)[: self.max_rows - rows]
            rows += len(batch)
            self.census = merge(self.census, replace(census, rows=batch.count))
            yield batch
            if rows == self.max_rows:
                return


@dataclass(frozen=True)
class CappedSums:
    products: CrossProducts | None
    most_columns: int | None

    def __add__(self, other: CappedSums) -> CappedSums:
        ours, theirs, most = self.products, other.products, self.most_columns
        if not (ours and theirs) or (most and len({*ours.keys, *theirs.keys}) > most):
            return replace(self, products=None)
        return replace(self, products=ours + theirs)


def admit_rows(coder: Coder[Piece, Seen], piece: Piece) -> Piece:
    return coder.admit(piece, measured=False)[0]


def admit_with_census(coder: Coder[Piece, Seen], piece: Piece) -> tuple[Piece, Census]:
    """With all that a model remembers of its inputs, which is more than a prediction needs."""
    piece, census = coder.admit(piece)
    extent = census.extent and census.extent.with_fractions(partial(coder.number, piece))
    return piece, replace(census, extent=extent)


def check_role(role: str, values: Floats, name: str, locate: Callable[[int], str]) -> None:
    """Refuse weights, or frequencies, that cannot be."""
    is_bad = (values < 0) | np.isinf(values)
    noun, rule, advice = role, "finite and not negative", ""
    if role == "frequency":
        is_bad = is_bad | (values != np.floor(values))
        noun, rule = "frequencies", "whole numbers, 0 or more"
        advice = f" A weight that is no count goes in {option('weights')}."
    if is_bad.any():
        row = int(is_bad.argmax())
        raise DataError(
            f"the {noun} in {name} must be {rule}, but {locate(row)} has {values[row]:g}.\n"
            f"Correct the cell, or set it to 0 to leave the row out.{advice}"
        )


def require_rows(census: Census) -> None:
    if census.rows:
        return
    if census.dropped:
        raise DataError(
            f"no rows are left: every one has a missing cell. {_gaps(census)}\n{_GAPS_CURE}"
        )
    if census.weightless:
        raise DataError("no rows are left: every weight is 0.\nGive some row a positive weight.")
    if census.excluded:
        raise DataError(
            f"no rows are left: the condition holds in none of {census.excluded:,}.\n"
            f"Check {option('where')}; text in it must match the cells, letter case too."
        )
    raise DataError("the data has no rows.\nCheck that it is the file or table that you meant.")


def _count(coder: Coder[Piece, Seen], piece: Piece) -> Census:
    return admit_with_census(coder, piece)[1]


def _survey(coder: Coder[Piece, Seen], piece: Piece) -> tuple[Census, Seen]:
    piece, census = admit_with_census(coder, piece)
    return census, coder.levels_in(piece)


def _summarise(
    coder: Coder[Any, Seen], depth: int, most_columns: int | None, piece: object
) -> tuple[Census, Seen, CappedSums]:
    # In a caller's array, a look for gaps would cost a pass.
    if (
        isinstance(piece, Batch)
        and not (depth or coder.design.class_weights)
        and piece.roles.frequency is None
    ):
        found = CrossProducts.of_unchecked(as_least_squares(coder, piece), coder.design.keys)
        if found is not None:
            census = Census(len(piece), extent=found[1])
            return census, coder.levels_in(piece), CappedSums(found[0], most_columns)
    piece, census = admit_with_census(coder, piece)
    batch, keys, levels = coder.saturated_batch(piece, depth > 0, most_columns)
    products = (
        None if batch is None else CrossProducts.of(as_least_squares(coder, batch), depth, keys)
    )
    return census, levels, CappedSums(products, most_columns)


def as_least_squares(coder: Coder[Piece, Seen], batch: Batch) -> Batch:
    """The response as least squares sees it: two classes are −1 and +1, less any offset."""
    y = coder.design.response.targets(batch.y)
    return replace(batch, y=y if batch.roles.offset is None else y - batch.roles.offset)


def _gaps(census: Census) -> str:
    worst = census.gaps.most_common(5)
    worst = [(name, count) for name, count in worst if count * 20 >= worst[0][1]]
    counts = ", ".join(f"{quoted(name)} in {counted(count, 'row')}" for name, count in worst)
    return f"Cells are missing from {counts}."
