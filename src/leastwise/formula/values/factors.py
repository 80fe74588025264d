"""The factors of a formula once the kinds of its columns are known: what each stands for."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from leastwise.errors import DataError, nearest, quoted
from leastwise.formula.language import arithmetic
from leastwise.formula.language.events import as_periods
from leastwise.formula.language.formula import Formula
from leastwise.formula.language.syntax import (
    Atom,
    Call,
    Chain,
    Lagged,
    Name,
    Node,
    columns,
    in_backticks,
    show,
    walk,
)
from leastwise.formula.language.tokens import fault
from leastwise.formula.values.comparisons import comparisons, misfit
from leastwise.formula.values.constants import as_code, as_level
from leastwise.sources.table import ColumnType, Kind, Want
from leastwise.transforms.base import Combination, Numeric
from leastwise.transforms.categories import Category, CurveGroups, Level, Ordinal
from leastwise.transforms.dates import DatePart
from leastwise.transforms.elementwise import Identity
from leastwise.transforms.events import Multiplier, Periods
from leastwise.transforms.lag import Lag
from leastwise.transforms.responses import Surv
from leastwise.transforms.smooths import Smooth
from leastwise.transforms.words import Hashed


class Role(enum.Enum):
    NUMBERS = enum.auto()
    CATEGORY = enum.auto()
    ORDINAL = enum.auto()
    HASHED = enum.auto()
    SPARSE = enum.auto()


@dataclass(frozen=True, eq=False)
class Factor:
    key: str  # one spelling, which no other factor has
    name: str  # as shown
    role: Role
    node: Node  # for a category, the expression that gives its labels
    type: ColumnType  # of that expression
    inputs: tuple[str, ...]
    size: int | None = None  # the numbered columns of a basis, or the buckets of words
    base: Level | None = None
    steps: tuple[Level, ...] = ()  # the levels, if the formula lists them
    is_event: bool = False  # written with i()
    other_bases: tuple[Level, ...] = ()  # of i(): the levels that share the base's lack of a column
    has_infinite_levels: bool = False  # whether it may: infinity often stands for "never"
    needs_whole_levels: bool = False  # of s(x, by=g), where a fraction shows that g is a quantity
    min_count: int | None = None
    is_filled: bool = False

    @property
    def kind(self) -> Kind:
        return self.type.kind

    @property
    def has_levels(self) -> bool:
        """Whether its columns, with none left out, would repeat the intercept."""
        return self.role in (Role.CATEGORY, Role.ORDINAL)

    @property
    def averages(self) -> bool:
        """Whether a level that has no column of its own takes the average of all."""
        return self.has_levels and (self.is_filled or self.min_count is not None)

    @property
    def is_wide(self) -> bool:
        return self.role in (Role.HASHED, Role.SPARSE)

    @property
    def smooth(self) -> Smooth | None:
        transform = self.node.transform if isinstance(self.node, Call) else None
        return transform if isinstance(transform, Smooth) else None

    @property
    def label(self) -> str:
        """The column or the expression that gives the values."""
        return self.node.name if isinstance(self.node, Name) else show(self.node)

    @property
    def subject(self) -> str:
        """How a message speaks of the values."""
        return f"column {quoted(self.label)}" if isinstance(self.node, Name) else quoted(self.label)


def factor(formula: str, atom: Atom, types: Mapping[str, ColumnType]) -> Factor:
    _check_types(formula, atom, types)
    key, own = show(atom), _type(atom, types)
    name = str(atom.name) if isinstance(atom, Name) else key
    role = {Kind.NUMBER: Role.NUMBERS, Kind.DATE: Role.NUMBERS, Kind.SPARSE: Role.SPARSE}
    result = Factor(key, name, role.get(own.kind, Role.CATEGORY), atom, own, tuple(columns(atom)))
    if isinstance(atom, Name) or isinstance(atom.transform, Combination):
        return result
    if isinstance(atom.transform, Multiplier):
        by = types[atom.argument.name] if isinstance(atom.argument, Name) else own
        if by.kind is Kind.TEXT and not _has_codes(by):
            return factor(formula, as_periods(atom.argument), types)
        return replace(result, name=atom.transform.name)
    if isinstance(atom.transform, Numeric | Smooth):
        return replace(result, size=atom.transform.basis_size)
    if isinstance(atom.transform, Hashed):
        return replace(result, role=Role.HASHED, size=2**atom.transform.bits)
    own = _type(atom.argument, types)
    result = replace(result, role=Role.CATEGORY, node=atom.argument, type=own)
    assert isinstance(atom.transform, Category | Ordinal)
    written = atom.transform.levels or ()
    steps = tuple(_level(formula, atom, step, result.subject, own) for step in written)
    if len(set(steps)) < len(steps):
        raise fault(formula, atom.at, "a level is listed twice.\nList each level once.")
    if isinstance(atom.transform, Ordinal):
        return replace(result, role=Role.ORDINAL, steps=steps)
    if (base := atom.transform.base) is not None:
        base = _level(formula, atom, base, result.subject, own)
    result = replace(result, min_count=atom.transform.min_count)
    result = replace(result, base=base, steps=steps)
    if isinstance(atom.transform, CurveGroups) and own.kind is Kind.NUMBER:
        return replace(result, needs_whole_levels=atom.transform.is_implied)
    if not isinstance(atom.transform, Periods):
        return result
    others = (_level(formula, atom, one, result.subject, own) for one in atom.transform.other_bases)
    other_bases = tuple(dict.fromkeys(one for one in others if one != base))
    return replace(result, is_event=True, other_bases=other_bases)


def _has_codes(own: ColumnType) -> bool:
    """Whether a category has a number for each level, as a labelled 0 and 1 does."""
    levels = own.order or own.labels
    return own.is_coded and bool(levels) and all(as_code(one, own) is not None for one in levels)


def with_infinite_levels(one: Factor) -> Factor:
    """A computed infinity is more likely a slip, but in i(year - first_treated)."""
    is_allowed = one.is_event or (one.role is Role.CATEGORY and isinstance(one.node, Name))
    return replace(one, has_infinite_levels=True) if is_allowed else one


def factors(formula: Formula, types: Mapping[str, ColumnType]) -> dict[str, Factor]:
    """Those of the right side. A column keeps its backticks if it could be taken for something
    else: the intercept, another factor, or a term that starts with another factor."""
    found = {key: factor(formula.text, atom, types) for key, atom in formula.atoms.items()}
    calls = {
        key
        for key, atom in formula.atoms.items()
        if isinstance(atom, Call) or isinstance(atom.name, Lagged)
    }
    names = {one.name for one in found.values()}
    starts_of_calls = {start for key in calls for start in _starts(key)}
    for key in found.keys() - calls:
        name = found[key].name
        if (
            name == "Intercept"
            or "`" in name
            or name in calls
            or name in starts_of_calls
            or not names.isdisjoint(_starts(name))
        ):
            found[key] = replace(found[key], name=in_backticks(name))
    return found


def _starts(name: str) -> list[str]:
    return [name[: match.start()] for match in re.finditer(r"[\[:]", name[:1000])]


def _type(node: Node, types: Mapping[str, ColumnType]) -> ColumnType:
    match node:
        case Name():
            return types[node.name]
        case Call() if arithmetic.is_text(node):
            return ColumnType(Kind.TEXT)
        case Call() if type(node.transform) in (Identity, Lag):
            own = _type(node.argument, types)
            return ColumnType(Kind.NUMBER) if own.is_coded else own
        case Chain(is_test=True):
            return ColumnType(Kind.BOOLEAN)
    return ColumnType(Kind.NUMBER)


def _check_types(formula: str, atom: Atom, types: Mapping[str, ColumnType]) -> None:
    tests = list(comparisons([atom], types))
    for column, want in arithmetic.wants(atom):
        subject = f"column {quoted(column.name)}"
        if column.name not in types:
            raise DataError(f"there is no {subject}.\n{nearest(column.name, types)}")
        kind = types[column.name].kind
        if kind is Kind.SPARSE and column is not atom:
            message = f"{subject} is sparse, so it cannot be inside a function.\nUse it as it is."
            raise fault(formula, column.at, message)
        is_compared = any(column is one.column for one in tests)
        if (want, kind) == (Want.NUMBER, Kind.TEXT) and not (
            is_compared or types[column.name].is_coded
        ):
            raise DataError(
                f"{quoted(show(atom))} needs numbers, but {subject} holds text.\n"
                "Use the column by itself, as a category."
            )
    if isinstance(atom, Call) and isinstance(atom.transform, Surv):
        _check_lifetime(atom, types)
    for node in walk(atom):
        if not (isinstance(node, Call) and isinstance(node.transform, DatePart)):
            continue
        if [types[name].kind for name in columns(node)].count(Kind.DATE) != 1:
            raise DataError(
                f"{quoted(node.text)} needs a date, and {quoted(show(node.argument))} is not "
                "one.\nUse the number as it is, or write the cells as dates: 2024-12-31."
            )
    for comparison in tests:
        comparison.check(formula)


def _level(formula: str, place: Node, written: Level, subject: str, own: ColumnType) -> Level:
    level = as_level(written, own)
    if level is None:
        raise misfit(formula, place.at, written, subject, own)
    return level


def _check_lifetime(call: Call, types: Mapping[str, ColumnType]) -> None:
    match call.arguments:
        case [*_, Name(name=name) as event] if (
            types[name].kind is Kind.TEXT and not types[name].is_coded
        ):
            raise DataError(
                f"an event is a number, or true or false, but column {quoted(name)} holds "
                f'text.\nSay which label is an event: Surv(time, {show(event)} == "dead").'
            )
        case [Name(name=stop), _] if types[stop].is_calendar:
            raise DataError(
                f"a lifetime is a length of time, but {quoted(stop)} holds dates.\nSubtract the "
                f"date at which each row's clock began: Surv({stop} - began, event)."
            )
        case [Name(name=start), Name(name=stop), _] if (
            types[start].is_calendar != types[stop].is_calendar
        ):
            date, other = (start, stop) if types[start].is_calendar else (stop, start)
            raise DataError(
                f"a span's start and stop must be on one clock, but {quoted(date)} holds dates "
                f"and {quoted(other)} does not.\nGive two dates, or subtract the date at "
                "which each row's clock began: Surv(start, stop - began, event)."
            )
