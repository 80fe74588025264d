"""Two-stage least squares, from the cross-products of [1, controls, endogenous, instruments, y]."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, DataError, counted, listed
from leastwise.formula import FormulaDesign
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.running.stream import Stream
from leastwise.solvers import Estimate
from leastwise.solvers.direct import LeastSquares
from leastwise.summaries import CrossProducts
from leastwise.summaries.redundancy import null_direction


@dataclass(frozen=True, eq=False)
class Regression:
    """Of a combination of the columns [1, x, y] on some of x, and on more such combinations."""

    columns: Ints
    combinations: Floats  # a row of weights for each; the last is the response

    def sums(self, products: CrossProducts) -> CrossProducts:
        picked = np.eye(len(products.origin))[np.r_[0, self.columns + 1]]
        return products.with_mixed_columns(np.vstack([picked, self.combinations]).T)

    def rows(self, batch: Batch) -> Batch:
        values = batch.x.matvec(self.combinations[:, :-1].T) + np.outer(
            batch.y, self.combinations[:, -1]
        )
        return replace(
            batch, x=batch.x.take(self.columns).with_more_columns(values[:, :-1]), y=values[:, -1]
        )


@dataclass(frozen=True, eq=False)
class TwoStages:
    """X̂ is the fit of the endogenous columns X on the controls and the instruments.

    b is that of y on the controls and X̂. So is that of y − (X − X̂) b, whose residuals are y − X b.
    """

    design: FormulaDesign
    products: CrossProducts

    @cached_property
    def controls(self) -> Ints:
        return np.arange(self.design.endogenous[0].columns.start)

    @cached_property
    def endogenous(self) -> Ints:
        return np.arange(len(self.controls), self.design.endogenous[-1].columns.stop)

    @cached_property
    def exogenous(self) -> Ints:
        return np.delete(np.arange(self.design.width), self.endogenous)

    def basis_vector(self, columns: Ints | int) -> Floats:
        """The combination that is one column of x; the column after the last is y."""
        return np.asarray(np.eye(self.design.width + 2)[columns + 1])

    def solve(self, regression: Regression) -> LeastSquares:
        return LeastSquares.solve(regression.sums(self.products), self.design.intercept)

    @cached_property
    def first_stages(self) -> list[LeastSquares]:
        return [
            LeastSquares.solve(self.products.take(self.exogenous, j), self.design.intercept)
            for j in self.endogenous.tolist()
        ]

    @cached_property
    def first_stage_fits(self) -> Floats:
        """X̂, as combinations."""
        combinations = np.zeros((len(self.endogenous), self.design.width + 2))
        for combination, stage in zip(combinations, self.first_stages, strict=True):
            combination[np.r_[0, self.exogenous + 1]] = np.nan_to_num(stage.coef)
        return combinations

    @cached_property
    def second_stage(self) -> Regression:
        y = self.basis_vector(self.design.width)
        plain = self.solve(Regression(self.controls, np.vstack([self.first_stage_fits, y])))
        slopes = np.nan_to_num(plain.coef[self.endogenous + 1])
        y = y - slopes @ (self.basis_vector(self.endogenous) - self.first_stage_fits)
        return Regression(self.controls, np.vstack([self.first_stage_fits, y]))

    @cached_property
    def solution(self) -> LeastSquares:
        sums = self.second_stage.sums(self.products)
        sums.noise[self.endogenous + 1] += self.products.noise[self.endogenous + 1]
        return LeastSquares.solve(sums, self.design.intercept)

    @property
    def is_estimated(self) -> Mask:
        """For each endogenous column."""
        return self.solution.factor.kept[self.endogenous + 1]

    @cached_property
    def instrument_count(self) -> int:
        """How many add anything to the controls."""
        return int(self.first_stages[0].factor.kept[len(self.controls) + 1 :].sum())

    def depth_needed(self) -> int:
        return max(stage.depth_needed() for stage in (*self.first_stages, self.solution))

    def digits_after(self, rounding: Floats) -> float:
        values = np.abs(self.second_stage.combinations[:, 1:]) @ rounding
        return self.solution.digits_after(np.r_[rounding[self.controls], values])

    def estimate(self, loss: Loss, rows: Stream[Batch], depth: int) -> Estimate:
        design, names = self.design, self.design.names
        own = self.products.take(np.r_[self.controls, self.endogenous])
        ordinary = LeastSquares.solve(own, design.intercept)
        self._check_identified(ordinary)
        rows = rows.map(self.second_stage.rows)
        estimate = self.solution.estimate(loss, names, rows, depth, bool(design.absorbed))
        redundant = self.exogenous[~self.first_stages[0].factor.kept_columns]
        warnings = list(estimate.warnings)
        if unused := [names[j] for j in redundant if j >= len(self.controls)]:
            warnings.append(
                Caveat(
                    "redundant_instruments",
                    f"left out of the instruments: {listed(unused)}, which the other instruments, "
                    "the controls or the absorbed effects repeat.",
                )
            )
        total = own.total_squares(design.intercept)
        return replace(
            estimate,
            gain=total / 2 - (estimate.loss_sum or 0.0),
            warnings=warnings,
            digits=min(stage.digits for stage in (*self.first_stages, self.solution)),
            spreads=own.spreads,
            means=own.training_means,
            null_direction=null_direction(ordinary.factor),
        )

    def _check_identified(self, ordinary: LeastSquares) -> None:
        is_distinct = ordinary.factor.kept[self.endogenous + 1]
        names = [self.design.names[j] for j in self.endogenous[is_distinct]]
        if not names:
            raise DataError(
                f"nothing is left to instrument: {listed(t.name for t in self.design.endogenous)} "
                "never changes, given the other parts of the formula.\nInstrument a term that "
                "does, and move any terms made from it out of the first part."
            )
        if (given := self.instrument_count) < len(names):
            verb = "need" if len(names) > 1 else "needs"
            raise DataError(
                f"there are too few instruments: {listed(names)} {verb} at least {len(names)}, and "
                f"the formula gives {given} that the controls and absorbed effects do not repeat.\n"
                f"Add {counted(len(names) - given, 'instrument')} after the last '~'."
            )
        if (self.is_estimated != is_distinct).any():
            raise DataError(
                f"the instruments do not move {listed(names)} apart from the other terms.\n"
                "Add an instrument that does."
            )
