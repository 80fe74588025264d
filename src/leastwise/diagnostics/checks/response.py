"""A response of a kind that the loss does not suit."""

from __future__ import annotations

import math

import numpy as np

from leastwise.arrays import Floats
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.finding import Finding, format_figure, format_p_value, percent
from leastwise.errors import option, quoted

_SIGNIFICANCE_LEVEL = 0.002
_NOTABLE_SHARE_OUTSIDE = 0.01  # of the rows
_MANY_ZEROS = 0.3
_PILE_SHARE, _PILE_ROWS, _PILE_RATIO = 0.03, 8, 4
_DISPERSION = 1.3
_EXCESS_RATIO, _EXCESS_SHARE = 1.1, 0.02  # of zeros, over those expected


def response(case: Case) -> Finding | None:
    fit, figures = case.fit, case.typical.figures
    if not fit.response.has_residuals or not len(case.typical):
        return None
    if not case.fit.is_least_squares:
        zeros = _excess_zeros(case)
        return _overdispersion(case, zeros) or zeros
    values, counts = np.unique(figures["observed"], return_counts=True)
    name, shares = quoted(fit.design.response_name), counts / counts.sum()
    if values.tolist() == [0, 1]:
        return _impossible_probabilities(case, name, figures["fitted"])
    is_count = values[0] == 0 and values[1:2].tolist() == [1] and not (values % 1).any()
    if is_count and shares[0] > _MANY_ZEROS and shares[1] > shares[0] / 20 and len(values) > 3:
        return _sparse_counts(case, name, shares[0], figures["fitted"])
    for end, side in (0, "floor"), (-1, "cap"):
        nearby = counts[1:6] if side == "floor" else counts[-6:-1]
        is_large = counts[end] >= max(_PILE_ROWS, _PILE_RATIO * nearby.max(initial=0))
        if len(values) > 10 and is_large and shares[end] >= _PILE_SHARE:
            return _pile(case, name, side, values[end], shares[end])
    return None


def _impossible_probabilities(case: Case, name: str, fitted: Floats) -> Finding | None:
    if (share := float(np.mean(np.abs(fitted - 0.5) > 0.5 + 1e-9))) < _NOTABLE_SHARE_OUTSIDE:
        return None
    cure = f"For predictions, fit with {option('loss', 'logistic')}, and read its `effects`."
    return Finding(
        "response",
        "Some fitted probabilities are impossible",
        f"{name} is 0 or 1, and {percent(share)} of the fitted values lie outside that range: "
        f"they run from {format_figure(fitted.min())} to {format_figure(fitted.max())}.",
        "The coefficients still serve as average effects, with robust or clustered errors. "
        + ("Do not use the predictions as probabilities." if case.fit.design.later_parts else cure),
    )


def _sparse_counts(case: Case, name: str, zeros: float, fitted: Floats) -> Finding:
    negative = float(np.mean(fitted < 0))
    return Finding(
        "response",
        f"{name} is a count that is {'mostly' if zeros > 0.5 else 'often'} 0",
        f"It is 0 in {percent(zeros)} of the rows. A straight line takes no account of that limit"
        + (
            f", and predicts a negative count in {percent(negative)} of them"
            if negative >= _NOTABLE_SHARE_OUTSIDE
            else ""
        )
        + ".",
        f"{_poisson_advice(case)} Keep the zeros, and do not take the log of the count plus 1. "
        + _zeros_advice(case, "poisson"),
    )


def _pile(case: Case, name: str, side: str, value: float, share: float) -> Finding:
    design, limit = case.fit.design, repr(float(value)).removesuffix(".0")
    cure = (
        f"write the response as censored({design.response_name}, "
        f"{'low' if side == 'floor' else 'high'}={limit}), for a Tobit model"
    )
    if design.later_parts or design.formula is None:
        cure = (
            "the median is harmed less than the mean; a Tobit model, censored(...), needs a "
            "formula with no '|'"
        )
    elif case.typed_parts:
        cure += f", in a formula with no {case.typed_parts}"
    advice = f"If values past the {side} were recorded as {value:g}, {cure}."
    if side == "floor" and value == 0:
        advice = (
            f"{_poisson_advice(case)} That suits real zeros; so does a model of whether it is "
            f"above 0. {advice}"
        )
    return Finding(
        "response",
        f"{name} piles up at a {side} of {value:g}",
        f"{percent(share)} of the rows have exactly that value. The model takes the response to go "
        f"on past it, so near the {side} its predictions are biased, and its slopes are flatter "
        "than those of the other rows.",
        f"{advice} Do not drop or mark those rows: that would choose rows by the response.",
    )


def _poisson_advice(case: Case) -> str:
    if case.fit.design.endogenous:
        return "Read the coefficients as average effects, with robust errors."
    if case.fit.design.groupings and not case.was_shaped:
        return f"If it is a count, fit with {option('loss', 'negative_binomial')}."
    needs_none = case.fit.settings.is_robust or case.fit.learning is not None
    robust = "" if needs_none else f" and {option('cov', 'hc1')}"
    return f"Fit with {option('loss', 'poisson')}{robust}, whose predictions stay above 0."


def _zeros_advice(case: Case, counts: str) -> str:
    without = ", in a formula that absorbs nothing" if case.fit.design.later_parts else ""
    if parts := case.typed_parts:
        without = f", in a formula with no {parts}"
    return (
        f"If the zeros have causes of their own, fit {option('loss', f'zero_inflated_{counts}')} "
        f"or {quoted(f'hurdle_{counts}')}{without}."
    )


def _excess_zeros(case: Case) -> Finding | None:
    """Against the fitted chances of a zero, whose half deviance is −log P(0)."""
    from scipy.special import ndtr

    fit, figures = case.fit, case.typical.figures
    if not (fit.loss.takes_counts and case.rows_are_draws) or fit.settings.is_robust:
        return None
    chances = np.exp(-fit.loss.value(np.zeros(len(case.typical)), figures["score"]))
    is_zero, weights = figures["observed"] == 0, figures["weight"] / figures["weight"].sum()
    found, expected = float(weights @ is_zero), float(weights @ chances)
    if found < max(_EXCESS_RATIO * expected, expected + _EXCESS_SHARE):
        return None
    spread = math.sqrt(weights**2 @ (chances * (1 - chances)))
    if (p_value := float(ndtr((expected - found) / max(spread, 1e-300)))) >= _SIGNIFICANCE_LEVEL:
        return None
    return Finding(
        "response",
        f"{quoted(fit.design.response_name)} is 0 more often than the loss allows",
        f"It is 0 in {percent(found)} of the rows, where the {fit.loss.name} loss expects "
        f"{percent(expected)} ({format_p_value(p_value)}).",
        _zeros_advice(case, fit.loss.name),
    )


def _overdispersion(case: Case, zeros: Finding | None) -> Finding | None:
    """Squared Pearson residuals should average 1. Their own spread judges the excess."""
    from scipy.special import ndtr

    fit = case.fit
    if fit.statistics.dispersion != 1 or fit.settings.is_robust or fit.covariance is None:
        return None
    squares = case.pearson_squares / (1 - case.edf / fit.census.rows)
    if case.rows_are_draws:
        squares /= case.typical.weights_per_trial
    root = math.sqrt(len(squares))
    dispersion = float(squares.mean())
    # A few huge residuals would swamp their own spread, so each counts only up to a bound.
    bounded = np.minimum(squares, 10.0)
    p_value = float(ndtr((1 - bounded.mean()) * root / max(bounded.std(), 1.0)))
    plain = float(ndtr((1 - dispersion) * root / max(squares.std(), 1.0)))
    if dispersion < _DISPERSION or (p_value := min(p_value, plain)) >= _SIGNIFICANCE_LEVEL:
        return None
    other = f", or fit {option('loss', 'negative_binomial')}" if fit.loss.name == "poisson" else ""
    cure = f"Pass {option('cov', 'hc1')} or {option('cov', 'quasi')}{other}."
    if fit.design.groupings:
        cure = f"Number the rows in a column, and give each its own effect: (1 | row){other}."
    return Finding(
        "response",
        f"{quoted(fit.design.response_name)} varies more than the loss allows",
        f"Its variance is {format_figure(dispersion)} times what the {fit.loss.name} loss assumes "
        f"({format_p_value(p_value)}), so the standard errors are about "
        f"{format_figure(math.sqrt(dispersion))} times too small. The coefficients are not harmed.",
        cure + (f" {zeros.evidence} {zeros.advice}" if zeros else ""),
    )
