"""What an iterative solver gives back, in its own coordinates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat
from leastwise.objective import Coordinates, LinearObjective, Point
from leastwise.solvers.problem import History

_MOST_TRACED_PARAMETERS = 100


class Trace:
    """A history in the making, in the solver's own coordinates."""

    def __init__(self, start: Floats) -> None:
        self.losses: list[float] = []
        self.steps: list[float] = []
        self.lowered: list[bool] = []
        self.path = [start.copy()] if start.size <= _MOST_TRACED_PARAMETERS else []

    def __len__(self) -> int:
        return len(self.losses)

    def add(self, parameters: Floats, loss: float, step: float, lowered: bool = False) -> None:
        self.losses.append(loss)
        self.steps.append(step)
        self.lowered.append(lowered)
        if self.path:
            self.path.append(parameters.copy())

    def extend(self, later: Trace) -> None:
        self.losses += later.losses
        self.steps += later.steps
        self.lowered += later.lowered
        self.path += later.path[1:]

    def history(self, to_terms: Callable[[Floats], Floats], terms: int) -> History:
        is_traced = self.path and terms <= _MOST_TRACED_PARAMETERS
        coef = to_terms(np.array(self.path)) if is_traced else None
        return History(
            np.array(self.losses), np.array(self.steps), coef, np.array(self.lowered, bool)
        )


@dataclass(eq=False)
class Descent:
    """Where a solver ended."""

    point: Point
    converged: bool
    trace: Trace
    cure: str = ""  # what to try if it has not converged
    warnings: list[Caveat] = field(default_factory=list)
    coordinates: Coordinates | None = None  # of the point and the trace, if not the objective's
    state: dict[str, Any] | None = None

    def on(self, objective: LinearObjective) -> LinearObjective:
        """The objective, in the coordinates of the point."""
        return replace(objective, coordinates=self.coordinates or objective.coordinates)

    def parameters_in(self, objective: LinearObjective) -> Floats:
        if self.coordinates is None:
            return self.point.parameters
        coef = self.on(objective).coefficients(self.point.parameters)
        return objective.layout.parameters(coef)
