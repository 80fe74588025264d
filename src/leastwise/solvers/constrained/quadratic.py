"""The minimum of a quadratic under linear constraints, by the dual active-set method.

It follows Goldfarb and Idnani (1983): start from the free minimum, and bring in one broken
constraint at a time, letting go of those whose multipliers fall to 0. The constraints that are held
are eliminated by pivots, not by rotations. So what counts as 0 is judged entry by entry, whatever
the units, and a coefficient at a bound is exactly there.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints, Mask

_CANCELLED = 1e-11  # a sum this small beside its terms is 0
_FREE = -1
_GUESSES, _MANY = 12, 10


class InfeasibleError(ValueError):
    """No point satisfies these `rows` together: the inequalities, then the equalities, from 0."""

    def __init__(self, rows: Iterable[int]) -> None:
        self.rows = sorted(int(row) for row in rows)
        super().__init__(self.rows)


@dataclass(frozen=True, eq=False)
class QuadraticMinimum:
    solution: Floats
    binding: Mask  # for each inequality, whether it holds as an equality
    active: Ints  # independent rows that fix the solution: the `start` of a like problem


def minimise_quadratic(
    hessian: Floats,
    linear: Floats,
    inequalities: tuple[Floats, Floats] | None = None,
    equalities: tuple[Floats, Floats] | None = None,
    *,
    l1: Floats | None = None,
    start: Ints | None = None,
) -> QuadraticMinimum:
    """Minimise ½ bᵀH b − gᵀb + Σ l1ⱼ |bⱼ|, where A b ≥ c and E b = d.

    `linear` is g, `inequalities` is (A, c) and `equalities` is (E, d). Rows may repeat or imply
    each other. H must be positive definite where the equalities hold, or `LinAlgError` is raised.
    """
    size = len(linear)
    nothing = np.zeros((0, size)), np.zeros(0)
    search = _Search(
        hessian,
        linear,
        inequalities or nothing,
        equalities or nothing,
        np.zeros(size) if l1 is None else l1,
    )
    return search.run([] if start is None else start.tolist())


def null_space(rows: Floats, scales: Floats | None = None) -> Floats:
    """Z, whose columns span the b with `rows` b = 0. The rows may be dependent.

    Z has a row of the identity for each coefficient left free, and a row of exact zeros for each
    that is fixed. Given `scales` = √diag H, it keeps ZᵀH Z about as well conditioned as H. The
    covariance with those rows as equalities is Z (ZᵀH Z)⁻¹ Zᵀ.
    """
    count, size = rows.shape
    scales = np.ones(size) if scales is None else np.where(scales > 0, scales, 1.0)
    # Column operations on the rows, and on the identity below them, with complete pivoting.
    table, is_free = np.vstack([rows, np.eye(size)]), np.ones(size, dtype=np.bool_)
    is_free[np.nonzero(rows[np.count_nonzero(rows, axis=1) == 1])[1]] = False  # bounds need none
    table[:, ~is_free] = 0.0
    sizes = np.abs(table)
    lengths = np.maximum(sizes[:count] @ (1 / scales), np.finfo(float).tiny)
    while len(left := np.flatnonzero(table[:count].any(axis=1))):
        shares = np.abs(table[left]) / scales / lengths[left, None]
        place, pivot = np.unravel_index(np.argmax(shares), shares.shape)
        row, moved = left[place], np.flatnonzero(table[:, pivot])
        ratios, column = table[row] / table[row, pivot], table[moved, pivot]
        carried = np.maximum(
            np.outer(sizes[moved, pivot], np.abs(ratios)),
            np.outer(np.abs(column), np.where(ratios, sizes[row], 0.0) / abs(table[row, pivot])),
        )
        sizes[moved] = np.maximum(sizes[moved], carried)
        table[moved] = _without_rounding(table[moved] - np.outer(column, ratios), sizes[moved])
        is_free[pivot] = False
    return table[count:, is_free]


def independent_rows(rows: Floats) -> Mask:
    """Which rows are no combination of those before them."""
    basis = _Basis(np.eye(rows.shape[1]))
    return np.array([basis.hold(index, row) for index, row in enumerate(rows)], dtype=np.bool_)


def _without_rounding(sums: Floats, sizes: Floats) -> Floats:
    return np.where(np.abs(sums) > _CANCELLED * sizes, sums, 0.0)


class _Basis:
    """Coordinates u, with b = T u, in which each constraint that is held fixes one coordinate."""

    def __init__(self, hessian: Floats) -> None:
        self.directions = np.eye(len(hessian))  # T
        self.hessian = np.array(hessian, dtype=float)  # TᵀH T
        self.rows = np.full(len(hessian), _FREE)  # the row that each coordinate is the value of
        self._factor: tuple[Floats, bool] | None = None

    @property
    def free(self) -> Ints:
        return np.flatnonzero(self.rows == _FREE)

    @property
    def held(self) -> Ints:
        return np.flatnonzero(self.rows != _FREE)

    def express(self, row: Floats) -> Floats:
        """t, with aᵀb = tᵀu."""
        used = np.flatnonzero(row)
        directions = self.directions[used]
        return _without_rounding(row[used] @ directions, np.abs(row[used]) @ np.abs(directions))

    def hold(self, index: int, row: Floats) -> bool:
        """Make a row a coordinate, unless those already held determine it."""
        entries, free = self.express(row), self.free
        candidates = free[entries[free] != 0]
        if not len(candidates):
            return False
        curvatures = np.maximum(self.hessian[candidates, candidates], np.finfo(float).tiny)
        pivot = candidates[np.argmax(np.abs(entries[candidates]) / np.sqrt(curvatures))]
        others = np.flatnonzero(entries)
        others = others[others != pivot]
        ratios = entries[others] / entries[pivot]

        moved = np.flatnonzero(self.directions[:, pivot])
        block = np.ix_(moved, others)
        before = self.directions[block]
        after = before - np.outer(self.directions[moved, pivot], ratios)
        self.directions[block] = _without_rounding(after, np.abs(before))
        self.directions[:, pivot] /= entries[pivot]
        for side in self.hessian, self.hessian.T:
            side[others] -= np.outer(ratios, side[pivot])
            side[pivot] /= entries[pivot]
        self.rows[pivot], self._factor = index, None
        return True

    def release(self, coordinate: int) -> None:
        self.rows[coordinate], self._factor = _FREE, None

    def minimum(self, linear: Floats, fixed: Floats) -> tuple[Floats, Floats]:
        """u, where the held coordinates are `fixed`, and the multipliers of those."""
        from scipy.linalg import cho_factor, cho_solve

        free, held = self.free, self.held
        point = np.zeros(len(linear))
        point[held] = fixed
        if len(free):
            if self._factor is None:
                self._factor = cho_factor(self.hessian[free][:, free], check_finite=False)
            right = (linear - self.hessian @ point)[free]
            point[free] = cho_solve(self._factor, right, check_finite=False)
        return point, (self.hessian @ point - linear)[held]


class _Search:
    """The rows are the inequalities, the equalities, and ±bⱼ ≥ 0 for each L1 weight.

    On the side of 0 that such a row allows, l1ⱼ |bⱼ| is linear. The row holds bⱼ at 0 until its
    multiplier reaches 2 l1ⱼ, and then changes sign.
    """

    def __init__(
        self,
        hessian: Floats,
        linear: Floats,
        inequalities: tuple[Floats, Floats],
        equalities: tuple[Floats, Floats],
        l1: Floats,
    ) -> None:
        self.hessian, self.linear = hessian, linear
        kinked = np.flatnonzero(l1)
        signs = np.zeros((len(kinked), len(linear)))
        signs[np.arange(len(kinked)), kinked] = np.where(linear[kinked] < 0, -1.0, 1.0)
        self.rows = np.vstack([inequalities[0], equalities[0], signs])
        self.bounds = np.concatenate([inequalities[1], equalities[1], np.zeros(len(kinked))])
        self.n_inequalities = len(inequalities[1])
        self.n_constraints = self.n_inequalities + len(equalities[1])
        self.l1 = l1[kinked]
        self.caps = np.concatenate([np.full(self.n_constraints, np.inf), 2 * self.l1])
        self.floors = np.zeros(len(self.bounds))
        self.floors[self.n_inequalities : self.n_constraints] = -np.inf
        self.sizes = np.abs(self.rows)
        curvatures = np.diag(hessian)
        lengths = self.sizes @ np.where(curvatures > 0, curvatures, 1.0) ** -0.5
        self.lengths = np.where(lengths > 0, lengths, 1.0)
        self.basis = _Basis(hessian)

    def run(self, start: list[int]) -> QuadraticMinimum:
        self._restart(start)
        self._guess_bounds()
        since_restart = 0
        for _ in range(100 + 20 * (len(self.linear) + len(self.bounds))):
            solution, slack = self._solution()
            active = self.basis.rows[self.basis.held]
            broken = np.flatnonzero((slack < 0) & (self.floors == 0))
            if not len(broken) and not since_restart:
                return QuadraticMinimum(solution, slack[: self.n_inequalities] == 0, active)
            # Rounding builds up over many pivots, so the answer comes from a new basis.
            if not len(broken) or since_restart > max(len(solution), 50):
                self._restart(active.tolist(), is_minimum=not len(broken))
                since_restart = 0
            else:
                self._bring_in(int(broken[np.argmin(slack[broken] / self.lengths[broken])]))
                since_restart += 1
        raise np.linalg.LinAlgError("the constraints that bind did not settle")

    def _guess_bounds(self) -> None:
        """While many bounds are broken, hold them all at once. That is only a better start."""
        is_bound = (np.count_nonzero(self.rows, axis=1) == 1) & (self.floors == 0)
        for _ in range(_GUESSES):
            broken = np.flatnonzero(is_bound & (self._solution()[1] < 0))
            if len(broken) <= _MANY:
                break
            self._restart([*self.basis.rows[self.basis.held].tolist(), *broken.tolist()])

    def _restart(self, rows: list[int], is_minimum: bool = False) -> None:
        """Hold the equalities, and as many of these rows as have multipliers in range."""
        basis = self.basis = _Basis(self.hessian)
        for row in range(self.n_inequalities, self.n_constraints):
            if not basis.hold(row, self.rows[row]):
                entries = basis.express(self.rows[row])
                if self._determined_slack(row, entries):
                    raise InfeasibleError([row, *basis.rows[entries != 0]])
        # Bounds go first, since they fill in nothing.
        for row in sorted(rows, key=lambda row: np.count_nonzero(self.rows[row])):
            basis.hold(row, self.rows[row])
        while not is_minimum:
            held = basis.held
            multipliers, active = self._minimum()[1], basis.rows[held]
            wrong = (multipliers < self.floors[active]) | (multipliers > self.caps[active])
            if not wrong.any():
                break
            self.rows[active[multipliers > self.caps[active]]] *= -1
            for coordinate in held[wrong]:
                basis.release(coordinate)

    def _minimum(self) -> tuple[Floats, Floats]:
        basis = self.basis
        linear = self.linear - self.l1 @ self.rows[self.n_constraints :]
        return basis.minimum(linear @ basis.directions, self.bounds[basis.rows[basis.held]])

    def _solution(self) -> tuple[Floats, Floats]:
        """b, and each row's aᵀb − c."""
        point, directions = self._minimum()[0], self.basis.directions
        sizes = np.abs(directions) @ np.abs(point)
        solution = directions @ point
        solution[np.abs(solution) <= 4 * np.finfo(float).eps * sizes] = 0.0
        slack = self.rows @ solution - self.bounds
        slack[self.basis.rows[self.basis.held]] = 0.0
        return solution, _without_rounding(slack, self.sizes @ sizes + np.abs(self.bounds))

    def _determined_slack(self, row: int, entries: Floats) -> float:
        """aᵀb − c, for a row that those held determine."""
        held = self.basis.held
        terms = np.append(entries[held] * self.bounds[self.basis.rows[held]], -self.bounds[row])
        return float(_without_rounding(terms.sum(), np.abs(terms).sum()))

    def _bring_in(self, row: int) -> None:
        """Raise a broken row's multiplier μ from 0. The point and the others are linear in μ."""
        basis = self.basis
        while True:
            held, entries = basis.held, basis.express(self.rows[row])
            active = basis.rows[held]
            point, multipliers = self._minimum()
            direction, rates = basis.minimum(entries, np.zeros(len(held)))
            gain = entries @ direction
            satisfied = (self.bounds[row] - entries @ point) / gain if gain > 0 else np.inf

            limits = np.where(rates < 0, self.floors[active], self.caps[active])
            reached = np.full(len(held), np.inf)
            np.divide(limits - multipliers, rates, out=reached, where=rates != 0)
            soonest = reached.min(initial=np.inf)
            if min(satisfied, soonest, self.caps[row]) == np.inf:
                raise InfeasibleError([row, *active[entries[held] != 0]])
            if satisfied <= min(soonest, self.caps[row]):
                basis.hold(row, self.rows[row])
                return
            if self.caps[row] <= soonest:
                self.rows[row] *= -1
                return
            leaving = np.argmin(reached)
            if rates[leaving] > 0:
                self.rows[active[leaving]] *= -1
            basis.release(held[leaving])
