"""The cluster jackknife of least squares, from one pass and no refits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError, option
from leastwise.inference.sandwich.clustered import PLACEBO, count_clusters, ways_of
from leastwise.inference.sandwich.groups import Groups, GroupSums
from leastwise.inference.sandwich.meat import LEVERAGE_OF_ONE, Counts, Meat, moved_by
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import rounded
from leastwise.running.stream import Stream, merge_all
from leastwise.solvers.problem import Bread

_MOST_CELLS = 2**27  # of the clusters' tables together
_ESSENTIAL = (
    "there is no standard error for {terms}: the jackknife leaves out each cluster in turn, and "
    f"without one of them there is no estimate.\nThe other terms keep theirs. {PLACEBO}"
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
        rank = bread.whitener.shape[1]
        if rows * rank**2 > _MOST_CELLS:
            _check_size(len(batches.sum(_keys)), rank)
        sums = batches.sum(partial(_tables, bread))
        count_clusters(sums)
        steps, hats = sums.scores(bread), sums.sums["hats"]
        # The traces sum to the rank, so few clusters can be near a leverage of 1.
        heavy = np.flatnonzero(np.trace(hats, axis1=1, axis2=2) > 0.5)
        values, vectors = np.linalg.eigh(hats[heavy])
        is_pinned = values > LEVERAGE_OF_ONE
        along = np.einsum("gij,gi->gj", vectors, steps[heavy])
        along /= np.where(is_pinned, np.inf, 1 - values)
        steps[heavy], hats[heavy] = np.einsum("gij,gj->gi", vectors, along), 0.0
        rests = np.subtract(np.eye(rank), hats, out=hats)
        steps[:] = np.linalg.solve(rests, steps[..., None])[..., 0]
        return cls(sums.keys, steps, vectors.mT[is_pinned], heavy[is_pinned.nonzero()[0]])


def _keys(batch: Batch) -> GroupSums:
    return GroupSums(np.unique(ways_of(batch)[0]), {})


def _check_size(clusters: int, rank: int) -> None:
    if clusters * rank**2 > _MOST_CELLS:
        raise UsageError(
            f"the jackknife needs a table of {rank:,} × {rank:,} for each of {clusters:,} "
            f"clusters, and the limit is {_MOST_CELLS:,} cells in all.\n"
            f"Fit fewer terms, or leave out {option('cov')}: among many clusters it changes little."
        )


def _tables(bread: Bread, batch: Batch) -> GroupSums:
    if len(ways_of(batch)) > 1:
        raise UsageError(
            "the jackknife leaves out one cluster at a time, so it takes one way of clustering.\n"
            f"Name one, or leave out {option('cov')}."
        )
    # Dense columns are centred before they are multiplied, so that a large mean costs no digits.
    at, origin = batch.x.dense_at + 1, np.zeros_like(bread.origin)
    origin[at] = bread.origin[at]
    whitener = rounded(bread.about(origin))

    def of(rows: Batch) -> GroupSums:
        groups = Groups(bread, rows, ways_of(rows)[0])
        z = np.asarray(replace(rows.x, dense=rows.x.dense - origin[at]).matvec(whitener))
        hats = np.empty((len(groups.keys), z.shape[1], z.shape[1]))
        for place, column in enumerate(z.T):
            hats[:, place] = groups.pooling(groups.curvatures * column) @ z
        return groups.summed(hats=hats)

    return merge_all(map(of, batch.cut(tuning.BATCH_CELLS // len(whitener) + 1)))
