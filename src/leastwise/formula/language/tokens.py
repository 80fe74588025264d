"""Cutting a formula into tokens, reading them in order, and pointing at a place in it."""

from __future__ import annotations

import contextlib
import re
import unicodedata
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from leastwise import limits
from leastwise.errors import UsageError, printable, quoted

# Beyond ASCII all but spaces, quotes and signs may be in a name: \w alone lacks the vowel signs
# of many scripts.
_LETTER = r"(?:[\w.]|[^\x00-\x9f\s“”„‘’−–∼×÷≤≥≠])"
_TOKEN = re.compile(
    rf"""(?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?!{_LETTER}))
    |(?P<sign>\*\*|[<>=!]=|%in%|%/?%|[-~+*/%:^()\[\],=<>&|−–∼×÷≤≥≠]|\.(?!{_LETTER}))
    |(?P<name>{_LETTER}+(?:::{_LETTER}+(?=\s*\())?)
    |(?P<backticked>(?:`[^`]*`)+)
    |(?P<text>"[^"]*"|'[^']*'|[“”„][^“”]*[“”]|[‘’][^‘’]*[‘’])
    |(?P<stray>\S)""",
    re.VERBOSE,
)
# What a word processor or a typeset page puts in place of our signs.
_TYPESET = {"−": "-", "–": "-", "∼": "~", "×": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
_CONTEXT = 36

_WORDS = ("name", "number")
_STRAY_CURES = {
    "!": "For 'not', compare with False: I((x %in% [1, 2]) == False).",
    "$": "Name a column without its table: x, not data$x.",
    **dict.fromkeys("{}", "Arithmetic goes inside I(), as in I(x * z)."),
    ";": "Join terms with '+'.",
}
SHAPE = "A formula is the response, '~', and the terms: y ~ x + z."
_PARTS = "The parts are y ~ terms | absorbed | endogenous ~ instruments, with no brackets."
_INSTRUMENTS = (
    "Instruments come after a '|', with no brackets: y ~ controls | endogenous ~ instruments."
)


class Token(NamedTuple):
    kind: str  # a group of `_TOKEN`, or "end"
    text: str  # without quotes or backticks
    at: int
    end: int


def tokenise(formula: str) -> list[Token]:
    if len(formula) > limits.FORMULA_LENGTH:
        raise UsageError(
            f"the formula has {len(formula):,} characters; the limit is "
            f"{limits.FORMULA_LENGTH:,}.\nWrite '.' for all the other columns."
        )
    if broken := re.search("[\ud800-\udfff]", formula):
        raise fault(formula, broken.start(), "the formula is not valid text.\nType it in UTF-8.")
    tokens: list[Token] = []
    for match in _TOKEN.finditer(formula):
        kind, text = str(match.lastgroup), match.group()
        if kind == "stray" and text in "`\"'“”„‘’":
            raise fault(formula, match.start(), f"this {text} is never closed.\nAdd its partner.")
        if kind == "stray":
            cure = _STRAY_CURES.get(text, "Remove it.")
            follows_word = bool(tokens) and tokens[-1].kind in _WORDS
            if follows_word or (text not in _STRAY_CURES and is_bare(formula[match.end() :][:1])):
                cure += " If it is part of a column's name, put that name in backticks."
            raise fault(
                formula, match.start(), f"{quoted(text)} has no meaning in a formula.\n{cure}"
            )
        text = text[1:-1] if kind in ("backticked", "text") else _TYPESET.get(text, text)
        text = text.replace("``", "`") if kind == "backticked" else text
        tokens.append(Token(kind, text, *match.span()))
    return [*tokens, Token("end", "", len(formula.rstrip()), len(formula) + 1)]


class Cursor:
    """To see a token leaves it in place, and to take it moves on."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.open_calls = 0  # inside any, operators are arithmetic
        self._all = tokenise(text)
        self._ahead = self._all[::-1]
        self.take = self._ahead.pop

    @property
    def next(self) -> Token:
        return self._ahead[-1]

    @property
    def after_next(self) -> Token:
        return self._ahead[-2]

    @property
    def rest(self) -> list[Token]:
        return self._ahead[::-1]

    def sees(self, sign: str) -> bool:
        return self.next[:2] == ("sign", sign)

    def takes(self, sign: str) -> bool:
        return self.sees(sign) and bool(self.take())

    def expect(self, sign: str, opener: Token | None = None) -> None:
        if self.takes(sign):
            return
        if opener and self.next.kind == "end":
            raise self.fault(f"this bracket is never closed.\nAdd a '{sign}'.", opener)
        raise self.unexpected(f"'{sign}'")

    def unexpected(self, expected: str) -> UsageError:
        kind, text, *_ = self.next
        if kind == "end":
            return self.fault(f"the formula ends too soon.\nAdd {expected}.")
        cures = {
            "~": _PARTS if "|" in self.text else f"{SHAPE} {_INSTRUMENTS}",
            "|": _PARTS,
            "=": "To compare, write '=='." + ("" if self.open_calls else f" {_INSTRUMENTS}"),
            "%/%": "Write floor(a / b).",
            "/": "For a whole quotient, write floor(a / b).",
            "&": "For 'both', write one '&'.",
            ",": "Join terms with '+'.",
            ")": "Remove the bracket, or add what is missing before it.",
        }
        if re.search(r"~.*\[.*~", self.text, re.DOTALL):
            cures["["] = _INSTRUMENTS
        elif "|" in self.text[: self.next.at]:
            cures["["] = "Only intercepts are absorbed; for a slope in each level, add x:C(g)."
        words = {"and": "For 'both', write '&'.", "or": "For 'either', write '|'."}
        words["in"] = "Write x %in% [1, 2]."
        cure = (cures if kind == "sign" else words).get(text.lower()) or self._general_cure()
        return self.fault(f"expected {expected}, but found {quoted(text)}.\n{cure}")

    def _general_cure(self) -> str:
        """Backticks are offered only for words that stand side by side."""
        place = len(self._all) - len(self._ahead)
        before = list(takewhile(_is_word, reversed(self._all[:place])))
        after = list(takewhile(_is_word, self._all[place:]))
        if self.next.kind == "sign":
            return "Remove it, or add what is missing before it."
        cure = "Put an operator before it."
        if before and after:
            name = printable(self.text[before[-1].at : after[-1].end])
            return f"{cure} If this is one column, it goes in backticks: `{name}`."
        return cure

    def call_as_name(self, name: Token) -> str | None:
        """The text of a call that could be a column, such as `mass (g)`. Its bracket is next."""
        found = re.compile(r"\s*\([^(),=`]*\)").match(self.text, name.end)
        return found and self.text[name.at : found.end()]

    def fault(self, message: str, token: Token | None = None) -> UsageError:
        return fault(self.text, (token or self.next).at, message)

    def sees_call(self) -> bool:
        return self.next.kind == "name" and self.after_next[:2] == ("sign", "(")

    def sees_list(self) -> bool:
        return self.sees("[") or (self.sees_call() and self.next.text == "c")

    def sees_keyword(self) -> bool:
        return self.next.kind == "name" and self.after_next[:2] == ("sign", "=")

    @contextlib.contextmanager
    def pointing_at(self, token: Token) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise self.fault(str(error), token) from None

    def keyword(self) -> str | None:
        if not self.sees_keyword():
            return None
        keyword = self.take().text
        self.take()
        return keyword

    def list_closer(self) -> str | None:
        """Take the start of a list, as Python or R writes one, if there is one."""
        if self.sees_call() and self.next.text == "c":
            self.take()
        return "]" if self.takes("[") else ")" if self.takes("(") else None


def _is_word(token: Token) -> bool:
    return token.kind in _WORDS


def is_bare(name: str) -> bool:
    """Whether a name reads as one without backticks."""
    match = _TOKEN.match(name)
    return match is not None and match.lastgroup == "name" and match.end() == len(name)


def fault(formula: str, at: int, message: str) -> UsageError:
    """The message, then the formula around a place with a caret under it."""
    start, end = max(at - _CONTEXT, 0), at + _CONTEXT
    if len(formula) <= 2 * _CONTEXT:
        start, end = 0, len(formula)
    before = ("..." if start else "") + _on_one_line(formula[start:at])
    after = _on_one_line(formula[at:end]) + ("..." if end < len(formula) else "")
    return UsageError(f"{message}\n  {before}{after}\n  {' ' * sum(map(_cells, before))}^")


def _on_one_line(text: str) -> str:
    return printable(re.sub(r"\s", " ", text))


def _cells(char: str) -> int:
    """How wide a terminal draws a character."""
    if unicodedata.category(char) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1
