"""The conditional likelihood of matched sets, once each set's rows have been brought together.

Given that m rows of a set are cases, the chance that they are just these is exp(Σ s) / B, where
the sum is over the cases and B is the same exponential summed over every choice of m rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.errors import DataError, option
from leastwise.losses import Loss
from leastwise.matrix import Batch, Matrix, join_batches
from leastwise.objective import passes
from leastwise.objective.partial import PartialObjective
from leastwise.running.stream import Stream

_BUCKET_BYTES = 2**23
_MOST_CELLS = 2**27  # of one set's recursion


class MatchedObjective(PartialObjective):
    @staticmethod
    def arrange(batches: Stream[Batch], loss: Loss) -> tuple[Stream[Batch], Loss]:
        count = batches.sum(_bytes_written_out) // _BUCKET_BYTES + 1
        return batches.regroup(partial(_deal, count), _whole_sets, count), loss

    @staticmethod
    def total_loss(batches: Stream[Batch], loss: Loss, coef: Floats) -> float:
        rows = MatchedObjective.arrange(batches, loss)[0]
        return rows.sum(partial(_sums, coef, 0.0, False))[0]

    def loss_sums(
        self, coef: Floats, origin: passes.Origin, hessian_origin: Floats | None
    ) -> tuple[float, Floats, Floats | None]:
        return self.sum(partial(_sums, coef, origin, hessian_origin is not None))

    def gradient_rows(self, parameters: Floats) -> Stream[Batch]:
        coef = self.coefficients(parameters, self._origin)
        return self.stream.map(partial(_set_gradients, coef, self._origin))


def _bytes_written_out(batch: Batch) -> int:
    return batch.nbytes * batch.count // max(len(batch), 1)


def _deal(count: int, batch: Batch) -> list[Batch]:
    return batch.deal(_keys(batch), count)


def _whole_sets(shares: Sequence[Batch]) -> Batch:
    """Set after set, with repeated rows written out. A sample by position then has whole sets."""
    batch = join_batches(shares)
    order = np.argsort(_keys(batch), kind="stable")
    if batch.roles.frequency is not None:
        order = np.repeat(order, batch.roles.frequency[order].astype(np.intp))
    batch = batch.without_frequency()[order]
    if batch.weights is not None and _varies_within_sets(batch, batch.weights, 1e-12):
        raise DataError(
            "under the conditional logit a weight is that of a whole set, but the rows of a set "
            f"have different weights.\nMake them equal; for counts, pass {option('frequency')}."
        )
    return replace(batch, places=_keys(batch))


def _keys(batch: Batch) -> Ints:
    assert batch.roles.stratum is not None
    return batch.roles.stratum


def _starts(batch: Batch) -> Ints:
    keys = _keys(batch)
    return np.flatnonzero(np.append(np.ones(len(keys[:1]), np.bool_), keys[1:] != keys[:-1]))


def _varies_within_sets(batch: Batch, values: Floats | Ints, tolerance: float = 0.0) -> bool:
    keys, before, after = _keys(batch), values[:-1], values[1:]
    differs = np.abs(after - before) > tolerance * np.abs(after) if tolerance else after != before
    return bool(differs[keys[1:] == keys[:-1]].any())


@dataclass(frozen=True, eq=False)
class _Choice:
    """Of sets of one size and one count of cases. Rows run along the first axis, sets the next."""

    log_total: Floats  # log B
    chances: Floats  # that each row is a case
    # Vectors whose outer products sum to the covariance of Σ x over a set's cases.
    deviations: Floats | None


def _one_case(scores: Floats, x: Floats | None) -> _Choice:
    top = scores.max(axis=0)
    risks = np.exp(scores - top)
    chances = risks / (total := risks.sum(axis=0))
    if x is not None:
        x = (x - np.einsum("ij,ijk->jk", chances, x)) * np.sqrt(chances)[..., None]
    return _Choice(top + np.log(total), chances, x)


def _several_cases(cases: int, scores: Floats, x: Floats | None) -> _Choice:
    """With B(j, k) the sum over the choices of k among the first j rows,

    B(j, k) = B(j − 1, k) + exp(sⱼ) B(j − 1, k − 1).

    The second term's share t is the chance that row j is one of those k. Going back from (n, m)
    gives the chance v of passing each (j, k). Row j is a case with chance Σₖ v t, and the
    covariance is Σ v t (1 − t) d dᵀ, where d is what taking the row adds to the expected Σ x.
    Nothing is subtracted from a large sum, and nothing overflows.
    """
    size, count = scores.shape
    width = 0 if x is None else x.shape[2]
    logs, means = np.full((cases + 1, count), -np.inf), np.zeros((cases + 1, count, width))
    logs[0] = 0.0
    takes, gaps = np.zeros((size, cases, count)), np.zeros((size, cases, count, width))
    for j in range(size):
        most = min(j + 1, cases)
        taken = logs[:most] + scores[j]
        logs[1 : most + 1] = np.logaddexp(logs[1 : most + 1], taken)
        takes[j, :most] = np.exp(taken - logs[1 : most + 1])
        if x is not None:
            gaps[j] = means[:-1] + x[j] - means[1:]
            means[1:] += takes[j, ..., None] * gaps[j]
    visits, chances = np.zeros((cases, count)), np.empty_like(scores)
    visits[-1] = 1.0
    for j in reversed(range(size)):
        moved = visits * takes[j]
        chances[j] = moved.sum(axis=0)
        gaps[j] *= np.sqrt(moved * (1 - takes[j]))[..., None]
        visits -= moved
        visits[:-1] += moved[1:]
    return _Choice(logs[-1], chances, None if x is None else gaps.reshape(-1, count, width))


def _shapes(batch: Batch, width: int) -> Iterator[tuple[Ints, int]]:
    """The places of the rows of like sets, as rows × sets, and their count of cases.

    A set of cases alone, or of controls alone, says nothing.
    """
    starts = _starts(batch)
    sizes = np.diff(starts, append=len(batch))
    counts = np.add.reduceat(batch.y, starts).astype(np.int64) if len(batch) else sizes
    shapes = sizes * (len(batch) + 1) + counts
    for shape in np.unique(shapes[(counts > 0) & (counts < sizes)]).tolist():
        size, cases = divmod(shape, len(batch) + 1)
        fewer = min(cases, size - cases)
        cells = size * fewer * (1 + width)
        if fewer > 1 and cells > _MOST_CELLS:
            raise DataError(
                f"a set has {cases:,} cases among {size:,} rows, which is too many for the exact "
                "conditional likelihood.\nSets so large can have effects of their own: write "
                f"C() in place of strata(), and pass {option('loss', 'logistic')}."
            )
        firsts = starts[shapes == shape]
        for run in tuning.runs(len(firsts), max(4 * tuning.CACHE_CELLS // cells, 1)):
            yield np.arange(size)[:, None] + firsts[run], cases


def _row_sums(
    coef: Floats, origin: passes.Origin, has_hessian: bool, batch: Batch
) -> tuple[float, Floats, Floats]:
    """Σ w loss, each row's slope, and the Hessian in x if it is wanted."""
    scores, weights = passes.shifted(batch, origin).scores(coef), batch.row_weights
    width = batch.x.width if has_hessian else 0
    total, slopes, hessian = 0.0, np.zeros(len(batch)), np.zeros((width, width))
    for at, cases in _shapes(batch, width):
        y, own, sign = batch.y[at], scores[at] - scores[at[0]], 1.0
        if 2 * cases > len(at):  # it is less work to choose the controls
            y, own, sign, cases = 1 - y, -own, -1.0, len(at) - cases
        x = None
        if width:
            x = batch.x[at.ravel()].to_numpy().reshape(*at.shape, width)
            x = x - x[0]
        choice = _one_case(own, x) if cases == 1 else _several_cases(cases, own, x)
        total += float(weights[at[0]] @ (choice.log_total - np.sum(y * own, axis=0)))
        slopes[at] = sign * (choice.chances - y)
        if choice.deviations is not None:
            roots = (choice.deviations * np.sqrt(weights[at[0], None])).reshape(-1, width)
            hessian += roots.T @ roots
    return total, slopes, hessian


def _sums(
    coef: Floats, origin: passes.Origin, has_hessian: bool, batch: Batch
) -> tuple[float, Floats, Floats | None]:
    with np.errstate(over="ignore", invalid="ignore"):
        total, slopes, hessian = _row_sums(coef, origin, has_hessian, batch)
        gradient = passes.shifted(batch, origin).x.rmatvec(batch.weighted(slopes))
    return total, gradient, np.pad(hessian, (1, 0)) if has_hessian else None


def _set_gradients(coef: Floats, origin: passes.Origin, batch: Batch) -> Batch:
    """A row for each set, since the rows of one are not independent."""
    for role in ("cluster", "time"):
        values = getattr(batch.roles, role)
        if values is not None and _varies_within_sets(batch, values):
            raise DataError(
                f"the rows of a matched set differ in their {role}, but its likelihood is one "
                f"term.\nPass a {option(role)} that is the same throughout each set."
            )
    slopes, starts = _row_sums(coef, origin, False, batch)[1], _starts(batch)
    terms = passes.shifted(batch, origin).x.to_numpy() * slopes[:, None]
    return replace(
        batch[starts], x=Matrix.of(np.add.reduceat(terms, starts) if len(batch) else terms)
    )
