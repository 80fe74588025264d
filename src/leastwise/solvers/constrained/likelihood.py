"""Constraints under any smooth loss: the objective that Newton's method gets."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.objective import LinearObjective
from leastwise.objective.linear import LONGEST_STEP
from leastwise.solvers.constrained.quadratic import independent_rows
from leastwise.solvers.constrained.steps import Constrained


def constrained_objective(objective: LinearObjective) -> Constrained:
    assert objective.constraints is not None
    to_coef = objective.in_data_units(np.eye(objective.size))
    basis = to_coef.reshape(objective.size, objective.constraints.rows.shape[1]).T
    l1 = objective.per_parameter(objective.l1 / objective.coordinates.scale)
    return Constrained(
        objective,
        objective.constraints.in_terms_of(basis),
        l1 * objective.layout.units,
        LONGEST_STEP if objective.loss.may_have_no_optimum else np.inf,
    )


def count_binding(objective: LinearObjective, parameters: Floats) -> int:
    steps = constrained_objective(objective)
    return int(independent_rows(steps.constraints.rows[steps.tight(parameters)]).sum())
