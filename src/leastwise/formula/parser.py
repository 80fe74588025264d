"""Tokens to a syntax tree, by precedence climbing."""

from __future__ import annotations

import inspect
import math
from typing import Any, NamedTuple

from leastwise import limits
from leastwise.errors import UsageError, listed, nearest, quoted
from leastwise.formula.syntax import (
    COMPARISON,
    NEGATION,
    POWER,
    PRECEDENCE,
    TRUTHS,
    Call,
    Chain,
    Dot,
    Link,
    Literal,
    Name,
    Negation,
    Node,
    show,
)
from leastwise.formula.tokens import BACKTICKS, Token, fault, tokenise
from leastwise.transforms import FUNCTIONS
from leastwise.transforms.base import Transform

_SHAPE = "A formula is the response, '~', and the terms: y ~ x + z."
_CBIND = "cbind takes two counts.\nWrite cbind(successes, failures)."
# What other programs call our functions.
_ELSEWHERE = {
    "ln": "log",
    "factor": "C",
    "as.factor": "C",
    "centre": "center",
    "standardize": "scale",
    "ordered": "ordinal",
    "ns": "bs",
    "cr": "bs",
    "s": "bs",
}


class _Setting(NamedTuple):
    """An argument after the first: always a constant."""

    keyword: str | None
    value: Any

    def __str__(self) -> str:
        text = repr(list(self.value) if isinstance(self.value, tuple) else self.value)
        return f"{self.keyword}={text}" if self.keyword else text


def parse_sides(text: str) -> tuple[Node, Node]:
    """What stands left and right of the '~'."""
    return _Parser(text).sides()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._ahead = tokenise(text)[::-1]
        self._depth = 0
        self._open_calls = 0

    def sides(self) -> tuple[Node, Node]:
        if not any(token[:2] == ("sign", "~") for token in self._ahead):
            raise self._fault(f"the formula has no '~'.\n{_SHAPE}", self._ahead[0])
        if self._sees("~"):
            raise self._fault(f"the formula has no response.\n{_SHAPE}")
        left = self._expression()
        self._expect("~")
        right = self._expression()
        if self._next.kind != "end":
            raise self._unexpected("an operator such as '+'")
        return left, right

    def _expression(self, least: int = 1) -> Node:
        if self._depth > limits.FORMULA_NESTING:
            raise self._fault(
                f"the formula is nested more than {limits.FORMULA_NESTING} deep.\n"
                "Use fewer brackets, or compute this part as a column of the data."
            )
        self._depth += 1
        node = self._operand()
        while (precedence := self._precedence()) >= least:
            links: list[Link] = []
            while self._precedence() == precedence:
                if links and precedence == COMPARISON:
                    raise self._fault("comparisons cannot be chained.\nWrite (1 < x) & (x < 2).")
                sign = self._ahead.pop()
                # Powers alone group from the right.
                operand = self._expression(precedence + (precedence != POWER))
                links.append(Link(sign.at, sign.text, operand))
            node = Chain(node.at, node, tuple(links))
        self._depth -= 1
        return node

    def _operand(self) -> Node:
        token = self._next
        if self._takes("-"):
            return Negation(token.at, self._expression(NEGATION))
        if self._takes("+"):
            return self._expression(NEGATION)
        if self._takes("."):
            return Dot(token.at)
        if self._takes("("):
            inside = self._expression()
            self._expect(")", token)
            return inside
        if token.kind in ("number", "text"):
            return Literal(token.at, self._scalar())
        if token.kind not in ("name", "backticked") or not token.text:
            raise self._unexpected("a column, a function or a bracket")
        self._ahead.pop()
        if token.kind == "name" and self._sees("("):
            return self._call(token)
        if token.kind == "name" and self._open_calls and token.text in TRUTHS:
            return Literal(token.at, TRUTHS[token.text])
        return Name(token.at, token.text)

    def _call(self, function: Token) -> Call:
        if function.text not in FUNCTIONS:
            raise self._fault(_unknown_function(function.text), function)
        bracket = self._ahead.pop()
        if self._next.text in ("x", "text") and function.text != "I":
            self._keyword()
        self._open_calls += 1
        argument = self._expression()
        shown = show(argument)
        if function.text == "cbind":
            if not self._takes(","):
                raise self._fault(_CBIND, function)
            failures = self._expression()
            if self._sees(","):
                raise self._fault(_CBIND, function)
            argument = Chain(argument.at, argument, (Link(failures.at, "+", failures),))
            shown += f", {show(failures)}"
        self._open_calls -= 1
        settings = []
        while self._takes(",") and not self._sees(")"):
            settings.append(_Setting(self._keyword(), self._constant()))
        self._expect(")", bracket)
        try:
            transform = _bind(function.text, settings)
        except UsageError as error:
            raise self._fault(str(error), function) from None
        text = ", ".join([shown, *map(str, settings)])
        return Call(function.at, transform, argument, f"{function.text}({text})")

    def _keyword(self) -> str | None:
        if self._next.kind != "name" or self._ahead[-2][:2] != ("sign", "="):
            return None
        keyword = self._ahead.pop().text
        self._ahead.pop()
        return keyword

    def _constant(self) -> Any:
        """A scalar, or a list of them as Python or R writes one."""
        if self._next[:2] == ("name", "c") and self._ahead[-2][:2] == ("sign", "("):
            self._ahead.pop()
        bracket = self._next
        if not (self._takes("[") or self._takes("(")):
            return self._scalar()
        closer = "]" if bracket.text == "[" else ")"
        items = []
        while not self._sees(closer):
            items.append(self._scalar())
            if not self._takes(","):
                break
        self._expect(closer, bracket)
        return tuple(items)

    def _scalar(self) -> str | bool | int | float:
        is_negative = self._takes("-")
        kind, text, _ = self._next
        value: str | bool | int | float
        if kind == "number":
            value = -float(text) if is_negative else float(text)
            if not math.isfinite(value):
                raise self._fault("this number is too large.\nThe largest is about 1e308.")
            if text.isdigit() and abs(value) <= 2**53:
                value = int(value)
        elif kind == "text" and not is_negative:
            value = text
        elif kind == "name" and not is_negative and (text in TRUTHS or text in ("T", "F")):
            value = text[0] in "Tt"
        else:
            raise self._fault(
                "expected a number, True, False, or text in quotes.\n"
                'Only the first argument of a function can be a column: C(town, base="Ely").'
            )
        self._ahead.pop()
        return value

    @property
    def _next(self) -> Token:
        return self._ahead[-1]

    def _precedence(self) -> int:
        return PRECEDENCE.get(self._next.text, 0) if self._next.kind == "sign" else 0

    def _sees(self, sign: str) -> bool:
        return self._next[:2] == ("sign", sign)

    def _takes(self, sign: str) -> bool:
        return self._sees(sign) and bool(self._ahead.pop())

    def _expect(self, sign: str, opener: Token | None = None) -> None:
        if self._takes(sign):
            return
        if opener and self._next.kind == "end":
            raise self._fault(f"this bracket is never closed.\nAdd a '{sign}'.", opener)
        raise self._unexpected(f"'{sign}'")

    def _unexpected(self, expected: str) -> UsageError:
        kind, text, _ = self._next
        if kind == "end":
            return self._fault(f"the formula ends too soon.\nAdd {expected}.")
        cures = {
            "~": _SHAPE,
            "=": "To compare, write '=='.",
            ",": "Join terms with '+'.",
            ")": "Remove the bracket, or add what is missing before it.",
        }
        cure = cures.get(text, BACKTICKS) if kind == "sign" else BACKTICKS
        return self._fault(f"expected {expected}, but found {quoted(text)}.\n{cure}")

    def _fault(self, message: str, token: Token | None = None) -> UsageError:
        return fault(self._text, (token or self._next).at, message)


def _bind(function: str, settings: list[_Setting]) -> Transform:
    parameters = inspect.signature(FUNCTIONS[function]).parameters
    usage = f"Write {function}({', '.join(['x', *parameters])})."
    if len(settings) > len(parameters):
        raise UsageError(f"{function} was given too many arguments.\n{usage}")
    given = {}
    for place, (keyword, value) in zip(parameters, settings, strict=False):
        name = keyword or place
        if name not in parameters:
            raise UsageError(f"{function} has no argument {quoted(name)}.\n{usage}")
        if name in given:
            raise UsageError(f"{function} was given {quoted(name)} twice.\n{usage}")
        given[name] = value
    required = [name for name, one in parameters.items() if one.default is one.empty]
    if missing := [name for name in required if name not in given]:
        raise UsageError(f"{function} needs {listed(missing)}.\n{usage}")
    return FUNCTIONS[function](**given)


def _unknown_function(name: str) -> str:
    last = name.rpartition(".")[2]  # np.log
    meant = last if last in FUNCTIONS else _ELSEWHERE.get(name)
    cure = f"Did you mean {quoted(meant)}?" if meant else nearest(name, FUNCTIONS)
    return (
        f"there is no function {quoted(name)}.\n{cure} "
        "A column with brackets in its name goes in backticks: `mass (g)`."
    )
