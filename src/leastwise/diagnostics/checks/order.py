"""Patterns in the order of the rows: drift from start to end, and neighbours that go together."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.diagnostics.checks.case import Case, changes_by_chance
from leastwise.diagnostics.checks.curvature import Curvature
from leastwise.diagnostics.checks.span import Span
from leastwise.diagnostics.finding import Finding, format_p_value
from leastwise.diagnostics.residual_sums import searched_classes
from leastwise.errors import option, quoted
from leastwise.responses.classes import Confusion

_SIGNIFICANCE_LEVEL = 0.005
_DRIFT_SHARE = 0.02
_CORRELATION = 0.2
# Of the best step among all places, a search this many times over would do as well by chance.
_TRIES = 25


@dataclass(frozen=True)
class _Drift:
    squares: float  # that it explains
    z_squared: float  # if rows were independent
    change: float  # in the mean residual
    step_at: int | None  # the rows before a step; None for a steady trend


def order(case: Case, bends: Curvature | None) -> list[Finding]:
    if case.fit.settings.frequency or _order_is_explained(case):
        return []
    count = len(case.totals.neighbours.first) - 1
    # A curve in something that changes smoothly from row to row is a pattern in their order too.
    mimic = bends if bends and any(map(_is_smooth, bends.along)) else None
    found = (_findings_in_series(case, j, count, mimic) for j in reversed(range(count)))
    by_kind = {one.kind: one for some in found for one in some}
    return [by_kind[kind] for kind in ("drift", "dependence") if kind in by_kind]


def _findings_in_series(
    case: Case, series: int, count: int, mimic: Curvature | None
) -> list[Finding]:
    from scipy.special import ndtr

    totals, fit, found = case.totals, case.fit, []
    rows, sums, squares = totals.course.sums[[0, 1 + series, 1 + count + series]]
    n, mean = totals.rows, sums.sum() / totals.rows
    total = squares.sum() - n * mean**2
    products, product_squares = totals.neighbours.sums[:, series]
    if not (total > 0 and product_squares > 0):
        return []
    products -= (n - 1) * mean**2
    subject = "residuals"
    if count > 1 and (labels := fit.response.labels):
        subject += f" of class {quoted(labels[searched_classes(fit)[series]])}"

    drift = _drift(rows, sums - rows * mean, squares - mean * (2 * sums - rows * mean), case)
    # Neighbours that go together wander, so they make a drift of any size likelier. Taking the
    # drift out biases their correlation down, by about what is added here.
    rest = (products - drift.squares) / max(total - drift.squares, 1e-12 * total)
    rest = min(max(rest + (3 + 12 * max(rest, 0)) / n, 0.0), 0.999)
    p_value = min(2 * _TRIES * ndtr(-math.sqrt(drift.z_squared * (1 - rest) / (1 + rest))), 1.0)
    if p_value < _SIGNIFICANCE_LEVEL and case.dependence.ways:
        p_value = max(p_value, _p_value_under_dependence(case, series, drift))
    if p_value < _SIGNIFICANCE_LEVEL / count and drift.squares > _DRIFT_SHARE * total and not mimic:
        found.append(_drift_finding(drift, subject, math.sqrt(total / n), p_value))
        products, total = products - drift.squares, total - drift.squares

    correlation, bias = products / max(total, np.finfo(float).tiny), _null_correlation(case)
    # Few rows are judged as normal; a wide spread in some stretch of many, by its own products.
    error = math.sqrt(max(1 / (n + 2), (product_squares - products**2 / n) / max(total**2, 1e-300)))
    left = correlation if mimic is None else _correlation_after_curve(case, mimic, correlation)
    # Fitting alone can make residuals alternate, by up to this much.
    slack = (
        min(case.edf if fit.mixed else fit.design.width + 1, n / 2) / n if case.is_training else 0.0
    )
    left = min(left + slack / (1 - slack), 0.0) if left < 0 else left
    p_value = 2 * ndtr(-abs(left - bias if left > 0 else left) / error)
    if (
        p_value < _SIGNIFICANCE_LEVEL / count
        and abs(left) > _CORRELATION
        and not case.dependence.ways
    ):
        found.append(_dependence_finding(case, subject, correlation, p_value))
    return found


def _p_value_under_dependence(case: Case, series: int, drift: _Drift) -> float:
    """Whole clusters can lie high or low together, which is no drift."""
    positions, span = case.typical.positions, Span.of_constant(len(case.typical))
    if drift.step_at is None:
        contrast, tries = np.arange(len(positions)), 1
    else:
        contrast, tries = (positions >= drift.step_at).astype(np.intp), _TRIES
    residuals = span.outside(case.typical.figures["series"][:, [series]])[:, 0]
    directions = span.directions(contrast.astype(np.float64)[:, None])
    return min(tries * case.dependence.test(span, directions, residuals).p_value_or_1, 1.0)


def _null_correlation(case: Case) -> float:
    """The mean correlation of successive residuals, if the errors have none: −Σ hᵢ,ᵢ₊₁ / (n − k).
    It matters for a short series with trending columns."""
    influence, rows = case.influence, case.totals.rows
    is_whole = case.is_training and case.is_narrow and len(case.typical) == rows
    if not (is_whole and case.fit.is_least_squares and influence.is_defined):
        return 0.0
    z = case.batch.x.matvec(influence.whitener) * np.sqrt(case.batch.row_weights)[:, None]
    return -float(np.sum(z[1:] * z[:-1])) / (rows - influence.rank)


def _correlation_after_curve(case: Case, bends: Curvature, correlation: float) -> float:
    """What the correlation would be with the curve fitted: measured, or else at the least."""
    if len(case.typical) == case.totals.rows and case.fit.is_least_squares:
        left = bends.advised
        return float(left[1:] @ left[:-1] / (left @ left or 1.0))
    return max(correlation - bends.share, 0.0) / max(1 - bends.share, 1e-3)


def _drift(rows: Floats, sums: Floats, squares: Floats, case: Case) -> _Drift:
    """A line or one step, whichever explains more. For a contrast c, z = Σ c e / √(Σ c² e²)."""
    n, before = rows.sum(), np.cumsum(rows)
    ranks = (before - rows / 2) / n - 0.5
    along, length = ranks @ sums, ranks**2 @ rows
    line = _Drift(along**2 / length, along**2 / (ranks**2 @ squares), along / length, None)
    shares = before / n
    places = np.flatnonzero((shares >= 0.05) & (shares <= 0.95))
    if not len(places):
        return line
    shares, early = shares[places], np.cumsum(sums)[places]
    best = int((early**2 / (shares * (1 - shares))).argmax())
    share, along, at = shares[best], early[best], places[best] + 1
    length = n * share * (1 - share)
    variance = (1 - share) ** 2 * squares[:at].sum() + share**2 * squares[at:].sum()
    variance = max(variance, length * squares.sum() / n)
    row = int(case.totals.course.edges[at])
    step = _Drift(along**2 / length, along**2 / variance, -along / length, row)
    # A step has its place to choose, and so must do clearly better.
    return step if step.squares > line.squares + 4 * squares.sum() / n else line


def _drift_finding(drift: _Drift, subject: str, deviation: float, p_value: float) -> Finding:
    if drift.step_at is None:
        where, term = "from the first rows to the last", "the date or the row number"
    else:
        where = f"after about row {drift.step_at:,}"
        term = "a column that marks the rows after that point"
    return Finding(
        "drift",
        "The later rows are not like the earlier ones",
        f"The {subject} {'rise' if drift.change > 0 else 'fall'} by "
        f"{abs(drift.change) / deviation:.2g} standard deviations {where} "
        f"({format_p_value(p_value)}).",
        "First check how the rows were sorted: if by the response, or by anything that follows "
        "from it, the pattern is no fault, and a term for the order would leak the response. If "
        f"they are in order of time, add what changed, or else {term}; and judge the model on "
        "later rows than it was fitted to, since random folds will flatter it.",
    )


def _dependence_finding(case: Case, subject: str, correlation: float, p_value: float) -> Finding:
    follows = correlation > 0
    harm = "So the rows hold less information than their number suggests"
    if case.fit.covariance is not None:
        harm += ", and the standard errors are likely to be too small"
    if case.fit.design.has_smooths and not case.was_shaped:
        harm += "; a smooth along the rows may be following their noise"
    advice = (
        "If the rows are a series in time, test on the later ones. If they come in groups, such as "
        f"a place or a person, cross-validate with that column as {option('fold_column')}."
    )
    if case.fit.design.groupings and not case.was_shaped:
        advice = (
            "If the rows of a group are a series in time, give time a random slope, as in "
            "(time | group); or leave out the random effects, and name the groups with "
            f"{option('cluster')}. If they come in further groups, give those effects too."
        )
    elif case.fit.covariance is not None:
        advice = (
            f"If the rows are a series in time, pass {option('cov', 'newey-west')}. If they come "
            f"in groups, such as a place or a person, name that column with {option('cluster')}."
        )
    return Finding(
        "dependence",
        "Residuals follow their neighbours" if follows else "Residuals alternate from row to row",
        f"The {subject} have a correlation of {correlation:.2f} with those of the next row "
        f"({format_p_value(p_value)}). "
        + (f"{harm}." if follows else "The model takes the rows to be independent."),
        advice,
    )


def _order_is_explained(case: Case) -> bool:
    """Whether sorting alone would give the residuals a pattern."""
    totals = case.totals
    rises, falls = totals.neighbours.rises, totals.neighbours.falls
    if isinstance(totals.errors, Confusion):
        counts = totals.errors.counts
        if rises + falls < max(0.1 * changes_by_chance(counts), len(counts)):
            return True
    # A series that grows with time is in order of its response too, but not because of it.
    elif min(rises, falls) <= 0.1 * max(rises, falls) and not _has_sorted_input(case):
        return True
    y = case.typical.figures["observed"]
    if len(y) and any(_is_set_apart(y == end) for end in (y.min(), y.max())):
        return True
    # A penalty leaves a share of the fitted values in the residuals.
    is_settled = case.is_optimum or (case.is_training and case.fit.mixed)
    return not is_settled and _is_smooth(case.typical.figures["score"])


def _is_set_apart(is_member: Mask) -> bool:
    """Whether these rows, such as those with a response of 0, are many and come all together."""
    expected = 2 * is_member.sum() * (~is_member).mean()
    return bool(expected >= 20 and np.count_nonzero(np.diff(is_member)) <= 2 + 0.02 * expected)


def _has_sorted_input(case: Case) -> bool:
    if not case.is_narrow:
        return False
    steps = (np.diff(values) for values in case.numbers.values())
    return any(
        ((step >= 0).all() or (step <= 0).all()) and np.count_nonzero(step) > len(step) / 2
        for step in steps
    )


def _is_smooth(values: Floats) -> bool:
    """Whether successive values have a correlation over a half."""
    return len(values) > 1 and bool(np.mean(np.diff(values) ** 2) < np.var(values))
