"""All the penalties of a path at once, where the rows are many and the columns few.

A pass then waits on memory, and the gradients at forty points cost little more than those at five:
they are two matrix products. Each point takes proximal Newton steps with a Hessian that it keeps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from leastwise.arrays import Floats
from leastwise.objective import LinearObjective, Point
from leastwise.penalty import PenaltyWeights
from leastwise.solvers.lasso.active_set import ActiveSet
from leastwise.solvers.lasso.proximal import ProximalNewton, is_optimal
from leastwise.solvers.prepare import penalty_weights
from leastwise.solvers.problem import Problem

_MOST_PARAMETERS = 200
_MOST_PASSES = 12
_NEAR = 0.05
_ROUGH = 1e-1  # the tolerance of the path on a sample


@dataclass
class Guide:
    """A path on rows much like these, such as all the folds': where to start, and its Hessians."""

    parameters: list[Floats] = field(default_factory=list)
    hessians: list[Floats] = field(default_factory=list)


def in_lockstep(
    objective: LinearObjective,
    problem: Problem,
    strengths: Sequence[float],
    guide: Guide,
    tolerance: float,
) -> list[Point | None]:
    """The minimum at each strength of the penalty, or None where it is left to a search of its own.

    An empty guide is filled in.
    """
    loss, survey = objective.loss, objective.survey
    is_plain = loss.is_convex and loss.outputs == 1 and not survey.sample.x.is_on_device
    if survey.is_whole or objective.size > _MOST_PARAMETERS or not is_plain:
        return [None] * len(strengths)
    penalty = penalty_weights(objective, problem)
    penalties = [strength * penalty for strength in strengths]
    if np.shape(guide.parameters) != (len(strengths), objective.size):
        search = ProximalNewton(objective.on(survey.sample), problem)
        guide.parameters = [
            search.descend(strength, _ROUGH).point.parameters for strength in strengths
        ]
        guide.hessians = list(_hessians(objective, guide.parameters))
    found = _minima(objective, penalties, guide, tolerance)
    if not found:
        return [None] * len(strengths)
    values = objective.values(np.array([point.parameters for point in found.values()]))
    for (k, point), value in zip(found.items(), values.tolist(), strict=True):
        found[k] = Point(point.parameters, value, point.gradient)
        guide.parameters[k] = point.parameters
    return [found.get(k) for k in range(len(strengths))]


def _hessians(objective: LinearObjective, path: Sequence[Floats]) -> Iterator[Floats]:
    """One serves until the scores have moved by more than a little."""
    anchor = None
    for parameters in path:
        if anchor is None or np.linalg.norm(parameters - anchor) > _NEAR * objective.survey.unit:
            anchor, hessian = parameters, objective.hessian(parameters)
        yield hessian


def _minima(
    objective: LinearObjective, penalties: Sequence[PenaltyWeights], guide: Guide, tolerance: float
) -> dict[int, Point]:
    """There is no line search: a point is given up when a step leaves it further from optimal."""
    parameters, found = list(guide.parameters), {}
    searches = [
        ActiveSet(*each) for each in zip(guide.hessians, parameters, parameters, strict=True)
    ]
    moving = dict.fromkeys(range(len(parameters)), np.inf)  # each with its latest violation
    for _ in range(_MOST_PASSES):
        if not (places := list(moving)):
            break
        gradients = objective.gradients(np.array([parameters[k] for k in places]))
        for k, gradient in zip(places, gradients, strict=True):
            point = Point(parameters[k], np.nan, gradient)
            penalty = penalties[k]
            last = moving.pop(k)
            violation = float(np.linalg.norm(penalty.violations(parameters[k], gradient)))
            if is_optimal(objective, point, penalty, tolerance):
                found[k] = point
            elif violation < last:
                searches[k].set_moments(guide.hessians[k] @ parameters[k] - gradient)
                parameters[k], moving[k] = searches[k].minimum(penalty.l1, penalty.ridge), violation
    return found
