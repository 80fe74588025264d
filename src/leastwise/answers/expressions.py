"""What a user may ask about: functions of a fit's coefficients, and whole terms."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError, quoted
from leastwise.formula.language.hypotheses import EXAMPLE, Reader, normal_form
from leastwise.results import Fit

_END_OF_TERM = re.compile(r"(?<=\S)(?=(\s*(?:==?\s*0\s*)?)(?:,|\Z))")


def restrictions(
    hypothesis: str | Sequence[str], fit: Fit, only_linear: bool = False
) -> tuple[Floats, Ints]:
    """A row [r, c] for each restriction r·b + c = 0 on the coefficients b of `fit.terms`, and the
    terms that are named. One that is not linear is replaced by its tangent at the estimates."""
    reader = _FitReader(fit)
    with np.errstate(all="ignore"):
        rows = np.array([row for text in _texts(hypothesis) for row in reader.equations(text)])
    if not np.isfinite(rows).all():
        raise UsageError("a number in the hypothesis is too large for float64.\nScale it down.")
    if only_linear and not reader.is_linear:
        raise UsageError(
            "a test of several responses takes only linear restrictions.\n"
            "Write a = 2 * b for a / b = 2, or test each response by its own model."
        )
    return rows, np.array(sorted(reader.named), dtype=np.intp)


def expressions(written: str | Sequence[str], fit: Fit) -> list[Expression]:
    """They are separated by commas. A whole term stands for each of its coefficients."""
    reader = _FitReader(fit)
    with np.errstate(all="ignore"):
        found = [one for text in _texts(written) for one in reader.expressions(text)]
    return list({one.name: one for one in found}.values())


def fitted_places_by_term(fit: Fit) -> list[Ints]:
    """For each term of the formula, its coefficients' places in the flattened `coef`."""
    places = np.arange(fit.coef.size).reshape(fit.coef.shape)[:, 1:]
    is_fitted = (fit.is_term & ~np.isnan(fit.coef)).ravel()
    return [(at := places[:, term.columns].ravel())[is_fitted[at]] for term in fit.design.terms]


@dataclass(frozen=True, eq=False)
class Expression:
    """A function of the coefficients of `fit.terms`."""

    name: str
    named: Ints  # the coefficients that it depends on
    linear: Floats | None  # if it is linear: their multipliers, and then a constant
    reader: _FitReader | None = None

    @classmethod
    def of_coefficient(cls, fit: Fit, place: int) -> Expression:
        return cls(fit.terms[place], np.array([place]), np.array([1.0, 0.0]))

    def at(self, estimates: Floats) -> tuple[float, Floats]:
        """Its value, and its gradient in those it names; NaN where it has none."""
        point, row = np.append(estimates[self.named], 1.0), self.linear
        if row is None:
            assert self.reader is not None
            row = self.reader.tangent(self.name, estimates)[np.append(self.named, -1)]
        return float(row @ point), row[:-1]

    def values(self, estimates: Floats) -> Floats:
        """At each row of estimates."""
        if self.linear is None:
            return np.array([self.at(row)[0] for row in estimates])
        return np.asarray(estimates[:, self.named] @ self.linear[:-1] + self.linear[-1])


def _texts(written: str | Sequence[str]) -> Sequence[str]:
    texts = [written] if isinstance(written, str) else written
    if not (isinstance(texts, Sequence) and texts and all(isinstance(one, str) for one in texts)):
        raise UsageError(f"a hypothesis is text, or a list of texts.\n{EXAMPLE}")
    return texts


class _FitReader(Reader):
    def __init__(self, fit: Fit) -> None:
        super().__init__("", fit.terms, _point(fit.estimates))
        self.fit = fit

    def equations(self, text: str) -> Iterator[Floats]:
        for _ in self._items(text):
            if (places := self._whole_term()) is not None:
                self.named.update(places)
                yield from (np.eye(1, len(self.point), place)[0] for place in places)
                continue
            sides = [self._sum()]
            while self._take("==") or self._take("="):
                sides.append(self._sum())
            yield from [left - right for left, right in itertools.pairwise(sides)] or sides

    def expressions(self, text: str) -> Iterator[Expression]:
        for start in self._items(text):
            if (places := self._whole_term()) is not None:
                yield from (Expression.of_coefficient(self.fit, place) for place in places)
                continue
            self.named, self.is_linear = set(), True
            row, named = self._sum(), np.array(sorted(self.named), dtype=np.intp)
            if self._take("="):
                raise UsageError(
                    f"{quoted(text)} is an equation, and an interval is of an expression.\n"
                    "Write one such as 'a - b' or 'a / b'."
                )
            if not (np.isfinite(row).all() and row[:-1].any()):
                raise self._fault("has no slope in any coefficient")
            linear = row[np.append(named, -1)] if self.is_linear else None
            yield Expression(text[start : self.at].strip(), named, linear, self)

    def tangent(self, text: str, estimates: Floats) -> Floats:
        """Of one expression, at other coefficients. It is NaN where there is none."""
        self.text, self.at, self.depth, self.point = text, 0, 0, _point(estimates)
        try:
            with np.errstate(all="ignore"):
                return self._sum()
        except UsageError:
            return np.full(len(self.point), np.nan)

    def _items(self, text: str) -> Iterator[int]:
        """Where each starts, for the caller to read it."""
        self.text, self.at = text, 0
        yield 0
        while self._take(","):
            yield self.at
        if self.at < len(text):
            raise self._fault(f"has {quoted(text[self.at :])} where it should end")

    @cached_property
    def _whole_terms(self) -> dict[str, Ints]:
        """The coefficients that were fitted, of each term that is not itself one's name."""
        both = zip(self.fit.design.terms, fitted_places_by_term(self.fit), strict=True)
        return {
            normal_form(term.name): np.searchsorted(self.fit.places, places)
            for term, places in both
            if term.name not in self.places and normal_form(term.name) not in self.loose
        }

    def _whole_term(self) -> list[int] | None:
        """If a term's name stands here by itself, or as `name = 0`."""
        self._take("")
        rest = self.text[self.at : self.at + self.reach]
        for end in _END_OF_TERM.finditer(rest):
            name = rest[: end.start()]
            if (places := self._whole_terms.get(normal_form(name))) is not None:
                if not len(places):
                    raise UsageError(
                        f"the fit has no coefficient for {quoted(name)}.\nIts warnings say why."
                    )
                self.at += end.end(1)
                return list(places.tolist())
        return None


def _point(estimates: Floats) -> Floats:
    return np.append(np.nan_to_num(estimates, nan=1.0), 1.0)
