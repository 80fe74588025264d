"""The method of multipliers, by which any smooth solver finds the minimum of a kinked loss.

Each round minimises the loss with its corner rounded, and then shifts every row's corner so that
the slope found there falls on the true kink. The rounding need not vanish for the fit to be exact.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.kinked import Kinked, Smoothed
from leastwise.matrix import Batch
from leastwise.objective import LinearObjective
from leastwise.solvers.descent import Descent, Trace
from leastwise.solvers.problem import Problem

_MOST_ROUNDS = 60
_NARROWEST = 1e-2  # corner, in units of the score. Narrower ones slow the inner solver.
_GAP = 1e-6  # between the objective and its bound from below, as a share of it


def by_multipliers(
    run: Callable[[LinearObjective, Problem], Descent], objective: LinearObjective, problem: Problem
) -> Descent:
    loss, unit, trace = objective.loss, objective.survey.unit, Trace(objective.start)
    assert isinstance(loss, Kinked)
    known, width = replace(objective, rows=objective.map_rows(_with_zero_multipliers)), unit
    for _ in range(_MOST_ROUNDS):
        rounded = Smoothed(loss, width)
        inner = replace(
            known, rows=known.map_rows(partial(_with_multiplier_offset, width)), loss=rounded
        )
        descent = run(inner, replace(problem, loss=rounded))
        coef = descent.on(inner).coefficients(descent.point.parameters)
        point = objective.at(descent.parameters_in(objective))
        known = replace(
            known,
            rows=known.map_rows(partial(_update_multipliers, rounded, coef), True),
            warm_start=coef,
        )
        trace.add(point.parameters, point.value, width)
        gap = known.sum(partial(_gap, loss, coef)) / known.weight
        if is_close := gap <= _GAP * max(point.value, 1e-3 * unit):
            break
        width = max(width / 3, _NARROWEST * unit)
    return Descent(point, is_close and descent.converged, trace)


def _with_zero_multipliers(batch: Batch) -> Batch:
    """A multiplier is a row's slope less the middle one, so it lies within ± 1/2."""
    return batch.with_roles(multipliers=batch.y * 0.0)


def _with_multiplier_offset(width: float, batch: Batch) -> Batch:
    assert batch.roles.multipliers is not None
    return batch.with_roles(offset=batch.with_offset(width * batch.roles.multipliers))


def _update_multipliers(loss: Smoothed, coef: Floats, batch: Batch) -> Batch:
    slopes = loss.derivative(batch.y, _with_multiplier_offset(loss.width, batch).scores(coef))
    return batch.with_roles(multipliers=slopes - loss.kinked.middle_slope(batch.y))


def _gap(loss: Kinked, coef: Floats, batch: Batch) -> float:
    """Σ w (loss − slope × u). The slopes balance, so no parameters do better by more than this."""
    assert batch.roles.multipliers is not None
    gaps = batch.scores(coef) - loss.kink(batch.y)
    return batch.total(np.abs(gaps) / 2 - batch.roles.multipliers * gaps)
