"""From rows or their sums to the problem of `solvers.reml`, and from its optimum to a fit."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.dataset.dataset import as_least_squares
from leastwise.dataset.mixed import grouped_batches, summarise_mixed, sums_of_design
from leastwise.dataset.tables import design_of
from leastwise.errors import UsageError, option, quoted
from leastwise.fitting.inference import make_fit
from leastwise.fitting.mixed.checks import (
    about_optimum,
    check_constraints,
    check_groupings,
    check_smooths,
)
from leastwise.fitting.mixed.figures import (
    drifts,
    group_variances,
    marginal_likelihood,
    smooth_tests,
    statistics_of,
)
from leastwise.fitting.ranges import check_range
from leastwise.formula import FormulaDesign
from leastwise.formula.smooths import smooth_blocks
from leastwise.inference.covariance import Covariance
from leastwise.inference.draws import are_draws
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.matrix.groups import GroupedBatch
from leastwise.penalty import SmoothBlock
from leastwise.results import Fit, Settings
from leastwise.results.mixed import Mixed
from leastwise.running.stream import Stream
from leastwise.solvers import Estimate
from leastwise.solvers.problem import Bread
from leastwise.solvers.reml.coordinates import plain_columns
from leastwise.solvers.reml.driver import solve
from leastwise.solvers.reml.likelihood import Working
from leastwise.solvers.reml.problem import MixedOptimum, MixedProblem
from leastwise.summaries import factorise
from leastwise.summaries.census import Census
from leastwise.summaries.mixed import MixedSums
from leastwise.summaries.redundancy import null_direction, redundancy_warnings

_MOST_KEPT_CELLS = 2**23  # of sums by level and by pair


def fit_mixed(
    data: Dataset, loss: Loss, settings: Settings, sums: MixedSums | None
) -> tuple[Fit, Estimate]:
    """`sums` are those of least squares, if the pass that found the levels has made them."""
    design, rows = design_of(data), grouped_batches(data)
    if design.response.is_least_squares(loss):
        sums = sums or summarise_mixed(data)[1]
    else:
        rows = rows.cached()
        sums = rows.sum(partial(MixedSums.of, keys=design.keys))
    return fit_sums(design, data.census, loss, settings, sums, data, rows)


def fit_sums(
    design: FormulaDesign,
    census: Census,
    loss: Loss,
    settings: Settings,
    sums: MixedSums,
    data: Dataset | None = None,
    rows: Stream[GroupedBatch] | None = None,
) -> tuple[Fit, Estimate]:
    """Least squares can do without the rows."""
    check_range(sums.products, design)
    problem = mixed_problem(design, loss, settings, sums_of_design(sums, design), rows)
    check_groupings(design, census.rows, problem.is_least_squares)
    check_smooths(design)
    check_constraints(design, problem)
    found = solve(problem)
    variances, effects = group_variances(found, problem)
    design = replace(design, random_effects=effects or None)
    batches = None
    if data is not None and rows is not None:
        batches = data.with_design(design).batches() if effects else rows.map(_batch)
        if problem.is_least_squares:
            batches = batches.map(partial(as_least_squares, data.coder))
    estimate = _estimate(found, problem, design, batches)
    if loss.compares_rows:
        from leastwise.solvers.reml.cox import cox_estimate

        estimate = cox_estimate(estimate, found, design.names)
    fit = make_fit(estimate, design, census, settings)
    if design.groupings:
        fit = _with_effects_integrated_out(fit, found, problem)
    kept = sums if problem.is_least_squares else _working_sums(found, design)
    is_kept = kept.cells <= _MOST_KEPT_CELLS and (problem.is_least_squares or design.groupings)
    is_robust = fit.covariance and fit.covariance.kind not in ("classical", "quasi")
    mixed = Mixed(
        problem.is_reml,
        estimate.edf or 0.0,
        variances,
        smooth_tests(found, fit),
        kept if is_kept else None,
        estimate.bread.factor if estimate.bread and is_robust else None,
        *marginal_likelihood(found, problem, fit),
    )
    fit = replace(fit, mixed=mixed, iterations=found.optimum.iterations or None)
    fit = replace(fit, statistics=replace(fit.statistics, f_statistic=None))
    return replace(fit, warnings=(*fit.warnings, *about_optimum(found, fit))), estimate


def _with_effects_integrated_out(fit: Fit, found: MixedOptimum, problem: MixedProblem) -> Fit:
    """`make_fit` took the random effects as known, in its errors, statistics and count of rows."""
    evaluation = found.optimum.evaluation
    factor = math.sqrt(evaluation.dispersion) * in_data_units(found, found.root)
    if fit.binding:
        factor[fit.binding.is_fixed] = 0.0
    covariance = Covariance(factor, evaluation.df, unknown=found.separated, drifts=drifts(found))
    return replace(
        fit,
        covariance=covariance if factor.shape[1] else None,
        statistics=statistics_of(found, problem),
        warnings=tuple(one for one in fit.warnings if one.kind != "exact_fit"),
    )


def mixed_problem(
    design: FormulaDesign,
    loss: Loss,
    settings: Settings,
    sums: MixedSums,
    rows: Stream[GroupedBatch] | None,
) -> MixedProblem:
    products, smooths = sums.products, tuple[SmoothBlock, ...]()
    if design.has_smooths:
        gram = products.with_origin(np.zeros_like(products.origin)).design_sums
        smooths = smooth_blocks(design, np.asarray(gram)[1:, 1:])
    groupings = tuple(one.block for one in design.coded_groupings)
    penalty = replace(settings.penalty_for(design, loss), smooths=smooths, groupings=groupings)
    is_least_squares = design.response.is_least_squares(loss)
    is_likelihood = loss.is_likelihood and settings.cov != "quasi" and not settings.class_weight
    if is_likelihood and rows is not None:
        is_likelihood = are_draws(
            rows.map(_batch), loss, design.response, settings.weights is not None
        )
    if design.groupings and not (is_least_squares or is_likelihood):
        raise UsageError(
            f"random effects under the loss {quoted(loss.name)} need its likelihood, and "
            f"{quoted(design.response_name)} or its weights are not whole counts.\nGive the "
            "counts, as in cbind(successes, failures) or with offset(log(exposure)); or leave the "
            f"random effects out, and pass {option('cluster', design.groupings[0].name)}."
        )
    is_reml = is_least_squares or not design.groupings if settings.reml is None else settings.reml
    return MixedProblem(
        sums,
        rows,
        loss,
        penalty,
        design.intercept,
        is_least_squares,
        is_reml,
        is_likelihood,
        settings.seed,
    )


def _batch(rows: GroupedBatch) -> Batch:
    return rows.batch


def _working_sums(found: MixedOptimum, design: FormulaDesign) -> MixedSums:
    sums = found.solution.equations.sums
    return replace(sums, products=replace(sums.products, keys=tuple(design.keys)))


def in_data_units(found: MixedOptimum, dense: Floats) -> Floats:
    """From the dense u, or a table of them."""
    solution = found.solution
    return solution.coordinates.in_data_units((dense.T * solution.scales.dense).T)


def _estimate(
    found: MixedOptimum, problem: MixedProblem, design: FormulaDesign, batches: Stream[Batch] | None
) -> Estimate:
    """As if any random effects were an offset, and cost their effective degrees of freedom."""
    coordinates, products = found.solution.coordinates, problem.sums.products
    coef, binding = found.coef[None, :], None
    if (constraints := problem.penalty.constraints) is not None and found.binds is not None:
        from leastwise.solvers.constrained.steps import binding_of, on_bounds

        coef = on_bounds(coef, constraints, found.binds)
        binding = binding_of(constraints, found.binds)
    working = found.working or Working(found.loss, True)
    derivatives = partial(_derivatives, working, coef.copy(), problem.is_least_squares)
    whitener = coordinates.expand(found.root * found.solution.scales.dense[:, None])
    shrunk = found.root[: coordinates.penalised]
    bread = Bread(
        whitener,
        coordinates.origin,
        derivatives,
        unknown=(separated := found.separated),
        prior=found.optimum.evaluation.dispersion * shrunk.T @ shrunk,
    )
    warnings, direction = [], None
    coef[0, 1 + coordinates.dropped] = np.nan
    if len(coordinates.dropped) and not found.loss.compares_rows:
        plain = plain_columns(problem.penalty, design.width)
        factor = factorise(products.take(plain), intercept=design.intercept)
        warnings = redundancy_warnings(factor, [design.names[j] for j in plain])
        direction = np.zeros(coef.size)
        direction[np.r_[0, plain + 1]] = null_direction(factor)
    total = _null_loss(found, problem, design, batches)
    means = products.training_means
    return Estimate(
        coef,
        "reml" if problem.is_reml else "ml",
        found.loss,
        found.loss_sum,
        None if total is None else max(total - found.loss_sum, 0.0),
        products.log_weights,
        warnings,
        found.optimum.converged and separated is None,
        bread=bread,
        rows=batches,
        spreads=products.spreads,
        means=replace(means, effects=_mean_effects(found, problem)),
        null_direction=direction,
        edf=found.edf,
        binding=binding,
    )


def _derivatives(
    working: Working, coef: Floats, is_offset_taken: bool, batch: Batch
) -> tuple[Floats, Floats]:
    scores = (batch.without_offset() if is_offset_taken else batch).scores(coef)
    expected = replace(working, is_observed=False)
    return working.loss.derivative(batch.y, scores)[:, None], expected.curvatures(batch.y, scores)


def _null_loss(
    found: MixedOptimum, problem: MixedProblem, design: FormulaDesign, batches: Stream[Batch] | None
) -> float | None:
    """Σ w loss of the best constant, where that has a formula."""
    products, loss = problem.sums.products, found.loss
    if problem.is_least_squares:
        return products.total_squares(design.intercept) / 2
    if design.groupings or design.offsets or batches is None or not loss.is_half_deviance:
        return None
    mean = products.response_mean
    constant = loss.best_constant(np.array([1 - mean, mean] if loss.n_classes else [mean]))
    if constant is None:
        return None
    return batches.sum(partial(_loss_at, loss, float(constant[0]) if design.intercept else 0.0))


def _loss_at(loss: Loss, score: float, batch: Batch) -> float:
    return batch.total(loss.value(batch.y, np.full(len(batch), score)))


def _mean_effects(found: MixedOptimum, problem: MixedProblem) -> tuple[float, ...]:
    """Of each grouping: Σ w [1, z] b / Σ w, where b are the effects of the row's level."""
    sums, groups = problem.sums, found.solution.coordinates.groups
    coef = found.solution.scales.coefficients(found.u)
    means = []
    for group, level in zip(groups, sums.levels, strict=True):
        totals = level.own[0] + level.own[0, :, :1] * level.origin
        means.append(float(np.vdot(group.part(coef), (totals @ group.in_data).T)))
    return tuple(one / sums.products.weight for one in means)
