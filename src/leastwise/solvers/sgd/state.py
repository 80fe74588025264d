"""What a saved model keeps of SGD, so that it can go on where it stopped."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from leastwise.errors import DataError
from leastwise.objective import Coordinates
from leastwise.solvers.options import SGD
from leastwise.solvers.problem import Problem
from leastwise.solvers.schedules import Constant, Halving, Harmonic
from leastwise.solvers.sgd.epochs import Walk

_SCHEDULES = {kind.__name__: kind for kind in (Constant, Harmonic, Halving)}
_SETTINGS = ("epochs", "batch", "sampling", "average")
_SUMS = ("weights", "recent", "earlier")


@dataclass(frozen=True, eq=False)
class State:
    options: SGD  # with the step and the epochs settled
    coordinates: Coordinates
    walk: Walk
    mean_weight: float
    curvature: float | None  # of the loss, if the step was chosen for the user
    factor: float = 1.0  # on every step, after divergence

    def to_dict(self) -> dict[str, Any]:
        """Unused columns are left out. A user's function is kept as its next value."""
        coordinates, step = self.coordinates, self.options.step
        tables = [getattr(self.walk, name).reshape(-1, coordinates.size) for name in _SUMS]
        is_used = np.any(tables, axis=(0, 1))
        is_used[: coordinates.intercept] = True
        is_used[coordinates.intercept :] |= (coordinates.centre != 0) | (coordinates.scale != 1)
        columns = np.flatnonzero(is_used[coordinates.intercept :])
        assert not isinstance(step, str)
        if type(step) not in _SCHEDULES.values():
            step = Constant(max(step(self.walk.steps), 1e-300) if callable(step) else step)
        assert isinstance(step, Constant | Harmonic | Halving)
        return {
            "schedule": type(step).__name__,
            "step": {name: float(value) for name, value in asdict(step).items()},
            "factor": self.factor,
            "curvature": self.curvature,
            "mean_weight": self.mean_weight,
            "steps": self.walk.steps,
            **{name: getattr(self.options, name) for name in _SETTINGS},
            "columns": columns.tolist(),
            "centre": coordinates.centre[columns].tolist(),
            "scale": coordinates.scale[columns].tolist(),
            **{name: table[:, is_used].tolist() for name, table in zip(_SUMS, tables, strict=True)},
        }

    @classmethod
    def resumed(cls, problem: Problem, options: SGD) -> State:
        """A step that the user gives now replaces the saved one; so do any other settings."""
        assert problem.resume is not None
        try:
            state = cls._read(problem.resume, problem)
        except (KeyError, IndexError, TypeError, ValueError) as fault:
            raise DataError(
                "the saved state of SGD does not match this model.\nFit the model afresh."
            ) from fault
        changed = {
            name: value
            for name in (*_SETTINGS, "max_rows")
            if (value := getattr(options, name)) != getattr(SGD, name)
        }
        state = replace(state, options=replace(state.options, **changed))
        if isinstance(options.step, str) or options.step == state.options.step:
            return state
        return replace(state, options=replace(state.options, step=options.step))

    @classmethod
    def _read(cls, saved: dict[str, Any], problem: Problem) -> State:
        columns, first = np.array(saved["columns"], dtype=np.intp), int(problem.intercept)
        centre, scale = np.zeros(problem.width), np.ones(problem.width)
        centre[columns], scale[columns] = saved["centre"], saved["scale"]
        tables = np.zeros((len(_SUMS), problem.loss.outputs, first + problem.width))
        tables[:, :, np.r_[np.arange(first), columns + first]] = [saved[name] for name in _SUMS]
        if not (np.isfinite(tables).all() and np.isfinite(centre).all() and (scale > 0).all()):
            raise ValueError
        weights, recent, earlier = (table.ravel() for table in tables)
        step = _SCHEDULES[saved["schedule"]](**saved["step"])
        return cls(
            SGD(step, **{name: saved[name] for name in _SETTINGS}),
            Coordinates(problem.intercept, np.arange(problem.width), centre, scale),
            Walk(weights, recent, earlier, abs(int(saved["steps"]))),
            float(saved["mean_weight"]),
            saved["curvature"] and float(saved["curvature"]),
            float(saved["factor"]),
        )
