"""An expression as a Python function of one row's cells. NaN stands for null.

The function's source is made of the templates here, and of numbers. Names, levels and all other
text of a model stay data, which it refers to by their places in a list.
"""

from __future__ import annotations

import datetime
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import polars as pl

from leastwise.expression import FUNCTIONS, Tree, Value

Cell: TypeAlias = float | str
# A number; or which key to look up, the table, and what a key that is not in it gives.
_Table: TypeAlias = "float | tuple[int, dict[Cell, _Table], _Table]"

_SIGNS = {"&": "and", "|": "or"} | {
    sign: sign for sign in ("+", "-", "*", "/", "==", "!=", "<", "<=", ">", ">=")
}
_TEMPLATES = {
    # NumPy's own, so that a level or a comparison of the result falls as it does in a frame.
    **{name: f"float(np.{name}({{0}}))" for name in FUNCTIONS},
    **{part: f"date({{0}}).{part}" for part in ("year", "month", "day")},
    "^": "float(np.power({0}, {1}))",
    "coalesce": "({1} if {0} != {0} else {0})",
    "is null": "({0} != {0})",
    "lower": "{0}.lower()",
    "single": "float(np.float32({0}))",
}
_SHORT = 30  # characters, up to which it is as quick to compute a value again
_EPOCH = datetime.date(1970, 1, 1).toordinal()


class Unwritable(Exception):
    """An operation that has no Python here, or an expression too deep for the compiler."""


def to_python(
    values: Sequence[Value], places: dict[tuple[str, str], int]
) -> Callable[[Sequence[Cell]], list[float]]:
    """`places` says which of the cells each reading of a column is, by the reading and the name."""
    writer = _Writer(places)
    try:
        source = writer.source([writer.add(value, ()) for value in values])
        code = compile(source, "<prediction>", "exec")
    except (RecursionError, SyntaxError, MemoryError):  # each is the compiler's "too deep"
        raise Unwritable from None
    names = {"np": np, "nan": math.nan, "inf": math.inf, "look_up": _look_up, "date": _date}
    scope: dict[str, object] = {**names, "local_time": _local_time, "constants": writer.constants}
    exec(code, scope)
    return scope["evaluate"]  # type: ignore[return-value]


@dataclass
class _Writer:
    """Numbers the distinct operations, so that one which recurs is computed once."""

    places: dict[tuple[str, str], int]
    constants: list[object] = field(default_factory=list)
    steps: dict[tuple[str, tuple[int, ...]], int] = field(default_factory=dict)
    uses: Counter[int] = field(default_factory=Counter)
    known: dict[tuple[Value, tuple[int, ...]], int] = field(default_factory=dict)

    def source(self, results: Sequence[int]) -> str:
        lines, texts = ["def evaluate(cells):"], list[str]()
        for place, (template, operands) in enumerate(self.steps):
            text = template.format(*(texts[one] for one in operands))
            if operands and self.uses[place] > 1 and len(text) > _SHORT:
                lines.append(f"v{place} = {text}")
                text = f"v{place}"
            texts.append(text)
        lines.append(f"return [{', '.join(texts[one] for one in results)}]")
        return "\n    ".join(lines)

    def add(self, value: Value, shared: tuple[int, ...]) -> int:
        if isinstance(value, Tree | str):
            if (value, shared) not in self.known:
                self.known[value, shared] = self._add_new(value, shared)
            return self.known[value, shared]
        return self._step("nan" if value is None else f"({float(value)!r})")

    def _add_new(self, value: Tree | str, shared: tuple[int, ...]) -> int:
        def step(template: str, operands: Sequence[Value]) -> int:
            return self._step(template, *(self.add(one, shared) for one in operands))

        if isinstance(value, str):
            return self._step(self._constant(value))
        match value.operation, value.operands:
            case reading, [Tree("column", [name])] if (reading, name) in self.places:
                return self._step(f"cells[{self.places[reading, name]}]")
            # The cell of a zoned column is an instant already: no other is given to this function.
            case "is zoned", _:
                return self._step("True")
            case "instant in zone", _:
                return self._step("nan")
            case "local time", [instant, zone, _]:
                return step("local_time({}, {})", [instant, zone])
            case "shared", [place]:
                return shared[int(place)]
            case "sharing", [values, result]:
                return self.add(result, tuple(self.add(one, shared) for one in values))
            case "cases", [pairs, otherwise]:
                operands = [part for test, then in pairs for part in (then, test)]
                return step(f"({'{} if {} else ' * len(pairs)}{{}})", [*operands, otherwise])
            case "lookup", _:
                keys: list[Value] = []
                table = self._constant(_as_table(value, keys))
                return step(f"look_up({table}{', {}' * len(keys)})", keys)
            case "least" | "greatest" as end, operands:
                function = "min" if end == "least" else "max"
                return step(f"{function}({', '.join(['{}'] * len(operands))})", operands)
            case sign, operands if sign in _SIGNS:
                return step(f"({f' {_SIGNS[sign]} '.join(['{}'] * len(operands))})", operands)
            case name, operands if name in _TEMPLATES:
                return step(_TEMPLATES[name], operands)
        raise Unwritable

    def _step(self, template: str, *operands: int) -> int:
        if (template, operands) not in self.steps:
            self.steps[template, operands] = len(self.steps)
            self.uses.update(operands)
        return self.steps[template, operands]

    def _constant(self, value: object) -> str:
        self.constants.append(value)
        return f"constants[{len(self.constants) - 1}]"


def _as_table(value: Value, keys: list[Value]) -> _Table:
    """A lookup, and those within it. Their keys are added to the list."""
    match value:
        case Tree("lookup", [key, pairs, otherwise]):
            if key not in keys:
                keys.append(key)
            table = {level: _as_table(one, keys) for level, one in pairs}
            return keys.index(key), table, _as_table(otherwise, keys)
        case Tree():
            raise Unwritable
    return math.nan if value is None else float(value)


def _look_up(found: _Table, *keys: Cell) -> float:
    while isinstance(found, tuple):
        place, table, otherwise = found
        found = table.get(keys[place], otherwise)
    return found


def _date(days: float) -> datetime.date:
    return datetime.date.fromordinal(_EPOCH + int(days))


def _local_time(microseconds: float, zone: str) -> float:
    """By Polars' rules for the zone, as in a frame. Python's own may be of another year."""
    time = pl.Series([int(microseconds)]).cast(pl.Datetime("us", zone))
    return float(time.dt.replace_time_zone(None).to_physical().item())
