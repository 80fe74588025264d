"""Reading linear restrictions such as `2*a - b = 1, c = d = 0`. Nothing is evaluated as code."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats
from leastwise.errors import UsageError, nearest, quoted

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_END_OF_NAME = re.compile(r"(?<=\S)(?=\s*(?:[-+*/=,)]|\Z))")
_UNKNOWN_NAME = re.compile(r"(?:`[^`]*`|\[[^\]]*\]|\([^)]*\)|[^-+*/=,)])+")
_EXAMPLE = "Write restrictions such as 'a = b' or '2*a - b = 1, c = 0'."


def restrictions(hypothesis: str | Sequence[str], terms: Sequence[str]) -> Floats:
    """A row [r, c] for each restriction r·b + c = 0 on the coefficients b of `terms`."""
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if not (isinstance(texts, Sequence) and texts and all(isinstance(one, str) for one in texts)):
        raise UsageError(f"a hypothesis is text, or a list of texts.\n{_EXAMPLE}")
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.array([row for text in texts for row in _Reader(text, terms).equations()])
    if not np.isfinite(rows).all():
        raise UsageError("a number in the hypothesis is too large for float64.\nScale it down.")
    return rows


class _Reader:
    """Recursive descent. A value is a row of multipliers, one per term, and then a constant."""

    def __init__(self, text: str, terms: Sequence[str]) -> None:
        self.text, self.terms, self.at, self.depth = text, terms, 0, 0
        self.places = {term: place for place, term in enumerate(terms)}
        counts = Counter(map(_loosely, terms))
        self.loose = {_loosely(t): j for j, t in enumerate(terms) if counts[_loosely(t)] == 1}
        self.reach = 2 * max(map(len, terms)) + 20

    def equations(self) -> list[Floats]:
        rows: list[Floats] = []
        while True:
            sides = [self._sum()]
            while self._take("==") or self._take("="):
                sides.append(self._sum())
            rows += [left - right for left, right in itertools.pairwise(sides)] or sides
            if not self._take(","):
                break
        if self.at < len(self.text):
            raise self._fault(f"has {quoted(self.text[self.at :])} where it should end")
        return rows

    def _sum(self) -> Floats:
        total = self._product()
        while sign := self._take("+") or self._take("-"):
            total = total + self._product() * (1 if sign == "+" else -1)
        return total

    def _product(self) -> Floats:
        value = self._signed()
        while sign := self._take("*") or self._take("/"):
            other = self._signed()
            if sign == "*" and other[:-1].any():
                value, other = other, value
            if other[:-1].any():
                raise self._fault(
                    "is not linear: terms can be multiplied or divided by numbers only"
                )
            if sign == "/" and not other[-1]:
                raise self._fault("divides by 0")
            value = value * other[-1] if sign == "*" else value / other[-1]
        return value

    def _signed(self) -> Floats:
        value, sign = np.zeros(len(self.terms) + 1), 1
        while (place := self._term()) is None and (mark := self._take("-") or self._take("+")):
            sign = -sign if mark == "-" else sign
        if place is not None:
            value[place] = 1.0
        elif self._take("("):
            self.depth += 1
            if self.depth > limits.FORMULA_NESTING:
                raise self._fault("has too many brackets inside one another")
            value = self._sum()
            if not self._take(")"):
                raise self._fault("lacks a closing bracket")
            self.depth -= 1
        elif number := _NUMBER.match(self.text, self.at):
            value[-1], self.at = float(number[0]), number.end()
        elif name := _UNKNOWN_NAME.match(self.text, self.at):
            wanted = name[0].strip()
            levels = [term for term in self.terms if term.startswith(wanted + "[")]
            offer = nearest("" if levels else wanted, levels or self.terms)
            raise UsageError(f"the model has no coefficient {quoted(wanted)}.\n{offer}")
        else:
            raise self._fault("lacks a term or a number")
        return sign * value

    def _term(self) -> int | None:
        """The longest name that starts here, since names may hold signs and commas themselves."""
        self._take("")
        rest = self.text[self.at : self.at + self.reach]
        for end in reversed([match.start() for match in _END_OF_NAME.finditer(rest)]):
            place = self.places.get(rest[:end], self.loose.get(_loosely(rest[:end])))
            if place is not None and not _NUMBER.fullmatch(rest[:end]):
                self.at += end
                return place
        return None

    def _take(self, sign: str) -> str:
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        if not self.text.startswith(sign, self.at):
            return ""
        self.at += len(sign)
        return sign

    def _fault(self, what: str) -> UsageError:
        return UsageError(f"the hypothesis {quoted(self.text)} {what}.\n{_EXAMPLE}")


def _loosely(name: str) -> str:
    """Without backticks, or spaces after commas."""
    return re.sub(r"`|(?<=,)\s+", "", name)
