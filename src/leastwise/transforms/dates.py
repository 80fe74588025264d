"""Parts of a date, which comes as days since 1970-01-01."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.expression import Value, of
from leastwise.matrix.doubledouble import Numbers, as_float64
from leastwise.transforms.base import Numeric

# Half a microsecond, in hours. A share of a day is not exact, and 01:00 must not come out as
# 00:59:59.9999999; nor 23:59:59.999999 as the next day.
_SLACK = 0.5 / 3.6e9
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
        days = as_float64(values)
        hours = np.floor(days * 24 + _SLACK).astype(np.int64)
        if self.within == "W":
            hours = hours + 3 * 24  # NumPy's weeks begin on Thursdays
        instants = hours.astype("M8[h]").astype(f"M8[{self.unit}]")
        if self.within:
            instants = instants - instants.astype(f"M8[{self.within}]")
        counts = instants.astype(np.float64) + self.first
        return [np.where(np.abs(days) < _FARTHEST_DAY, counts, np.nan)]

    def expression(self, operands: Sequence[Value], state: None) -> Value:
        hours = of("floor", of("*", operands[0], 24.0) + _SLACK)
        if self.unit == "h":
            return hours % 24.0
        days = of("floor", hours / 24.0)
        return (days + 3.0) % 7.0 + 1.0 if self.within == "W" else of(_CALENDAR[self.unit], days)

    def advice(self) -> str:
        return "No calendar has that date: correct the cell."
