"""What operators mean inside a function's brackets, and which expressions make sense there."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from leastwise.errors import quoted
from leastwise.formula.language.syntax import (
    COMPARISON,
    Atom,
    Call,
    Chain,
    Dot,
    Link,
    Literal,
    Members,
    Name,
    Negation,
    Node,
    columns,
    show,
)
from leastwise.formula.language.tokens import fault
from leastwise.matrix.doubledouble import Numbers, as_float64, in_precision_of
from leastwise.sources.table import Want
from leastwise.transforms.bands import Bands
from leastwise.transforms.base import Combination, Learner, Numeric
from leastwise.transforms.categories import Category, Level, Ordinal
from leastwise.transforms.combinations import Choice, power
from leastwise.transforms.elementwise import Identity, Offset
from leastwise.transforms.events import Multiplier
from leastwise.transforms.responses import LeftSide, Surv
from leastwise.transforms.words import Hash, Words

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
    "%in%": np.isin,
}
REMAINDERS = ("%", "%%")
EQUALITIES = ("==", "!=", "%in%")
_CODE = re.compile(r"\s*[-+]?[\d.]+(?:[eE]\d+)?\s*")


def operate(sign: str, left: Numbers, right: Numbers) -> Numbers:
    """In the higher precision of the two. A test gives 1 or 0."""
    result: Numbers
    if sign in _ARITHMETIC:
        result = _ARITHMETIC[sign](in_precision_of(right, left), right)
    elif sign in TESTS:
        result = TESTS[sign](as_float64(left), as_float64(right)).astype(np.float64)
    elif sign in REMAINDERS:
        result = np.mod(as_float64(left), as_float64(right))
    else:
        result = power(left, right)
    return result


def text_comparison(node: Node) -> tuple[Name, tuple[Level, ...]] | None:
    """The column and the constants of `town == "Ely"`, in either order, or of `town %in% [...]`.
    What the constants mean depends on the column's kind."""
    match node:
        case Chain(operands=[Name() as column, Members(values=values)]):
            return column, values
        case Chain(
            operands=[Name() as column, Literal(value=str(text))]
            | [Literal(value=str(text)), Name() as column]
        ) if node.precedence == COMPARISON:
            return column, (text,)
    return None


def equated_columns(node: Node) -> tuple[Name, Name] | None:
    """The columns of `a == b` or `a != b`, which may hold text."""
    match node:
        case Chain(operands=[Name() as left, Name() as right], links=[Link(sign="==" | "!=")]):
            return left, right
    return None


def is_text(node: Node) -> bool:
    """Whether it gives labels of its own, whatever the data: cut(x, 3), ifelse(t, "a", "b")."""
    match node:
        case Literal():
            return isinstance(node.value, str)
        case Call(transform=Bands() as bands):
            return bands.labels is not False
        case Call(transform=Choice()):
            return any(map(is_text, node.arguments[1:]))
        case Call(transform=Identity()) if not isinstance(node.transform, Offset):
            return isinstance(node.argument, Call) and is_text(node.argument)
    return False


def wants(node: Node, want: Want = Want.ANY) -> Iterator[tuple[Name, Want]]:
    """Each mention of a column, with what it has to be there."""
    if sides := text_comparison(node):
        # Digits in quotes are a code, and '0110' is not '110'.
        is_code = any(isinstance(one, str) and _CODE.fullmatch(one) for one in sides[1])
        is_equality = isinstance(node, Chain) and node.links[0].sign in EQUALITIES
        yield sides[0], Want.LABEL if is_code and is_equality else Want.ANY
        return
    match node:
        case Name():
            yield node, want
        case Chain() if pair := equated_columns(node):
            yield from ((column, Want.ANY) for column in pair)
        case Call(transform=Multiplier(), argument=Name() as column):
            yield column, Want.ANY
        case Call(transform=Surv(), arguments=[*times, event]):
            for time in times:
                yield from wants(time, Want.NUMBER)
            yield from wants(event)  # so that one in words can be told what to do
        case Call(transform=Words()):
            yield from wants(node.argument, Want.TEXT)
        case Call(transform=Category() | Ordinal() | Hash()):
            for argument in node.arguments:
                yield from wants(argument, Want.LABEL)
        case Call(transform=Choice()) if is_text(node):
            yield from wants(node.argument, Want.NUMBER)
            for branch in node.arguments[1:]:
                yield from wants(branch, Want.TEXT)
        case Negation():
            yield from wants(node.operand, Want.NUMBER)
        case Chain(operands=operands) | Call(arguments=operands):
            for operand in operands:
                yield from wants(operand, Want.NUMBER)


def check(formula: str, atom: Atom) -> None:
    """Refuse a factor that no data could give a meaning."""
    if isinstance(atom, Name):
        return
    if isinstance(atom.transform, Words) and not isinstance(atom.argument, Name):
        raise fault(formula, atom.argument.at, "words takes a column.\nWrite words(text).")
    with np.errstate(all="ignore"):
        is_category = isinstance(atom.transform, Category | Ordinal)
        if is_category and isinstance(atom.argument, Call) and is_text(atom.argument):
            _check_text(formula, atom.argument)
        elif isinstance(atom.transform, Hash):
            for argument in atom.arguments:
                (_check_text if is_text(argument) else _constant)(formula, argument)
        elif is_text(atom):
            _check_text(formula, atom)
        else:
            for argument in atom.arguments:
                _constant(formula, argument)
    _check_varies(formula, atom)


def _check_text(formula: str, node: Node) -> None:
    match node:
        case Name() | Literal(value=str()):
            pass
        case _ if not is_text(node):
            message = (
                f"one branch of ifelse is text, but {quoted(show(node))} is a number.\n"
                "Make both text in quotes, or both numbers."
            )
            raise fault(formula, node.at, message)
        case Call(transform=Choice(), arguments=(test, *branches)):
            _constant(formula, test)
            _check_varies(formula, node)
            for branch in branches:
                _check_text(formula, branch)
        case Call(transform=Bands()):
            _constant(formula, node.argument)
            _check_varies(formula, node)
        case Call():
            _check_text(formula, node.argument)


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
        case Members():
            for member in node.values:
                _constant(formula, Literal(node.at, member))
        case Negation():
            value = _constant(formula, node.operand)
            value = None if value is None else -value
        case Call(transform=Offset() | LeftSide()):
            message = (
                f"{quoted(node.text)} cannot be inside a function.\nPut the function inside it."
            )
            raise fault(formula, node.at, message)
        case Call() if is_text(node):
            message = (
                f"{quoted(node.text)} is a category, so it cannot be used as a number.\n"
                "Make it a term of its own, or multiply it by another with ':'."
            )
            raise fault(formula, node.at, message)
        case Call(transform=Combination() as combination):
            values = [_constant(formula, argument) for argument in node.arguments]
            if isinstance(combination, Choice):
                _check_varies(formula, node)
            if all(one is not None for one in values):
                value = combination.combine(*values)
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
