"""What the test of each term asks, in sequence or of type II or III, as rows over `Fit.coef`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.answers.expressions import fitted_places_by_term
from leastwise.answers.refits import is_settled
from leastwise.answers.sum_coding import has_full_coding, sum_coded_rows
from leastwise.arrays import Floats, Ints
from leastwise.errors import Caveat, UsageError, listed, quoted
from leastwise.formula.values.layout import Term
from leastwise.results import Fit

TYPES = {1: "I", 2: "II", 3: "III"}


class TermHypothesis(NamedTuple):
    """That the last `df` of the `rows` are 0, given that those before them are."""

    df: int
    rows: Floats | None  # None where the fit does not settle them
    absent: Sequence[int] | None  # the terms lacking meanwhile, if the test is of omitting this one

    @property
    def given(self) -> Floats:
        assert self.rows is not None
        return self.rows[: len(self.rows) - self.df]


def check_type(kind: int) -> None:
    if isinstance(kind, bool) or kind not in tuple(TYPES):
        raise UsageError(
            f"there is no type {quoted(kind)} of anova.\nPass 1 to test the terms in sequence, 2 "
            "for each given those that do not contain it, or 3 for each given all the others."
        )


def term_hypotheses(fit: Fit, kind: int) -> Iterator[TermHypothesis]:
    """One for each term. A smooth's has no rows of its own."""
    bases = fit.places[fit.is_basis]
    places = [one[~np.isin(one, bases)] for one in fitted_places_by_term(fit)]
    return {1: _in_sequence, 2: _type_two, 3: _type_three}[kind](fit, places)


def no_test(terms: Sequence[str]) -> Caveat:
    return Caveat(
        "no_test",
        f"there is no test of {listed(terms, most=5)}. It rests on coefficients that were dropped "
        "or constrained, or have no standard error, as when a combination of levels has no rows "
        "or a later term repeats it; or on more than the rows or clusters can test at once.",
        "The model's warnings may say which. Another type of test may not need them.",
    )


def _in_sequence(fit: Fit, places: list[Ints]) -> Iterator[TermHypothesis]:
    """The rows of each are the first of those of the one before."""
    rows = fit.unit_contrasts(np.concatenate([np.arange(0), *reversed(places)]))
    for j, own in enumerate(places):
        yield TermHypothesis(len(own), rows, range(j + 1, len(places)))
        rows = rows[: len(rows) - len(own)]


def _type_two(fit: Fit, places: list[Ints]) -> Iterator[TermHypothesis]:
    terms, repeats = fit.design.terms, _Repeats(fit)
    interactions = [(j, {*one.factors}) for j, one in enumerate(terms) if one.factors[1:]]
    coded = _sum_coded(fit, places) if has_full_coding(fit.design) else [None] * len(terms)
    for j, (term, own, sum_coded) in enumerate(zip(terms, places, coded, strict=True)):
        absent = [k for k, factors in interactions if factors > {*term.factors}]
        given = np.concatenate([np.arange(0), *(places[k] for k in reversed(absent))])
        rows = fit.unit_contrasts(own)
        if sum_coded is not None:
            rows = _unshared(fit, sum_coded, own, [terms[k] for k in (j, *absent)])
        is_whole, is_repeated = len(rows) == len(own), repeats.involve(j, own, absent)
        yield TermHypothesis(
            len(rows),
            None if is_repeated else np.vstack([fit.unit_contrasts(given), rows]),
            absent if is_whole else None,
        )


def _unshared(fit: Fit, sum_coded: Floats, own: Ints, lacking: list[Term]) -> Floats:
    """In a:x + b:x, the first term's columns carry the common slope of x, which the second would
    carry without it. Only the combinations that are free of the other terms are its own."""
    is_other = np.ones(fit.coef.shape, dtype=np.bool_)
    for term in lacking:
        is_other[:, 1:][:, term.columns] = False
    shared = sum_coded[:, is_other.ravel()]
    if not (shared := shared[:, shared.any(axis=0)]).size:
        return fit.unit_contrasts(own)
    free = np.linalg.svd(shared).U[:, np.linalg.matrix_rank(shared) :]
    return np.asarray(free.T @ sum_coded[:, own] @ fit.unit_contrasts(own))


def _type_three(fit: Fit, places: list[Ints]) -> Iterator[TermHypothesis]:
    is_dropped, repeats = np.isnan(fit.coef.ravel()), _Repeats(fit)
    for j, (own, rows) in enumerate(zip(places, _sum_coded(fit, places), strict=True)):
        is_open = rows[:, is_dropped].any() or repeats.involve(j, own, [])
        yield TermHypothesis(len(rows), None if is_open else rows, None)


def _sum_coded(fit: Fit, places: list[Ints]) -> Iterator[Floats]:
    """For each term, the coefficients at its places as they would be under sum coding."""
    numbers = np.arange(fit.coef.size).reshape(fit.coef.shape)[:, 1:]
    for term, own, coded in zip(fit.design.terms, places, sum_coded_rows(fit.design), strict=True):
        by_score = np.kron(np.eye(len(fit.coef)), np.pad(coded, ((0, 0), (1, 0))))
        rows = np.asarray(by_score[np.isin(numbers[:, term.columns].ravel(), own)], np.float64)
        rows[:, ~fit.is_term.ravel()] = 0.0
        yield rows


class _Repeats:
    """Where a later term lost columns because they repeat this one, as towns do their regions,
    this one's coefficients speak only of the columns that happened to go."""

    def __init__(self, fit: Fit) -> None:
        self._terms, self._unsettled = fit.design.terms, fit.places[~is_settled(fit)]
        is_lost = np.asarray((fit.is_term & np.isnan(fit.coef)).any(axis=0))
        if fit.design_spreads is not None:
            is_lost &= fit.design_spreads != 0  # a constant repeats no term
        self._short = {j for j, term in enumerate(self._terms) if is_lost[1:][term.columns].any()}

    def involve(self, place: int, own: Ints, absent: Sequence[int]) -> bool:
        """The fit keeps the relations only as one mixture, so a doubt counts as yes."""
        later = [j for j in self._short.difference(absent) if j > place]
        if self._short & {place, *absent}:
            # That accounts for this term, and empty cells for another interaction's losses.
            later = [j for j in later if not self._terms[j].factors[1:]]
        return bool(later) and bool(np.isin(own, self._unsettled).any())
