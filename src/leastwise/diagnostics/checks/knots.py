"""Smooths whose knots are too few: the residuals are tested against a finer basis."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats, Ints
from leastwise.diagnostics.checks.bends import Bend, Columns, Search
from leastwise.diagnostics.finding import Finding, format_p_value, percent, refit_advice
from leastwise.errors import printable, quoted
from leastwise.formula import FormulaDesign
from leastwise.formula.language.syntax import Call, show
from leastwise.formula.smooths import SmoothColumns, smooths_of
from leastwise.inference.smooth_tests import SmoothTest
from leastwise.sources import Chunk
from leastwise.transforms.margins import Cycle
from leastwise.transforms.smooths import Smooth, SmoothKnots

_SIGNIFICANCE_LEVEL = 0.005
_MOST_SMOOTHS, _MOST_DOUBLINGS = 8, 4
_MOST_COLUMNS, _ROWS_PER_COLUMN = 500, 4
_MOST_SURFACE_KNOTS, _FEW_KNOTS = 50, 10
_SMALL_BASIS = 2**18  # cells
_FULL_SURFACE = 0.3  # the share of its basis from which a surface is worth the dearer test


@dataclass(frozen=True, eq=False)
class TooFewKnots:
    bend: Bend
    finding: Finding
    share: float  # of the deviance, that more knots would remove


def too_few_knots(search: Search) -> TooFewKnots | None:
    """Of the first smooth that has too few. `learn` has chosen its knots by their test error."""
    fit = search.case.fit
    if fit.mixed is None or fit.learning is not None or not isinstance(fit.design, FormulaDesign):
        return None
    tests = {one.name: one for one in fit.mixed.smooths}
    # A curve that is far too stiff may give up and stay flat, so its edf does not excuse it.
    suspects = [
        (one, test)
        for one in smooths_of(fit.design)
        if (test := tests.get(one.name))
        and (len(_smooth(one).margins) == 1 or test.edf > _FULL_SURFACE * test.most)
    ]
    suspects.sort(key=lambda it: (len(_smooth(it[0]).margins), -it[1].edf / max(it[1].most, 1)))
    del suspects[_MOST_SMOOTHS:]
    level = _SIGNIFICANCE_LEVEL / max(len(suspects), 1)
    return next(filter(None, (_check(search, *one, level) for one in suspects)), None)


def _smooth(one: SmoothColumns) -> Smooth:
    assert one.factor.smooth is not None
    return one.factor.smooth


def _check(
    search: Search, one: SmoothColumns, test: SmoothTest, level: float
) -> TooFewKnots | None:
    """The knots are doubled for as long as that helps."""
    if min(margin.count for margin in _smooth(one).margins) < _FEW_KNOTS:
        search = _with_natural_ends(search, one)
    found, mended = None, search
    for finer, columns in _finer_bases(search, one):
        if (p_value := mended.test(columns)[1]) < level / _MOST_DOUBLINGS:
            bend = Bend(one.factor.inputs, (), (), _given(columns), p_value)
            found, mended = (finer, bend, found[2] if found else p_value), search.after(bend)
    if found is None:
        return None
    finer, bend, p_value = found
    if len(finer) == 1:  # a curve can afford some to spare
        finer = [min(2 * finer[0], limits.SPLINE_DF)]
    case, key, spelling = search.case, one.factor.key, _spelling(one, finer)
    using = [term for term in case.terms if key in term.factors]
    added = [":".join(spelling if it == key else it for it in term.factors) for term in using]
    # What so many columns would remove by chance is taken off.
    share = 1 - mended.deviance / search.deviance * search.span.free / mended.span.free
    if share < search.least_share:
        return None
    measure = "squared error" if case.fit.is_least_squares else "deviance"
    finding = Finding(
        "knots",
        f"{quoted(test.name)} has too few knots",
        f"It uses {test.edf:.1f} of the {test.most} degrees of freedom that its knots allow, and "
        f"the residuals still bend between them ({format_p_value(p_value)}). More knots would "
        f"remove about {percent(share)} of the {measure}.",
        f"Use {printable(spelling)}. Spare knots do no harm, since the penalty sets the smoothness."
        + refit_advice(case.fit.design, [term.spelling for term in using], added),
    )
    return TooFewKnots(bend, finding, share)


def _with_natural_ends(search: Search, one: SmoothColumns) -> Search:
    """A smooth has more columns than it is free to use. Where it has few, those hide a misfit."""
    x, state = search.batch.x, search.case.fit.design.states.calls[one.factor.key]
    basis = _smooth(one).directions(state, np.ones(len(one.columns)))[0]
    own = x.take(one.columns).to_numpy() @ basis
    x = x.take(np.setdiff1d(np.arange(x.width), one.columns)).with_more_columns(own)
    # Under least squares a search has moved its scores to the best in the wider span.
    scores = np.zeros(len(x)) if search.loss.is_quadratic else search.scores
    return Search.at(search.case, replace(search.batch, x=x), scores, search.loss)


def _given(columns: Floats) -> Columns:
    return lambda numbers, scores: columns


def _finer_bases(search: Search, one: SmoothColumns) -> Iterator[tuple[list[int], Floats]]:
    """With 2, 4, 8, ... times the knots: how many each margin has, and the columns.

    A large basis is passed over if a step function on its knots explains next to nothing.
    """
    case, smooth, call = search.case, _smooth(one), one.factor.node
    assert isinstance(call, Call)
    assert isinstance(case.fit.design, FormulaDesign)
    evaluation = case.fit.design.evaluation(Chunk(case.typical.cells, "the data", 0, 0))
    inputs = [evaluation.floats(node) for node in call.arguments]
    # A row's B-splines add up to 1, so these add up to whatever multiplies the smooth.
    ones = np.zeros(1 + case.fit.design.width)
    ones[1 + one.columns] = 1.0
    multiplier = case.batch.x.matvec(ones)
    distinct = [np.unique(x[multiplier != 0]) for x in inputs]
    most = min(_MOST_COLUMNS, np.count_nonzero(multiplier) / _ROWS_PER_COLUMN)
    counts = [margin.count for margin in smooth.margins]
    limit = _MOST_SURFACE_KNOTS if counts[1:] else limits.SPLINE_DF
    for _ in range(_MOST_DOUBLINGS):
        before = counts
        both = zip(counts, distinct, strict=True)
        counts = [max(count, min(2 * count, len(own), limit)) for count, own in both]
        margins = (
            replace(it, count=k, inner=()) for it, k in zip(smooth.margins, counts, strict=True)
        )
        finer = Smooth(tuple(margins), smooth.signs)
        if counts == before or finer.basis_size > most:
            return
        cuts = (
            np.unique(np.quantile(own, np.linspace(0, 1, min(count, len(own)))))
            for count, own in zip(counts, distinct, strict=True)
        )
        if min(map(len, distinct)) < 2:
            return
        entries = finer.entries(inputs, SmoothKnots(tuple(map(tuple, cuts))))
        is_large = finer.basis_size * len(multiplier) > _SMALL_BASIS
        if is_large and _share_of_steps(search, entries[0][0], multiplier) < search.least_share / 4:
            continue
        columns, rows = np.zeros((len(multiplier), finer.basis_size)), np.arange(len(multiplier))
        for at, values in entries:
            columns[rows, at] += values * multiplier
        yield counts, columns


def _share_of_steps(search: Search, steps: Ints, multiplier: Floats) -> float:
    """Of the deviance, less what chance gives: the span has taken at most half of that."""
    scaled, residuals = multiplier * search.span.roots, search.residuals
    sums, sizes = np.bincount(steps, scaled * residuals), np.bincount(steps, scaled**2)
    gains = sums[sizes > 0] ** 2 / sizes[sizes > 0]
    return float(gains.sum() - len(gains) * np.mean(residuals**2) / 2) / search.deviance


def _spelling(one: SmoothColumns, counts: list[int]) -> str:
    smooth, call = _smooth(one), one.factor.node
    assert isinstance(call, Call)
    periods = [it.period if isinstance(it, Cycle) else 0 for it in smooth.margins]
    parts = [*map(show, call.arguments), f"k={counts[0] if len(set(counts)) == 1 else counts}"]
    if any(periods):
        spelled = ", ".join(f"{period:.15g}" for period in periods)
        parts.append(f"period=[{spelled}]" if periods[1:] else f"period={spelled}")
    if sign := smooth.signs[0]:
        parts.append(f"monotone='{'increasing' if sign > 0 else 'decreasing'}'")
    return f"{call.text.partition('(')[0]}({', '.join(parts)})"
