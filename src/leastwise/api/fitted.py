"""The attributes of a model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.arrays import Floats
from leastwise.responses.base import Label
from leastwise.results.fit import Fit
from leastwise.solvers import History


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The figures that a `Model` holds. One that does not apply is None."""

    _fit: Fit

    @property
    def formula(self) -> str | None:
        return self._fit.formula

    @property
    def loss(self) -> str:
        return self._fit.loss.spelling()

    @property
    def loss_parameters(self) -> dict[str, Any]:
        """Given or estimated, such as Huber's `delta`; for your own loss, its attributes."""
        return self._fit.loss.saved_parameters()

    @property
    def solver(self) -> str:
        """The solver that ran."""
        return self._fit.solver

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients, the intercept first."""
        return list(self._fit.terms)

    @property
    def coef(self) -> Floats:
        """In the order of `terms` and the units of the data; NaN where a term was dropped."""
        return self._fit.estimates

    @property
    def std_error(self) -> Floats:
        """In the order of `terms`; NaN where there is none."""
        return self._fit.std_errors

    def __getitem__(self, term: str) -> float:
        """One coefficient, by its name."""
        from leastwise.formula.language.hypotheses import place_of

        if not isinstance(term, str):  # as when Python takes a model for a list
            raise TypeError("a coefficient is looked up by its name, as in model['x'].")
        return float(self.coef[place_of(term, self._fit.terms)])

    __iter__ = None

    if not TYPE_CHECKING:  # or a type checker would allow every name

        def __getattr__(self, name):
            from leastwise.api import attributes

            if cure := attributes.cure_for(name):
                raise attributes.no_attribute(self, name, cure)
            return object.__getattribute__(self, name)

    @property
    def covariance(self) -> Floats | None:
        """Of the coefficients, in the order of `terms`; NaN where there is no standard error."""
        if self._fit.covariance is None:
            return None
        factor = self._fit.covariance.factor[self._fit.places] + 0.0 * self.std_error[:, None]
        return factor @ factor.T

    @property
    def classes(self) -> list[Label] | None:
        return self._fit.classes

    @property
    def n_obs(self) -> int:
        """The rows that were fitted."""
        return self._fit.census.rows

    @property
    def n_dropped(self) -> int:
        """The rows that were left out for a missing cell."""
        return self._fit.census.dropped

    @property
    def r_squared(self) -> float | None:
        return self._fit.statistics.r_squared

    @property
    def adj_r_squared(self) -> float | None:
        return self._fit.statistics.adj_r_squared

    @property
    def within_r_squared(self) -> float | None:
        """The share that the terms explain of what the absorbed effects leave."""
        return self._fit.statistics.within_r_squared

    @property
    def absorbed(self) -> dict[str, int] | None:
        """The number of levels of each absorbed category, in the rows that were fitted."""
        return self._fit.absorbed

    @property
    def random_sd(self) -> dict[str, dict[str, float]] | None:
        """The standard deviations of the random effects, as `{grouping: {term: sd}}`."""
        return self._of_mixed("random_sd")

    @property
    def random_correlation(self) -> dict[str, dict[str, dict[str, float | None]]] | None:
        """As `{grouping: {term: {other term: correlation}}}`."""
        return self._of_mixed("random_correlation")

    @property
    def variance_share(self) -> dict[str, float | None] | None:
        """Each grouping's share of the variance that the terms leave."""
        return self._of_mixed("variance_share")

    @property
    def smooths(self) -> dict[str, dict[str, float | None]] | None:
        """For each smooth, its `edf`, and the `statistic`, `df` and `p_value` of its test."""
        return self._of_mixed("smooths")

    @property
    def edf(self) -> float | None:
        """The effective degrees of freedom of a model with smooths or random effects."""
        return None if self._fit.mixed is None else self._fit.mixed.edf

    @property
    def first_stage_f(self) -> dict[str, float | None] | None:
        """How strong the instruments are for each endogenous term. Under 10 is weak."""
        tests = self._fit.instrument_tests
        return None if tests is None else dict(tests.first_stage_f)

    @property
    def sigma(self) -> float | None:
        """The residual standard deviation."""
        return self._fit.statistics.sigma

    @property
    def f_statistic(self) -> float | None:
        """For the test that all slopes are 0, under the model's own covariance."""
        return self._fit.statistics.f_statistic

    @property
    def log_likelihood(self) -> float | None:
        return self._fit.statistics.log_likelihood

    @property
    def aic(self) -> float | None:
        return self._fit.statistics.aic

    @property
    def bic(self) -> float | None:
        return self._fit.statistics.bic

    @property
    def deviance(self) -> float | None:
        return self._fit.statistics.deviance

    @property
    def null_deviance(self) -> float | None:
        """Of the model with no terms, but with the intercept and any offset."""
        return self._fit.statistics.null_deviance

    @property
    def dispersion(self) -> float | None:
        """The factor on the variance that the loss assumes: 1, or Pearson's estimate."""
        return self._fit.statistics.dispersion

    @property
    def theta(self) -> float | None:
        """Of the negative binomial, whose variance is μ + μ² / theta."""
        return self._fit.statistics.theta

    @property
    def digits(self) -> float | None:
        """At least this many significant digits of the coefficients, taken together, are right."""
        return self._fit.digits

    @property
    def converged(self) -> bool:
        return self._fit.converged

    @property
    def warnings(self) -> list[str]:
        return list(map(str, self._fit.warnings))

    @property
    def history(self) -> History | None:
        """The course of an iterative fit. It is not saved."""
        return self._fit.history

    @property
    def path(self) -> pl.DataFrame | None:
        """The candidates from which `select` chose this model."""
        return None if self._fit.selection is None else self._fit.selection.frame()

    @property
    def test_error(self) -> dict[str, Any] | None:
        """Of a model from `learn`: the `metric`, its held-out `value`, and that of a `constant`."""
        return self._fit.learning and self._fit.learning.to_dict()  # type: ignore[return-value]

    @property
    def words(self) -> dict[str, str]:
        """The commonest word of each of the most telling buckets, by the name of its term."""
        return self._fit.named_words()

    def _of_mixed(self, key: str) -> dict[str, Any] | None:
        mixed = self._fit.mixed
        return None if mixed is None else mixed.to_dict(self._fit.design).get(key)
