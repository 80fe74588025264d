"""`i`, for event studies, and the two factors that the parser makes of it."""

from __future__ import annotations

from dataclasses import dataclass

from leastwise.errors import UsageError
from leastwise.transforms.base import Transform
from leastwise.transforms.categories import Category, Level
from leastwise.transforms.elementwise import Identity


@dataclass(frozen=True)
class Indicators(Transform):
    operands = ("x", "var")
    fewest_operands = 1

    ref: Level | tuple[Level, ...] | None = None

    def periods(self) -> Periods:
        if not isinstance(self.ref, tuple):
            return Periods(self.ref)
        if not self.ref:
            raise UsageError("ref lists no level.\nWrite ref=-1, or ref=c(-1, -1000).")
        return Periods(self.ref[0], other_bases=self.ref[1:])


@dataclass(frozen=True)
class Periods(Category):
    """A category whose bases, if it has any, are left out whatever the other terms are."""

    other_bases: tuple[Level, ...] = ()


@dataclass(frozen=True)
class Multiplier(Identity):
    """A number, with true and false as 1 and 0; but a column of text is a second category."""

    name: str  # as shown
