"""c(y1, y2) ~ x, as a formula for each response."""

from __future__ import annotations

from itertools import pairwise

from leastwise.errors import quoted
from leastwise.formula.language.tokens import Token, fault, tokenise


def formula_for_each(text: str) -> list[str] | None:
    """None unless the whole left side is one call, whose arguments are then the responses."""
    _, opener, *rest = tokens = tokenise(text)
    depth, ends = 0, [opener]
    for token in rest:
        if token.kind != "sign":
            continue
        if depth == 0 and token.text in (",", ")"):
            ends.append(token)
            if token.text == ")":
                break
        depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(token.text, 0)
    tilde = tokens[tokens.index(ends[-1]) + 1]
    if ends[-1].text != ")" or tilde[:2] != ("sign", "~"):
        return None
    responses = [_between(text, *pair) for pair in pairwise(ends)]
    return [f"{response} {text[tilde.at :]}" for response in responses]


def _between(text: str, before: Token, after: Token) -> str:
    if response := text[before.end : after.at].strip():
        return response
    message = f"expected a response before {quoted(after.text)}.\nWrite c(y1, y2) ~ terms."
    raise fault(text, after.at, message)
