"""Tests of a two-stage fit, each under the fit's own kind of covariance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat, quoted
from leastwise.fitting.inference import meat_of, sandwich_kind
from leastwise.fitting.two_stages import Regression, TwoStages
from leastwise.inference.distributions import chi2_tail, f_tail
from leastwise.inference.instruments import HypothesisTest, InstrumentTests
from leastwise.inference.sandwich import Meat
from leastwise.matrix import Batch
from leastwise.results import Settings
from leastwise.running.stream import Stream
from leastwise.solvers import Estimate

_WEAK_F = 10


@dataclass(frozen=True, eq=False)
class InstrumentTester:
    stages: TwoStages
    estimate: Estimate
    rows: Stream[Batch]  # with all the columns
    settings: Settings

    def tests(self) -> InstrumentTests:
        stages = self.stages
        places = np.flatnonzero(stages.is_estimated)
        names = [stages.design.names[j] for j in stages.endogenous[places]]
        first_stage_f = dict(zip(names, map(self._first_stage_f, places.tolist()), strict=True))
        return InstrumentTests(first_stage_f, self._endogeneity(), self._overidentification())

    def _first_stage_f(self, place: int) -> float | None:
        """Sanderson and Windmeijer: the F of the q instruments for what two-stage least squares on
        the m − 1 other endogenous columns leaves of this one, times q / (q − m + 1)."""
        stages, is_other = self.stages, self.stages.is_estimated.copy()
        is_other[place] = False
        own = stages.basis_vector(stages.endogenous[place])
        others = stages.basis_vector(stages.endogenous[is_other])
        solution = stages.solve(
            Regression(stages.controls, np.vstack([stages.first_stage_fits[is_other], own]))
        )
        own = own - np.nan_to_num(solution.coef[len(stages.controls) + 1 :]) @ others
        found = self._f_test(Regression(stages.exogenous, own[None]), len(stages.controls))
        return None if found is None else found.statistic * found.df / (found.df - len(others))

    def _endogeneity(self) -> HypothesisTest | None:
        """Wu and Hausman: the F of the first stages' residuals, added to ordinary least squares."""
        stages = self.stages
        columns = np.r_[stages.controls, stages.endogenous]
        residuals = (stages.basis_vector(stages.endogenous) - stages.first_stage_fits)[
            stages.is_estimated
        ]
        combinations = np.vstack([residuals, stages.basis_vector(stages.design.width)])
        return self._f_test(Regression(columns, combinations), len(columns))

    def _overidentification(self) -> HypothesisTest | None:
        """J = cᵀ M⁻¹ c, for the moments c = Σ w z u in the directions that b cannot change. That is
        Sargan's statistic under the classical M, and Hansen's under the others."""
        stages, count = self.stages, self.stages.instrument_count
        df = count - int(stages.is_estimated.sum())
        if not (df and self.estimate.loss_sum):
            return None
        residual = stages.basis_vector(stages.design.width)
        residual[: self.estimate.coef.size] = -np.nan_to_num(self.estimate.coef[0])
        estimate, moments = self._regress(
            Regression(stages.exogenous, residual[None]), len(stages.controls)
        )
        assert estimate.bread is not None
        estimate = replace(
            estimate, bread=replace(estimate.bread, derivatives=_residual_derivatives)
        )
        rows = stages.products.rows
        meat = self._meat(estimate, 2 * self.estimate.loss_sum / (rows - estimate.absorbed.rank))
        instrument_slopes = np.array(
            [one.factor.projection[one.factor.kept][-count:] for one in stages.first_stages]
        )
        free = np.linalg.svd(instrument_slopes[stages.is_estimated])[2][-df:]
        mean = Meat(free @ meat.matrix[-count:, -count:] @ free.T).wald(free @ moments)
        if mean is None:
            return None
        return HypothesisTest(df * mean, df, None, float(chi2_tail(df * mean, df)))

    def _f_test(self, regression: Regression, given: int) -> HypothesisTest | None:
        """That all columns after the first `given` have the coefficient 0."""
        estimate, whitened = self._regress(regression, given)
        assert estimate.bread is not None
        df = self.stages.products.rows - estimate.absorbed.rank - estimate.bread.whitener.shape[1]
        if df < 1 or not (len(whitened) and estimate.loss_sum):
            return None
        meat = self._meat(estimate, 2 * estimate.loss_sum / df)
        df, count = int(meat.test_df(df)), len(whitened)
        f = meat.wald(whitened)
        return None if f is None else HypothesisTest(f, count, df, float(f_tail(f, count, df)))

    def _regress(self, regression: Regression, given: int) -> tuple[Estimate, Floats]:
        solution, whole = self.stages.solve(regression), self.estimate
        assert whole.bread is not None
        names, rows = [""] * len(solution.coef), self.rows.map(regression.rows)
        estimate = solution.estimate(whole.loss, names, rows, whole.bread.depth)
        later = slice(given + 1, None)
        whitened = solution.factor.projection[later][solution.factor.kept[later]]
        return replace(estimate, absorbed=whole.absorbed), whitened

    def _meat(self, estimate: Estimate, variance: float) -> Meat:
        assert estimate.bread is not None
        settings, rows = self.settings, self.stages.products.rows
        meat = meat_of(sandwich_kind(settings), estimate, rows, settings.lags)
        return meat or Meat(variance * np.eye(estimate.bread.whitener.shape[1]))


def about_weak_instruments(tests: InstrumentTests) -> Iterator[Caveat]:
    for term, f in tests.first_stage_f.items():
        if f is None:
            yield Caveat(
                "exact_first_stage",
                f"there is no first-stage F for {quoted(term)}: the instruments fit it "
                "exactly, which makes this ordinary least squares, or they outnumber the "
                "clusters.",
                "Leave out any instrument that is made from it, or use fewer.",
                subject=term,
            )
        elif f < _WEAK_F:
            yield Caveat(
                "weak_instruments",
                f"the instruments are weak for {quoted(term)}: its first-stage F is {f:.3g}, "
                f"and under {_WEAK_F} the estimate leans towards that of ordinary least "
                "squares and its interval cannot be trusted.",
                "Find a stronger instrument, or leave out the weakest; or report the fit of the "
                "response on the instruments themselves.",
                subject=term,
            )


def _residual_derivatives(batch: Batch) -> tuple[Floats, float]:
    """The slope and curvature of the squared loss, where y is the residual."""
    return -batch.y[:, None], 1.0
