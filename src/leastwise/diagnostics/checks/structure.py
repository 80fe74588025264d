"""Faults in the choice of terms: too many, or too good to be true."""

from __future__ import annotations

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.diagnostics.checks.case import Case, changes_by_chance
from leastwise.diagnostics.checks.experiment import discrete_inputs, planned_inputs
from leastwise.diagnostics.checks.span import Span
from leastwise.diagnostics.finding import Finding, percent
from leastwise.errors import counted, listed, option, quoted
from leastwise.formula import Term
from leastwise.inference.distributions import f_tail
from leastwise.responses.classes import Confusion
from leastwise.summaries import CrossProducts, factorise

_ROWS_PER_SLOPE = 4
_RAREST_CLASS_PER_SLOPE = 2
_LEAK_R_SQUARED, _SIGNIFICANCE_LEVEL = 0.99, 0.001
_LEAK_CLASS_CHANGES = 0.04


def few_rows(case: Case) -> Finding | None:
    """The terms of a balanced experiment do not count: it was planned to estimate just those."""
    fit, errors = case.fit, case.totals.errors
    if fit.is_shrunk or (fit.mixed and fit.learning):
        return None
    is_fitted, rows = np.isfinite(fit.coef[0, 1:]), fit.census.rows
    slopes, subject, least = int(is_fitted.sum()), counted(rows, "row"), _ROWS_PER_SLOPE
    if fit.mixed:  # a smooth counts for its effective degrees of freedom
        slopes += round(sum(one.edf for one in fit.mixed.smooths)) - int(fit.is_basis.sum())
    if fit.design.has_trials and case.is_training:
        rows = round(case.totals.rows * case.typical.figures["trials"].mean())
        subject = counted(rows, "trial")
    if rows >= least * slopes and case.is_training and isinstance(errors, Confusion):
        rows, label = int(errors.counts.min()), errors.labels[errors.counts.argmin()]
        subject = f"{counted(rows, 'row')} of class {quoted(label)}"
        least = _RAREST_CLASS_PER_SLOPE
    if rows >= least * slopes:
        return None
    planned = set(planned_inputs(case))
    if planned and fit.response.has_residuals:
        spent = sum(is_fitted[t.columns].sum() for t in case.terms if planned.issuperset(t.inputs))
        if rows - spent >= least * (slopes - spent):
            return None
    advice = "Use fewer terms, or more rows."
    may_be_planned = planned or 0 < len(discrete_inputs(case)) == len(fit.design.inputs)
    if not (may_be_planned or fit.settings.is_robust or fit.design.later_parts or fit.mixed):
        advice = (
            f"Use fewer terms. If only predictions matter, add a penalty with {option('alpha')}: "
            f"selecting with {option('method', 'ridge')} chooses its strength by cross-validation."
        )
    return Finding(
        "few_rows",
        "There are too few rows for so many terms",
        f"The model estimates {counted(slopes, 'slope')} from {subject}: {rows / slopes:.2g} for "
        "each, where 10 is a usual minimum. It will follow noise, and do worse on new rows than "
        "on these.",
        advice,
    )


def leak(case: Case) -> Finding | None:
    design = case.fit.design
    if not case.is_narrow:
        return None
    found = _uses_response(case)
    if found is None and len({name for term in case.terms for name in term.inputs}) > 1:
        if isinstance(case.totals.errors, Confusion):
            found = _sorts_classes(case)
        elif design.response.has_residuals:
            found = _explains_all(case)
    if found is None:
        return None
    term, evidence = found
    tainted = [other.spelling for other in case.terms if set(term.inputs) <= set(other.inputs)]
    name = listed(term.inputs) if case.was_shaped else quoted(term.name)
    return Finding(
        "leak",
        f"{name} may give the response away",
        evidence,
        f"If it is worked out from {quoted(design.response_name)}, or is known only afterwards, "
        "the model is useless for prediction however good it looks: leave it out."
        + case.refit_advice(tainted),
    )


def _uses_response(case: Case) -> tuple[Term, str] | None:
    design = case.fit.design
    for term in case.terms:
        if set(design.response_inputs) <= set(term.inputs):
            return term, f"It is made from {listed(design.response_inputs)}, as the response is."
    return None


def _explains_all(case: Case) -> tuple[Term, str] | None:
    """One column or curve leaves the others nothing to add, though they matter without it."""
    products = case.products
    total = products.total_squares(intercept=True)
    share, best = _best_alone(case, total)
    term = next(term for term in case.terms if best[0] in term.columns)
    others = [j for t in case.terms if not set(t.inputs) & set(term.inputs) for j in t.columns]
    free = products.rows - len(others) - len(best) - 1
    if share < _LEAK_R_SQUARED or not term.is_numeric or not others or free < 5:
        return None
    if share < 1 - 1e-9:
        without, both = (_residual_squares(products, own) for own in (others, [*best, *others]))
        spare = free + len(best)
        f_without = (total / max(without, 1e-300) - 1) * spare / len(others)
        f_with = (total * (1 - share) / max(both, 1e-300) - 1) * free / len(others)
        is_needless = f_tail(f_with, len(others), free) > 0.01 or f_with * len(others) < 0.05 * free
        is_significant = f_tail(f_without, len(others), spare) < _SIGNIFICANCE_LEVEL
        does_matter = is_significant and without < 0.9 * total
        if not (is_needless and does_matter and _matter_despite_dependence(case, others)):
            return None
    return term, (
        f"By itself it explains {percent(share)} of the variation in "
        f"{quoted(case.fit.design.response_name)}, and the other terms add next to nothing."
    )


def _best_alone(case: Case, total: float) -> tuple[float, list[int]]:
    """The largest R² of one column or, if none is large enough, of one input's curve; and its
    columns."""
    shares = case.products.r_squared_of_each()
    found = [(float(shares.max()), [int(shares.argmax())])]
    for term in case.terms if found[0][0] < _LEAK_R_SQUARED and total else ():
        if term.is_numeric and len(term.inputs) == 1 and len(own := list(term.columns)) > 1:
            found.append((1 - _residual_squares(case.products, own) / total, own))
    return max(found)


def _matter_despite_dependence(case: Case, columns: list[int]) -> bool:
    """Unrelated series, or inputs of whole clusters, often seem to explain each other."""
    if not case.dependence.ways:
        return True
    span = Span.of_constant(len(case.typical))
    directions = span.directions(case.batch.x.take(np.array(columns)).to_numpy())
    residuals = span.outside(case.batch.y[:, None])[:, 0]
    return case.dependence.test(span, directions, residuals).p_value_or_1 < _SIGNIFICANCE_LEVEL


def _residual_squares(products: CrossProducts, columns: list[int]) -> float:
    return factorise(products.take(np.array(columns))).residual_squares


def _sorts_classes(case: Case) -> tuple[Term, str] | None:
    """Rows in order of one input change class far less often than rows in any order would."""
    sample, frame = case.typical, case.typical.inputs
    shuffled = np.argsort(sample.figures["lot"])  # so that ties keep nothing of the file's order
    classes: Ints = sample.figures["observed"].astype(np.intp)[shuffled]
    counts = np.bincount(classes)
    expected = changes_by_chance(counts)
    # Where whole clusters or stretches of time share a class, any order that keeps them does well.
    for way in case.dependence.ways:
        grouped = classes[np.argsort(way[shuffled], kind="stable")]
        expected = min(expected, float(np.count_nonzero(np.diff(grouped))))
    if expected < 20:
        return None
    for term in case.terms:
        if len(term.inputs) == 1:
            column = frame[term.inputs[0]].gather(shuffled)
            keys = (column if column.dtype.is_numeric() else column.cast(pl.String)).rank("ordinal")
            changes = np.count_nonzero(np.diff(classes[np.argsort(keys.to_numpy())]))
            needed = int(np.count_nonzero(counts)) - 1
            if not term.is_numeric and 10 * len(term.columns) < expected:
                needed = max(needed, len(term.columns))
            if changes - needed <= _LEAK_CLASS_CHANGES * expected:
                return term, (
                    f"By itself it all but settles the class: with {counted(len(classes), 'row')} "
                    f"in order of {quoted(term.inputs[0])}, the class changes "
                    f"{counted(int(changes), 'time')}, against {expected:,.0f} in a random order."
                )
    return None
