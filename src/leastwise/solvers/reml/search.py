"""Finding the variances: a few multiplicative steps for their sizes, and then Newton's method."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import DataError, quoted
from leastwise.objective.objective import Point, Step
from leastwise.solvers.reml.criterion import Criterion, Evaluation, GaussianCriterion
from leastwise.solvers.reml.equations import Solution
from leastwise.solvers.reml.variances import Chart, Direction, Roots, principal_axes, with_sizes
from leastwise.solvers.smooth.newton import newton_from

TOLERANCE = 2e-5  # of the last step, in standard errors or in δ
PROBED_TOLERANCE = 1e-3
_ROUNDS, _MOST_ITERATIONS = 5, 40
_DIFFERENCE = 1e-5
_LONGEST_STEP, _SMALL_LOG_MOVE = 2.0, 0.5
_LEAST_START = 0.3  # of an sd: Newton's method is slow to leave 0
_ZERO_SD = 1e-3  # an sd this small beside the error of a level's mean is 0
_UNSETTLED = 1e-4  # a curvature that differences cannot tell from 0
_LARGEST = 1e14
_MOST_SD = 3e6  # of a grouping: its square multiplies the rounding of the terms' errors
_FEW_EDF = 0.01
_HIDDEN = 10.0  # a unit so many times the chart's calls for another round
_FLAT = 1e-6  # a curvature that leaves a parameter free to change a thousandfold


@dataclass(frozen=True, eq=False)
class Optimum:
    evaluation: Evaluation
    others: Floats
    directions: Sequence[Direction]  # of the parameters of the variances
    hessian: Floats  # in those, and then the others
    converged: bool
    iterations: int

    @property
    def roots(self) -> Roots:
        return self.evaluation.solution.scales.roots

    def is_flat(self, count: int) -> bool:
        """Whether the criterion is, along some direction of the first parameters."""
        sizes = self._sizes[:count]
        table = self.hessian[:count, :count] / sizes / sizes[:, None]
        return bool(np.linalg.eigvalsh(table)[0] < _UNSETTLED)

    @property
    def _sizes(self) -> Floats:
        return np.asarray(np.sqrt(np.abs(self.hessian.diagonal())).clip(1.0))

    @property
    def error_root(self) -> Floats:
        """G with G Gᵀ = 2 H⁻¹, the parameters' covariance, in the directions that are not flat."""
        sizes = self._sizes
        values, vectors = np.linalg.eigh(self.hessian / sizes / sizes[:, None])
        kept = values > _FLAT
        return np.asarray(vectors[:, kept] * np.sqrt(2 / values[kept]) / sizes[:, None])


def fellner_schall(criterion: GaussianCriterion, roots: Roots, most: int) -> list[Floats]:
    """Until the logarithms hardly move. One step all but finds a variance that is well told."""
    roots = list(roots)
    for _ in range(most if roots else 0):
        found = criterion.at(roots)
        roots, logs = found.fellner_schall_step()
        roots = with_sizes(roots, _LEAST_START, _LARGEST)
        _require_digits(found, roots)
        if max(np.linalg.norm(one, 2) for one in logs) < _SMALL_LOG_MOVE:
            break
    return roots


def search(
    criterion: Criterion, roots: Roots, others: Floats | None = None, tolerance: float = TOLERANCE
) -> Optimum:
    """Each round has a chart about where the last one ended, and starts away from any sd of 0."""
    others, iterations = np.zeros(0) if others is None else others, 0
    units, least = [np.ones(len(root)) for root in roots], _LEAST_START
    for _ in range(_ROUNDS):
        objective = _ChartObjective(criterion, Chart(roots, units, least))
        start, stand_in, noise = objective.start(others)
        if not len(start.parameters):
            return Optimum(objective.last[1], others, [], np.zeros((0, 0)), True, 0)
        limit = max(tolerance, 100 * noise)
        descent = newton_from(objective, start, limit, _MOST_ITERATIONS, stand_in, renewals=0)
        point, iterations = descent.point, iterations + len(descent.trace)
        own, others = np.split(point.parameters, [len(objective.chart)])
        roots, used = objective.chart.roots(own), units
        units = _units(objective.last[1].solution)
        if any(new.max() > _HIDDEN * old.max() for new, old in zip(units, used, strict=True)):
            continue
        if descent.converged:
            break
        least /= 10
    roots = list(map(_without_negligible, roots, units))
    evaluation = criterion.at(roots, others)
    directions = objective.chart.directions(own, evaluation.solution.scales)
    hessian = (
        objective.at(point.parameters, True).hessian if point.hessian is None else point.hessian
    )
    hessian = stand_in if hessian is None else hessian
    return Optimum(evaluation, others, directions, hessian, descent.converged, iterations)


def _require_digits(evaluation: Evaluation, roots: Roots) -> None:
    if math.isinf(evaluation.df):  # the first fits that stand in for a loss may pass far out
        return
    for (group, _), root in zip(evaluation.solution.coordinates.sets, roots, strict=False):
        if np.abs(root).max() > _MOST_SD:
            raise DataError(
                f"next to nothing varies within the levels of {quoted(group.block.name)}, beside "
                "what varies between them, so the two variances cannot both be estimated.\nIf the "
                "response is a property of the level, fit one row for each. Or else absorb the "
                f"levels: y ~ x | {group.block.name.replace(':', '^')}."
            )


def _units(solution: Solution) -> list[Floats]:
    """For each principal axis, the error c of a level's mean. It is about 1, unless larger effects
    hide the level's own. An sd s far below it has s² / c² effective degrees of freedom a level."""
    sizes = [np.linalg.norm(root, axis=0) for root in solution.scales.floored]
    levels = [group.levels for group, _ in solution.coordinates.sets]
    largest, units = max([1.0, *map(max, sizes)]), []
    for own, trace, count in zip_longest(sizes, solution.traces, levels, fillvalue=1):
        edfs = np.diagonal(trace).clip(np.finfo(float).tiny ** 0.5)
        units.append(np.where(edfs < _FEW_EDF, own * np.sqrt(count / edfs), 1).clip(1, largest))
    return units


def is_singular(root: Floats) -> bool:
    """Whether a search left it with an sd of 0 in some direction."""
    return bool(np.linalg.matrix_rank(root, _ZERO_SD / 2) < len(root))


def _without_negligible(root: Floats, units: Floats) -> Floats:
    axes, sizes = principal_axes(root)
    kept = axes[:, sizes > _ZERO_SD * units]
    return np.asarray(kept @ (kept.T @ root))


@dataclass(eq=False)
class _ChartObjective:
    criterion: Criterion
    chart: Chart
    last: tuple[Point, Evaluation] = field(init=False)

    def start(self, others: Floats) -> tuple[Point, Floats, float]:
        """With a stand-in for its Hessian, and the noise of its gradient."""
        parameters = np.r_[np.zeros(len(self.chart)), others]
        evaluation, gradient = self._evaluate(self.criterion, parameters)
        self.last = Point(parameters, evaluation.value or 0.0, gradient), evaluation
        return self.last[0], self._stand_in(parameters, evaluation), evaluation.noise

    def at(self, parameters: Floats, hessian: bool = False) -> Point:
        try:
            evaluation, gradient = self._evaluate(self.criterion, parameters)
            if (value := evaluation.value) is None:  # the slopes at both ends tell the change
                last = self.last[0]
                slopes = (last.gradient + gradient) / 2
                value = last.value + float(slopes @ (parameters - last.parameters))
            table = self._hessian(parameters, evaluation, gradient) if hessian else None
        except (np.linalg.LinAlgError, OverflowError):
            return Point(parameters, math.inf, np.zeros_like(parameters))
        self.last = Point(parameters, value, gradient, table), evaluation
        return self.last[0]

    def newton_step(self, point: Point, hessian: Floats | None) -> Step | None:
        """Along each axis of the Hessian, downhill and no further than the longest step."""
        if hessian is None or math.isinf(point.value):
            return None
        values, vectors = np.linalg.eigh(hessian)
        slopes, flat = vectors.T @ point.gradient, _FLAT + 1e-12 * np.abs(values).max()
        lengths = (-slopes / np.maximum(np.abs(values), flat)).clip(-_LONGEST_STEP, _LONGEST_STEP)
        direction, evaluation = vectors @ lengths, self.last[1]
        size = min(math.sqrt(-slopes @ lengths), np.abs(direction).max())
        noise = evaluation.noise * evaluation.df if math.isfinite(evaluation.df) else 0.0
        return Step(
            direction,
            size,
            is_exact=point.hessian is not None,
            is_definite=values[0] > -1e-4 * max(np.abs(hessian.diagonal()).min(), 1.0),
            rounding=noise**2 / max(abs(point.value), 1.0),
            can_extend=False,
        )

    def _evaluate(self, criterion: Criterion, parameters: Floats) -> tuple[Evaluation, Floats]:
        own, others = parameters[: len(self.chart)], parameters[len(self.chart) :]
        evaluation = criterion.at(self.chart.roots(own), others)
        _require_digits(evaluation, evaluation.solution.scales.roots)
        return evaluation, evaluation.gradient(
            self.chart.directions(own, evaluation.solution.scales)
        )

    def _hessian(self, parameters: Floats, evaluation: Evaluation, gradient: Floats) -> Floats:
        if (criterion := self.criterion.for_hessian(evaluation)) is None:
            return self._stand_in(parameters, evaluation)
        if criterion is not self.criterion:
            gradient = self._evaluate(criterion, parameters)[1]
        roots = evaluation.solution.scales.roots[: len(evaluation.solution.coordinates.sets)]
        largest = max((np.abs(root).max() for root in roots), default=0.0)
        step = max(_DIFFERENCE, math.sqrt(evaluation.noise + np.finfo(float).eps * largest**2))
        moved = [
            self._evaluate(criterion, parameters + one)[1] for one in step * np.eye(len(gradient))
        ]
        table = (np.array(moved) - gradient) / step
        return np.asarray((table + table.T) / 2)

    def _stand_in(self, parameters: Floats, evaluation: Evaluation) -> Floats:
        count, scales = len(self.chart), evaluation.solution.scales
        table = np.diag(np.r_[np.zeros(count), evaluation.other_curvatures])
        own = evaluation.average_information(self.chart.directions(parameters[:count], scales))
        values, vectors = np.linalg.eigh(own + self.chart.curvature(evaluation.slopes, scales))
        table[:count, :count] = vectors * np.abs(values) @ vectors.T
        return table
