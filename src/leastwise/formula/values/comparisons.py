"""A column compared with constants, which are converted to the column's type or refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.errors import quoted
from leastwise.formula.language.arithmetic import EQUALITIES, TESTS, equated_columns
from leastwise.formula.language.lags import view_of
from leastwise.formula.language.syntax import (
    COMPARISON,
    Call,
    Chain,
    Literal,
    Members,
    Name,
    Negation,
    Node,
    columns,
    show,
    walk,
)
from leastwise.formula.language.tokens import fault
from leastwise.formula.values.columns import local_times
from leastwise.formula.values.constants import as_code, as_level, codes_of, moment
from leastwise.sources.cells import zones
from leastwise.sources.table import Chunk, ColumnType, Kind, Want, view
from leastwise.transforms.categories import MISSING, Level
from leastwise.transforms.dates import DatePart

_REVERSED_SIGNS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_FIRST_INEXACT = 2**53
_EXAMPLES = {Kind.DATE: '"2024-12-31"', Kind.BOOLEAN: "True"}


@dataclass(frozen=True)
class Comparison:
    """With the column on the left, however it was written."""

    column: Name
    sign: str
    written: tuple[Level, ...]
    type: ColumnType
    at: int  # the place of the constants in the text
    is_by_order: bool = False  # `size >= "mid"`, as the list of the levels that it admits

    @classmethod
    def of(cls, node: Node, types: Mapping[str, ColumnType]) -> Comparison | None:
        if not (isinstance(node, Chain) and node.is_test and len(node.links) == 1):
            return None
        (column, other), sign = node.operands, node.links[0].sign
        if not isinstance(column, Name):
            column, other, sign = other, column, _REVERSED_SIGNS.get(sign, sign)
        if not isinstance(column, Name) or node.precedence < COMPARISON:
            return None
        if (written := _constants(other)) is None:
            return None
        own = types.get(column.name, ColumnType(Kind.NUMBER))
        is_ranked = written[0] in own.order and not own.is_alphabetical
        if sign not in EQUALITIES and is_ranked and as_code(str(written[0]), own) is None:
            bound = own.order.index(written[0])
            written = tuple(one for j, one in enumerate(own.order) if TESTS[sign](j, bound))
            return cls(column, "%in%", written, own, other.at, is_by_order=True)
        return cls(column, sign, written, own, other.at)

    def outcomes(self, chunk: Chunk, numbers: Callable[[str], Floats]) -> Mask:
        """For each row. `numbers` reads a column as numbers."""
        name, own = self.column.name, self.type
        cells = chunk.frame.get_column(name)
        if self.by_text:
            return self.holds(cells.cast(pl.String).fill_null(MISSING), self.constants)
        if own.kind is Kind.TEXT and self.sign in EQUALITIES:  # a word equals no number
            values = codes_of(cells, own).to_numpy()
        elif self.is_local:
            values = local_times(chunk, name, numbers(name), own.zone)
        else:
            values = numbers(name)
        constants = np.array(self.constants, dtype=np.float64)
        if own.is_single:
            values, constants = values.astype(np.float32), constants.astype(np.float32)
        outcome = self.holds(values, list(constants))
        exact = chunk.frame.get_column(view(name, Want.EXACT), default=None)
        if exact is None or own.is_single or own.bits is None or None in self.exact_constants:
            return outcome
        if self.is_local:
            seconds = np.rint((values - numbers(name)) * 86_400).astype(np.int64)
            exact = exact + pl.Series(seconds * 10**9)
        is_whole = exact.is_not_null().to_numpy()
        return np.where(is_whole, self.holds(exact.fill_null(0), self.exact_constants), outcome)

    @cached_property
    def by_text(self) -> bool:
        """Whether levels are matched, rather than numbers compared."""
        own = self.type
        if own.kind is not Kind.TEXT or own.unit == "instant" or not own.is_coded:
            return own.kind is Kind.TEXT
        has_text = any(isinstance(one, str | bool) for one in self.written)
        return self.sign in EQUALITIES and bool(has_text or own.labels)

    @cached_property
    def is_local(self) -> bool:
        """Whether times are compared as their own clocks show them."""
        if self.type.kind is not Kind.DATE or self.type.zone is None:
            return False
        moments = (moment(one, None) if isinstance(one, str) else None for one in self.written)
        return all(one and not one.has_offset for one in moments)

    @cached_property
    def constants(self) -> list[Any]:
        """As the cells are: levels or numbers. None for one that cannot be converted."""
        if self.by_text:
            return [level for one in self.written for level in self._spellings(one)]
        if self.type.kind is Kind.TEXT:
            return [
                as_code(one, self.type) if isinstance(one, str) else one for one in self.written
            ]
        own = ColumnType(Kind.DATE) if self.is_local else self.type
        return [as_level(one, own) for one in self.written]

    @cached_property
    def exact_constants(self) -> list[Any]:
        """As `Want.EXACT` reads cells."""
        if self.type.kind is Kind.DATE:
            zone = None if self.is_local else self.type.zone
            moments = (moment(str(one), zone) for one in self.written)
            return [one and one.nanoseconds for one in moments]
        wholes = (as_code(str(one), self.type) for one in self.written)
        return [one if isinstance(one, int) and abs(one) < 2**127 else None for one in wholes]

    def holds(self, cells: Any, constants: list[Any]) -> Mask:
        """`cells` are a series or an array."""
        is_series = isinstance(cells, pl.Series)
        if self.sign not in EQUALITIES:
            bound = pl.Series(constants, dtype=cells.dtype) if is_series else constants[0]
            return np.asarray(TESTS[self.sign](cells, bound))
        if is_series:
            is_among = cells.is_in(pl.Series(constants, dtype=cells.dtype).implode()).to_numpy()
        else:
            is_among = np.isin(cells, constants)
        return np.asarray(~is_among if self.sign == "!=" else is_among)

    def check(self, text: str) -> None:
        subject, own = f"column {quoted(self.column.name)}", self.type
        is_text = own.kind is Kind.TEXT and own.unit != "instant"
        if is_text and self.sign not in EQUALITIES and (self.by_text or None in self.constants):
            message = f"{subject} holds text, which has no order.\nCompare with '==' or '!='."
            raise fault(text, self.column.at, message)
        for written in self.written:
            if as_level(written, own) is None:
                raise misfit(text, self.at, written, subject, own)

    def _spellings(self, written: Level) -> list[Level | None]:
        if isinstance(written, bool):
            return [str(written), str(written).lower(), str(written).upper(), str(written)[0]]
        level = as_level(written, self.type)
        return [level, f"{level}.0"] if isinstance(written, int) and level else [level]


def comparisons(nodes: Iterable[Node], types: Mapping[str, ColumnType]) -> Iterator[Comparison]:
    found = (Comparison.of(part, types) for node in nodes for part in walk(node))
    return (one for one in found if one is not None)


def equated_texts(node: Chain, types: Mapping[str, ColumnType]) -> list[str]:
    """The columns of `origin == destination`, if both are text. Two with labels go by codes."""
    names = [one.name for one in equated_columns(node) or ()]
    are_texts = all(types[name].kind is Kind.TEXT for name in names)
    return names if are_texts and not all(types[name].labels for name in names) else []


def is_single_test(node: Chain, types: Mapping[str, ColumnType]) -> bool:
    """Whether one side of a comparison has only the digits of a float32, so that both must."""
    if not node.is_test or node.precedence < COMPARISON or len(node.links) > 1:
        return False
    if isinstance(node.links[0].operand, Members):
        return False
    sides = (columns(side) for side in node.operands)
    return any(names and all(types[name].is_single for name in names) for names in sides)


def is_time_span(node: Chain, types: Mapping[str, ColumnType]) -> bool:
    """Whether it starts as `end - start`. As days, two times are not whole microseconds apart
    until the difference is rounded, and a span of 2 hours could have a floor of 1."""
    ends = [types[one.name] for one in node.operands[:2] if isinstance(one, Name)]
    are_times = len(ends) == 2 and all(one.kind is Kind.DATE and one.bits for one in ends)
    return are_times and node.links[0].sign == "-"


def misfit(text: str, at: int, written: Level, subject: str, own: ColumnType) -> Exception:
    kind = Kind.DATE if own.unit == "instant" else own.kind
    message = f"{subject} holds {kind}s, and {quoted(written)} is not one."
    return fault(text, at, f"{message}\nWrite a value such as {_EXAMPLES.get(kind, '2')}.")


def views(nodes: Iterable[Node]) -> dict[str, Want]:
    """What these expressions need of their columns beyond a float64."""
    found: list[tuple[str, Want]] = []
    for part in (part for node in nodes if not isinstance(node, Name) for part in walk(node)):
        if isinstance(part, Call) and isinstance(part.transform, DatePart):
            found += [(name, Want.OFFSET) for name in columns(part)]
        elif comparison := Comparison.of(part, {}):
            for written in comparison.written:
                if isinstance(written, str):
                    found.append((comparison.column.name, Want.OFFSET))
                if _is_too_fine(written):
                    found.append((comparison.column.name, Want.EXACT))
    return {view_of(name, want): want for name, want in found}


def refuse_slips(text: str, nodes: Iterable[Node], types: Mapping[str, ColumnType]) -> None:
    """Tests that can be computed, but not as they were meant."""
    for part in (part for node in nodes for part in walk(node) if isinstance(part, Chain)):
        if part.precedence < COMPARISON:
            for constant in (one for one in part.operands if not columns(one)):
                message = (
                    f"{quoted(show(constant))} beside {quoted(part.links[0].sign)} is not a test.\n"
                    "Name the column on each side, as in k == 1 | k == 2, or write k %in% c(1, 2)."
                )
                raise fault(text, constant.at, message)
        elif part.is_test:
            _refuse_bare_dates(text, part, types)
        _refuse_mixed_clocks(text, part, types)


def _refuse_mixed_clocks(text: str, node: Chain, types: Mapping[str, ColumnType]) -> None:
    """A time with no zone may be in UTC or on the other's clock, and these are hours apart."""
    names = [one for one in node.operands if isinstance(one, Name) and types[one.name].is_calendar]
    zoned = [one for one in names if types[one.name].zone not in (None, "UTC", zones.UTC_OFFSET)]
    unzoned = [one for one in names if types[one.name].zone is None]
    if zoned and unzoned:
        message = (
            f"column {quoted(zoned[0].name)} has a time zone, and {quoted(unzoned[0].name)} has "
            "none.\nGive both a zone, or write both as local times with none."
        )
        raise fault(text, unzoned[0].at, message)


def _refuse_bare_dates(text: str, test: Chain, types: Mapping[str, ColumnType]) -> None:
    for column, other in (test.operands[:2], test.operands[1::-1]):
        if not isinstance(column, Name) or columns(other):
            continue
        numbers = [one for one in _constants(other) or () if type(one) is int]
        if types[column.name].unit == "clock" and any(one > 1 for one in numbers):
            message = (
                f"column {quoted(column.name)} holds times of day, and {quoted(show(other))} is a "
                f'number of days.\nPut a time in quotes, as in "12:30", or compare '
                f"hour({show(column)})."
            )
            raise fault(text, other.at, message)
        if not types[column.name].is_calendar:
            continue
        is_year_or_day = any(1900 <= one <= 2100 or one >= 190_001 for one in numbers)
        if is_year_or_day or re.fullmatch(r"\d+ [-/] \d+( [-/] \d+)?", show(other)):
            message = (
                f"column {quoted(column.name)} holds dates, and {quoted(show(other))} is a number "
                f'of days.\nPut a date in quotes, as in "2024-12-31", or compare '
                f"year({show(column)})."
            )
            raise fault(text, other.at, message)


def _constants(node: Node) -> tuple[Level, ...] | None:
    match node:
        case Members():
            return node.values
        case Literal():
            return (node.value,)
        case Negation(operand=Literal(value=int(number) | float(number))):
            return (-number,)
    return None


def _is_too_fine(written: Level) -> bool:
    """For float64: a long whole number, or a time that may differ from a cell by nanoseconds."""
    if isinstance(written, str):
        return re.search(r":\d\d:\d\d|^\s*-?\d{16,}\s*$", written) is not None
    return isinstance(written, int) and abs(written) >= _FIRST_INEXACT
