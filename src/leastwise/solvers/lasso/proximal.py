"""The lasso and the elastic net for any smooth loss: proximal Newton on a working set.

A pass for the whole gradient shows which columns break the optimality conditions. The loss is
replaced by a quadratic in those and the ones in use, that is minimised under the penalty, and a
line search goes towards its minimum.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.errors import option
from leastwise.objective import LinearObjective, Point
from leastwise.penalty import PenaltyWeights
from leastwise.running.progress import progress
from leastwise.solvers.descent import Descent, Trace
from leastwise.solvers.lasso.active_set import ActiveSet
from leastwise.solvers.lasso.orthant import ProductSearch
from leastwise.solvers.prepare import penalty_weights
from leastwise.solvers.problem import Problem
from leastwise.solvers.smooth.linesearch import VALUE_NOISE, backtrack

_MOST_ITERATIONS = 300
_SMALLEST_SET = 128  # of parameters
# Violations of the optimality conditions, as shares of a parameter's L1 penalty. The loose one will
# do once steps have stopped gaining, or have come to take hundreds of passes each.
_TOLERANCE = 1e-10
_LOOSE_TOLERANCE = 1e-3
_PATIENCE = 5  # steps that hardly lower the violation
_RETRIES = 3  # with more damping, of steps that gain nothing
_SLOW = 0.1  # a table is renewed when a step leaves more than this share of the violation


def proximal_newton(objective: LinearObjective, problem: Problem) -> Descent:
    """Each step d minimises gᵀd + dᵀH d / 2 + penalty(θ + d)."""
    descent = ProximalNewton(objective, problem).descend()
    point = descent.point  # the driver's objective includes the ridge
    value = point.value + float(objective.penalty @ point.parameters**2) / 2
    return replace(descent, point=replace(point, value=value))


@dataclass(eq=False)
class _WorkingSet:
    columns: Ints  # places among the columns that have parameters
    at: Ints  # the places of their parameters, and of the intercepts
    objective: LinearObjective
    suits_table: bool
    table: Floats | None = None  # the Hessian, here or not long ago


class ProximalNewton:
    """Fits one multiple of the problem's penalty after another, each from where the last ended."""

    def __init__(self, objective: LinearObjective, problem: Problem) -> None:
        self._penalty = penalty_weights(objective, problem)
        self._objective = replace(objective, ridge=np.zeros_like(objective.ridge))
        self._point = self._objective.at(self._objective.start)
        self._working: _WorkingSet | None = None
        self._damping_factor = 0.1  # a factor on the damping
        self._steps_are_costly = False
        # Beyond this many parameters, the Hessian of the working set is never formed.
        self._largest = tuning.SMALL_GRAM_COLUMNS if problem.is_rough else tuning.GRAM_COLUMNS

    def go_to(self, point: Point) -> None:
        self._point, self._working = point, None

    def descend(self, strength: float = 1.0, tolerance: float = _TOLERANCE) -> Descent:
        """The point's value and gradient are the loss's; the trace includes the penalty."""
        penalty, trace = strength * self._penalty, Trace(self._point.parameters)
        least = last = np.inf
        loose = max(tolerance, _LOOSE_TOLERANCE)
        stalls, failures, self._steps_are_costly = 0, 0, False
        with progress("proximal Newton") as show:
            while len(trace) < _MOST_ITERATIONS:
                is_stalled = stalls >= _PATIENCE or self._steps_are_costly
                enough = loose if is_stalled else tolerance
                if is_optimal(self._objective, self._point, penalty, enough):
                    break
                violations = self._violations(penalty)
                worst = float(violations.max())
                working = self._working = self._working_set(penalty, violations)
                if worst > _SLOW * last and not self._objective.loss.is_quadratic:
                    working.table = None
                is_fresh = working.table is None
                step = self._move(penalty, self._target(working, penalty, violations))
                if step is None:
                    if is_fresh and (failures := failures + 1) > _RETRIES:
                        break
                    working.table, self._damping_factor = None, self._damping_factor * 30
                    continue
                self._damping_factor = (
                    max(self._damping_factor / 3, 1e-3) if step == 1 else self._damping_factor * 5
                )
                stalls, failures = 0 if worst < 0.9 * least else stalls + 1, 0
                least, last, parameters = min(worst, least), worst, self._point.parameters
                trace.add(parameters, self._point.value + penalty.value(parameters), step)
                show(None, f"iteration {len(trace)}, {np.count_nonzero(parameters):,} terms in use")
        cure = f"Try a larger {option('alpha')}, or a smaller {option('l1_ratio')}."
        converged = is_optimal(self._objective, self._point, penalty, loose)
        return Descent(self._point, converged, trace, cure)

    def _violations(self, penalty: PenaltyWeights) -> Floats:
        return np.abs(penalty.violations(self._point.parameters, self._point.gradient))

    def _working_set(self, penalty: PenaltyWeights, violations: Floats) -> _WorkingSet:
        """The last if it still serves; else the columns in use, and as many of the most wanted."""
        objective, point = self._objective, self._point
        outputs, by_column = objective.loss.outputs_with_columns, objective.layout.largest_by_column
        is_used = by_column(np.abs(point.parameters)) > 0
        if (working := self._working) is not None:
            # A copy of a column in use has the same violation, and is no reason for a new set.
            wants = by_column(violations)
            if wants.max(initial=0.0) <= 1.001 * wants[working.columns].max(initial=0.0):
                return working
        used, most = int(is_used.sum()), self._largest // outputs - 1
        count = max(2 * used, _SMALLEST_SET // outputs, 8)
        count = min(count, most) if 1.2 * used < most else count
        wants = np.where(is_used, np.inf, by_column(np.abs(point.gradient) - penalty.l1))
        columns = np.sort(np.argsort(-wants, kind="stable")[:count])
        chosen = objective.coordinates.columns[columns]
        is_chosen = np.zeros_like(objective.ridge)
        is_chosen[chosen] = 1.0
        at = np.flatnonzero(objective.per_parameter(is_chosen, 1.0))
        is_large = len(at) > self._largest
        return _WorkingSet(columns, at, objective.with_columns(chosen, is_large), not is_large)

    def _target(self, working: _WorkingSet, penalty: PenaltyWeights, violations: Floats) -> Floats:
        """The minimum of the penalised quadratic. Its damping fades with the violation, so it
        shortens the early steps and leaves the last ones Newton's."""
        objective, at = working.objective, working.at
        start, gradient, penalty = self._point.parameters[at], self._point.gradient[at], penalty[at]
        damping = self._damping_factor * _damping(objective, violations[at])
        target, self._steps_are_costly = np.zeros(self._objective.size), False
        if working.suits_table:
            if working.table is None:
                working.table = _convex_hessian(objective, start)
            table = working.table + (0.0 if objective.loss.is_quadratic else np.diag(damping))
            search = ActiveSet(table, table @ start - gradient, start)
            target[at] = search.minimum(penalty.l1, penalty.ridge)
        else:
            product = objective.hessian_product(start)
            diagonal = objective.hessian_diagonal(start) + damping
            rough = ProductSearch(lambda v: product(v) + damping * v, diagonal, penalty)
            target[at] = rough.rough_minimum(start, gradient)
            self._steps_are_costly = rough.rounds > 1
        return target

    def _move(self, penalty: PenaltyWeights, target: Floats) -> float | None:
        """Go towards the target, and return the share of the way; None if nothing is gained."""
        start = self._point.parameters
        noise, rise = VALUE_NOISE * penalty.value(start), penalty.change(start, target)
        found = backtrack(self._objective.at, self._point, target - start, noise=noise, extra=rise)
        if found is None:
            return None
        self._point, share = found
        return share


def is_optimal(
    objective: LinearObjective, point: Point, penalty: PenaltyWeights, tolerance: float
) -> bool:
    unit, l1 = objective.survey.unit, penalty.l1
    level = unit + float(np.linalg.norm(point.parameters))
    sizes = objective.per_parameter(objective.survey.columns.spreads / objective.coordinates.scale)
    rounding = np.finfo(float).eps * (16 + objective.cancellation) * level * np.maximum(sizes, 1)
    # An intercept has no penalty of its own, and is held to the mildest.
    mildest = l1.min(where=l1 > 0, initial=unit) if l1.any() else 0.0
    allowed = tolerance * np.clip(l1, mildest, unit) + rounding
    return bool((np.abs(penalty.violations(point.parameters, point.gradient)) <= allowed).all())


def _damping(objective: LinearObjective, violations: Floats) -> Floats:
    """The curvature at which each parameter's violation would move a score by about one unit.

    A column that is zero in most rows moves the others' scores all the further.
    """
    survey = objective.survey
    stored = np.maximum(survey.columns.stored, np.finfo(float).tiny) / survey.weight
    result: Floats = violations * objective.per_parameter(stored**-0.5, 1.0) + violations.max()
    return result / survey.unit


def _convex_hessian(objective: LinearObjective, parameters: Floats) -> Floats:
    """The Hessian H or, for a user's loss that may bend either way, |H|."""
    hessian = objective.hessian(parameters)
    if objective.loss.is_convex:
        return hessian
    values, vectors = np.linalg.eigh(hessian)
    result: Floats = (vectors * np.abs(values)) @ vectors.T
    return result
