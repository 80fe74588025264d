"""Curvature that the model misses. Shapes are tried on a sample, and then measured on all rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import ArrayDesign
from leastwise.dataset.fresh import FreshRows, input_names
from leastwise.diagnostics.checks.bends import Bend, Search
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.span import Span, linearised
from leastwise.diagnostics.finding import Finding, chance, percent
from leastwise.diagnostics.tally import followed_classes
from leastwise.diagnostics.terms import refit
from leastwise.errors import listed, printable, quoted
from leastwise.losses import Squared
from leastwise.matrix import Matrix
from leastwise.model import Fit
from leastwise.summaries import CrossProducts, factorise


@dataclass(frozen=True, eq=False)
class Curvature:
    """The finding, and what other checks need in order not to report the same defect again."""

    finding: Finding
    residuals: Floats  # of the typical rows, weighted, once the bends are fitted
    along: list[Floats]  # what they bend along, in those rows


def curvature(case: Case) -> Curvature | None:
    fit = case.fit
    is_least_squares = isinstance(fit.loss, Squared) and not fit.design.is_classifier
    if not (case.is_narrow and (is_least_squares or case.tally.classes)):
        return None
    places = followed_classes(fit) or range(1)
    for place in places:
        working, scores, deviance = linearised(fit, case.batch, place)
        span = Span.of(working, fit.design.intercept)
        residuals = span.outside(working.y[:, None])[:, 0]
        if is_least_squares:
            deviance = float(residuals @ residuals)
        search = Search(case, span, scores, residuals, deviance, len(places))
        bends, mended = search.run()
        if not bends:
            continue
        share = 1 - mended.deviance / deviance
        if len(case.typical) < case.tally.rows:
            share = _share_of_all(case, bends, place)
        if share > search.least_share:
            along = [case.numbers[name] for bend in bends for name in bend.inputs] or [scores]
            finding = _finding(case, bends, share, _better_response(search, mended))
            return Curvature(finding, mended.residuals, along)
    return None


def _share_of_all(case: Case, bends: list[Bend], place: int) -> float:
    """Of the deviance, that the bends' columns would remove. This reads the rows once more."""
    fit = case.fit
    products, deviance = case.rows.sum(partial(_extended_sums, fit, bends, place))
    factor = factorise(products, fit.design.intercept)
    gain = float(np.sum(factor.projection[1 + fit.design.width : -1] ** 2))
    return min(gain / (deviance if fit.design.is_classifier else gain + factor.residual_squares), 1)


def _extended_sums(
    fit: Fit, bends: list[Bend], place: int, rows: FreshRows
) -> tuple[CrossProducts, float]:
    working, scores, deviance = linearised(fit, rows.batch, place)
    wanted, x = {name for bend in bends for name in bend.inputs}, working.x
    names = enumerate(input_names(fit.design))
    numbers = {name: rows.input(j).astype(np.float64) for j, name in names if name in wanted}
    more = np.hstack([bend.columns(numbers, scores) for bend in bends])
    width, sparse = x.width + more.shape[1], x.sparse
    if sparse is not None:
        sparse = type(sparse)((sparse.data, sparse.indices, sparse.indptr), shape=(len(x), width))
    x = Matrix(np.hstack([x.dense, more]), np.r_[x.dense_at, x.width : width], sparse)
    return CrossProducts.of(replace(working, x=x)), deviance


def _better_response(search: Search, mended: Search) -> str | None:
    """log(y), if that alone straightens everything and is about as likely as the bends are.

    Scaled by the geometric mean of y, its sum of squares compares with that of y (Box and Cox).
    """
    response, span = search.case.loggable_response, search.span
    if response is None:
        return None
    logs = np.log(search.case.batch.y)
    logs = (logs - logs.mean()) * np.exp(logs.mean())
    residuals = span.outside(logs[:, None])[:, 0]
    deviance = float(residuals @ residuals)
    if deviance > mended.deviance * (1 + 2 * mended.span.added.shape[1] / span.free):
        return None
    logged = Search(search.case, span, logs - residuals / span.roots, residuals, deviance)
    return f"log({response})" if deviance < 1e-20 * search.deviance or not logged.run()[0] else None


def _finding(case: Case, bends: list[Bend], share: float, response: str | None) -> Finding:
    design, names = case.fit.design, [name for bend in bends for name in bend.inputs]
    title = f"The model misses a curve in {listed(names)}"
    pattern = f"The residuals bend along {'this column' if len(names) == 1 else 'these columns'}"
    if len(bends[0].inputs) != 1:
        title, pattern = (
            "The terms do not simply add up",
            "The residuals bend along the fitted value",
        )
    if len(bends[0].inputs) == 2:
        title = f"The effect of {quoted(names[0])} depends on {quoted(names[1])}"
    measure = "deviance" if design.is_classifier else "squared error"
    evidence = (
        f"{pattern} ({chance(max(bend.p_value for bend in bends))}). Allowing for that would "
        f"remove {'about ' * design.is_classifier}{percent(share)} of the {measure}."
    )
    if response is not None:
        advice = f"Fit {printable(response)}, which straightens it: the effects multiply."
        advice += refit(design, response=response)
    elif not names:
        advice = "Add interactions of the strongest terms, as in a:b"
        advice += "." if design.is_classifier else ", or transform the response."
    else:
        steps = "; ".join(
            f"use {' + '.join(bend.add)} in place of {' + '.join(bend.remove)}"
            if bend.remove
            else f"add {' + '.join(bend.add)}"
            for bend in bends
        )
        advice = printable(f"{steps[0].upper()}{steps[1:]}.")
        remove = [term for bend in bends for term in bend.remove]
        advice += refit(design, remove, [term for bend in bends for term in bend.add])
        if isinstance(design, ArrayDesign):
            advice += " Make those columns in X, or fit a formula to a table."
    return Finding("curvature", title, evidence, advice)
