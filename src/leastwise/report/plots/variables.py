"""What the axes of a model's shapes measure: an input, a part of a date, or a place in a cycle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.language.syntax import Call, Name, Node, columns, walk
from leastwise.formula.values.factors import Factor
from leastwise.sources import Chunk, Kind
from leastwise.transforms.dates import DatePart
from leastwise.transforms.margins import Cycle

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH_STARTS = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334)
_YEAR = 365.25
_FIRST_MONDAY = 4  # in days from 1970


@dataclass(frozen=True)
class Variable:
    name: str
    input: str = field(compare=False)
    part: Call | None = field(default=None, compare=False)  # of a date, as in hour(when)
    period: float | None = field(default=None, compare=False)
    start: float = field(default=0.0, compare=False)  # of the cycle
    ticks: dict[float, str] = field(default_factory=dict, compare=False)  # values that have names

    @property
    def is_time_of_year(self) -> bool:
        return self.period == _YEAR and bool(self.ticks)

    def values(self, design: Design, rows: pl.DataFrame) -> pl.Series:
        cells = rows[self.input]
        if self.part is not None:
            assert isinstance(design, FormulaDesign)
            evaluation = design.evaluation(Chunk(rows, "the data", 0, 0))
            return pl.Series(self.name, evaluation.floats(self.part))
        return cells if self.period is None else (cells - self.start) % self.period

    def cells(self, values: Floats, near: float) -> pl.Series:
        """Those of the input that give these values: of a cycle, in the turn around `near`."""
        if self.period is not None:
            values = values + near - (near - self.start) % self.period
        return pl.Series(self.input, values)


def variables_of(
    factors: Sequence[Factor], design: Design, rows: pl.DataFrame
) -> tuple[Variable, ...]:
    found = (one for factor in factors for one in _of_factor(factor, design, rows))
    return tuple(dict.fromkeys(found))


def _of_factor(factor: Factor, design: Design, rows: pl.DataFrame) -> Iterator[Variable]:
    if factor.smooth is None or not isinstance(factor.node, Call):
        yield from _of_expression(factor.node, design)
        return
    for node, margin in zip(factor.node.arguments, factor.smooth.margins, strict=True):
        if isinstance(node, Name) and isinstance(margin, Cycle):
            is_date = design.kind(node.name) is Kind.DATE
            if is_date or np.ptp(design.numbers(rows[node.name])) > margin.period:
                yield _cycle(node.name, margin.period, design)
                continue
        yield from _of_expression(node, design)


def _of_expression(node: Node, design: Design) -> list[Variable]:
    """What is made of a date's month and day alone is a function of the time of year."""
    found = list(dict.fromkeys(_of_node(node)))
    parts = (one.part.transform if one.part else None for one in found)
    units = {(part.unit, part.within) if isinstance(part, DatePart) else None for part in parts}
    if len(columns(node)) == 1 and units == {("M", "Y"), ("D", "M")}:
        return [_cycle(found[0].input, _YEAR, design)]
    return found


def _of_node(node: Node) -> Iterator[Variable]:
    inner: set[int] = set()
    for one in walk(node):
        if id(one) in inner:
            continue
        if isinstance(one, Name):
            yield Variable(one.name, one.name)
        elif isinstance(one, Call) and isinstance(part := one.transform, DatePart):
            inner.update(map(id, walk(one)))
            names = {"W": _DAYS, "Y": _MONTHS}.get(part.within or "", ())
            yield Variable(one.text, columns(one)[0], one, ticks=dict(enumerate(names, start=1)))


def _cycle(name: str, period: float, design: Design) -> Variable:
    if design.kind(name) is Kind.DATE:
        zone = " (UTC)" if design.type_of(name).zone else ""
        if period == 1:
            hours = {hour / 24: f"{hour}:00" for hour in range(0, 25, 6)}
            return Variable(f"{name}, time of day{zone}", name, period=1, ticks=hours)
        if period == 7:
            days: dict[float, str] = dict(enumerate(_DAYS))
            return Variable(f"{name}, day of week{zone}", name, None, 7, _FIRST_MONDAY, days)
        if 365.2 < period < 365.3:  # a shorter one has drifted from the calendar since 1970
            months: dict[float, str] = dict(zip(_MONTH_STARTS, _MONTHS, strict=True))
            return Variable(f"{name}, time of year", name, period=period, ticks=months)
    return Variable(f"{name} modulo {period:g}", name, period=period)
