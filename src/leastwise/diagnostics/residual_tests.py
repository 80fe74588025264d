"""The tests of residuals that papers cite by name. Those of least squares take one pass."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from operator import attrgetter

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.dataset import Given
from leastwise.diagnostics.checks import Case
from leastwise.diagnostics.checks.span import Span, one_score_problem, working_problem
from leastwise.diagnostics.examination import gather_case, missing_role
from leastwise.diagnostics.hazards import ProportionalHazards
from leastwise.diagnostics.measures import Influence, read_rows
from leastwise.errors import DataError, UsageError, counted
from leastwise.inference.distributions import chi2_tail, f_tail
from leastwise.losses.cox import Cox
from leastwise.matrix import Batch, Matrix
from leastwise.results import Fit
from leastwise.running.stream import merge
from leastwise.summaries import CrossProducts, factorise

_SCHEMA: dict[str, type[pl.DataType]] = {
    "test": pl.String,
    "of": pl.String,
    "statistic": pl.Float64,
    "df": pl.Int64,
    "df_denominator": pl.Int64,
    "p_value": pl.Float64,
}


def residual_tests(fit: Fit, given: Given, lags: int = 1) -> pl.DataFrame:
    """Rows are taken in their order, each scaled by the root of its weight."""
    if isinstance(fit.loss, Cox):
        return _of_hazards(fit, given, lags)
    _check(fit, lags)
    rows = read_rows(fit, given)
    influence, sums = Influence.of(fit, rows), None
    series = _Series(int(influence.rank), int(lags))
    for some in rows:
        if len(batch := some.batch):
            sums = merge(sums, _sums(influence, series, batch))
    n, free = fit.census.rows, fit.census.rows - int(influence.rank)
    if not (sums and sums[0].rows == n and math.isclose(series.squares, free, rel_tol=1e-5)):
        raise _other_rows(fit)
    spread, curve, lagged = (factorise(one, intercept=one is sums[0]) for one in sums)
    count, explained = int(spread.kept[1:].sum()), float(np.sum(spread.projection[1:] ** 2))
    pagan = n * explained / (explained + spread.residual_squares or 1.0)
    powers, gain = int(curve.kept[-3:].sum()), float(np.sum(curve.projection[-3:] ** 2))
    left = free - powers
    reset = gain / powers / (free - gain) * left if 0 < powers < free else math.nan
    godfrey = n * float(np.sum(lagged.projection**2)) / free
    watson, chance = series.durbin_watson(n)
    table: list[tuple[object, ...]] = [
        ("Breusch-Pagan", "equal spread", pagan, count, None, float(chi2_tail(pagan, count))),
        ("RESET", "no missed curve", reset, powers, left, float(f_tail(reset, powers, left))),
        ("Durbin-Watson", "no positive autocorrelation", watson, None, None, chance),
        (
            "Breusch-Godfrey",
            "no autocorrelation",
            godfrey,
            lags,
            None,
            float(chi2_tail(godfrey, lags)),
        ),
    ]
    if fit.settings.cluster or fit.settings.cov == "newey-west":
        wald = _under_dependence(gather_case(fit, rows)[0])
        table[:2] = [(*row[:2], *own) for row, own in zip(table, wald, strict=False)]
    return pl.DataFrame(table, schema=_SCHEMA, orient="row").fill_nan(None)


def _of_hazards(fit: Fit, given: Given, lags: int) -> pl.DataFrame:
    if lags != 1:
        raise UsageError("lags is for the tests of least squares.\nLeave it out.")
    if not (fit.is_optimum and fit.covariance):
        raise UsageError(
            "the test of proportional hazards needs a fit that has terms with standard errors.\n"
            "Fit without a penalty, smooths or constraints, and heed any warnings."
        )
    batches = read_rows(fit, given).map(attrgetter("batch"))
    if fit.settings.cluster and batches.sum(_lacks_clusters):
        raise UsageError("the model has clusters and these rows have none.\nGive that column too.")
    found = ProportionalHazards.of(fit, batches)
    if not math.isclose(found.log_likelihood, fit.statistics.log_likelihood or 0, rel_tol=1e-7):
        raise _other_rows(fit)
    table = [
        ("Grambsch-Therneau", f"proportional hazards in {term or 'all terms'}", value, df, None, p)
        for term, value, df, p, _ in found.tests()
    ]
    return pl.DataFrame(table, schema=_SCHEMA, orient="row").fill_nan(None)


def _lacks_clusters(batch: Batch) -> bool:
    return batch.roles.cluster is None


def _other_rows(fit: Fit) -> DataError:
    return DataError(
        f"these are not the {counted(fit.census.rows, 'row')} that the model was fitted to.\n"
        "Pass the training data."
    )


def _under_dependence(case: Case) -> Iterator[tuple[float, int, int | None, float]]:
    """Wald's forms of Breusch–Pagan and RESET, on the typical rows: F, its df, and p."""
    if case.missing_role:
        cause, cure = missing_role(case)
        raise UsageError(f"the tests cannot allow for dependence, since {cause}\n{cure}")
    batch, scores, loss = one_score_problem(case.fit, case.batch, 0)
    problem = working_problem(batch, scores, loss)[0]
    model, constant = Span.of(problem, case.fit.design.intercept), Span.of_constant(len(batch))
    errors = model.outside(problem.y[:, None])
    fitted = _standardized_scores(case.fit, case.typical.figures["score"])
    whitened = batch.x.matvec(model.whitener)  # as they are, x:g and g may be nearly alike
    for span, columns, residuals in (
        (constant, whitened, constant.outside(errors**2)),
        (model, np.c_[fitted**2, fitted**3], errors),
    ):
        test = case.dependence.test(span, span.directions(columns), residuals[:, 0])
        if not test.df_denominator >= 1:
            yield math.nan, test.df, None, math.nan
        else:
            test = replace(test, df_denominator=int(test.df_denominator))
            yield test.statistic, test.df, int(test.df_denominator), test.p_value


def _standardized_scores(fit: Fit, scores: Floats) -> Floats:
    """Beside a constant, centred fitted values span the same columns, and keep their digits."""
    centre = fit.products.response_mean if fit.products and fit.design.intercept else 0.0
    return np.asarray((scores[:, None] - centre) / (fit.response_spread or 1.0))


def _check(fit: Fit, lags: int) -> None:
    is_least_squares = fit.is_least_squares and fit.is_optimum and fit.statistics.sigma
    if not (is_least_squares and fit.has_leverages) or fit.settings.frequency:
        raise UsageError(
            "these tests are for ordinary or weighted least squares that leaves residuals, with no "
            "penalty, smooths, random effects, binding constraint, frequencies or '|'.\n"
            "Use `findings`, which serves every model."
        )
    free = fit.census.rows - (fit.statistics.rank or 0)
    if not (isinstance(lags, Integral) and 0 < lags < min(free, 1_000)):
        raise UsageError(f"lags must be from 1 to {min(free, 1_000) - 1:,}, not {lags!r}.")


class _Series:
    """Sums over successive rows of the residuals e and the orthonormal columns z."""

    def __init__(self, rank: int, lags: int) -> None:
        self.earlier = np.zeros(lags)  # the latest residuals; before the first row, zeros
        self.last, self.step = np.zeros((0, rank + 1)), np.zeros((1, rank))
        self.steps = np.zeros((rank + 1, rank + 1))  # Σ Δ[z, e] Δ[z, e]ᵀ
        self.bends = self.squares = 0.0  # Σ ‖Δ²z‖² and Σ e²

    def add(self, z: Floats, errors: Floats) -> Floats:
        """Gives the lagged residuals of these rows."""
        table = np.vstack([self.last, np.c_[z, errors]])
        steps, known = np.diff(table, axis=0), np.r_[self.earlier, errors]
        slopes = np.vstack([self.step, steps[:, :-1]])
        self.steps += steps.T @ steps
        self.bends += float(np.sum(np.diff(slopes, axis=0) ** 2))
        self.squares += float(errors @ errors)
        self.last, self.step, self.earlier = table[-1:], slopes[-1:], known[len(errors) :]
        return np.lib.stride_tricks.sliding_window_view(known[:-1], len(self.earlier))

    def durbin_watson(self, n: int) -> tuple[float, float]:
        """d = Σ (Δe)² / Σ e², and P(D ≤ d) from the beta law on [0, 4] with D's exact mean and
        variance given the columns (Durbin and Watson, 1971)."""
        from scipy.special import betainc

        among, free = self.steps[:-1, :-1], n - len(self.steps) + 1
        first = 2 * (n - 1) - np.trace(among)
        second = 2 * (3 * n - 4) - 2 * (self.bends + np.sum(self.step**2)) + np.sum(among**2)
        mean = first / free
        size = mean * (4 - mean) * free * (free + 2) / (2 * (second - first * mean)) - 1
        d = float(self.steps[-1, -1] / self.squares)
        return d, float(betainc(size * mean / 4, size * (1 - mean / 4), d / 4))


def _sums(influence: Influence, series: _Series, batch: Batch) -> tuple[CrossProducts, ...]:
    """Of e² on the columns (Koenker's form); of e on them and the fitted values' square and cube;
    and of e on them and its own lags."""
    fit, roots, found = influence.fit, np.sqrt(batch.row_weights)[:, None], influence(batch)
    errors, z = found.weighted / (fit.statistics.sigma or 1.0), batch.x.matvec(influence.whitener)
    fitted = _standardized_scores(fit, found.scores)
    wider = [
        np.c_[z, fitted**2, fitted**3] * roots,
        np.c_[z * roots, series.add(z * roots, errors)],
    ]
    spread = CrossProducts.of(Batch(batch.x, errors**2), depth=1)
    return spread, *(CrossProducts.of(Batch(Matrix.of(x), errors), depth=1) for x in wider)
