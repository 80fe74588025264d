"""Least squares with absorbed effects: the sums to solve from, and the effects of a solution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix import Batch
from leastwise.matrix.effects import Effects
from leastwise.running.stream import Stream
from leastwise.solvers.absorbing.buckets import group_effects
from leastwise.solvers.absorbing.equations import LevelEquations
from leastwise.solvers.absorbing.null_space import NullSpace
from leastwise.solvers.absorbing.panel import Panel
from leastwise.solvers.absorbing.projection import (
    EPSILON,
    TOLERANCE,
    Projection,
    column_scales,
    with_digits,
)
from leastwise.solvers.problem import Estimate
from leastwise.summaries import CrossProducts


@dataclass(eq=False)
class Within:
    panel: Panel
    is_computed: Sequence[bool]  # for each of [x, y]: whether it was rounded as it was made
    is_weighted: bool
    _projections: dict[int, Projection] = field(default_factory=dict)  # by depth

    @cached_property
    def null_space(self) -> NullSpace:
        return NullSpace(self.panel)

    @cached_property
    def _equations(self) -> LevelEquations:
        return LevelEquations(self.panel.patterns(self.panel.buckets), self.panel.slots.unknowns)

    def products(self, depth: int) -> CrossProducts:
        """Float64 sums come first. For deeper ones the effects are solved as far as they go."""
        panel, rough = self.panel, self._projections.get(0)
        start = rough.table if rough else np.zeros((panel.slots.unknowns, len(panel.origin)))
        found = Projection.of(
            panel.centred_buckets,
            self._equations,
            column_scales(panel.sums),
            start,
            0.0 if depth else TOLERANCE,
            depth,
        )
        self._projections[depth] = found
        products = found.products()
        return self.null_space.without_repeats(products) if self.is_weighted else products

    def rows(self, depth: int) -> Stream[Batch]:
        return self._projections[depth].rows

    def rounding(self, depth: int) -> Floats:
        of_computing = np.where(self.is_computed, EPSILON * self.panel.sums.norms[1:], 0.0)
        return np.asarray(self._projections[depth].rounding + of_computing)

    def whole_estimate(
        self, estimate: Estimate, digits: float, depth: int
    ) -> tuple[Estimate, Effects]:
        """The estimate for what was left of the columns, as that of the whole model."""
        panel, projection, raw = self.panel, self._projections[depth], self.panel.sums
        relation, width = np.zeros(len(panel.origin)), estimate.coef.size - 1
        relation[:width], relation[-1] = -np.nan_to_num(estimate.coef[0, 1:]), 1.0
        unknowns = projection.table @ relation
        of_groups = panel.centred_buckets.sum(partial(group_effects, relation, unknowns))
        estimate = replace(
            with_digits(estimate, digits, projection.converged),
            gain=raw.total_squares(intercept=True) / 2 - (estimate.loss_sum or 0.0),
            spreads=np.r_[raw.spreads[: width + 1], raw.response_spread],
        )
        return estimate, panel.effects(unknowns, of_groups, float(panel.origin @ relation))
