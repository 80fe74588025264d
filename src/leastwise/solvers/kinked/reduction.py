"""The exact minimum over any number of rows, from the few that lie near the fit.

A smoothed fit tells which side most rows are on. There the loss is linear, so their sum is one row.
The small problem is solved, and a pass checks the sides (Portnoy and Koenker, 1997).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.losses import Loss
from leastwise.losses.hessians import RowHessians
from leastwise.losses.kinked import Kinked, Smoothed
from leastwise.matrix import Batch, join_batches
from leastwise.objective import LinearObjective, passes
from leastwise.running.stream import merge_all
from leastwise.solvers.descent import Descent, Trace
from leastwise.solvers.kinked.interior_point import Programme, minimum
from leastwise.solvers.lasso.proximal import ProximalNewton
from leastwise.solvers.prepare import penalty_weights
from leastwise.solvers.problem import Problem
from leastwise.solvers.smooth.newton import rough_newton

_NEAR_ROWS = 4.0  # are kept, times √(rows × parameters)
_SAMPLED_PER_PARAMETER = 40  # rows of the sample in the first rounded corner
_NARROWING = 6.0  # of the corner, from one smoothed fit to the next
_MOST_ROUNDS = 30


# For each row, the mean of the loss's two slopes.
Middles = Callable[[Batch], Floats | float]


def interior_point(objective: LinearObjective, problem: Problem) -> Descent:
    l1 = penalty_weights(objective, problem).l1
    trace = Trace(objective.start)
    start, width = objective.start, objective.survey.unit
    if not isinstance(objective.rows, Batch):
        start, width = _smoothed_fit(objective, problem)
    middles = partial(_middle_slopes, objective.loss, None)
    parameters, converged = _exact_minimum(objective, middles, l1, start, width)
    point = objective.at(parameters)
    trace.add(parameters, point.value + float(l1 @ np.abs(parameters)), 1.0)
    return Descent(point, converged, trace)


def tilted_minimum(
    objective: LinearObjective, start: Floats, tilt: Callable[[Batch], Floats]
) -> Floats:
    """With a small tilt added to both slopes of each row, from the minimum without it."""
    width = objective.survey.unit
    if not isinstance(objective.rows, Batch):
        width = _corner_width(objective, start, min(_near_share(objective), 0.5))
    middles = partial(_middle_slopes, objective.loss, tilt)
    return _exact_minimum(objective, middles, np.zeros_like(start), start, width)[0]


def _middle_slopes(
    loss: Loss, tilt: Callable[[Batch], Floats] | None, batch: Batch
) -> Floats | float:
    assert isinstance(loss, Kinked)
    middles = loss.middle_slope(batch.y)
    return middles if tilt is None else middles + tilt(batch)


def _exact_minimum(
    objective: LinearObjective, middles: Middles, l1: Floats, start: Floats, width: float
) -> tuple[Floats, bool]:
    """The parameters, and whether they converged. Rows within `width` are kept from the first."""
    loss, origin = objective.loss, objective.dense_centre
    assert isinstance(loss, Kinked)
    if isinstance(objective.rows, Batch):
        return _minimum_of_near_rows(objective, middles, objective.rows, None, l1, start, width)
    parameters, fits, converged = start, [objective.coefficients(start, origin)], False
    for _ in range(_MOST_ROUNDS):
        near, far, strays = objective.sum(
            partial(_near_rows_and_far_sum, loss, middles, origin, fits, width)
        )
        if fits[1:] and not strays:
            return parameters, converged
        parameters, converged = _minimum_of_near_rows(
            objective, middles, join_batches(near), far, l1, start, width / 2
        )
        fits.append(objective.coefficients(parameters, origin))
    return parameters, False


def _near_share(objective: LinearObjective) -> float:
    return _NEAR_ROWS * math.sqrt(objective.size / objective.survey.rows)


def _corner_width(objective: LinearObjective, parameters: Floats, share: float) -> float:
    """That which holds this share of the rows."""
    loss, survey = objective.loss, objective.survey
    assert isinstance(loss, Kinked)
    scores = survey.sample.scores(objective.coefficients(parameters))
    gaps = np.abs(scores - loss.kink(survey.sample.y))
    return 2 * float(np.quantile(gaps, share)) + 1e-6 * survey.unit


def _smoothed_fit(objective: LinearObjective, problem: Problem) -> tuple[Floats, float]:
    """Parameters near the minimum, and the width of a corner that holds few enough rows."""
    loss, survey, size = objective.loss, objective.survey, objective.size
    assert isinstance(loss, Kinked)
    wanted = _near_share(objective)
    sampled = min(max(_SAMPLED_PER_PARAMETER * size / len(survey.sample), wanted), 0.5)
    stages = [(objective.on(survey.sample), share) for share in _falling_shares(0.5, sampled)]
    stages += [(objective, share) for share in _falling_shares(sampled, min(wanted, sampled))]
    parameters = objective.start
    for rows, share in stages:
        coef = objective.coefficients(parameters)
        width = _corner_width(objective, parameters, share)
        rounded = replace(rows, loss=Smoothed(loss, width), warm_start=coef)
        if problem.penalty.has_l1:
            parameters = ProximalNewton(rounded, problem).descend(tolerance=1e-2).point.parameters
        else:
            parameters = rough_newton(rounded, 0.05 * width / survey.unit).point.parameters
    return parameters, width


def _falling_shares(first: float, last: float) -> Floats:
    return np.geomspace(last, first, 1 + math.ceil(math.log(first / last, _NARROWING) - 0.3))[::-1]


def _near_rows_and_far_sum(
    loss: Kinked, middles: Middles, origin: Floats, fits: list[Floats], width: float, batch: Batch
) -> tuple[list[Batch], Floats, int]:
    """The rows to keep; Σ w λ [1, x, kink] of the others; and how many only the last fit moved.

    A row is kept if it is near its kink in the first fit, or on the other side of it in any.
    """

    def of(block: Batch) -> tuple[list[Batch], Floats, int]:
        rows, kinks = passes.shifted(block, origin), loss.kink(block.y)
        first, *later = (np.asarray(rows.scores(coef) - kinks) for coef in fits)
        is_near, before = np.abs(first) <= width / 2, 0
        for gaps in later:
            before, is_near = is_near.sum(), is_near | (gaps * first < 0)
        slopes = block.weighted(np.where(is_near, 0.0, middles(block) + np.sign(first) / 2))
        far = np.append(rows.x.rmatvec(slopes), slopes @ -block.with_offset(-kinks))
        return [block[np.flatnonzero(is_near)]], far, int(is_near.sum() - before)

    return merge_all(map(of, batch.blocks()))


def _minimum_of_near_rows(
    objective: LinearObjective,
    middles: Middles,
    near: Batch,
    far: Floats | None,
    l1: Floats,
    start: Floats,
    width: float,
) -> tuple[Floats, bool]:
    """The far rows, whose losses are 0 or more, count as max(0, their sum): a bound from below."""
    loss, origin, count = objective.loss, objective.dense_centre, len(near)
    assert isinstance(loss, Kinked)
    x, shares = passes.shifted(near, origin).x, near.row_weights / objective.weight
    gradient = partial(objective.coordinates.gradient, origin=origin)
    is_penalised: Mask = l1 > 0
    extra = np.eye(objective.size)[is_penalised]
    kinks = [-near.with_offset(-loss.kink(near.y)), np.zeros(len(extra))]
    slopes, turns = [shares * middles(near), kinks[1]], [shares, 2 * l1[is_penalised]]
    if far is not None:
        extra = np.vstack([extra, gradient(far[:-1]) / objective.weight])
        kinks.append(far[-1:] / objective.weight)
        slopes.append(np.array([0.5]))
        turns.append(np.ones(1))

    def gram(stiffness: Floats) -> Floats:
        table = passes.weighted_gram(
            near.with_roles(weights=None), RowHessians(stiffness[:count]), origin
        )
        return np.asarray(objective.in_parameters(table) + extra.T * stiffness[count:] @ extra)

    programme = Programme(
        lambda parameters: np.append(
            x.matvec(objective.coefficients(parameters, origin)[0]), extra @ parameters
        ),
        lambda values: gradient(x.rmatvec(values[:count])) + values[count:] @ extra,
        gram,
        np.concatenate(kinks),
        np.concatenate(slopes),
        np.concatenate(turns),
        np.maximum(np.append(shares, np.zeros(len(extra))), shares.mean() if count else 1.0),
        objective.penalty,
    )
    unit = objective.survey.unit
    parameters, is_tight, converged = minimum(programme, start, width)
    if not converged and width < unit:  # among many ties, so narrow a corner leaves no room to move
        parameters, is_tight, converged = minimum(programme, start, unit)
    parameters[np.flatnonzero(is_penalised)[is_tight[count:][: is_penalised.sum()]]] = 0.0
    return parameters, converged
