"""The one step from any solver's estimate to a fit: its statistics and its covariance."""

from __future__ import annotations

import math
from dataclasses import replace

from leastwise.errors import quoted
from leastwise.formula import Design
from leastwise.inference.covariance import Covariance
from leastwise.inference.sandwich import SANDWICHES, Clustered
from leastwise.inference.statistics import Statistics
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.results import Fit, Settings
from leastwise.running.stream import Stream, merge
from leastwise.solvers import Estimate
from leastwise.solvers.problem import Bread
from leastwise.summaries.census import Census


def inferred(
    estimate: Estimate, design: Design, census: Census, loss: Loss, settings: Settings
) -> Fit:
    statistics = Statistics.of(estimate, loss, census.rows, design.intercept)
    shared = vars(estimate).keys() & Fit.__dataclass_fields__.keys()
    fit = Fit(
        design=design,
        settings=settings,
        loss=loss,
        census=census,
        statistics=statistics,
        iterations=len(estimate.history.loss) if estimate.history else None,
        **{name: getattr(estimate, name) for name in shared},
    )
    doubts = []
    if statistics.rank == census.rows:
        doubts.append(
            "there are as many coefficients as rows, so the fit passes through every row and has "
            "no standard errors.\nUse fewer terms or more rows."
        )
    elif loss.is_quadratic and estimate.loss_sum == estimate.gain == 0:
        doubts.append(
            f"{quoted(design.response_name)} is the same in every row: there is nothing to explain."
        )
    if estimate.bread is not None and census.rows > (statistics.rank or math.inf):
        fit = _with_covariance(fit, estimate.bread, estimate.rows)
    elif settings.is_robust:
        doubts.append("this fit has no standard errors, so cov and cluster had no effect.")
    return replace(fit, warnings=(*fit.warnings, *doubts))


def _with_covariance(fit: Fit, bread: Bread, batches: Stream[Batch] | None) -> Fit:
    stats, settings, rows, factor = (
        fit.statistics,
        fit.settings,
        fit.census.rows,
        bread.variances.factor,
    )
    df = math.inf if stats.sigma is None else rows - (stats.rank or 0)
    kind = settings.cov if settings.cluster is None else "cluster"
    if kind == "classical" and stats.sigma is None and not fit.loss.is_likelihood:
        kind = "hc0"  # the inverse Hessian is a covariance only under a likelihood
    sandwich = Clustered() if kind == "cluster" else SANDWICHES[kind]
    if sandwich is None:
        scale = 1.0 if stats.sigma is None else stats.sigma
        return replace(fit, covariance=Covariance(scale * factor, df, kind, None, bread.unknown))
    assert batches is not None
    meat = sandwich.meat(bread, batches, rows)
    df, unknown = meat.clusters - 1 if meat.clusters else df, merge(bread.unknown, meat.unknown)
    f_statistic = None
    if stats.f_statistic and bread.whitened is not None and unknown is None:
        f_statistic = meat.wald(bread.whitened[fit.design.intercept :])
    return replace(
        fit,
        covariance=Covariance(factor @ meat.root, df, kind, meat.clusters, unknown),
        statistics=replace(stats, f_statistic=f_statistic),
        warnings=(*fit.warnings, *meat.warnings),
    )
