"""The test that a Cox model's hazards are proportional (Grambsch and Therneau, 1994)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.inference.distributions import chi2_tail
from leastwise.inference.sandwich.groups import GroupSums
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.inverses import inverse_root
from leastwise.objective.cox import RiskSets, RowGradients
from leastwise.results import Fit
from leastwise.running.stream import Stream


class TermTest(NamedTuple):
    term: str | None  # None for all of them
    statistic: float
    df: int
    p_value: float
    # The change in the term's log hazard ratio, between rows a typical distance apart, from the
    # first event to the last.
    change: float


@dataclass(frozen=True, eq=False)
class ProportionalHazards:
    """Score tests for adding x · g(t), where g is 1 less the Kaplan–Meier curve just before t.

    With u and I the gradient and the information, and a subscript for each factor g in their sums
    over the times, the score is u₁ − I₁ I⁻¹ u and its variance I₂ − I₁ I⁻¹ I₁. Where the fit has
    robust errors, the variance is instead summed from the rows' or the clusters' own scores.
    """

    fit: Fit
    columns: Ints  # those that were not dropped
    scores: Floats
    information: Floats
    variance: Floats
    spreads: Floats  # of the columns within the risk sets
    span: float  # of g
    log_likelihood: float

    @classmethod
    def of(cls, fit: Fit, batches: Stream[Batch]) -> ProportionalHazards:
        risk_sets = RiskSets.of_any_rows(batches, fit.slopes.T, has_means=True)
        events, at = risk_sets.events, np.flatnonzero(np.isfinite(fit.coef[0, 1:]))
        g = _share_failed(risk_sets.rows)[events.timeline.ranks]
        (u, first), (ug, mixed), (_, second) = (
            (gradient[1 + at], np.asarray(hessian)[np.ix_(1 + at, 1 + at)])
            for gradient, hessian in map(risk_sets.derivatives, (None, g, g * g))
        )
        root = inverse_root(first)[0]
        regression = root @ (root.T @ mixed)
        variance = information = second - mixed @ regression
        if fit.settings.is_robust:
            both = RowGradients(risk_sets), RowGradients(risk_sets, g)
            variance = _robust_variance(risk_sets.rows, *both, at, regression)
        spreads = np.sqrt(np.abs(first.diagonal()) / (events.weights @ events.ties or 1.0))
        return cls(
            fit,
            at,
            u @ regression - ug,
            information,
            variance,
            spreads,
            g.max(),
            -risk_sets.total_loss,
        )

    def tests(self) -> Iterator[TermTest]:
        """Of each term, and then of all."""
        for term in self.fit.design.terms:
            if len(own := np.flatnonzero(np.isin(self.columns, term.columns))):
                yield self._test(term.name, own)
        yield self._test(None, np.arange(len(self.columns)))

    def _test(self, name: str | None, own: Ints) -> TermTest:
        block, scores = np.ix_(own, own), self.scores[own]
        root, is_definite = inverse_root(self.variance[block])
        statistic = float(np.sum((scores @ root) ** 2)) if is_definite else np.nan
        root = inverse_root(self.information[block])[0]
        changes = root @ (scores @ root) * self.spreads[own] * 2 * self.span
        change = float(changes[np.abs(changes).argmax()])
        return TermTest(name, statistic, len(own), float(chi2_tail(statistic, len(own))), change)


def _share_failed(rows: Stream[Batch]) -> Floats:
    """Of all strata together and without weights: 0, and then before each time of events."""
    pooled = RiskSets.of_any_rows(rows.map(_bare), np.zeros((1, 1)))
    return np.append(0.0, 1 - np.cumprod(1 - pooled.events.ties / pooled.risks)[:-1])


def _bare(batch: Batch) -> Batch:
    bare = replace(batch, x=Matrix.of(np.empty((len(batch), 0))))
    return bare.with_roles(weights=batch.roles.frequency, stratum=None, offset=None)


def _robust_variance(
    rows: Stream[Batch], plain: RowGradients, timed: RowGradients, at: Ints, regression: Floats
) -> Floats:
    found = rows.sum(partial(_score_sums, plain, timed, at, regression))
    return found.sums["scores"].T @ found.sums["scores"] if isinstance(found, GroupSums) else found


def _score_sums(
    plain: RowGradients, timed: RowGradients, at: Ints, regression: Floats, batch: Batch
) -> GroupSums | Floats:
    """The scores by the first way of clustering, or else the sum of the rows' outer products."""
    scores = batch.weighted(timed(batch).x.dense[:, at] - plain(batch).x.dense[:, at] @ regression)
    if batch.roles.cluster is None:
        return np.asarray(batch.per_copy(scores.T) @ scores)
    keys, codes = np.unique(np.atleast_2d(batch.roles.cluster.T)[0], return_inverse=True)
    sums = np.column_stack([np.bincount(codes, column, len(keys)) for column in scores.T])
    return GroupSums(keys, {"scores": sums.astype(np.float64)})
