"""Residuals whose size changes with the fitted value."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.curvature import Curvature
from leastwise.diagnostics.finding import Finding, format_p_value
from leastwise.diagnostics.histogram import Histogram
from leastwise.diagnostics.residual_sums import spread_by_fit
from leastwise.errors import option
from leastwise.inference.distributions import f_tail

_SIGNIFICANCE_LEVEL = 0.005
_RATIO = 1.4


@dataclass(frozen=True)
class _Trend:
    ratio: float  # of the mean size of a residual, in the top third of fitted values to the bottom
    p_value: float
    fitted: tuple[float, float]  # the means of those thirds

    @property
    def matters(self) -> bool:
        return self.p_value < _SIGNIFICANCE_LEVEL and not 1 / _RATIO < self.ratio < _RATIO


def spread(case: Case, bends: Curvature | None) -> Finding | None:
    """Robust errors already allow for it, so a model that has them is not told."""
    fit = case.fit
    if case.totals.spread is None or fit.settings.is_robust:
        return None
    trend = _trend(case.totals.spread)
    if trend is None or not trend.matters:
        return None
    if fit.design.groupings and not _holds_without_effects(case, trend):
        return None
    if bends is not None:
        leverage = case.typical.figures["leverage"]
        rest = _trend(spread_by_fit(bends.fitted, bends.residuals, leverage))
        if rest is None or not rest.matters or (rest.ratio > 1) != (trend.ratio > 1):
            return None
    grows, has_errors = trend.ratio > 1, fit.covariance is not None
    ends = ("highest", "lowest") if grows else ("lowest", "highest")
    robust = option("cov", "hc3" if fit.has_leverages else "hc1")
    takes_robust = has_errors and not fit.design.groupings
    cures = [f"Pass {robust} for standard errors that allow for it."] if takes_robust else []
    if transformed := _steadier_response(case, trend):
        cures.append(
            f"{'Or fit' if cures else 'Fit'} {transformed}, whose spread should be more even."
            + case.refit_advice(response=transformed)
        )
    return Finding(
        "spread",
        f"The spread of the residuals {'grows' if grows else 'shrinks'} with the fitted value",
        f"Residuals are {max(trend.ratio, 1 / trend.ratio):.1f} times as large among the "
        f"{ends[0]} third of fitted values as among the {ends[1]} third "
        f"({format_p_value(trend.p_value)}). "
        + (
            "Standard errors and intervals assume one spread for all rows."
            if has_errors
            else "So some predictions are much less sure than the overall error suggests."
        ),
        " ".join(cures) or f"Give the noisier rows less weight, with {option('weights')}.",
    )


def _holds_without_effects(case: Case, trend: _Trend) -> bool:
    """Skewed errors lift a small group's effect and its spread together, which is no trend."""
    figures = case.typical.figures
    fitted = case.batch.x.matvec(case.fit.slopes[:, 0])
    errors = figures["residual"] * np.sqrt(figures["weight"])
    rest = _trend(spread_by_fit(fitted, errors, figures["leverage"]))
    if rest is None or (rest.ratio > 1) != (trend.ratio > 1):
        return False
    return rest.p_value < _SIGNIFICANCE_LEVEL


def _trend(histogram: Histogram) -> _Trend | None:
    """Correlate |e| − m e with the rank of the fitted value (Glejser's test, on ranks).

    m, the mean sign of e, allows for what skewed errors add by way of the fitted coefficients.
    """
    is_used, edges = histogram.sums[0] > 0, histogram.edges
    counts, sizes, errors, squares, signed, signs = histogram.sums[:, is_used]
    rows, ends, middles = counts.sum(), np.cumsum(counts), (edges[1:] + edges[:-1])[is_used] / 2
    variance = squares.sum() - errors.sum() ** 2 / rows
    if len(counts) < 2 or not variance > 0:
        return None
    covariance = signed.sum() - sizes.sum() * errors.sum() / rows
    total = squares.sum() - sizes.sum() ** 2 / rows
    ranks = ends - counts / 2 - rows / 2
    m = signs.sum() / rows
    total += m * m * variance - 2 * m * covariance
    explained = (ranks @ (sizes - m * errors)) ** 2 / (ranks**2 @ counts)
    if not total > explained:
        return None
    p_value = f_tail(explained / (total - explained) * (rows - 2), 1, rows - 2)
    low, high = ends <= rows / 3, ends - counts >= 2 * rows / 3
    low[0] = high[-1] = True
    bottom, top = (
        max(sizes[one].sum() / counts[one].sum(), 1e-6 * sizes.sum() / rows) for one in (low, high)
    )
    least, most = (float(np.average(middles[one], weights=counts[one])) for one in (low, high))
    return _Trend(float(top / bottom), float(p_value), (least, most))


def _steadier_response(case: Case, trend: _Trend) -> str | None:
    """If the spread goes as the fitted value to the power q, that of y^(1 − q) is even."""
    response, (least, most) = case.loggable_response, trend.fitted
    if response is None or trend.ratio < 1 or most <= least:
        return None
    if least > 0 and math.log(trend.ratio) > 2.5 * math.log(most / least):
        return None
    is_mild = least > 0 and math.log(trend.ratio) < 0.65 * math.log(most / least)
    return f"{'sqrt' if is_mild else 'log'}({response})"
