"""Monotone curves: the best coefficients that keep them so, at the variances of the free fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.penalty import Constraints, Penalty
from leastwise.solvers.reml.equations import Solution
from leastwise.solvers.reml.likelihood import Expansion, Likelihood, ModeSearch
from leastwise.solvers.reml.problem import MixedOptimum, MixedProblem
from leastwise.solvers.reml.search import Optimum


def with_monotone_curves(
    problem: MixedProblem,
    likelihood: Likelihood,
    optimum: Optimum,
    expansion: Expansion,
    root: Floats,
) -> MixedOptimum:
    """The variances stay those of the free fit, and so does any gradient that the mode was left."""
    solution, working = optimum.evaluation.solution, likelihood.working
    u, held = solution.u, None
    if constraints := _broken_rises(problem.penalty, solution):
        tilt = solution.reduced(solution.right)
        tilt[: solution.integrated] = 0.0
        free = replace(solution, fixed=None)
        step = free.constrained_step(constraints, tilt)[0]
        mode = ModeSearch(likelihood, free, constraints, tilt)
        start = likelihood.expand(solution.scales.coefficients(free.start + step))
        optimum = replace(
            optimum, converged=mode.run(start, 1e-8 * problem.unit) and optimum.converged
        )
        expansion = mode.reached.expansion
        step, held = mode.reached.solution.constrained_step(constraints, tilt)
        u = mode.reached.parameters + step
    return MixedOptimum(optimum, working.loss, u, root, held, expansion.loss_sum, likelihood)


def monotone_constraints(penalty: Penalty, width: int) -> Constraints:
    """On the coefficients of [1, x], which has that width."""
    rows = [np.zeros((0, width))]
    for block in penalty.smooths:
        if block.rises is not None:
            rows.append(own := np.zeros((len(block.rises), width)))
            own[:, 1 + block.columns] = block.rises
    count = len(table := np.vstack(rows))
    return Constraints(table, np.zeros(count), np.zeros(count, dtype=np.bool_), ("",) * count)


def _broken_rises(penalty: Penalty, solution: Solution) -> Constraints | None:
    """Those constraints, on the dense coefficients, if the solution breaks any."""
    coordinates = solution.coordinates
    if not (rises := monotone_constraints(penalty, len(coordinates.origin))):
        return None
    rises = coordinates.on_dense(rises)
    is_met = rises.rows @ solution.coef[coordinates.group_size :] >= rises.bounds
    return None if is_met.all() else rises


def monotone_minimum(penalty: Penalty, solution: Solution) -> tuple[Floats, Floats | None]:
    """For least squares: the best u that keeps the curves monotone; and, if the free one does not,
    `Solution.root` with what binds as equalities."""
    if not (constraints := _broken_rises(penalty, solution)):
        return solution.u, None
    step, root = solution.constrained_step(constraints, np.zeros(solution.coordinates.dense_size))
    return solution.start + step, root
