"""The levels of categories: counted in a way that merges, put in order, and spelled."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TypeVar

from leastwise.formula.labels import Labels
from leastwise.sources.table import Kind
from leastwise.transforms.categories import Level

T = TypeVar("T")

_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Levels:
    """What some rows showed of each factor, under the factor's key."""

    counts: Mapping[str, Mapping[Level, int]] = field(default_factory=dict)
    # The order that a column declares, used or not: a later update may bring the rest.
    declared: Mapping[str, tuple[Level, ...]] = field(default_factory=dict)
    widths: Mapping[str, int] = field(default_factory=dict)  # sparse columns: largest index + 1
    absorbed: Mapping[str, Labels] = field(default_factory=dict)
    clusters: Mapping[str, Labels] = field(default_factory=dict)  # by column, if they are text

    def __add__(self, other: Levels) -> Levels:
        return Levels(
            _merged(self.counts, other.counts, _added),
            _merged(self.declared, other.declared, _joined),
            _merged(self.widths, other.widths, max),
            _merged(self.absorbed, other.absorbed, operator.add),
            _merged(self.clusters, other.clusters, operator.add),
        )

    def ordered(self, key: str) -> list[Level]:
        """The levels seen: those in a declared order first, then any others sorted."""
        seen = self.counts.get(key, {})
        declared = [level for level in self.declared.get(key, ()) if level in seen]
        return declared + sorted(seen.keys() - declared, key=lambda one: (type(one) is str, one))


def plain(value: Level, kind: Kind) -> Level:
    """A cell as a level. 2.0 is 2, and a column trained as true or false may come as 1 or 0."""
    if isinstance(value, str):
        return value
    if kind is Kind.BOOLEAN and value in (0, 1):
        return bool(value)
    return int(value) if abs(value) <= 2**53 and value == int(value) else value


def spelled(level: Level, kind: Kind) -> str:
    if kind is Kind.DATE and isinstance(level, int):
        with contextlib.suppress(OverflowError):
            return (_EPOCH + level * _DAY).date().isoformat()
    return str(level).replace("inf", "Inf") if isinstance(level, float) else str(level)


def _merged(
    left: Mapping[str, T], right: Mapping[str, T], both: Callable[[T, T], T]
) -> dict[str, T]:
    shared = {key: both(left[key], right[key]) for key in left if key in right}
    return {**left, **right, **shared}


def _added(left: Mapping[Level, int], right: Mapping[Level, int]) -> Mapping[Level, int]:
    total = dict(left)
    for level, count in right.items():
        total[level] = total.get(level, 0) + count
    return total


def _joined(left: tuple[Level, ...], right: tuple[Level, ...]) -> tuple[Level, ...]:
    if left == right:
        return left
    return right if set(left) < set(right) else tuple(dict.fromkeys(left + right))
