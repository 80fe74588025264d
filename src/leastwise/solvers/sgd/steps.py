"""The scales and the step that let SGD run untuned."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Squared
from leastwise.objective import Coordinates, LinearObjective, passes
from leastwise.solvers.prepare import given_step_coordinates
from leastwise.solvers.problem import Problem

# The sum of all steps times the curvature: enough to settle directions a thousand times flatter.
_TOTAL_STEP_LENGTH = 2_000.0
_TUNING_ROWS = 2**13
_POWER_ITERATIONS = 8


def step_coordinates(objective: LinearObjective, problem: Problem, is_given: bool) -> Coordinates:
    """Over all columns. Sparse ones are not centred, or every step would move them all."""
    moments, is_dense = objective.survey.columns, np.zeros(problem.width, dtype=np.bool_)
    is_dense[objective.survey.sample.x.dense_at] = True
    if is_given:
        coordinates = given_step_coordinates(objective, problem)
        scale = coordinates.scale
    else:
        # Scaled by its sd, a rare column would be huge where it occurs and force tiny steps on
        # all; left as it is, it would hardly learn. The geometric mean of the two is AdaGrad's.
        coordinates = objective.coordinates
        squares = (moments.spreads**2 + moments.means**2 + objective.ridge) / np.sqrt(
            frequencies(objective)
        )
        scale = np.where(is_dense | (moments.stored == 0), coordinates.scale, np.sqrt(squares))
        scale[scale == 0] = 1.0
    centre = np.where(is_dense, coordinates.centre, 0.0)
    return Coordinates(problem.intercept, np.arange(problem.width), centre, scale)


def frequencies(objective: LinearObjective) -> Floats:
    """The share of rows that store each column, and at least one row's."""
    moments = objective.survey.columns
    return np.maximum(moments.stored / moments.weight, 1 / objective.survey.rows)


def loss_curvature(objective: LinearObjective) -> float:
    """The slope of the loss's derivative, about the best constant or, for classes, about zero."""
    loss, survey = objective.loss, objective.survey
    if loss.is_quadratic:
        return 1.0
    y, nudge = survey.sample.y, survey.unit * np.eye(loss.outputs)[0]

    def slopes(scores: Floats) -> Floats:
        tiled = survey.sample.with_offset(np.tile(scores, (len(y), 1)))
        return np.reshape(
            loss.derivative(y, tiled[:, 0] if len(scores) == 1 else tiled), (len(y), -1)
        )

    points = [np.zeros(loss.outputs), survey.constant] if loss.n_classes else [survey.constant]
    rises = [float(np.mean((slopes(at + nudge) - slopes(at - nudge))[:, 0])) for at in points]
    return max(*rises, 0.0) / (2 * survey.unit) or 1.0


def automatic_step(
    objective: LinearObjective, curvature: float, batch: int, steps: int | None
) -> float:
    """1 / (2 L R²), after Bach and Moulines (2013), and less where the steps are many.

    L is the loss's curvature, and R² = E r⁴ / E r² for the rows' weighted norms r, which heeds
    heavy tails. A large step biases the average, through any loss but the squared one and through
    rows so long that their step must be cut, so a long run takes no more than it needs.
    """
    coordinates, sample = objective.coordinates, objective.survey.sample
    if not objective.survey.is_whole:
        sample = sample[:: max(len(sample) // _TUNING_ROWS, 1)]
    x = passes.shifted(sample, coordinates.centre).x.map_entries(np.square)
    weights = sample.row_weights
    norms = (
        x.matvec(np.r_[coordinates.first_slope, coordinates.scale**-2.0]) * weights / weights.mean()
    )
    if not norms.any():
        return 1.0
    radius = float(norms @ norms / norms.sum())
    if batch > 1:
        radius += (_largest_variance(objective.on(sample)) - radius) * (1 - 1 / batch)
    step = 1 / (2 * radius)
    if steps is not None:
        needed = _TOTAL_STEP_LENGTH / steps
        if objective.loss.is_quadratic:
            step = min(step, max(needed, batch / float(norms.max())))
        elif objective.loss.n_classes:
            step = min(step, needed)
        else:  # the curvature has no bound
            step = min(step, needed, 2 * math.sqrt(batch / steps))
    is_penalised = objective.ridge.any()  # the scales keep each parameter's ridge under 1
    return min(step / curvature, 0.5) if is_penalised else step / curvature


def _largest_variance(objective: LinearObjective) -> float:
    """The largest eigenvalue of E z zᵀ, by the power method."""
    plain = replace(objective, loss=Squared(), ridge=np.zeros_like(objective.ridge))
    vector = np.random.default_rng(0).normal(size=plain.size)
    product = plain.hessian_product(vector)
    for _ in range(_POWER_ITERATIONS):
        vector = product(vector / np.linalg.norm(vector))
    return float(np.linalg.norm(vector))
