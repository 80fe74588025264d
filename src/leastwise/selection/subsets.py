"""Least squares on subsets of the columns, from one triangular factor of them all.

With ZᵀZ the centred cross-products of [x, y], a fit to some columns of Z is the fit to the same
columns of the data. Working on Z by orthogonal steps loses half the digits that ZᵀZ would.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.errors import UsageError, option
from leastwise.matrix.doubledouble import as_float64
from leastwise.selection.searches import BestSubsets, Subset, SubsetCriterion
from leastwise.solvers.direct import LeastSquares
from leastwise.summaries import factorise

# A ridge that gives a repeated column a direction of its own, in which it explains nothing.
_TINY_RIDGE = 1e-11
_SURELY_INDEPENDENT = 1e-8
# Sorting a node's terms pays for itself only where its branch is large.
_UNSORTED_TERMS = 24
_MOST_SORTED_LEVELS = 10
_MOST_EFFORT = 1e11


def triangle_of(solution: LeastSquares) -> Floats:
    """Z = R⁻ᵀ G, less the constant's row and column. A dropped column's row is zero."""
    factor = solution.factor
    rows = np.zeros(factor.whitener.shape)
    rows[factor.kept] = as_float64(factor.whitener[:, factor.kept].T @ factor.products.sums)
    triangle = np.triu(rows[1:, 1:])
    triangle[-1, -1] = np.sqrt(factor.residual_squares)
    if factor.kept[0]:
        triangle[:, factor.products.spreads[1:] == 0] = 0.0
    return triangle


class SquaresCriterion(SubsetCriterion):
    """The deviance is n log(RSS / the RSS of no terms)."""

    def __init__(
        self, solution: LeastSquares, columns: Sequence[range], penalty_per_df: float
    ) -> None:
        super().__init__(columns, penalty_per_df)
        self._solution, self._rows = solution, solution.products.rows
        triangle = triangle_of(solution)
        self._norms = np.linalg.norm(triangle, axis=0)
        self._norms[self._norms == 0] = 1.0
        self._exact = self._z = triangle / self._norms
        if self._z.diagonal().min() < _TINY_RIDGE:
            self._z = _factor(np.vstack([self._z, _TINY_RIDGE * np.eye(len(triangle))]))
        self._entered: Subset = ()
        self._left = self._z.copy()  # of each column, once the entered terms are projected out
        self._effort = _MOST_EFFORT

    def deviance(self, subset: Subset) -> float:
        return float(self._deviances(self._triangle(subset)[-1, -1] ** 2))

    def with_each(self, subset: Subset, others: Subset) -> Floats:
        """Each subset must begin with the one before, as in a forward search."""
        left = self._left
        for term in subset[len(self._entered) :]:
            basis = np.linalg.qr(left[:, self.columns[term]])[0]
            left -= basis @ (basis.T @ left)
        self._entered = subset
        residuals = left[:, -1:] - self._projections(left, others, left[:, -1])
        return self._deviances(np.einsum("ij,ij->j", residuals, residuals))

    def without_each(self, fixed: Subset, free: Subset) -> Floats:
        """Dropping a term adds to the RSS the response's projection on its rows of R⁻¹."""
        triangle = self._triangle(free, given=fixed)
        duals = np.zeros((len(triangle) - 1, len(self._z)))
        duals[:, self.columns_of(free)] = np.linalg.inv(triangle[:-1, :-1]).T
        losses = self._projections(duals, free, triangle[:-1, -1])
        return self._deviances(triangle[-1, -1] ** 2 + np.einsum("ij,ij->j", losses, losses))

    def search_exhaustively(self, fixed: Subset, free: Subset, records: BestSubsets) -> bool:
        terms = len(self.columns)
        sorted_levels = np.clip(terms - _UNSORTED_TERMS, 1, _MOST_SORTED_LEVELS)
        if len(free) > terms - sorted_levels:
            return False
        costs = np.exp(records.costs / self._rows)
        earlier, members = costs.copy(), np.zeros((len(costs), len(free)), dtype=np.bool_)
        for effort in calls.search_subsets(
            self._triangle(free, given=fixed),
            np.append(0, np.cumsum(self.widths[list(free)])),
            np.exp(self.df_penalties[list(free)] / self._rows),
            len(fixed),
            math.exp(self.df_penalty(fixed) / self._rows),
            costs,
            members,
        ):
            self._effort -= effort
            if self._effort <= 0:
                raise UsageError(
                    "so many subsets fit about equally well that the exact search was given up.\n"
                    f"Pass {option('method', 'forward')} or {option('method', 'lasso')}."
                )
        for size in np.flatnonzero(costs < earlier):
            records.members[size] = False
            records.members[size, [*fixed, *itertools.compress(free, members[size])]] = True
        records.costs[:] = self._deviances(costs)
        return True

    def slopes(self, subsets: Sequence[Subset]) -> tuple[Floats, Ints]:
        """Columns × subsets, in the data's units; and how many columns each subset keeps."""
        is_nested = all(set(small) <= set(large) for small, large in itertools.pairwise(subsets))
        parts = [self._nested_slopes(chain) for chain in ([subsets] if is_nested else zip(subsets))]
        return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])

    def _nested_slopes(self, subsets: Sequence[Subset]) -> tuple[Floats, Ints]:
        """With columns in their order of entry, the first k have slopes R⁻¹[:, :k] (Qᵀy)[:k]."""
        at = self.columns_of(list(dict.fromkeys(itertools.chain(*subsets))))
        triangle = _factor(self._exact[:, np.r_[at, -1]])
        independent = int(
            np.r_[np.abs(triangle.diagonal()[:-1]) > _SURELY_INDEPENDENT, False].argmin()
        )
        leading = np.cumsum(
            np.linalg.inv(triangle[:independent, :independent]) * triangle[:independent, -1], axis=1
        )
        leading *= self._norms[-1] / self._norms[at[:independent], None]
        slopes = np.zeros((len(self._z) - 1, len(subsets)))
        ranks = np.array([self.widths[list(subset)].sum() for subset in subsets], dtype=np.intp)
        for place, subset in enumerate(subsets):
            if ranks[place] > independent:  # some column may repeat others: let the solver decide
                columns, whole = self.columns_of(sorted(subset)), self._solution
                fit = factorise(whole.products.take(columns), intercept=bool(whole.factor.kept[0]))
                slopes[columns, place] = np.nan_to_num(fit.coef[1:])
                ranks[place] = fit.kept_columns.sum()
            elif ranks[place]:
                slopes[at[:independent], place] = leading[:, ranks[place] - 1]
        return slopes, ranks

    def _triangle(self, subset: Subset, given: Subset = ()) -> Floats:
        """The factor of the subset's columns and the response, with `given` projected out."""
        at = np.append(self.columns_of(given + subset), -1)
        skipped = self.widths[list(given)].sum()
        return _factor(self._z[:, at])[skipped:, skipped:]

    def _projections(self, vectors: Floats, terms: Subset, target: Floats) -> Floats:
        """Of `target` on each term's columns of `vectors`."""
        projections = np.zeros((len(target), len(terms)))
        widths = self.widths[list(terms)]
        single = vectors[
            :, [self.columns[terms[place]][0] for place in np.flatnonzero(widths == 1)]
        ]
        shares = target @ single / np.einsum("ij,ij->j", single, single)
        projections[:, widths == 1] = single * shares
        for place in np.flatnonzero(widths > 1):
            basis = np.linalg.qr(vectors[:, self.columns[terms[place]]])[0]
            projections[:, place] = basis @ (target @ basis)
        return projections

    def _deviances(self, squares: Floats) -> Floats:
        return self._rows * np.log(squares)


def _factor(columns: Floats) -> Floats:
    return np.asarray(np.linalg.qr(columns, mode="r"))
