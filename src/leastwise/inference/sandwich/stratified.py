"""The errors of a stratified sample, whose units are drawn with replacement."""

from __future__ import annotations

from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.errors import Caveat, DataError
from leastwise.inference.sandwich.clustered import EXACT_CLUSTER, keys_by_way
from leastwise.inference.sandwich.groups import (
    GroupSums,
    RowGroups,
    sum_in_blocks,
)
from leastwise.inference.sandwich.meat import Counts, Meat, of_one_score
from leastwise.inference.sandwich.robust import outer_gradients
from leastwise.matrix import Batch
from leastwise.running.stream import Stream
from leastwise.solvers.problem import Bread

_FEW_DF = 5


class Stratified:
    """M = Σₕ Gₕ/(Gₕ−1) Σ (s − s̄ₕ)(s − s̄ₕ)ᵀ, over the scores s of the Gₕ clusters of each stratum
    h, or of its rows if there are no clusters. A unit with no fitted row has s = 0.

    Tests have G − H + 1 − k degrees of freedom, for the G units and H strata with fitted rows.
    """

    def meat(self, bread: Bread, batches: Stream[Batch], counts: Counts) -> Meat:
        strata, clusters, squares = batches.sum(partial(_sums, bread))
        units, unknown = counts.rows, None
        if clusters is not None:
            scores, units = clusters.scores(bread), len(clusters)
            sizes = _sizes(clusters)
            squares = (scores.T * (sizes / (sizes - 1))) @ scores
            unknown = clusters.unknown(bread, of_one_score(bread, batches))
        assert squares is not None
        totals = strata.scores(bread)
        matrix = squares - (totals.T / (_sizes(strata) - 1)) @ totals
        df = units - len(strata) + 1 - counts.parameters
        return Meat(
            matrix,
            max(df, 1),
            None if clusters is None else units,
            unknown=unknown,
            warnings=[_about_few_units(units, len(strata), df)] if df < _FEW_DF else [],
            term_warnings={} if unknown is None else {EXACT_CLUSTER: unknown},
        )


def _sums(bread: Bread, batch: Batch) -> tuple[GroupSums, GroupSums | None, Floats | None]:
    """By stratum; and by cluster or, where there are none, the rows' Σ G/(G−1) s sᵀ."""

    def of(rows: Batch) -> tuple[GroupSums, GroupSums | None, Floats | None]:
        assert rows.roles.sampling is not None
        codes, sizes = rows.roles.sampling.T
        if sizes.min(initial=2) < 2:
            raise DataError(
                "a stratum has only one unit, which shows nothing of its variance.\n"
                "Join it with a similar stratum."
            )
        strata = RowGroups(bread, rows, codes)
        by_stratum = strata.gradient_sums(sizes=_size_sums(strata, sizes))
        if rows.roles.cluster is None:
            scaled = rows.with_roles(weights=rows.row_weights * np.sqrt(sizes / (sizes - 1)))
            return by_stratum, None, outer_gradients(bread, scaled)
        clusters = RowGroups(bread, rows, keys_by_way(rows)[0])
        more = clusters.curvature_sums() | {"sizes": _size_sums(clusters, sizes)}
        return by_stratum, clusters.gradient_sums(**more), None

    return sum_in_blocks(of, bread, batch)


def _size_sums(groups: RowGroups, sizes: Ints) -> Floats:
    """All rows of a group have one size, so a sum and a count give it back."""
    return np.column_stack(
        [groups.totals(sizes.astype(np.float64)), groups.totals(np.ones(len(sizes)))]
    )


def _sizes(groups: GroupSums) -> Floats:
    return np.asarray(groups.sums["sizes"][:, 0] / groups.sums["sizes"][:, 1])


def _about_few_units(units: int, strata: int, df: int) -> Caveat:
    left = f"only {df}" if df > 0 else "none, and are given 1"
    return Caveat(
        "few_clusters",
        f"the sample has {units:,} units in {strata:,} strata, so the standard errors are rough. "
        f"Of degrees of freedom, the tests have {left}.",
        "Use fewer terms, or join similar strata.",
    )
