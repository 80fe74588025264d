"""The cluster jackknife of least squares, with no refits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.errors import Caveat, UsageError, option
from leastwise.inference.sandwich.clustered import PLACEBO, count_clusters, ways_of
from leastwise.inference.sandwich.groups import Groups, GroupSums
from leastwise.inference.sandwich.meat import LEVERAGE_OF_ONE, Counts, Meat, moved_by
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.batch import joined
from leastwise.matrix.doubledouble import rounded
from leastwise.running.stream import Stream, merge_all
from leastwise.solvers.problem import Bread

# Of the clusters' tables together. Narrow ones are much the quickest way, and so get more room.
_CELLS, _CELLS_IF_NARROW, _NARROW = 2**24, 2**26, 32
_ESSENTIAL = Caveat(
    "no_standard_errors",
    "there is no standard error for {terms}: the jackknife leaves out each cluster in turn, and "
    "without one of them there is no estimate.",
    f"The other terms keep theirs. {PLACEBO}",
)


class Jackknife:
    """V = (G−1)/G Σ (b₋g − b)(b₋g − b)ᵀ, where b₋g − b = W (I − Hg)⁻¹ Wᵀ Σ gᵢ.

    Hg = Wᵀ (Σ w x xᵀ) W, and both sums are over cluster g. Where Hg has an eigenvalue of 1, that
    cluster alone determines some coefficients; the others are the same for any inverse.
    """

    def meat(self, bread: Bread, batches: Stream[Batch], counts: Counts) -> Meat:
        found = Deletions.of(bread, batches, counts.rows)
        clusters, unknown = len(found.keys), moved_by(bread, found.pinned)
        matrix = (clusters - 1) / clusters * (found.steps.T @ found.steps)
        return Meat(matrix, clusters - 1, clusters, unknown=unknown, doubts={_ESSENTIAL: unknown})


@dataclass(frozen=True, eq=False)
class Deletions:
    keys: Ints  # of the clusters
    steps: Floats  # for each, the whitened change in the coefficients without it
    pinned: Floats  # the whitened directions that one cluster alone determines
    owners: Ints  # the place of that cluster

    @classmethod
    def of(cls, bread: Bread, batches: Stream[Batch], rows: int) -> Deletions:
        """From a table for each cluster, where those are small, or else a cluster at a time."""
        rank = bread.whitener.shape[1]
        room = _CELLS_IF_NARROW if rank <= _NARROW else _CELLS
        if rows * rank**2 <= room or len(batches.sum(_keys)) * rank**2 <= room:
            return cls._of_tables(bread, batches.sum(partial(_tables, bread)))
        count = rows * rank // _CELLS + 1
        buckets = batches.regrouped(partial(_dealt, count), joined, count)
        return buckets.sum(partial(cls._of_whole_clusters, bread))

    def __add__(self, other: Deletions) -> Deletions:
        """Of other clusters."""
        keys, steps = np.r_[self.keys, other.keys], np.vstack([self.steps, other.steps])
        order, pinned = np.argsort(keys), np.vstack([self.pinned, other.pinned])
        owners = np.argsort(order)[np.r_[self.owners, other.owners + len(self.keys)]]
        return Deletions(keys[order], steps[order], pinned, owners)

    @classmethod
    def _of_tables(cls, bread: Bread, sums: GroupSums) -> Deletions:
        count_clusters(sums)
        steps, hats = sums.scores(bread), sums.sums["hats"]
        # The traces sum to the rank, so few clusters can be near a leverage of 1.
        heavy = np.flatnonzero(np.trace(hats, axis1=1, axis2=2) > 0.5)
        values, vectors = np.linalg.eigh(hats[heavy])
        is_pinned = values > LEVERAGE_OF_ONE
        along = np.einsum("gij,gi->gj", vectors, steps[heavy])
        along /= np.where(is_pinned, np.inf, 1 - values)
        steps[heavy], hats[heavy] = np.einsum("gij,gj->gi", vectors, along), 0.0
        rests = np.subtract(np.eye(steps.shape[1]), hats, out=hats)
        steps[:] = np.linalg.solve(rests, steps[..., None])[..., 0]
        return cls(sums.keys, steps, vectors.mT[is_pinned], heavy[is_pinned.nonzero()[0]])

    @classmethod
    def _of_whole_clusters(cls, bread: Bread, batch: Batch) -> Deletions:
        """With Hg = Zᵀ Z, (I − Hg)⁻¹ = I + Zᵀ (I − Z Zᵀ)⁻¹ Z: small work for a small cluster."""
        rank = bread.whitener.shape[1]
        if not len(batch):
            return cls(np.arange(0), np.empty((0, rank)), np.empty((0, rank)), np.arange(0))
        batch = batch[np.argsort(_keys_of_rows(batch), kind="stable")]
        groups, whitened = Groups(bread, batch, _keys_of_rows(batch)), _whitening(bread, batch)
        steps, roots = groups.summed().scores(bread), np.sqrt(groups.curvatures)[:, None]
        ends, pinned = np.searchsorted(_keys_of_rows(batch), groups.keys, side="right"), []
        for step, start, end in zip(steps, np.r_[0, ends], ends, strict=False):
            z = np.empty((0, rank))
            for first in range(start, end, 4 * rank):
                run = slice(first, min(first + 4 * rank, end))
                z = np.vstack([z, whitened(batch.x[run]) * roots[run]])
                if len(z) > rank:
                    z = np.asarray(np.linalg.qr(z, mode="r"))
            values, vectors = np.linalg.eigh(z @ z.T)
            is_pinned, directions = values > LEVERAGE_OF_ONE, vectors.T @ z
            step += directions @ step / np.where(is_pinned, -values, 1 - values) @ directions
            pinned.append(directions[is_pinned])
        owners = np.repeat(np.arange(len(steps)), list(map(len, pinned)))
        return cls(groups.keys, steps, np.vstack(pinned), owners)


def _keys_of_rows(batch: Batch) -> Ints:
    if len(ways := ways_of(batch)) > 1:
        raise UsageError(
            "the jackknife leaves out one cluster at a time, so it takes one way of clustering.\n"
            f"Name one, or leave out {option('cov')}."
        )
    return np.asarray(ways[0])


def _keys(batch: Batch) -> GroupSums:
    return GroupSums(np.unique(_keys_of_rows(batch)), {})


def _dealt(count: int, batch: Batch) -> list[Batch]:
    buckets = _keys_of_rows(batch) % count
    return [batch[buckets == bucket] for bucket in range(count)]


def _whitening(bread: Bread, batch: Batch) -> Callable[[Matrix], Floats]:
    """Dense columns are centred first, so that a large mean costs no digits."""
    at, origin = batch.x.dense_at + 1, np.zeros_like(bread.origin)
    origin[at] = bread.origin[at]
    whitener = rounded(bread.about(origin))
    return lambda x: np.asarray(replace(x, dense=x.dense - origin[at]).matvec(whitener))


def _tables(bread: Bread, batch: Batch) -> GroupSums:
    whitened = _whitening(bread, batch)

    def of(rows: Batch) -> GroupSums:
        groups, z = Groups(bread, rows, _keys_of_rows(rows)), whitened(rows.x)
        hats = np.empty((len(groups.keys), z.shape[1], z.shape[1]))
        for place, column in enumerate(z.T):
            hats[:, place] = groups.pooling(groups.curvatures * column) @ z
        return groups.summed(hats=hats)

    return merge_all(map(of, batch.cut(tuning.BATCH_CELLS // len(bread.whitener) + 1)))
