"""Errors that go together within clusters, in one way or several."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, DataError, UsageError, option
from leastwise.inference.sandwich.cells import Cells, HeldSums
from leastwise.inference.sandwich.groups import (
    ExactFits,
    GroupSums,
    RowGroups,
    sum_in_blocks,
)
from leastwise.inference.sandwich.meat import Counts, Meat, for_every_score, of_one_score
from leastwise.matrix import Batch
from leastwise.matrix.keys import combine_keys
from leastwise.running.stream import Stream, merge
from leastwise.solvers.problem import Bread

_FEW_CLUSTERS, _FEW_EFFECTIVE_CLUSTERS = 10, 5
_MOST_WAYS = 8  # each doubles the work
_MOST_PARTIALLED_CELLS = 10**8  # of a wide fit, where they would cost more than all else
_JACKKNIFE_ADVICE = (
    f"For ordinary least squares with one cluster column, {option('cov', 'jackknife')} is safer"
)

PLACEBO_ADVICE = (
    "If one cluster alone was treated, no clustered error can be trusted: pretend that each "
    "other cluster was treated in turn, and see where the real estimate ranks."
)
EXACT_CLUSTER = Caveat(
    "no_standard_errors",
    "there is no standard error for {terms}: the model fits some cluster exactly, as a dummy for "
    "it does, so that its residuals cancel whatever its errors are.",
    f"The other terms keep theirs. {PLACEBO_ADVICE}",
)
_RESTS_ON_FEW = Caveat(
    "few_effective_clusters",
    "very few clusters carry the estimate of {terms}, as when few are treated, so the standard "
    "error may be far too small.",
    f"{_JACKKNIFE_ADVICE}. {PLACEBO_ADVICE}",
)
_NEGATIVE_EIGENVALUES = Caveat(
    "negative_eigenvalues",
    "the covariance from clustering in several ways had negative eigenvalues, which were set to 0.",
    "To avoid that, cluster in one way only.",
)


class Clustered:
    """M = G/(G−1) · (n−1)/(n−k) · Σ ± Mₛ, where G counts the clusters of the way that has fewest.

    Mₛ sums the gradients within the cells of a set s of ways, and is added if s has an odd number
    of ways and else taken away (Cameron, Gelbach and Miller, 2011).
    """

    def meat(self, bread: Bread, batches: Stream[Batch], counts: Counts) -> Meat:
        hat = of_one_score(bread, batches)
        summarise = partial(_cluster_sums, _partialling_matrix(hat, counts.rows))
        held = batches.sum(partial(_held_sums, bread, summarise))
        ways, matrix = list[_Way](), np.zeros((bread.whitener.shape[1],) * 2)
        for chosen, own in held.items():
            cells = _cells(bread, summarise, chosen)
            if chosen[1:]:
                meat = cells.total(partial(GroupSums.meat, bread=bread), own, batches)
            else:
                ways.append(cells.total(partial(_Way.of, bread, hat), own, batches))
                meat = ways[-1].meat
            matrix -= (-1) ** len(chosen) * meat
        clusters = min(one.clusters for one in ways)
        require_two_clusters(clusters)
        matrix *= clusters / (clusters - 1) * (counts.rows - 1) / (counts.rows - counts.parameters)
        warnings = []
        if clusters < _FEW_CLUSTERS:
            warnings.append(
                Caveat(
                    "few_clusters",
                    f"there are only {clusters} clusters, so the standard errors are rough and "
                    "tend to be too small.",
                    f"{_JACKKNIFE_ADVICE}; otherwise the cure is more clusters.",
                )
            )
        if ways[1:] and (values := np.linalg.eigvalsh(matrix))[0] < -1e-10 * abs(values[-1]):
            matrix = _clip_eigenvalues(matrix)
            warnings.append(_NEGATIVE_EIGENVALUES)
        unknown = np.any([one.exact_fits.unknown(bread, hat) for one in ways], axis=0)
        rests_on_few = np.any([one.has_few_effective_clusters for one in ways], axis=0)
        term_warnings = {
            EXACT_CLUSTER: unknown,
            _RESTS_ON_FEW: for_every_score(bread, rests_on_few) & ~unknown,
        }
        return Meat(matrix, clusters - 1, clusters, None, unknown, warnings, term_warnings)


def keys_by_way(batch: Batch) -> Ints:
    """The keys of the clusters: ways × rows."""
    assert batch.roles.cluster is not None
    return np.atleast_2d(batch.roles.cluster.T)


def require_two_clusters(count: int) -> None:
    if count < 2:
        raise DataError(
            "all rows are in one cluster, and clustered errors need at least two.\n"
            f"Cluster by another column, or use {option('cov', 'hc1')}."
        )


def _crossings(ways: int) -> list[tuple[int, ...]]:
    """Each way alone, and every set of them."""
    if ways > _MOST_WAYS:
        raise UsageError(
            f"there are {ways:,} ways of clustering, and the limit is {_MOST_WAYS}.\nName fewer."
        )
    sizes = range(1, ways + 1)
    return [chosen for size in sizes for chosen in itertools.combinations(range(ways), size)]


def _keys(chosen: tuple[int, ...], batch: Batch) -> Ints:
    return combine_keys([keys_by_way(batch)[way] for way in chosen])


_Summarise = Callable[[RowGroups], GroupSums]


def _cells(bread: Bread, summarise: _Summarise, chosen: tuple[int, ...]) -> Cells:
    if chosen[1:]:
        return Cells(bread, partial(_keys, chosen))
    return Cells(bread, partial(_keys, chosen), summarise, holds_small=True)


def _held_sums(
    bread: Bread, summarise: _Summarise, batch: Batch
) -> dict[tuple[int, ...], HeldSums]:
    crossings = _crossings(len(keys_by_way(batch)))
    return sum_in_blocks(
        lambda rows: {it: _cells(bread, summarise, it).held(rows) for it in crossings}, bread, batch
    )


def _cluster_sums(partialling: Floats | None, groups: RowGroups) -> GroupSums:
    more = groups.curvature_sums()
    if partialling is not None:
        squares = groups.batch.x.matvec(partialling) ** 2
        more["leverages"] = groups.membership(groups.curvatures) @ squares
    return groups.gradient_sums(**more)


def _partialling_matrix(bread: Bread, rows: int) -> Floats | None:
    """A such that [1, x] A holds each column less its fit on the others, scaled to length 1."""
    width = len(bread.whitener)
    if width > tuning.SMALL_GRAM_COLUMNS and width * rows > _MOST_PARTIALLED_CELLS:
        return None
    lengths = np.linalg.norm(bread.factor, axis=1)
    return np.asarray(bread.variances.factor @ bread.factor.T / np.where(lengths, lengths, 1.0))


@dataclass(frozen=True, eq=False)
class _Way:
    """Totals over whole clusters."""

    clusters: int
    meat: Floats
    exact_fits: ExactFits
    # Σ L², where L is a cluster's share of a column's squares, given the other columns.
    concentration: Floats

    @classmethod
    def of(cls, bread: Bread, hat: Bread, sums: GroupSums) -> _Way:
        scores, shares = sums.scores(bread), sums.sums.get("leverages", sums.sums["columns"][:0])
        exact_fits = sums.exact_fits(bread, hat, scores)
        return cls(len(sums), scores.T @ scores, exact_fits, np.sum(shares**2, axis=0))

    def __add__(self, other: _Way) -> _Way:
        return _Way(*merge((*vars(self).values(),), (*vars(other).values(),)))

    @property
    def has_few_effective_clusters(self) -> Mask:
        """Whether a coefficient's effective number of them, 1 / Σ L², is small, and far below G."""
        return min(_FEW_EFFECTIVE_CLUSTERS, self.clusters / 5) * self.concentration > 1


def _clip_eigenvalues(meat: Floats) -> Floats:
    """The meat is that of whitened columns, so the result depends on no column's unit or origin."""
    values, vectors = np.linalg.eigh(meat)
    return np.asarray(vectors * np.maximum(values, 0.0) @ vectors.T)
