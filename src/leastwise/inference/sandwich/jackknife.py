"""The cluster jackknife of least squares, with no refits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.errors import Caveat, UsageError, option
from leastwise.inference.sandwich.clustered import PLACEBO_ADVICE, keys_by_way, require_two_clusters
from leastwise.inference.sandwich.groups import (
    GroupSums,
    RowGroups,
    sum_in_blocks,
    whole_groups,
)
from leastwise.inference.sandwich.meat import LEVERAGE_OF_ONE, Counts, Meat, moved_by
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.doubledouble import as_float64
from leastwise.running.stream import Stream
from leastwise.solvers.problem import Bread

# Of the clusters' tables together. Narrow ones are much the quickest way, and so get more room.
_CELLS, _CELLS_IF_NARROW, _NARROW = 2**24, 2**26, 32
_NEEDS_ONE_CLUSTER = Caveat(
    "no_standard_errors",
    "there is no standard error for {terms}: the jackknife leaves out each cluster in turn, and "
    "without one of them there is no estimate.",
    f"The other terms keep theirs. {PLACEBO_ADVICE}",
)


class Jackknife:
    """V = (G−1)/G Σ (b₋g − b)(b₋g − b)ᵀ, where b₋g − b = W (I − Hg)⁻¹ Wᵀ Σ gᵢ.

    Hg = Wᵀ (Σ w x xᵀ) W, and both sums are over cluster g. Where Hg has an eigenvalue of 1, that
    cluster alone determines some coefficients; the others are the same for any inverse.
    """

    def meat(self, bread: Bread, batches: Stream[Batch], counts: Counts) -> Meat:
        found = ClusterDeletions.of(bread, batches, counts.rows)
        clusters, unknown = len(found.keys), moved_by(bread, found.sole_directions)
        matrix = (clusters - 1) / clusters * (found.steps.T @ found.steps)
        return Meat(
            matrix,
            clusters - 1,
            clusters,
            unknown=unknown,
            term_warnings={_NEEDS_ONE_CLUSTER: unknown},
        )


@dataclass(frozen=True, eq=False)
class ClusterDeletions:
    keys: Ints  # of the clusters
    steps: Floats  # for each, the whitened change in the coefficients without it
    sole_directions: Floats  # the whitened directions that one cluster alone determines
    owners: Ints  # the place of that cluster

    @classmethod
    def of(cls, bread: Bread, batches: Stream[Batch], rows: int) -> ClusterDeletions:
        """From a table for each cluster, where those are small, or else from its rows."""
        rank = bread.whitener.shape[1]
        room = _CELLS_IF_NARROW if rank <= _NARROW else _CELLS
        if rows * rank**2 <= room or len(batches.sum(_keys)) * rank**2 <= room:
            return cls._of_tables(bread, batches.sum(partial(_tables, bread)))
        buckets = whole_groups(batches, _keys_of_rows, rows * rank // _CELLS + 1)
        return buckets.sum(partial(cls._of_whole_clusters, bread))

    def __add__(self, other: ClusterDeletions) -> ClusterDeletions:
        """Of other clusters."""
        keys, steps = np.r_[self.keys, other.keys], np.vstack([self.steps, other.steps])
        order = np.argsort(keys)
        sole_directions = np.vstack([self.sole_directions, other.sole_directions])
        owners = np.argsort(order)[np.r_[self.owners, other.owners + len(self.keys)]]
        return ClusterDeletions(keys[order], steps[order], sole_directions, owners)

    @classmethod
    def _of_tables(cls, bread: Bread, sums: GroupSums) -> ClusterDeletions:
        require_two_clusters(len(sums))
        steps, hats = sums.scores(bread), sums.sums["hats"]
        # The traces sum to the rank, so few clusters can be near a leverage of 1.
        influential = np.flatnonzero(np.trace(hats, axis1=1, axis2=2) > 0.5)
        values, vectors = np.linalg.eigh(hats[influential])
        is_sole = values > LEVERAGE_OF_ONE
        along = np.einsum("gij,gi->gj", vectors, steps[influential])
        along /= np.where(is_sole, np.inf, 1 - values)
        steps[influential], hats[influential] = np.einsum("gij,gj->gi", vectors, along), 0.0
        complements = np.subtract(np.eye(steps.shape[1]), hats, out=hats)
        steps[:] = np.linalg.solve(complements, steps[..., None])[..., 0]
        return cls(sums.keys, steps, vectors.mT[is_sole], influential[is_sole.nonzero()[0]])

    @classmethod
    def _of_whole_clusters(cls, bread: Bread, batch: Batch) -> ClusterDeletions:
        """With Hg = Zᵀ Z, (I − Hg)⁻¹ = I + Zᵀ (I − Z Zᵀ)⁻¹ Z: small work for a small cluster."""
        rank = bread.whitener.shape[1]
        if not len(batch):
            return cls(np.arange(0), np.empty((0, rank)), np.empty((0, rank)), np.arange(0))
        batch = batch[np.argsort(_keys_of_rows(batch), kind="stable")]
        groups, whiten = RowGroups(bread, batch, _keys_of_rows(batch)), _make_whitener(bread, batch)
        steps, roots = groups.gradient_sums().scores(bread), np.sqrt(groups.curvatures)[:, None]
        starts = np.searchsorted(_keys_of_rows(batch), groups.keys)
        sizes, sole_directions, owners = np.diff(starts, append=len(batch)), [], []
        for size, places in _of_like_size(sizes, rank):
            z = np.empty((len(places), 0, rank))
            for first in range(0, size, 4 * rank):
                rows = (
                    starts[places, None] + np.arange(first, min(first + 4 * rank, size))
                ).ravel()
                more = whiten(batch.x[rows]) * roots[rows]
                z = np.hstack([z, more.reshape(len(places), -1, rank)])
                if z.shape[1] > rank:
                    z = np.asarray(np.linalg.qr(z, mode="r"))
            values, vectors = np.linalg.eigh(z @ z.mT)
            is_sole, directions = values > LEVERAGE_OF_ONE, vectors.mT @ z
            along = np.einsum("gij,gj->gi", directions, steps[places])
            along /= np.where(is_sole, -values, 1 - values)
            steps[places] += np.einsum("gi,gij->gj", along, directions)
            sole_directions.append(directions[is_sole])
            owners.append(places[is_sole.nonzero()[0]])
        return cls(groups.keys, steps, np.vstack(sole_directions), np.concatenate(owners))


def _of_like_size(sizes: Ints, rank: int) -> Iterator[tuple[int, Ints]]:
    """The places of clusters that have one size, as many at a time as the cache holds."""
    for size in np.unique(sizes).tolist():
        places = np.flatnonzero(sizes == size)
        for run in tuning.runs(len(places), tuning.block_rows(size * rank, 1)):
            yield size, places[run]


def _keys_of_rows(batch: Batch) -> Ints:
    if len(ways := keys_by_way(batch)) > 1:
        raise UsageError(
            "the jackknife leaves out one cluster at a time, so it takes one way of clustering.\n"
            f"Name one, or leave out {option('cov')}."
        )
    return np.asarray(ways[0])


def _keys(batch: Batch) -> GroupSums:
    return GroupSums(np.unique(_keys_of_rows(batch)), {})


def _make_whitener(bread: Bread, batch: Batch) -> Callable[[Matrix], Floats]:
    """Dense columns are centred first, so that a large mean costs no digits."""
    at, origin = batch.x.dense_at + 1, np.zeros_like(bread.origin)
    origin[at] = bread.origin[at]
    whitener = as_float64(bread.about(origin))
    return lambda x: np.asarray(replace(x, dense=x.dense - origin[at]).matvec(whitener))


def _tables(bread: Bread, batch: Batch) -> GroupSums:
    whiten = _make_whitener(bread, batch)

    def of(rows: Batch) -> GroupSums:
        groups, z = RowGroups(bread, rows, _keys_of_rows(rows)), whiten(rows.x)
        hats = np.empty((len(groups.keys), z.shape[1], z.shape[1]))
        for place, column in enumerate(z.T):
            hats[:, place] = groups.membership(groups.curvatures * column) @ z
        return groups.gradient_sums(hats=hats)

    return sum_in_blocks(of, bread, batch)
