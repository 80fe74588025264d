"""Odds that are not proportional: a term whose slope differs from one cut-point to the next."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.curvature import Curvature
from leastwise.diagnostics.checks.dependence import Dependence
from leastwise.diagnostics.checks.span import Span
from leastwise.diagnostics.finding import Finding, format_p_value, percent
from leastwise.errors import listed, option
from leastwise.inference.distributions import chi2_tail
from leastwise.links import LOGIT
from leastwise.losses.base import Form
from leastwise.matrix import Batch, Matrix, Roles

_SIGNIFICANCE_LEVEL = 0.002  # for all terms together
_NOTABLE_SHARE = 0.004  # of the deviance
_MOST_BANDS = 5
_FEWEST_ROWS_IN_BAND = 10
_MOST_COLUMNS = 200
_MOST_CELLS = 2**20
_LEAST_CHANCE = 1e-4


def unequal_slopes(case: Case, bends: Curvature | None) -> Finding | None:
    fit = case.fit
    if not (Form.ORDERED in fit.loss.forms and case.is_narrow and fit.converged):
        return None
    # The lots are random, so those below a share are still a uniform sample.
    lots = case.typical.figures["lot"]
    rows = np.flatnonzero(lots <= np.quantile(lots, min(_MOST_CELLS / case.batch.x.size, 1.0)))
    cuts = _cuts_between_bands(case.batch.y[rows])
    if len(cuts) < 2 or fit.design.width > _MOST_COLUMNS:
        return None
    steps = _Steps.of(case, rows, cuts, bends)
    tests = {term.name: steps.test(list(term.columns)) for term in case.terms if term.columns}
    found = {
        name: (p_value * len(tests), share)
        for name, (p_value, share) in sorted(tests.items(), key=lambda item: -item[1][1])
        if p_value * len(tests) < _SIGNIFICANCE_LEVEL and share > _NOTABLE_SHARE
    }
    if not found:
        return None
    (name, (p_value, share)), *others = found.items()
    is_logit = fit.loss.mean_link == LOGIT
    return Finding(
        "odds",
        f"The {'odds are not proportional' if is_logit else 'slopes are not parallel'} in "
        f"{listed(found)}",
        f"The model gives {listed([name])} the same effect at every cut-point, but the effect "
        f"differs among them ({format_p_value(p_value)}). Allowing for that would remove about "
        f"{percent(share)} of the deviance."
        + (" One such term can make the others seem so too." if others else ""),
        f"Read the coefficients as averages over the cut-points. For each class's probability, fit "
        f"with {option('loss', 'multinomial')}, and compare the two by `cross_validate`.",
    )


def _cuts_between_bands(y: Floats) -> Ints:
    """Which cut-points to compare. Merging neighbouring classes leaves the model true, so rare
    ones, which would make the test reject too often, join the next."""
    below = np.cumsum(np.bincount(y.astype(np.intp)))
    least = max(_FEWEST_ROWS_IN_BAND, len(y) / 50)
    if len(below) > _MOST_BANDS:
        least = max(least, len(y) / (_MOST_BANDS + 1))
    cuts, passed = [], 0
    for cut, rows in enumerate(below.tolist()):
        if min(rows - passed, len(y) - rows) >= least:
            cuts.append(cut)
            passed = rows
    return np.array(cuts, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class _Steps:
    """An ordered response as steps: whether a row that has reached a band goes beyond it.

    With Sₖ = F(s − cutₖ), the chance of step k is hₖ = Sₖ / Sₖ₋₁. Steps are uncorrelated, so the
    score test of more terms is least squares of z − h on ∂h, with the weights 1 / (h (1 − h)).
    """

    x: Floats  # of each step's row, centred
    slopes: Floats  # steps × cut-points: ∂h / ∂(s − cutₖ)
    span: Span
    residuals: Floats  # scaled, and outside the span
    dependence: Dependence
    deviance: float
    scale: float  # the deviance that a useless column removes

    @classmethod
    def of(cls, case: Case, rows: Ints, cuts: Ints, bends: Curvature | None) -> _Steps:
        fit, batch = case.fit, case.batch[rows]
        scores, link = fit.scores(batch), fit.loss.mean_link
        leads = scores[:, :1] - scores[:, 1 + cuts]
        beyond = np.maximum(link.inverse(leads), np.finfo(float).tiny)
        bands = np.searchsorted(cuts, batch.y)
        row, step = np.nonzero(np.arange(len(cuts)) <= bands[:, None])
        chances = beyond[row, step] / np.where(step > 0, beyond[row, step - 1], 1.0)
        signs = np.eye(len(cuts)) - np.eye(len(cuts), k=-1)
        slopes = chances[:, None] * signs[step] * (link.derivative(leads) / beyond)[row]
        x = batch.x.to_numpy()
        x = (x - x.mean(axis=0))[row]
        # A missed curve would pass for slopes that differ.
        curves = [_powers(along[rows])[row] for along in (bends.along if bends else [])]
        columns = np.hstack([slopes, np.hstack([x, *curves]) * slopes.sum(axis=1, keepdims=True)])
        goes_on, weights = bands[row] > step, batch.row_weights[row]
        variances = np.maximum(chances * (1 - chances), _LEAST_CHANCE)
        problem = Batch(Matrix.of(columns), goes_on - chances, Roles(weights / variances))
        span = Span.of(problem, intercept=False)
        own = np.maximum(np.where(goes_on, chances, 1 - chances), _LEAST_CHANCE)
        return cls(
            x,
            slopes,
            span,
            span.outside(problem.y[:, None])[:, 0],
            Dependence([way[rows][row] for way in case.dependence.ways]),
            float(-2 * weights @ np.log(own)),
            case.deviance_scale,
        )

    def test(self, columns: list[int]) -> tuple[float, float]:
        """Of a slope at each cut-point for these columns: p, and the share of the deviance.

        A sandwich rejects too often where a level has few rows, and the likelihood's own variance
        where rows depend on each other, so p is the larger of the two.
        """
        by_cut = self.x[:, columns, None] * self.slopes[:, None, 1:]
        directions = self.span.directions(by_cut.reshape(len(by_cut), -1))
        gain = float(np.sum((directions.T @ self.residuals) ** 2))
        if gain <= _NOTABLE_SHARE * self.deviance:
            return 1.0, gain / self.deviance
        plain = float(chi2_tail(gain / self.scale, directions.shape[1]))
        robust = self.dependence.test(self.span, directions, self.residuals).p_value_or_1
        return max(plain, robust), gain / self.deviance


def _powers(values: Floats) -> Floats:
    standard = (values - values.mean()) / (values.std() or 1.0)
    return np.asarray(standard[:, None] ** np.arange(1, 4))
