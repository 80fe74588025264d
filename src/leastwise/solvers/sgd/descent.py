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
from leastwise.matrix import Batch
from leastwise.objective import LinearObjective, Point
from leastwise.penalty import PenaltyWeights
from leastwise.solvers.descent import Descent
from leastwise.solvers.divergence import StepFactor
from leastwise.solvers.options import SGD
from leastwise.solvers.prepare import first_parameters, penalty_weights
from leastwise.solvers.problem import Problem
from leastwise.solvers.schedules import Constant
from leastwise.solvers.sgd.distance import distance_in_errors, is_close
from leastwise.solvers.sgd.epochs import (
    Round,
    Visit,
    Walk,
    Walker,
    cross_validated_step,
    epochs_for,
)
from leastwise.solvers.sgd.kernel import compiled_advance
from leastwise.solvers.sgd.shuffling import Pool, Shuffler, pools_in_order
from leastwise.solvers.sgd.state import State
from leastwise.solvers.sgd.steps import automatic_step, loss_curvature, step_coordinates

# By default: about this many rows, or a fiftieth of them where the loss runs in Python.
_ENOUGH_ROWS = 10**7
_TRIAL_ROWS = 200_000
_WATCHED_ROWS = 2**13
_MOST_DOUBLINGS = 3
_ADAGRAD = 0.2  # in a single pass, a column in c rows has steps of this / √c, over the curvature


def stochastic_descent(objective: LinearObjective, problem: Problem) -> Descent:
    """θ ← θ − aₖ ∇fᵢ(θ) for a row, or a few rows, i. As a rule the later θ are averaged."""
    survey, options = objective.survey, problem.solver
    assert isinstance(options, SGD)
    state, epochs = _state_and_epochs(objective, problem, options)
    own = replace(objective, coordinates=state.coordinates)
    l1 = _l1(own, problem)
    advance = compiled_advance(own, state, _movable_columns(objective, problem, options), l1)
    walker = Walker(state.options, advance, state.walk, problem.seed, StepFactor(state.factor))
    planned = _planned_rows(problem, options, epochs * survey.rows)
    if options.step == "cv" and problem.resume is None:
        walker.options = replace(walker.options, step=_step_by_trial(walker, own, problem, planned))

    if problem.one_pass:
        stretches = _Stretches(own, problem, walker.options)
        trace = walker.run(stretches, planned)
        own = own.on(stretches.last)
    else:
        shuffler = Shuffler(problem, survey, walker.options.sampling, walker.options.batch)
        each = _round(own, shuffler.chunks, survey.sample)
        trace = walker.run(itertools.repeat(each, epochs), planned)

    # Left to choose the epochs, it goes on for as long again, a few times, if that is not enough.
    doublings = _MOST_DOUBLINGS if options.epochs is None and options.max_rows is None else 0
    is_judged = problem.is_complete and not problem.is_one_epoch
    for doubling in range(doublings + 1):
        point = own.at(walker.walk.estimate(walker.options.average))
        errors = distance_in_errors(objective, own, _with_l1(point, l1)) if is_judged else 0.0
        if errors <= 1 or doubling == doublings:
            break
        trace.extend(walker.run(itertools.repeat(each, epochs << doubling), None))
    if not problem.one_pass:
        trace.losses[-1] = point.value + float(np.sum(l1 * np.abs(point.parameters)))

    is_single = problem.is_one_epoch or (problem.resume is not None and epochs == 1)
    converged = is_single or (
        errors <= 1 and is_close(own, _with_l1(point, l1), not problem.is_complete)
    )
    is_given = not isinstance(options.step, str)
    warnings = walker.warnings() if is_given and walker.step_factor.factor < state.factor else []
    state = replace(
        state, options=walker.options, walk=walker.walk, factor=walker.step_factor.factor
    )
    cure = _cure(errors, is_given)
    return Descent(point, converged, trace, cure, warnings, state.coordinates, state.to_dict())


def _enough_rows(problem: Problem) -> int:
    return _ENOUGH_ROWS if problem.loss.compiled_name else _ENOUGH_ROWS // 50


def _state_and_epochs(
    objective: LinearObjective, problem: Problem, options: SGD
) -> tuple[State, int]:
    """Where the walk starts, afresh or from a saved state, and for how long it is to go."""
    rows = objective.survey.rows
    epochs = epochs_for(options, rows, _enough_rows(problem))
    if problem.resume is None:
        return _first_state(objective, problem, replace(options, epochs=epochs)), epochs
    state = State.from_saved(problem, options, _new_scales(objective, problem))
    epochs = options.epochs or min(epochs, state.options.epochs or epochs)
    return state if problem.loss.is_quadratic else _with_smaller_step(state, epochs * rows), epochs


def _step_by_trial(
    walker: Walker, objective: LinearObjective, problem: Problem, planned: int | None
) -> float:
    """The step that does best in short trials on folds of the sample."""
    sample = objective.survey.sample
    visited = min(planned or _TRIAL_ROWS, _TRIAL_ROWS, _enough_rows(problem) // 10)
    return cross_validated_step(
        walker, sample, len(sample), visited, lambda rows: _loss_on(objective, sample[rows])
    )


def _cure(errors: float, is_given: bool) -> str:
    cure = "Give it more epochs or more rows" + (", or use step='auto'." if is_given else ".")
    if 1 < errors < math.inf:
        return f"It ended up to {errors:.1f} standard errors from the minimum. {cure}"
    return cure


def _first_state(objective: LinearObjective, problem: Problem, options: SGD) -> State:
    survey, is_given = objective.survey, not isinstance(options.step, str)
    own = replace(objective, coordinates=step_coordinates(objective, problem, is_given))
    walk, curvature = Walk.at_start(first_parameters(own, problem, options)), None
    if not is_given:
        curvature = loss_curvature(own)
        rows = _planned_rows(problem, options, (options.epochs or 1) * survey.rows)
        steps = rows and math.ceil(rows / options.batch)
        step = automatic_step(own, curvature, options.batch, steps)
        if problem.is_one_epoch and survey.sample.x.block and objective.size > tuning.GRAM_COLUMNS:
            # So few passes are all that holds back the parameters of rare columns.
            step = min(step, _ADAGRAD / (curvature * math.sqrt(steps or survey.rows)))
        options = replace(options, step=step * (1 - options.momentum))
    return State(options, own.coordinates, walk, survey.weight / survey.rows, curvature)


def _new_scales(objective: LinearObjective, problem: Problem) -> Floats:
    scales = step_coordinates(objective, problem, is_given=False).scale
    scales[objective.survey.sample.x.dense_at] = 1.0
    return scales


def _l1(objective: LinearObjective, problem: Problem) -> Floats:
    """The penalty on each parameter."""
    if not problem.penalty.has_l1:
        return np.zeros(1)
    return penalty_weights(objective, problem).l1


def _with_l1(point: Point, l1: Floats) -> Point:
    """With the shortest subgradient of an L1 penalty in its gradient, which is 0 at the minimum."""
    if not l1.any():
        return point
    return replace(
        point, gradient=PenaltyWeights(l1, 0 * l1).violations(point.parameters, point.gradient)
    )


def _with_smaller_step(state: State, rows: int) -> State:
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


def _movable_columns(objective: LinearObjective, problem: Problem, options: SGD) -> Ints:
    """A column that is idle in the rows seen so far may not stay so."""
    is_literal = not (isinstance(options.step, str) or problem.standardize)
    if not problem.is_complete or is_literal:
        return np.arange(problem.width)
    return objective.coordinates.columns


def _loss_on(objective: LinearObjective, rows: Batch) -> Callable[[Floats], float]:
    watched = objective.on(rows)
    return lambda parameters: watched.at(parameters).value


def _round(
    objective: LinearObjective,
    chunks: Callable[[np.random.Generator], Iterator[Visit]],
    rows: Batch,
) -> Round:
    if len(rows) >= 2 * _WATCHED_ROWS:
        rows = rows[np.arange(0, len(rows), len(rows) // _WATCHED_ROWS)]
    loss = _loss_on(objective, rows)
    return Round(chunks, loss, loss(objective.start))


class _Stretches:
    """The rounds of a single pass: one pool of rows after another, each forgotten in its turn."""

    def __init__(self, objective: LinearObjective, problem: Problem, options: SGD) -> None:
        self.objective, self.problem, self.options = objective, problem, options
        self.last = objective.survey.sample

    def __iter__(self) -> Iterator[Round]:
        sampling, batch = self.options.sampling, self.options.batch
        for rows in pools_in_order(self.problem.batches, batch, self.options.max_rows):
            self.last, pool = rows, Pool([rows])
            yield _round(self.objective, partial(pool.chunks, sampling, batch), rows)
