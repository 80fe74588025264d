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

    ref: Level | None = None

    def __post_init__(self) -> None:
        if isinstance(self.ref, tuple):
            raise UsageError(
                "i takes one level as its ref, not a list.\n"
                "Give those levels one value first: i(ifelse(t < -9, -1, t), treated, ref=-1)."
            )


class Periods(Category):
    """A category whose base, if it has one, is left out whatever the other terms are."""


@dataclass(frozen=True)
class Multiplier(Identity):
    name: str  # as shown
