"""Smooths under Cox's loss. Its Hessian and gradient stand where the sums of least squares would.

No shift of the scores changes them. So the columns need no origin, and the constant's place holds
only the events' weight, beside which the others are scaled.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.cox import Baseline, Cox, EventCounts
from leastwise.matrix import Batch
from leastwise.objective.cox import CoxObjective, RiskSets, RowGradients
from leastwise.objective.partial import unit_slopes
from leastwise.running.stream import Stream
from leastwise.solvers.checks.partial import ROUNDING, dropped_warnings, nothing_to_fit
from leastwise.solvers.problem import Estimate
from leastwise.solvers.reml.equations import Equations
from leastwise.solvers.reml.likelihood import Expansion, Likelihood, Working
from leastwise.solvers.reml.problem import MixedOptimum, MixedProblem
from leastwise.solvers.reml.working import FAINT_RIDGE
from leastwise.summaries import CrossProducts
from leastwise.summaries.mixed import MixedSums


@dataclass(frozen=True, eq=False)
class RiskRows:
    """Rows that have their slots among the times of the events."""

    batches: Stream[Batch]
    events: EventCounts
    products: CrossProducts  # of the rows themselves
    centre: Floats  # of x: the means of its dense columns, and 0 for the others

    @classmethod
    def of(cls, problem: MixedProblem) -> RiskRows:
        assert problem.rows is not None
        batches, loss = CoxObjective.arrange(problem.rows.map(attrgetter("batch")), problem.loss)
        assert loss.events is not None
        products = problem.sums.products
        centre = np.where(batches.sum(_dense_columns) > 0, products.column_means, 0.0)
        return cls(batches, loss.events, products, centre)

    def at(self, slopes: Floats) -> RiskSets:
        """The scores are made to average 0, so that their exponentials stay in range."""
        mean = (self.products.column_means - self.centre) @ slopes
        coef = np.append(-mean - self.products.offset_sum / self.products.weight, slopes)
        return RiskSets(self.batches, self.events, coef, self.centre, self.centre)

    def sums(self, slopes: Floats) -> tuple[float, MixedSums]:
        """As `Working.sums`."""
        found, products = self.at(slopes), self.products
        gradient, hessian = found.derivatives()
        assert hessian is not None
        table, weight = np.zeros((len(slopes) + 2,) * 2), self.events.ties @ self.events.weights
        table[0, 0], table[1:-1, 1:-1] = weight, hessian[1:, 1:]
        table[-1, 1:-1] = table[1:-1, -1] = -gradient[1:]
        sizes = np.hypot(products.spreads[1:-1], products.column_means - self.centre)
        noise = math.sqrt(ROUNDING * weight) * np.r_[0.0, sizes, 0.0]
        own = CrossProducts(table, np.zeros(len(table)), noise, products.rows)
        return found.total_loss, MixedSums(own, (), {})


@dataclass(frozen=True, eq=False)
class CoxLikelihood(Likelihood):
    risk_rows: RiskRows
    null: tuple[float, MixedSums]  # the sums at 0

    def expand(self, coef: Floats) -> Expansion:
        with np.errstate(all="ignore"):
            total, sums = self.risk_rows.sums(self.coordinates.coefficients(coef)[1:])
            equations = Equations.of(self.coordinates, self.structure, sums, coef)
        return Expansion(total if np.isfinite(equations.gram).all() else math.inf, equations)


def first_cox_equations(problem: MixedProblem) -> tuple[Likelihood, Equations]:
    assert problem.rows is not None
    rows = RiskRows.of(problem)
    total, sums = null = rows.sums(np.zeros(len(rows.centre)))
    if not total > 0:
        raise nothing_to_fit(Cox())
    coordinates = replace(problem.coordinates(sums, intercept=False), faint_ridge=FAINT_RIDGE)
    structure, working = problem.structure(coordinates), Working(problem.loss, True)
    likelihood = CoxLikelihood(problem.rows, working, coordinates, structure, rows, null)
    return likelihood, Equations.of(coordinates, structure, sums, None)


def cox_estimate(estimate: Estimate, found: MixedOptimum, names: Sequence[str]) -> Estimate:
    """With the baseline hazard, and each row's share of the gradient for robust errors."""
    assert isinstance(found.likelihood, CoxLikelihood)
    assert estimate.bread is not None
    rows, (null_loss, sums) = found.likelihood.risk_rows, found.likelihood.null
    risk_sets = rows.at(slopes := np.nan_to_num(estimate.coef[0, 1:]))
    hazards, shift = risk_sets.cumulative_hazards().T, rows.centre @ slopes - risk_sets.coef[0]
    loss = Cox(baseline=Baseline(rows.events.timeline, hazards, shift))
    dropped, products = found.solution.coordinates.dropped, sums.products
    is_constant = np.asarray(products.sums).diagonal() <= products.noise**2
    return replace(
        estimate,
        loss=loss,
        loss_sum=risk_sets.total_loss,
        gain=null_loss - risk_sets.total_loss,
        warnings=dropped_warnings(loss, [names[j] for j in dropped], is_constant[1 + dropped]),
        bread=replace(estimate.bread, derivatives=unit_slopes),
        rows=rows.batches.map(RowGradients(risk_sets)),
        events=int(rows.events.ties.sum()),
    )


def _dense_columns(batch: Batch) -> Floats:
    return np.bincount(batch.x.dense_at, minlength=batch.x.width).astype(float)
