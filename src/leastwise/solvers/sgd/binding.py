"""Handing a linear model's rows to the compiled kernel of SGD."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError
from leastwise.matrix import Matrix
from leastwise.objective import Objective
from leastwise.solvers.sgd.epochs import Advance, Visit, Walk
from leastwise.solvers.sgd.state import State
from leastwise.solvers.sgd.steps import frequencies

_FARTHEST_MOVE = 4.0  # of a row's own score, in one automatic step


def compiled_advance(objective: Objective, state: State, movable: Ints, l1: Floats) -> Advance:
    """Steps that change only the `movable` columns, with the penalty `l1` on each weight."""
    from leastwise.losses.compiled import Derivative
    from leastwise.running.jit import read_only
    from leastwise.solvers.sgd.kernel import scratch, take_steps

    coordinates, sample, loss = state.coordinates, objective.survey.sample, objective.loss
    momentum = float(state.options.momentum)
    if momentum and sample.x.block and (sample.x.width > tuning.TABLE_COLUMNS):
        raise UsageError(
            f"momentum moves all {sample.x.width:,} coefficients at every step, however few a row "
            "has.\nLeave it out."
        )
    first = int(coordinates.intercept)
    at = np.arange(sample.x.width) if momentum else sample.x.dense_at
    inverse = np.zeros(len(coordinates.scale))
    inverse[movable] = 1 / coordinates.scale[movable]
    ridge = objective.ridge * inverse**2
    places = np.r_[at + first, np.arange(first)].astype(np.intp)
    dense_terms = places, coordinates.centre[at], inverse[at], np.r_[ridge[at], np.zeros(first)]
    nothing = np.zeros(0)
    sparse_terms = nothing, nothing, 0.0
    if sample.x.block and not momentum:
        sparse_terms = inverse, *_sparse_ridge(objective, ridge, movable)
    limits = _limits(objective, state.curvature)
    derivative = Derivative(loss)

    def advance(chunk: Visit, steps: Floats, walk: Walk) -> None:
        batch, order = chunk.data, chunk.order
        if momentum and batch.x.block:
            return _densely(advance, chunk, steps, walk, state.options.batch)
        sparse, shape = batch.x.sparse, (loss.outputs, -1)
        dense = read_only(np.ascontiguousarray(batch.x.dense, dtype=np.float64))
        stored = None
        if sparse is not None:
            entries = np.asarray(sparse.data, dtype=np.float64)
            stored = sparse.indptr, sparse.indices, entries, np.zeros(len(inverse))
        roles = batch.roles.present()
        per_row = batch.y, roles.get("weights", nothing), roles.get("offset", nothing)
        y, row_weights, offsets = (read_only(np.ascontiguousarray(one)) for one in per_row)
        take_steps(
            (dense, y, row_weights, offsets),
            stored,
            scratch(loss.outputs, len(places), min(state.options.batch, len(order))),
            state.mean_weight,
            order,
            steps,
            state.options.batch,
            derivative.handle,
            dense_terms,
            sparse_terms,
            limits,
            (momentum, walk.velocity.reshape(shape)) if momentum else None,
            (l1.reshape(shape)[0], walk.paid.reshape(shape), walk.travelled) if l1.any() else None,
            walk.weights.reshape(shape),
            walk.recent.reshape(shape),
        )
        return derivative.check()

    return advance


def _sparse_ridge(objective: Objective, ridge: Floats, movable: Ints) -> tuple[Floats, float]:
    """A ridge for each column, or else the one that they all have."""
    common = float(ridge.max(initial=0.0))
    if np.allclose(ridge[movable], common, rtol=1e-12, atol=0):
        return np.zeros(0), common
    # It is paid only in the rows that have the column, so in larger sums.
    return ridge / frequencies(objective), 0.0


def _limits(objective: Objective, curvature: float | None) -> tuple[float, float]:
    """On an automatic step: its size times the row's squared norm, and its move of the score."""
    if not curvature:
        return math.inf, math.inf
    is_quadratic = objective.loss.is_quadratic
    return 1 / curvature, math.inf if is_quadratic else _FARTHEST_MOVE * objective.survey.unit


def _densely(advance: Advance, chunk: Visit, steps: Floats, walk: Walk, batch: int) -> None:
    """Momentum moves every weight, so sparse rows are filled in, a block at a time."""
    travelled, count = walk.travelled, max(tuning.block_rows(chunk.data.x.width) // batch, 1)
    for run in tuning.runs(len(steps), count):
        rows = chunk.data[chunk.order[run.start * batch : run.stop * batch]]
        dense = Visit(replace(rows, x=Matrix.of(rows.x.to_numpy())), np.arange(len(rows)))
        advance(dense, steps[run], replace(walk, travelled=travelled))
        travelled += float(steps[run].sum())
