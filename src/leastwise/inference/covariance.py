"""The covariance of the coefficients, kept as a factor: it stays accurate where V would not."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Mask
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

    @cached_property
    def std_errors(self) -> Floats:
        errors: Floats = np.linalg.norm(np.ascontiguousarray(self.factor), axis=1)
        return errors if self.unknown is None else np.where(self.unknown, np.nan, errors)

    @cached_property
    def of_scores(self) -> RowVariances:
        return RowVariances(self.factor)

    def p_values(self, statistics: Floats) -> Floats:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.df, -np.abs(statistics)))

    def critical_value(self, level: float) -> float:
        """The half-width of an interval of this level, in standard errors."""
        from scipy.special import stdtrit

        return -float(stdtrit(self.df, (1 - level) / 2))
