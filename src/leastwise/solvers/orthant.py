"""An L1 penalty, and a quadratic minimised under it from Hessian products alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints

_ROUNDS = 10
_MOST_ITERATIONS = 100  # of conjugate gradients in a round
_ENOUGH = 0.1  # the share of the first violations that may remain
_SHARES = 0.4 ** np.arange(20)


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σⱼ l1ⱼ |θⱼ| + ridgeⱼ θⱼ² / 2."""

    l1: Floats
    ridge: Floats

    def __getitem__(self, at: Ints) -> Penalty:
        return Penalty(self.l1[at], self.ridge[at])

    def __rmul__(self, factor: float) -> Penalty:
        return Penalty(factor * self.l1, factor * self.ridge)

    def value(self, weights: Floats) -> float:
        return float(self.l1 @ np.abs(weights) + self.ridge @ weights**2 / 2)

    def change(self, before: Floats, after: Floats) -> float:
        """Weight by weight, so that a small change is not lost beside the whole."""
        squares = (after - before) * (after + before)
        return float(self.l1 @ (np.abs(after) - np.abs(before)) + self.ridge @ squares / 2)

    def violations(self, weights: Floats, gradient: Floats) -> Floats:
        """The shortest subgradient of a function plus the penalty: zero at the minimum."""
        pull = np.where(weights, self.l1 * np.sign(weights), np.clip(-gradient, -self.l1, self.l1))
        return gradient + self.ridge * weights + pull


def rough_minimum(
    product: Callable[[Floats], Floats],
    diagonal: Floats,
    start: Floats,
    gradient: Floats,
    penalty: Penalty,
) -> Floats:
    """A θ that lowers gᵀd + dᵀH d / 2 + penalty(θ) most of the way, where d = θ − start.

    Each round fixes the signs, takes a conjugate-gradient step in the weights that are not held
    at zero, and stops at zero those that the step would take across it.
    """
    weights, scale = start, 1 / (diagonal + penalty.ridge)
    slope = penalty.violations(weights, gradient)
    goal = _ENOUGH**2 * float(slope @ (scale * slope))
    for _ in range(_ROUNDS):
        signs = np.sign(np.where(weights, weights, -slope))
        is_free = (signs != 0) | (penalty.l1 == 0)
        step = _newton_step(product, penalty.ridge, scale * is_free, slope, goal)
        for share in _SHARES:
            trial = weights + share * step
            trial[(trial * signs < 0) & (penalty.l1 > 0)] = 0.0
            image = product(trial - weights)
            if (trial - weights) @ (gradient + image / 2) + penalty.change(weights, trial) < 0:
                break
        else:
            break
        weights, gradient = trial, gradient + image
        slope = penalty.violations(weights, gradient)
        if slope @ (scale * slope) <= goal:
            break
    return weights


def _newton_step(
    product: Callable[[Floats], Floats], ridge: Floats, scale: Floats, slope: Floats, goal: float
) -> Floats:
    """Solve (H + ridge) d = −slope roughly, over the weights whose preconditioner is not 0."""
    step, residual = np.zeros_like(slope), -slope
    direction = scale * residual
    size = float(residual @ direction)
    enough = max(goal / 2, 0.05 * size)
    for count in range(_MOST_ITERATIONS):
        image = product(direction) + ridge * direction
        curvature = float(direction @ image)
        if not curvature > 0:
            return step if count else direction
        step += size / curvature * direction
        residual -= size / curvature * image
        previous, size = size, float(residual @ (scale * residual))
        if size <= enough:
            break
        direction = scale * residual + size / previous * direction
    return step
