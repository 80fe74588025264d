"""Parts of a date, which comes as days since 1970-01-01."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.expression import Value, of
from leastwise.matrix.doubledouble import Numbers, rounded
from leastwise.transforms.base import Numeric

_MILLISECONDS_A_DAY = 86_400_000
_FARTHEST_DAY = 10**9
_CALENDAR = {"Y": "year", "M": "month", "D": "day"}


@dataclass(frozen=True)
class DatePart(Numeric):
    """Counts whole `unit`s from the start of the unit `within`, and from `first`. Units have
    NumPy's letters. With nothing to be within, the count is from 1970."""

    unit: str
    within: str | None
    first: int
    has_jumps = True

    def apply(self, values: Numbers, state: None) -> list[Numbers]:
        days = rounded(values)
        # A share of a day is not exact, and 01:00 must not come out as 00:59:59.999999.
        ticks = np.rint(days * _MILLISECONDS_A_DAY).astype(np.int64)
        if self.within == "W":
            ticks = ticks + 3 * _MILLISECONDS_A_DAY  # NumPy's weeks begin on Thursdays
        instants = ticks.astype("M8[ms]").astype(f"M8[{self.unit}]")
        if self.within:
            instants = instants - instants.astype(f"M8[{self.within}]")
        counts = instants.astype(np.float64) + self.first
        return [np.where(np.abs(days) < _FARTHEST_DAY, counts, np.nan)]

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        [days] = operands
        if self.within == "W":
            return (of("floor", days) + 3.0) % 7.0 + 1.0
        if self.unit == "h":
            return of("floor", (of("*", days, float(_MILLISECONDS_A_DAY)) + 0.5) / 3.6e6) % 24.0
        return of(_CALENDAR[self.unit], of("floor", days))

    def advice(self) -> str:
        return "No calendar has that date: correct the cell."
