"""Faults in the choice of terms: too many, or too good to be true."""

from __future__ import annotations

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.diagnostics.checks.case import Case, changes_by_chance
from leastwise.diagnostics.finding import Finding, percent, refit
from leastwise.errors import counted, listed, option, quoted
from leastwise.formula import Term
from leastwise.inference.metrics import Confusion
from leastwise.matrix.doubledouble import rounded
from leastwise.summaries import CrossProducts, factorise

_ROWS_PER_SLOPE = 4
_RAREST_CLASS_PER_SLOPE = 2
_GIVEN_AWAY = 0.99
_SORTED_CLASSES = 0.04


def few_rows(case: Case) -> Finding | None:
    fit, errors = case.fit, case.totals.errors
    if fit.is_shrunk:
        return None
    slopes, rows = int(np.isfinite(fit.coef[0, 1:]).sum()), fit.census.rows
    subject, is_short = counted(rows, "row"), rows < _ROWS_PER_SLOPE * slopes
    if not is_short and case.is_training and isinstance(errors, Confusion):
        counts = errors.counts.sum(axis=1)
        rows, label = int(counts.min()), (fit.design.classes or [])[counts.argmin()]
        subject = f"{counted(rows, 'row')} of class {quoted(label)}"
        is_short = rows < _RAREST_CLASS_PER_SLOPE * slopes
    if not is_short:
        return None
    return Finding(
        "few_rows",
        "There are too few rows for so many terms",
        f"The model estimates {counted(slopes, 'slope')} from {subject}: {rows / slopes:.2g} for "
        "each, where 10 is a usual minimum. It will follow noise, and do worse on new rows than "
        "on these.",
        f"Use fewer terms, or add a penalty with {option('alpha')}. Selecting with "
        f"{option('method', 'ridge')} chooses its strength by cross-validation.",
    )


def leak(case: Case) -> Finding | None:
    design = case.fit.design
    if not case.is_narrow:
        return None
    found = _uses_response(case)
    if found is None and len({name for term in case.terms for name in term.inputs}) > 1:
        found = _sorts_classes(case) if design.classes else _explains_all(case)
    if found is None:
        return None
    term, evidence = found
    tainted = [other.spelling for other in case.terms if set(term.inputs) <= set(other.inputs)]
    return Finding(
        "leak",
        f"{quoted(term.name)} may give the response away",
        evidence,
        f"If it is worked out from {quoted(design.response_name)}, or is known only afterwards, "
        "the model is useless for prediction however good it looks: leave it out."
        + refit(design, tainted),
    )


def _uses_response(case: Case) -> tuple[Term, str] | None:
    design = case.fit.design
    for term in case.terms:
        if set(design.response_inputs) <= set(term.inputs):
            return term, f"It is made from {listed(design.response_inputs)}, as the response is."
    return None


def _explains_all(case: Case) -> tuple[Term, str] | None:
    """One column leaves the other inputs nothing to add, though they matter without it."""
    from scipy.special import fdtrc

    products = case.products.centred()
    sums, rows = rounded(products.sums), products.rows
    sizes = np.sqrt(np.maximum(sums.diagonal(), np.finfo(float).tiny))
    shares = (sums[1:-1, -1] / sizes[1:-1] / sizes[-1]) ** 2
    best = int(shares.argmax())
    term = next(term for term in case.terms if best in term.columns)
    others = [j for t in case.terms if not set(t.inputs) & set(term.inputs) for j in t.columns]
    free = rows - len(others) - 2
    if shares[best] < _GIVEN_AWAY or not term.is_numeric or not others or free < 5:
        return None
    if shares[best] < 1 - 1e-9:
        without, both = _unexplained(products, others), _unexplained(products, [best, *others])
        f_without = (sums[-1, -1] / max(without, 1e-300) - 1) * (free + 1) / len(others)
        f_with = (sums[-1, -1] * (1 - shares[best]) / max(both, 1e-300) - 1) * free / len(others)
        is_needless = fdtrc(len(others), free, f_with) > 0.01 or f_with * len(others) < 0.05 * free
        is_significant = fdtrc(len(others), free + 1, f_without) < 0.001
        does_matter = is_significant and without < 0.9 * sums[-1, -1]
        if not (is_needless and does_matter):
            return None
    return term, (
        f"By itself it explains {percent(shares[best])} of the variation in "
        f"{quoted(case.fit.design.response_name)}, and the other terms add next to nothing."
    )


def _unexplained(products: CrossProducts, columns: list[int]) -> float:
    return factorise(products.take(np.array(columns))).residual_squares


def _sorts_classes(case: Case) -> tuple[Term, str] | None:
    """Rows in order of one input change class far less often than rows in any order would."""
    sample, frame = case.typical, case.typical.inputs
    shuffled = np.argsort(sample.figures["lot"])  # so that ties keep nothing of the file's order
    classes: Ints = sample.figures["observed"].astype(np.intp)[shuffled]
    counts = np.bincount(classes)
    expected = changes_by_chance(counts)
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
            if changes - needed <= _SORTED_CLASSES * expected:
                return term, (
                    f"By itself it all but settles the class: with {counted(len(classes), 'row')} "
                    f"in order of {quoted(term.inputs[0])}, the class changes "
                    f"{counted(int(changes), 'time')}, against {expected:,.0f} in a random order."
                )
    return None
