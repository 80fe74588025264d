"""Terms that nearly repeat each other: what that costs, and what leaving one out would cost."""

from __future__ import annotations

import itertools
import math

import numpy as np

from leastwise.answers.refits import step_without
from leastwise.answers.wald import joint_test
from leastwise.arrays import Floats, Ints
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.finding import Finding, format_figure, format_p_value, percent
from leastwise.diagnostics.inflation import inverse_covariance, log_inflations, plain_terms
from leastwise.errors import listed, printable, quoted
from leastwise.formula import Term
from leastwise.formula.language.syntax import source_of
from leastwise.results import Fit

_HIGH_INFLATION = 10
_PRECISE_T_VALUE = 20  # standard errors from 0: a coefficient known to 10% needs no warning
_MOST_NAMED = 6
_LONGEST_LAG = 12


def collinearity(case: Case) -> Finding | None:
    """Among distinct inputs only: that x goes with x² or with x:z is the formula's own doing, also
    where the square or the product is a column of the data."""
    fit = case.fit
    if fit.design.endogenous:  # what limits it is the first stage, which the fit has tested
        return None
    if fit.is_shrunk or not case.is_narrow or not (fit.products or case.is_training):
        return None
    if fit.mixed and fit.covariance is None:
        return None
    by_input: dict[tuple[str, ...], Term] = {}
    is_fitted = (np.isfinite(fit.coef) & fit.is_term)[0, 1:]
    for term in plain_terms(fit):
        is_new = not any({*term.inputs} & {*seen} for seen in (*by_input, case.derived))
        if is_new and len(term.factors) == 1 and is_fitted[term.columns].any():
            by_input[term.inputs] = term
    terms = list(by_input.values())
    if len(terms) < 2:
        return None
    logs = _inflations(case, terms)
    is_known = np.ones(fit.coef.shape, dtype=np.bool_)
    errors = np.nan_to_num(fit.std_errors, nan=np.inf)
    is_known[fit.is_term] = np.abs(fit.estimates) > _PRECISE_T_VALUE * errors
    inflated = [
        terms[j] for j in np.argsort(-logs, kind="stable") if logs[j] >= math.log(_HIGH_INFLATION)
    ]
    if all(is_known[:, 1:][:, term.columns].all() for term in inflated):
        return None
    worst, inflation = inflated[0], math.exp(logs.max())
    title = f"{quoted(worst.name)} nearly repeats other terms"
    if inflated[1:]:
        title = f"{listed((term.name for term in inflated), most=4)} are nearly collinear"
    return Finding(
        "collinearity",
        title,
        f"The other terms account for {percent(1 - 1 / inflation)} of the variation in "
        f"{quoted(worst.name)}, which makes its standard error "
        f"{format_figure(math.sqrt(inflation))} "
        "times as large. That is the whole cost: the estimates are not biased, the intervals "
        "already allow for it, and predictions do not suffer.",
        " ".join(filter(None, _advice(case, inflated))),
    )


def _advice(case: Case, inflated: list[Term]) -> list[str]:
    fit, places = case.fit, _places(case.fit, inflated)
    if fit.covariance is None or fit.loss.outputs_with_columns > 1:
        return ["Keep the terms: leaving one out would bias the others."]
    factor = fit.covariance.factor[fit.places[places]]
    if len(places) == len(inflated) and _are_lags(case, inflated):
        total, error = fit.estimates[places].sum(), float(np.linalg.norm(factor.sum(axis=0)))
        hypothesis = printable(" + ".join(map(fit.term, np.sort(places).tolist())))
        return [
            "They are lags of one series, so keep them, and report their sum, the long-run effect: "
            f"{format_figure(total)}, with a standard error of {format_figure(error)}, "
            f'from test("{hypothesis}").'
        ]
    test = joint_test(fit, places) if inflated[1:] else None
    together = (
        test and f"Together they give {format_p_value(test.p_value)}; `test` and `compare` do that."
    )
    keep = "Keep any term that is there as a control."
    return [keep, _effect_of_dropping(fit, inflated), together or ""]


def _effect_of_dropping(fit: Fit, inflated: list[Term]) -> str:
    """The coefficients that move most without the worst term."""
    assert fit.covariance is not None
    name, gone = quoted(inflated[0].name), _places(fit, inflated[:1])
    warning = f"Leaving out {name} would bias the others, unless it has no effect of its own"
    if fit.covariance.kind not in ("classical", "quasi"):
        return f"{warning}: `robustness` shows how far."
    factor = fit.covariance.factor[fit.places]
    moves = factor @ step_without(factor[gone], fit.estimates[gone])
    sizes = np.nan_to_num(np.abs(moves) / fit.std_errors)
    sizes[gone] = sizes[fit.is_basis] = 0.0
    sizes[fit.locate(np.arange(len(sizes)))[1] == 0] = 0.0  # intercepts, cut-points and scales
    about = "" if fit.is_least_squares else "about "
    changes = [
        f"{quoted(fit.term(j))} from {format_figure(fit.estimates[j])} to {about}"
        + format_figure(fit.estimates[j] + moves[j])
        for j in np.argsort(-sizes)[:3].tolist()
        if sizes[j] >= min(1.0, sizes.max())
    ]
    return f"{warning}. It would move {', '.join(changes)}."


def _places(fit: Fit, terms: list[Term]) -> Ints:
    """In `fit.terms`, of those that were not dropped."""
    places = fit.term_places([j for term in terms for j in term.columns])
    return np.asarray(places[np.isfinite(fit.estimates[places])])


def _are_lags(case: Case, terms: list[Term]) -> bool:
    """Whether they are made by lag(), or each is another one from a few rows earlier."""
    names = [term.inputs[0] for term in terms]
    if not 1 < len(names) <= _MOST_NAMED or not case.numbers.keys() >= {*names}:
        return False
    positions, linked = case.typical.positions, set[str]()
    for (early, late), lag in itertools.product(
        itertools.permutations(names, 2), range(1, _LONGEST_LAG + 1)
    ):
        _, ours, theirs = np.intersect1d(positions + lag, positions, return_indices=True)
        # In a panel, the first rows of each unit differ.
        if len(ours) > 5 and np.mean(case.numbers[early][ours] == case.numbers[late][theirs]) > 0.7:
            linked |= {early, late}
    return linked == {*names} or len({*map(source_of, names)}) == 1


def _inflations(case: Case, terms: list[Term]) -> Floats:
    """log VIF per column of each term; 0 where unrelated columns could reach it by chance."""
    from scipy.special import fdtri

    columns = np.array([column for term in terms for column in term.columns])
    ends = np.cumsum([len(term.columns) for term in terms]).tolist()
    groups = [range(end - len(term.columns), end) for term, end in zip(terms, ends, strict=True)]
    if case.fit.mixed:
        products, rows = inverse_covariance(case.fit), case.fit.census.rows - round(case.edf)
    else:
        products, rows = case.products, case.products.rows
    logs, counts = log_inflations(products.take(columns), groups, intercept=not case.fit.mixed)
    logs = np.where(counts > 0, logs / np.maximum(counts, 1), 0.0)
    others, free = max(counts.sum() - 1, 1), max(rows - counts.sum(), 1)
    by_chance = 1 + others / free * fdtri(others, free, 1 - 0.005 / len(terms))
    return np.where(logs > math.log(by_chance), logs, 0.0)
