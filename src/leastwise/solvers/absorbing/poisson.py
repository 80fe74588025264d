"""Poisson regression with absorbed effects: Newton's method, each step a weighted projection."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.losses import Loss
from leastwise.losses.log_link import capped_exp
from leastwise.matrix import Batch
from leastwise.matrix.effects import Effects
from leastwise.solvers.absorbing.buckets import Bucket
from leastwise.solvers.absorbing.freedom import Freedom
from leastwise.solvers.absorbing.gradients import Gradients
from leastwise.solvers.absorbing.panel import Panel, less_origin
from leastwise.solvers.absorbing.projection import TOLERANCE, Projection, residualised, with_digits
from leastwise.solvers.direct import LeastSquares
from leastwise.solvers.problem import Estimate, History
from leastwise.summaries.census import Extent

_MOST_STEPS, _MOST_HALVINGS = 100, 40
_SETTLED = 1e-19  # a step's mean square, weighted by the means
_LEAST_MEAN = 1e-100
_MOST_DIGITS = 13.0  # a score is a sum of several rounded terms, and then an exponent
# A step separates if it lowers some zeros' scores, and moves all else by under this share of that.
_STILL = 1e-5


@dataclass(frozen=True, eq=False)
class Point:
    """A group's effect is no unknown: it makes the group's means add up to its responses."""

    coef: Floats
    effects: Floats  # of the unknown levels

    def scores(self, bucket: Bucket) -> Floats:
        scores, of_groups = self._parts(bucket)
        return scores + bucket.pattern.to_rows(of_groups) if len(of_groups) else scores

    def of_groups(self, bucket: Bucket) -> list[tuple[Ints, Floats]]:
        return [(bucket.pattern.groups, self._parts(bucket)[1])] * bucket.pattern.is_grouped

    def moved(self, step: Point, length: float) -> Point:
        return Point(self.coef + length * step.coef, self.effects + length * step.effects)

    def _parts(self, bucket: Bucket) -> tuple[Floats, Floats]:
        rows, pattern = bucket.rows, bucket.pattern
        scores = rows.scores(np.r_[0.0, self.coef][None, :]) + pattern.looked_up(self.effects)
        if not pattern.is_grouped:
            return scores, np.zeros(0)
        tops = pattern.by_group(scores, np.maximum)
        means = pattern.by_group(rows.weighted(np.exp(scores - pattern.to_rows(tops))))
        return scores, np.log(pattern.by_group(rows.weighted(rows.y)) / means) - tops


def poisson(panel: Panel, loss: Loss, names: Sequence[str]) -> tuple[Estimate, Freedom, Effects]:
    """The freedom is that of the panel without any rows that proved to be separated."""
    freedom, point, solution, projection, history, converged = _newton(panel, loss)
    panel = freedom.panel
    raw, estimate = panel.sums, solution.estimate(loss, names, is_within=True)
    assert estimate.bread is not None
    expected = panel.buckets.sum(_exposure)
    constant = np.log(raw.weight * raw.means[-1] / expected)
    null, of_groups = panel.centred.sum(partial(_closing, loss, constant, point))
    estimate = replace(
        with_digits(
            estimate, min(solution.digits_after(projection.rounding), _MOST_DIGITS), converged
        ),
        solver="newton",
        loss_sum=history.loss[-1] * raw.weight,
        gain=null - history.loss[-1] * raw.weight,
        log_weights=raw.log_weights,
        bread=replace(estimate.bread, derivatives=_derivatives, whitened=None),
        rows=panel.centred.map(partial(_scored, point, projection.table)),
        spreads=raw.spreads,
        products=solution.products,
        history=history,
    )
    shift = -float(panel.origin[:-1] @ point.coef)
    return estimate, freedom, panel.effects(point.effects, of_groups, shift)


class _Ending(NamedTuple):
    freedom: Freedom
    point: Point
    solution: LeastSquares  # of the last step
    projection: Projection
    history: History
    converged: bool


def _newton(panel: Panel, loss: Loss) -> _Ending:
    """Where counts of 0 are separated, the steps go on lowering their scores by about 1, and move
    the others ever less. That direction is the proof; those rows go, and the fit starts again."""
    buckets, unknowns, raw = panel.centred, panel.slots.unknowns, panel.sums
    point = Point(np.zeros(len(raw.origin) - 2), np.zeros(unknowns))
    table, is_slow = np.zeros((unknowns, len(point.coef) + 1)), False
    value = buckets.sum(partial(_tried, loss, point, point))[0]
    size, losses, lengths, stirs = 1.0, list[float](), list[float](), [np.inf] * 2
    seeks, freedom = True, Freedom(panel)
    while True:
        working = buckets.map(partial(_working, point if losses else float(raw.means[-1])))
        working = working.cached(budget=panel.budget)
        gradients = Gradients(panel.patterns(working), unknowns, is_slow)
        # A step need be no more exact than the next will be long.
        tolerance = min(max(1e-4 * size**2, TOLERANCE), 1e-6) if len(stirs) < 12 else TOLERANCE
        projection = Projection.of(working, gradients, table, tolerance)
        solution = _solved(projection, freedom, point.coef)
        change = np.nan_to_num(solution.coef[1:]) - point.coef
        step = Point(change, projection.table @ np.r_[-change, 1.0])
        table, is_slow = projection.table * np.r_[np.ones(len(change)), 0.0], gradients.is_slow

        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            trial = point.moved(step, length)
            found, squares, moves = buckets.sum(partial(_tried, loss, point, trial))
            if found <= value + 1e-12 * (value + projection.sums.weight):
                break
        else:
            trial, found, length = point, value, 0.0
        size, fall = squares / projection.sums.weight, -moves.low[1]
        stirs.append(max(-moves.low[0], *moves.high) / fall if fall > 0.1 else np.inf)
        if seeks and losses and _is_separating(stirs):
            is_separated = partial(_falls, panel.origin, point, trial, fall * _STILL**0.5)
            rest = _newton(panel.without(is_separated), loss)
            # A zero that lies far out along a term looks the same, but the other rows settle that.
            is_by_terms = buckets.sum(partial(_reach, change)).high[0] > fall / 2
            if not is_by_terms or rest.solution.factor.kept.sum() < solution.factor.kept.sum():
                return rest
            seeks = False
        point, value = trial, found
        losses.append(value / raw.weight)
        lengths.append(length)
        converged = length == 1 and tolerance == TOLERANCE and size <= _SETTLED
        if converged or len(losses) == _MOST_STEPS:
            history = History(np.array(losses), np.array(lengths), None, np.less(lengths, 1))
            converged = converged and projection.converged
            return _Ending(freedom, point, solution, projection, history, bool(converged))


def _is_separating(stirs: list[float]) -> bool:
    """Each is how far a step moved the other rows, for each unit by which it lowered some zeros.

    Separated rows' pull on the others fades as their means do, by e a step.
    """
    is_fading = all(0.2 * old < new < 0.6 * old for old, new in itertools.pairwise(stirs[-3:]))
    return stirs[-1] < (_STILL if is_fading else _STILL**2)


def _solved(projection: Projection, freedom: Freedom, coef: Floats) -> LeastSquares:
    """The working response is given x·b back, so that the solution is the new b, not the step."""
    norms = freedom.panel.sums.norms
    sizes = np.r_[norms[1:-1] / norms[0], 1.0] * np.sqrt(projection.sums.weight)
    products = freedom.without_repeats(projection.products(sizes))
    columns = np.eye(len(coef) + 2)
    columns[1:-1, -1] = coef
    return LeastSquares.solve(products.combined(columns), intercept=False)


def _working(point: Point | float, bucket: Bucket) -> Bucket:
    """Weights w μ and residuals y/μ − 1. The first step is from μ = (y + ȳ)/2, given that ȳ."""
    rows = bucket.rows
    if isinstance(point, Point):
        means = np.maximum(capped_exp(point.scores(bucket)), _LEAST_MEAN)
        return bucket.weighing(rows.weighted(means), rows.y / means - 1)
    means = (rows.y + point) / 2
    return bucket.weighing(
        rows.weighted(means), -rows.with_offset(1 - rows.y / means - np.log(means))
    )


def _tried(loss: Loss, old: Point, new: Point, bucket: Bucket) -> tuple[float, float, Extent]:
    """The loss at the new point; Σ w μ d² of the moves d in the scores; and their extent, among
    positive responses and among zeros."""
    rows, scores = bucket.rows, new.scores(bucket)
    moves = scores - old.scores(bucket)
    with np.errstate(over="ignore", invalid="ignore"):
        values, slopes = loss.value_and_derivative(rows.y, scores)
        totals = rows.total(values), rows.total((slopes + rows.y) * moves**2)
    of_zeros = moves * (rows.y == 0)
    return *totals, Extent.of(np.array([moves - of_zeros, of_zeros]).T)


def _reach(change: Floats, bucket: Bucket) -> Extent:
    return Extent.of(np.abs(bucket.rows.x.matvec(np.r_[0.0, change]))[:, None])


def _falls(origin: Floats, old: Point, new: Point, least: float, bucket: Bucket) -> Mask:
    bucket = less_origin(origin, bucket)
    return old.scores(bucket) - new.scores(bucket) > least


def _scored(point: Point, table: Floats, bucket: Bucket) -> Batch:
    """The columns less their fit on the effects, with the whole score as the offset."""
    x = residualised(table, _working(point, bucket)).x
    return replace(bucket.rows, x=x).having(offset=point.scores(bucket))


def _derivatives(rows: Batch) -> tuple[Floats, Floats]:
    means = capped_exp(rows.with_offset(np.zeros(len(rows))))
    return (means - rows.y)[:, None], means


def _exposure(bucket: Bucket) -> float:
    return bucket.rows.total(_derivatives(bucket.rows)[1])


def _closing(
    loss: Loss, constant: float, point: Point, bucket: Bucket
) -> tuple[float, list[tuple[Ints, Floats]]]:
    """The loss of the best constant, and the groups' effects."""
    rows = bucket.rows
    scores = rows.with_offset(np.full(len(rows), constant))
    return rows.total(loss.value(rows.y, scores)), point.of_groups(bucket)
