"""The exact minimum over rows in memory, by Mehrotra's predictor and corrector.

The problem is to minimise Σ max(aᵢ uᵢ, bᵢ uᵢ) + θᵀ Λ θ / 2, where u = A θ − k. An L1 penalty is
one more such row for each weight. With u = p − m, each row has a slope λ between a and b, and at
the minimum Aᵀ λ + Λ θ = 0 and p (b − λ) = m (λ − a) = 0. Those products are brought to 0 together.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.summaries.cholesky import inverse_root

_MOST_ITERATIONS = 150
_GAP = 1e-13  # to the minimum, for each unit of weight, in units of the score
_IMBALANCE = 1e-9
_SHORT_OF_BOUND = 0.9995


@dataclass(frozen=True, eq=False)
class Programme:
    times: Callable[[Floats], Floats]  # A θ
    transposed: Callable[[Floats], Floats]  # Aᵀ v
    gram: Callable[[Floats], Floats]  # Aᵀ diag(d) A
    kinks: Floats
    middles: Floats  # (a + b) / 2
    turns: Floats  # b − a
    ridge: Floats

    def value(self, weights: Floats) -> float:
        gaps = self.times(weights) - self.kinks
        return float(
            self.middles @ gaps + (self.turns @ np.abs(gaps) + self.ridge @ weights**2) / 2
        )


def minimum(
    programme: Programme, weights: Floats, width: float, unit: float
) -> tuple[Floats, Mask, bool]:
    """The weights, the rows that lie on their kinks there, and whether it converged.

    It starts on the central path, as if the corners were rounded to about this `width`.
    """
    turns, ridge = programme.turns, programme.ridge
    gaps = programme.times(weights) - programme.kinks
    barrier = width * float(np.median(turns)) / 8
    ratios = np.abs(gaps) * turns / (2 * barrier)
    near = turns / (1 + ratios + np.hypot(1, ratios))
    # Each row's distances to its upper and its lower slope, and the parts of u that go with them.
    slacks = np.where(gaps > 0, [near, turns - near], [turns - near, near])
    parts, sides, is_done = barrier / slacks, np.array([[-1.0], [1.0]]), False
    for _ in range(_MOST_ITERATIONS):
        products = parts * slacks
        imbalance = (
            programme.transposed(programme.middles + (slacks[1] - slacks[0]) / 2) + ridge * weights
        )
        if is_done := products.sum() <= _GAP * unit and np.abs(imbalance).max() <= _IMBALANCE:
            break
        if products.sum() <= 1e-6 * _GAP * unit:
            break
        mismatch = programme.times(weights) - programme.kinks - parts[0] + parts[1]
        stiffness = 1 / (parts / slacks).sum(axis=0)
        root = inverse_root(programme.gram(stiffness) + np.diag(ridge))[0]
        changes = -products
        for is_corrector in (False, True):
            wanted = changes / slacks
            excess = wanted[0] - wanted[1] - mismatch
            step = root @ ((programme.transposed(stiffness * excess) - imbalance) @ root)
            slack_steps = sides * (stiffness * (programme.times(step) - excess))
            part_steps = wanted - parts / slacks * slack_steps
            primal, dual = _reach(parts, part_steps), _reach(slacks, slack_steps)
            if ridge.any():
                primal = dual = min(primal, dual)
            if not is_corrector:
                reached = np.vdot(parts + primal * part_steps, slacks + dual * slack_steps)
                target = (reached / products.sum()) ** 3 * products.mean()
                changes = target - products - part_steps * slack_steps
        weights = weights + primal * step
        parts += primal * part_steps
        slacks += dual * slack_steps
    is_tight = parts.sum(axis=0) / unit < slacks.min(axis=0) / turns
    is_done = is_done or (products.sum() <= _GAP * unit and np.abs(imbalance).max() <= 1e-6)
    return weights if ridge.any() else _on_corner(programme, weights, is_tight), is_tight, is_done


def _reach(values: Floats, steps: Floats) -> float:
    """The share of the steps that keeps the values above 0."""
    return _SHORT_OF_BOUND / max(float(-(steps / values).min()), _SHORT_OF_BOUND)


def _on_corner(programme: Programme, weights: Floats, is_tight: Mask) -> Floats:
    """The nearest weights at which the tight rows lie on their kinks to the last digit."""
    root, corner = inverse_root(programme.gram(is_tight.astype(np.float64)))[0], weights
    for _ in range(2):
        gaps = is_tight * (programme.times(corner) - programme.kinks)
        corner = corner - root @ (programme.transposed(gaps) @ root)
    value = programme.value(weights)
    return corner if programme.value(corner) <= value + 1e-14 * abs(value) else weights
