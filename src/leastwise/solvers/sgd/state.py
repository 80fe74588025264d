"""What a saved model keeps of SGD, so that it can go on where it stopped."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.errors import DataError
from leastwise.objective import Coordinates
from leastwise.saved import decode
from leastwise.solvers.options import SGD
from leastwise.solvers.problem import Problem
from leastwise.solvers.schedules import Constant, Halving, Harmonic
from leastwise.solvers.sgd.epochs import Walk

_SCHEDULES = {kind.__name__: kind for kind in (Constant, Harmonic, Halving)}
_SETTINGS = ("epochs", "batch", "sampling", "average", "momentum")
_SINCE_VERSION_2 = {"momentum": 0.0, "velocity": 0.0, "paid": 0.0, "travelled": 0.0}
# The arrays of a `Walk`, by their keys in a model file.
_SUMS = {"weights": "parameters"} | {key: key for key in ("recent", "earlier", "velocity", "paid")}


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
        tables = [getattr(self.walk, name).reshape(-1, coordinates.size) for name in _SUMS.values()]
        is_used = np.any(tables, axis=(0, 1))
        is_used[: coordinates.first_slope] = True
        is_used[coordinates.first_slope :] |= (coordinates.centre != 0) | (coordinates.scale != 1)
        columns = np.flatnonzero(is_used[coordinates.first_slope :])
        scale = coordinates.scale[columns]
        if len(columns) > tuning.GRAM_COLUMNS:  # far finer than SGD's noise, in half the space
            scale, *tables = (one.astype(np.float32).astype(np.float64) for one in (scale, *tables))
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
            "travelled": self.walk.travelled,
            **{name: getattr(self.options, name) for name in _SETTINGS},
            "columns": columns,
            "centre": coordinates.centre[columns],
            "scale": scale,
            **{name: table[:, is_used] for name, table in zip(_SUMS, tables, strict=True)},
        }

    @classmethod
    def from_saved(cls, problem: Problem, options: SGD, scales: Floats) -> State:
        """A step that the user gives now replaces the saved one; so do any other settings.

        `scales` are for columns that no earlier row had, if the step is automatic.
        """
        assert problem.resume is not None
        with _as_data_error():
            state = cls._read(_SINCE_VERSION_2 | problem.resume, problem, scales)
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
    def _read(cls, saved: dict[str, Any], problem: Problem, scales: Floats) -> State:
        columns, first = saved_columns(saved, problem.width), int(problem.intercept)
        centre = np.zeros(problem.width)
        scale = scales.copy() if saved["curvature"] else np.ones(problem.width)
        centre[columns], scale[columns] = _array(saved["centre"]), _array(saved["scale"])
        tables = np.zeros((len(_SUMS), problem.loss.outputs, first + problem.width))
        for table, name in zip(tables, _SUMS, strict=True):
            table[:, np.r_[np.arange(first), columns + first]] = _array(saved[name])
        if not (np.isfinite(tables).all() and np.isfinite(centre).all() and (scale > 0).all()):
            raise ValueError
        sums = {name: table.ravel() for name, table in zip(_SUMS.values(), tables, strict=True)}
        step = _SCHEDULES[saved["schedule"]](**saved["step"])
        return cls(
            SGD(step, **{name: saved[name] for name in _SETTINGS}),
            Coordinates(problem.intercept, np.arange(problem.width), centre, scale),
            Walk(**sums, steps=abs(int(saved["steps"])), travelled=float(saved["travelled"])),
            float(saved["mean_weight"]),
            saved["curvature"] and float(saved["curvature"]),
            float(saved["factor"]),
        )


def saved_columns(saved: dict[str, Any] | None, width: int) -> Ints:
    """Those that earlier rows have used."""
    with _as_data_error():
        columns = _array(saved["columns"] if saved else []).astype(np.intp)
        if not 0 <= columns.min(initial=0) <= columns.max(initial=0) <= max(width - 1, 0):
            raise IndexError
    return columns


def _array(value: object) -> Floats:
    if isinstance(value, dict):
        return decode(value, *value["shape"])
    return np.asarray(value, dtype=np.float64)


@contextlib.contextmanager
def _as_data_error() -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError) as fault:
        raise DataError(
            "the saved state of SGD does not match this model.\nFit the model afresh."
        ) from fault
