"""Any smooth loss as weighted least squares about some coefficients, and Newton's steps on that."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.matrix.groups import GroupedBatch
from leastwise.objective.objective import Point, Step
from leastwise.objective.passes import shifted
from leastwise.penalty import Constraints
from leastwise.running.stream import Stream
from leastwise.solvers.reml.coordinates import Coordinates
from leastwise.solvers.reml.equations import Equations, Solution
from leastwise.solvers.reml.sparse_factor import Structure
from leastwise.solvers.smooth.newton import newton_from
from leastwise.summaries.mixed import MixedSums

_MOST_ITERATIONS = 100
_LEAST_CURVATURE = 1e-30  # beside the slope, so that their ratio is finite


@dataclass(frozen=True, eq=False)
class Predictor:
    """Coefficients, as rows take them."""

    origin: Floats  # of [1, x]
    dense: Floats  # of [1, x] − origin
    effects: tuple[Floats, ...]  # for each grouping: ([1, z] − origin) × levels

    @classmethod
    def of(cls, coordinates: Coordinates, coef: Floats) -> Predictor:
        effects = tuple(group.basis @ group.part(coef) for group in coordinates.groups)
        dense = coordinates.base + coordinates.expand(coef[coordinates.group_size :])
        return cls(coordinates.origin, dense, effects)

    def scores(self, rows: GroupedBatch) -> Floats:
        scores = shifted(rows.batch, self.origin[1:]).x.matvec(self.dense)
        for group, effects in zip(rows.groups, self.effects, strict=True):
            scores += group.matvec(effects)
        return rows.batch.with_offset(scores)


@dataclass(frozen=True, eq=False)
class Working:
    """The weights and the residuals of the least squares that stands in for a loss."""

    loss: Loss
    is_observed: bool  # whether the curvature is the loss's own, or else the expected one
    constant: float | None = None  # the curvature of every row, if theirs say too little

    def curvatures(self, y: Floats, scores: Floats) -> Floats:
        if self.constant is not None:
            return np.full(len(y), self.constant)
        own = self.loss.second_derivative if self.is_observed else self.loss.fisher_information
        return np.broadcast_to(own(y, scores), y.shape)

    def sums(
        self, rows: GroupedBatch, scores: Floats, lead: Floats | float = 0.0
    ) -> tuple[float, MixedSums]:
        """Σ w loss; and the sums, with `lead` added to the residuals."""
        batch = rows.batch
        with np.errstate(all="ignore"):
            values, slopes = self.loss.value_and_derivative(batch.y, scores)
            least = _LEAST_CURVATURE * (1 + np.abs(slopes))
            curvatures = np.maximum(self.curvatures(batch.y, scores), least)
            return batch.total(values), MixedSums.of_working(
                rows, curvatures, lead - slopes / curvatures
            )


@dataclass(frozen=True, eq=False)
class Expansion:
    """A loss to second order about some coefficients."""

    loss_sum: float
    equations: Equations


@dataclass(frozen=True, eq=False)
class Likelihood:
    rows: Stream[GroupedBatch]  # measured from the coordinates' origins
    working: Working
    coordinates: Coordinates
    structure: Structure

    def with_loss(self, loss: Loss) -> Likelihood:
        return replace(self, working=replace(self.working, loss=loss))

    def expand(self, coef: Floats) -> Expansion:
        predictor = Predictor.of(self.coordinates, coef)
        total, sums = self.rows.sum(partial(_working_sums, self.working, predictor))
        with np.errstate(all="ignore"):
            equations = Equations.of(self.coordinates, self.structure, sums, coef)
        return Expansion(total if np.isfinite(equations.gram[:-1]).all() else math.inf, equations)

    def total(self, coef: Floats, function: Callable[[Floats, Floats], Floats]) -> Floats:
        """Σ w f(y, score)."""
        return self.rows.sum(partial(_total, function, Predictor.of(self.coordinates, coef)))


def _working_sums(
    working: Working, predictor: Predictor, rows: GroupedBatch
) -> tuple[float, MixedSums]:
    return working.sums(rows, predictor.scores(rows))


def _total(
    function: Callable[[Floats, Floats], Floats], predictor: Predictor, rows: GroupedBatch
) -> Floats:
    batch = rows.batch
    return np.asarray(batch.row_weights @ function(batch.y, predictor.scores(rows)))


@dataclass(frozen=True, eq=False)
class Mode(Point):
    """2 Σ w loss + the penalty, at some u."""

    expansion: Expansion = field(kw_only=True)
    solution: Solution = field(kw_only=True)


@dataclass(eq=False)
class ModeSearch:
    """For the coefficients at given variances. `like` has those, and says which are solved for."""

    likelihood: Likelihood
    like: Solution
    constraints: Constraints | None = None  # on the dense coefficients
    tilt: Floats | None = None  # with constraints: minus half the gradient that is to be left
    reached: Mode = field(init=False)

    def run(self, start: Expansion, tolerance: float, most: int = _MOST_ITERATIONS) -> bool:
        """Until the step still to go moves the scores by less than the tolerance, if it does."""
        self.reached = self._mode(start)
        if not math.isfinite(self.reached.value):
            raise np.linalg.LinAlgError
        descent = newton_from(self, self.reached, tolerance, most)
        if isinstance(descent.point, Mode):
            self.reached = descent.point
        return descent.converged

    def at(self, parameters: Floats, hessian: bool = False) -> Point:
        return self._mode(self.likelihood.expand(self.like.scales.coefficients(parameters)))

    def newton_step(self, point: Point, hessian: Floats | None) -> Step:
        assert isinstance(point, Mode)
        self.reached, solution = point, point.solution
        step = solution.step
        if self.constraints is not None and self.tilt is not None:
            step = solution.constrained_step(self.constraints, self.tilt)[0]
        fall = max(-float(point.gradient @ step) / 2, 0.0)
        return Step(step, math.sqrt(fall / solution.coordinates.weight), True, can_extend=False)

    def _mode(self, expansion: Expansion) -> Mode:
        solution = replace(self.like, equations=expansion.equations)
        with np.errstate(all="ignore"):
            value, gradient = 2 * expansion.loss_sum + solution.start_penalty, -2 * solution.right
        if self.tilt is not None:
            count = solution.coordinates.group_size
            value += 2 * float(self.tilt @ solution.start[count:])
            gradient[count:] += 2 * self.tilt
        return Mode(solution.start, value, gradient, expansion=expansion, solution=solution)
