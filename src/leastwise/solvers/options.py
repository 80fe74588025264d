"""The settings of gradient descent and of SGD."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.errors import UsageError, counted, nearest, quoted
from leastwise.solvers.schedules import check_count, check_positive

Step = float | str | Callable[[int], float]
SAMPLINGS = ("shuffle", "order", "random")


@dataclass(frozen=True)
class GD:
    """Gradient descent, w ← w − aₖ ∇f(w), to pass as `solver`.

    step: "auto", a number, a schedule, or any function of k = 0, 1, 2, ...
    tol: it stops when a step moves the coefficients by less than this.
    max_iter: it stops after this many steps at the latest.
    start: the first coefficients, in the data's units and the order of the terms.
    restarts: further runs from random starts; the lowest is kept.
    momentum: the share μ of the last move that is added to each: w ← w − aₖ ∇f(w) + μ (w − w₋₁).
    backoff: lower a given step if the loss diverges. Turn it off to watch that happen.
    """

    step: Step = "auto"
    tol: float = 1e-8
    max_iter: int = 50_000
    start: Sequence[float] | Floats | None = None
    restarts: int = 0
    momentum: float = 0.0
    backoff: bool = True
    name: ClassVar[str] = "gd"

    def __post_init__(self) -> None:
        _check_step(self.step, ["auto"])
        if self.tol != 0:
            check_positive("tol", self.tol)
        if not self.backoff and self.step == "auto":
            raise UsageError("backoff is for a step of your own.\nGive one, such as step=0.1.")
        _check_and_convert(self, max_iter=1, restarts=0)


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent, to pass as `solver`.

    step: "auto", "cv", a number, a schedule, or any function of k = 0, 1, 2, ...
    epochs: passes over the rows. By default, more where the rows are few.
    batch: the rows whose mean gradient makes one step.
    sampling: "shuffle" for a new order in each epoch, "order", or "random" with replacement.
    average: return the mean of the later iterates, not the last one.
    start: the first coefficients, in the data's units and the order of the terms.
    max_rows: it stops after visiting this many rows, which ends an endless stream.
    momentum: as for `GD`.
    """

    step: Step = "auto"
    epochs: int | None = None
    batch: int = 1
    sampling: str = "shuffle"
    average: bool = True
    start: Sequence[float] | Floats | None = None
    max_rows: int | None = None
    momentum: float = 0.0
    name: ClassVar[str] = "sgd"

    def __post_init__(self) -> None:
        _check_step(self.step, ["auto", "cv"])
        if self.sampling not in SAMPLINGS:
            raise UsageError(
                f"there is no sampling {quoted(self.sampling)}.\n"
                + nearest(str(self.sampling), SAMPLINGS)
            )
        optional = {name: 1 for name in ("epochs", "max_rows") if getattr(self, name) is not None}
        _check_and_convert(self, batch=1, **optional)


Solver = str | GD | SGD


def as_parameters(start: ArrayLike) -> Floats:
    try:
        parameters = np.array(start, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        parameters = np.array([np.nan])
    if not np.isfinite(parameters).all():
        raise UsageError(
            f"start must hold finite numbers, not {quoted(start)}.\nGive one for each coefficient."
        )
    return parameters


def start_coefficients(start: ArrayLike, outputs: int, width: int, intercept: bool) -> Floats:
    """A user's `start` as outputs × (1 + width)."""
    parameters, terms = as_parameters(start), outputs * (1 + width if intercept else width)
    if len(parameters) != terms:
        raise UsageError(
            f"start has {counted(len(parameters), 'value')}, but the model has "
            f"{counted(terms, 'term')}.\n"
            f"Give one for each term{', the intercept first' if intercept else ''}."
        )
    table = parameters.reshape(outputs, -1)
    return table if intercept else np.insert(table, 0, 0.0, axis=1)


def _check_step(step: Step, words: list[str]) -> None:
    if isinstance(step, str):
        if step not in words:
            raise UsageError(
                f"{quoted(step)} is not a step for this solver.\n"
                f"Pass a positive number, a schedule, or {' or '.join(map(quoted, words))}."
            )
    elif not callable(step):
        check_positive("step", step)


def _check_and_convert(options: GD | SGD, **least: int) -> None:
    """Check the counts, make them ints (`1e6` is a float), and take a copy of `start`."""
    if not (isinstance(options.momentum, Real) and 0 <= options.momentum < 1):
        raise UsageError(
            f"momentum must be from 0 to under 1, such as 0.9, not {options.momentum!r}."
        )
    object.__setattr__(options, "momentum", float(options.momentum))
    for name, lowest in least.items():
        check_count(name, getattr(options, name), lowest)
        object.__setattr__(options, name, int(getattr(options, name)))
    if options.start is not None:
        object.__setattr__(options, "start", tuple(as_parameters(options.start).tolist()))
