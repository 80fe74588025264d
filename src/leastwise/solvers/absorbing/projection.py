"""The columns [x, y] less their fit on the absorbed categories.

Least squares on these gives the coefficients and residuals of the fit with dummies (Frisch, Waugh
and Lovell). An error in the effects enters their cross-products only by its square.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.doubledouble import as_float64
from leastwise.running.stream import Stream
from leastwise.solvers.absorbing.buckets import Bucket
from leastwise.solvers.absorbing.equations import MOST_STEPS, LevelEquations
from leastwise.solvers.direct import WANTED_DIGITS
from leastwise.solvers.problem import Estimate
from leastwise.summaries import CrossProducts
from leastwise.summaries.cholesky import RANK_TOLERANCE

# Of a column's squares, the share that the levels may still be able to remove, one by one.
TOLERANCE = 1e-21
EPSILON = float(np.finfo(float).eps)
_MOST_ROUNDS = 8
# Of a column's scale. One that is constant in each group leaves less, which no solve can remove.
_NEGLIGIBLE = 1e-28


@dataclass(frozen=True, eq=False)
class Projection:
    buckets: Stream[Bucket]
    table: Floats  # the effects of the unknown levels on each column
    scales: Floats  # the root mean square of each column as it was given
    sums: CrossProducts  # of what is left of the columns
    excess: Floats  # the squares that each of those may have too much
    rounding: Floats  # the norm of the rounding errors in each
    converged: bool

    @classmethod
    def of(
        cls,
        buckets: Stream[Bucket],
        equations: LevelEquations,
        scales: Floats,
        start: Floats,
        tolerance: float = TOLERANCE,
        depth: int = 0,
    ) -> Projection:
        """The equations' own residuals drift, so each round ends with a look at the rows."""
        table, least = start, (_NEGLIGIBLE * scales) ** 2 * equations.weights.sum()
        for done in range(_MOST_ROUNDS):
            has_products = done > 0 or not len(table)
            of_levels, sums = buckets.sum(partial(_sums, table, depth if has_products else None))
            residuals, squares = of_levels[:-1], of_levels[-1]
            rounding = EPSILON * np.sqrt(squares + equations.weights @ table**2)
            allowed = partial(_allowed_squares, tolerance, squares, (8 * rounding) ** 2 + least)
            sizes = equations.sizes(residuals)
            converged = bool((sizes <= 4 * allowed(0 * squares)).all())
            if has_products and (converged or equations.steps >= MOST_STEPS):
                break
            if done + 1 < _MOST_ROUNDS:
                table = table + equations.solve(residuals, allowed)
        assert sums is not None
        # Levels that move together can remove more than one by one: in practice never more than
        # this, which is the factor of two halves that share a single row.
        excess = sizes * sums.rows if converged else np.zeros_like(sizes)
        return cls(buckets, table, scales, sums, excess, rounding, converged)

    @property
    def rows(self) -> Stream[Batch]:
        return self.buckets.map(partial(residual_rows, self.table))

    def products(self) -> CrossProducts:
        """With this solve's errors as noise, and zeros for a column that the effects explain."""
        sums = self.sums.with_origin(0 * self.sums.origin)
        noise = np.hypot(np.sqrt(self.excess), RANK_TOLERANCE * self.scales * np.sqrt(sums.weight))
        is_explained = np.sqrt(np.abs(as_float64(sums.sums).diagonal()[1:])) <= noise
        return with_zero_columns(
            replace(sums, noise=np.hypot(sums.noise, np.r_[0.0, noise])), is_explained
        )


def column_scales(sums: CrossProducts) -> Floats:
    """The root mean squares of [x, y]."""
    return np.asarray(sums.norms[1:] / sums.norms[0])


def with_zero_columns(products: CrossProducts, is_zero: Mask) -> CrossProducts:
    """As if those of [x, y] were 0 in every row."""
    kept = np.r_[1.0, ~is_zero]
    return replace(products, sums=products.sums * kept[:, None] * kept, noise=products.noise * kept)


def with_digits(estimate: Estimate, digits: float, converged: bool) -> Estimate:
    digits, warnings = min(digits, estimate.digits or 0.0), list(estimate.warnings)
    if not converged:
        warnings.append(
            Caveat(
                "not_converged",
                "the absorbed effects did not converge, so the coefficients may be wrong.",
                "Absorb fewer categories, or leave out levels that barely connect with the others.",
            )
        )
    elif digits < WANTED_DIGITS <= (estimate.digits or 0.0):
        warnings.append(
            Caveat(
                "few_digits",
                f"the absorbed effects leave so little of some column that as few as {int(digits)} "
                "digits of the coefficients may be right.",
                "First subtract from it what they explain.",
            )
        )
    return replace(
        estimate, digits=digits if converged else None, converged=converged, warnings=warnings
    )


def residual_rows(table: Floats, bucket: Bucket) -> Batch:
    return _as_rows(bucket.pattern.sweep(table, bucket.rows)[0], bucket.rows)


def _sums(table: Floats, depth: int | None, bucket: Bucket) -> tuple[Floats, CrossProducts | None]:
    residuals, sums = bucket.pattern.sweep(table, bucket.rows)
    if depth is None:
        return sums, None
    return sums, CrossProducts.of(_as_rows(residuals, bucket.rows), depth)


def _as_rows(columns: Floats, rows: Batch) -> Batch:
    return replace(rows, x=Matrix.of(columns[:, :-1]), y=columns[:, -1])


def _allowed_squares(tolerance: float, squares: Floats, floor: Floats, removed: Floats) -> Floats:
    """Where nearly all the squares go, the difference is rough, and the next round will tell."""
    return tolerance * np.maximum(squares - removed, 1e-6 * squares) + floor + 1e-30 * removed
