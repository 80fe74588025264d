"""Stochastic gradient descent for linear models."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError
from leastwise.matrix import Batch, Matrix
from leastwise.objective import Objective, Point
from leastwise.solvers.divergence import Brake
from leastwise.solvers.lasso.orthant import Penalty
from leastwise.solvers.lasso.proximal import unit_penalty
from leastwise.solvers.options import SGD
from leastwise.solvers.prepare import first_weights
from leastwise.solvers.problem import Descent, Problem
from leastwise.solvers.schedules import Constant
from leastwise.solvers.sgd.distance import distance_in_errors, is_close
from leastwise.solvers.sgd.epochs import (
    Advance,
    Round,
    Visit,
    Walk,
    Walker,
    cross_validated_step,
    epochs_for,
)
from leastwise.solvers.sgd.shuffling import Pool, Shuffler, regrouped
from leastwise.solvers.sgd.state import State
from leastwise.solvers.sgd.steps import (
    automatic_step,
    frequencies,
    loss_curvature,
    step_coordinates,
)

# By default: about this many rows, or a fiftieth of them where the loss runs in Python.
_ENOUGH_ROWS = 10**7
_MOST_EPOCHS = 500
_TRIAL_ROWS = 200_000
_WATCHED_ROWS = 2**13
_FARTHEST_MOVE = 4.0  # of a row's own score, in one automatic step
_MOST_DOUBLINGS = 3
_ADAGRAD = 0.2  # in a single pass, a column in c rows has steps of this / √c, over the curvature


def stochastic_descent(objective: Objective, problem: Problem) -> Descent:
    survey, options = objective.survey, problem.solver
    assert isinstance(options, SGD)
    enough = _ENOUGH_ROWS if problem.loss.row_derivative else _ENOUGH_ROWS // 50
    epochs = epochs_for(options, survey.rows, enough, _MOST_EPOCHS)
    if problem.resume is None:
        state = _first_state(objective, problem, replace(options, epochs=epochs))
    else:
        state = State.resumed(problem, options, _new_scales(objective, problem))
        epochs = options.epochs or min(epochs, state.options.epochs or epochs)
        if not problem.loss.is_quadratic:
            state = _gentler(state, epochs * survey.rows)
    own = replace(objective, coordinates=state.coordinates)
    advance = _advance(own, state, _movable(objective, problem, options), _l1(own, problem))
    walker = Walker(state.options, advance, state.walk, problem.seed, Brake(state.factor))
    planned = _planned_rows(problem, options, epochs * survey.rows)
    if options.step == "cv" and problem.resume is None:

        def loss_on(rows: Ints) -> Callable[[Floats], float]:
            return _loss_on(own, survey.sample[rows])

        visited = min(planned or _TRIAL_ROWS, _TRIAL_ROWS, enough // 10)
        step = cross_validated_step(walker, survey.sample, len(survey.sample), visited, loss_on)
        walker.options = replace(walker.options, step=step)

    if problem.one_pass:
        stretches = _Stretches(own, problem, walker.options)
        trace = walker.run(stretches, planned)
        own = own.on(stretches.last)
    else:
        shuffler = Shuffler(problem, survey, walker.options.sampling, walker.options.batch)
        each = _round(own, shuffler.chunks, survey.sample)
        trace = walker.run(itertools.repeat(each, epochs), planned)

    point = own.at(walker.walk.estimate(walker.options.average))
    is_judged = problem.is_complete and not problem.is_one_epoch
    errors = distance_in_errors(objective, own, _with_l1(own, problem, point)) if is_judged else 0.0
    # Left to choose the epochs, it goes on for as long again, a few times, if that is not enough.
    for doubling in range(_MOST_DOUBLINGS * (options.epochs is None is options.max_rows)):
        if errors <= 1:
            break
        more = walker.run(itertools.repeat(each, epochs << doubling), None)
        trace.extend(more)
        point = own.at(walker.walk.estimate(walker.options.average))
        errors = distance_in_errors(objective, own, _with_l1(own, problem, point))
    cure = f"It ended up to {errors:.1f} standard errors from the minimum. " * (
        1 < errors < math.inf
    )
    if not problem.one_pass:
        trace.losses[-1] = point.value + float(np.sum(_l1(own, problem) * np.abs(point.weights)))
    is_lowered = walker.brake.factor < state.factor and not isinstance(options.step, str)
    state = replace(state, options=walker.options, walk=walker.walk, factor=walker.brake.factor)
    is_single = problem.is_one_epoch or (problem.resume is not None and epochs == 1)
    return Descent(
        point,
        is_single
        or (errors <= 1 and is_close(own, _with_l1(own, problem, point), not problem.is_complete)),
        trace,
        f"{cure}Give it more epochs or more rows"
        + ("." if isinstance(options.step, str) else ", or use step='auto'."),
        walker.warnings() if is_lowered else [],
        state.coordinates,
        state.to_dict(),
    )


def _first_state(objective: Objective, problem: Problem, options: SGD) -> State:
    survey, is_given = objective.survey, not isinstance(options.step, str)
    own = replace(objective, coordinates=step_coordinates(objective, problem, is_given))
    walk, curvature = Walk.starting(first_weights(own, problem, options)), None
    if not is_given:
        curvature = loss_curvature(own)
        rows = _planned_rows(problem, options, (options.epochs or 1) * survey.rows)
        steps = rows and math.ceil(rows / options.batch)
        step = automatic_step(own, curvature, options.batch, steps)
        if problem.is_one_epoch and survey.sample.x.block and objective.size > tuning.TABLE_COLUMNS:
            # So few passes are all that holds back the weights of rare columns.
            step = min(step, _ADAGRAD / (curvature * math.sqrt(steps or survey.rows)))
        options = replace(options, step=step * (1 - options.momentum))
    return State(options, own.coordinates, walk, survey.weight / survey.rows, curvature)


def _new_scales(objective: Objective, problem: Problem) -> Floats:
    scales = step_coordinates(objective, problem, is_given=False).scale
    scales[objective.survey.sample.x.dense_at] = 1.0
    return scales


def _l1(objective: Objective, problem: Problem) -> Floats:
    """The penalty on each weight."""
    if not (problem.alpha and problem.l1_ratio):
        return np.zeros(1)
    return problem.alpha * unit_penalty(objective, problem, problem.l1_ratio).l1


def _with_l1(objective: Objective, problem: Problem, point: Point) -> Point:
    """With the shortest subgradient of an L1 penalty in its gradient, which is 0 at the minimum."""
    if not (l1 := _l1(objective, problem)).any():
        return point
    return replace(point, gradient=Penalty(l1, 0 * l1).violations(point.weights, point.gradient))


def _gentler(state: State, rows: int) -> State:
    """A constant step biases the average by about its size, so an automatic one falls as 1/√k."""
    options = state.options
    if state.curvature is None or not isinstance(options.step, Constant):
        return state
    enough = 2 / (state.curvature * math.sqrt(state.walk.steps + rows / options.batch))
    return replace(state, options=replace(options, step=min(options.step(0), enough)))


def _planned_rows(problem: Problem, options: SGD, in_all_epochs: int) -> int | None:
    if problem.one_pass:
        return options.max_rows
    return min(options.max_rows or in_all_epochs, in_all_epochs)


def _movable(objective: Objective, problem: Problem, options: SGD) -> Ints:
    """A column that is idle in the rows seen so far may not stay so."""
    is_literal = not (isinstance(options.step, str) or problem.standardize)
    if not problem.is_complete or is_literal:
        return np.arange(problem.width)
    return objective.coordinates.columns


def _advance(objective: Objective, state: State, movable: Ints, l1: Floats) -> Advance:
    from leastwise.losses.compiled import Derivative
    from leastwise.running.jit import read_only
    from leastwise.solvers.sgd.kernel import scratch, take_steps

    coordinates, sample, loss = state.coordinates, objective.survey.sample, objective.loss
    momentum = float(state.options.momentum)
    if momentum and sample.x.block and (sample.x.width > tuning.TABLE_COLUMNS):
        raise UsageError(
            f"momentum moves all {sample.x.width:,} weights at every step, however few a row has.\n"
            "Leave it out."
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
        common = float(ridge.max(initial=0.0))
        if np.allclose(ridge[movable], common, rtol=1e-12, atol=0):
            sparse_terms = inverse, nothing, common
        else:  # paid only in the rows that have the column, so in larger sums
            sparse_terms = inverse, ridge / frequencies(objective), 0.0
    limits = math.inf, math.inf
    if state.curvature:
        farthest = math.inf if loss.is_quadratic else _FARTHEST_MOVE * objective.survey.unit
        limits = 1 / state.curvature, farthest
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


def _densely(advance: Advance, chunk: Visit, steps: Floats, walk: Walk, batch: int) -> None:
    travelled, count = walk.travelled, max(tuning.block_rows(chunk.data.x.width) // batch, 1)
    for run in tuning.runs(len(steps), count):
        rows = chunk.data[chunk.order[run.start * batch : run.stop * batch]]
        dense = Visit(replace(rows, x=Matrix.of(rows.x.to_numpy())), np.arange(len(rows)))
        advance(dense, steps[run], replace(walk, travelled=travelled))
        travelled += float(steps[run].sum())


def _loss_on(objective: Objective, rows: Batch) -> Callable[[Floats], float]:
    watched = objective.on(rows)
    return lambda weights: watched.at(weights).value


def _round(
    objective: Objective, chunks: Callable[[np.random.Generator], Iterator[Visit]], rows: Batch
) -> Round:
    if len(rows) >= 2 * _WATCHED_ROWS:
        rows = rows[np.arange(0, len(rows), len(rows) // _WATCHED_ROWS)]
    loss = _loss_on(objective, rows)
    return Round(chunks, loss, loss(objective.start))


class _Stretches:
    """The rounds of a single pass: one pool of rows after another, each forgotten in its turn."""

    def __init__(self, objective: Objective, problem: Problem, options: SGD) -> None:
        self.objective, self.problem, self.options = objective, problem, options
        self.last = objective.survey.sample

    def __iter__(self) -> Iterator[Round]:
        sampling, batch = self.options.sampling, self.options.batch
        for rows in regrouped(self.problem.batches, batch, self.options.max_rows):
            self.last, pool = rows, Pool([rows])
            yield _round(self.objective, partial(pool.chunks, sampling, batch), rows)
