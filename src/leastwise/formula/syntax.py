"""The syntax tree, and the one spelling in which each part of it is shown."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from leastwise.formula.tokens import is_bare
from leastwise.transforms.base import Transform

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
COMPARISON, SUM, NEGATION, POWER = 3, 4, 7, 8
PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, COMPARISON),
    **dict.fromkeys("+-", SUM),
    **dict.fromkeys("*/", 5),
    ":": 6,
    **dict.fromkeys(("^", "**"), POWER),
}
TRUTHS = {
    **dict.fromkeys(("True", "TRUE", "true"), True),
    **dict.fromkeys(("False", "FALSE", "false"), False),
}


@dataclass(frozen=True)
class Name:
    at: int  # the place in the formula's text
    name: str


@dataclass(frozen=True)
class Literal:
    at: int
    value: str | bool | int | float


@dataclass(frozen=True)
class Dot:
    at: int


@dataclass(frozen=True)
class Call:
    at: int
    transform: Transform
    argument: Node
    text: str  # as shown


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
    def operands(self) -> list[Node]:
        return [self.first, *(link.operand for link in self.links)]


Node: TypeAlias = Name | Literal | Dot | Call | Negation | Chain
# What terms are products of.
Atom: TypeAlias = Name | Call


def is_call(node: Node, kind: type[Transform]) -> bool:
    return isinstance(node, Call) and isinstance(node.transform, kind)


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, in the order written."""
    yield node
    match node:
        case Call(argument=child) | Negation(operand=child):
            yield from walk(child)
        case Chain():
            for operand in node.operands:
                yield from walk(operand)


def columns(*nodes: Node) -> list[str]:
    """The columns mentioned, each once."""
    found = (part.name for node in nodes for part in walk(node) if isinstance(part, Name))
    return list(dict.fromkeys(found))


def backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def spelled(column: str) -> str:
    return show(Name(0, column))


def show(node: Node, least: int = 0) -> str:
    """Spaced as in Python, but for x^2; in brackets if it binds less tightly than `least`."""
    match node:
        case Name(name=name):
            return name if is_bare(name) and name not in TRUTHS else backticked(name)
        case Literal():
            return repr(node.value)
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
