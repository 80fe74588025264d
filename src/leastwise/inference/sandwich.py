"""Covariances that hold when errors differ in spread or go together in clusters.

With W Wᵀ the inverse Hessian and gᵢ the gradient of row i (or of cluster i), V = W M Wᵀ where
M = Σ (Wᵀgᵢ)(Wᵀgᵢ)ᵀ. M is near a multiple of the identity however ill-conditioned the columns are.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import DataError, counted, option
from leastwise.inference.covariance import Covariance, RowVariances
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import Numbers, like, rounded
from leastwise.running.stream import Stream
from leastwise.summaries import CrossProducts

KINDS = ("classical", "hc0", "hc1", "hc2", "hc3")
_LEVERAGE_POWERS = {"hc2": 1, "hc3": 2}
_LEVERAGE_OF_ONE = 1 - 1e-9
_FEW_CLUSTERS = 10


@dataclass(frozen=True, eq=False)
class Bread:
    """What the sandwich needs to know of a fit."""

    whitener: Numbers  # W, with a row for each coefficient of [1, x] − origin, output by output
    origin: Floats
    # For each row, the unweighted loss's slope (rows × outputs) and, if one output, its curvature.
    derivatives: Callable[[Batch], tuple[Floats, Floats | float]]
    depth: int = 0  # the precision that the fit's own sums needed

    @property
    def outputs(self) -> int:
        return len(self.whitener) // len(self.origin)

    def about(self, origin: Floats) -> Numbers:
        """W for columns measured from another origin: only the constants' rows change."""
        moved, width = self.whitener.copy(), len(origin)
        step = (like(moved, origin) - self.origin)[None, :]
        for start in range(0, len(moved), width):
            moved[start : start + 1] += step @ self.whitener[start : start + width]
        return moved

    @cached_property
    def in_data_units(self) -> Floats:
        return rounded(self.about(np.zeros_like(self.origin)))

    @cached_property
    def leverages(self) -> RowVariances:
        return RowVariances(self.in_data_units)


@dataclass(frozen=True, eq=False)
class Sandwich:
    covariance: Covariance
    meat: Floats
    warnings: list[str]


def robust(batches: Stream[Batch], bread: Bread, kind: str, rows: int, df: float) -> Sandwich:
    """HC0; HC1 is that times n/(n−k); HC2 and HC3 divide each row's share by (1−h) and (1−h)²."""
    rank, warnings, unknown = bread.whitener.shape[1], [], None
    if bread.outputs > 1:
        meat = batches.sum(lambda batch: _outer_gradients(bread, batch))
    else:
        power = _LEVERAGE_POWERS.get(kind, 0)
        products, pinned, reach = batches.sum(lambda batch: _weighted_sums(bread, power, batch))
        whitener = bread.about(products.origin[:-1])
        meat = rounded(whitener.T @ products.sums[:-1, :-1] @ whitener)
        if pinned:
            unknown = reach > 1e-6 * np.sum(bread.in_data_units**2, axis=1)
            warnings.append(_leverage_warning(kind, pinned, unknown))
    if kind == "hc1":
        meat = meat * (rows / (rows - rank))
    covariance = Covariance(bread.in_data_units @ _root(meat), df, kind, None, unknown)
    return Sandwich(covariance, meat, warnings)


def clustered(batches: Stream[Batch], bread: Bread, rows: int) -> Sandwich:
    """Gradients are summed within clusters, and M is scaled by G/(G−1) · (n−1)/(n−k)."""
    sums = batches.sum(lambda batch: _ClusterSums.of(bread, batch)).sums
    clusters, rank = len(sums), bread.whitener.shape[1]
    if clusters < 2:
        raise DataError(
            "all rows are in one cluster, and clustered errors need at least two.\n"
            f"Cluster by another column, or use {option('cov', 'hc3')}."
        )
    gradients = rounded(sums @ bread.whitener)
    meat = gradients.T @ gradients * (clusters / (clusters - 1) * (rows - 1) / (rows - rank))
    covariance = Covariance(bread.in_data_units @ _root(meat), clusters - 1, "cluster", clusters)
    warnings = []
    if clusters < _FEW_CLUSTERS:
        warnings.append(
            f"there are only {clusters} clusters, so the standard errors are rough and tend to be "
            "too small."
        )
    return Sandwich(covariance, meat, warnings)


def _gradients(bread: Bread, batch: Batch) -> tuple[Floats, Floats | float]:
    slopes, curvatures = bread.derivatives(batch)
    if batch.weights is None:
        return slopes, curvatures
    return slopes * batch.weights[:, None], curvatures * batch.weights


def _weighted_sums(
    bread: Bread, power: int, batch: Batch
) -> tuple[CrossProducts, list[int], Floats | None]:
    """Σ g² z zᵀ; the rows of leverage 1; and how far those reach into each coefficient."""
    slopes, curvatures = _gradients(bread, batch)
    shares, pinned, reach = slopes[:, 0] ** 2, [], None
    if power:
        leverages = curvatures * bread.leverages(batch.x)
        is_pinned = leverages > _LEVERAGE_OF_ONE
        shares /= np.where(is_pinned, np.inf, 1 - leverages) ** power
        if is_pinned.any():
            factor, pinned = bread.in_data_units, batch.positions[is_pinned].tolist()
            directions = batch.x[is_pinned].matvec(factor[1:]) + factor[0]
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            reach = np.sum((factor @ directions.T) ** 2, axis=1)
    return CrossProducts.of(replace(batch, weights=shares), bread.depth), pinned, reach


def _outer_gradients(bread: Bread, batch: Batch) -> Floats:
    factors = np.split(bread.in_data_units, bread.outputs)
    meat = np.zeros((factors[0].shape[1],) * 2)
    for start in range(0, len(batch), 4096):
        rows = batch[start : start + 4096]
        slopes, _ = _gradients(bread, rows)
        whitened = np.zeros((len(rows), len(meat)))
        for slope, factor in zip(slopes.T, factors, strict=True):
            whitened += slope[:, None] * (rows.x.matvec(factor[1:]) + factor[0])
        meat += whitened.T @ whitened
    return meat


@dataclass(frozen=True, eq=False)
class _ClusterSums:
    labels: Any  # sorted
    sums: Floats  # Σ gᵢ of each cluster

    @classmethod
    def of(cls, bread: Bread, batch: Batch) -> _ClusterSums:
        from scipy.sparse import csc_array

        assert batch.clusters is not None
        labels, members = np.unique(batch.clusters, return_inverse=True)
        x, origin = batch.x, bread.origin[1:]
        is_sparse = np.ones(x.width, dtype=np.bool_)
        is_sparse[x.dense_at] = False
        dense = np.subtract(x.dense, origin[x.dense_at], order="C")
        sums = np.zeros((len(labels), bread.outputs, 1 + x.width))
        for output, slopes in enumerate(_gradients(bread, batch)[0].T):
            pooling = csc_array((slopes, members, np.arange(len(x) + 1)), (len(labels), len(x)))
            totals = sums[:, output, 0] = pooling.sum(axis=1)
            if x.sparse is not None:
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


def _root(meat: Floats) -> Floats:
    """An upper triangle U with U Uᵀ = M, which keeps W U triangular; if M is singular, any root."""
    try:
        return np.linalg.cholesky(meat[::-1, ::-1])[::-1, ::-1].astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(meat)
        root: Floats = vectors * np.sqrt(np.maximum(values, 0.0))
        return root


def _leverage_warning(kind: str, pinned: list[int], unknown: Mask) -> str:
    rows = ", ".join(f"{place + 1:,}" for place in pinned[:5]) + (", ..." if pinned[5:] else "")
    return (
        f"{'rows' if pinned[1:] else 'row'} {rows} {'have' if pinned[1:] else 'has'} leverage 1: "
        f"the fit passes through such a row whatever its response, as when a level has one row. "
        f"So {kind} gives no standard error for {counted(int(unknown.sum()), 'term')}.\n"
        "Merge rare levels, or leave those rows out."
    )
