"""Columns that nearly repeat others, such as raw powers of a year, made fit for iteration.

Each is replaced by what is left of it after the columns before it, worked out in double-double.
The fit is the same, but its Hessian no longer loses twice the digits that the columns share.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import Double, as_float64
from leastwise.objective import LinearObjective, Survey
from leastwise.solvers.prepare import objective_of
from leastwise.solvers.problem import Problem
from leastwise.summaries import Cholesky
from leastwise.summaries.cholesky import NEARLY_REPEATED


def better_basis(factor: Cholesky, intercept: bool) -> Floats | None:
    """B such that no column of [1, x] B nearly repeats others; None if none of x does."""
    products, pivots = factor.products, np.abs(as_float64(factor.whitener).diagonal()[:-1])
    sizes = products.spreads * np.sqrt(products.weight) if intercept else products.norms
    columns = np.flatnonzero((sizes[:-1] * pivots)[1:] > NEARLY_REPEATED)
    if not len(columns):
        return None
    basis = np.eye(len(pivots))
    basis[:, columns + 1] = factor.in_data_units(factor.whitener[:, columns + 1])[:-1]
    basis[:, columns + 1] /= basis[columns + 1, columns + 1]
    return basis


def recondition(
    objective: LinearObjective, problem: Problem, basis: Floats | None
) -> tuple[LinearObjective, Problem]:
    """The rows become [1, x] B, for a `basis` B from `better_basis`."""
    if basis is None:
        return objective, problem
    columns = np.flatnonzero(np.count_nonzero(basis[:, 1:], axis=0) > 1)
    rows = (problem.precise or problem.batches).map(
        partial(_with_residual_columns, columns, basis[:, columns + 1])
    )
    problem = replace(problem, batches=rows.cached())
    better = objective_of(problem, Survey.of(problem.batches, problem.loss, True))
    return replace(better, basis=(basis, objective.survey.columns.spreads)), problem


def _with_residual_columns(columns: Ints, relations: Floats, batch: Batch) -> Batch:
    x, values = batch.x, np.empty((len(batch), len(columns)))
    # Double-double products are exact beside a row's and a column's norm, so even those out.
    sizes = np.ldexp(1.0, np.frexp(np.abs(relations).max(axis=1))[1])
    for run in tuning.runs(len(x), tuning.block_rows(x.width)):
        rows = x[run]
        z = Double(np.insert(rows.to_numpy(), 0, 1.0, axis=1) * sizes)
        if rows.low is not None:
            z.low[:, 1:] = rows.low.to_numpy() * sizes[1:]
        values[run] = as_float64(z @ (relations / sizes[:, None]))
    return replace(batch, x=x.with_columns_replaced(columns, values))
