"""The covariance of the coefficients, kept as a factor: it stays accurate where V would not."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.inference.distributions import critical_value, t_tails
from leastwise.summaries.variances import RowVariances


@dataclass(frozen=True, eq=False)
class Covariance:
    """V = F Fᵀ, with a row of F for each coefficient of [1, x], output by output."""

    factor: Floats
    df: float  # of Student's t for its tests; infinite where they are normal
    kind: str = "classical"
    clusters: int | None = None  # of the way that has fewest
    unknown: Mask | None = None  # coefficients whose variance the data do not settle
    lags: int | None = None
    # Where V rests on estimated variances: matrices D, such that V moves by F D Fᵀ for one standard
    # error in each of some independent directions. The dispersion, on `df`, is one more.
    drifts: Floats | None = None

    @cached_property
    def std_errors(self) -> Floats:
        errors: Floats = np.linalg.norm(np.ascontiguousarray(self.factor), axis=1)
        return errors if self.unknown is None else np.where(self.unknown, np.nan, errors)

    @cached_property
    def of_scores(self) -> RowVariances:
        return RowVariances(self.factor)

    @property
    def has_one_df(self) -> bool:
        """Whether `df` serves every test. Where it does not, tables have a column `df`."""
        return self.drifts is None

    def df_of(self, contrasts: Floats) -> Floats:
        """The degrees of freedom of t for each row, a combination of the coefficients.

        Satterthwaite's are 2 v² / Var v, for the variance v of the combination.
        """
        if self.drifts is None:
            return np.full(len(contrasts), float(self.df))
        whitened = contrasts @ self.factor
        sizes = np.linalg.norm(whitened, axis=1, keepdims=True)
        whitened = whitened / np.where(sizes > 0, sizes, 1.0)
        moves = np.einsum("aij,ij->ai", whitened @ self.drifts, whitened)
        return np.asarray(1 / (1 / self.df + (moves**2).sum(axis=0) / 2))

    def joint_df(self, contrasts: Floats, given: Floats | None = None) -> float:
        """The denominator's degrees of freedom of F, for the test that all q rows are 0
        in the model where those `given` are.

        F is the mean of the t² of q uncorrelated combinations, each on its own νᵢ. An F on
        2 E / (E − q) has the same mean, where E = Σ νᵢ / (νᵢ − 2) (Fai and Cornelius, 1996).
        """
        if self.has_one_df:
            return self.df
        if given is not None and len(given):
            slopes = np.linalg.lstsq((given @ self.factor).T, (contrasts @ self.factor).T)[0]
            contrasts = contrasts - slopes.T @ given
        directions = np.linalg.svd(contrasts @ self.factor, full_matrices=False).U.T
        each = self.df_of(directions @ contrasts)
        if np.allclose(each, each[0], rtol=1e-8):
            return float(each.mean())
        if (each <= 2).any():
            return 2.0
        return float(2 + len(each) / (1 / (each - 2)).sum())

    def table(
        self, estimates: Floats, errors: Floats, contrasts: Floats, level: float
    ) -> dict[str, Floats]:
        """`coefficient_table` of these combinations, each on its own degrees of freedom."""
        df = self.df_of(contrasts)
        table = coefficient_table(estimates, errors, df, level)
        return table if self.has_one_df else table | {"df": np.where(np.isnan(errors), np.nan, df)}

    def critical_value(self, level: float) -> float:
        """The half-width of an interval of this level, in standard errors."""
        return float(critical_value(self.df, level))


def coefficient_table(
    estimates: Floats, errors: Floats, df: Floats | float, level: float
) -> dict[str, Floats]:
    """The columns of a table of estimates, under Student's t. Where an error is NaN, all are."""
    statistics = p_values = margins = np.full(estimates.shape, np.nan)
    if not np.isnan(errors).all():
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit
            statistics = estimates / errors
        p_values, margins = t_tails(statistics, df), errors * critical_value(df, level)
    return {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistics,
        "p_value": p_values,
        "conf_low": estimates - margins,
        "conf_high": estimates + margins,
    }
