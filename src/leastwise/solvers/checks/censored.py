"""Censored rows: the two ways besides separation in which no fit is best."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat, DataError
from leastwise.losses.location_scale import LocationScale, Tobit
from leastwise.matrix import Batch
from leastwise.objective import LinearObjective
from leastwise.solvers.checks.convergence import Verdict
from leastwise.solvers.descent import Descent

_ROUNDING = 1e-13  # of the response's size
_SOLVER_ERROR = 1e-6  # of its range: what a solver that was still on its way may have left
_PILE_ROWS, _PILE_SHARE = 5, 0.03

_PERFECT_FIT = Caveat(
    "perfect_fit",
    "the terms fit every uncensored row exactly and contradict no censored one, so the scale runs "
    "to 0 and no fit is best. There are no standard errors.",
    "Use fewer terms or more uncensored rows, and check that no term is made from the response.",
)


def require_an_exact_row(objective: LinearObjective) -> None:
    if not (_exact_rows(objective.survey.sample) or objective.sum(_exact_rows)):
        raise DataError(
            "every row is censored, so no finite fit is best.\nCheck the limits or the events. If "
            "all that is known is at which limit a row lies, fit that with the loss 'probit'."
        )


def missed_limits(objective: LinearObjective) -> Iterator[Caveat]:
    """A limit that was rounded, or is in another unit, censors nothing: it is least squares."""
    loss, sample = objective.loss, objective.survey.sample
    if not isinstance(loss, Tobit):
        return
    ends = zip(("low", "high"), loss.limits, (sample.y.min(), sample.y.max()), strict=True)
    for name, limit, end in ends:
        pile = sample[sample.y == end]
        is_missed = math.isfinite(limit) and not np.any(pile.roles.censoring)
        if is_missed and pile.count >= max(_PILE_ROWS, _PILE_SHARE * sample.count):
            yield Caveat(
                "missed_limit",
                f"the rows do not reach the limit {name}={limit:.15g}, but "
                f"{pile.count / sample.count:.0%} are at {end:.6g}, and are fitted as exact.",
                f"If those are censored, write {name}={float(end)!r}.",
            )


def perfect_fit(objective: LinearObjective, descent: Descent) -> Verdict | None:
    """Then the likelihood has no bound, under any penalty, though rounding may stop the solver."""
    loss, sample = objective.loss, objective.survey.sample
    if not isinstance(loss, LocationScale):
        return None
    values = loss.mean_link.function(sample.y)
    tolerance = _ROUNDING * np.abs(values).max()
    if not descent.converged:
        tolerance += _SOLVER_ERROR * np.ptp(values)
    misses, parameters = partial(_misses, loss, tolerance), descent.parameters_in(objective)
    if objective.on(sample).total(parameters, misses) or objective.total(parameters, misses):
        return None
    is_unknown = np.ones(objective.coefficients(parameters).shape, dtype=np.bool_)
    return Verdict(False, [_PERFECT_FIT], separated=is_unknown)


def _exact_rows(batch: Batch) -> int:
    return int(np.count_nonzero(batch.roles.censoring == 0))


def _misses(loss: LocationScale, tolerance: float, y: Floats, scores: Floats) -> Floats:
    gaps, censoring = loss.mean_link.function(y[:, 0]) - scores[:, 0], y[:, 1]
    return np.where(np.where(censoring == 0, np.abs(gaps), censoring * gaps) > tolerance, 1.0, 0.0)
