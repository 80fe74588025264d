"""Newton's steps under constraints: each goes to the minimum of the local quadratic within them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, DataError, UsageError, listed, option
from leastwise.matrix.inverses import inverse_root
from leastwise.objective.objective import EXTENSIONS, Point, Step
from leastwise.penalty import Constraints
from leastwise.solvers.constrained.binding import Binding
from leastwise.solvers.constrained.quadratic import InfeasibleError, minimise_quadratic, null_space

_DAMPING = 1e-9  # of each curvature: added to it where columns repeat
_TIGHT = 1e-10  # a slack this small beside its terms is 0
_NEAR = 1e-5  # a step of this size ends at the minimum


class Smooth(Protocol):
    def at(self, parameters: Floats, hessian: bool = False) -> Point: ...

    def relative_size(self, step: Floats, parameters: Floats) -> float: ...


@dataclass(frozen=True, eq=False)
class End:
    """Where the steps ended, with the constraints that bind there taken as equalities."""

    point: Point
    is_minimum: bool
    binds: Mask
    free: Floats  # its columns span the moves that are left, with any L1 zeros held too


@dataclass(frozen=True, eq=False)
class Constrained:
    """An `Objective`: a smooth function plus Σ l1ⱼ |θⱼ|, within constraints on its parameters θ.

    Between two points that satisfy the constraints all do, so any part of a step may be taken.
    Its points hold the smooth part alone, and each step says what it adds to the other.
    """

    smooth: Smooth
    constraints: Constraints
    l1: Floats
    longest_step: float = np.inf

    def at(self, parameters: Floats, hessian: bool = False) -> Point:
        return self.smooth.at(parameters, hessian)

    def start(self, parameters: Floats, hessian: bool) -> Point:
        """At the nearest point that satisfies the constraints."""
        identity = np.eye(len(parameters))
        point = self.at(self._minimum(identity, parameters, parameters, 0 * self.l1)[0], hessian)
        if not (np.isfinite(point.value) and np.isfinite(point.gradient).all()):
            raise DataError(
                "the loss is not finite at the nearest coefficients that satisfy the constraints."
                "\nCheck their units, which are the data's own, and that cut-points can rise."
            )
        return point

    def newton_step(self, point: Point, hessian: Floats | None) -> Step:
        assert hessian is not None
        parameters = point.parameters
        direction = self._target(point, hessian)[0] - parameters
        size = self.smooth.relative_size(direction, parameters)
        direction /= max(size / self.longest_step, 1.0)
        return Step(
            direction,
            size,
            point.hessian is not None,
            rounding=float(np.abs(hessian.diagonal()) @ np.spacing(parameters) ** 2),
            can_extend=self._is_open(parameters + EXTENSIONS[-1] * direction),
            l1_change=float(self.l1 @ (np.abs(parameters + direction) - np.abs(parameters))),
        )

    def end(self, point: Point) -> End:
        """A last step finds what binds, and one along those constraints removes its rounding."""
        if point.hessian is None:
            point = self.at(point.parameters, hessian=True)
        assert point.hessian is not None
        target, binds = self._target(point, point.hessian)
        is_minimum = self.smooth.relative_size(target - point.parameters, target) <= _NEAR
        if not is_minimum:
            binds = self.tight(point.parameters)
            return End(point, False, binds, self._free(binds, point.parameters, point.hessian))
        point = self.at(target, hessian=True)
        assert point.hessian is not None
        free = self._free(binds, target, point.hessian)
        root, is_definite = inverse_root(free.T @ point.hessian @ free)
        if not is_definite:
            root = inverse_root(free.T @ self._definite(point.hessian, target) @ free)[0]
        root = free @ root
        step = -(root @ ((point.gradient + self.l1 * np.sign(target)) @ root))
        if self.smooth.relative_size(step, target) <= _NEAR:
            value = point.value + float(point.gradient @ step)
            point = Point(target + step, value, point.gradient, point.hessian)
        return End(point, True, binds, free)

    def tight(self, parameters: Floats) -> Mask:
        slack, sizes = self.constraints.slack(parameters)
        return (slack <= _TIGHT * sizes) | self.constraints.is_equality

    def _is_open(self, far: Floats) -> bool:
        """Whether a search may go as far as this point, and judge it by the smooth part alone."""
        if self.l1.any() or np.isfinite(self.longest_step):
            return False
        slack, sizes = self.constraints.slack(far)
        slack = np.where(self.constraints.is_equality, -np.abs(slack), slack)
        return bool((slack >= -_TIGHT * sizes).all())

    def _free(self, binds: Mask, parameters: Floats, hessian: Floats) -> Floats:
        zeros = np.eye(len(parameters))[(self.l1 > 0) & (parameters == 0)]
        rows = np.vstack([self.constraints.rows[binds], zeros])
        return null_space(rows, np.sqrt(np.abs(hessian.diagonal())))

    def _target(self, point: Point, hessian: Floats) -> tuple[Floats, Mask]:
        hessian = self._definite(hessian, point.parameters)
        linear = hessian @ point.parameters - point.gradient
        return self._minimum(hessian, linear, point.parameters, self.l1)

    def _definite(self, hessian: Floats, parameters: Floats) -> Floats:
        """H if it will do, or H with a little damping.

        Where the loss curves downwards, H is kept along the constraints that now bind, with the
        signs of its curvatures dropped. So the last steps are still Newton's own.
        """
        sizes = np.abs(hessian.diagonal())
        sizes[sizes == 0] = sizes.max(initial=0.0) or 1.0
        damping = np.diag(_DAMPING * sizes)
        if _is_definite(hessian - damping):
            return hessian
        if _is_definite(hessian + damping / 2):
            return hessian + damping
        free = np.linalg.qr(self._free(self.tight(parameters), parameters, hessian)).Q
        values, vectors = np.linalg.eigh(free.T @ hessian @ free)
        along, across = free @ vectors, np.eye(len(free)) - free @ free.T
        return np.asarray((along * np.abs(values)) @ along.T + sizes.mean() * across + damping)

    def _minimum(
        self, hessian: Floats, linear: Floats, near: Floats, l1: Floats
    ) -> tuple[Floats, Mask]:
        """The search starts from what binds at the point `near`."""
        is_equality = self.constraints.is_equality
        held = [self.tight(near)[~is_equality], ~is_equality[is_equality], near[l1 > 0] == 0]
        start = np.flatnonzero(np.concatenate(held))
        return minimum_within(self.constraints, hessian, linear, l1, start)


def minimum_within(
    constraints: Constraints,
    hessian: Floats,
    linear: Floats,
    l1: Floats | None = None,
    start: Ints | None = None,
) -> tuple[Floats, Mask]:
    """The solution of `minimise_quadratic`, and for each constraint whether it binds."""
    try:
        found = minimise_quadratic(
            hessian, linear, constraints.inequalities, constraints.equalities, l1=l1, start=start
        )
    except InfeasibleError as conflict:
        raise _contradiction(constraints, conflict) from None
    binds = constraints.is_equality.copy()
    binds[~binds] = found.binding
    return found.solution, binds


def _is_definite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _contradiction(constraints: Constraints, conflict: InfeasibleError) -> UsageError:
    places = np.sort(np.argsort(constraints.is_equality, kind="stable")[conflict.rows])
    names = [constraints.names[j] for j in places]
    return UsageError(
        f"no coefficients satisfy {listed(names, most=12)}{' together' if names[1:] else ''}.\n"
        "Loosen one of those constraints, or leave it out."
    )


def without_dropped(
    constraints: Constraints, is_dropped: Mask, null_direction: Floats | None
) -> Constraints | None:
    """The constraints on what is left when the columns that repeat others are dropped; or None if
    that would change the fit, as when c = a − b is dropped where a ≥ 0 and b ≥ 0.

    It cannot, if the only constraints on the columns concerned are on dropped ones, and allow 0.
    """
    is_involved = is_dropped if null_direction is None else is_dropped | (null_direction != 0)
    is_named, bounds = constraints.rows != 0, constraints.bounds
    is_idle = np.where(constraints.is_equality, bounds == 0, bounds <= 0)
    is_idle &= ~is_named[:, ~is_dropped.ravel()].any(axis=1)
    if is_named[~is_idle][:, is_involved.ravel()].any():
        return None
    return constraints[~is_idle]


def on_bounds(coef: Floats, constraints: Constraints, binds: Mask) -> Floats:
    """With each coefficient that is at a bound, or past it by rounding, exactly there."""
    flat = coef.flatten()
    for index in np.flatnonzero(np.count_nonzero(constraints.rows, axis=1) == 1):
        row, bound = constraints.rows[index], constraints.bounds[index]
        [place] = np.flatnonzero(row)
        if binds[index] or row[place] * flat[place] < bound:
            flat[place] = bound / row[place] + 0.0
    return flat.reshape(coef.shape)


def binding_of(constraints: Constraints, binds: Mask) -> Binding | None:
    held = constraints[binds]
    return Binding(held.names, held.rows, held.bounds) if len(held) else None


NOT_UNIQUE = Caveat(
    "not_unique",
    "some columns repeat others, and the constraints that bind do not tell them apart. So other "
    "coefficients may fit as well as these, and there are no standard errors.",
    f"Leave out such terms, or add a ridge penalty with {option('alpha', 0.001)}.",
)
