"""The function that the solvers minimise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.matrix.pieces import row_weights
from leastwise.objective import passes
from leastwise.objective.coordinates import Coordinates
from leastwise.objective.survey import Survey
from leastwise.running.stream import Stream

S = TypeVar("S")

# Centring through the weights costs log₁₀(mean / spread) digits. Beyond this ratio the rows
# themselves are centred, a block at a time.
_FAR = 1e3


@dataclass(frozen=True, eq=False)
class Point:
    """Weights, and a function's value and derivatives there."""

    weights: Floats
    value: float
    gradient: Floats
    hessian: Floats | None = None


@dataclass(frozen=True, eq=False)
class Objective:
    """f(θ) = Σ w loss(y, scores) / Σ w + Σⱼ ridgeⱼ bⱼ² / 2, with θ flat, one output after another.

    Each method that returns a sum is one pass over the rows.
    """

    rows: Stream[Batch] | Batch
    weight: float
    loss: Loss
    survey: Survey
    coordinates: Coordinates
    ridge: Floats  # of each column's coefficient, in the data's units

    def on(self, batch: Batch) -> Objective:
        """The same function of other rows."""
        return replace(self, rows=batch, weight=float(row_weights(batch).sum()))

    def sum(self, summarise: Callable[[Batch], S]) -> S:
        return summarise(self.rows) if isinstance(self.rows, Batch) else self.rows.sum(summarise)

    @property
    def size(self) -> int:
        return self.loss.outputs * self.coordinates.size

    @property
    def start(self) -> Floats:
        """The weights of the model that ignores the columns."""
        weights = np.zeros((self.loss.outputs, self.coordinates.size))
        if self.coordinates.intercept:
            weights[:, 0] = self.survey.constant(self.loss)
        return weights.ravel()

    @cached_property
    def penalty(self) -> Floats:
        """The ridge on each weight."""
        coordinates = self.coordinates
        slopes = (self.ridge / coordinates.scale**2)[coordinates.columns]
        return np.tile(np.r_[np.zeros(int(coordinates.intercept)), slopes], self.loss.outputs)

    def coefficients(self, weights: Floats, origin: passes.Origin = 0.0) -> Floats:
        """Outputs × (1 + width) along the last two axes, for the columns [1, x − origin]."""
        shape = (*weights.shape[:-1], self.loss.outputs, self.coordinates.size)
        return self.coordinates.coefficients(weights.reshape(shape), origin)

    def relative_size(self, step: Floats, weights: Floats) -> float:
        """A step beside the weights or, where those are small, beside a score that matters."""
        size = max(self.survey.unit, np.abs(weights - self.start).max(initial=0.0))
        return float(np.abs(step).max(initial=0.0) / size)

    def at(self, weights: Floats, hessian: bool = False) -> Point:
        coef = self.coefficients(weights, self._origin)
        about = self.dense_centre if hessian else None
        total, sums, table = self.sum(
            partial(passes.derivatives, self.loss, self._origin, coef, about)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            pull = self.penalty * weights
            value = total / self.weight + float(pull @ weights) / 2
            gradient = self._mean(sums) + pull
            if table is not None:
                table = self.in_weights(table) / self.weight + np.diag(self.penalty)
        return Point(weights, value, gradient, table)

    def hessian_product(self, weights: Floats) -> Callable[[Floats], Floats]:
        """v ↦ ∇²f(θ) v."""
        coef = None if self.loss.is_quadratic else self.coefficients(weights, self._origin)
        summarise = partial(passes.hessian_product, self.loss, self._origin, coef)

        def product(vector: Floats) -> Floats:
            result = self._mean(
                self.sum(partial(summarise, self.coefficients(vector, self._origin)))
            )
            result += self.penalty * vector
            return result

        return product

    def hessian_diagonal(self, weights: Floats) -> Floats:
        coordinates, at = self.coordinates, self.coordinates.columns
        if self.loss.is_quadratic:
            moments = self.survey.columns
            squares = moments.spreads**2 + (moments.means - coordinates.centre) ** 2
            table = np.tile(np.r_[1.0, squares], (self.loss.outputs, 1))
        else:
            coef = self.coefficients(weights, self._origin)
            first, table = self.sum(partial(passes.hessian_diagonal, self.loss, self._origin, coef))
            shift = np.r_[0.0, coordinates.centre - self._origin]
            table = np.abs(table - shift * (2 * first - shift * first[:, :1])) / self.weight
        table[:, 1:] /= coordinates.scale**2
        diagonal: Floats = table[:, np.r_[0, at + 1][1 - coordinates.intercept :]].ravel()
        return diagonal + self.penalty

    def in_weights(self, table: Floats) -> Floats:
        """From the result of `passes.weighted_gram` about `dense_centre` to size × size."""
        for _ in range(2):
            table = self.coordinates.gradient(table, self.dense_centre).transpose(2, 3, 0, 1)
        return table.reshape(self.size, self.size)

    @cached_property
    def dense_centre(self) -> Floats:
        centre, at = np.zeros_like(self.coordinates.centre), self.survey.sample.x.dense_at
        centre[at] = self.coordinates.centre[at]
        return centre

    @cached_property
    def _origin(self) -> passes.Origin:
        at = self.coordinates.columns
        is_far = np.abs(self.dense_centre[at]) > _FAR * self.survey.columns.spreads[at]
        return self.dense_centre if is_far.any() else 0.0

    @property
    def cancellation(self) -> float:
        """The factor by which centring through the weights magnifies rounding."""
        shifts = np.abs(self.coordinates.centre - self._origin) / self.coordinates.scale
        return float(shifts[self.coordinates.columns].max(initial=0.0))

    def _mean(self, sums: Floats) -> Floats:
        result = self.coordinates.gradient(sums, self._origin).ravel()
        result /= self.weight
        return result
