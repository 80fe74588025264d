"""The covariance of an estimate, from its bread and one of several meats.

With W Wᵀ the inverse Hessian and gᵢ the gradient of row i (or of cluster i), V = W M Wᵀ where
M = Σ (Wᵀgᵢ)(Wᵀgᵢ)ᵀ. M is near a multiple of the identity however ill-conditioned the columns are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import DataError, UsageError, counted, option
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import rounded
from leastwise.running.stream import Stream, merge_all
from leastwise.solvers.problem import Bread
from leastwise.summaries import CrossProducts

LEVERAGE_OF_ONE = 1 - 1e-9
_FEW_CLUSTERS = 10


@dataclass(frozen=True, eq=False)
class Meat:
    matrix: Floats
    clusters: int | None = None
    unknown: Mask | None = None  # coefficients whose variance the data do not settle
    warnings: Sequence[str] = ()

    @property
    def root(self) -> Floats:
        """An upper triangle U with U Uᵀ = M, which keeps W U triangular; failing that, any root."""
        try:
            return np.asarray(np.linalg.cholesky(self.matrix[::-1, ::-1]), np.float64)[::-1, ::-1]
        except np.linalg.LinAlgError:
            values, vectors = np.linalg.eigh(self.matrix)
            return np.asarray(vectors * np.sqrt(np.maximum(values, 0.0)))

    def wald(self, slopes: Floats) -> float | None:
        """F = cᵀ M⁻¹ c / q for the last q whitened coefficients c; None if M is singular there."""
        corner = self.matrix[-len(slopes) :, -len(slopes) :]
        sizes = np.sqrt(corner.diagonal())
        if not sizes.all() or np.linalg.eigvalsh(corner / sizes / sizes[:, None])[0] < 1e-10:
            return None
        return float(slopes @ np.linalg.solve(corner, slopes) / len(slopes))


class Sandwich(Protocol):
    def meat(self, bread: Bread, batches: Stream[Batch], rows: int) -> Meat: ...


@dataclass(frozen=True)
class Robust:
    """HC0; HC1 is that times n/(n−k); HC2 and HC3 divide each row's share by (1−h) and (1−h)²."""

    number: int

    def meat(self, bread: Bread, batches: Stream[Batch], rows: int) -> Meat:
        power = max(self.number - 1, 0)
        scale = rows / (rows - bread.whitener.shape[1]) if self.number == 1 else 1.0
        if bread.outputs > 1 and power:
            raise UsageError(
                f"hc{self.number} needs one leverage for each row, so it serves at most two "
                f"classes.\nUse {option('cov', 'hc1')}."
            )
        if bread.outputs > 1:
            return Meat(scale * batches.sum(partial(_outer_gradients, bread)))
        products, pinned, reach = batches.sum(partial(_weighted_sums, bread, power))
        whitener = bread.about(products.origin[:-1])
        matrix = scale * rounded(whitener.T @ products.sums[:-1, :-1] @ whitener)
        if not pinned:
            return Meat(matrix)
        unknown = reach > 1e-6 * np.sum(bread.factor**2, axis=1)
        return Meat(matrix, None, unknown, [_leverage_warning(f"hc{self.number}", pinned, unknown)])


class Clustered:
    """Gradients are summed within clusters, and M is scaled by G/(G−1) · (n−1)/(n−k)."""

    def meat(self, bread: Bread, batches: Stream[Batch], rows: int) -> Meat:
        sums = batches.sum(partial(_ClusterSums.of, bread)).sums
        clusters, rank = len(sums), bread.whitener.shape[1]
        if clusters < 2:
            raise DataError(
                "all rows are in one cluster, and clustered errors need at least two.\n"
                f"Cluster by another column, or use {option('cov', 'hc3')}."
            )
        gradients = rounded(sums @ bread.whitener)
        matrix = gradients.T @ gradients * (clusters / (clusters - 1) * (rows - 1) / (rows - rank))
        warning = (
            f"there are only {clusters} clusters, so the standard errors are rough and tend to be "
            "too small."
        )
        return Meat(matrix, clusters, warnings=[warning] * (clusters < _FEW_CLUSTERS))


# By the value of `cov`. The classical meat is the identity times a dispersion, and needs no rows.
SANDWICHES: dict[str, Sandwich | None] = {"classical": None, "quasi": None} | {
    f"hc{number}": Robust(number) for number in range(4)
}


def _weighted_sums(
    bread: Bread, power: int, batch: Batch
) -> tuple[CrossProducts, list[int], Floats | None]:
    """Σ g² z zᵀ; the rows of leverage 1; and how far those reach into each coefficient."""
    slopes, curvatures = bread.derivatives(batch)
    squares = (
        slopes[:, 0] ** 2 if bread.slope_variance is None else batch.y * 0.0 + bread.slope_variance
    )
    shares, pinned, reach = batch.per_copy(batch.weighted(batch.weighted(squares))), [], None
    if power:
        leverages = batch.per_copy(batch.weighted(curvatures * bread.variances(batch.x)))
        is_pinned = leverages > LEVERAGE_OF_ONE
        shares /= np.where(is_pinned, np.inf, 1 - leverages) ** power
        if is_pinned.any():
            factor, pinned = bread.variances.factor, batch.positions[is_pinned].tolist()
            directions = batch.x[is_pinned].matvec(factor)
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            reach = np.sum((bread.factor @ directions.T) ** 2, axis=1)
    return (
        CrossProducts.of(batch.having(weights=shares, frequency=None), bread.depth),
        pinned,
        reach,
    )


def _outer_gradients(bread: Bread, batch: Batch) -> Floats:
    def of(rows: Batch) -> Floats:
        slopes = rows.weighted(bread.derivatives(rows)[0])
        slopes = slopes * np.sqrt(rows.per_copy(np.ones(len(rows))))[:, None]
        factors = np.split(bread.variances.factor, bread.outputs)
        whitened = sum(slopes[:, k, None] * rows.x.matvec(one) for k, one in enumerate(factors))
        return np.asarray(np.transpose(whitened) @ whitened)

    return merge_all(map(of, batch.cut(4096)))


@dataclass(frozen=True, eq=False)
class _ClusterSums:
    labels: Any  # sorted
    sums: Floats  # Σ gᵢ of each cluster

    @classmethod
    def of(cls, bread: Bread, batch: Batch) -> _ClusterSums:
        from scipy.sparse import csc_array

        assert batch.roles.cluster is not None
        labels, members = np.unique(batch.roles.cluster, return_inverse=True)
        x, origin = batch.x, bread.origin[1:]
        is_sparse = np.ones(x.width, dtype=np.bool_)
        is_sparse[x.dense_at] = False
        dense = np.subtract(x.dense, origin[x.dense_at], order="C")
        sums = np.zeros((len(labels), bread.outputs, 1 + x.width))
        for output, slopes in enumerate(batch.weighted(bread.derivatives(batch)[0]).T):
            pooling = csc_array((slopes, members, np.arange(len(x) + 1)), (len(labels), len(x)))
            totals = sums[:, output, 0] = pooling.sum(axis=1)
            if x.block:
                sums[:, output, 1:] = (pooling @ x.sparse).toarray()
                sums[:, output, 1:] -= np.outer(totals, origin * is_sparse)
            sums[:, output, 1 + x.dense_at] = pooling @ dense
        return cls(labels, sums.reshape(len(labels), len(bread.whitener)))

    def __add__(self, other: _ClusterSums) -> _ClusterSums:
        labels = np.union1d(self.labels, other.labels)
        sums = np.zeros((len(labels), self.sums.shape[1]))
        sums[np.searchsorted(labels, self.labels)] = self.sums
        sums[np.searchsorted(labels, other.labels)] += other.sums
        return _ClusterSums(labels, sums)


def _leverage_warning(kind: str, pinned: list[int], unknown: Mask) -> str:
    rows = ", ".join(f"{place + 1:,}" for place in pinned[:5]) + (", ..." if pinned[5:] else "")
    return (
        f"{'rows' if pinned[1:] else 'row'} {rows} {'have' if pinned[1:] else 'has'} leverage 1: "
        f"the fit passes through such a row whatever its response, as when a level has one row. "
        f"So {kind} gives no standard error for {counted(int(unknown.sum()), 'term')}.\n"
        "Merge rare levels, or leave those rows out."
    )
