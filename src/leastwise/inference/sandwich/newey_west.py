"""Errors that go together over time: Newey and West's, or on a panel Driscoll and Kraay's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.errors import Caveat, DataError, counted, option
from leastwise.inference.sandwich.groups import GroupSums, RowGroups
from leastwise.inference.sandwich.meat import Counts, Meat, of_one_score
from leastwise.matrix import Batch
from leastwise.running.stream import Stream, merge_all
from leastwise.solvers.problem import Bread

_FEW_TIMES = 20
_EXACT_TIME = Caveat(
    "no_standard_errors",
    "there is no standard error for {terms}: the model fits some time exactly, as a dummy for it "
    "does, so that its residuals cancel whatever its errors are.",
    "The other terms keep theirs.",
)


class NeweyWest:
    """M = n/(n−k) Σₛ Σₜ max(1 − |s − t|/(L + 1), 0) gₛ gₜᵀ, over the T distinct times in order.

    gₜ sums the gradients of the rows at time t. Where rows have no time, each is its own.
    """

    def meat(self, bread: Bread, batches: Stream[Batch], counts: Counts) -> Meat:
        sums = batches.sum(partial(_summary, bread, counts))
        if isinstance(sums, _Run):
            times, lags, matrix, unknown = counts.rows, sums.lags, sums.matrix, None
        else:
            times, lags = len(sums), _lags(counts.lags, len(sums))
            matrix = _bartlett(sums.scores(bread), lags)
            unknown = sums.unknown(bread, of_one_score(bread, batches))
        warning = Caveat(
            "few_times",
            f"there are only {times} times, so the standard errors are rough and tend to be too "
            f"small.",
            f"On a short panel, cluster by the unit instead, with {option('cluster')}.",
        )
        return Meat(
            matrix * (counts.rows / (counts.rows - counts.parameters)),
            df=times - 1,
            lags=lags,
            unknown=unknown,
            warnings=[warning] if times < _FEW_TIMES else [],
            term_warnings={} if unknown is None else {_EXACT_TIME: unknown},
        )


def _lags(asked: int | None, times: int) -> int:
    if times < 2:
        raise DataError(
            "all rows are at one time, and Newey–West errors need at least two.\n"
            f"Name another column with {option('time')}, or use {option('cov', 'hc1')}."
        )
    if asked is not None and asked >= times:
        raise DataError(
            f"{counted(asked, 'lag')} cannot be had from {times:,} times.\n"
            f"Leave out {option('lags')}, or give far fewer than there are times."
        )
    # The nudge keeps a whole number, such as 16 at T = 51,200, from being rounded down.
    return int(4 * (times / 100) ** (2 / 9) + 1e-9) if asked is None else asked


def _bartlett(scores: Floats, lags: int) -> Floats:
    """Σ m mᵀ / (L + 1) over the moving sums m of L + 1 scores, with zeros beyond both ends."""
    totals = np.cumsum(np.pad(scores, [(lags + 1, lags), (0, 0)]), axis=0)
    moving = totals[lags + 1 :] - totals[: -lags - 1]
    return np.asarray(moving.T @ moving / (lags + 1))


@dataclass(frozen=True, eq=False)
class _Run:
    """Consecutive rows. Only the scores at its ends are kept, for those reach into other runs."""

    matrix: Floats
    first: Floats
    last: Floats  # the latest first
    lags: int

    @classmethod
    def of(cls, bread: Bread, lags: int, rows: Batch) -> _Run:
        scores = RowGroups(bread, rows, np.arange(len(rows))).gradient_sums().scores(bread)
        return cls(_bartlett(scores, lags), scores[:lags].copy(), scores[::-1][:lags].copy(), lags)

    def __add__(self, later: _Run) -> _Run:
        lags, before, after = self.lags, self.last[::-1], later.first
        both = _bartlett(np.vstack([before, after]), lags)
        across = both - _bartlett(before, lags) - _bartlett(after, lags)
        first, last = np.vstack([self.first, after]), np.vstack([later.last, self.last])
        return _Run(self.matrix + later.matrix + across, first[:lags], last[:lags], lags)


def _summary(bread: Bread, counts: Counts, batch: Batch) -> _Run | GroupSums:
    if batch.roles.time is None:
        runs = batch.cut(tuning.block_rows(len(bread.whitener), 2048))
        return merge_all(map(partial(_Run.of, bread, _lags(counts.lags, counts.rows)), runs))
    groups = RowGroups(bread, batch, batch.roles.time)
    return groups.gradient_sums(**groups.curvature_sums())
