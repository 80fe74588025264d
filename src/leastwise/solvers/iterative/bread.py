"""The inverse information at an estimate, from which every covariance starts."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.quantile import Quantile
from leastwise.matrix import Batch
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import LinearObjective
from leastwise.objective.objective import RowDerivatives
from leastwise.solvers.checks.convergence import Verdict
from leastwise.solvers.descent import Descent
from leastwise.solvers.kinked.density import Density, density_by_refits
from leastwise.solvers.problem import Bread


def make_bread(
    objective: LinearObjective, descent: Descent, verdict: Verdict, derivatives: RowDerivatives
) -> Bread | None:
    identified = verdict.identified
    assert identified is not None
    loss = objective.loss
    origin = objective.dense_centre
    parameters = descent.parameters_in(objective)
    root, size, density = verdict.root, math.sqrt(objective.weight), None
    if root is None or not loss.curves_as_expected:
        table = (objective.information if loss.outputs == 1 else objective.hessian)(parameters)
        if isinstance(loss, Quantile) and (
            density := density_by_refits(objective, parameters, table)
        ):
            table = density.information(objective)
        root, is_definite = inverse_root(identified.T @ table @ identified)
        if not is_definite:
            return None
        root = identified @ root
    columns = objective.coefficients(root.T, origin) / size
    is_testable = loss.is_quadratic and not np.any(verdict.binds) and not np.tril(root, -1).any()
    return Bread(
        columns.reshape(len(columns), math.prod(columns.shape[1:])).T,
        np.r_[0.0, origin],
        derivatives if density is None else partial(_with_density, derivatives, density),
        np.linalg.solve(root, parameters) * size if is_testable else None,
        unknown=None if verdict.separated is None else verdict.separated.ravel(),
        slope_variance=loss.slope_variance,
        basis=objective.basis and objective.basis[0],
        constants=objective.layout.constants,
        has_cut_points=objective.layout.has_cut_points,
    )


def _with_density(
    derivatives: RowDerivatives, density: Density, batch: Batch
) -> tuple[Floats, Floats]:
    return derivatives(batch)[0], density(batch)
