"""Cutting a formula into tokens, and pointing at a place in it."""

from __future__ import annotations

import re
import unicodedata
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
    |(?P<backticked>`[^`]*`)
    |(?P<text>"[^"]*"|'[^']*'|[“”„][^“”]*[“”]|[‘’][^‘’]*[‘’])
    |(?P<stray>\S)""",
    re.VERBOSE,
)
# What a word processor or a typeset page puts in place of our signs.
_TYPESET = {"−": "-", "–": "-", "∼": "~", "×": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
_CONTEXT = 36

BACKTICKS = "A name with spaces or signs in it goes in backticks: `sale price`."
_CURES = {"!": f"For 'not', compare with False: I((x %in% [1, 2]) == False). {BACKTICKS}"}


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
    tokens = []
    for match in _TOKEN.finditer(formula):
        kind, text = str(match.lastgroup), match.group()
        if kind == "stray" and text in "`\"'“”„‘’":
            raise fault(formula, match.start(), f"this {text} is never closed.\nAdd its partner.")
        if kind == "stray":
            message = f"{quoted(text)} has no meaning in a formula.\n{_CURES.get(text, BACKTICKS)}"
            raise fault(formula, match.start(), message)
        text = text[1:-1] if kind in ("backticked", "text") else _TYPESET.get(text, text)
        tokens.append(Token(kind, text, *match.span()))
    return [*tokens, Token("end", "", len(formula.rstrip()), len(formula) + 1)]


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
