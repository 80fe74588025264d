"""A loss's mean, as a function of the coefficients and the absorbed effects together.

Its Hessian is never formed. Newton's step is the least-squares fit of each row's
−slope / curvature, weighted by the curvature, and that is one `Projection`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.losses import Loss
from leastwise.losses.poisson import Poisson
from leastwise.matrix import Batch
from leastwise.objective import Point, RowScores, Step
from leastwise.solvers.absorbing.balance import balancing_shifts
from leastwise.solvers.absorbing.buckets import Bucket, group_effects
from leastwise.solvers.absorbing.equations import LevelEquations
from leastwise.solvers.absorbing.null_space import NullSpace
from leastwise.solvers.absorbing.panel import Panel
from leastwise.solvers.absorbing.predictor import Predictor
from leastwise.solvers.absorbing.projection import (
    EPSILON,
    TOLERANCE,
    Projection,
    column_scales,
    residual_rows,
)
from leastwise.solvers.checks.margins import MarginChange
from leastwise.solvers.direct import LeastSquares
from leastwise.solvers.smooth.linesearch import backtrack

_ROUGHEST_TOLERANCE = 1e-6
_MOST_ROUGH_STEPS = 10
_LEAST_CURVATURE = 1e-100
_LEAST_DAMPING = 1e-6
_LONGEST_RESIDUAL = 1e6  # of a row on the wrong side, whose loss is all but straight
_SCORE_ROUNDING = 16 * EPSILON
# Steps may be separating unless each is under this share of the last, and yet of some size.
_FAST, _SIZEABLE = 0.4, 1e-3
_LEAST_RISE = 0.01  # of a margin, in a step that may be separating
# A step separates if it raises some margins, and violates all others by under this share of that.
NEGLIGIBLE_VIOLATION = 1e-5

# The rows, with a weight and a response for least squares.
_WorkingRows: TypeAlias = Callable[[Bucket], Bucket]


class Regression(NamedTuple):
    """Weighted least squares, on the columns and the absorbed levels."""

    projection: Projection
    solution: LeastSquares  # whose coefficients are the point's plus the step's
    direction: Floats


@dataclass(eq=False)
class AbsorbedObjective:
    """The parameters are the coefficients and then the effects. Each step starts from what the last
    has learned, and is solved only as exactly as the next will be long."""

    panel: Panel
    loss: Loss
    seeks_separation: bool = True
    last_regression: Regression | None = None
    size: float = math.inf  # of the last step: its moves' root mean square, by curvature
    origin: Floats | None = None  # where that began, if its moves are to be measured
    change: MarginChange = field(default_factory=MarginChange)  # from there to the latest point
    _violations: list[float] = field(default_factory=list)  # of each step, per unit of its rise
    _mixes_slowly: bool = False
    # A row's curvature counts as at least this share of what is expected. Far from the minimum it
    # may be next to none, and one level's wild step would hold all others back.
    _damping: float = _LEAST_DAMPING

    @cached_property
    def null_space(self) -> NullSpace:
        return NullSpace(self.panel)

    def first_point(self) -> Point:
        """The fit to scores that are made from the responses, as far as it is better than zeros."""
        slots, mean = self.panel.slots, self.panel.sums.response_mean
        effects = slots.unknowns if self._profiles_groups else slots.size
        zero = self.at(np.zeros(self._width + effects))
        make_working_rows = partial(_first_working_rows, self.loss, mean)
        direction = self._regress(make_working_rows, zero.parameters, _ROUGHEST_TOLERANCE).direction
        found = backtrack(self.at, zero, direction)
        self._damping = 1.0
        return zero if found is None else found[0]

    @property
    def rank(self) -> int:
        """Of the columns, beside the effects."""
        assert self.last_regression is not None
        return int(self.last_regression.solution.factor.kept.sum())

    @property
    def is_separating(self) -> bool:
        """Separated rows' pull on the others fades as their slopes do, by e a step."""
        latest = self._violations[-3:]
        is_fading = all(0.2 * old < new < 0.6 * old for old, new in itertools.pairwise(latest))
        return latest[-1] < (NEGLIGIBLE_VIOLATION if is_fading else NEGLIGIBLE_VIOLATION**2)

    def predictor(self, parameters: Floats) -> Predictor:
        return Predictor(
            parameters[: self._width], parameters[self._width :], self._profiles_groups
        )

    def resume(self, loss: Loss) -> None:
        """Make ready for more steps, under a loss whose minimum is near."""
        self.loss, self.size, self.origin, self._violations = loss, math.inf, None, []

    def at(self, parameters: Floats, hessian: bool = False) -> Point:
        """The point's groups may have better effects than were given: see `balance`."""
        before = None if self.origin is None else self.predictor(self.origin)
        summarise = partial(_loss_sums, self.loss, self.predictor(parameters), before)
        total, gradient, self.change, shifts = self.panel.centred_buckets.sum(summarise)
        parameters, weight = parameters.copy(), self.panel.sums.weight
        for slots, values in shifts:
            parameters[self._width + slots] += values
        return Point(parameters, total / weight, gradient / weight)

    def total(self, parameters: Floats, function: Callable[[Floats, Floats], Floats]) -> Floats:
        """Σ w f(y, s)."""
        return self.panel.centred_buckets.sum(
            partial(_row_totals, function, self.predictor(parameters))
        )

    def newton_step(self, point: Point, hessian: Floats | None) -> Step | None:
        """Where rows are separated, the steps go on raising their margins, and move the others
        ever less. That direction is the proof."""
        is_rising = self.seeks_separation and self.change.rise > _LEAST_RISE
        self._violations.append(self.change.violation / self.change.rise if is_rising else math.inf)
        if self.is_separating:
            return None
        tolerance = TOLERANCE
        if len(self._violations) < _MOST_ROUGH_STEPS:
            tolerance = min(max(1e-4 * min(self.size, 1.0) ** 4, TOLERANCE), _ROUGHEST_TOLERANCE)
        if self.origin is not None:
            self._damping = min(max(self.change.violation, _LEAST_DAMPING), 1.0)
        damping = 0.0 if self.loss.curves_as_expected else self._damping
        make_working_rows = partial(
            _working_rows, self.loss, damping, self.predictor(point.parameters)
        )
        projection, _, direction = self._regress(make_working_rows, point.parameters, tolerance)
        curvature = projection.sums.weight / self.panel.sums.weight
        size = math.sqrt(abs(point.gradient @ direction) / curvature)
        is_quick = _SIZEABLE < size < _FAST * self.size
        self.origin = None if is_quick and self.loss.curves_as_expected else point.parameters
        self.size = size
        is_exact = tolerance == TOLERANCE and not is_rising
        rounding = curvature * _SCORE_ROUNDING**2
        # A longer step would leave separated rows too light for the next to see.
        return Step(direction, size, is_exact, rounding=rounding, can_extend=False)

    def expected_regression(self, parameters: Floats) -> Regression:
        """Weighted by the curvature that is expected at the minimum, as standard errors are."""
        if self.loss.curves_as_expected and self.last_regression is not None:
            return self.last_regression
        make_working_rows = partial(_working_rows, self.loss, None, self.predictor(parameters))
        return self._regress(make_working_rows, parameters, TOLERANCE)

    def row_scores(self, parameters: Floats) -> RowScores:
        """The columns less their fit on the effects, by the last regression; and as the offset,
        the whole score."""
        assert self.last_regression is not None
        table, predictor = self.last_regression.projection.table, self.predictor(parameters)
        rows = self.panel.centred_buckets.map(partial(_within_rows, self.loss, predictor, table))
        return RowScores(partial(_derivatives_at_offset, self.loss), rows)

    @property
    def _width(self) -> int:
        return len(self.panel.origin) - 1

    @property
    def _profiles_groups(self) -> bool:
        return type(self.loss) is Poisson

    def _regress(
        self, make_working_rows: _WorkingRows, parameters: Floats, tolerance: float
    ) -> Regression:
        panel, coef = self.panel, parameters[: self._width]
        table = np.zeros((panel.slots.unknowns, self._width + 1))
        if self.last_regression is not None:  # the columns are the same, but the response is new
            table[:, :-1] = self.last_regression.projection.table[:, :-1]
        self.last_regression = None  # frees its rows
        buckets = panel.centred_buckets.map(make_working_rows).cached(budget=panel.budget)
        equations = LevelEquations(
            panel.patterns(buckets), panel.slots.unknowns, self._mixes_slowly
        )
        scales = np.r_[column_scales(panel.sums)[:-1], 1.0]  # the response is a move of the score
        projection = Projection.of(buckets, equations, scales, table, tolerance)
        solution, self._mixes_slowly = self._solution(projection, coef), equations.is_slow

        direction = np.zeros_like(parameters)
        of_coef, of_effects = direction[: self._width], direction[self._width :]
        of_coef[:] = np.nan_to_num(solution.coef[1:]) - coef
        relation = np.r_[-of_coef, 1.0]
        of_effects[: panel.slots.unknowns] = unknowns = projection.table @ relation
        if not self._profiles_groups:
            for slots, values in buckets.sum(partial(group_effects, relation, unknowns)):
                of_effects[slots] = values
        self.last_regression = Regression(projection, solution, direction)
        return self.last_regression

    def _solution(self, projection: Projection, coef: Floats) -> LeastSquares:
        """The response is given x·b back, so that the solution is the new b, not the step."""
        products = self.null_space.without_repeats(projection.products())
        columns = np.eye(len(coef) + 2)
        columns[1:-1, -1] = coef
        return LeastSquares.solve(products.with_mixed_columns(columns), intercept=False)


def _loss_sums(
    loss: Loss, predictor: Predictor, before: Predictor | None, bucket: Bucket
) -> tuple[float, Floats, MarginChange, list[tuple[Ints, Floats]]]:
    """Σ w loss, its gradient and the change since `before`, after any shifts of the groups."""
    rows, pattern, change, of_groups = bucket.rows, bucket.pattern, MarginChange(), []
    # A trial step may overflow. Its loss is then not finite, and the search steps back.
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        scores = predictor.scores(bucket)
        values, slopes = loss.value_and_derivative(rows.y, scores)
        is_balanced = not (loss.classifies and pattern.is_grouped)
        if not is_balanced and (shifts := balancing_shifts(loss, bucket, scores, slopes)).any():
            scores, of_groups = scores + pattern.to_rows(shifts), [(pattern.groups, shifts)]
            values, slopes = loss.value_and_derivative(rows.y, scores)
        if before is not None:
            moves = scores - before.scores(bucket)
            if loss.classifies:  # a margin that is beyond all doubt can afford to fall
                moves[(np.abs(slopes) < EPSILON) & (loss.recession(rows.y) * moves < 0)] = 0.0
            change = MarginChange.of(loss, rows.y, moves)
        return rows.total(values), predictor.gradient(slopes, bucket), change, of_groups


def _row_totals(
    function: Callable[[Floats, Floats], Floats], predictor: Predictor, bucket: Bucket
) -> Floats:
    return np.asarray(bucket.rows.row_weights @ function(bucket.rows.y, predictor.scores(bucket)))


def _working_rows(
    loss: Loss, damping: float | None, predictor: Predictor, bucket: Bucket
) -> Bucket:
    return _working_rows_at(loss, damping, predictor.scores(bucket), bucket)


def _working_rows_at(loss: Loss, damping: float | None, scores: Floats, bucket: Bucket) -> Bucket:
    """Weights w h and responses −slope / h. With no `damping`, h is the expected curvature."""
    y = bucket.rows.y
    if damping is None:
        curvatures = loss.fisher_information(y, scores)
    else:
        curvatures = loss.second_derivative(y, scores)
    if damping:
        curvatures = np.maximum(curvatures, damping * loss.fisher_information(y, scores))
    slopes = loss.derivative(y, scores)
    if loss.classifies and damping is not None:
        curvatures = np.maximum(curvatures, np.abs(slopes) / _LONGEST_RESIDUAL)
    curvatures = np.maximum(curvatures, _LEAST_CURVATURE)
    residuals = -slopes / curvatures
    return bucket.with_working_response(bucket.rows.weighted(curvatures), residuals)


def _first_working_rows(loss: Loss, mean: float, bucket: Bucket) -> Bucket:
    """As if each row's mean were its y. Where that may have no finite score, it is moved halfway to
    the group's mean, or else to the `mean` of all."""
    means, pattern = bucket.rows.y, bucket.pattern
    if loss.can_separate:
        means = (
            means + (pattern.to_rows(pattern.means(means)) if pattern.is_grouped else mean)
        ) / 2
    scores = loss.mean_link.function(means)
    working = _working_rows_at(loss, None, scores, bucket)
    responses = -bucket.rows.with_offset(-scores - working.rows.y)
    return replace(working, rows=replace(working.rows, y=responses))


def _within_rows(loss: Loss, predictor: Predictor, table: Floats, bucket: Bucket) -> Batch:
    scores = predictor.scores(bucket)
    x = residual_rows(table, _working_rows_at(loss, None, scores, bucket)).x
    return replace(bucket.rows, x=x).with_roles(offset=scores)


def _derivatives_at_offset(loss: Loss, rows: Batch) -> tuple[Floats, Floats]:
    scores = rows.row_offsets
    return loss.derivative(rows.y, scores)[:, None], loss.fisher_information(rows.y, scores)
