"""What a solver is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.objective import Coordinates, Point
from leastwise.running.stream import Stream

_MOST_TRACED_WEIGHTS = 100


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the weighted mean loss + alpha (l1_ratio ‖b‖₁ + (1 − l1_ratio) ‖b‖² / 2)."""

    batches: Stream[Batch]  # cheap to go through again, unless `one_pass`
    loss: Loss
    names: Sequence[str]  # of the columns, without the intercept
    intercept: bool
    alpha: float = 0.0
    l1_ratio: float = 0.0
    standardize: bool = True
    seed: int = 0
    one_pass: bool = False  # the batches can be gone through once only, and may never end
    resume: dict[str, Any] | None = None  # the `state` of an earlier SGD solution

    @property
    def width(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False)
class History:
    """The course of an iterative fit. For SGD, an iteration is an epoch."""

    loss: Floats  # the objective after each iteration
    step: Floats  # the step size of each iteration
    coef: Floats | None  # the start, then each iterate; None where terms are many


@dataclass(frozen=True, eq=False)
class Solution:
    coef: Floats  # outputs × (1 + width), in the data's units; NaN where a column was dropped
    solver: str
    converged: bool
    iterations: int
    history: History
    warnings: list[str]
    rows: int
    weight: float
    # Σ w loss without the penalty, at `coef` and for the best constant (for zero, without an
    # intercept). None after a single pass; the second also for a user's loss on numbers.
    loss_sum: float | None
    null_loss_sum: float | None
    digits: float | None = None
    spreads: Floats | None = None  # of [1, x, y], where all rows were measured
    # F with F Fᵀ = (Σ w ∇² loss)⁻¹, its rows in the order of coef.ravel().
    whitener: Floats | None = None
    # In the shape of `coef`: the terms with no finite estimate. A separated fit has not
    # converged, yet its whitener holds for the other terms.
    separated: Mask | None = None
    state: dict[str, Any] | None = None  # for `Problem.resume`


class Trace:
    """A history in the making, in the solver's own coordinates."""

    def __init__(self, start: Floats) -> None:
        self.losses: list[float] = []
        self.steps: list[float] = []
        self.path = [start.copy()] if start.size <= _MOST_TRACED_WEIGHTS else []

    def __len__(self) -> int:
        return len(self.losses)

    def add(self, weights: Floats, loss: float, step: float) -> None:
        self.losses.append(loss)
        self.steps.append(step)
        if self.path:
            self.path.append(weights.copy())

    def history(self, to_terms: Callable[[Floats], Floats], terms: int) -> History:
        is_traced = self.path and terms <= _MOST_TRACED_WEIGHTS
        coef = to_terms(np.array(self.path)) if is_traced else None
        return History(np.array(self.losses), np.array(self.steps), coef)


@dataclass(eq=False)
class Descent:
    """Where a solver ended."""

    point: Point
    converged: bool
    trace: Trace
    cure: str = ""  # what to try if it has not converged
    warnings: list[str] = field(default_factory=list)
    coordinates: Coordinates | None = None  # of the point and the trace, if not the objective's
    state: dict[str, Any] | None = None
    visited: tuple[int, float] | None = None  # the rows and weight of a single pass
