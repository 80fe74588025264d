"""Any loss but the squared, with absorbed effects: from Newton's method to an estimate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.losses import Loss
from leastwise.losses.log_link import capped_exp
from leastwise.losses.parametric import Parametric, is_estimated
from leastwise.losses.poisson import Poisson
from leastwise.matrix import Batch
from leastwise.matrix.effects import Effects
from leastwise.objective import Survey
from leastwise.solvers.absorbing.buckets import Bucket
from leastwise.solvers.absorbing.null_space import NullSpace
from leastwise.solvers.absorbing.objective import NEGLIGIBLE_VIOLATION, AbsorbedObjective
from leastwise.solvers.absorbing.panel import Panel, subtract_origin
from leastwise.solvers.absorbing.predictor import Predictor
from leastwise.solvers.absorbing.projection import with_digits
from leastwise.solvers.descent import Descent
from leastwise.solvers.iterative.loss_parameter import fixed_point
from leastwise.solvers.prepare import objective_of
from leastwise.solvers.problem import Estimate, Problem
from leastwise.solvers.smooth.newton import newton, newton_from
from leastwise.summaries.census import Extent

_MOST_STEPS = 100
_TOLERANCE = 3e-10  # of a step's moves in the scores
_PARAMETER_TOLERANCE = 1e-10
_MOST_DIGITS = 13.0  # a score is a sum of several rounded terms, and then an exponent


def fit_likelihood(
    panel: Panel, loss: Loss, names: Sequence[str]
) -> tuple[Estimate, NullSpace, Effects]:
    """The null space is that of the panel without any rows that proved to be separated."""
    objective, descent = _minimise(AbsorbedObjective(panel, loss))
    if is_estimated(loss):
        objective, descent = _estimate_parameter(objective, descent)
    panel, loss, parameters = objective.panel, objective.loss, descent.point.parameters
    raw, predictor = panel.sums, objective.predictor(parameters)
    projection, solution, _ = objective.expected_regression(parameters)
    estimate = solution.estimate(loss, names, is_within=True)
    digits = min(solution.digits_after(projection.rounding), _MOST_DIGITS)
    if objective.size > _TOLERANCE:  # the steps stopped gaining first
        digits = min(digits, math.floor(-math.log10(min(objective.size, 1.0))))
    estimate = with_digits(estimate, digits, descent.converged and projection.converged)
    assert estimate.bread is not None
    derivatives, rows = objective.row_scores(parameters)
    null, of_groups = panel.centred_buckets.sum(
        partial(_null_loss_and_effects, loss, _best_constant(panel, loss), predictor)
    )
    loss_sum = descent.point.value * raw.weight
    estimate = replace(
        estimate,
        coef=np.where(np.isnan(estimate.coef), np.nan, np.r_[0.0, predictor.coef]),
        solver="newton",
        loss_sum=loss_sum,
        gain=null - loss_sum if loss.has_deviance else None,
        log_weights=raw.log_weights,
        warnings=[*estimate.warnings, *descent.warnings],
        bread=replace(estimate.bread, derivatives=derivatives, whitened=None),
        rows=rows,
        spreads=raw.spreads,
        products=solution.products,
        history=replace(descent.trace.history(np.asarray, 0), coef=None),
    )
    shift = -float(panel.origin[:-1] @ predictor.coef)
    return estimate, objective.null_space, panel.effects(predictor.effects, of_groups, shift)


def _minimise(
    objective: AbsorbedObjective, start: Floats | None = None
) -> tuple[AbsorbedObjective, Descent]:
    """Rows that prove to be separated go, and the fit starts again with another objective."""
    point = objective.first_point() if start is None else objective.at(start)
    descent = newton_from(objective, point, _TOLERANCE, _MOST_STEPS)
    if not objective.is_separating:
        return objective, descent
    assert objective.origin is not None
    panel, loss, rise = objective.panel, objective.loss, objective.change.rise
    before, after = map(objective.predictor, (objective.origin, descent.point.parameters))
    is_separated = partial(
        _has_risen, loss, panel.origin, before, after, rise * NEGLIGIBLE_VIOLATION**0.5
    )
    rest, its_descent = _minimise(AbsorbedObjective(panel.without(is_separated), loss))
    # A row that lies far out along a term looks the same, but the other rows settle that term.
    is_by_terms = (
        panel.centred_buckets.sum(partial(_largest_move, after.coef - before.coef)).high[0]
        > rise / 2
    )
    if not is_by_terms or rest.rank < objective.rank:
        return rest, its_descent
    objective.seeks_separation = False
    later = newton_from(objective, descent.point, _TOLERANCE, _MOST_STEPS)
    descent.trace.extend(later.trace)
    return objective, replace(later, trace=descent.trace)


def _estimate_parameter(
    objective: AbsorbedObjective, descent: Descent
) -> tuple[AbsorbedObjective, Descent]:
    """From the fit at the loss's first parameter."""
    loss = objective.loss
    assert isinstance(loss, Parametric)

    def refine(parameter: float) -> float:
        nonlocal objective, descent
        trial = loss.at(parameter)
        if parameter != loss.parameter:
            objective.resume(trial)
            objective, descent = _minimise(objective, descent.point.parameters)
        total = partial(objective.total, descent.point.parameters)
        return trial.refined(total, objective.panel.rows, objective.rank)

    found, is_settled = fixed_point(refine, loss.parameter, _PARAMETER_TOLERANCE)
    descent.warnings += loss.at(found).parameter_warnings()
    descent.converged &= is_settled
    return objective, descent


def _best_constant(panel: Panel, loss: Loss) -> float:
    """The best score, beside any offset, for the model that has no terms and no effects."""
    raw = panel.sums
    if not panel.has_offset:
        return float(loss.mean_link.function(raw.means[-1:])[0])
    if type(loss) is Poisson:
        return math.log(raw.weight * raw.response_mean / panel.buckets.sum(_exposure))
    rows = panel.buckets.map(_without_columns)
    alone = objective_of(Problem(rows, loss, (), intercept=True), Survey.of(rows, loss, True))
    return float(newton(alone).point.parameters[0])


def _exposure(bucket: Bucket) -> float:
    return bucket.rows.total(capped_exp(bucket.rows.row_offsets))


def _without_columns(bucket: Bucket) -> Batch:
    return replace(bucket.rows, x=bucket.rows.x.take(np.arange(0)))


def _largest_move(change: Floats, bucket: Bucket) -> Extent:
    return Extent.of(np.abs(bucket.rows.x.matvec(np.r_[0.0, change]))[:, None])


def _has_risen(
    loss: Loss, origin: Floats, before: Predictor, after: Predictor, least: float, bucket: Bucket
) -> Mask:
    bucket = subtract_origin(origin, bucket)
    return loss.margins(bucket.rows.y, after.scores(bucket) - before.scores(bucket))[:, 0] > least


def _null_loss_and_effects(
    loss: Loss, constant: float, predictor: Predictor, bucket: Bucket
) -> tuple[float, list[tuple[Ints, Floats]]]:
    """The loss of the best constant, and the effects of the groups that were profiled."""
    rows = bucket.rows
    scores = rows.with_offset(np.full(len(rows), constant))
    return rows.total(loss.value(rows.y, scores)), predictor.profiled_effects(bucket)
