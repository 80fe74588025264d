"""The table with a test for each term: in sequence, or of type II or III."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from leastwise.answers.comparing.nested import has_likelihood, likelihood_ratio, test_of_gain
from leastwise.answers.refits import Refits
from leastwise.answers.smooths import curves_of, test_figures
from leastwise.answers.term_hypotheses import (
    TYPES,
    TermHypothesis,
    check_type,
    no_test,
    term_hypotheses,
)
from leastwise.answers.wald import covariance_of, test_of, whiten
from leastwise.arrays import Floats
from leastwise.errors import Caveat, UsageError
from leastwise.inference.distributions import chi2_tail
from leastwise.inference.smooth_tests import SmoothTest
from leastwise.results import Fit

if TYPE_CHECKING:
    from leastwise.answers.likelihoods.restricted import Likelihood

_SCHEMA: dict[str, type[pl.DataType]] = {
    "term": pl.String,
    "sum_of_squares": pl.Float64,
    "df": pl.Int64,
    "df_denominator": pl.Int64,
    "statistic": pl.Float64,
    "p_value": pl.Float64,
    "test": pl.String,
    "type": pl.String,
    "mean_square": pl.Float64,
    "partial_eta_squared": pl.Float64,
}
_Row = dict[str, str | float | None]


class Residuals(NamedTuple):
    sum_of_squares: float
    df: float
    mean_square: float


class AnovaFrame(pl.DataFrame):
    """A frame that prints the residual row below itself."""

    residuals: Residuals | None = None

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self._footer()])

    def _repr_html_(self, *, _from_series: bool = False) -> str:
        return "".join([super()._repr_html_(), *(f"<p>{line}</p>" for line in self._footer())])

    def _footer(self) -> Iterator[str]:
        if self.residuals is not None:
            squares, df, mean = self.residuals
            df = round(df, 1)
            yield f"Residuals: sum of squares {squares:.6g} on {df:,} df, mean square {mean:.6g}"


@dataclass(frozen=True, eq=False)
class Anova:
    frame: AnovaFrame
    type: str
    warnings: list[Caveat]

    def to_dict(self) -> dict[str, object]:
        terms, residuals = self.frame["term"], self.frame.residuals
        figures = self.frame.drop("term", "type")
        return {
            **{one.name: dict(zip(terms, one, strict=True)) for one in figures},
            "type": self.type,
            "residuals": residuals and residuals._asdict(),
            "warnings": list(map(str, self.warnings)),
        }


def anova(fit: Fit, kind: int = 2, refits: Refits | None = None) -> Anova:
    """Wald tests or, given the `refits`, likelihood ratios. Smooths stay in the model while other
    terms are tested, and each has its own test, given all the rest."""
    check_type(kind)
    covariance = covariance_of(fit)
    tests = _wald_tests(fit, kind) if refits is None else _likelihood_tests(refits, kind)
    rows: list[_Row] = []
    for term, test in zip(fit.design.terms, tests, strict=True):
        plain = {"term": term.name, "type": TYPES[kind]} | test | _effect_sizes(fit, test)
        rows += [_smooth_row(fit, curve) for curve in curves_of(fit, term)] or [plain]
    fractional = {"df": fit.design.has_smooths, "df_denominator": fit.mixed is not None}
    floats = {name: pl.Float64 for name, is_fractional in fractional.items() if is_fractional}
    frame = AnovaFrame(rows, schema=_SCHEMA | floats)
    if (variance := _residual_variance(fit)) and covariance.has_one_df:
        frame.residuals = Residuals(variance * fit.df, _residual_df(fit), variance)
    untested = [str(row["term"]) for row in rows if row["df"] and row.get("statistic") is None]
    return Anova(frame, TYPES[kind], [no_test(untested)] if untested else [])


def _smooth_row(fit: Fit, curve: SmoothTest) -> _Row:
    row: _Row = {"term": curve.name, "type": TYPES[3], "df": curve.edf}
    if (figures := test_figures(fit, curve)) is not None:
        row |= zip(("statistic", "df", "df_denominator", "p_value"), figures, strict=True)
    return row | {"test": f"smooth {'F' if np.isfinite(fit.df) else 'chi-squared'}"}


def _residual_df(fit: Fit) -> float:
    return fit.df if fit.design.has_smooths else int(fit.df)


def _residual_variance(fit: Fit) -> float | None:
    """Where tests are ratios of mean squares. Those of two stages are not."""
    is_classical = covariance_of(fit).kind == "classical" and not fit.design.endogenous
    return fit.statistics.sigma**2 if is_classical and fit.statistics.sigma else None


def _effect_sizes(fit: Fit, test: _Row) -> _Row:
    """The mean square is F σ², and partial η² = SS / (SS + RSS) = F df / (F df + residual df)."""
    variance, sigma = _residual_variance(fit), fit.statistics.sigma
    statistic, df, residual_df = (test.get(name) for name in ("statistic", "df", "df_denominator"))
    if statistic is None or df is None or residual_df is None or sigma is None:
        return {}
    if covariance_of(fit).kind != "classical":
        return {}
    mean_square, explained = float(statistic) * sigma**2, float(statistic) * float(df)
    return {
        "sum_of_squares": mean_square * float(df),
        "mean_square": mean_square,
        "partial_eta_squared": explained / (explained + float(residual_df)) if variance else None,
    }


def _wald_tests(fit: Fit, kind: int) -> Iterator[_Row]:
    """In types I and II a term is tested in a model that lacks some others. Its statistic is
    that of the term and those together, less that of them alone."""
    whole = None  # in sequence, every later test is a stretch of the same factorisation
    for df, rows, _ in term_hypotheses(fit, kind):
        if rows is None:
            yield _wald_test(fit, df, None)
            continue
        found = _whiten_rows(fit, rows) if whole is None else whole.first(len(rows))
        if kind == 1:
            whole = found
        yield _wald_test(fit, df, found)


class _Whitened(NamedTuple):
    """Combinations of the coefficients, and each in standard errors given those before it.
    That is NaN for one that they and the binding constraints hold at 0."""

    rows: Floats
    values: Floats

    def first(self, count: int) -> _Whitened:
        return _Whitened(self.rows[:count], self.values[:count])


def _whiten_rows(fit: Fit, rows: Floats) -> _Whitened | None:
    covariance, used = covariance_of(fit), np.flatnonzero(rows.any(axis=0))
    if not (len(rows) and np.isfinite(covariance.std_errors[used]).all()):
        return None
    is_free, values = np.ones(len(rows), dtype=np.bool_), np.full(len(rows), np.nan)
    if fit.binding:
        if not fit.binding.allows_zero(rows):
            return None
        if not (is_free := fit.binding.leaves_free(rows)).any():
            return _Whitened(rows, values)
    own = rows[is_free][:, used]
    found = whiten(own @ fit.coef.ravel()[used], own @ covariance.factor[used], fit)
    if found is None:
        return None
    values[is_free] = found
    return _Whitened(rows, values)


def _wald_test(fit: Fit, count: int, found: _Whitened | None) -> _Row:
    """Of the last `count` combinations, given the others."""
    covariance = covariance_of(fit)
    name = "F" if np.isfinite(covariance.df) else "chi-squared"
    if found is not None and count:
        is_free = ~np.isnan(found.values)
        count, found = int(is_free[-count:].sum()), _Whitened(*(one[is_free] for one in found))
    if found is None or not count:
        is_known = covariance.has_one_df and name == "F"
        return {
            "df": count,
            "df_denominator": _residual_df(fit) if is_known else None,
            "test": name,
        }
    given, own = found.rows[:-count], found.rows[-count:]
    test = test_of("", found.values[-count:], covariance.joint_df(own, given))
    figures = ("df", "df_denominator", "statistic", "p_value")
    return {one: getattr(test, one) for one in figures} | {"test": name}


def _likelihood_tests(refits: Refits, kind: int) -> Iterator[_Row]:
    fit, terms = refits.fit, refits.fit.design.terms
    if not has_likelihood(fit):
        raise UsageError(
            "likelihood-ratio tests need a likelihood and the classical covariance, with no "
            "instruments.\nCall anova() without the data, for Wald tests under this model's errors."
        )
    if fit.settings.constraints is not None:
        raise UsageError(
            "under constraints, a likelihood ratio need not have its usual distribution.\n"
            "Call anova() without the data, for Wald tests that take those which bind as given."
        )
    if fit.mixed is not None:
        yield from _mixed_likelihood_tests(refits, kind)
        return
    whole = refits.refit_and_verify(fit.settings)[0]
    gain_of = _gains(cache(partial(_likelihood, refits)))

    @cache
    def without(names: frozenset[str]) -> Fit:
        return refits.without_terms(names).refit(fit.settings)[0] if names else whole

    for term, one in zip(terms, term_hypotheses(fit, kind), strict=True):
        if one.absent is not None:
            names = frozenset(terms[j].name for j in one.absent)
            yield likelihood_ratio(without(names | {term.name}), without(names), fit)
        elif np.isfinite(gain := gain_of(one)):
            yield test_of_gain(gain, one.df, fit)
        else:
            yield {"df": one.df}


def _likelihood(refits: Refits) -> Likelihood:
    from leastwise.answers.likelihoods import likelihood_of

    return likelihood_of(refits)


def _gains(likelihood: Callable[[], Likelihood]) -> Callable[[TermHypothesis], float]:
    """The rise in deviance under a hypothesis, or NaN. Each restricted fit is made once."""
    rises = {b"": 0.0}

    def rise(rows: Floats) -> float:
        if (key := rows.tobytes()) not in rises:
            own = likelihood()
            rises[key] = own.restricted(rows, np.zeros(len(rows)), own.optimum).rise
        return rises[key]

    def gain(one: TermHypothesis) -> float:
        if one.rows is None or not one.df:
            return np.nan
        return float(np.maximum(rise(one.rows) - rise(one.given), 0.0))

    return gain


def _mixed_likelihood_tests(refits: Refits, kind: int) -> Iterator[_Row]:
    from leastwise.answers.likelihoods.mixed import MixedLikelihood, check_mixed_likelihood

    fit = refits.fit
    check_mixed_likelihood(fit, "Call anova() without the data, for Wald tests.")
    refits.refit_and_verify(fit.settings)
    gain_of = _gains(cache(partial(MixedLikelihood, refits)))
    for one in term_hypotheses(fit, kind):
        row: _Row = {"df": one.df, "test": "likelihood ratio"}
        if np.isfinite(gain := gain_of(one) / (fit.statistics.dispersion or 1.0)):
            row |= {"statistic": gain, "p_value": float(chi2_tail(gain, one.df))}
        yield row
