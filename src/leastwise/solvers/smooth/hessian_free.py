"""What the solvers that never form a Hessian have in common."""

from __future__ import annotations

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.objective import LinearObjective
from leastwise.solvers.problem import Problem

_FEW_CELLS = 2**20


def negligible_fall(
    objective: LinearObjective, problem: Problem, value: float, first_value: float
) -> float:
    """A fall in the objective that is not worth another pass.

    The parameters of a narrow model are read one by one, so they are taken to about ten digits, as
    are any whose passes cost little. A large, wide model is judged by its objective.
    """
    cells = objective.survey.cells * objective.loss.outputs
    is_modest = objective.size <= tuning.GRAM_COLUMNS or cells <= _FEW_CELLS
    share = 1e-3 if problem.is_rough else 1e-20 if is_modest else 3e-8
    return share * max(abs(value), 1e-6 * abs(first_value))


def jacobi(objective: LinearObjective, parameters: Floats) -> Floats:
    """The inverse of the Hessian's diagonal, kept finite where the loss is flat."""
    if not objective.loss.has_second_derivative:
        return np.ones_like(parameters)
    diagonal = objective.hessian_diagonal(parameters)
    return 1.0 / np.maximum(diagonal, 1e-8 * diagonal.max(initial=0.0) or 1.0)
