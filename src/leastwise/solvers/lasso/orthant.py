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

    Accelerated shrinkage is quick to find which parameters are zero, and conjugate gradients in the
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
        parameters, goal = start, _ENOUGH**2 * self._size(start, gradient)
        while self.rounds < _MOST_ROUNDS and self._size(parameters, gradient) > goal:
            self.rounds += 1
            parameters, gradient = self._shrink(parameters, gradient, goal)
            if self._size(parameters, gradient) > goal:
                parameters, gradient = self._solve_with_signs(parameters, gradient, goal)
        return parameters

    def _size(self, parameters: Floats, gradient: Floats) -> float:
        return float(self._scale @ self._penalty.violations(parameters, gradient) ** 2)

    def _shrink(self, parameters: Floats, gradient: Floats, goal: float) -> tuple[Floats, Floats]:
        """FISTA, whose momentum starts afresh whenever it opposes the step."""
        penalty, ahead, gradient_ahead, run = self._penalty, parameters, gradient, 0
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
            moved, change = trial - parameters, gradient_ahead + image - gradient
            parameters, gradient = trial, gradient + change
            # Where a user's loss bends downwards, the quadratic has no minimum to run to.
            if self._size(parameters, gradient) <= goal or moved @ change < 0:
                break
            run = run + 1 if (curvature * step) @ moved > 0 else 0
            momentum = run / (run + 3)
            ahead, gradient_ahead = parameters + momentum * moved, gradient + momentum * change
        return parameters, gradient

    def _solve_with_signs(
        self, parameters: Floats, gradient: Floats, goal: float
    ) -> tuple[Floats, Floats]:
        """Newton's step in the nonzero parameters, stopping at zero any that would cross."""
        penalty, is_smooth = self._penalty, self._penalty.l1 == 0
        slope = penalty.violations(parameters, gradient)
        scale = np.where((parameters != 0) | is_smooth, self._scale, 0.0)
        step = self._newton_step(slope, scale, goal)
        for share in _SHARES:
            trial = parameters + share * step
            trial[(trial * parameters < 0) & ~is_smooth] = 0.0
            move = trial - parameters
            image = self._product(move)
            if move @ (gradient + image / 2) + penalty.change(parameters, trial) < 0:
                return trial, gradient + image
        return parameters, gradient

    def _newton_step(self, slope: Floats, scale: Floats, goal: float) -> Floats:
        """Solve (H + ridge) d = −slope roughly, wherever the preconditioner is not 0."""
        step, ridge = np.zeros_like(slope), self._penalty.ridge
        steps = conjugate_steps(lambda v: self._product(v) + ridge * v, scale.__mul__, -slope, step)
        for length, fall in itertools.islice(steps, _MOST_STEPS):
            if 2 * fall / length <= goal / 2:  # the size of the residual that it began with
                break
        return step
