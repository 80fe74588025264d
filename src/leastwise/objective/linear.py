"""The mean loss of linear scores, with a ridge: the objective that every solver can minimise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import TypeVar

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.losses import Loss
from leastwise.losses.scores import sides_of_columns
from leastwise.matrix import Batch
from leastwise.matrix.blocks import Renumbering
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import passes
from leastwise.objective.coordinates import Coordinates
from leastwise.objective.layout import Layout
from leastwise.objective.objective import Point, RowScores, Step
from leastwise.objective.survey import Survey
from leastwise.penalty import Constraints
from leastwise.running.stream import Stream
from leastwise.summaries.census import Extent

S = TypeVar("S")

# Centring through the parameters costs log₁₀(mean / spread) digits. Beyond this ratio the rows
# themselves are centred, a block at a time.
_FAR = 1e3
LONGEST_STEP, _LAST_FALL = 2.0, 1e-6  # a relative size; a fall in the mean loss
_SEPARATED_SCORE = 50.0  # a score at which a row's loss and its derivatives are lost in rounding


@dataclass(frozen=True, eq=False)
class LinearObjective:
    """f(θ) = Σ w loss(y, scores) / Σ w + Σⱼ ridgeⱼ bⱼ² / 2, with θ flat: see `Layout`.

    Each method that returns a sum is one pass over the rows.
    """

    rows: Stream[Batch] | Batch
    weight: float
    loss: Loss
    survey: Survey
    coordinates: Coordinates
    ridge: Floats  # of each column's coefficient, in the data's units
    warm_start: Floats | None = None  # coefficients
    # Where the rows are [1, x] B: B, and the spreads of the data's own columns.
    basis: tuple[Floats, Floats] | None = None
    # Directions of the parameters, one to a row, along which the loss falls without end. The start
    # lies far along them, where the loss is flat, and Hessians have a curvature that pins it there.
    separating_directions: Floats | None = None
    sides: Mask | None = None  # see `term_mask`
    # Newton's steps keep to these, and then serve any L1 weights, which are laid out as `ridge` is.
    constraints: Constraints | None = None
    l1: Floats | float = 0.0

    def on(self, batch: Batch) -> LinearObjective:
        """The same function of other rows."""
        return replace(self, rows=batch, weight=float(batch.row_weights.sum()))

    def sum(self, summarise: Callable[[Batch], S]) -> S:
        return summarise(self.rows) if isinstance(self.rows, Batch) else self.rows.sum(summarise)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.loss, self.coordinates, self.sides, self.survey.spread)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def start(self) -> Floats:
        """The parameters of the warm start, or else of the model that ignores the columns."""
        if self.warm_start is not None:
            return self.layout.parameters(self.warm_start)
        return self.along_separating_directions(self._constant)

    def along_separating_directions(self, parameters: Floats) -> Floats:
        directions = self.separating_directions
        return parameters + (
            0.0 if directions is None else _SEPARATED_SCORE * directions.sum(axis=0)
        )

    def per_parameter(self, slopes: Floats, level: float = 0.0) -> Floats:
        """A value for each column, laid out as the parameters are."""
        return self.layout.per_parameter(slopes, level)

    def with_columns(self, columns: Ints, keep_rows: bool = False) -> LinearObjective:
        """As if the rows had only these columns, given in rising order: the others cost nothing."""
        old, survey = self.coordinates, self.survey
        take = methodcaller("with_columns", Renumbering(columns, len(old.scale)))
        if len(columns) == len(old.scale):
            return self
        rows = self.map_rows(take, keep_rows)
        survey = replace(survey, sample=take(survey.sample), columns=survey.columns.take(columns))
        at = np.arange(len(columns))
        coordinates = Coordinates(old.intercept, at, old.centre[columns], old.scale[columns])
        ridge, sides = self.ridge[columns], sides_of_columns(self.sides, columns)
        return type(self)(rows, self.weight, self.loss, survey, coordinates, ridge, sides=sides)

    @cached_property
    def penalty(self) -> Floats:
        """The ridge on each parameter."""
        return self.per_parameter(self.ridge / self.coordinates.scale**2) * self.layout.units**2

    def coefficients(self, parameters: Floats, origin: passes.Origin = 0.0) -> Floats:
        """Outputs × (1 + width) along the last two axes, for the columns [1, x − origin]."""
        return self.layout.coefficients(parameters, origin)

    def in_data_units(self, parameters: Floats) -> Floats:
        """The coefficients of the data's own columns."""
        coef = self.coefficients(parameters)
        return self.layout.as_terms(coef if self.basis is None else coef @ self.basis[0].T)

    def total(self, parameters: Floats, function: Callable[[Floats, Floats], Floats]) -> Floats:
        """Σ w f(y, s)."""
        coef = self.coefficients(parameters, self._origin)
        return self.sum(partial(passes.row_totals, function, self._origin, coef))

    def information(self, parameters: Floats) -> Floats:
        """The Hessian of the loss that is expected."""
        coef = self.coefficients(parameters, self.dense_centre)
        table = self.sum(partial(passes.information, self.loss, self.dense_centre, coef))
        return self._with_flat_directions_fixed(self.in_parameters(table) / self.weight)

    def map_rows(self, step: Callable[[Batch], Batch], keep: bool = False) -> Stream[Batch] | Batch:
        """With `keep`, the new rows are made once and spooled, which pays over many passes."""
        if isinstance(self.rows, Batch):
            return step(self.rows)
        return self.rows.map(step).cached() if keep else self.rows.map(step)

    def relative_size(self, step: Floats, parameters: Floats) -> float:
        """The most that a step moves a parameter, beside its value or, where that is small, beside
        the value that would matter to the score of its column's farthest row."""
        reach = self.per_parameter(self.reach / self.coordinates.scale, 1.0)
        sizes = np.maximum(self.survey.unit / reach, np.abs(parameters - self._constant))
        return float((np.abs(step) / sizes).max(initial=0.0))

    def at(self, parameters: Floats, hessian: bool = False) -> Point:
        coef = self.coefficients(parameters, self._origin)
        about = self.dense_centre if hessian else None
        total, sums, table = self.loss_sums(coef, self._origin, about)
        with np.errstate(over="ignore", invalid="ignore"):
            of_ridge = self.penalty * parameters
            value = total / self.weight + float(of_ridge @ parameters) / 2
            gradient = self._mean(sums) + of_ridge
            if table is not None:
                table = self._with_flat_directions_fixed(
                    self.in_parameters(table) / self.weight + np.diag(self.penalty)
                )
        return Point(parameters, value, gradient, table)

    def hessian(self, parameters: Floats) -> Floats:
        return np.asarray(self.at(parameters, hessian=True).hessian)

    def loss_sums(
        self, coef: Floats, origin: passes.Origin, hessian_origin: Floats | None
    ) -> tuple[float, Floats, Floats | None]:
        """As `passes.derivatives`, over all rows. A loss that ties rows together has its own."""
        return self.sum(partial(passes.derivatives, self.loss, origin, coef, hessian_origin))

    def newton_step(self, point: Point, hessian: Floats | None) -> Step:
        assert hessian is not None
        root, is_definite = inverse_root(hessian)
        if not (is_definite or self.loss.can_separate or self.loss.has_named_scores):
            # Where a user's loss is flat, lean towards the gradient.
            damping = np.linalg.norm(point.gradient) / self.survey.unit
            root, _ = inverse_root(hessian + damping * np.eye(len(hessian)))
        direction = -(root @ (point.gradient @ root))
        # This counts where a response is far from 0.
        rounding = float(np.abs(hessian.diagonal()) @ np.spacing(point.parameters) ** 2)
        size = self.relative_size(direction, point.parameters)
        can_extend = True
        if self.loss.may_have_no_optimum:
            # A long step could pass the minimum and land where the loss has levelled off.
            direction /= max(size / LONGEST_STEP, 1.0)
            can_extend = -float(point.gradient @ direction) < _LAST_FALL
        return Step(direction, size, point.hessian is not None, is_definite, rounding, can_extend)

    def row_scores(self, parameters: Floats) -> RowScores:
        coef = self.coefficients(parameters, self.dense_centre)
        return RowScores(partial(passes.row_derivatives, self.loss, self.dense_centre, coef))

    def values(self, parameters: Floats) -> Floats:
        """For one output: the mean loss, without the ridge, at each row of parameters. One pass."""
        coef = self.coefficients(parameters, self._origin)[:, 0]
        return self.sum(partial(passes.values, self.loss, self._origin, coef)) / self.weight

    def gradients(self, parameters: Floats) -> Floats:
        """Likewise its gradients."""
        coef = self.coefficients(parameters, self._origin)[:, 0]
        sums = self.sum(partial(passes.gradients, self.loss, self._origin, coef))
        return self.coordinates.gradient(sums, self._origin) / self.weight

    def hessian_product(self, parameters: Floats) -> Callable[[Floats], Floats]:
        """v ↦ ∇²f(θ) v."""
        coef = None if self.loss.is_quadratic else self.coefficients(parameters, self._origin)
        curvatures: Callable[[Batch], Iterable[passes.RowCurvatures]]
        curvatures = partial(passes.RowCurvatures.blocks, self.loss, self._origin, coef)
        if isinstance(self.rows, Batch):  # few enough to keep their curvature between products
            curvatures = {self.rows: list(curvatures(self.rows))}.__getitem__
        summarise = partial(passes.hessian_product, curvatures)

        def product(vector: Floats) -> Floats:
            result = self._mean(
                self.sum(partial(summarise, self.coefficients(vector, self._origin)))
            )
            result += self.penalty * vector
            return result

        return product

    def hessian_diagonal(self, parameters: Floats) -> Floats:
        coordinates = self.coordinates
        if self.loss.is_quadratic:
            moments = self.survey.columns
            squares = moments.spreads**2 + (moments.means - coordinates.centre) ** 2
            table = np.tile(np.r_[1.0, squares], (self.loss.outputs, 1))
        else:
            coef = self.coefficients(parameters, self._origin)
            first, table = self.sum(partial(passes.hessian_diagonal, self.loss, self._origin, coef))
            shift = np.r_[0.0, coordinates.centre - self._origin]
            table = np.abs(table - shift * (2 * first - shift * first[:, :1])) / self.weight
        table[:, 1:] /= coordinates.scale**2
        return self.layout.from_table(table) * self.layout.units**2 + self.penalty

    def in_parameters(self, table: Floats) -> Floats:
        """From the result of `passes.hessian_sums` about `dense_centre` to size × size."""
        table = table.reshape(math.isqrt(table.size), -1)
        for _ in range(2):
            table = self.layout.gradient(table, self.dense_centre).T
        return table

    @cached_property
    def dense_centre(self) -> Floats:
        centre, at = np.zeros_like(self.coordinates.centre), self.survey.sample.x.dense_at
        centre[at] = self.coordinates.centre[at]
        return centre

    @cached_property
    def _constant(self) -> Floats:
        table = np.zeros((self.loss.outputs, 1 + len(self.ridge)))
        table[:, 0] = self.survey.constant
        return self.layout.from_table(table) / self.layout.units

    @cached_property
    def reach(self) -> Floats:
        """About how far each column's farthest row lies from the others."""
        moments, x = self.survey.columns, self.survey.sample.x
        rarity = np.sqrt(moments.weight / np.where(moments.stored > 0, moments.stored, np.inf))
        reach, extent = moments.spreads * rarity, Extent.of(x.dense)
        reach[x.dense_at] = np.maximum(reach[x.dense_at], (extent.high - extent.low) / 2)
        return np.maximum(reach, self.coordinates.scale)

    @cached_property
    def _origin(self) -> passes.Origin:
        at = self.coordinates.columns
        is_far = np.abs(self.dense_centre[at]) > _FAR * self.survey.columns.spreads[at]
        return self.dense_centre if is_far.any() else 0.0

    @property
    def cancellation(self) -> float:
        """The factor by which centring through the parameters magnifies rounding."""
        shifts = np.abs(self.coordinates.centre - self._origin) / self.coordinates.scale
        return float(shifts[self.coordinates.columns].max(initial=0.0))

    def _with_flat_directions_fixed(self, hessian: Floats) -> Floats:
        flat = [] if self.separating_directions is None else [self.separating_directions]
        if self.coordinates.intercept and self.loss.outputs_with_columns == self.loss.n_classes:
            # With a score for every class, raising all the intercepts alike changes nothing.
            flat.append(self.per_parameter(np.zeros_like(self.ridge), 1.0)[None])
        if not flat:
            return hessian
        units = np.vstack(flat)
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        return np.asarray(hessian + hessian.diagonal().mean() * units.T @ units)

    def _mean(self, sums: Floats) -> Floats:
        result = self.layout.gradient(sums.ravel(), self._origin)
        result /= self.weight
        return result
