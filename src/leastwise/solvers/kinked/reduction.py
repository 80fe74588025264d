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
from leastwise.matrix import Batch, joined
from leastwise.objective import LinearObjective, passes
from leastwise.running.stream import merge_all
from leastwise.solvers.kinked.interior_point import Programme, minimum
from leastwise.solvers.lasso.proximal import ProximalNewton
from leastwise.solvers.prepare import penalty_scales
from leastwise.solvers.problem import Descent, Problem, Trace
from leastwise.solvers.smooth.newton import rough_newton

_NEAR_ROWS = 4.0  # are kept, times √(rows × weights)
_SAMPLED_PER_WEIGHT = 40  # rows of the sample in the first rounded corner
_NARROWING = 6.0  # of the corner, from one smoothed fit to the next
_MOST_ROUNDS = 30


# For each row, the mean of the loss's two slopes.
Middles = Callable[[Batch], Floats | float]


def interior_point(objective: LinearObjective, problem: Problem) -> Descent:
    l1 = problem.penalty.on(penalty_scales(objective, problem)).l1
    trace = Trace(objective.start)
    start, width = objective.start, objective.survey.unit
    if not isinstance(objective.rows, Batch):
        start, width = _smoothed_fit(objective, problem)
    middles = partial(_middles, objective.loss, None)
    weights, converged = _exact_minimum(objective, middles, l1, start, width)
    point = objective.at(weights)
    trace.add(weights, point.value + float(l1 @ np.abs(weights)), 1.0)
    return Descent(point, converged, trace)


def tilted_minimum(
    objective: LinearObjective, start: Floats, tilt: Callable[[Batch], Floats]
) -> Floats:
    """With a small tilt added to both slopes of each row, from the minimum without it."""
    width = objective.survey.unit
    if not isinstance(objective.rows, Batch):
        width = _corner_width(objective, start, min(_near_share(objective), 0.5))
    middles = partial(_middles, objective.loss, tilt)
    return _exact_minimum(objective, middles, np.zeros_like(start), start, width)[0]


def _middles(loss: Loss, tilt: Callable[[Batch], Floats] | None, batch: Batch) -> Floats | float:
    assert isinstance(loss, Kinked)
    middles = loss.middle_slope(batch.y)
    return middles if tilt is None else middles + tilt(batch)


def _exact_minimum(
    objective: LinearObjective, middles: Middles, l1: Floats, start: Floats, width: float
) -> tuple[Floats, bool]:
    """The weights, and whether they converged. Rows within the `width` are kept from the first."""
    loss, origin = objective.loss, objective.dense_centre
    assert isinstance(loss, Kinked)
    if isinstance(objective.rows, Batch):
        return _solved(objective, middles, objective.rows, None, l1, start, width)
    weights, fits, converged = start, [objective.coefficients(start, origin)], False
    for _ in range(_MOST_ROUNDS):
        near, far, strays = objective.sum(partial(_reduced, loss, middles, origin, fits, width))
        if fits[1:] and not strays:
            return weights, converged
        weights, converged = _solved(objective, middles, joined(near), far, l1, start, width / 2)
        fits.append(objective.coefficients(weights, origin))
    return weights, False


def _near_share(objective: LinearObjective) -> float:
    return _NEAR_ROWS * math.sqrt(objective.size / objective.survey.rows)


def _corner_width(objective: LinearObjective, weights: Floats, share: float) -> float:
    """That which holds this share of the rows."""
    loss, survey = objective.loss, objective.survey
    assert isinstance(loss, Kinked)
    scores = survey.sample.scores(objective.coefficients(weights))
    gaps = np.abs(scores - loss.kink(survey.sample.y))
    return 2 * float(np.quantile(gaps, share)) + 1e-6 * survey.unit


def _smoothed_fit(objective: LinearObjective, problem: Problem) -> tuple[Floats, float]:
    """Weights near the minimum, and the width of a corner that holds few enough rows."""
    loss, survey, size = objective.loss, objective.survey, objective.size
    assert isinstance(loss, Kinked)
    wanted = _near_share(objective)
    sampled = min(max(_SAMPLED_PER_WEIGHT * size / len(survey.sample), wanted), 0.5)
    stages = [(objective.on(survey.sample), share) for share in _falling(0.5, sampled)]
    stages += [(objective, share) for share in _falling(sampled, min(wanted, sampled))]
    weights = objective.start
    for rows, share in stages:
        coef, width = objective.coefficients(weights), _corner_width(objective, weights, share)
        rounded = replace(rows, loss=Smoothed(loss, width), warm_start=coef)
        if problem.penalty.has_l1:
            weights = ProximalNewton(rounded, problem).descend(tolerance=1e-2).point.weights
        else:
            weights = rough_newton(rounded, 0.05 * width / survey.unit).point.weights
    return weights, width


def _falling(first: float, last: float) -> Floats:
    return np.geomspace(last, first, 1 + math.ceil(math.log(first / last, _NARROWING) - 0.3))[::-1]


def _reduced(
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
        slopes = block.weighted((middles(block) + np.sign(first) / 2) * ~is_near)
        far = np.append(rows.x.rmatvec(slopes), slopes @ -block.with_offset(-kinks))
        return [block[np.flatnonzero(is_near)]], far, int(is_near.sum() - before)

    return merge_all(map(of, batch.blocks()))


def _solved(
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
            near.having(weights=None), RowHessians(stiffness[:count]), origin
        )
        return np.asarray(objective.in_weights(table) + extra.T * stiffness[count:] @ extra)

    programme = Programme(
        lambda weights: np.append(
            x.matvec(objective.coefficients(weights, origin)[0]), extra @ weights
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
    weights, is_tight, converged = minimum(programme, start, width)
    if not converged and width < unit:  # among many ties, so narrow a corner leaves no room to move
        weights, is_tight, converged = minimum(programme, start, unit)
    weights[np.flatnonzero(is_penalised)[is_tight[count:][: is_penalised.sum()]]] = 0.0
    return weights, converged
