"""Columns whose names, written without backticks, also read as syntax: `km/h`, `post-pre`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from leastwise.formula.language.syntax import in_backticks
from leastwise.formula.language.tokens import Token, is_bare, tokenise

# A call of one of these is the function, even beside a column called `log(x)`. Saved models rely
# on that, so the list is closed.
_RESERVED = {"log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "I", "C"}
_RESERVED |= {"center", "scale", "poly", "bs", "ordinal", "words"}


class _Clash(NamedTuple):
    at: int
    name: str
    is_column: bool  # or else the syntax wins


def resolve_clashes(formula: str, header: Sequence[str]) -> tuple[str, list[str]]:
    """The formula with backticks on the columns that win, and those that lose to an operator."""
    text, done, losers = "", 0, []
    for clash in sorted(_clashes(formula, header), key=lambda one: (one.at, -len(one.name))):
        if clash.at < done:
            continue
        if clash.is_column:
            text += formula[done : clash.at] + in_backticks(clash.name)
            done = clash.at + len(clash.name)
        else:
            losers.append(clash.name)
    return text + formula[done:], list(dict.fromkeys(losers))


def _clashes(formula: str, header: Sequence[str]) -> Iterator[_Clash]:
    names = [name for name in header if name in formula and "`" not in name and not is_bare(name)]
    tokens = tokenise(formula) if names else []
    starts = {token.at: place for place, token in enumerate(tokens)}
    ends = {token.end: place + 1 for place, token in enumerate(tokens)}
    enclosing = list(_enclosing_functions(tokens))
    for name in names:
        for at in (at for at in starts if formula.startswith(name, at) and at + len(name) in ends):
            first, last = starts[at], ends[at + len(name)]
            span, before = tokens[first:last], tokens[:first]
            signs = [token.text for token in span if token.kind == "sign"]
            if not signs or "~" in signs or not _is_operand(span, before, tokens[last]):
                continue
            functions = {a.text for a, b in pairwise(span) if _calls(a, b)}
            is_response = all(token[:2] != ("sign", "~") for token in before)
            if functions - _RESERVED or "%" in "".join(signs):
                yield _Clash(at, name, True)
            elif not functions and enclosing[first] != "I" and {*signs} - {"(", ")"}:
                is_outside = enclosing[first] is None
                is_absorbed = "^" in signs and ("sign", "|") in (token[:2] for token in before)
                wins = is_response or is_absorbed or "/" in signs or "|" in signs
                yield _Clash(at, name, is_outside and wins)


def _is_operand(span: Sequence[Token], before: Sequence[Token], after: Token) -> bool:
    """Whether a name could stand in the place of these tokens."""
    has_room = not before or (before[-1].kind == "sign" and before[-1].text not in ")]")
    is_call = bool(before) and _calls(before[-1], span[0])
    return has_room and not is_call and after.kind in ("sign", "end") and after.text != "("


def _calls(token: Token, following: Token) -> bool:
    return token.kind == "name" and following[:2] == ("sign", "(")


def _enclosing_functions(tokens: Sequence[Token]) -> Iterator[str | None]:
    """For each token, the function in whose brackets it is."""
    stack: list[str | None] = [None]
    for place, token in enumerate(tokens):
        yield stack[-1]
        if token[:2] == ("sign", "("):
            is_call = place and _calls(tokens[place - 1], token)
            stack.append(tokens[place - 1].text if is_call else stack[-1])
        elif token[:2] == ("sign", ")"):
            stack.pop()
