"""What Newton's method asks of a function to minimise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from leastwise.arrays import Floats
from leastwise.matrix import Batch
from leastwise.running.stream import Stream

# For each row, the unweighted loss's slope (rows × outputs) and, if one output, its curvature.
RowDerivatives: TypeAlias = Callable[[Batch], tuple[Floats, Floats | float]]
EXTENSIONS = (4.0, 16.0, 48.0)  # the multiples of a step that are tried in an exponential tail


@dataclass(frozen=True, eq=False)
class Point:
    """Parameters, and a function's value and derivatives there."""

    parameters: Floats
    value: float
    gradient: Floats
    hessian: Floats | None = None


@dataclass(frozen=True, eq=False)
class Step:
    """Newton's step from a point: −H⁻¹ g."""

    direction: Floats
    size: float  # free of units, to compare with a tolerance
    is_exact: bool  # whether H is the point's own, and was solved in full
    is_definite: bool = True
    rounding: float = 0.0  # what the parameters' last digits are worth in the value
    can_extend: bool = True  # whether the search may try the `EXTENSIONS`
    l1_change: float = 0.0  # what the whole step adds to an L1 penalty, which points leave out


class RowScores(NamedTuple):
    """Each row's share of the gradient, which is its slope times its columns."""

    derivatives: RowDerivatives
    rows: Stream[Batch] | None = None  # with other columns, where the data's own do not serve


class Objective(Protocol):
    """A smooth function of some parameters."""

    def at(self, parameters: Floats, hessian: bool = False) -> Point:
        """The value and the gradient. A Hessian that is too large to form is never given."""

    def newton_step(self, point: Point, hessian: Floats | None) -> Step | None:
        """By the point's `hessian` or a stand-in. None if it is proved that there is no minimum."""
