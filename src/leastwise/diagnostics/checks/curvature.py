"""Curvature that the model misses. Shapes are tried on a sample, and then measured on all rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.dataset import Rows
from leastwise.diagnostics.checks.bends import Bend, Search
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.knots import too_few_knots
from leastwise.diagnostics.checks.span import one_score_problem, working_problem
from leastwise.diagnostics.finding import Finding, format_p_value, percent, refit_advice
from leastwise.diagnostics.measures import uses_deviance
from leastwise.diagnostics.residual_sums import searched_classes
from leastwise.errors import listed, printable, quoted
from leastwise.links import IDENTITY
from leastwise.results import Fit
from leastwise.summaries import CrossProducts, factorise

_OUTLIER_WEIGHT = 1e-12  # as a weight


@dataclass(frozen=True, eq=False)
class Curvature:
    """The finding, and what other checks need in order not to report the same defect again."""

    finding: Finding
    fitted: Floats  # of the typical rows, once the bends are fitted
    residuals: Floats  # likewise, and weighted
    advised: Floats  # the residuals under the advice, which may also be to fit log(y)
    along: list[Floats]  # what they bend along, in those rows
    share: float  # of the deviance, that they account for
    inputs: tuple[str, ...] = ()


def curvature(case: Case, odd_rows: Ints) -> Curvature | None:
    """The rows at the positions `odd_rows` get no say, or a curve would be bent to reach them."""
    fit = case.fit
    is_smooth_mean = fit.loss.mean_link != IDENTITY and fit.loss.has_second_derivative
    can_bend = case.totals.classes or fit.loss.in_units_of_y or is_smooth_mean or case.has_scale
    if not (case.is_narrow and can_bend):
        return None
    if case.was_shaped:  # it has tried curves and pairs, and judged them on held-out rows
        return None
    if fit.design.endogenous:  # its residuals are meant to go with some columns
        return None
    places = searched_classes(fit) or range(1)
    is_odd = np.isin(case.typical.positions, odd_rows)
    weights = case.batch.row_weights
    rows = case.batch.with_roles(weights=np.where(is_odd, _OUTLIER_WEIGHT * weights, weights))
    for place in places:
        search = Search.at(case, *one_score_problem(fit, rows, place), len(places))
        knots = too_few_knots(search)
        bends, mended = ([knots.bend], search.after(knots.bend)) if knots else search.run()
        if not bends:
            continue
        share = 1 - mended.deviance / search.deviance
        if knots:
            share = knots.share
        elif len(case.typical) < case.totals.rows:
            share = _share_of_all(case, bends, place, odd_rows)
        if share > search.least_share:
            along = [case.numbers[name] for bend in bends for name in bend.inputs]
            along = along or [search.scores]
            after_log, advised = (None if knots else _after_log(search, mended)) or (None, mended)
            residuals = np.where(is_odd, _OUTLIER_WEIGHT**-0.5, 1.0) * [
                mended.residuals,
                advised.residuals,
            ]
            finding = knots.finding if knots else _finding(case, bends, share, after_log)
            names = tuple(name for bend in bends for name in bend.inputs)
            return Curvature(
                finding, mended.scores, residuals[0], residuals[1], along, share, names
            )
    return None


def _share_of_all(case: Case, bends: list[Bend], place: int, odd_rows: Ints) -> float:
    """Of the deviance, that the bends' columns would remove. This reads the rows once more."""
    fit = case.fit
    products, deviance = case.rows.sum(partial(_extended_sums, fit, bends, place, odd_rows))
    factor = factorise(products, fit.design.has_constant)
    gain = float(np.sum(factor.projection[1 + fit.design.width : -1] ** 2))
    return min(gain / (deviance if _by_deviance(case) else gain + factor.residual_squares), 1)


def _by_deviance(case: Case) -> bool:
    return uses_deviance(case.fit) or case.has_scale


def _extended_sums(
    fit: Fit, bends: list[Bend], place: int, odd_rows: Ints, rows: Rows
) -> tuple[CrossProducts, float]:
    batch, scores, loss = one_score_problem(fit, rows.batch, place)
    weights = batch.row_weights * np.where(np.isin(batch.positions, odd_rows), _OUTLIER_WEIGHT, 1.0)
    problem, deviance = working_problem(batch.with_roles(weights=weights), scores, loss)
    wanted, names = {name for bend in bends for name in bend.inputs}, fit.design.numeric_inputs
    numbers = {n: rows.number(j).astype(np.float64) for j, n in enumerate(names) if n in wanted}
    x = problem.x.with_more_columns(np.hstack([bend.columns(numbers, scores) for bend in bends]))
    return CrossProducts.of(replace(problem, x=x)), deviance


def _after_log(search: Search, mended: Search) -> tuple[list[Bend], Search] | None:
    """The bends that log(y) would leave, if it alone does about as well as fitting them all.

    Scaled by the geometric mean of y, its sum of squares compares with that of y (Box and Cox).
    """
    # Fitted effects are in the units of y, and would be of no use for its logarithm.
    if search.case.loggable_response is None or search.case.fit.design.effect_inputs:
        return None
    logs = np.log(search.batch.y)
    logs = (logs - logs.mean()) * np.exp(logs.mean())
    logged = Search.at(search.case, replace(search.batch, y=logs), logs * 0.0, search.loss)
    if logged.deviance > mended.deviance * (search.span.free / mended.span.free) ** 2:
        return None
    if logged.deviance < 1e-20 * search.deviance:
        return [], logged
    bends, logged = logged.run()
    return [bend for bend in bends if bend.add], logged


def _finding(case: Case, bends: list[Bend], share: float, after_log: list[Bend] | None) -> Finding:
    design, names = case.fit.design, [name for bend in bends for name in bend.inputs]
    title, axis = f"The model misses a curve in {listed(names)}", "the fitted value"
    if not names:
        title = "The terms do not simply add up"
    elif len(bends[0].inputs) == 2:
        title = f"The effect of {quoted(names[0])} depends on {quoted(names[1])}"
    else:
        axis = "this column" if len(names) == 1 else "these columns"
    measure = "deviance" if _by_deviance(case) else "squared error"
    evidence = (
        f"The residuals bend along {axis} ({format_p_value(max(bend.p_value for bend in bends))}). "
        f"Allowing for that would remove {'' if case.fit.is_least_squares else 'about '}"
        f"{percent(share)} of the {measure}."
    )
    if after_log is None and not names:
        otherwise = ", or transform the response" if case.fit.is_least_squares else ""
        advice = f"Add interactions of the strongest terms, as in a:b{otherwise}."
        return Finding("curvature", title, evidence, advice)
    response, steps = None, []
    if after_log is not None:
        response, bends = f"log({case.loggable_response})", after_log
        steps.append(f"fit {response}, since the effects seem to multiply")
    for bend in bends:
        new, old = " + ".join(bend.add), " + ".join(bend.remove)
        steps.append(f"use {new} in place of {old}" if old else f"add {new}")
    advice = printable("; ".join(steps))
    if smooths := [bend.otherwise for bend in bends if bend.otherwise]:
        advice += printable(f"; or let the rows choose the shape, with {' + '.join(smooths)}")
    remove, add = [t for bend in bends for t in bend.remove], [t for b in bends for t in b.add]
    advice = f"{advice[0].upper()}{advice[1:]}.{refit_advice(design, remove, add, response)}"
    if add and design.formula is None:
        advice += " Make those columns in X, or fit a formula to a table."
    return Finding("curvature", title, evidence, advice)
