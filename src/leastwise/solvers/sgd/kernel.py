"""Handing a linear model's rows to the compiled kernel of SGD."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows, Rule, Terms, aligned_zeros, padded, plain
from leastwise.errors import UsageError
from leastwise.matrix import Matrix
from leastwise.objective import LinearObjective
from leastwise.solvers.sgd.epochs import Advance, Visit, Walk
from leastwise.solvers.sgd.state import State
from leastwise.solvers.sgd.steps import frequencies

_FARTHEST_MOVE = 4.0  # of a row's own score, in one automatic step


def compiled_advance(
    objective: LinearObjective, state: State, movable: Ints, l1: Floats
) -> Advance:
    """Steps that change only the `movable` columns, with the penalty `l1` on each parameter."""
    coordinates, sample, loss = state.coordinates, objective.survey.sample, objective.loss
    momentum = float(state.options.momentum)
    if momentum and sample.x.block and (sample.x.width > tuning.GRAM_COLUMNS):
        raise UsageError(
            f"momentum moves all {sample.x.width:,} coefficients at every step, however few a row "
            "has.\nLeave it out."
        )
    first, outputs = int(coordinates.intercept), loss.outputs
    inverse = np.zeros(len(coordinates.scale))
    inverse[movable] = 1 / coordinates.scale[movable]
    ridge, l1s = objective.ridge * inverse**2, l1.reshape(outputs, -1)[0] if l1.any() else None
    at = np.arange(sample.x.width) if momentum else sample.x.dense_at
    places = np.r_[at + first, np.arange(first)].astype(np.intp)
    # The intercept's column comes last, as a cell of 0 that is centred at −1.
    width, own = padded(len(places)), slice(len(places))
    settings, sparse_l1 = aligned_zeros(4, width), None if l1s is None else l1s[first:]
    settings[:3, : len(at)] = coordinates.centre[at], inverse[at], ridge[at]
    settings[:2, len(at) : len(places)] = [[-1.0], [1.0]]
    settings[3, own] = 0.0 if l1s is None else l1s[places]
    own_ridge, common_ridge = None, 0.0
    if sample.x.block and not momentum:
        own_ridge, common_ridge = _sparse_ridge(objective, ridge, movable)
    derivative, batch = loss.compiled_derivative(), state.options.batch
    rule = partial(
        Rule,
        *(derivative.address, outputs, batch, derivative.parameter, state.mean_weight),
        *(momentum, common_ridge, *_limits(objective, state.curvature)),
    )

    def advance(chunk: Visit, steps: Floats, walk: Walk) -> None:
        rows, block = chunk.data, chunk.data.x.block
        if momentum and block:
            _advance_dense_blocks(advance, chunk, steps, walk, batch)
            return
        sums = walk.parameters, walk.recent, walk.paid, walk.velocity
        tables, dense = [one.reshape(outputs, -1) for one in sums], aligned_zeros(4, outputs, width)
        for table, part in zip(tables, dense, strict=True):
            part[:, own], table[:, places] = table[:, places], 0.0
        with derivative.in_use():
            calls.sgd_steps(
                Rows(plain(rows.x.dense), rows.y, rows.weights),
                rows.x.entries,
                rows.roles.offset,
                chunk.order,
                steps,
                rule(walk.travelled),
                Terms(
                    settings[0],
                    settings[1],
                    settings[2],
                    None if l1s is None else settings[3],
                    list(dense),
                ),
                Terms(None, inverse, own_ridge, sparse_l1, tables, first) if block else None,
            )
        for table, part in zip(tables, dense, strict=True):
            table[:, places] = part[:, own]

    return advance


def _sparse_ridge(
    objective: LinearObjective, ridge: Floats, movable: Ints
) -> tuple[Floats | None, float]:
    """A ridge for each column, or else the one that they all have."""
    common = float(ridge.max(initial=0.0))
    if np.allclose(ridge[movable], common, rtol=1e-12, atol=0):
        return None, common
    # It is paid only in the rows that have the column, so in larger sums.
    return ridge / frequencies(objective), 0.0


def _limits(objective: LinearObjective, curvature: float | None) -> tuple[float, float]:
    """On an automatic step: its size times the row's squared norm, and its move of the score."""
    if not curvature:
        return math.inf, math.inf
    if objective.loss.is_quadratic:
        return 1 / curvature, math.inf
    return 1 / curvature, _FARTHEST_MOVE * objective.survey.unit


def _advance_dense_blocks(
    advance: Advance, chunk: Visit, steps: Floats, walk: Walk, batch: int
) -> None:
    """Momentum moves every parameter, so sparse rows are filled in, a block at a time."""
    travelled, count = walk.travelled, max(tuning.block_rows(chunk.data.x.width) // batch, 1)
    for run in tuning.runs(len(steps), count):
        rows = chunk.data[chunk.order[run.start * batch : run.stop * batch]]
        dense = Visit(replace(rows, x=Matrix.of(rows.x.to_numpy())), np.arange(len(rows)))
        advance(dense, steps[run], replace(walk, travelled=travelled))
        travelled += float(steps[run].sum())
