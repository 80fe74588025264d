"""What every covariance is given, and what it hands back."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import Caveat
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import as_float64
from leastwise.matrix.inverses import inverse_root
from leastwise.running.stream import Stream
from leastwise.solvers.problem import Bread
from leastwise.summaries import CrossProducts

LEVERAGE_OF_ONE = 1 - 1e-9


class Counts(NamedTuple):
    rows: int  # the n of a small-sample factor
    parameters: int  # and its k
    lags: int | None = None  # if some were asked for


@dataclass(frozen=True, eq=False)
class Meat:
    matrix: Floats
    df: float = math.inf  # the most that its tests may have
    clusters: int | None = None  # of the way that has fewest
    lags: int | None = None
    unknown: Mask | None = None  # coefficients whose variance the data do not settle
    warnings: Sequence[Caveat] = ()
    # Warnings that are due if they concern any coefficient, whose names then fill in {terms}.
    term_warnings: Mapping[Caveat, Mask] = field(default_factory=dict)

    @property
    def root(self) -> Floats:
        """An upper triangle U with U Uᵀ = M, which keeps W U triangular; failing that, any root."""
        try:
            return np.asarray(np.linalg.cholesky(self.matrix[::-1, ::-1]), np.float64)[::-1, ::-1]
        except np.linalg.LinAlgError:
            values, vectors = np.linalg.eigh(self.matrix)
            return np.asarray(vectors * np.sqrt(np.maximum(values, 0.0)))

    def test_df(self, residual_df: float) -> float:
        """Clusters set the degrees of freedom outright; any other meat only caps them."""
        return self.df if self.clusters else min(residual_df, self.df)

    def wald(self, slopes: Floats) -> float | None:
        """F = cᵀ M⁻¹ c / q for the last q whitened coefficients c; None if M is singular there."""
        corner = self.matrix[-len(slopes) :, -len(slopes) :]
        sizes = np.sqrt(corner.diagonal())
        if not sizes.all() or np.linalg.eigvalsh(corner / sizes / sizes[:, None])[0] < 1e-10:
            return None
        return float(slopes @ np.linalg.solve(corner, slopes) / len(slopes))


class Sandwich(Protocol):
    def meat(self, bread: Bread, batches: Stream[Batch], counts: Counts) -> Meat: ...


def of_least_squares(bread: Bread, batches: Stream[Batch]) -> Bread:
    """The bread of the same columns, were there one score, of curvature 1 in every row."""
    first = bread.whitener[: len(bread.origin)]
    bread = replace(bread, whitener=first, constants=0, has_cut_points=False)
    products = batches.sum(CrossProducts.of)
    whitener = bread.about(products.design_origin)
    root = inverse_root(as_float64(whitener.T @ products.design_sums @ whitener))[0]
    return replace(bread, whitener=first @ root)


def of_one_score(bread: Bread, batches: Stream[Batch]) -> Bread:
    """The bread that gives leverages. With several scores a row has no one curvature."""
    return bread if bread.outputs == 1 else of_least_squares(bread, batches)


def for_every_score(bread: Bread, columns: Mask) -> Mask:
    """The coefficients of these columns of [1, x]."""
    return np.asarray(np.tile(columns, bread.outputs) & bread.factor.any(axis=1))


def squared_moves(bread: Bread, directions: Floats) -> Floats:
    """Σ (W d)² for each coefficient, over whitened directions d, which are rows of length 1."""
    moves: Floats = np.sum((bread.factor @ directions.T) ** 2, axis=1)
    return moves


def is_moved(bread: Bread, moves: Floats, share: float) -> Mask:
    """The coefficients whose squared `moves` exceed this share of their classical variance."""
    return np.asarray(moves > share * np.sum(bread.factor**2, axis=1))


def moved_by(bread: Bread, directions: Floats) -> Mask:
    """The coefficients that change along any of these whitened directions."""
    return is_moved(bread, squared_moves(bread, directions), 1e-10)
