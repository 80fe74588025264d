"""What the rows leave free: changes in the effects, or in the coefficients too, that move no score.

That does not depend on the weights, and uneven ones hide it, so every row counts as 1 here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix.doubledouble import FULL_DEPTH, as_float64
from leastwise.matrix.effects import FreeDirection
from leastwise.running.stream import Stream
from leastwise.solvers.absorbing.buckets import Bucket, group_effects
from leastwise.solvers.absorbing.equations import MOST_STEPS, LevelEquations
from leastwise.solvers.absorbing.panel import Panel
from leastwise.solvers.absorbing.projection import (
    TOLERANCE,
    Projection,
    column_scales,
    with_zero_columns,
)
from leastwise.solvers.problem import Dummies
from leastwise.summaries import CrossProducts, factorise
from leastwise.summaries.cholesky import Cholesky

_PROBES = (2, 6, *[16] * 16)  # how many are solved for at once, until they show nothing new
_RESIDUALS = (1e-14, 1e-21, 1e-27)  # of a probe, in squares for each row, round by round
_LEAST_REMAINDER = 1e-5  # what is left of a probe is of the order of 1, or else is error
_SUSPECT_SHARE = 1e-4  # of a column's spread, left by a weighted solve


@dataclass(frozen=True, eq=False)
class NullSpace:
    panel: Panel

    @property
    def dummies(self) -> Dummies:
        panel, additions = self.panel, self.panel.connections.additions
        determined = [category for category, count in additions.items() if not count]
        rank = sum(additions.values()) - self._among_levels[0]
        return Dummies(rank, panel.connections.levels, panel.nestings, determined)

    def directions(self, coef: Floats) -> Iterator[FreeDirection]:
        """For a fit with these slopes, which are NaN where a column was dropped."""
        if (unknowns := self._among_levels[1]) is not None:
            yield FreeDirection(self._levels(np.zeros(len(self.panel.origin)), unknowns))
        if np.isnan(coef).any():
            yield self._of_columns(len(coef))

    def without_repeats(self, products: CrossProducts) -> CrossProducts:
        """With zeros for any column that only the errors of a weighted solve keep distinct."""
        factor = factorise(products, intercept=False)
        # The whitener's diagonal is 1 over the norm of what earlier columns leave of each.
        norms = self.panel.sums.spreads * np.sqrt(products.weight)
        if (_SUSPECT_SHARE * norms * np.abs(as_float64(factor.whitener).diagonal()) < 1).all():
            return products
        return with_zero_columns(products, (factor.kept & ~self._unweighted_fit[1].kept)[1:])

    @cached_property
    def _unweighted_buckets(self) -> Stream[Bucket]:
        return self.panel.centred_buckets.map(_without_weights)

    @cached_property
    def _equations(self) -> LevelEquations:
        return LevelEquations(
            self.panel.patterns(self._unweighted_buckets), self.panel.slots.unknowns
        )

    @cached_property
    def _among_levels(self) -> tuple[int, Floats | None]:
        """How many free directions the islands do not show, and a mixture of them.

        A random vector v less S⁺ S v lies in the null space of S. Centring takes out the part that
        the islands explain, and the rank of what is left of several such probes is the count.
        """
        if np.count_nonzero(list(self.panel.connections.additions.values())) < 3:
            return 0, None
        rng, remainders, rank, mixture = np.random.default_rng(0), list[Floats](), 0, None
        for count in _PROBES:
            probes = self._null_part(rng.standard_normal((self.panel.slots.unknowns, count)))
            if probes is None:
                break
            remainders += map(self._remainder, probes.T)
            if mixture is None:
                mixture = probes[:, 0] / np.abs(remainders[0]).max()
            rank = int(np.linalg.matrix_rank(np.array(remainders), tol=_LEAST_REMAINDER))
            if rank < len(remainders):
                break
        return (rank, mixture) if rank else (0, None)

    def _null_part(self, probes: Floats) -> Floats | None:
        """None if nothing is left that the islands do not explain, or the solve fails."""
        equations = self._equations
        equations.steps = 0
        for share in _RESIDUALS:
            allowed = partial(np.full_like, fill_value=share * equations.weights.sum())
            probes = probes + equations.solve(equations.residuals(probes), allowed)
            size = np.linalg.norm([self._remainder(one) for one in probes.T])
            if size < _LEAST_REMAINDER or equations.steps >= MOST_STEPS:
                return None
        return probes

    def _remainder(self, unknowns: Floats) -> Floats:
        """The centred effects of the third finest category and those after it. Where these are 0,
        a direction is one of the first two categories, whose islands show them all."""
        links, order = self.panel.connections, self.panel.connections.finest_first
        centred = links.centre(self.panel.by_category(unknowns, ()), order)
        return np.concatenate([centred[j][links.is_fitted[j]] for j in order[2:]])

    @cached_property
    def _unweighted_fit(self) -> tuple[Projection, Cholesky, CrossProducts]:
        """The columns less their fit on the effects, their factor, and their sums as given."""
        sums, equations = self.panel.buckets.sum(_unweighted_products), self._equations
        equations.steps = 0
        table = np.zeros((equations.unknowns, len(self.panel.origin)))
        for tolerance, depth in (TOLERANCE, 0), (0.0, FULL_DEPTH):
            projection = Projection.of(
                self._unweighted_buckets, equations, column_scales(sums), table, tolerance, depth
            )
            factor = factorise(projection.products(), intercept=False)
            if not factor.doubts:
                break
            table = projection.table
        return projection, factor, sums

    def _of_columns(self, width: int) -> FreeDirection:
        """A mixture of the relations by which the first `width` columns repeat one another and
        the effects."""
        projection, factor, sums = self._unweighted_fit
        rng, relation = np.random.default_rng(0), np.zeros(len(self.panel.origin))
        for j in (np.flatnonzero(~factor.kept[1 : width + 1]) + 1).tolist():
            size = max(sums.spreads[j], 1e-6 * abs(sums.means[j])) or 1.0
            relation += rng.uniform(1, 2) / size * factor.in_data_units(factor.relations[j])[1:]
        levels = self._levels(relation, projection.table @ relation)
        return FreeDirection(levels, -relation[:width])

    def _levels(self, relation: Floats, unknowns: Floats) -> Sequence[Floats]:
        """The effects of all levels on [x, y] · relation, given those of the unknown ones."""
        of_groups = self._unweighted_buckets.sum(partial(group_effects, relation, unknowns))
        first, *later = self.panel.by_category(unknowns, of_groups)
        return [first + self.panel.origin @ relation, *later]


def _without_weights(bucket: Bucket) -> Bucket:
    rows = bucket.rows.with_roles(weights=None, frequency=None)
    return Bucket(rows, replace(bucket.pattern, weights=None))


def _unweighted_products(bucket: Bucket) -> CrossProducts:
    return CrossProducts.of(_without_weights(bucket).rows)
