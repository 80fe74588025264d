"""The exact minimum over rows in memory, by Mehrotra's predictor and corrector.

The problem is to minimise Σ max(aᵢ uᵢ, bᵢ uᵢ) + θᵀ Λ θ / 2, where u = A θ − k. An L1 penalty is
one more such row for each parameter. With u = p − m, each row has a slope λ between a and b, and at
the minimum Aᵀ λ + Λ θ = 0 and p (b − λ) = m (λ − a) = 0. Those products are brought to 0 together.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.matrix.inverses import inverse_root

_MOST_ITERATIONS = 200
_GAP = 1e-13  # to the minimum, for each unit of weight, as a share of a typical residual
_ROW_GAP = 1e-9  # the same for each row alone, since light rows may be all that a term rests on
_IMBALANCE = 1e-9
_SHORT_OF_BOUND = 0.9995
_MOST_RESTARTS = 3
_ON_THE_KINK = 1e-9  # as a share of the corner's width


@dataclass(frozen=True, eq=False)
class Programme:
    times: Callable[[Floats], Floats]  # A θ
    transposed: Callable[[Floats], Floats]  # Aᵀ v
    gram: Callable[[Floats], Floats]  # Aᵀ diag(d) A
    kinks: Floats
    middles: Floats  # (a + b) / 2
    turns: Floats  # b − a
    # On the central path the products are in these proportions: a row's weight, but at least the
    # mean. Less would start a heavy row hard against its bounds, and let a light one cut each step.
    shares: Floats
    ridge: Floats

    def gaps(self, parameters: Floats) -> Floats:
        return self.times(parameters) - self.kinks

    def loss(self, gaps: Floats) -> float:
        return float(self.middles @ gaps + self.turns @ np.abs(gaps) / 2)


def minimum(programme: Programme, parameters: Floats, width: float) -> tuple[Floats, Mask, bool]:
    """The parameters, the rows that lie on their kinks there, and whether it converged.

    It starts as if the corners were rounded to about this `width`. Its precision is a share of the
    residuals that it starts from, so it starts again where those have shrunk by far.
    """
    if (is_tied := _held_by_ties(programme, parameters, width)) is not None:
        return _on_corner(programme, parameters, is_tied), is_tied, True
    size = max(_median_gap(programme.gaps(parameters)), width)
    for _ in range(_MOST_RESTARTS):
        parameters, is_tight, converged = _along_central_path(programme, parameters, width, size)
        gaps = programme.gaps(parameters)
        smaller = _median_gap(gaps[~is_tight]) or float(np.abs(gaps).max())
        if not 0 < smaller < 1e-3 * size:
            break
        size = width = smaller
    if not programme.ridge.any():
        parameters = _on_corner(programme, parameters, is_tight)
    return parameters, is_tight, converged


def _held_by_ties(programme: Programme, parameters: Floats, width: float) -> Mask | None:
    """The rows on their kinks, if they are most and can balance the others: then it is the minimum.

    The slopes that are tried for them are the nearest to their middles, by least squares.
    """
    gaps, turns = programme.gaps(parameters), programme.turns
    is_tight = np.abs(gaps) <= _ON_THE_KINK * width
    if programme.ridge.any() or 2 * is_tight.sum() < len(gaps):
        return None
    root, is_definite = inverse_root(programme.gram(np.where(is_tight, turns, 0.0)))
    sides = np.where(is_tight, 0.0, np.sign(gaps))
    gradient = programme.transposed(programme.middles + sides * turns / 2)
    turned = programme.times(root @ (gradient @ root))[is_tight]
    return is_tight if is_definite and np.abs(turned).max() <= 0.5 else None


def _median_gap(gaps: Floats) -> float:
    sizes = np.abs(gaps[gaps != 0])
    return float(np.median(sizes)) if len(sizes) else 0.0


def _along_central_path(
    programme: Programme, start: Floats, width: float, size: float
) -> tuple[Floats, Mask, bool]:
    """The steps keep u = p − m, so the kinks enter only once, and their size costs no digits."""
    turns, shares, ridge = programme.turns, programme.shares, programme.ridge
    gaps, barrier = programme.gaps(start), width * shares / 8
    ratios = np.abs(gaps) * turns / (2 * barrier)
    near = turns / (1 + ratios + np.hypot(1, ratios))
    # Each row's distances to its upper and its lower slope, and the parts of u that go with them.
    slacks = np.where(gaps > 0, [near, turns - near], [turns - near, near])
    parts, sides, moved = barrier / slacks, np.array([[-1.0], [1.0]]), np.zeros_like(start)
    total_share = 2 * shares.sum()
    for _ in range(_MOST_ITERATIONS):
        products = parts * slacks
        slopes = programme.middles + (slacks[1] - slacks[0]) / 2
        imbalance = programme.transposed(slopes) + ridge * (start + moved)
        gap, worst = products.sum() / total_share / size, np.abs(imbalance).max()
        is_settled = worst <= _IMBALANCE and (products / turns).max() <= _ROW_GAP * size
        if gap <= _GAP * (1 if is_settled else 1e-9):
            break
        stiffness = 1 / (parts / slacks).sum(axis=0)
        root = inverse_root(programme.gram(stiffness) + np.diag(ridge))[0]
        changes = -products
        for is_corrector in (False, True):
            wanted = changes / slacks
            excess = wanted[0] - wanted[1]
            step = root @ ((programme.transposed(stiffness * excess) - imbalance) @ root)
            slack_steps = sides * (stiffness * (programme.times(step) - excess))
            part_steps = wanted - parts / slacks * slack_steps
            primal, dual = _feasible_share(parts, part_steps), _feasible_share(slacks, slack_steps)
            if ridge.any():
                primal = dual = min(primal, dual)
            if not is_corrector:
                reached = np.vdot(parts + primal * part_steps, slacks + dual * slack_steps)
                target = min(reached / products.sum(), 1.0) ** 3 * products.sum() / total_share
                # The second-order term is that of the step which can be taken. Mehrotra's, of the
                # whole step, throws the point far off where only a small part of it can.
                changes = target * shares - products - primal * dual * part_steps * slack_steps
        moved += primal * step
        parts += primal * part_steps
        slacks += dual * slack_steps
    is_tight = parts.sum(axis=0) / size < slacks.min(axis=0) / turns
    return start + moved, is_tight, gap <= _GAP and worst <= 1e-6


def _feasible_share(values: Floats, steps: Floats) -> float:
    """The share of the steps that keeps the values above 0."""
    return _SHORT_OF_BOUND / max(float(-(steps / values).min()), _SHORT_OF_BOUND)


def _on_corner(programme: Programme, parameters: Floats, is_tight: Mask) -> Floats:
    """The nearest parameters at which the tight rows lie on their kinks to the last digit."""
    root, corner = inverse_root(programme.gram(is_tight.astype(np.float64)))[0], parameters
    for _ in range(2):
        gaps = np.where(is_tight, programme.gaps(corner), 0.0)
        corner = corner - root @ (programme.transposed(gaps) @ root)
    before, after = (programme.loss(programme.gaps(one)) for one in (parameters, corner))
    rounding = 1e-14 * abs(before) + 4e-16 * (programme.turns @ np.abs(programme.kinks))
    return corner if after <= before + rounding else parameters
