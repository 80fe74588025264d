"""The coefficient without each other term, and against a term that was never measured."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.answers.refits import step_without
from leastwise.answers.robustness.focus import Focus
from leastwise.arrays import Ints
from leastwise.errors import listed
from leastwise.formula import Term
from leastwise.formula.language.hypotheses import spell_term
from leastwise.inference.distributions import critical_value
from leastwise.saved import finite_or_none
from leastwise.summaries import factorise


def without_terms(focus: Focus, left_out: list[str]) -> dict[str, Any]:
    fit, column = focus.fit, focus.fit.places[focus.place] % focus.fit.coef.shape[1] - 1
    others = [term for term in fit.design.terms if column not in term.columns]
    # Without a term that a category's interaction contains, the result would hang on the baseline.
    coded = [{*term.factors} for term in fit.design.terms if not term.is_numeric]
    stays = [term.name for term in others if any(one > {*term.factors} for one in coded)]
    terms = [
        term for term in others if term.name not in stays and term not in fit.design.endogenous
    ]
    if stays:
        left_out.append(f"The fits without {listed(stays)}, since an interaction contains each.")
    if focus.is_least_squares:
        found = {term.name: _from_sums(focus, term) for term in terms}
    elif focus.can_refit(len(terms)) and fit.settings.constraints is not None:
        found = {term.name: _with_zeros(focus, term) for term in terms}
    elif focus.can_refit(len(terms)):
        found = {
            t.name: focus.value_after_refit(focus.refits.without_terms([t.name]))[0] for t in terms
        }
    else:
        found = {}
        left_out.append("The fits without each term, since so many refits would take too long.")
    return {"without_term": {name: finite_or_none(value) for name, value in found.items()}}


def omitted_variable(focus: Focus, left_out: list[str]) -> dict[str, Any]:
    """Cinelli and Hazlett (2020): RV = (√(f⁴ + 4f²) − f²) / 2, where f = |t| / √df is classical.

    To take away significance alone, f is lessened by the critical value's own.
    """
    fit, sigma = focus.fit, focus.fit.statistics.sigma
    df = fit.census.rows - (fit.statistics.rank or 0)
    if not (focus.is_least_squares and sigma and df > 1):
        known_for = "least squares" + (" without constraints" if fit.settings.constraints else "")
        left_out.append(f"The strength of an omitted variable, which is known for {known_for}.")
        return {}
    f = abs(focus.value) / (sigma * float(np.linalg.norm(focus.direction))) / math.sqrt(df)
    critical = float(critical_value(df - 1, 0.95)) / math.sqrt(df - 1)
    to_significance = _robustness_value(max(f - critical, 0.0))
    if f > max(critical, 1 / critical):  # then it helps to explain less of the response
        to_significance = (f**2 - critical**2) / (1 + f**2)
    shares = {}
    for term in fit.design.terms:
        if len(at := _fitted_places(focus, term)):
            squares = float(np.sum(step_without(focus.bread.factor[at], fit.coef[0, at]) ** 2))
            shares[term.name] = squares / (squares + df * sigma**2)
    return {
        "robustness_value": _robustness_value(f),
        "robustness_value_significance": to_significance,
        "partial_r_squared": shares,
    }


def _robustness_value(f: float) -> float:
    return 2 * f / (math.hypot(f, 2) + f)


def _fitted_places(focus: Focus, term: Term) -> Ints:
    at = np.array(term.columns, dtype=np.intp) + 1
    return np.asarray(at[np.isfinite(focus.fit.coef[0, at])])


def _with_zeros(focus: Focus, term: Term) -> float:
    """The constraints may name the term, so it stays, at 0. NaN if they do not allow that."""
    fit = focus.fit
    places = np.flatnonzero(np.isin(fit.locate(np.arange(len(fit.terms)))[1] - 1, term.columns))
    zeros = [f"{spell_term(fit.terms[place])} = 0" for place in places]
    text = ", ".join([fit.settings.constraints or "", *zeros])
    narrowed = replace(fit, settings=replace(fit.settings, constraints=text))
    return replace(focus, fit=narrowed).value_after_refit(focus.refits)[0]


def _from_sums(focus: Focus, term: Term) -> float:
    """bⱼ − Vⱼₛ Vₛₛ⁻¹ bₛ for the term's columns s, unless a dropped column might replace them."""
    fit, place, at = focus.fit, focus.fit.places[focus.place], _fitted_places(focus, term)
    if np.isnan(fit.coef).any():
        assert fit.products is not None
        kept = np.delete(np.arange(fit.design.width), term.columns)
        sums = fit.products.select(fit.design.keys)
        coef = factorise(sums.take(kept), intercept=fit.design.intercept).coef
        return float(coef[np.searchsorted(np.r_[0, kept + 1], place)])
    step = step_without(focus.bread.factor[at], fit.coef[0, at])
    return focus.value + float(focus.direction @ step)
