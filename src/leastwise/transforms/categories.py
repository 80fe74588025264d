"""`C`, its other spellings and `ordinal`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from leastwise.errors import UsageError
from leastwise.transforms.base import Transform, check_whole

Level: TypeAlias = str | bool | int | float

MISSING, OTHER = "(missing)", "(other)"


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


@dataclass(frozen=True)
class CurveGroups(Category):
    """The `by` of a smooth: each level has a curve, and a height, of its own."""

    is_implied: bool = False  # whether it was written without C()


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


class Strata(Transform):
    """A term with no columns: rows are compared only with others that have the same labels."""

    operands = ("group",)
    is_variadic = True
