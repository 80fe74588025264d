"""A few rows that pull the fit away from all the others."""

from __future__ import annotations

import itertools
import math

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.curvature import Curvature
from leastwise.diagnostics.checks.span import Span, one_score_problem, working_problem
from leastwise.diagnostics.finding import Finding, format_figure
from leastwise.diagnostics.residual_sums import searched_classes
from leastwise.diagnostics.sample import largest
from leastwise.errors import counted, option, quoted
from leastwise.inference.distributions import f_tail, t_tails

_SIGNIFICANCE_LEVEL = 0.01
_NOTABLE_SHIFT = 2.0  # in standard errors
_LARGEST_GROUP = 8
_MOST_NAMED = 8
_MOST_ROWS_PAIRED, _PAIR_LEVEL = 4, 0.001
_NUISANCE_LEVELS = 4


def outlying_rows(case: Case) -> Ints:
    """The places in the sample of rows that both move the fit and disagree with it.

    Leverage alone is no fault.
    """
    if not (case.is_training and case.influence.is_defined):
        return np.arange(0)
    return np.union1d(_single_outliers(case), _masked_outliers(case))


def influential(case: Case, rows: Ints, bends: Curvature | None) -> Finding | None:
    figures = case.totals.sample.figures
    if bends is not None and len(case.typical) == case.totals.rows and case.fit.is_least_squares:
        # Rows that the missing curve would reach are that finding's doing.
        rows = rows[np.abs(bends.advised[rows]) > 4 * np.std(np.delete(bends.advised, rows))]
    if not len(rows):
        return None
    rows = rows[np.argsort(-figures["cooks_distance"][rows], kind="stable")]
    positions = list(dict.fromkeys(figures["position"][rows].tolist()))
    numbers = [f"{position + 1}" for position in sorted(positions[:_MOST_NAMED])]
    if len(positions) > _MOST_NAMED:
        numbers.append(f"{len(positions) - _MOST_NAMED:,} more")
    named = " and ".join(filter(None, [", ".join(numbers[:-1]), numbers[-1]]))
    worst, is_one = rows[0], len(positions) == 1
    evidence = (
        f"Row {figures['position'][worst] + 1} has a studentised residual of "
        f"{figures['studentized'][worst]:.1f}, a leverage of {figures['leverage'][worst]:.2g} and "
        f"a Cook's distance of {format_figure(figures['cooks_distance'][worst])}."
    )
    return Finding(
        "influence",
        f"Row {named} sways the fit" if is_one else f"Rows {named} sway the fit",
        f"{evidence} {_largest_change(case, rows)}",
        f"Look for a mistake in {'this row' if is_one else 'these rows'}, such as a wrong unit or "
        "a code for a missing value. If there is none, compare with a fit that leaves "
        f"{'it' if is_one else 'them'} out: a weight of 0 with {option('weights')} does that.",
    )


def _single_outliers(case: Case) -> Ints:
    """Outliers by Bonferroni's rule, with half of the level shared out by leverage."""
    figures, rank, rows = case.totals.sample.figures, case.influence.rank, case.totals.rows
    is_known = _is_dispersion_known(case)
    df = math.inf if is_known else rows - rank - 1
    of_rows, of_fit = (
        _residual_and_fit_variances(case) if is_known else (_excess_weights(case), 1.0)
    )
    p_values = t_tails(figures["studentized"] / np.sqrt(of_rows), df)
    is_outlier = p_values < _SIGNIFICANCE_LEVEL / 2 * (1 / rows + figures["leverage"] / rank)
    shifts = rank * figures["cooks_distance"] / of_fit  # squared, in standard errors
    found = np.flatnonzero(is_outlier & (shifts > 1))
    if len(found) and (basis := _directions_of_interest(case)) is not None:
        roots = _whitened_rows(case, found)[0]
        shifts[found] *= np.sum((roots @ basis) ** 2, axis=1) / np.sum(roots**2, axis=1)
        found = found[shifts[found] > 1]
    return found if _is_large(case, found, shifts[found].sum()) else found[:0]


def _is_dispersion_known(case: Case) -> bool:
    return case.fit.loss.is_likelihood and case.fit.statistics.dispersion in (1, None)


def _residual_and_fit_variances(case: Case) -> tuple[Floats | float, float]:
    """Under a likelihood, the variance of each sampled row's residual, and that of the fit in the
    units of its Hessian. Both follow the scale of the weights. Where all counts vary more than the
    loss allows, a row must stand out among them."""
    mean_deviance = case.totals.deviance / (case.totals.rows - case.influence.rank)
    if not case.rows_are_draws:
        return (max(mean_deviance, case.deviance_scale),) * 2
    excess = 1.0
    if case.fit.response.may_be_overdispersed:
        excess = max(mean_deviance / float(case.typical.weights_per_trial.mean()), 1.0)
    return excess * case.totals.sample.weights_per_trial, excess * case.deviance_scale


def _excess_weights(case: Case) -> Floats:
    """For each sampled row, how far its weight may exaggerate its squared residual. Under robust
    errors weights need not be precisions, so an outlier must also be one without its weight."""
    weights = case.totals.sample.figures["weight"]
    if not case.fit.settings.is_robust:
        return np.ones(len(weights))
    return np.asarray(np.maximum(weights / case.typical.figures["weight"].mean(), 1.0))


def _is_large(case: Case, rows: Ints, shift: float) -> bool:
    """Whether the rows move the fit by enough of its own standard errors. `shift` is the squared
    move in classical ones."""
    if not (len(rows) and shift > _NOTABLE_SHIFT**2):
        return False
    if not (case.fit.settings.is_robust and case.is_narrow):
        return True
    return shift > _NOTABLE_SHIFT**2 * _design_effect(case, rows)


def _design_effect(case: Case, rows: Ints) -> float:
    """The robust variance over the classical one, in the direction in which these rows pull. It is
    of the fit without them, since an outlier inflates a robust error by just its own pull."""
    fit, odd = case.fit, case.totals.sample[rows]
    place = next(iter(searched_classes(fit)), 0)
    is_kept = ~np.isin(case.typical.positions, odd.positions)
    others = working_problem(*one_score_problem(fit, case.batch[is_kept], place))[0]
    pulling = working_problem(*one_score_problem(fit, odd.batch(fit), place))[0]
    span = Span.of(others, fit.design.has_constant)
    step = span.whitener @ (span.whitener.T @ pulling.x.rmatvec(pulling.weighted(pulling.y)))
    pull, errors = others.x.matvec(step) * span.roots, span.outside(others.y[:, None])[:, 0]
    if not (span.free > 0 and pull.any() and errors.any()):
        return 1.0
    variance = case.dependence.among(is_kept).variance(span, pull / np.linalg.norm(pull), errors)
    classical = (
        _residual_and_fit_variances(case)[1]
        if _is_dispersion_known(case)
        else errors @ errors / span.free
    )
    return max(variance / float(classical), 1.0)


def _slopes(case: Case) -> Ints:
    """The places in [1, x] of the coefficients that people read. The dummies of a category with
    many levels are as a rule there to be held fixed, and any row of a small level moves its own."""
    fit = case.fit
    is_fitted = np.isfinite(fit.coef[0, 1:])
    if fit.binding:
        is_fitted &= ~fit.binding.is_fixed[1 : fit.coef.shape[1]]
    is_read = is_fitted.copy()
    for term in fit.design.dummies():
        is_read[term.columns] &= len(term.columns) < _NUISANCE_LEVELS
    return np.flatnonzero(is_read if is_read.any() else is_fitted) + 1


def _directions_of_interest(case: Case) -> Floats | None:
    """A basis for the whitened directions that move those; None if they are all the slopes."""
    slopes = _slopes(case) if case.is_narrow and len(case.fit.coef) == 1 else None
    if slopes is None or len(slopes) == np.isfinite(case.fit.coef[0, 1:]).sum():
        return None
    return np.asarray(np.linalg.qr(case.influence.whitener[slopes].T).Q)


def _masked_outliers(case: Case) -> Ints:
    """Rows that hide each other: the 2, 3, ... of most leverage, and any pair of the first few,
    tested by leaving them all out.

    Their residuals from the others' fit are d = (I − H)⁻¹ e, and RSS falls by e·d.
    """
    fit, figures = case.fit, case.totals.sample.figures
    found: Ints = np.arange(0)
    if not (case.fit.is_least_squares and case.is_narrow):
        return found
    assert fit.statistics.sigma is not None
    rank, variance, least = case.influence.rank, fit.statistics.sigma**2, 1.0
    leverage = np.where(np.isnan(figures["studentized"]), np.nan, figures["leverage"])
    rows = largest(leverage, min(_LARGEST_GROUP, int(case.totals.rows - rank) // 4))
    roots, errors = _whitened_rows(case, rows)
    excess = _excess_weights(case)[rows]
    basis, slopes = _directions_of_interest(case), case.influence.whitener[_slopes(case)]
    slopes = slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
    pairs = map(list, itertools.combinations(range(min(_MOST_ROWS_PAIRED, len(rows))), 2))
    for at in (*pairs, *(list(range(size)) for size in range(3, len(rows) + 1))):
        remainder, size = np.eye(len(at)) - roots[at] @ roots[at].T, len(at)
        if np.linalg.eigvalsh(remainder)[0] < 1e-8:
            continue
        inverse, df = np.linalg.inv(remainder), case.totals.rows - rank - size
        deleted = inverse @ errors[at]
        fall, move = float(errors[at] @ deleted), deleted @ roots[at]
        rest = max(variance * (df + size) - fall, 1e-12 * variance) / df
        p_value = float(f_tail(fall / size / rest / excess[at].max(), size, df))
        if size == 2:  # it must move one coefficient, and each of its rows must matter
            level, shift, odd = _PAIR_LEVEL, np.max((slopes @ move) ** 2, initial=0.0), 2**2
        else:
            shift = np.sum((move if basis is None else move @ basis) ** 2)
            level, odd = _SIGNIFICANCE_LEVEL / 2 / _LARGEST_GROUP, 3**2
        if p_value <= min(least, level) and shift > variance * _NOTABLE_SHIFT**2:
            members = rows[at][deleted**2 > odd * rest * inverse.diagonal()]
            if not len(members) or _is_large(case, rows[at], shift / variance):
                least, found = p_value, members
    return found


def _whitened_rows(case: Case, rows: Ints) -> tuple[Floats, Floats]:
    """√w [1, x] F for these rows, whose products are the hat matrix; and their √w e."""
    sample, whitener = case.totals.sample[rows], case.influence.whitener
    roots = np.sqrt(sample.figures["weight"])
    whitened = sample.batch(case.fit).x.matvec(whitener)
    return whitened * roots[:, None], sample.figures["residual"] * roots


def _largest_change(case: Case, rows: Ints) -> str:
    """The coefficient that moves most without the rows: by F Zᵀ (I − Z Zᵀ)⁻¹ e."""
    fit, whitener = case.fit, case.influence.whitener
    if fit.mixed or not (fit.is_least_squares and case.is_narrow and len(_slopes(case))):
        distance = case.totals.sample.figures["cooks_distance"][rows[0]]
        shift = format_figure(math.sqrt(case.influence.rank * distance))
        what = "fit" if fit.mixed else "coefficients"
        return f"Without it, the {what} would move by about {shift} standard errors."
    roots, errors = _whitened_rows(case, rows)
    moves = whitener @ (roots.T @ np.linalg.lstsq(np.eye(len(rows)) - roots @ roots.T, errors)[0])
    sizes = np.maximum(np.linalg.norm(whitener, axis=1), np.finfo(float).tiny)
    slopes = _slopes(case)
    place = int(slopes[np.abs(moves / sizes)[slopes].argmax()]) - 1
    now = fit.coef[0, place + 1]
    return (
        f"Without {'it' if len(rows) == 1 else 'these ' + counted(len(rows), 'row')}, the "
        f"coefficient of {quoted(fit.design.names[place])} would be "
        f"{format_figure(now - moves[place + 1])} instead of {format_figure(now)}: a move of "
        f"{abs(moves / sizes)[place + 1] / (fit.statistics.sigma or 1.0):.1f} "
        "classical standard errors."
    )
