"""A few rows that pull the fit away from all the others."""

from __future__ import annotations

import math

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.curvature import Curvature
from leastwise.diagnostics.finding import Finding, figure
from leastwise.diagnostics.sample import largest
from leastwise.errors import counted, option, quoted

_LEVEL = 0.01
_SHIFT = 2.0  # in standard errors
_LARGEST_GROUP = 8
_MOST_NAMED = 8


def odd_rows(case: Case) -> Ints:
    """The places in the sample of rows that both move the fit and disagree with it.

    Leverage alone is no fault.
    """
    if not (case.is_training and case.influence.is_defined):
        return np.arange(0)
    return np.union1d(_lone_rows(case), _group(case))


def influential(case: Case, rows: Ints, bends: Curvature | None) -> Finding | None:
    figures = case.totals.sample.figures
    if bends is not None and len(case.typical) == case.totals.rows and case.is_least_squares:
        # Rows that the missing curve would reach are that finding's doing.
        rows = rows[np.abs(bends.advised[rows]) > 4 * np.std(np.delete(bends.advised, rows))]
    if not len(rows):
        return None
    rows = rows[np.argsort(-figures["cooks_distance"][rows], kind="stable")]
    positions = list(dict.fromkeys(figures["position"][rows].tolist()))
    numbers = [f"{position + 1}" for position in sorted(positions[:_MOST_NAMED])]
    numbers += [f"{len(positions) - _MOST_NAMED:,} more"] * (len(positions) > _MOST_NAMED)
    named = " and ".join(filter(None, [", ".join(numbers[:-1]), numbers[-1]]))
    worst, is_one = rows[0], len(positions) == 1
    evidence = (
        f"Row {figures['position'][worst] + 1} has a studentised residual of "
        f"{figures['studentized'][worst]:.1f}, a leverage of {figures['leverage'][worst]:.2g} and "
        f"a Cook's distance of {figure(figures['cooks_distance'][worst])}."
    )
    return Finding(
        "influence",
        f"Row {named} sways the fit" if is_one else f"Rows {named} sway the fit",
        f"{evidence} {_consequence(case, rows)}",
        f"Look for a mistake in {'this row' if is_one else 'these rows'}, such as a wrong unit or "
        "a code for a missing value. If there is none, compare with a fit that leaves "
        f"{'it' if is_one else 'them'} out: a weight of 0 with {option('weights')} does that.",
    )


def _lone_rows(case: Case) -> Ints:
    """Outliers by Bonferroni's rule, with half of the level shared out by leverage."""
    from scipy.special import stdtr

    figures, rank, rows = case.totals.sample.figures, case.influence.rank, case.totals.rows
    is_known = case.fit.statistics.dispersion in (1, None)
    df = math.inf if is_known else rows - rank - 1
    # Where all counts vary more than the loss allows, a row must stand out among them.
    excess = (
        max(case.totals.deviance / (rows - rank), 1.0)
        if is_known and not case.fit.loss.n_classes
        else 1.0
    )
    p_values = 2 * stdtr(df, -np.abs(figures["studentized"]) / math.sqrt(excess))
    is_outlier = p_values < _LEVEL / 2 * (1 / rows + figures["leverage"] / rank)
    shifts = rank * figures["cooks_distance"] / excess  # squared, in standard errors
    found = np.flatnonzero(is_outlier & (shifts > 1))
    return found if shifts[found].sum() > _SHIFT**2 else found[:0]


def _group(case: Case) -> Ints:
    """Rows that hide each other: the 2, 3, ... of most leverage, tested by leaving them all out.

    Their residuals from the others' fit are d = (I − H)⁻¹ e, and RSS falls by e·d.
    """
    from scipy.special import fdtrc

    fit, figures = case.fit, case.totals.sample.figures
    found: Ints = np.arange(0)
    if not (case.is_least_squares and case.is_narrow):
        return found
    assert fit.statistics.sigma is not None
    rank, variance, least = (
        case.influence.rank,
        fit.statistics.sigma**2,
        _LEVEL / 2 / _LARGEST_GROUP,
    )
    leverage = np.where(np.isnan(figures["studentized"]), np.nan, figures["leverage"])
    rows = largest(leverage, min(_LARGEST_GROUP, (case.totals.rows - rank) // 4))
    roots, errors = _whitened(case, rows)
    for size in range(2, len(rows) + 1):
        remainder = np.eye(size) - roots[:size] @ roots[:size].T
        if np.linalg.eigvalsh(remainder)[0] < 1e-8:
            break
        inverse, df = np.linalg.inv(remainder), case.totals.rows - rank - size
        deleted = inverse @ errors[:size]
        fall = float(errors[:size] @ deleted)
        rest = max(variance * (df + size) - fall, 1e-12 * variance) / df
        p_value = fdtrc(size, df, fall / size / rest)
        shift = np.sum((deleted @ roots[:size]) ** 2) / variance
        if p_value <= least and shift > _SHIFT**2:
            least, found = p_value, rows[:size][deleted**2 > 9 * rest * inverse.diagonal()]
    return found


def _whitened(case: Case, rows: Ints) -> tuple[Floats, Floats]:
    """√w [1, x] F for these rows, whose products are the hat matrix; and their √w e."""
    sample, whitener = case.totals.sample[rows], case.influence.whitener
    roots = np.sqrt(sample.figures["weight"])
    whitened = sample.batch(case.fit).x.matvec(whitener)
    return whitened * roots[:, None], sample.figures["residual"] * roots


def _consequence(case: Case, rows: Ints) -> str:
    """The coefficient that moves most without the rows: by F Zᵀ (I − Z Zᵀ)⁻¹ e."""
    fit, whitener = case.fit, case.influence.whitener
    if not (case.is_least_squares and case.is_narrow):
        shift = math.sqrt(
            case.influence.rank * case.totals.sample.figures["cooks_distance"][rows[0]]
        )
        return f"Without it, the coefficients would move by about {figure(shift)} standard errors."
    roots, errors = _whitened(case, rows)
    moves = whitener @ (roots.T @ np.linalg.lstsq(np.eye(len(rows)) - roots @ roots.T, errors)[0])
    sizes = np.maximum(np.linalg.norm(whitener, axis=1), np.finfo(float).tiny)
    place = int(np.abs(moves / sizes)[1:].argmax())
    now = fit.coef[0, place + 1]
    return (
        f"Without {'it' if len(rows) == 1 else 'these ' + counted(len(rows), 'row')}, the "
        f"coefficient of {quoted(fit.design.names[place])} would be "
        f"{figure(now - moves[place + 1])} instead of {figure(now)}."
    )
