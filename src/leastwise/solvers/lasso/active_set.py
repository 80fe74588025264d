"""The lasso and the elastic net from a Gram matrix, by an active-set method.

Once it is known which parameters are not zero, and their signs, the minimum solves a linear system.
So the work is to find that set, and the answer is as exact as any linear solve. Unlike coordinate
descent, this is not slowed by correlated columns.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.matrix.inverses import inverse_root
from leastwise.penalty import Penalty

_ROUNDING = 4 * np.finfo(float).eps
# Added to the unit diagonal for the steps, never for the gradient. Along a flat direction a step
# is then long but finite, and ends where a parameter reaches zero.
_DAMPING = 1e-12
_FEWEST_ADDED = 8
_SHARES = (1.0, 0.3, 0.1, 0.01)  # of a step, tried before stopping at the first change of sign


def lasso_path(gram: Floats, moments: Floats, penalties: Sequence[Penalty]) -> Floats:
    """Minimise bᵀ G b / 2 − m·b + penalty(b) for each penalty.

    Returns penalties × columns. Each fit starts from the last, so falling ones are quickest.
    """
    search, ones = ActiveSet(gram, moments), np.ones(len(moments))
    path = np.empty((len(penalties), len(moments)))
    for coef, penalty in zip(path, penalties, strict=True):
        parameters = penalty.on(ones)
        coef[:] = search.minimum(parameters.l1, parameters.ridge)
    return path


class ActiveSet:
    """Minimises bᵀ G b / 2 − m·b + Σⱼ (l1ⱼ |bⱼ| + ridgeⱼ bⱼ² / 2), for one penalty after another.

    G is positive semidefinite. Inside, the parameters are scaled so that its diagonal is 1.
    """

    def __init__(self, gram: Floats, moments: Floats, start: Floats | None = None) -> None:
        is_used = gram.diagonal() > 0
        self._sizes = np.sqrt(np.where(is_used, gram.diagonal(), 1.0))
        shrink = np.where(is_used, 1 / self._sizes, 0.0)
        self._gram = gram * shrink
        self._gram *= shrink[:, None]
        self._moments = moments * shrink
        self._parameters = (
            np.zeros(len(moments)) if start is None else np.where(is_used, start * self._sizes, 0.0)
        )
        self._inverse: _Inverse | None = None

    def set_moments(self, moments: Floats) -> None:
        """Take another m, and keep the active set and its factor."""
        self._moments = np.where(self._gram.diagonal() > 0, moments / self._sizes, 0.0)

    def minimum(self, l1: Floats, ridge: Floats) -> Floats:
        l1, ridge = l1 / self._sizes, ridge / self._sizes**2
        parameters, inverse = self._parameters, self._inverse
        if inverse is None or not np.array_equal(ridge, inverse.ridge):
            self._inverse = inverse = _Inverse(self._gram, ridge, np.flatnonzero(parameters))
        signs, gradient = np.sign(parameters), self._gradient(ridge)
        # The tolerance starts at the gradient's rounding, and widens only when progress stops.
        rounding, last_error, last_value = _ROUNDING, np.inf, np.inf
        while True:
            self._descend(inverse, gradient, signs, l1)
            gradient, at = self._gradient(ridge), inverse.at
            excess = np.abs(gradient) - l1
            excess[at] = 0.0
            magnitudes = np.abs(parameters)
            tolerance = rounding * (np.abs(self._moments) + magnitudes.sum())
            residuals = np.abs(gradient + l1 * signs)[at]
            error = residuals.max(initial=0.0)
            joiners = np.flatnonzero(excess > tolerance + error)
            if len(joiners):
                value = float(parameters @ (gradient - self._moments) / 2 + l1 @ magnitudes)
                if not value < last_value:
                    rounding *= 2
                last_error, last_value = np.inf, min(value, last_value)
                most = max(len(at) // 2, _FEWEST_ADDED)
                chosen = inverse.without_copies(
                    np.sort(joiners[np.argsort(-excess[joiners])[:most]])
                )
                signs[chosen] = -np.sign(gradient[chosen])
                inverse.add(chosen)
            elif not (residuals > tolerance[at]).any():
                result: Floats = parameters / self._sizes
                return result
            elif error < 0.9 * last_error:
                last_error = error
            elif inverse.is_fresh:
                rounding *= 4
            else:
                inverse.renew(at)

    def _gradient(self, ridge: Floats) -> Floats:
        parameters, at = self._parameters, np.flatnonzero(self._parameters)
        product = (
            parameters[at] @ self._gram[at]
            if 4 * len(at) < len(parameters)
            else parameters @ self._gram
        )
        gradient: Floats = product + ridge * parameters - self._moments
        return gradient

    def _descend(self, inverse: _Inverse, gradient: Floats, signs: Floats, l1: Floats) -> None:
        """Go to the minimum over the active parameters, dropping those that would change sign."""
        parameters = self._parameters
        while len(at := inverse.at):
            slope = gradient + l1 * signs
            step, own = -inverse.times(slope[at]), parameters[at]
            crosses = ((own + step) * signs[at] <= 0) & (l1[at] > 0)
            if not crosses.any():
                parameters[at] += step
                return
            leaves = crosses & (own == 0)
            if not leaves.any():
                parameters[at] = self._short_of_crossing(inverse, slope, step, crosses)
                gradient, leaves = self._gradient(inverse.ridge), crosses & (parameters[at] == 0)
            inverse.remove(leaves)

    def _short_of_crossing(
        self, inverse: _Inverse, slope: Floats, step: Floats, crosses: Mask
    ) -> Floats:
        """A lower point along the step, with parameters held at zero once they reach it."""
        at, move = inverse.at, np.zeros(len(slope))
        own = self._parameters[at]
        reach = np.divide(-own, step, out=np.full(len(at), np.inf), where=crosses)
        first = reach.min()
        for share in _SHARES:
            if np.count_nonzero(reach <= share) < 2:
                break
            move[at] = np.where(reach <= share, -own, share * step)
            if move @ (slope + (self._gram @ move + inverse.ridge * move) / 2) < 0:
                return own + move[at]
        return np.where(reach <= first, 0.0, own + first * step)


class _Inverse:
    """F with F Fᵀ = (G + ridge + damping)⁻¹ over the columns `at`, as they come and go."""

    def __init__(self, gram: Floats, ridge: Floats, at: Ints) -> None:
        self.ridge, self._gram, self._damping = ridge, gram, _DAMPING
        self.renew(at)

    def times(self, vector: Floats) -> Floats:
        return self._root @ (vector @ self._root)

    def without_copies(self, columns: Ints) -> Ints:
        """Copies of one column would share its coefficient, so the first stands for them all."""
        is_copy = np.abs(self._gram[columns][:, columns]) >= 1 + self.ridge[columns] - _DAMPING
        result: Ints = columns[~np.triu(is_copy, 1).any(axis=0)]
        return result

    def renew(self, at: Ints) -> None:
        self.at, self.is_fresh = at, True
        self._root, is_definite = inverse_root(self._block(at))
        while not is_definite and self._damping < 1:  # G is rounded, and not quite semidefinite
            self._damping *= 100
            self._root, is_definite = inverse_root(self._block(at))

    def add(self, new: Ints) -> None:
        """F ← [F, −F W R; 0, R], where W = Fᵀ G[at, new] and R Rᵀ = (G[new, new] − WᵀW)⁻¹."""
        shared = self._root.T @ self._gram[new][:, self.at].T
        corner, is_definite = inverse_root(self._block(new) - shared.T @ shared)
        at, (rows, columns) = np.concatenate([self.at, new]), self._root.shape
        if not is_definite or columns > 2 * len(at):
            self.renew(at)
            return
        root = np.zeros((len(at), columns + len(new)))
        root[:rows, :columns], root[rows:, columns:] = self._root, corner
        root[:rows, columns:] = self._root @ -(shared @ corner)
        self.at, self._root, self.is_fresh = at, root, False

    def remove(self, leaves: Mask) -> None:
        """Project the rows of F that stay away from those that leave."""
        basis, root = np.linalg.qr(self._root[leaves].T)[0], self._root[~leaves]
        root -= (root @ basis) @ basis.T
        self.at, self._root, self.is_fresh = self.at[~leaves], root, False

    def _block(self, at: Ints) -> Floats:
        block = self._gram[at][:, at]
        np.einsum("ii->i", block)[:] += self.ridge[at] + self._damping
        return block
