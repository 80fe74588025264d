"""Errors that go together within clusters, in one way or several."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Mask
from leastwise.errors import DataError, UsageError, option
from leastwise.inference.sandwich.groups import Groups, GroupSums
from leastwise.inference.sandwich.meat import Counts, Meat
from leastwise.matrix import Batch
from leastwise.matrix.batch import combined
from leastwise.running.stream import Stream, merge_all
from leastwise.solvers.problem import Bread

_FEW_CLUSTERS, _FEW_EFFECTIVE_CLUSTERS = 10, 5
_MOST_WAYS = 8  # each doubles the work
_JACKKNIFE = (
    f"For ordinary least squares with one cluster column, {option('cov', 'jackknife')} is safer"
)

PLACEBO = (
    "If one cluster alone was treated, no clustered error can be trusted: pretend that each "
    "other cluster was treated in turn, and see where the real estimate ranks."
)
NESTED = (
    "there is no standard error for {terms}: the model fits some cluster exactly, as a dummy for "
    "it does, so that its residuals cancel whatever its errors are.\n"
    f"The other terms keep theirs. {PLACEBO}"
)
_NARROW = (
    "very few clusters carry the estimate of {terms}, as when few are treated, so the standard "
    f"error may be far too small.\n{_JACKKNIFE}. {PLACEBO}"
)
_NEGATIVE = (
    "the covariance from clustering in several ways had negative eigenvalues, which were set to 0."
    "\nTo avoid that, cluster in one way only."
)


class Clustered:
    """M = G/(G−1) · (n−1)/(n−k) · Σ ± Mₛ, where G counts the clusters of the way that has fewest.

    Mₛ sums the gradients within the cells of a set s of ways, and is added if s has an odd number
    of ways and else taken away (Cameron, Gelbach and Miller, 2011).
    """

    def meat(self, bread: Bread, batches: Stream[Batch], counts: Counts) -> Meat:
        cells = batches.sum(partial(_cell_sums, bread, _influences(bread)))
        sets = _sets(len(cells).bit_length())
        ways = [sums for chosen, sums in zip(sets, cells, strict=True) if len(chosen) == 1]
        clusters = min(map(count_clusters, ways))
        matrix = np.zeros((bread.whitener.shape[1],) * 2)
        for chosen, sums in zip(sets, cells, strict=True):
            scores = sums.scores(bread)
            matrix -= (-1) ** len(chosen) * (scores.T @ scores)
        matrix *= clusters / (clusters - 1) * (counts.rows - 1) / (counts.rows - counts.parameters)
        warnings = []
        if clusters < _FEW_CLUSTERS:
            warnings.append(
                f"there are only {clusters} clusters, so the standard errors are rough and tend to "
                f"be too small.\n{_JACKKNIFE}; otherwise the cure is more clusters."
            )
        if ways[1:] and (values := np.linalg.eigvalsh(matrix))[0] < -1e-10 * abs(values[-1]):
            matrix = _without_negatives(matrix, bread.factor)
            warnings.append(_NEGATIVE)
        unknown = np.any([sums.unknown(bread) for sums in ways], axis=0)
        is_narrow = np.any([_is_narrow(sums) for sums in ways], axis=0) & ~unknown
        doubts = {NESTED: unknown, _NARROW: is_narrow}
        return Meat(matrix, clusters - 1, clusters, None, unknown, warnings, doubts)


def ways_of(batch: Batch) -> Any:
    """The keys of the clusters: ways × rows."""
    assert batch.roles.cluster is not None
    return np.atleast_2d(batch.roles.cluster.T)


def count_clusters(sums: GroupSums) -> int:
    if len(sums) < 2:
        raise DataError(
            "all rows are in one cluster, and clustered errors need at least two.\n"
            f"Cluster by another column, or use {option('cov', 'hc1')}."
        )
    return len(sums)


def _sets(ways: int) -> list[tuple[int, ...]]:
    if ways > _MOST_WAYS:
        raise UsageError(
            f"there are {ways:,} ways of clustering, and the limit is {_MOST_WAYS}.\nName fewer."
        )
    sizes = range(1, ways + 1)
    return [chosen for size in sizes for chosen in itertools.combinations(range(ways), size)]


def _cell_sums(bread: Bread, influences: Floats | None, batch: Batch) -> tuple[GroupSums, ...]:
    def of(rows: Batch, chosen: tuple[int, ...]) -> GroupSums:
        groups = Groups(bread, rows, combined([ways_of(rows)[way] for way in chosen]))
        if chosen[1:]:
            return groups.summed()
        more = groups.fitted()
        if influences is not None:
            more["leverages"] = groups.pooling(groups.curvatures) @ rows.x.matvec(influences) ** 2
        return groups.summed(**more)

    sets, length = _sets(len(ways_of(batch))), tuning.BATCH_CELLS // len(bread.whitener) + 1
    return merge_all(tuple(of(rows, chosen) for chosen in sets) for rows in batch.cut(length))


def _influences(bread: Bread) -> Floats | None:
    """A such that [1, x] A holds each column less its fit on the others, scaled to length 1."""
    if bread.outputs > 1 or len(bread.whitener) > tuning.SMALL_TABLE_COLUMNS:
        return None
    lengths = np.linalg.norm(bread.factor, axis=1)
    return np.asarray(bread.variances.factor @ bread.factor.T / np.where(lengths, lengths, 1.0))


def _is_narrow(sums: GroupSums) -> Mask:
    """Whether a coefficient's effective number of clusters, 1 / Σ L², is small, and far below G.

    L is a cluster's partial leverage: its share of the column's squares, given the other columns.
    """
    if "leverages" not in sums.sums:
        return np.array(False)
    fewest = min(_FEW_EFFECTIVE_CLUSTERS, len(sums) / 5)
    return np.asarray(fewest * np.sum(sums.sums["leverages"] ** 2, axis=0) > 1)


def _without_negatives(meat: Floats, factor: Floats) -> Floats:
    """The meat for which V has its negative eigenvalues, in the data's units, set to 0."""
    values, vectors = np.linalg.eigh(factor @ meat @ factor.T)
    lengths = np.linalg.norm(factor, axis=1, keepdims=True)
    lengths[lengths == 0] = 1.0
    lack = vectors * np.sqrt(np.maximum(-values, 0.0))
    whitened = np.linalg.lstsq(factor / lengths, lack / lengths, rcond=None)[0]
    return np.asarray(meat + whitened @ whitened.T)
