"""How far from the minimum SGD has ended."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.losses.kinked import smooth
from leastwise.matrix import Batch
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import LinearObjective, Point
from leastwise.solvers.sgd.steps import loss_curvature
from leastwise.solvers.smooth.cg import newton_iterates

_CLOSE = 0.01  # to the least loss, as a share of it
_PROBES = 8
_CORNER = 0.3  # the width to which a kink is rounded, in units of the score


def distance_in_errors(objective: LinearObjective, own: LinearObjective, point: Point) -> float:
    """The most that a Newton step would move a coefficient, in its standard errors.

    The variance is taken as φ H⁻¹ / n, with H and φ = Σ w slope² / Σ w curvature from the sample.
    It is 0 where there is no Hessian to tell, and for a fit that is all but exact.
    """
    survey, loss = objective.survey, smooth(objective.loss, _CORNER * objective.survey.unit)
    if not (loss.has_second_derivative and 0 < objective.size <= tuning.SMALL_GRAM_COLUMNS):
        return 0.0
    sample = replace(own.on(survey.sample), loss=loss)
    hessian = sample.hessian(point.parameters)
    slopes, curvatures = sample.total(point.parameters, partial(_spread_and_curvature, loss))
    if not (np.isfinite(hessian).all() and curvatures > 0):
        return math.inf
    root = inverse_root(hessian)[0]
    moves = own.coefficients(root @ (point.gradient @ root))
    errors = np.linalg.norm(own.coefficients(root.T), axis=0)
    errors *= max(math.sqrt(slopes / curvatures / survey.count), 1e-6 * survey.unit)
    return float((np.abs(moves[errors > 0]) / errors[errors > 0]).max(initial=0.0))


def _spread_and_curvature(loss: Loss, y: Floats, scores: Floats) -> Floats:
    parts = loss.derivative(y, scores) ** 2, loss.second_derivative(y, scores)
    return np.column_stack([np.reshape(part, (len(y), -1)).sum(axis=1) for part in parts])


def is_close(objective: LinearObjective, point: Point, is_partial: bool) -> bool:
    """Whether a Newton step, roughly solved for, would gain under a hundredth of the loss."""
    survey = objective.survey
    objective = replace(objective, loss=smooth(objective.loss, _CORNER * survey.unit))
    if objective.loss.has_second_derivative:
        is_sampled = survey.sample.x.block is None and len(survey.sample) > 20 * objective.size
        probed = objective.on(survey.sample) if is_sampled else objective
        probes = _PROBES * (4 if survey.is_whole else 1)  # passes over so few rows cost nothing
        steps = newton_iterates(probed, point, np.zeros_like(point.parameters))
        gain = sum(fall for _, fall in itertools.islice(steps, probes))
    else:
        gain = float(point.gradient @ point.gradient) / (2 * loss_curvature(objective))
    # The parameters answer to other rows too, so these rows alone could always do a little better.
    rows = len(objective.rows) if isinstance(objective.rows, Batch) else survey.rows
    share = _CLOSE + (3 * objective.size / rows if is_partial else 0.0)
    first = objective.on(survey.sample[: tuning.SAMPLE_ROWS // 4]).at(objective.start)
    return gain <= share * abs(point.value) + 1e-6 * abs(first.value)
