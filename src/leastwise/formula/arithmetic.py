"""What operators mean inside a function's brackets, and which expressions make sense there."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from leastwise.errors import quoted
from leastwise.formula.syntax import (
    COMPARISON,
    Atom,
    Call,
    Chain,
    Dot,
    Literal,
    Name,
    Negation,
    Node,
    columns,
    show,
)
from leastwise.formula.tokens import fault
from leastwise.matrix.doubledouble import Double, Numbers, like, rounded
from leastwise.sources.table import Want
from leastwise.transforms.base import Learner, Numeric
from leastwise.transforms.categories import Category, Ordinal
from leastwise.transforms.elementwise import Offset, Trials
from leastwise.transforms.words import Words

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&": np.logical_and,
    "|": np.logical_or,
}
_LARGEST_EXACT_POWER = 1024


def operate(sign: str, left: Numbers, right: Numbers) -> Numbers:
    """In the higher precision of the two. A test gives 1 or 0."""
    result: Numbers
    if sign in _ARITHMETIC:
        result = _ARITHMETIC[sign](like(right, left), right)
    elif sign in TESTS:
        result = TESTS[sign](rounded(left), rounded(right)).astype(np.float64)
    elif isinstance(left, Double) and _is_small_whole(rounded(right)):
        result = left ** int(rounded(right))
    else:
        result = rounded(left) ** rounded(right)
    return result


def _is_small_whole(power: Any) -> bool:
    return not np.ndim(power) and abs(power) <= _LARGEST_EXACT_POWER and float(power).is_integer()


def text_comparison(node: Node) -> tuple[Name, Literal] | None:
    """The two sides of `town == "Ely"`, in whichever order they were written."""
    if isinstance(node, Chain) and node.precedence == COMPARISON:
        for column, text in node.operands, node.operands[::-1]:
            if isinstance(column, Name) and isinstance(text, Literal) and type(text.value) is str:
                return column, text
    return None


def wants(node: Node, want: Want = Want.ANY) -> Iterator[tuple[Name, Want]]:
    """Each mention of a column, with what it has to be there."""
    if sides := text_comparison(node):
        yield sides[0], Want.ANY
        return
    match node:
        case Name():
            yield node, want
        case Call(transform=Words()):
            yield from wants(node.argument, Want.TEXT)
        case Call(transform=Category() | Ordinal()):
            yield from wants(node.argument, Want.LABEL)
        case Call(argument=child) | Negation(operand=child):
            yield from wants(child, Want.NUMBER)
        case Chain():
            for operand in node.operands:
                yield from wants(operand, Want.NUMBER)


def check(formula: str, atom: Atom) -> None:
    """Refuse a factor that no data could give a meaning."""
    if isinstance(atom, Name):
        return
    if isinstance(atom.transform, Words) and not isinstance(atom.argument, Name):
        raise fault(formula, atom.argument.at, "words takes a column.\nWrite words(text).")
    with np.errstate(all="ignore"):
        _constant(formula, atom.argument)
    _check_varies(formula, atom)


def _check_varies(formula: str, call: Call) -> None:
    if not columns(call):
        raise fault(
            formula,
            call.at,
            f"{quoted(call.text)} uses no column.\n"
            "A column whose name is a number goes in backticks: `2024`.",
        )


def _constant(formula: str, node: Node) -> Any:
    """Check an expression, and return its value if no column is in it, else None."""
    value: Any = None
    match node:
        case Dot():
            raise fault(formula, node.at, "'.' cannot be inside a function.\nName the column.")
        case Literal(value=str()):
            message = (
                "text in quotes can only be compared with a column.\n"
                'Write I(town == "Ely"); a name with spaces goes in backticks: `sale price`.'
            )
            raise fault(formula, node.at, message)
        case Literal():
            value = np.float64(node.value)
        case Negation():
            value = _constant(formula, node.operand)
            value = None if value is None else -value
        case Call(transform=Offset() | Trials()):
            message = (
                f"{quoted(node.text)} cannot be inside a function.\nPut the function inside it."
            )
            raise fault(formula, node.at, message)
        case Call(transform=Numeric(basis_size=None) as transform):
            value = _constant(formula, node.argument)
            if isinstance(transform, Learner):
                _check_varies(formula, node)
            elif value is not None:
                [value] = transform.apply(value, None)
        case Call():
            message = (
                f"{quoted(node.text)} stands for several columns, so it cannot be inside a "
                "function.\nMake it a term of its own, or multiply it by another with ':'."
            )
            raise fault(formula, node.at, message)
        case Chain() if not text_comparison(node):
            value = _constant(formula, node.first)
            for link in node.links:
                if link.sign == ":":
                    message = "':' has no meaning inside a function.\nMultiply with '*'."
                    raise fault(formula, link.at, message)
                right = _constant(formula, link.operand)
                value = None if value is None or right is None else operate(link.sign, value, right)
    if value is not None and not np.isfinite(value):
        message = f"{quoted(show(node))} is too large, or not a number.\nCorrect the constant."
        raise fault(formula, node.at, message)
    return value
