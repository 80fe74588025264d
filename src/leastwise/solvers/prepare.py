"""From a problem to an objective: scales, the penalty and the start."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import DataError, listed
from leastwise.objective import Coordinates, LinearObjective, Survey
from leastwise.objective.partial import PartialObjective
from leastwise.objective.survey import central_quantiles
from leastwise.penalty import PenaltyWeights
from leastwise.solvers.options import GD, SGD, start_coefficients
from leastwise.solvers.problem import Problem
from leastwise.solvers.table import method_of

_OUTLYING_SPREAD = 100.0  # a column's sd over that of its middle rows


def objective_of(problem: Problem, survey: Survey) -> LinearObjective:
    """In coordinates where all parameters have about equal curvature, whatever `standardize` says.

    Columns that cannot change a score, being zero or the intercept over again, are left out,
    unless a constraint names them.
    """
    moments = survey.columns
    spreads = moments.spreads
    # Centring would hand an intercept to a score that has none.
    is_centred = problem.intercept and (problem.sides is None or problem.sides[:, 0].all())
    sizes = spreads if is_centred else np.hypot(spreads, moments.means)
    if not np.isfinite(sizes).all():
        names = listed(problem.names[j] for j in np.flatnonzero(~np.isfinite(sizes)).tolist())
        raise DataError(f"the squares of {names} overflow.\nDivide by a power of ten first.")
    centre = moments.means.copy() if is_centred else np.zeros_like(spreads)
    is_newton = problem.solver != "auto" and method_of(problem.solver).needs_second_derivative
    if is_newton and not problem.loss.is_quadratic:
        # Such a loss may be done with a far row, and then only the spread of the others counts.
        at, (low, median, high) = survey.sample.x.dense_at, central_quantiles(survey.sample.x.dense)
        usual = (high - low) / 2 if is_centred else np.maximum(abs(low), abs(high))
        has_outliers = (usual > 0) & (sizes[at] > _OUTLYING_SPREAD * usual)
        sizes[at[has_outliers]] = usual[has_outliers]
        centre[at[has_outliers]] = median[has_outliers] if is_centred else 0.0
    weights = problem.penalty.on(_standard_scale(problem, survey))
    ridge, constraints, is_fitted = weights.ridge, problem.penalty.constraints, sizes > 0
    if constraints is not None:
        is_fitted |= constraints.rows.reshape(-1, 1 + problem.width)[:, 1:].any(axis=0)
    coordinates = Coordinates(
        problem.intercept,
        np.flatnonzero(is_fitted),
        centre,
        np.where(sizes > 0, np.hypot(sizes, np.sqrt(ridge)), 1.0),
    )
    rows = survey.sample if survey.is_whole else problem.batches
    kind = (
        PartialObjective.class_for(problem.loss) if problem.loss.compares_rows else LinearObjective
    )
    return kind(
        rows,
        survey.weight,
        problem.loss,
        survey,
        coordinates,
        ridge,
        sides=problem.sides,
        constraints=constraints,
        l1=weights.l1,
    )


def _standard_scale(problem: Problem, survey: Survey) -> Floats:
    """What each column is divided by, as far as the penalty and a user's step are concerned."""
    spreads = survey.columns.spreads
    return np.where(problem.standardize & problem.scaled & (spreads > 0), spreads, 1.0)


def penalty_scales(objective: LinearObjective, problem: Problem) -> Floats:
    """What the penalty multiplies each of the objective's parameters by: 0 for an intercept."""
    scales = _standard_scale(problem, objective.survey) / objective.coordinates.scale
    return objective.per_parameter(scales) * objective.layout.units


def penalty_weights(objective: LinearObjective, problem: Problem) -> PenaltyWeights:
    """The problem's penalty, on the objective's parameters."""
    return problem.penalty.on(penalty_scales(objective, problem))


def given_step_coordinates(objective: LinearObjective, problem: Problem) -> Coordinates:
    scale = _standard_scale(problem, objective.survey)
    if problem.standardize:
        return replace(objective.coordinates, scale=scale)
    return Coordinates(problem.intercept, np.arange(len(scale)), np.zeros_like(scale), scale)


def first_parameters(objective: LinearObjective, problem: Problem, options: GD | SGD) -> Floats:
    """The user's start; else zeros for a user's step, as in the books; else the best constant."""
    if objective.warm_start is not None:
        return objective.start
    if options.start is None:
        return objective.start if isinstance(options.step, str) else np.zeros(objective.size)
    outputs = problem.loss.outputs
    coef = start_coefficients(options.start, outputs, problem.width, problem.intercept)
    return objective.layout.parameters(coef)


def arrange(problem: Problem) -> Problem:
    """With the rows as a partial likelihood needs them."""
    kind = PartialObjective.class_for(problem.loss)
    batches, loss = kind.arrange(problem.batches, problem.loss)
    return replace(problem, batches=batches, loss=loss, precise=None, dummies=())
