"""Least squares for many groups at once, in float64, and which of the answers can be trusted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.solvers.direct.squares import WANTED_ERROR
from leastwise.summaries.keyed import KeyedProducts


@dataclass(frozen=True, eq=False)
class GroupSolutions:
    coef: Floats  # groups × [1, x]
    std_errors: Floats
    df: Floats
    is_accurate: Mask  # the other groups need the ordinary solver, and their figures mean nothing

    @classmethod
    def of(cls, products: KeyedProducts, intercept: bool) -> GroupSolutions:
        """Sweeping the columns of x leaves −G⁻¹, b and the residual squares in the table.

        With e the sums' noise and c = [−b, 1], the relative error is about Σ G⁻¹ⱼⱼ eⱼ² for the
        variances, and ‖c ⊙ e‖² / RSS for the residual squares: see `LeastSquares`.
        """
        origin = products.origin if intercept else np.zeros_like(products.origin)
        work, first = products.about(origin), 0 if intercept else 1
        noise = products.noise + np.abs(products.origin - origin) * products.noise[0]
        with np.errstate(all="ignore"):
            for j in range(first, len(work) - 1):
                pivot, row = work[j, j].copy(), work[j] / work[j, j]
                work -= work[:, j, None] * row
                work[j], work[:, j], work[j, j] = row, row, -1 / pivot
            inverse, coef, squares = -work[:-1, :-1], work[:-1, -1].copy(), work[-1, -1]
            variances = np.einsum("iig->ig", inverse).copy()
            error = np.maximum(
                np.abs(variances * noise[:-1] ** 2)[first:].sum(axis=0),
                (np.sum((coef * noise[:-1])[first:] ** 2, axis=0) + noise[-1] ** 2) / squares,
            )
            # A column that differs from a constant only in its last bits is the solver's to judge.
            lost = np.max(variances * origin[:-1] ** 2 * products.sums[0, 0], axis=0) > 1e16
            zero = np.r_[np.ones((1, len(squares))), -origin[1:-1]]  # x = 0, from the origin
            coef[0] = origin[-1] + np.sum(coef * zero, axis=0) if intercept else 0.0
            variances[0] = np.einsum("ig,ijg,jg->g", zero, inverse, zero)
            df = products.counts[0] - len(variances[first:])
            errors = np.sqrt(variances * squares / df)
        is_clear = np.isfinite(errors[first:]).all(axis=0) & (squares > 1e-250) & ~lost
        return cls(coef.T, errors.T, df, is_clear & (df > 0) & (error < WANTED_ERROR / 10))
