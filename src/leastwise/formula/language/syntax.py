"""The syntax tree, and the one spelling in which each part of it is shown."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from leastwise.formula.language.tokens import is_bare
from leastwise.transforms.base import Transform

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
BARS = ("|", "||")
COMPARISON, SUM, NEGATION, POWER = 3, 4, 8, 9
PRECEDENCE = {
    **dict.fromkeys(BARS, 1),
    "&": 2,
    **dict.fromkeys(COMPARISONS, COMPARISON),
    **dict.fromkeys("+-", SUM),
    **dict.fromkeys("*/%", 5),  # '%' as in Python, and '%%' as in R
    **dict.fromkeys(("%%", "%in%"), 6),
    ":": 7,
    **dict.fromkeys(("^", "**"), POWER),
}
TRUTHS = {
    **dict.fromkeys(("True", "TRUE", "true"), True),
    **dict.fromkeys(("False", "FALSE", "false"), False),
}
# Inside a function, unless the data has a column of that name.
CONSTANTS = dict.fromkeys(("pi", "np.pi", "numpy.pi"), math.pi)


class Series(NamedTuple):
    """The rows among which a lag reaches back."""

    by: tuple[str, ...] | None  # the columns of the unit; None if nothing is said of units
    time: str | None

    @property
    def is_assumed(self) -> bool:
        """Whether the table is taken for one series, though the formula does not say so."""
        return self.by is None and self.time is None


class Lagged(str):
    """The name, as a formula spells it, of a column that is `source` from `rows` rows earlier in
    its series; or as many periods, if the series has a time."""

    source: str
    rows: int
    series: Series


@dataclass(frozen=True)
class Name:
    at: int  # the place in the formula's text
    name: str


@dataclass(frozen=True)
class Literal:
    at: int
    value: str | bool | int | float
    name: str | None = None  # of a constant


@dataclass(frozen=True)
class Members:
    """The list after '%in%'."""

    at: int
    values: tuple[str | bool | int | float, ...]


@dataclass(frozen=True)
class Dot:
    at: int


@dataclass(frozen=True)
class Call:
    at: int
    transform: Transform
    arguments: tuple[Node, ...]  # those that may be columns
    text: str  # as shown

    @property
    def argument(self) -> Node:
        return self.arguments[0]


@dataclass(frozen=True)
class Negation:
    at: int
    operand: Node


@dataclass(frozen=True)
class Link:
    at: int
    sign: str
    operand: Node


@dataclass(frozen=True)
class Chain:
    """Operators of one precedence, from left to right. Flat, so a long sum is not a deep tree."""

    at: int
    first: Node
    links: tuple[Link, ...]

    @property
    def precedence(self) -> int:
        return PRECEDENCE[self.links[0].sign]

    @property
    def is_test(self) -> bool:
        return self.precedence <= COMPARISON or self.links[-1].sign == "%in%"

    @property
    def operands(self) -> list[Node]:
        return [self.first, *(link.operand for link in self.links)]


Node: TypeAlias = Name | Literal | Members | Dot | Call | Negation | Chain
# What terms are products of.
Atom: TypeAlias = Name | Call


class Parts(NamedTuple):
    """All that follows the response:  terms | absorbed | endogenous ~ instruments.

    Under a loss whose second score has terms of its own, it is  terms | second.
    """

    terms: Node
    absorbed: Node | None = None
    endogenous: Node | None = None
    instruments: Node | None = None
    second: Node | None = None

    @property
    def sides(self) -> list[Node]:
        """The parts that are sums of terms."""
        return [self.terms] if self.second is None else [self.terms, self.second]

    @property
    def nodes(self) -> list[Node]:
        return [node for node in self if node is not None]

    @property
    def tail(self) -> str:
        """The text of all but the terms."""
        shown = zip((" | ", " | ", " ~ ", " | "), self[1:], strict=True)
        return "".join(sign + show(node) for sign, node in shown if node is not None)


def is_call(node: Node, kind: type[Transform]) -> bool:
    return isinstance(node, Call) and isinstance(node.transform, kind)


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, in the order written."""
    yield node
    match node:
        case Negation():
            yield from walk(node.operand)
        case Chain(operands=operands) | Call(arguments=operands):
            for operand in operands:
                yield from walk(operand)


def columns(*nodes: Node) -> list[str]:
    """The columns mentioned, each once."""
    found = (part.name for node in nodes for part in walk(node) if isinstance(part, Name))
    return list(dict.fromkeys(found))


def source_of(column: str) -> str:
    """The column of the data that it is read from."""
    return column.source if isinstance(column, Lagged) else column


def constant_text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(constant_text, value))}]"
    return repr(value).replace("inf", "Inf") if isinstance(value, float) else repr(value)


def in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def spell_column(column: str) -> str:
    return show(Name(0, column))


def show(node: Node, least: int = 0) -> str:
    """Spaced as in Python, but for x^2; in brackets if it binds less tightly than `least`."""
    match node:
        case Name(name=Lagged()):
            return str(node.name)
        case Name(name=name):
            return name if is_bare(name) and name not in TRUTHS else in_backticks(name)
        case Literal():
            return node.name or repr(node.value)
        case Members():
            return constant_text(node.values)
        case Dot():
            return "."
        case Call():
            return node.text
        case Negation():
            own, text = NEGATION, "-" + show(node.operand, NEGATION)
        case Chain():
            own = node.precedence
            left, right = (POWER + 1, POWER) if own == POWER else (own, own + 1)
            if own <= COMPARISON:
                left = right = SUM
            text = show(node.first, left)
            for link in node.links:
                sign = link.sign if link.sign == "^" else f" {link.sign} "
                text += sign + show(link.operand, right)
    return f"({text})" if own < least else text
