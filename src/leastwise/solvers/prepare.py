"""From a problem to an objective: scales, the penalty, and the columns that are worth fitting."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints, Mask
from leastwise.compiled import calls
from leastwise.errors import DataError, listed
from leastwise.losses.scores import sides_of_columns
from leastwise.matrix import Batch
from leastwise.matrix.blocks import Codes, Renumbering
from leastwise.matrix.doubledouble import FULL_DEPTH
from leastwise.matrix.names import Names
from leastwise.objective import Coordinates, LinearObjective, Survey
from leastwise.objective.partial import PartialObjective
from leastwise.objective.survey import central_quantiles
from leastwise.solvers.options import GD, SGD, start_coefficients
from leastwise.solvers.problem import Problem
from leastwise.solvers.sgd.state import saved_columns
from leastwise.summaries import Cholesky, CrossProducts, factorise
from leastwise.tuning import GRAM_COLUMNS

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
    if "newton" in str(problem.solver) and not problem.loss.is_quadratic:
        # Such a loss may be done with a far row, and then only the spread of the others counts.
        at, (low, median, high) = survey.sample.x.dense_at, central_quantiles(survey.sample.x.dense)
        usual = (high - low) / 2 if is_centred else np.maximum(abs(low), abs(high))
        has_outliers = (usual > 0) & (sizes[at] > _OUTLYING_SPREAD * usual)
        sizes[at[has_outliers]] = usual[has_outliers]
        centre[at[has_outliers]] = median[has_outliers] if is_centred else 0.0
    weights = problem.penalty.on(standard_scale(problem, survey))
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


def standard_scale(problem: Problem, survey: Survey) -> Floats:
    """What each column is divided by, as far as the penalty and a user's step are concerned."""
    spreads = survey.columns.spreads
    return np.where(problem.standardize & problem.scaled & (spreads > 0), spreads, 1.0)


def penalty_scales(objective: LinearObjective, problem: Problem) -> Floats:
    """What the penalty multiplies each of the objective's parameters by: 0 for an intercept."""
    scales = standard_scale(problem, objective.survey) / objective.coordinates.scale
    return objective.per_parameter(scales) * objective.layout.units


def given_step_coordinates(objective: LinearObjective, problem: Problem) -> Coordinates:
    scale = standard_scale(problem, objective.survey)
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


def design_factor(objective: LinearObjective) -> Cholesky:
    """The factor that tells which columns repeat others. A sample of full rank speaks for all."""
    survey, intercept = objective.survey, objective.coordinates.intercept
    factor = factorise(_products(0, survey.sample), intercept)
    if not survey.is_whole and not factor.kept_columns.all():
        factor = factorise(objective.sum(partial(_products, 0)), intercept)
    if factor.with_doubts_checked(objective.sum).doubts:
        factor = factorise(objective.sum(partial(_products, FULL_DEPTH)), intercept)
    return factor


def without_unused_columns(problem: Problem) -> tuple[Problem, Ints | None]:
    """Rid of the columns that no row uses, if those are most of very many; and the others."""
    width, state, names = problem.width, problem.resume, problem.names
    if width < GRAM_COLUMNS or problem.one_pass or getattr(problem.solver, "start", None):
        return problem, None
    if problem.penalty.constraints is not None:
        return problem, None
    is_used = problem.batches.sum(_UsedColumns.of).mask(width)
    is_used[earlier := saved_columns(state, width)] = True
    if width < 2 * len(used := np.flatnonzero(is_used)):
        return problem, None
    ends = [(name, np.searchsorted(used, [at.start, at.stop])) for name, at in problem.dummies]
    return replace(
        problem,
        batches=problem.batches.map(
            methodcaller("with_columns", Renumbering(used, width))
        ).cached(),
        names=Names(len(used), lambda j: names[used[j]]),
        dummies=[(name, range(*pair)) for name, pair in ends],
        scaled=np.broadcast_to(problem.scaled, width)[used],
        sides=sides_of_columns(problem.sides, used),
        resume=state and state | {"columns": np.searchsorted(used, earlier)},
    ), used


@dataclass(frozen=True, eq=False)
class _UsedColumns:
    bits: NDArray[np.uint64]  # one for each code, which is 1 + a column

    @classmethod
    def of(cls, batch: Batch) -> _UsedColumns:
        x = batch.x
        bits = calls.mark_codes(x.dense_at + 1, x.width + 1)
        if x.block:
            codes = x.block.codes if isinstance(x.block, Codes) else x.sparse.indices + 1
            bits |= calls.mark_codes(codes, x.width + 1)
        return cls(bits)

    def mask(self, width: int) -> Mask:
        bits = np.unpackbits(self.bits.view(np.uint8), bitorder="little")
        return bits[1 : width + 1].view(np.bool_)

    def __add__(self, other: _UsedColumns) -> _UsedColumns:
        return _UsedColumns(self.bits | other.bits)


def _products(depth: int, batch: Batch) -> CrossProducts:
    return CrossProducts.of(batch, depth)
