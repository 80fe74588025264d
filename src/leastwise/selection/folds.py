"""Which rows are held out together. A row's fold never depends on how the data is read."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import counted, quoted
from leastwise.formula.language.syntax import Name
from leastwise.formula.values.calculator import Calculator
from leastwise.formula.values.labels import cell_level, keys_of
from leastwise.matrix.keys import combine_keys, distinct, random_keys
from leastwise.sources import Chunk, ColumnType, Kind
from leastwise.sources.cells import dates
from leastwise.transforms.categories import Level

_FOLD = "\x1ffold"  # a name that no column has


class Folds(ABC):
    is_forward = False  # whether a fold is predicted from the earlier ones alone

    @abstractmethod
    def of(self, chunk: Chunk) -> Ints:
        """The fold of each row."""

    @abstractmethod
    def description(self, count: int) -> str:
        """How the test error was found, given the number of folds that have rows."""

    def name(self, fold: int) -> str:
        return f"fold {fold + 1:,}"

    def is_tested(self, fold: int) -> bool:
        return True

    def trains(self, folds: Ints, fold: int) -> Mask:
        """Which of `folds` are fitted in order to predict `fold`."""
        return np.asarray(folds < fold if self.is_forward else folds != fold)

    def sort_by_fold(self, chunk: Chunk) -> tuple[Ints, dict[int, slice]]:
        """An order that brings each fold's rows together, and where each fold then lies."""
        folds = self.of(chunk)
        # NumPy sorts short integers by radix, several times faster.
        order = np.argsort(folds.astype(np.min_scalar_type(folds.max(initial=0))), kind="stable")
        folds = folds[order]
        starts = np.flatnonzero(np.diff(folds, prepend=-1)).tolist()
        runs = itertools.pairwise([*starts, len(folds)])
        return order, {int(folds[start]): slice(start, end) for start, end in runs}


class Random(Folds):
    """Dealt by position, unless `split` has given the rows their folds already."""

    @abstractmethod
    def deal(self, positions: Ints) -> Ints: ...

    @abstractmethod
    def shares(self, counts: Floats, positions: Ints) -> Floats:
        """Rows × folds: how many of the rows that each stands for go to each fold."""

    def of(self, chunk: Chunk) -> Ints:
        if _FOLD in chunk.frame.columns:
            return chunk.frame[_FOLD].to_numpy()
        return self.deal(chunk.positions)

    def split(self, frequency: str, into: str, chunk: Chunk) -> Chunk:
        """A row for each fold that gets any. One whose frequency is unusable is left whole."""
        counts = chunk.frame[frequency].to_numpy().astype(np.float64)
        is_usable = np.isfinite(counts) & (counts > 0) & (counts == np.floor(counts))
        shares = self.shares(np.where(is_usable, counts, 1.0), chunk.positions)
        rows, folds = np.nonzero(shares)
        own = pl.Series(into, np.where(is_usable[rows], shares[rows, folds], counts[rows]))
        frame = chunk.frame[rows].with_columns(own.fill_nan(None), pl.Series(_FOLD, folds))
        return replace(chunk, frame=frame, kept=chunk.positions[rows] - chunk.position)


@dataclass(frozen=True)
class Shuffled(Random):
    """Each run of `count` consecutive rows is dealt one to a fold, in a random order."""

    count: int
    seed: int

    def shares(self, counts: Floats, positions: Ints) -> Floats:
        turns = (
            np.arange(self.count) + random_keys(positions, self.seed)[:, None] % self.count
        ) % self.count
        return np.asarray((counts[:, None] + turns) // self.count)

    def deal(self, positions: Ints) -> Ints:
        if not len(positions):
            return positions
        start = positions.min() // self.count * self.count
        end = (positions.max() // self.count + 1) * self.count
        lots = random_keys(np.arange(start, end), self.seed).reshape(-1, self.count)
        folds: Ints = lots.argsort(axis=1).ravel()[positions - start]
        return folds

    def description(self, count: int) -> str:
        return f"{count:,}-fold cross-validation"


@dataclass(frozen=True)
class Holdout(Random):
    """Fold 1 is held out. The smaller fold takes one random row of every 1 / its share."""

    share: float
    seed: int

    def shares(self, counts: Floats, positions: Ints) -> Floats:
        held = np.floor(counts * self.share + random_keys(positions, self.seed) * 2.0**-63)
        return np.column_stack([counts - held, held])

    def deal(self, positions: Ints) -> Ints:
        smaller = Fraction(max(min(self.share, 1 - self.share), 1e-6)).limit_denominator(10**6)
        some, every = smaller.as_integer_ratio()
        run = positions * some // every
        start, end = -(-run * every // some), -(-(run + 1) * every // some)
        is_drawn = positions == start + random_keys(run, self.seed) % (end - start)
        folds: Ints = (is_drawn == (self.share <= 0.5)).astype(np.intp)
        return folds

    def description(self, count: int) -> str:
        return f"holding out {100 * self.share:.4g}% of the rows"

    def name(self, fold: int) -> str:
        return "the held-out rows"

    def is_tested(self, fold: int) -> bool:
        return fold == 1


class Undivided(Folds):
    """For a choice that needs no test error."""

    def of(self, chunk: Chunk) -> Ints:
        return np.zeros(len(chunk), dtype=np.intp)

    def description(self, count: int) -> str:
        return "testing on no rows"

    def is_tested(self, fold: int) -> bool:
        return False


class EachRow(Folds):
    def of(self, chunk: Chunk) -> Ints:
        return chunk.positions

    def description(self, count: int) -> str:
        return "leave-one-out cross-validation"

    def name(self, fold: int) -> str:
        return f"row {fold + 1:,}"


@dataclass(frozen=True)
class Groups(Folds):
    """Rows with the same value in a column stay together."""

    column: str
    places: dict[Level, int]  # the fold of each value

    @classmethod
    def deal(cls, column: str, values: list[Level], count: int, seed: int) -> Groups:
        order = np.arange(len(values))
        if count < len(values):
            order = random_keys(order, seed).argsort() % count
        return cls(column, dict(zip(values, order.tolist(), strict=True)))

    def of(self, chunk: Chunk) -> Ints:
        values, codes = values_in(chunk, self.column)
        return np.array([self.places[value] for value in values], dtype=np.intp)[codes]

    def description(self, count: int) -> str:
        return f"cross-validation over {counted(count, 'fold')} from {quoted(self.column)}"

    def name(self, fold: int) -> str:
        values = [value for value, place in self.places.items() if place == fold]
        if len(values) > 1:
            return super().name(fold)
        return f"the rows where {quoted(self.column)} is {quoted(values[0])}"


@dataclass(frozen=True, kw_only=True)
class ByKey(Folds):
    """Rows with the same key stay together, in a fold that the key and the seed decide."""

    count: int
    seed: int

    @abstractmethod
    def keys(self, chunk: Chunk) -> Ints: ...

    def of(self, chunk: Chunk) -> Ints:
        return random_keys(self.keys(chunk), self.seed) % self.count


@dataclass(frozen=True)
class HashedGroups(ByKey):
    """Like `Groups`, for values too many to list."""

    column: str

    def keys(self, chunk: Chunk) -> Ints:
        return keys_of([chunk.frame.get_column(self.column)])

    def description(self, count: int) -> str:
        return Groups(self.column, {}).description(count)


@dataclass(frozen=True)
class Copies(ByKey):
    """Rows that are equal in all these columns stay together."""

    columns: tuple[str, ...]

    def keys(self, chunk: Chunk) -> Ints:
        return combine_keys([cell_hashes(chunk.frame.get_column(name)) for name in self.columns])

    def description(self, count: int) -> str:
        return f"{count:,}-fold cross-validation, with the copies of a row in one fold"


@dataclass(frozen=True)
class Forward(Folds):
    """Runs of times. Each but the first is predicted from all before it."""

    column: str
    type: ColumnType
    starts: tuple[float, ...]  # of each run but the first
    is_forward = True

    def of(self, chunk: Chunk) -> Ints:
        times = times_in(chunk, self.column, self.type)
        return np.where(np.isnan(times), 0, np.searchsorted(self.starts, times, side="right"))

    def description(self, count: int) -> str:
        if count == 1:
            return f"holding out the last rows by {quoted(self.column)}"
        return f"{count:,} forward folds over {quoted(self.column)}"

    def name(self, fold: int) -> str:
        return f"the rows from run {fold + 1:,} of {quoted(self.column)} on"

    def is_tested(self, fold: int) -> bool:
        return fold > 0


@dataclass(frozen=True)
class ForwardGroups(Folds):
    """Each run is cut in two by the values of a column, and each half is predicted from the other
    half of the earlier runs: later rows, of values never seen."""

    runs: Folds
    halves: HashedGroups

    def of(self, chunk: Chunk) -> Ints:
        return 2 * self.runs.of(chunk) + self.halves.of(chunk)

    def description(self, count: int) -> str:
        return self.runs.description(count // 2)

    def is_tested(self, fold: int) -> bool:
        return self.runs.is_tested(fold // 2)

    def trains(self, folds: Ints, fold: int) -> Mask:
        return np.asarray(self.runs.trains(folds // 2, fold // 2) & (folds % 2 != fold % 2))


def cell_hashes(column: pl.Series) -> Ints:
    """Equal for equal cells, in any chunk."""
    hashes = column.hash().to_numpy() if column.dtype.is_nested() else keys_of([column])
    return np.asarray(hashes).view(np.int64)


def times_in(chunk: Chunk, column: str, type: ColumnType) -> Floats:
    """NaN for a gap, and never −0."""
    if type.is_coded:  # such as labelled waves, which are a term and the time
        return Calculator(chunk, {column: type}).floats(Name(0, column)) + 0.0
    cells = chunk.frame.get_column(column)
    if type.kind is Kind.TEXT:  # a category of months or days
        cells = dates.dates(cells.cast(pl.String), None, "%Y-%m")
    return np.asarray(cells.cast(pl.Float64).to_numpy() + 0.0)


def values_in(chunk: Chunk, column: str) -> tuple[list[Level], Ints]:
    """The distinct values of a fold column, and each row's place among them."""
    cells = chunk.frame.get_column(column)
    values, codes = distinct(cells.cast(str) if cells.dtype == pl.Boolean else cells)
    return [cell_level(value, Kind.NUMBER) for value in values.to_list()], codes
