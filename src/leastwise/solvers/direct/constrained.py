"""Least squares under constraints, and any penalty, from cross-products alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import Numbers, as_float64, in_precision_of
from leastwise.matrix.inverses import inverse_root
from leastwise.objective.objective import Point
from leastwise.penalty import Constraints, Penalty
from leastwise.running.stream import Stream
from leastwise.solvers.constrained.steps import (
    NOT_UNIQUE,
    Constrained,
    End,
    binding_of,
    on_bounds,
    without_dropped,
)
from leastwise.solvers.direct.squares import WANTED_ERROR, LeastSquares
from leastwise.solvers.problem import Estimate
from leastwise.solvers.smooth.newton import newton_from
from leastwise.summaries import Cholesky
from leastwise.summaries.cholesky import NEARLY_REPEATED
from leastwise.summaries.redundancy import null_direction
from leastwise.summaries.residuals import Residuals

_TOLERANCE = 1e-7
_NOT_CONVERGED = Caveat(
    "not_converged",
    "the terms are so nearly collinear that the fit within the constraints did not settle.",
    "Centre the inputs, or use poly(x, d) for powers.",
)


@dataclass(frozen=True, eq=False)
class _Squares:
    """cᵀS c / (2 Σw), for the sums S and the residual's relation c = [−T θ, 1].

    T centres and scales the columns. The products with S are made in its own precision.
    """

    factor: Cholesky  # whose sums have the ridge in them
    basis: Floats  # T, with a last row of 0 for the response
    intercept: bool

    @classmethod
    def of(cls, factor: Cholesky, intercept: bool, is_fitted: Mask, may_mix: bool) -> _Squares:
        """With `may_mix`, a column that nearly repeats others gives way to what is new in it."""
        products, root = factor.products, np.sqrt(factor.products.weight)
        sizes = products.spreads if intercept else products.norms / root
        basis = np.eye(len(sizes))
        if intercept:
            basis[0, 1:] = -as_float64(products.sums)[0, 1:] / products.weight
        basis /= np.where(sizes > 0, sizes, 1.0)
        if may_mix:
            whitener = as_float64(factor.whitener) * root
            is_mixed = np.abs(whitener.diagonal()) * sizes > NEARLY_REPEATED
            basis[:, is_mixed] = whitener[:, is_mixed]
        return cls(factor, basis[:, np.append(is_fitted, False)], intercept)

    @cached_property
    def hessian(self) -> Floats:
        products = self.factor.products
        return as_float64(self.basis.T @ (products.sums @ self.basis)) / products.weight

    @cached_property
    def unit(self) -> float:
        products = self.factor.products
        return float(np.sqrt(products.total_squares(self.intercept) / products.weight)) or 1.0

    def in_columns(self, parameters: Floats) -> Numbers:
        """T times these columns."""
        result: Numbers = in_precision_of(self.factor.products.sums, self.basis) @ parameters
        return result

    def relation(self, parameters: Floats) -> Numbers:
        relation = -self.in_columns(parameters[:, None])
        relation[-1:] = 1.0
        return relation

    def at(self, parameters: Floats, hessian: bool = False) -> Point:
        products, relation = self.factor.products, self.relation(parameters)
        moments = products.sums @ relation
        value = float(as_float64(relation.T @ moments)[0, 0]) / 2 / products.weight
        gradient = -as_float64(self.basis.T @ moments)[:, 0] / products.weight
        return Point(parameters, value, gradient, self.hessian)

    def relative_size(self, step: Floats, parameters: Floats) -> float:
        return float(np.abs(step).max(initial=0.0) / np.abs(parameters).max(initial=self.unit))


@dataclass(frozen=True, eq=False)
class ConstrainedSquares(LeastSquares):
    """`factor` is still that of the free fit, which says what precision the sums need."""

    squares: _Squares
    constraints: Constraints
    end: End
    is_dropped: Mask

    @classmethod
    def of(
        cls, free: LeastSquares, intercept: bool, penalty: Penalty, scaled: bool | Mask
    ) -> LeastSquares:
        """The `free` fit has the ridge. It is the answer itself if it breaks no constraint."""
        factor, constraints = free.factor, penalty.constraints
        assert constraints is not None
        is_dropped = np.isnan(free.coef)
        left = without_dropped(constraints, is_dropped, null_direction(factor))
        if left is None or penalty.has_l1:
            is_dropped[:] = False
        else:
            constraints, is_inside = left, left.rows @ np.nan_to_num(free.coef) > left.bounds
            if (is_inside & ~left.is_equality).all():
                return free
        is_fitted = np.append(intercept, ~is_dropped[1:])
        squares = _Squares.of(factor, intercept, is_fitted, may_mix=not penalty.has_l1)
        to_coef = factor.in_data_units(squares.basis)[:-1]
        origin = np.eye(1, len(to_coef))[0] * factor.products.origin[-1]
        l1 = np.append(0.0, penalty.on(free.products.scales(scaled)).l1) @ np.abs(to_coef)
        steps = Constrained(squares, constraints.in_terms_of(to_coef, origin), l1)
        start = steps.start(np.zeros(len(l1)), hessian=True)
        end = steps.end(newton_from(steps, start, _TOLERANCE).point)
        return cls(free.products, factor, free.ridge, squares, constraints, end, is_dropped)

    @cached_property
    def coef(self) -> Floats:
        coef = 0.0 - self.factor.in_data_units(self.residuals.relation)[:-1]
        return np.where(self.is_dropped, np.nan, on_bounds(coef, self.constraints, self.end.binds))

    @cached_property
    def residuals(self) -> Residuals:
        relation = self.squares.relation(self.end.point.parameters)[:, 0]
        return Residuals(relation, self.factor.products.origin)

    @property
    def design_whitener(self) -> Numbers:
        """Over the directions that the binding constraints leave free."""
        root = self.end.free @ self._root[0] / np.sqrt(self.products.weight)
        return self.squares.in_columns(root)[:-1]

    @property
    def root(self) -> Floats:
        level = np.append(1.0, -self.factor.products.design_origin[1:])
        root = as_float64(whitener := self.design_whitener).copy()
        root[0] = as_float64(level[None, :] @ whitener)[0]
        return root

    @cached_property
    def residual_squares(self) -> float:
        value = self.squares.at(self.end.point.parameters).value
        total = 2 * self.products.weight * value
        return max(total - self._penalty, 0.0) if total > self._residual_noise**2 else 0.0

    @property
    def explained_squares(self) -> float:
        """Below 0 where the constraints rule out a fit as good as the constant."""
        return self.products.total_squares(self.squares.intercept) - self.residual_squares

    @property
    def has_precise_residual(self) -> bool:
        relation = as_float64(self.residuals.relation)
        return bool(
            np.sum((relation * self.products.noise) ** 2) <= WANTED_ERROR * self.residual_squares
        )

    def warnings(self, names: Sequence[str], is_within: bool = False) -> list[Caveat]:
        found = super().warnings(names, is_within) if self.is_dropped.any() else []
        if not self.end.is_minimum:
            found.append(_NOT_CONVERGED)
        if not (self._root[1] or self.ridge is not None):
            found.append(NOT_UNIQUE)
        return found

    def estimate(
        self,
        loss: Loss,
        names: Sequence[str],
        rows: Stream[Batch] | None = None,
        depth: int = 0,
        is_within: bool = False,
    ) -> Estimate:
        found = super().estimate(loss, names, rows, depth, is_within)
        has_errors = self.end.is_minimum and self._root[1]
        return replace(
            found,
            converged=self.end.is_minimum,
            digits=None,
            bread=replace(found.bread, whitened=None) if found.bread and has_errors else None,
            null_direction=found.null_direction if self.is_dropped.any() else None,
            binding=binding_of(self.constraints, self.end.binds),
        )

    @cached_property
    def _root(self) -> tuple[Floats, bool]:
        return inverse_root(self.end.free.T @ self.squares.hessian @ self.end.free)
