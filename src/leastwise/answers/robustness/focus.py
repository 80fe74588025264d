"""One coefficient of a fit whose rows are at hand."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise.answers.refits import Refits, is_settled
from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.fitting.inference import make_fit
from leastwise.fitting.panels import with_position_as_time
from leastwise.inference.sandwich.clustered import keys_by_way
from leastwise.matrix import Batch
from leastwise.results import Fit
from leastwise.running.stream import Stream
from leastwise.solvers import Estimate
from leastwise.solvers.problem import Bread

_MOST_REFITS, _MOST_REFITTED_ROWS = 100, 30_000_000


@dataclass(frozen=True, eq=False)
class Focus:
    name: str
    refits: Refits  # whose rows have a key for each of the `ways`
    ways: list[str]  # of clustering: the fit's own, and then others that could be defended
    own_ways: int
    fit: Fit
    estimate: Estimate

    @property
    def bread(self) -> Bread:
        assert self.estimate.bread is not None
        return self.estimate.bread

    @cached_property
    def place(self) -> int:
        """In `fit.terms`."""
        return self.fit.terms.index(self.name)

    @property
    def value(self) -> float:
        return float(self.fit.estimates[self.place])

    @property
    def direction(self) -> Floats:
        """f such that a step c in whitened coordinates moves the coefficient by f · c."""
        return np.asarray(self.bread.factor[self.fit.places[self.place]])

    @property
    def is_least_squares(self) -> bool:
        return self.fit.is_from_sums and not self.fit.design.endogenous

    def can_refit(self, times: int) -> bool:
        return times <= _MOST_REFITS and times * self.fit.census.rows <= _MOST_REFITTED_ROWS

    def clustered_by(self, ways: list[int]) -> Estimate:
        """With only these ways of clustering."""
        estimate, nestings = self.estimate, self.estimate.absorbed.nestings
        absorbed = replace(estimate.absorbed, nestings=[nestings[j] for j in ways if nestings])
        rows = self.rows.map(partial(_in_ways, ways))
        if self.fit.design.absorbed and self.fit.settings.time is None:
            rows = rows.map(
                with_position_as_time
            )  # for Newey and West, since buckets are in no order
        return replace(estimate, rows=rows, absorbed=absorbed)

    @property
    def rows(self) -> Stream[Batch]:
        assert self.estimate.rows is not None
        return self.estimate.rows

    def rows_by(self, way: int) -> Stream[Batch]:
        """With only this way of clustering."""
        rows = self.clustered_by([way]).rows
        assert rows is not None
        return rows

    def value_after_refit(self, refits: Refits, with_errors: bool = False) -> tuple[float, float]:
        """The coefficient and, `with_errors`, its p-value; NaN if the refit does not settle it."""
        settings = self.fit.settings
        try:
            fit, estimate = refits.refit(settings.classical)
            if with_errors and settings.is_robust:
                own = list(range(self.own_ways)) if settings.cluster else []
                estimate = replace(self, estimate=estimate).clustered_by(own)
                fit = make_fit(estimate, fit.design, fit.census, settings)
        except LeastwiseError:
            return np.nan, np.nan
        if self.name not in fit.terms:
            return np.nan, np.nan
        place, table = fit.terms.index(self.name), fit.table()
        if not is_settled(fit)[place] or (not fit.converged and np.isnan(fit.std_errors[place])):
            return np.nan, np.nan
        return float(table["estimate"][place]), float(table["p_value"][place])


def _in_ways(ways: list[int], batch: Batch) -> Batch:
    return batch.with_roles(cluster=keys_by_way(batch)[ways].T if ways else None)
