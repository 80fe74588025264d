"""How another program must read a column, so that each cell means what it does to `predict`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from leastwise.errors import UsageError, quoted
from leastwise.expression import Tree, Value, first, lookup, of
from leastwise.formula.language.syntax import Lagged
from leastwise.sources import ColumnType, Kind
from leastwise.sources.cells import zones
from leastwise.sources.cells.codes import as_fitted
from leastwise.sources.cells.dates import MICROSECONDS_A_DAY
from leastwise.sources.cells.spelling import BOOLEANS

_TRUTHS = BOOLEANS | {"1": True, "0": False, "1.0": True, "0.0": False}
_TRUTH_WORDS = dict.fromkeys(("yes", "y", "true", "t"), "true")
_TRUTH_WORDS |= dict.fromkeys(("no", "n", "false", "f"), "false")


def inexpressible(what: str, cure: str = "Predict with leastwise itself.") -> UsageError:
    return UsageError(f"{quoted(what)} cannot be exported as an expression over one row.\n{cure}")


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType

    def __post_init__(self) -> None:
        if isinstance(self.name, Lagged):
            raise inexpressible(
                self.name, "Compute the earlier value as a column, and fit to that."
            )
        if self.type.unit == "instant":
            raise inexpressible(
                self.name, "Its levels are finer than a microsecond. Fit to them as whole numbers."
            )
        if self.type.kind is Kind.TEXT and self.type.labels.keys() & self.type.codes.keys():
            raise inexpressible(
                self.name, "One of its labels is also a code. Change that label, and fit again."
            )

    def number(self) -> Value:
        """Null for a gap. A time is in days, and a label stands for its code."""
        own = self.type
        if own.kind is Kind.BOOLEAN:
            truths = {text: float(truth) for text, truth in _TRUTHS.items()}
            return lookup(of("lower", self.text()), truths)
        if self._is_time:
            return of("/", self._microseconds(), MICROSECONDS_A_DAY)
        if own.labels and not own.labels_are_values:
            codes = {
                label: float(code) for label, code in own.codes.items() if label not in own.labels
            }
            return of("coalesce", lookup(self.text(), codes), self._read("code"))
        return self._read("number")

    def text(self) -> Tree:
        """Tidied, and '' for a gap."""
        return self._read("text")

    def level(self) -> Value:
        """As `number`, but a cell in single precision is the decimal that it stands for."""
        is_plain = self.type.kind is Kind.NUMBER and not (self.type.labels or self._is_time)
        return self._read("decimal") if is_plain and self.type.bits == 64 else self.number()

    def local_days(self, days: Value) -> Value:
        """Its `number`, filled or not, as the clock of its zone or offset shows it."""
        zone = self.type.zone
        if zone == "UTC":
            return days
        if not zones.is_offset(zone):
            instant = of("floor", of("*", days, MICROSECONDS_A_DAY) + 0.5)
            return of("local time", instant, zone, self.name) / MICROSECONDS_A_DAY
        reading = "own clock, if kept" if self.type.has_one_offset else "own clock"
        own = self._read(reading) / MICROSECONDS_A_DAY
        return of("coalesce", own, of("+", days, self._offset() / MICROSECONDS_A_DAY))

    def exact(self, number: Value) -> Value:
        """Its number in the form in which it can equal an `exact_constant`."""
        if self._is_time:
            return of("floor", of("*", number, MICROSECONDS_A_DAY) + 0.5)
        return of("single", number) if self.type.is_single else number

    def exact_constant(self, constant: float) -> float:
        if self._is_time:
            return float(round(constant * MICROSECONDS_A_DAY))
        return float(np.float32(constant) if self.type.is_single else constant)

    def spellings(self, levels: Collection[str]) -> dict[str, str]:
        """The other texts that stand for these levels: codes, and what becomes of a level once a
        database has guessed its type, such as true for yes."""
        own = self.type
        found = {_TRUTH_WORDS[one.lower()]: one for one in levels if one.lower() in _TRUTH_WORDS}
        found |= as_fitted(own, levels).type.respelled
        for code, label in own.labels.items():
            found |= {code: label, f"{code}.0": label}
        return {text: one for text, one in found.items() if one in levels and text not in levels}

    @property
    def _is_time(self) -> bool:
        return self.type.kind is Kind.DATE or self.type.unit is not None

    def is_too_fine(self, constants: Iterable[int | None]) -> bool:
        """Whether these whole numbers, or nanoseconds, are lost in its `exact` form."""
        known = [one for one in constants if one is not None]
        if self.type.kind is Kind.DATE:
            return any(one % 1000 for one in known)
        return not self.type.is_single and any(abs(one) >= 2**53 for one in known)

    def _microseconds(self) -> Value:
        """Since 1970 on the clock, or in UTC if it has a zone. A cell with none is in that zone."""
        unit, zone = self.type.unit, self.type.zone
        if unit or zone in (None, "UTC", zones.UTC_OFFSET):
            return self._read(unit or ("instant" if zone else "time"))
        if zones.is_offset(zone):
            unzoned = self._read("instant") - self._offset()
        else:
            unzoned = of("instant in zone", of("column", self.name), zone, self.name)
        return first([(self._read("is zoned"), self._read("instant"))], unzoned)

    def _offset(self) -> float:
        zone = str(self.type.zone)
        return (int(zone[:3]) * 60 + int(zone[0] + zone[-2:])) * 6e7

    def _read(self, reading: str) -> Tree:
        return of(reading, of("column", self.name))
