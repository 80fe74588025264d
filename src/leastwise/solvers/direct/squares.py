"""Least squares from cross-products, with an estimate of how many digits are right."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat, option
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import FULL_DEPTH, Numbers, as_float64
from leastwise.running.stream import Stream
from leastwise.solvers.problem import Bread, Estimate
from leastwise.summaries import Cholesky, CrossProducts, factorise
from leastwise.summaries.gram import rounding
from leastwise.summaries.redundancy import null_direction, redundancy_warnings
from leastwise.summaries.residuals import Residuals

WANTED_DIGITS = 10
_MOST_DIGITS = 15.0
WANTED_ERROR = 10.0**-WANTED_DIGITS
# Up to this many cells, double-double costs a few milliseconds, so it is always used.
_SMALL_CELLS = 20_000
_SMALL_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The b that minimises Σ w (y − b₀ − x·b)² + Σ ridgeⱼ bⱼ²."""

    products: CrossProducts  # without the ridge
    factor: Cholesky
    ridge: Floats | None

    @classmethod
    def solve(
        cls, products: CrossProducts, intercept: bool, ridge: Floats | None = None
    ) -> LeastSquares:
        penalised = products
        if ridge is not None:
            penalised = replace(products, sums=products.sums + np.diag(np.r_[0.0, ridge, 0.0]))
        return cls(products, factorise(penalised, intercept), ridge)

    @property
    def coef(self) -> Floats:
        return self.factor.coef

    @property
    def residuals(self) -> Residuals:
        return self.factor.residuals

    @property
    def design_whitener(self) -> Numbers:
        return self.factor.design_whitener

    @property
    def root(self) -> Floats:
        """That whitener in the data's units."""
        return self.factor.root

    def warnings(self, names: Sequence[str], is_within: bool = False) -> list[Caveat]:
        return redundancy_warnings(self.factor, names, is_within)

    def estimate(
        self,
        loss: Loss,
        names: Sequence[str],
        rows: Stream[Batch] | None = None,
        depth: int = 0,
        is_within: bool = False,
    ) -> Estimate:
        """`rows` are those that were summed, at this depth, if they are still to be had.

        `is_within` says that absorbed effects have been taken out of the columns.
        """
        factor, squares, bread = self.factor, self.residual_squares, None
        residuals, warnings = self.residuals, self.warnings(names, is_within)
        if rows is not None and not (depth or self.has_precise_residual):
            squares = rows.sum(residuals.squares)
        if self.ridge is None:
            whitened = factor.projection[factor.kept]
            origin = factor.products.design_origin
            bread = Bread(self.design_whitener, origin, residuals.derivatives, whitened, depth)
        if self.digits < WANTED_DIGITS:
            warnings.append(
                Caveat(
                    "few_digits",
                    f"the terms are so nearly collinear that as few as {self.digits:.0f} digits of "
                    "the coefficients may be right.",
                    f"Centre the inputs, use poly(x, d) for powers, or add {option('alpha')}.",
                )
            )
        return Estimate(
            self.coef[None, :],
            "direct",
            loss,
            squares / 2,
            self.explained_squares / 2,
            self.products.log_weights,
            warnings,
            digits=self.digits,
            bread=bread,
            rows=rows,
            spreads=self.products.spreads,
            means=self.products.training_means,
            null_direction=null_direction(factor),
        )

    @property
    def explained_squares(self) -> float:
        """About the mean if there is an intercept, else about zero."""
        return float(np.sum(self.factor.projection[1:] ** 2)) + self._penalty

    @property
    def residual_squares(self) -> float:
        return max(self.factor.residual_squares - self._penalty, 0.0)

    @property
    def digits(self) -> float:
        return _digits(self._coef_error)

    def digits_after(self, rounding: Floats) -> float:
        """Where the columns of [x, y] themselves have errors δ, of these norms.

        To first order δb = G⁻¹ (δXᵀ r + Xᵀ δ c), with c = [−b, 1].
        """
        errors, coef = np.r_[0.0, rounding], as_float64(self.factor.relation)
        direct = np.sqrt(self.factor.inverse.diagonal()) * np.linalg.norm(coef * errors)
        through = np.linalg.norm(self.factor.inverse * errors, axis=1) * np.sqrt(
            self.residual_squares
        )
        return _digits(self._coef_error + self._relative(direct + through))

    @property
    def error_digits(self) -> float:
        """Likewise for the standard errors."""
        squares = self.factor.residual_squares
        return _digits(max(self._variance_error, squares and self._residual_noise**2 / squares) / 2)

    @property
    def has_precise_residual(self) -> bool:
        """Whether the residual sum of squares survived its cancellation."""
        return self._residual_noise**2 <= WANTED_ERROR * self.factor.residual_squares

    def with_doubts_checked(self, rows: Stream[Batch]) -> LeastSquares:
        """With the dropped columns checked against the rows that were summed."""
        return replace(self, factor=self.factor.with_doubts_checked(rows.sum))

    def depth_needed(self) -> int:
        """The precision (see `CrossProducts.of`) at which these float64 sums should be redone."""
        if self.factor.doubts:
            return FULL_DEPTH
        error = max(self._coef_error, self._variance_error)
        if error <= WANTED_ERROR:
            return 0
        # Aim well past the mark: another slice is cheaper than another pass.
        enough = (d for d in (1, 2) if error * rounding(d) / rounding(0) <= WANTED_ERROR / 100)
        return next(enough, FULL_DEPTH)

    @property
    def _penalty(self) -> float:
        return 0.0 if self.ridge is None else float(np.nansum(self.ridge * self.coef[1:] ** 2))

    @cached_property
    def _amplification(self) -> Floats:
        """Σₖ (G⁻¹ⱼₖ eₖ)² for each j, where e is the summary's noise."""
        scaled = self.factor.inverse * self.factor.products.noise
        result: Floats = np.einsum("jk,jk->j", scaled, scaled)
        return result

    @property
    def _variance_error(self) -> float:
        """The largest relative error on the diagonal of G⁻¹."""
        variances = self.factor.inverse.diagonal()
        return float(np.max(self._amplification / np.where(variances > 0, variances, 1.0)))

    @cached_property
    def _residual_noise(self) -> float:
        relation = as_float64(self.factor.relation)
        return float(np.linalg.norm(relation * self.factor.products.noise))

    @cached_property
    def _coef_error(self) -> float:
        """To first order δb = G⁻¹ δG c with c = [−b, 1]. Taking each δGᵢₖ to be as large as its
        bound eᵢ eₖ, with unrelated signs, |δbⱼ| = ‖G⁻¹ⱼ ⊙ e‖ ‖c ⊙ e‖.
        """
        return self._relative(self._residual_noise * np.sqrt(self._amplification))

    def _relative(self, errors: Floats) -> float:
        """‖s ⊙ δb‖ / ‖s ⊙ b‖ over the slopes, where s holds the columns' spreads."""
        products = self.products
        spreads = products.spreads
        # A constant column, which only a model with no intercept keeps, is measured by its size.
        scales = np.where(spreads > 0, spreads, np.abs(products.means))
        measured = self.factor.kept.copy()
        measured[0] &= not measured[1:].any()
        error = np.linalg.norm((scales * errors)[measured])
        size = np.linalg.norm((scales[:-1] * self.coef)[measured[:-1]])
        # Slopes too small to change any prediction are zero, and are judged as such.
        size = max(size, np.finfo(float).eps * scales[-1])
        return float(error / size) if error else 0.0


def _digits(relative_error: float) -> float:
    tenths = np.floor(-10 * np.log10(max(relative_error, 10**-_MOST_DIGITS)))
    return float(max(tenths / 10, 0.0))


def is_small(rows: int, columns: int) -> bool:
    return columns <= _SMALL_COLUMNS and rows * columns <= _SMALL_CELLS


class _Solution(Protocol):
    def depth_needed(self) -> int: ...


_S = TypeVar("_S", bound=_Solution)


def solve_precisely(
    products: CrossProducts,
    solve: Callable[[CrossProducts], _S],
    sum_again: Callable[[int], CrossProducts],
    confirm: Callable[[_S], _S] | None = None,
) -> tuple[_S, CrossProducts, int]:
    """Solve from float64 sums, or from better ones if those are not enough. Also gives the sums
    that served, and their depth.

    `confirm` may lift the doubts about a first solution, at less cost than better sums.
    """
    depth = FULL_DEPTH
    if not is_small(products.rows, len(products.origin)):
        fit = solve(products)
        if confirm is not None:
            fit = confirm(fit)
        if not (depth := fit.depth_needed()):
            return fit, products, 0
    products = sum_again(depth)
    return solve(products), products, depth
