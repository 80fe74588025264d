"""Reading the numbers, text, ranges and lists in a formula, as Python or R writes them."""

from __future__ import annotations

import math

from leastwise.formula.language.syntax import TRUTHS
from leastwise.formula.language.tokens import Cursor
from leastwise.transforms.base import Constant
from leastwise.transforms.categories import Level

_INFINITIES = ("Inf", "inf", "np.inf", "numpy.inf")
_LONGEST_RANGE = 10_000


def read_constant(tokens: Cursor) -> Constant:
    """A scalar, or a list of them as Python or R writes one."""
    bracket = tokens.after_next if tokens.sees_call() else tokens.next
    if not (closer := tokens.list_closer()):
        return _read_range(tokens)
    items: list[Level] = []
    while not tokens.sees(closer):
        item = _read_range(tokens)
        items += item if isinstance(item, tuple) else [item]
        if not tokens.takes(","):
            break
    tokens.expect(closer, bracket)
    return tuple(items)


def _read_range(tokens: Cursor) -> Constant:
    """A scalar, or the whole numbers 6:8 as R writes them."""
    token, first = tokens.next, read_scalar(tokens)
    if not tokens.takes(":"):
        return first
    last = read_scalar(tokens)
    if not (type(first) is int and type(last) is int and 0 <= last - first < _LONGEST_RANGE):
        message = (
            f"a range runs up through whole numbers, {_LONGEST_RANGE:,} at most.\n"
            "Write 6:8, or list the values."
        )
        raise tokens.fault(message, token)
    return tuple(range(first, last + 1))


def read_scalar(tokens: Cursor) -> Level:
    is_negative = tokens.takes("-")
    kind, text, *_ = tokens.next
    value: Level
    if kind == "number":
        value = -float(text) if is_negative else float(text)
        if not math.isfinite(value):
            raise tokens.fault("this number is too large.\nThe largest is about 1e308.")
        if text.isdigit():
            value = -int(text) if is_negative else int(text)
    elif kind == "name" and text in _INFINITIES:
        value = -math.inf if is_negative else math.inf
    elif kind == "text" and not is_negative:
        value = text
    elif kind == "name" and not is_negative and (text in TRUTHS or text in ("T", "F")):
        value = text[0] in "Tt"
    else:
        raise tokens.fault(
            "expected a number, True, False, or text in quotes.\n"
            "This cannot be a column or a computation. Write its value, as in "
            'C(town, base="Ely") or censored(y, low=0).'
        )
    tokens.take()
    return value
