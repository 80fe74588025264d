"""What a solver is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat
from leastwise.losses import Loss
from leastwise.losses.scores import term_mask, without_first_intercept
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import Numbers, as_float64, in_precision_of
from leastwise.penalty import NO_PENALTY, Penalty
from leastwise.running.stream import Stream
from leastwise.running.threads import borrow_blas_threads
from leastwise.solvers.options import SGD, Solver
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Means
from leastwise.summaries.variances import RowVariances

if TYPE_CHECKING:
    from leastwise.objective.objective import RowDerivatives
    from leastwise.solvers.constrained.binding import Binding


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the weighted mean loss + the penalty."""

    batches: Stream[Batch]  # cheap to go through again, unless `one_pass`
    loss: Loss
    names: Sequence[str]  # of the columns, without the intercept
    intercept: bool
    penalty: Penalty = NO_PENALTY
    standardize: bool = True
    seed: int = 0
    one_pass: bool = False  # the batches can be gone through once only, and may never end
    resume: dict[str, Any] | None = None  # the `state` of an earlier SGD estimate
    solver: Solver = "auto"
    dummies: Sequence[tuple[str, range]] = ()  # the categories that have a baseline
    precise: Stream[Batch] | None = None  # the batches with what rounding took off them
    scaled: bool | Mask = True  # the columns that `standardize` applies to
    sides: Mask | None = None  # see `term_mask`
    is_rough: bool = False  # whether its loss is all that is wanted, to a few digits

    @property
    def width(self) -> int:
        return len(self.names)

    def hold_blas(self) -> AbstractContextManager[object]:
        """Between passes BLAS's idle threads would spin, on the cores that the next one needs."""
        has_large_gram = tuning.SMALL_GRAM_COLUMNS < self.width <= tuning.GRAM_COLUMNS
        if has_large_gram or len(self.batches.parts) < 2:
            return nullcontext()
        return borrow_blas_threads()

    @property
    def is_complete(self) -> bool:
        """Whether the batches are all the rows that the coefficients answer to."""
        return not (self.one_pass or self.resume)

    @property
    def is_one_epoch(self) -> bool:
        """Whether a single pass was asked for, so that it is not expected to reach the minimum."""
        return isinstance(self.solver, SGD) and (self.solver.epochs == 1 or self.one_pass)


@dataclass(frozen=True, eq=False)
class History:
    """The course of an iterative fit. For SGD, an iteration is an epoch."""

    loss: Floats  # the objective after each iteration
    step: Floats  # the step size of each iteration
    coef: Floats | None  # the start, then each iterate; None where terms are many
    lowered: Mask  # for each iteration: whether it was taken again, with a smaller step


@dataclass(frozen=True, eq=False)
class Bread:
    """The curvature at an estimate, and its rows' slopes: all that any covariance needs."""

    whitener: Numbers  # W with W Wᵀ = (Σ w ∇² loss)⁻¹, for [1, x] − origin, output by output
    origin: Floats
    derivatives: RowDerivatives
    whitened: Floats | None = None  # c such that the coefficients are W c
    depth: int = 0  # the precision that the estimate's own sums needed
    unknown: Mask | None = None  # the coefficients that have no finite estimate
    slope_variance: float | None = None  # see `Loss`
    basis: Floats | None = None  # B, if the rows are [1, x] B and not the data's own
    constants: int = 0  # the last outputs, which have no columns: their other rows of W are 0
    has_cut_points: bool = False  # see `Layout`
    # Of smooths: φ Wᵀ S W for their penalty S. Added to a meat, it allows for their bias.
    prior: Floats | None = None

    @property
    def outputs(self) -> int:
        return len(self.whitener) // len(self.origin)

    def about(self, origin: Floats) -> Numbers:
        """W for columns measured from another origin: only the constants' rows change."""
        moved, width = self.whitener.copy(), len(origin)
        level = in_precision_of(moved, origin[None, :]) - self.origin
        level[0, 0] = 1.0
        for start in range(0, len(moved), width):
            moved[start : start + 1] = level @ self.whitener[start : start + width]
        return moved

    @cached_property
    def variances(self) -> RowVariances:
        """Of the scores of the rows, over the dispersion."""
        return RowVariances(as_float64(self.about(np.zeros_like(self.origin))))

    @cached_property
    def factor(self) -> Floats:
        """W in the data's units."""
        factor = self.variances.factor
        if self.basis is not None:
            factor = np.vstack([self.basis @ part for part in np.split(factor, self.outputs)])
        if self.has_cut_points:
            directions = factor.T.reshape(-1, self.outputs, len(self.origin))
            factor = without_first_intercept(directions).reshape(len(directions), -1).T
        return factor


@dataclass(frozen=True)
class Dummies:
    """Those of absorbed categories: they have no columns, and yet use up degrees of freedom."""

    rank: int = 0
    levels: Sequence[int] = ()  # of each category
    # For each way of clustering and each category: whether every level lies within one cluster.
    nestings: Sequence[Sequence[bool]] = ()
    determined: Sequence[int] = ()  # the categories whose level follows from another's

    @property
    def crossed(self) -> list[int]:
        """The categories that are nested in no way of clustering, and that no other determines."""
        own = (j for j in range(len(self.levels)) if j not in self.determined)
        return [j for j in own if not any(way[j] for way in self.nestings)]

    @property
    def clustered_rank(self) -> int:
        """A category that is nested in the clusters costs clustered errors nothing."""
        return 1 + sum(self.levels[j] - 1 for j in self.crossed) if self.levels else 0


@dataclass(frozen=True, eq=False)
class Estimate:
    """What every solver returns."""

    coef: Floats  # outputs × (1 + width), in the data's units; NaN where a column was dropped
    solver: str
    loss: Loss  # with whatever parameter was estimated
    # Σ w loss without the penalty, and how far that is below the best constant's (below zero's,
    # without an intercept). None where they do not speak for all the rows.
    loss_sum: float | None
    gain: float | None
    log_weights: float = 0.0  # Σ log w
    warnings: Sequence[Caveat] = ()
    converged: bool = True
    digits: float | None = None
    bread: Bread | None = None
    rows: Stream[Batch] | None = None  # as the bread takes them, if they are still to be had
    spreads: Floats | None = None  # of [1, x, y], where all rows were measured
    null_direction: Floats | None = None  # see `redundancy.null_direction`
    products: CrossProducts | None = None  # of a direct fit, with a column for every level
    history: History | None = None
    state: dict[str, Any] | None = None  # for `Problem.resume`
    absorbed: Dummies = Dummies()
    sides: Mask | None = None  # the problem's
    edf: float | None = None  # where the rows chose a penalty: what the coefficients count for
    events: int | None = None  # of a partial likelihood: see `sample_size`
    binding: Binding | None = None  # the constraints that bind, if any do
    means: Means | None = None

    def count_terms(self, intercept: bool) -> int:
        """Those that were not dropped, less what the binding constraints settle."""
        is_term = term_mask(self.loss.named_scores(), intercept, self.coef.shape[1] - 1, self.sides)
        count = int(np.isfinite(self.coef[is_term]).sum())
        return count - self.binding.rank if self.binding else count
