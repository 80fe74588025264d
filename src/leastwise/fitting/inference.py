"""The one step from any solver's estimate to a fit: its statistics and its covariance."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat, listed, option, quoted
from leastwise.formula import Design
from leastwise.inference.covariance import Covariance
from leastwise.inference.draws import Draws
from leastwise.inference.sandwich import SANDWICHES, Clustered, Counts, Meat, Sandwich
from leastwise.inference.sandwich.robust import Robust
from leastwise.inference.statistics import Statistics, other_parameters
from leastwise.responses import Response
from leastwise.results import Fit, Settings
from leastwise.running.stream import merge
from leastwise.solvers import Estimate
from leastwise.summaries.census import Census


def make_fit(estimate: Estimate, design: Design, census: Census, settings: Settings) -> Fit:
    asked, draws = settings, None
    if settings.cov == "auto":
        cov, draws = _default_cov(estimate, design.response, settings)
        settings = replace(settings, cov=cov)
    statistics = Statistics.of(
        estimate,
        estimate.events or census.effective_rows,
        design.intercept,
        is_quasi=settings.cov == "quasi",
        saturated=None if draws is None else draws.saturated,
    )
    if settings.has_sampling_weights:  # the weighted sum is then no true likelihood
        statistics = replace(statistics, aic=None, bic=None)
    shared = vars(estimate).keys() & Fit.__dataclass_fields__.keys()
    fit = Fit(
        design=design,
        settings=settings,
        census=census,
        statistics=statistics,
        iterations=len(estimate.history.loss) if estimate.history else None,
        **{name: getattr(estimate, name) for name in shared},
    )
    warnings = []
    if estimate.binding:  # the constant alone may break them, and then is no special case
        fit = replace(fit, statistics=replace(statistics, f_statistic=None))
    if design.later_parts:
        fit = replace(fit, statistics=_statistics_of_slopes(statistics, estimate, design))
    # Only the errors of a likelihood with no dispersion learn nothing from the residuals.
    needs_spare_rows = settings.is_robust or not fit.loss.is_likelihood
    lacks_rows = needs_spare_rows and (statistics.rank or 0) >= census.effective_rows
    if lacks_rows:
        warnings.append(
            Caveat(
                "exact_fit",
                "there are as many coefficients as rows, so the fit passes through every row and "
                "has no standard errors.",
                "Use fewer terms or more rows.",
            )
        )
    elif fit.is_least_squares and estimate.loss_sum == estimate.gain == 0:
        warnings.append(
            Caveat(
                "constant_response",
                f"{quoted(design.response_name)} is the same in every row: there is nothing to "
                "explain.",
            )
        )
    if draws is not None and draws.are_whole:
        warnings += _about_overdispersion(fit, draws)
    if estimate.bread is not None and statistics.rank and not lacks_rows:
        fit = _with_covariance(fit, estimate) if estimate.bread.whitener.shape[1] else fit
        if fit.binding and fit.covariance:
            factor = np.where(fit.binding.is_fixed[:, None], 0.0, fit.covariance.factor)
            fit = replace(fit, covariance=replace(fit.covariance, factor=factor))
    elif asked.is_robust:
        warnings.append(
            Caveat(
                "covariance_unused",
                "this fit has no standard errors, so cov and cluster had no effect.",
            )
        )
    return replace(fit, warnings=(*fit.warnings, *warnings))


def _default_cov(
    estimate: Estimate, response: Response, settings: Settings
) -> tuple[str, Draws | None]:
    """Classical errors, but robust ones where the rows cannot be draws of the likelihood."""
    loss = estimate.loss
    if settings.is_robust or estimate.bread is None or estimate.rows is None:
        return "classical", None
    if settings.class_weight is not None:
        return "hc1", None
    is_checked = response.may_be_fractional(loss, settings.weights is not None)
    if not (is_checked or loss.loss_with_theta):
        return "classical", None
    draws = Draws.of(estimate, response)
    return "classical" if draws.are_whole else "hc1", draws


def _about_overdispersion(fit: Fit, draws: Draws) -> Iterator[Caveat]:
    if other_parameters(fit.loss):  # it has fitted the variance too
        return
    if ratio := draws.overdispersion(fit.census.rows, fit.statistics.rank or 0):
        cure = f"Pass {option('cov', 'hc1')} for errors that allow for it. The coefficients stay."
        if other := fit.loss.loss_with_theta:
            cure = f"Pass {option('loss', other)}, since here the coefficients are biased too."
        elif fit.design.groupings:  # they take no robust errors
            cure = "Number the rows in a column, and add (1 | that column)."
            if not fit.loss.classifies:
                cure = f"Pass {option('loss', 'negative_binomial')}, which allows for it."
        yield Caveat(
            "overdispersion",
            f"{quoted(fit.design.response_name)} is overdispersed: its variance is about "
            f"{ratio:,.1f} times what the loss {quoted(fit.loss.name)} allows, so the standard "
            f"errors are about {math.sqrt(ratio):,.1f} times too small.",
            cure,
        )


def _statistics_of_slopes(statistics: Statistics, estimate: Estimate, design: Design) -> Statistics:
    """F tests the terms alone, and two-stage least squares maximises no likelihood."""
    whitened = None if estimate.bread is None else estimate.bread.whitened
    slopes = np.zeros(0) if whitened is None else _without_intercept(whitened, design)
    is_defined = len(slopes) and statistics.sigma
    f_statistic = float(np.mean(slopes**2)) / (statistics.sigma or 0) ** 2 if is_defined else None
    if design.endogenous:
        statistics = replace(statistics, log_likelihood=None, aic=None, bic=None)
    return replace(statistics, f_statistic=f_statistic)


def _without_intercept(whitened: Floats, design: Design) -> Floats:
    return whitened[1:] if design.intercept else whitened


def sandwich_kind(settings: Settings) -> str:
    if settings.strata is not None:
        return "stratified"
    if settings.cluster is not None and settings.cov != "jackknife":
        return "cluster"
    return settings.cov if settings.is_robust else "classical"


def meat_of(kind: str, estimate: Estimate, rows: int, lags: int | None) -> Meat | None:
    """None for the classical kinds, whose meat is a dispersion times the identity."""
    if (sandwich := _sandwich(kind)) is None:
        return None
    if isinstance(sandwich, Robust) and estimate.loss.in_units_of_y and estimate.edf is None:
        sandwich = replace(sandwich, ignores_curvature=not estimate.loss.is_quadratic)
    assert estimate.bread is not None
    assert estimate.rows is not None
    columns, absorbed = estimate.bread.whitener.shape[1], estimate.absorbed.rank
    columns = columns if estimate.edf is None else min(round(estimate.edf), rows - 1)
    # The clustered count ignores islands, so with very few rows it can pass their number.
    if kind in ("cluster", "stratified") and columns + estimate.absorbed.clustered_rank < rows:
        absorbed = estimate.absorbed.clustered_rank
    counts = Counts(rows, columns + absorbed, lags)
    meat, prior = sandwich.meat(estimate.bread, estimate.rows, counts), estimate.bread.prior
    return meat if prior is None else replace(meat, matrix=meat.matrix + prior)


def _sandwich(kind: str) -> Sandwich | None:
    if kind == "stratified":
        from leastwise.inference.sandwich.stratified import Stratified

        return Stratified()
    return Clustered() if kind == "cluster" else SANDWICHES[kind]


def _with_covariance(fit: Fit, estimate: Estimate) -> Fit:
    stats, settings, loss, rows = fit.statistics, fit.settings, fit.loss, fit.census.rows
    bread = estimate.bread
    assert bread is not None
    is_scaled = stats.sigma is not None or loss.has_dispersion or settings.cov == "quasi"
    uses_t = is_scaled or (loss.in_units_of_y and fit.response.has_residuals)
    df = fit.census.effective_rows - (stats.rank or 0) if uses_t else math.inf
    kind = sandwich_kind(settings)
    if kind == "classical" and stats.dispersion is None:
        kind = loss.default_sandwich  # the inverse Hessian is a covariance only under a likelihood
    if (meat := meat_of(kind, estimate, rows, settings.lags)) is None:
        scale = stats.sigma or math.sqrt(stats.dispersion or 0.0)
        return replace(
            fit, covariance=Covariance(scale * bread.factor, df, kind, None, bread.unknown)
        )
    unknown = merge(bread.unknown, meat.unknown if np.any(meat.unknown) else None)
    df = meat.test_df(df)
    f_statistic = None
    if stats.f_statistic and bread.whitened is not None and unknown is None:
        f_statistic = meat.wald(_without_intercept(bread.whitened, fit.design))
    covariance = Covariance(bread.factor @ meat.root, df, kind, meat.clusters, unknown, meat.lags)
    return replace(
        fit,
        covariance=covariance,
        statistics=replace(stats, f_statistic=f_statistic),
        warnings=(*fit.warnings, *meat.warnings, *_meat_warnings(fit, meat)),
    )


def _meat_warnings(fit: Fit, meat: Meat) -> Iterator[Caveat]:
    for warning, is_meant in meat.term_warnings.items():
        marked = fit.by_term(np.where(is_meant, fit.coef.ravel(), np.nan))
        if len(places := np.flatnonzero(~(np.isnan(marked) | fit.is_basis))):
            terms = listed(map(fit.term, places.tolist()), most=3)
            yield replace(warning, what=warning.what.format(terms=terms))
