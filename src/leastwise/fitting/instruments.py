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
from leastwise.inference.instruments import InstrumentTests, Verdict
from leastwise.inference.sandwich import Meat
from leastwise.matrix import Batch
from leastwise.results import Settings
from leastwise.running.stream import Stream
from leastwise.solvers import Estimate

_WEAK = 10


@dataclass(frozen=True, eq=False)
class Examiner:
    stages: TwoStages
    fitted: Estimate
    rows: Stream[Batch]  # with all the columns
    settings: Settings

    def tests(self) -> InstrumentTests:
        stages = self.stages
        places = np.flatnonzero(stages.is_estimated)
        names = [stages.design.names[j] for j in stages.endogenous[places]]
        strengths = dict(zip(names, map(self._strength, places.tolist()), strict=True))
        return InstrumentTests(strengths, self._endogeneity(), self._overidentification())

    def _strength(self, place: int) -> float | None:
        """Sanderson and Windmeijer: the F of the q instruments for what two-stage least squares on
        the m − 1 other endogenous columns leaves of this one, times q / (q − m + 1)."""
        stages, is_other = self.stages, self.stages.is_estimated.copy()
        is_other[place] = False
        own = stages.unit(stages.endogenous[place])
        others = stages.unit(stages.endogenous[is_other])
        solved = stages.solve(
            Regression(stages.controls, np.vstack([stages.fitted[is_other], own]))
        )
        own = own - np.nan_to_num(solved.coef[len(stages.controls) + 1 :]) @ others
        found = self._tested(Regression(stages.exogenous, own[None]), len(stages.controls))
        return None if found is None else found.statistic * found.df / (found.df - len(others))

    def _endogeneity(self) -> Verdict | None:
        """Wu and Hausman: the F of the first stages' residuals, added to ordinary least squares."""
        stages = self.stages
        columns = np.r_[stages.controls, stages.endogenous]
        residuals = (stages.unit(stages.endogenous) - stages.fitted)[stages.is_estimated]
        mixtures = np.vstack([residuals, stages.unit(stages.design.width)])
        return self._tested(Regression(columns, mixtures), len(columns))

    def _overidentification(self) -> Verdict | None:
        """J = cᵀ M⁻¹ c, for the moments c = Σ w z u in the directions that b cannot change. That is
        Sargan's statistic under the classical M, and Hansen's under the others."""
        stages, count = self.stages, self.stages.instruments
        spare = count - int(stages.is_estimated.sum())
        if not (spare and self.fitted.loss_sum):
            return None
        residual = stages.unit(stages.design.width)
        residual[: self.fitted.coef.size] = -np.nan_to_num(self.fitted.coef[0])
        estimate, moments = self._estimate(
            Regression(stages.exogenous, residual[None]), len(stages.controls)
        )
        assert estimate.bread is not None
        estimate = replace(estimate, bread=replace(estimate.bread, derivatives=_of_responses))
        rows = stages.products.rows
        meat = self._meat(estimate, 2 * self.fitted.loss_sum / (rows - estimate.absorbed.rank))
        pulls = np.array(
            [one.factor.projection[one.factor.kept][-count:] for one in stages.first_stages]
        )
        free = np.linalg.svd(pulls[stages.is_estimated])[2][-spare:]
        mean = Meat(free @ meat.matrix[-count:, -count:] @ free.T).wald(free @ moments)
        if mean is None:
            return None
        return Verdict(spare * mean, spare, None, float(chi2_tail(spare * mean, spare)))

    def _tested(self, regression: Regression, given: int) -> Verdict | None:
        """That all columns after the first `given` have the coefficient 0."""
        estimate, whitened = self._estimate(regression, given)
        assert estimate.bread is not None
        df = self.stages.products.rows - estimate.absorbed.rank - estimate.bread.whitener.shape[1]
        if df < 1 or not (len(whitened) and estimate.loss_sum):
            return None
        meat = self._meat(estimate, 2 * estimate.loss_sum / df)
        df, count = int(meat.test_df(df)), len(whitened)
        f = meat.wald(whitened)
        return None if f is None else Verdict(f, count, df, float(f_tail(f, count, df)))

    def _estimate(self, regression: Regression, given: int) -> tuple[Estimate, Floats]:
        solution, fitted = self.stages.solve(regression), self.fitted
        assert fitted.bread is not None
        names, rows = [""] * len(solution.coef), self.rows.map(regression.rows)
        estimate = solution.estimate(fitted.loss, names, rows, fitted.bread.depth)
        later = slice(given + 1, None)
        whitened = solution.factor.projection[later][solution.factor.kept[later]]
        return replace(estimate, absorbed=fitted.absorbed), whitened

    def _meat(self, estimate: Estimate, variance: float) -> Meat:
        assert estimate.bread is not None
        settings, rows = self.settings, self.stages.products.rows
        meat = meat_of(sandwich_kind(settings), estimate, rows, settings.lags)
        return meat or Meat(variance * np.eye(estimate.bread.whitener.shape[1]))


def doubts(tests: InstrumentTests) -> Iterator[Caveat]:
    for term, f in tests.first_stage_f.items():
        if f is None:
            yield (
                Caveat(
                    "exact_first_stage",
                    f"there is no first-stage F for {quoted(term)}: the instruments fit it "
                    "exactly, which makes this ordinary least squares, or they outnumber the "
                    "clusters.",
                    "Leave out any instrument that is made from it, or use fewer.",
                    subject=term,
                )
            )
        elif f < _WEAK:
            yield (
                Caveat(
                    "weak_instruments",
                    f"the instruments are weak for {quoted(term)}: its first-stage F is {f:.3g}, "
                    f"and under {_WEAK} the estimate leans towards that of ordinary least squares "
                    "and its interval cannot be trusted.",
                    "Find a stronger instrument, or leave out the "
                    "weakest; or report the fit of the response on the instruments themselves.",
                    subject=term,
                )
            )


def _of_responses(batch: Batch) -> tuple[Floats, float]:
    """The slope and curvature of the squared loss, where y is the residual."""
    return -batch.y[:, None], 1.0
