"""An L1 penalty, and a quadratic minimised under it from Hessian products alone."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from leastwise.arrays import Floats
from leastwise.penalty import PenaltyWeights
from leastwise.solvers.conjugate import conjugate_steps

_MOST_ROUNDS = 5
_MOST_STEPS = 100  # of either kind, in a round
_ENOUGH = 0.1  # the share of the first violations that may remain
_SHARES = 0.4 ** np.arange(12)


class ProductSearch:
    """Lowers gᵀd + dᵀH d / 2 + penalty(θ), where d = θ − start.

    Accelerated shrinkage is quick to find which weights are zero, and conjugate gradients in the
    others are quick where columns are correlated, so the two take turns.
    """

    def __init__(
        self, product: Callable[[Floats], Floats], diagonal: Floats, penalty: PenaltyWeights
    ) -> None:
        self._product, self._diagonal, self._penalty = product, diagonal, penalty
        self._scale = 1 / (diagonal + penalty.ridge)
        self._stiffness = 2.0  # H along the recent steps, as a multiple of its diagonal
        self.rounds = 0  # taken so far

    def rough_minimum(self, start: Floats, gradient: Floats) -> Floats:
        """A point with a small share of the start's violations."""
        weights, goal = start, _ENOUGH**2 * self._size(start, gradient)
        while self.rounds < _MOST_ROUNDS and self._size(weights, gradient) > goal:
            self.rounds += 1
            weights, gradient = self._shrink(weights, gradient, goal)
            if self._size(weights, gradient) > goal:
                weights, gradient = self._solve_with_signs(weights, gradient, goal)
        return weights

    def _size(self, weights: Floats, gradient: Floats) -> float:
        return float(self._scale @ self._penalty.violations(weights, gradient) ** 2)

    def _shrink(self, weights: Floats, gradient: Floats, goal: float) -> tuple[Floats, Floats]:
        """FISTA, whose momentum starts afresh whenever it opposes the step."""
        penalty, ahead, gradient_ahead, run = self._penalty, weights, gradient, 0
        for _ in range(_MOST_STEPS):
            curvature = self._stiffness * self._diagonal
            pull = curvature * ahead - gradient_ahead
            trial = (pull - np.clip(pull, -penalty.l1, penalty.l1)) / (curvature + penalty.ridge)
            step = trial - ahead
            image = self._product(step)
            if step @ image > curvature @ step**2:
                self._stiffness *= 2
                continue
            self._stiffness *= 0.98
            moved, change = trial - weights, gradient_ahead + image - gradient
            weights, gradient = trial, gradient + change
            # Where a user's loss bends downwards, the quadratic has no minimum to run to.
            if self._size(weights, gradient) <= goal or moved @ change < 0:
                break
            run = run + 1 if (curvature * step) @ moved > 0 else 0
            momentum = run / (run + 3)
            ahead, gradient_ahead = weights + momentum * moved, gradient + momentum * change
        return weights, gradient

    def _solve_with_signs(
        self, weights: Floats, gradient: Floats, goal: float
    ) -> tuple[Floats, Floats]:
        """Newton's step in the weights that are not zero, stopping at zero any that would cross."""
        penalty, is_smooth = self._penalty, self._penalty.l1 == 0
        slope = penalty.violations(weights, gradient)
        step = self._newton_step(slope, self._scale * ((weights != 0) | is_smooth), goal)
        for share in _SHARES:
            trial = weights + share * step
            trial[(trial * weights < 0) & ~is_smooth] = 0.0
            image = self._product(trial - weights)
            if (trial - weights) @ (gradient + image / 2) + penalty.change(weights, trial) < 0:
                return trial, gradient + image
        return weights, gradient

    def _newton_step(self, slope: Floats, scale: Floats, goal: float) -> Floats:
        """Solve (H + ridge) d = −slope roughly, over the weights whose preconditioner is not 0."""
        step, ridge = np.zeros_like(slope), self._penalty.ridge
        steps = conjugate_steps(lambda v: self._product(v) + ridge * v, scale.__mul__, -slope, step)
        for length, fall in itertools.islice(steps, _MOST_STEPS):
            if 2 * fall / length <= goal / 2:  # the size of the residual that it began with
                break
        return step
