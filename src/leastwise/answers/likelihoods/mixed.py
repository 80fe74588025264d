"""The likelihood of a fit with random effects or smooths, where some coefficients are held."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.answers.likelihoods.restricted import Restricted, along, shortest_step
from leastwise.answers.refits import Refits
from leastwise.answers.wald import covariance_of
from leastwise.arrays import Floats
from leastwise.dataset.mixed import grouped_batches
from leastwise.errors import UsageError, quoted
from leastwise.fitting.mixed.driver import in_data_units, mixed_problem
from leastwise.fitting.mixed.figures import statistics_of
from leastwise.formula import FormulaDesign
from leastwise.matrix.groups import GroupedBatch
from leastwise.penalty import SmoothBlock
from leastwise.responses import Response
from leastwise.results import Fit
from leastwise.solvers.reml.driver import solve
from leastwise.summaries.mixed import MixedSums


def check_mixed_likelihood(fit: Fit, cure: str) -> None:
    assert fit.mixed is not None
    if fit.mixed.is_probed:
        reason = "the variances of this model rest on probes, which do not give it"
    elif any(one.smooth and any(one.smooth.signs) for one in fit.design.factors):
        reason = "a monotone smooth is a constraint, near which it has no known distribution"
    elif fit.loss.compares_rows:
        reason = "a partial likelihood has none with its smooths integrated out"
    elif not (fit.is_least_squares or fit.statistics.dispersion == 1):
        reason = f"under the loss {quoted(fit.loss.name)} these smooths are chosen without one"
    else:
        return
    raise UsageError(f"this needs the ratio of two likelihoods, and {reason}.\n{cure}")


class MixedLikelihood:
    """Each value is a refit by maximum likelihood, since REML's changes with the terms. The random
    effects and the smooths' bends are integrated out, and their variances are estimated anew."""

    def __init__(self, refits: Refits) -> None:
        fit, data = refits.fit, refits.with_levels()
        assert isinstance(data.design, FormulaDesign)
        self._fit, self._factor = fit, covariance_of(fit).factor
        self._rows = grouped_batches(data).cached()
        sums, settings = self._rows.sum(MixedSums.of), replace(fit.settings, reml=False)
        self._problem = mixed_problem(data.design, fit.loss, settings, sums, self._rows)
        self._smooths = [_as_fitted(one, self._factor) for one in self._problem.penalty.smooths]
        # Whitened directions in the plain coefficients, which keep each refit well conditioned.
        plain = fit.places[np.isfinite(fit.estimates) & ~fit.is_basis]
        self._plain = np.zeros((fit.coef.size, len(plain)))
        self._plain[plain] = np.linalg.qr(self._factor[plain].T).R.T
        start = np.zeros(fit.coef.size)
        start[plain] = fit.coef[0, plain]
        self._start = start
        coef, self._least = self._refit(start, self._plain)
        self.optimum = Restricted(coef, 0.0)

    def restricted(self, rows: Floats, values: Floats, near: Restricted) -> Restricted:
        """Like a deviance, the rise is in units of the dispersion."""
        held = rows @ self._plain
        start = self._start + self._plain @ shortest_step(held, values - rows @ self._start)
        free = np.linalg.qr(held.T, mode="complete").Q[:, len(rows) :]
        coef, value = self._refit(start, self._plain @ free)
        rise = float(np.maximum(value - self._least, 0.0))
        return Restricted(coef, rise * (self._fit.statistics.dispersion or 1.0))

    def unit(self, row: Floats) -> float:
        return float(np.linalg.norm(row @ self._factor))

    def _refit(self, start: Floats, directions: Floats) -> tuple[Floats, float]:
        """The best coefficients that the directions and the smooths lead to, and −2 log L."""
        problem, blocks = self._problem, []
        for one in self._smooths:
            columns = directions.shape[1] + np.arange(len(one.columns))
            blocks.append(replace(one, columns=columns))
            directions = np.hstack([directions, self._fit.unit_contrasts(1 + one.columns).T])
        response = self._fit.response if problem.is_least_squares else None
        rows = self._rows.map(partial(_along, start, directions, response))
        rows = rows if problem.is_least_squares else rows.cached()
        penalty = replace(problem.penalty, smooths=tuple(blocks))
        sums = rows.sum(MixedSums.of)
        problem = replace(problem, sums=sums, rows=rows, penalty=penalty, intercept=False)
        found = solve(problem)
        moves = in_data_units(found, found.u[found.solution.coordinates.group_size :])
        value = statistics_of(found, problem).log_likelihood
        is_found = value is not None and found.optimum.converged
        return start + directions @ moves[1:], -2 * (value or 0.0) if is_found else math.nan


def _as_fitted(block: SmoothBlock, factor: Floats) -> SmoothBlock:
    """Without the free directions that the fit left to other terms, as the constant is left to
    the intercept. They would take over whatever those terms were held from doing."""
    parts = np.linalg.lstsq(block.basis, factor[1 + block.columns])[0]
    sizes = np.linalg.norm(parts, axis=1) * np.linalg.norm(block.basis, axis=0)
    is_kept = block.penalties.any(axis=0) | (sizes > 1e-8 * sizes.max())
    return replace(block, basis=block.basis[:, is_kept], penalties=block.penalties[:, is_kept])


def _along(
    start: Floats, directions: Floats, response: Response | None, rows: GroupedBatch
) -> GroupedBatch:
    """With the `response` of least squares, what is held comes off y, and is no offset."""
    batch = along(start, directions, rows.batch)
    if response is not None:
        y = response.targets(batch.y) - batch.row_offsets
        batch = replace(batch.without_offset(), y=y)
    return replace(rows, batch=batch)
