"""Intervals that need the training rows: from the profile likelihood, or by the bootstrap."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from leastwise.answers.comparing.nested import has_likelihood
from leastwise.answers.estimates import Estimates
from leastwise.answers.expressions import Expression, expressions
from leastwise.answers.likelihoods import likelihood_of
from leastwise.answers.profile import profile_interval
from leastwise.answers.refits import Refits
from leastwise.answers.resampling import bootstrap, check_resampling
from leastwise.answers.smooths import refuse_basis
from leastwise.answers.wald import covariance_of
from leastwise.arrays import Floats
from leastwise.dataset import Given
from leastwise.errors import Caveat, UsageError, as_whole_number, counted, listed, option, quoted
from leastwise.results import Fit
from leastwise.results.fit import check_level
from leastwise.running.progress import progress

if TYPE_CHECKING:
    from distributed import Client

_DRAWS = 1_999  # so that the ends of a 95% interval are the 50th from either side
_MOST_DRAWS = 1_000_000
_FEW_CLUSTERS = 30
_SHORT_GROUP = 10  # rows to an absorbed level; with pairs, intervals are some 40% too wide
_Ends = tuple[Floats, list[Caveat]]  # expressions × [low, high]


def intervals(
    fit: Fit,
    given: Given,
    of: str | Sequence[str] | None = None,
    method: str = "profile",
    level: float = 0.95,
    exponentiate: bool = False,
    draws: int | None = None,
    seed: int | None = None,
    batch_rows: int | None = None,
    client: Client | None = None,
) -> Estimates:
    check_level(level)
    _check_method(fit, method, draws, seed)
    if exponentiate:
        _ = fit.ratio_log  # a refusal comes before the work
    if of is None:
        places, spelled = np.flatnonzero(~fit.is_basis).tolist(), fit.names(exponentiate)
        wanted = [Expression.of_coefficient(fit, place) for place in places]
        names = [spelled[place] for place in places]
    else:
        wanted = expressions(of, fit)
        names = [one.name for one in wanted]
        refuse_basis(fit, np.concatenate([one.named for one in wanted]))
    estimates = np.array([one.at(fit.estimates)[0] for one in wanted])
    known = [one for one, value in zip(wanted, estimates, strict=True) if np.isfinite(value)]
    refits = Refits.of(fit, given, None, batch_rows, client)
    ends = np.full((len(wanted), 2), np.nan)
    if method == "profile":
        title = f"From the profile likelihood{', and not REML’s' if fit.is_restricted else ''}"
        ends[np.isfinite(estimates)], warnings = _by_profile(refits, known, level)
    else:
        draws = _DRAWS if draws is None else draws
        seed = fit.settings.seed if seed is None else seed
        units = "clusters" if fit.settings.cluster else "rows"
        title = f"From {draws:,} bootstrap draws of the {units}"
        ends[np.isfinite(estimates)], warnings = _by_bootstrap(refits, known, level, draws, seed)
    if dropped := [one.name for one in wanted if one not in known]:
        what = f"there is no estimate for {listed(dropped, most=5)}, since the fit dropped a term."
        warnings.append(Caveat("dropped_term", what, "The model's warnings say why."))
    table = {"estimate": estimates, "conf_low": ends[:, 0], "conf_high": ends[:, 1]}
    with np.errstate(over="ignore"):
        table = fit.exponentiated(table) if exponentiate else table
    frame = pl.DataFrame({"term": names, **table}, nan_to_null=True)
    return Estimates(title, frame, names, warnings, level)


def _check_method(fit: Fit, method: str, draws: int | None, seed: int | None) -> None:
    if method not in ("profile", "bootstrap"):
        raise UsageError(
            f"there is no method {quoted(method)} for intervals.\n"
            "Choose 'profile' or 'bootstrap'. `tidy` has those from the standard errors."
        )
    if fit.is_shrunk:
        raise UsageError(
            "a penalty or a choice of components biases the coefficients, and intervals around "
            "them would not cover the truth.\nFit the terms without either."
        )
    if fit.settings.constraints is not None:
        raise UsageError(
            "near a constraint, neither the profile nor the bootstrap keeps its level.\n"
            "Use the intervals of `tidy`, or fit without the constraints."
        )
    if fit.covariance is None:
        raise UsageError(
            "these intervals need a model that has standard errors, and this has none, as when "
            "classes are wholly separated, or there are too few rows.\nIts warnings say why."
        )
    if method == "bootstrap":
        check_resampling(fit)
        if seed is not None:
            as_whole_number("seed", seed, 0)
        if not (draws is None or (isinstance(draws, Integral) and 0 < draws <= _MOST_DRAWS)):
            raise UsageError(f"draws must be a whole number up to {_MOST_DRAWS:,}, not {draws!r}.")
    elif draws is not None or seed is not None:
        raise UsageError(
            "draws and seed are for the bootstrap.\n"
            f"Leave them out, or pass {option('method', 'bootstrap')}."
        )
    elif not has_likelihood(fit):
        raise UsageError(
            "a profile needs a likelihood and the classical covariance, with no instruments.\n"
            f"Pass {option('method', 'bootstrap')}, or use the intervals of `tidy`."
        )
    elif fit.mixed is not None:
        from leastwise.answers.likelihoods.mixed import check_mixed_likelihood

        check_mixed_likelihood(fit, "Use the intervals of `tidy` or `test`.")


def _by_profile(refits: Refits, wanted: list[Expression], level: float) -> _Ends:
    refits.refit_and_verify(refits.fit.settings)
    likelihood, ends, warnings = likelihood_of(refits), np.empty((len(wanted), 2)), []
    with progress("profile") as show:
        for place, one in enumerate(wanted):
            show(place / len(wanted), f"interval {place + 1:,} of {len(wanted):,}")
            ends[place] = profile_interval(refits.fit, likelihood, one, level)
    if endless := [one.name for one, own in zip(wanted, ends, strict=True) if np.isinf(own).any()]:
        what = (
            f"the rows set no bound to {listed(endless, most=5)} on one side at least, as when "
            "classes are separated, or a denominator could be 0."
        )
        warnings.append(Caveat("unbounded_interval", what))
    if failed := [one.name for one, own in zip(wanted, ends, strict=True) if np.isnan(own).any()]:
        what = f"an end is missing for {listed(failed, most=5)}, since its search did not converge."
        warnings.append(Caveat("not_converged", what, f"Try {option('method', 'bootstrap')}."))
    return ends, warnings


def _by_bootstrap(
    refits: Refits, wanted: list[Expression], level: float, draws: int, seed: int
) -> _Ends:
    """The percentile interval: of B draws in order, the (B + 1) α / 2-th from either end."""
    tail = (1 - level) / 2
    if draws < (fewest := int(np.ceil(1 / tail - 1 - 1e-9))):
        raise UsageError(
            f"{counted(draws, 'draw')} cannot show the ends of a {100 * level:g}% interval.\n"
            f"Pass {option('draws', 50 * (fewest + 1) - 1)}."
        )
    estimates, ends = bootstrap(refits, draws, seed), np.full((len(wanted), 2), np.nan)
    lost = {}
    for place, one in enumerate(wanted):
        values = one.values(estimates)
        if len(values := values[np.isfinite(values)]) < draws:
            lost[one.name] = draws - len(values)
        if len(values) >= max(draws / 2, fewest):
            ends[place] = np.quantile(values, [tail, 1 - tail], method="weibull")
    return ends, list(_doubts(refits.fit, wanted, lost, draws))


def _doubts(
    fit: Fit, wanted: list[Expression], lost: dict[str, int], draws: int
) -> Iterator[Caveat]:
    if lost:
        yield Caveat(
            "lost_draws",
            f"up to {max(lost.values()):,} of {draws:,} draws give no value for "
            f"{listed(lost, most=5)}, as when a draw lacks a rare level. The intervals are of the "
            "other draws, and there are none where those are under half.",
        )
    if unknown := [one.name for one in wanted if np.isnan(fit.std_errors[one.named]).any()]:
        yield Caveat(
            "no_standard_errors",
            f"the model has no standard error for {listed(unknown, most=5)}, and the bootstrap "
            "fails for the same reason: do not rely on such an interval.",
            "The model's warnings say why.",
        )
    name, levels = max((fit.absorbed or {"": 0}).items(), key=lambda pair: pair[1])
    if not fit.settings.cluster and fit.census.rows < _SHORT_GROUP * levels:
        yield Caveat(
            "short_groups",
            f"drawing rows breaks up the small groups of {quoted(name)}, so these intervals are "
            "too wide.",
            f"Fit with {option('cluster', name)}, and whole groups are drawn.",
        )
    if (clusters := covariance_of(fit).clusters) and clusters < _FEW_CLUSTERS:
        yield Caveat(
            "few_clusters",
            f"with only {clusters} clusters to draw from, these intervals are too narrow.",
            "For least squares, `robustness` has the wild cluster bootstrap, which suits few.",
        )
