"""Tests of added columns that allow for the dependence among rows which a fit declared."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.diagnostics.checks.span import Span
from leastwise.diagnostics.sample import Sample
from leastwise.inference.distributions import f_tail
from leastwise.results import Fit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FEWEST_STRETCHES = 6
_LEAST_REMAINDER = 1e-6  # of 1 − leverage


@dataclass(frozen=True)
class FTest:
    statistic: float  # NaN where the groups are too few for so many columns
    df: int
    df_denominator: float

    @property
    def p_value(self) -> float:
        return float(f_tail(self.statistic, self.df, self.df_denominator))

    @property
    def p_value_or_1(self) -> float:
        return 1.0 if math.isnan(self.statistic) else self.p_value


@dataclass(frozen=True, eq=False)
class Dependence:
    """The groups within which errors may go together: each row's, from 0, in each way.

    Under Newey–West errors they are stretches of consecutive times. Tests on those hold their
    level far better than on the kernel's estimate, whose few lags miss much of a slow series.
    """

    ways: list[Ints]

    @classmethod
    def of(cls, fit: Fit, sample: Sample) -> Dependence:
        figures, covariance = sample.figures, fit.covariance
        if "cluster" in figures:
            return cls([np.unique(keys, return_inverse=True)[1] for keys in figures["cluster"].T])
        if covariance is None or covariance.lags is None:
            return cls([])
        times, ranks = np.unique(figures.get("time", figures["position"]), return_inverse=True)
        fitted_times = covariance.df + 1
        stretches = min(math.sqrt(fitted_times), fitted_times / (2 * (covariance.lags + 1)))
        count = min(max(int(stretches), _FEWEST_STRETCHES), len(times))
        return cls([ranks * count // len(times)])

    def test(self, span: Span, directions: Floats, residuals: Floats) -> FTest:
        """Whether orthonormal `directions` D add to the span, whose `residuals` e are scaled.

        With a = Dᵀe and its covariance V on ν degrees of freedom, aᵀ V⁻¹ a is taken for
        Hotelling's T², so that F = T² (ν − q + 1) / (ν q) (Tipton and Pustejovsky, 2015).
        """
        along, count = directions.T @ residuals, directions.shape[1]
        if not 0 < count < min((int(way.max()) + 1 for way in self.ways), default=len(residuals)):
            return FTest(math.nan, count, math.nan)
        errors = residuals - directions @ along
        covariance, df = self._covariance(span, directions, errors, are_new=True)
        if not (free := df - count + 1) > 0:
            return FTest(math.nan, count, math.nan)
        covariance += (1e-14 * along @ along + np.finfo(float).tiny) * np.eye(count)
        squares = float(along @ np.linalg.solve(covariance, along))
        return FTest(squares * free / (df * count), count, free)

    def variance(self, span: Span, direction: Floats, errors: Floats) -> float:
        """Of d·e, for a direction d of length 1 that lies within the span."""
        return float(self._covariance(span, direction[:, None], errors, are_new=False)[0].item())

    def among(self, is_kept: Mask) -> Dependence:
        return Dependence([way[is_kept] for way in self.ways])

    def _covariance(
        self, span: Span, directions: Floats, errors: Floats, are_new: bool
    ) -> tuple[Floats, float]:
        """Of Dᵀe, and its degrees of freedom: those of the way that has fewest.

        It is HC2's, and whatever each way has in excess of that. Directions that `are_new` to the
        span add to its leverages.
        """
        leverage = span.leverage + np.sum(directions**2, axis=1) if are_new else span.leverage
        by_rows = _meat(directions * errors[:, None], leverage)
        total, df = by_rows.copy(), float(span.free - directions.shape[1])
        for way in self.ways:
            by_groups, own_df = _within_groups(way, span, directions, errors, are_new)
            values, vectors = np.linalg.eigh(by_groups - by_rows)
            total += (vectors * np.maximum(values, 0.0)) @ vectors.T
            df = min(df, own_df)
        return total, df


def _within_groups(
    way: Ints, span: Span, directions: Floats, errors: Floats, are_new: bool
) -> tuple[Floats, float]:
    """V = Σ sg sgᵀ / (1 − hg), where sg = Dgᵀ eg and hg is the group's leverage along Dg.

    With Ag = Dgᵀ Dg, Satterthwaite's degrees of freedom are q (q + 1) / Σ (tr Ag² + (tr Ag)²).
    """
    traces = np.bincount(way, np.sum(directions**2, axis=1))
    squares, fitted = np.zeros((2, len(traces)))
    for direction in directions.T:
        pooling = _group_sum_matrix(way, direction)
        squares += np.sum((pooling @ directions) ** 2, axis=1)
        fitted += span.projected_squares(pooling)
    leverage = (fitted + squares if are_new else fitted) / np.maximum(traces, np.finfo(float).tiny)
    count = directions.shape[1]
    df = count * (count + 1) / float(squares.sum() + traces @ traces)
    return _meat(_group_sum_matrix(way, errors) @ directions, leverage), df


def _meat(scores: Floats, leverage: Floats) -> Floats:
    scaled = scores / np.sqrt(np.maximum(1 - leverage, _LEAST_REMAINDER))[:, None]
    return np.asarray(scaled.T @ scaled)


def _group_sum_matrix(way: Ints, values: Floats) -> csr_array:
    """Groups × rows, with each row's value in its group's place."""
    from scipy.sparse import csr_array

    return csr_array((values, (way, np.arange(len(way)))))
