"""`C`, its other spellings and `ordinal`, and turning a column of labels into integer codes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.errors import UsageError
from leastwise.transforms.base import Transform, check_whole

Level: TypeAlias = str | bool | int | float

MISSING, OTHER = "(missing)", "(other)"
_FEW_ROWS = 1000


@dataclass(frozen=True)
class Category(Transform):
    base: Level | None = None
    levels: tuple[Level, ...] | None = None  # all that there may be, in order
    min_count: int | None = None  # the fewest rows for a level of its own

    def __post_init__(self) -> None:
        if self.min_count is not None:
            check_whole("min_count", self.min_count, 1, 10**12)
        if isinstance(self.base, tuple):
            raise UsageError(
                'C takes one level as its base, not a list.\nWrite C(x, base="b"), '
                'or ordinal(x, ["a", "b"]) for levels in an order.'
            )
        if self.levels is not None and not (isinstance(self.levels, tuple) and self.levels):
            raise UsageError('levels must be a list.\nWrite levels=["b", "a"], the baseline first.')


def factor(levels: tuple[Level, ...] | None = None) -> Category:
    return Category(levels=levels)


def relevel(ref: Level) -> Category:
    if type(ref) in (int, float):
        raise UsageError(
            f"ref={ref} could be the level {ref} or, as in R, a place among the levels.\n"
            f'Give the level itself, in quotes: ref="{ref}".'
        )
    return Category(ref)


@dataclass(frozen=True)
class Ordinal(Transform):
    levels: tuple[Level, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.levels, tuple) or len(self.levels) < 2:
            raise UsageError(
                "ordinal needs a list of two levels or more.\n"
                'Give them from lowest to highest: ordinal(x, ["low", "mid", "high"]).'
            )


def distinct(column: pl.Series, seed: int = 0) -> tuple[pl.Series, Ints]:
    """The distinct values of a column with no nulls, and each row's place among them.

    Rows are dealt into slots, by their physical code or else by a hash, and one row stands for
    each slot. The few that differ from their slot's are dealt again. This takes half the time of
    Polars' `unique` and a lookup.
    """
    if len(column) <= _FEW_ROWS:
        places: dict[Level, int] = {}
        codes = [places.setdefault(value, len(places)) for value in column.to_list()]
        dtype = pl.Float64 if column.dtype.is_float() else pl.String
        return pl.Series(list(places), dtype=dtype), np.array(codes, dtype=np.intp)
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        physical = column.to_physical().to_numpy().astype(np.intp)
        if physical.max() < 4 * len(column):
            return _by_slot(column, physical)
        column = column.cast(pl.String)
    bits = len(column).bit_length() - 1
    values, slotted = _by_slot(column, (column.hash(seed).to_numpy() >> 64 - bits).view(np.int64))
    differs = values.gather(slotted.astype(np.uint32)) != column
    if differs.any():
        more, later = distinct(column.filter(differs), seed + 1)
        slotted[differs.arg_true().to_numpy()] = later + len(values)
        values = pl.concat([values, more])
    return values, slotted


def _by_slot(column: pl.Series, slots: Ints) -> tuple[pl.Series, Ints]:
    table = np.full(slots.max() + 1, -1)
    table[slots] = np.arange(len(column))
    used = np.flatnonzero(table >= 0)
    values = column.gather(table[used])
    table[used] = np.arange(len(used))
    return values, table.take(slots)
