"""The orthogonal polynomials of a column, from a summary that merges.

Power sums would merge too, but lose all their digits by degree 10 or so. Instead the values are
replaced by a Gauss quadrature: m weighted nodes with the same first 2m moments. Two of those
merge by pooling their nodes and compressing them again, and every step is an orthogonal one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import DataError

# A new polynomial this small beside the range of the values is rounding error.
_BREAKDOWN = 1e-14
_FIRST_VALUES = 256


@dataclass(frozen=True)
class Recurrence:
    """p₀ = 1 and  normsₖ pₖ₊₁ = (x − origin − centresₖ) pₖ − normsₖ₋₁ pₖ₋₁,  orthonormal under
    the mean over `count` values. So origin + centres₀ is their mean, and norms₀ their sd."""

    count: int
    origin: float
    centres: tuple[float, ...]
    norms: tuple[float, ...]  # one fewer

    def quadrature(self, size: int) -> Quadrature:
        """By Golub and Welsch: the nodes are the eigenvalues of the Jacobi matrix."""
        if not self.count:
            return Quadrature.of(size, np.empty(0))
        nodes, vectors = np.linalg.eigh(np.diag(self.centres) + np.diag(self.norms, -1))
        return Quadrature(size, self.count, self.origin, nodes, self.count * vectors[0] ** 2)


@dataclass(frozen=True, eq=False)
class Quadrature:
    """`count` values as weights on the points origin + nodes, of which `size` are enough."""

    size: int
    count: int
    origin: float
    nodes: Floats
    weights: Floats

    @classmethod
    def of(cls, size: int, values: Floats) -> Quadrature:
        whole = cls(size, len(values), 0.0, values, np.ones(len(values)))
        is_varied = len(np.unique(values[:_FIRST_VALUES])) > size
        return whole.recurrence().quadrature(size) if is_varied else whole._compress()

    def __add__(self, other: Quadrature) -> Quadrature:
        origin = self.origin or other.origin
        nodes = np.concatenate([part.nodes + (part.origin - origin) for part in (self, other)])
        weights = np.concatenate([self.weights, other.weights])
        return Quadrature(self.size, self.count + other.count, origin, nodes, weights)._compress()

    def _compress(self) -> Quadrature:
        """Values stay exact while few are distinct, so that too few is never a matter of doubt."""
        nodes, places = np.unique(self.nodes, return_inverse=True)
        weights = np.bincount(places, self.weights).astype(np.float64)
        merged = Quadrature(self.size, self.count, self.origin, nodes, weights)
        return merged if len(nodes) <= self.size else merged.recurrence().quadrature(self.size)

    def recurrence(self) -> Recurrence:
        """By Lanczos on diag(nodes), from √weights, orthogonalising each new vector twice."""
        if not self.count:
            return Recurrence(0, 0.0, (), ())
        shares = self.weights / self.weights.sum()
        with np.errstate(all="ignore"):
            origin = self.origin + float(shares @ self.nodes)
            nodes = self.nodes - (origin - self.origin)
        reach = float(np.abs(nodes).max()) or 1.0
        if not np.isfinite(reach):
            raise DataError("the range of a column is too wide for float64.\nRescale the column.")
        nodes /= reach
        vectors = np.empty((min(self.size, len(nodes)), len(nodes)))
        vectors[0] = np.sqrt(shares)
        centres, norms = [], []
        for degree, vector in enumerate(vectors):
            rest = nodes * vector
            centres.append(float(rest @ vector) * reach)
            if degree + 1 == len(vectors):
                break
            for _ in range(2):
                rest -= (vectors[: degree + 1] @ rest) @ vectors[: degree + 1]
            norm = float(np.linalg.norm(rest))
            if norm < _BREAKDOWN:
                break
            norms.append(norm * reach)
            vectors[degree + 1] = rest / norm
        return Recurrence(self.count, origin, tuple(centres), tuple(norms))
