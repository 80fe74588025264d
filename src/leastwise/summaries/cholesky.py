"""Factorising cross-products, in their own precision, and finding the columns that repeat."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Mask
from leastwise.compiled import calls
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import (
    Double,
    Numbers,
    as_float64,
    in_precision_of,
    inverse_sqrt,
    scale_exactly,
)
from leastwise.matrix.inverses import triangular_inverse
from leastwise.running.stream import merge_all
from leastwise.summaries.crossproducts import CrossProducts
from leastwise.summaries.residuals import Residuals

# Columns that repeat others come out under 1e-16 on this scale, and real ones over 1e-10.
RANK_TOLERANCE = 1e-13
NEARLY_REPEATED = 300.0  # a column's size over that of what is new in it
_LEAF_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Cholesky:
    """Rᵀ R = Σ w z zᵀ over the kept columns of z = [1, x, y] − origin.

    Columns are taken in order, and each is regressed on the kept ones before it. The response is
    simply the last column, and is never kept: its regression is the least-squares fit.
    """

    products: CrossProducts
    kept: Mask
    whitener: Numbers  # R⁻¹, so that z @ whitener is orthonormal; zero where not kept
    projection: Floats  # of the response on each of those orthonormal columns
    # For each column j that was not kept, c with cⱼ = 1 such that z @ c is its residual.
    relations: dict[int, Numbers]
    residual_squares: float  # of the response; 0 if it is lost in the sums' rounding
    # Dropped columns whose residual is lost in the sums' rounding, and the most that it may be.
    doubts: dict[int, float]
    # What follows from x alone, and so serves `for_response` too.
    _of_design: dict[str, Floats] = field(default_factory=dict, repr=False)

    @property
    def kept_columns(self) -> Mask:
        """Of x."""
        return self.kept[1:-1]

    @property
    def relation(self) -> Numbers:
        """The response's: c = [−b, 1], such that z @ c is the residual."""
        return self.relations[len(self.kept) - 1]

    @cached_property
    def coef(self) -> Floats:
        """Of [1, x]: NaN where a column was dropped, and 0 first if there is no intercept."""
        coef = 0.0 - self.in_data_units(self.relation)[:-1]
        coef[1:][~self.kept_columns] = np.nan
        return coef

    @property
    def design_whitener(self) -> Numbers:
        """W such that ([1, x] − origin) @ W is orthonormal: a column for each that is kept."""
        return self.whitener[:-1][:, self.kept]

    def in_data_units(self, coef: Numbers) -> Floats:
        """From coefficients of z to those of [1, x, y]: only the constant's changes."""
        matrix = coef if len(coef.shape) == 2 else coef[:, None]
        result = as_float64(matrix).copy()
        level = -self.products.origin
        level[0] += 1.0
        result[0] = as_float64(level[None, :] @ matrix)[0]
        return result.reshape(coef.shape)

    @cached_property
    def root(self) -> Floats:
        """F with F Fᵀ the inverse of the cross-products of [1, x], over the kept columns."""
        return self.in_data_units(self.whitener)[:-1][:, self.kept]

    @property
    def inverse(self) -> Floats:
        """Of the cross-products, over the kept columns."""
        if "inverse" not in self._of_design:
            whitener = as_float64(self.whitener)
            self._of_design["inverse"] = whitener @ whitener.T
        return self._of_design["inverse"]

    @property
    def residuals(self) -> Residuals:
        return Residuals(self.relation, self.products.origin)

    def for_response(self, products: CrossProducts) -> Cholesky:
        """For sums that differ only in y: its projection is p = Wᵀ Σ w z y, and then b = W p."""
        projection = self.whitener.T @ products.sums[:, -1:]
        relation = 0.0 - (self.whitener @ projection)[:, 0]
        relation[-1] = 1.0
        squares = float(as_float64(products.sums[-1:, -1:] - projection.T @ projection)[0, 0])
        noise = np.abs(as_float64(relation)) @ products.noise
        return replace(
            self,
            products=products,
            projection=as_float64(projection)[:, 0],
            relations=self.relations | {len(self.kept) - 1: relation},
            residual_squares=squares if squares > noise**2 else 0.0,
        )

    def with_doubts_checked(
        self, sum_over_rows: Callable[[Callable[[Batch], Floats]], Floats]
    ) -> Cholesky:
        """Lift the doubts if the rows show that every one of those residuals is small enough.

        That takes a pass, but a far cheaper one than summing in double-double.
        """
        if not self.doubts:
            return self
        relations = np.column_stack([as_float64(self.relations[j]) for j in self.doubts])
        squares = sum_over_rows(partial(_residual_squares, self.in_data_units(relations)[:-1]))
        is_confirmed = (np.sqrt(squares) <= list(self.doubts.values())).all()
        if not is_confirmed:
            return self
        confirmed = replace(self, doubts={})
        if (shared := self.products.shared_factors) is not None:
            shared[self.products.keys, bool(self.kept[0])] = confirmed
        return confirmed


def _residual_squares(relations: Floats, batch: Batch) -> Floats:
    blocks = batch.blocks()
    return merge_all(rows.row_weights @ np.square(rows.x.matvec(relations)) for rows in blocks)


def factorise(products: CrossProducts, intercept: bool = True) -> Cholesky:
    """Drop column j when ‖z @ c‖ ≤ RANK_TOLERANCE · Σ |cₖ| ‖xₖ‖, with the norms taken from zero.

    That is the size of the error in the data themselves. Norms about the mean would keep
    `end - start` beside both timestamps on the strength of their rounding alone.
    """
    shared, key = products.shared_factors, (products.keys, intercept)
    if not intercept:
        products = products.with_origin(np.zeros_like(products.origin))
    if shared is not None and isinstance(known := shared.get(key), Cholesky):
        return known.for_response(products)
    factor = _Elimination(products, intercept).run()
    if shared is not None:
        shared[key] = factor
    return factor


def _eliminate_at_once(work: Numbers, first: int) -> Numbers | None:
    """[G | I] after the row operations of every pivot from `first` on, but for the response's."""
    size = len(work)
    if isinstance(work, Double):
        if size > tuning.KERNEL_COLUMNS:
            return None
        calls.precise_elimination(halves := work.halves, first)
        return Double(*halves)
    matrix = work[first:, first:size].copy()
    matrix[-1, -1] += 1.0  # so that a perfect fit is no failure
    try:
        lower = np.asarray(np.linalg.cholesky(matrix), dtype=np.float64)
    except np.linalg.LinAlgError:
        return None
    work, projection, inverse = work.copy(), lower[-1, :-1], triangular_inverse(lower[:-1, :-1])
    work[first:-1, size - 1], work[first:-1, size + first : -1] = projection, inverse
    work[-1, size - 1] -= projection @ projection
    work[-1, size + first : -1] -= projection @ inverse
    return work


class _Elimination:
    """Row operations that turn [G | I] into [R | R⁻ᵀ], halving so that most work is in BLAS."""

    def __init__(self, products: CrossProducts, intercept: bool) -> None:
        self.products, self.size = products, len(products.origin)
        sums = as_float64(products.sums)
        # Powers of two bring every column to about unit norm at no cost in rounding.
        self.scale = np.ldexp(1.0, -np.frexp(np.sqrt(np.abs(sums.diagonal())))[1])
        self.work = in_precision_of(products.sums, np.zeros((self.size, 2 * self.size)))
        self.work[:, : self.size] = scale_exactly(
            scale_exactly(products.sums, self.scale[:, None]), self.scale
        )
        np.fill_diagonal(as_float64(self.work)[:, self.size :], 1.0)
        self.first = 0 if intercept else 1
        self.kept = np.zeros(self.size, dtype=np.bool_)
        self.relations: dict[int, Numbers] = {}
        self.residual_squares = 0.0
        self.doubts: dict[int, float] = {}

    def run(self) -> Cholesky:
        self.work[: self.first] = 0.0
        if not self._keep_all():
            self._eliminate(self.first, self.size)
        whitener = scale_exactly(self.work[:, self.size :], self.scale).T
        projection = as_float64(self.work)[:, self.size - 1] / self.scale[-1]
        return Cholesky(
            self.products,
            self.kept,
            whitener,
            projection,
            self.relations,
            self.residual_squares,
            self.doubts,
        )

    def _keep_all(self) -> bool:
        """Do it all at once, if every column then proves worth keeping."""
        size, first = self.size, self.first
        work = _eliminate_at_once(self.work, first)
        if work is None:
            return False
        # A row of the inverse is a column's relation to those before it, over its residual.
        with np.errstate(invalid="ignore", over="ignore"):
            if not (np.maximum(*self._floors(as_float64(work)[first:-1, size:])) < 1).all():
                return False
        self.work, self.kept[first:-1] = work, True
        self._pivot(size - 1)
        return True

    def _floors(self, relations: Floats) -> tuple[Floats, Floats]:
        """The residuals that the rounding of the sums, and that of the data, could explain."""
        products, upto = self.products, slice(relations.shape[-1])
        coef = relations * self.scale[upto]
        sizes = np.abs(coef)
        noise = sizes @ products.noise[upto]
        sizes[..., 0] = np.abs(coef[..., 0] - coef @ products.origin[upto])
        return noise, RANK_TOLERANCE * (sizes @ products.norms[upto])

    def _eliminate(self, start: int, stop: int) -> None:
        # Row j is zero before column j of G and after column j of I: one run of the work array.
        work, size = self.work, self.size
        if stop - start <= (_LEAF_COLUMNS if isinstance(work, Double) else 1):
            for j in range(start, stop):
                if self._pivot(j) and j + 1 < stop:
                    row = work[j, j + 1 : size + j + 1]
                    work[j + 1 : stop, j + 1 : size + j + 1] -= row[: stop - j - 1, None] * row
            return
        middle = (start + stop) // 2
        self._eliminate(start, middle)
        if self.kept[start:middle].any():
            rows = work[start:middle, middle : size + middle]
            work[middle:stop, middle : size + middle] -= rows[:, : stop - middle].T @ rows
        self._eliminate(middle, stop)

    def _pivot(self, j: int) -> bool:
        """Keep column j and normalise its row, or record what it repeats and clear the row."""
        work, size = self.work, self.size
        residual = np.sqrt(max(as_float64(work)[j, j], 0.0))
        noise, tolerance = map(float, self._floors(as_float64(work)[j, size : size + j + 1]))

        if j == size - 1:
            self.residual_squares = (residual / self.scale[j]) ** 2 if residual > noise else 0.0
        elif residual > max(tolerance, noise):
            work[j, j : size + j + 1] *= inverse_sqrt(work[j, j])
            self.kept[j] = True
            return True
        elif noise > tolerance:
            self.doubts[j] = tolerance / self.scale[j]
        self.relations[j] = scale_exactly(work[j, size:], self.scale / self.scale[j])
        work[j] = 0.0
        return False
