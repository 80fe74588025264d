"""From where a solver ended to an estimate in the data's units."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat, counted, option
from leastwise.losses import Loss
from leastwise.losses.scores import term_mask
from leastwise.matrix import Batch, Matrix
from leastwise.objective import LinearObjective
from leastwise.solvers.checks.convergence import Verdict
from leastwise.solvers.descent import Descent
from leastwise.solvers.iterative.bread import make_bread
from leastwise.solvers.options import SGD
from leastwise.solvers.problem import Estimate, Problem
from leastwise.solvers.smooth.newton import newton
from leastwise.solvers.table import method_of, name_of


def make_estimate(
    problem: Problem, objective: LinearObjective, descent: Descent, verdict: Verdict | None = None
) -> Estimate:
    """Where a solver ended, in the data's units. With no verdict, its own word is taken."""
    verdict, point = verdict or Verdict(descent.converged), descent.point
    own = descent.on(objective)
    warnings = descent.warnings + verdict.warnings
    if not verdict.converged and verdict.separated is None:
        warnings.append(_convergence_warning(problem, descent))

    def terms(path: Floats) -> Floats:
        scores = problem.loss.named_scores()
        is_term = term_mask(scores, problem.intercept, problem.width, problem.sides)
        return own.in_data_units(path)[:, is_term]

    coef, binding = own.in_data_units(point.parameters), None
    if objective.constraints is not None and verdict.binds is not None:
        from leastwise.solvers.constrained.steps import binding_of, on_bounds

        coef = on_bounds(coef, objective.constraints, verdict.binds)
        binding = binding_of(objective.constraints, verdict.binds)
    loss_sum = own.weight * (point.value - float(own.penalty @ point.parameters**2) / 2)
    bread = rows = None
    if problem.penalty.allows_inference and verdict.identified is not None:
        # The problem's batches still know their rows' places in the data.
        placed = replace(objective, rows=problem.batches)
        derivatives, rows = placed.row_scores(descent.parameters_in(objective))
        bread = make_bread(objective, descent, verdict, derivatives)
    return Estimate(
        coef,
        name_of(problem.solver),
        objective.loss,
        loss_sum if problem.is_complete else None,
        None,
        objective.survey.log_weights,
        warnings,
        bool(verdict.converged),
        verdict.digits,
        bread,
        rows or problem.batches,
        history=descent.trace.history(terms, coef.size),
        state=descent.state,
        binding=binding,
    )


def gain_over_constant(objective: LinearObjective, estimate: Estimate) -> float | None:
    """How far Σ w loss is below that of the model with no columns."""
    loss, survey = objective.loss, objective.survey
    if estimate.loss_sum is None or not loss.is_half_deviance:
        return None
    constant = survey.constant if objective.coordinates.intercept else np.zeros(loss.outputs)
    is_binary = loss.n_classes == 2 and loss.outputs == 1
    if is_binary and survey.sample.roles.offset is None:  # so no pass is needed
        first, later = loss.value(np.arange(2.0), np.repeat(constant, 2))
        mean = first + (later - first) * survey.response.means[0]
        return float(survey.weight * mean) - estimate.loss_sum
    has_formula = survey.sample.roles.offset is None and (loss.n_classes or loss.outputs == 1)
    coef = constant[:, None]
    if (objective.coordinates.intercept or objective.layout.constants) and not has_formula:
        alone = replace(objective.with_columns(np.arange(0)), constraints=None)
        start = replace(alone, warm_start=survey.constant[:, None])
        coef = alone.coefficients(newton(start).point.parameters)
    return objective.sum(partial(_loss_of_constant, loss, coef)) - estimate.loss_sum


def _loss_of_constant(loss: Loss, coef: Floats, batch: Batch) -> float:
    blocks = replace(batch, x=Matrix.of(batch.y[:, None][:, :0])).blocks()
    return sum(rows.total(loss.value(rows.observed, loss.scores(rows, coef))) for rows in blocks)


def _convergence_warning(problem: Problem, descent: Descent) -> Caveat:
    ridge = f"{'a larger' if problem.penalty else 'a'} ridge penalty with {option('alpha')}"
    count = counted(len(descent.trace), "epoch" if isinstance(problem.solver, SGD) else "iteration")
    what = f"{method_of(problem.solver).title} did not converge in {count}."
    return Caveat("not_converged", what, descent.cure or f"Try {ridge}, or another solver.")
