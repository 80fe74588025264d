"""The loop of SGD, whatever the function: schedules, averaging, divergence, the choice of step."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.errors import Caveat, DataError
from leastwise.running.progress import progress
from leastwise.solvers.descent import Trace
from leastwise.solvers.divergence import StepFactor
from leastwise.solvers.options import SGD
from leastwise.solvers.schedules import step_sizes

_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 500
_FOLDS = 3
_MANY_ROWS = 2**18
_STRATA = 2**12
_RUN_ROWS, _MIXED_RUNS = 16, 64
_CANDIDATES = 4.0 ** np.arange(-3, 3)  # times the automatic step
_NOISE_ALLOWED = 1.0  # over the loss at the start, as a share of it


@dataclass(frozen=True, eq=False)
class Visit:
    data: Any
    order: Ints  # the rows of `data` to visit


@dataclass(frozen=True, eq=False)
class Round:
    """An epoch, or a stretch of an endless stream. It is repeated if the loss diverges in it."""

    chunks: Callable[[np.random.Generator], Iterable[Visit]]
    loss: Callable[[Floats], float]
    null_loss: float = -math.inf  # of a model that knows nothing


@dataclass(eq=False)
class Walk:
    """All that SGD remembers.

    The sums of iterates turn over whenever the count of steps doubles, so their mean always
    covers the later half to three quarters, with no need to know when the walk will end.
    """

    parameters: Floats
    recent: Floats
    earlier: Floats
    velocity: Floats  # the last move, under momentum
    paid: Floats  # the sum of the moves that an L1 penalty has made
    steps: int = 0
    travelled: float = 0.0  # the sum of the steps' sizes

    @classmethod
    def at_start(cls, parameters: Floats) -> Walk:
        recent, earlier, velocity, paid = np.zeros((4, len(parameters)))
        return cls(parameters.copy(), recent, earlier, velocity, paid)

    def copy(self) -> Walk:
        return copy.deepcopy(self)

    def estimate(self, average: bool) -> Floats:
        if not (average and self.steps):
            return self.parameters
        forgotten = (1 << (self.steps - 1).bit_length()) // 4
        mean = (self.earlier + self.recent) / (self.steps - forgotten)
        return np.where((self.parameters == 0) & (self.paid != 0), 0.0, mean)  # L1's zeros stay

    def steps_until_turn(self) -> int:
        """Turn the sums over if that is due, and say how long they can then run."""
        if self.steps.bit_count() == 1:
            self.earlier, self.recent = self.recent, np.zeros_like(self.recent)
        return (1 << self.steps.bit_length()) - self.steps


# Takes a step of each size along the chunk's rows. It moves the walk's parameters in place, and
# adds each iterate to its recent sum.
Advance = Callable[[Visit, Floats, Walk], None]


@dataclass(eq=False)
class Walker:
    options: SGD  # with the step settled
    advance: Advance
    walk: Walk
    seed: int
    step_factor: StepFactor = field(default_factory=StepFactor)
    visited: int = 0

    def run(self, rounds: Iterable[Round], planned_rows: int | None) -> Trace:
        start = self.walk.estimate(self.options.average).copy()
        trace, known, reference = Trace(start), None, 0.0
        with progress("SGD") as show, np.errstate(all="ignore"):

            def report() -> None:
                share = min(self.visited / planned_rows, 1.0) if planned_rows else None
                show(share, f"{self.visited:,} rows")

            for each in rounds:
                if each is not known:
                    losses = each.loss(start), each.loss(self.walk.parameters), each.null_loss
                    known, reference = each, max(losses)
                if not math.isfinite(reference):
                    raise DataError("the loss is not finite at the start.\nStart elsewhere.")
                factor = self.step_factor.factor
                last_loss = self._complete(each, reference, report)
                estimate = self.walk.estimate(self.options.average)
                loss = each.loss(estimate) if self.options.average else last_loss
                trace.add(
                    estimate,
                    loss,
                    self.step_at(max(self.walk.steps - 1, 0)),
                    self.step_factor.factor < factor,
                )
                if self.visited == self.options.max_rows:
                    break
        return trace

    def step_at(self, k: int) -> float:
        return float(self._sizes(k, 1)[0])

    def warnings(self) -> list[Caveat]:
        return self.step_factor.warnings(
            self.step_at(0) / self.step_factor.factor, callable(self.options.step)
        )

    def _complete(self, each: Round, reference: float, report: Callable[[], None]) -> float:
        saved, visited = self.walk, self.visited
        while True:
            self.walk, self.visited = saved.copy(), visited
            for chunk in each.chunks(np.random.default_rng([self.seed, saved.steps])):
                self._follow(chunk)
                report()
                is_lost = not np.isfinite(self.walk.parameters).all()
                if is_lost or self.visited == self.options.max_rows:
                    break
            loss = each.loss(self.walk.parameters)
            if not self.step_factor.has_diverged(loss, reference, self.walk.steps, _NOISE_ALLOWED):
                return loss
            self.step_factor.lower(loss)

    def _follow(self, chunk: Visit) -> None:
        walk, batch, most = self.walk, self.options.batch, self.options.max_rows
        order = chunk.order if most is None else chunk.order[: most - self.visited]
        self.visited += len(order)
        while len(order):
            count = min(walk.steps_until_turn(), math.ceil(len(order) / batch))
            part, order = Visit(chunk.data, order[: count * batch]), order[count * batch :]
            self.advance(part, sizes := self._sizes(walk.steps, count), walk)
            walk.steps, walk.travelled = walk.steps + count, walk.travelled + float(sizes.sum())

    def _sizes(self, first: int, count: int) -> Floats:
        assert not isinstance(self.options.step, str)
        return self.step_factor.factor * step_sizes(self.options.step, first, count)


def visits(rows: int, sampling: str, random: np.random.Generator, in_runs: bool = False) -> Ints:
    """The rows of one epoch. `in_runs` mixes short runs of neighbours, which are read faster."""
    if sampling == "order":
        return np.arange(rows)
    if sampling == "random":
        return random.integers(rows, size=rows)
    order: Ints
    if in_runs:
        runs = _stratified_draws(-(-rows // _RUN_ROWS), _MIXED_RUNS, random)
        order = (_RUN_ROWS * runs[:, :, None] + np.arange(_RUN_ROWS)).reshape(len(runs), -1)
        order = order.take(random.permutation(order.shape[1]), axis=1)
    elif rows >= _MANY_ROWS:
        order = _stratified_draws(rows, _STRATA, random)
    else:
        return random.permutation(rows)
    return np.asarray(order[order < rows])


def _stratified_draws(count: int, strata: int, random: np.random.Generator) -> Ints:
    """Rounds × strata: each round draws one from every stretch of 0 to `count` or a little over.

    A plain shuffle would miss the cache at every swap, and suit sorted data less well.
    """
    depth = -(-count // strata)
    turns = np.lib.stride_tricks.sliding_window_view(np.tile(random.permutation(depth), 2), depth)
    return turns[:depth, random.integers(depth, size=strata)] + depth * random.permutation(strata)


def epochs_for(options: SGD, rows: int, enough_rows: int) -> int:
    """As asked; else enough to visit `enough_rows`, within bounds."""
    if options.epochs is not None:
        return options.epochs
    if options.max_rows is not None:
        return math.ceil(options.max_rows / rows)
    return min(max(math.ceil(enough_rows / rows), _FEWEST_EPOCHS), _MOST_EPOCHS)


def round_over(data: Any, rows: Ints, sampling: str, loss: Callable[[Floats], float]) -> Round:
    return Round(lambda random: [Visit(data, rows[visits(len(rows), sampling, random)])], loss)


def cross_validated_step(
    walker: Walker,
    data: Any,
    rows: int,
    visited: int,
    loss_on: Callable[[Ints], Callable[..., float]],
) -> float:
    """Of some multiples of the walker's step, the one with the least loss on held-out rows."""
    options, step = walker.options, walker.step_at(0)
    if rows < _FOLDS:
        return step
    folds = np.random.default_rng(walker.seed).permutation(rows) % _FOLDS
    totals = np.zeros(len(_CANDIDATES))
    for fold in range(_FOLDS):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        each, held_out = round_over(data, train, options.sampling, loss_on(train)), loss_on(test)
        for place, multiple in enumerate(_CANDIDATES):
            settings = replace(options, step=step * multiple, max_rows=visited)
            trial = Walker(settings, walker.advance, walker.walk.copy(), walker.seed)
            trial.run([each] * math.ceil(visited / len(train)), None)
            is_stable = trial.step_factor.factor == 1
            totals[place] += held_out(trial.walk.estimate(options.average)) if is_stable else np.inf
    return step * float(_CANDIDATES[totals.argmin()])
