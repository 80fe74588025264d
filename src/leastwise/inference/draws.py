"""Whether the rows can be draws of the loss's likelihood, on which classical errors rest."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.inference.distributions import chi2_tail
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.responses import Response
from leastwise.running.stream import Stream, merge_all
from leastwise.solvers import Estimate
from leastwise.solvers.problem import Bread

_STORED_RATE = 1e-5  # the relative rounding of a count that was stored as a rate
_STORED_SHARE = 0.005  # the rounding of a share that was stored as a whole percentage
_NOTABLE_DISPERSION, _LEVEL = 1.5, 1e-4


@dataclass(frozen=True)
class Draws:
    """What one pass finds of the rows of a fit to classes, counts or shares."""

    are_whole: bool  # whether the counts, or the trials, are whole numbers
    saturated: float = 0.0  # Σ w log P(y | a perfect score)
    # With slopes g and information I: Σ (w g)² / (1 + w I), and its expectation, Σ w I / (1 + w I).
    # This is Pearson's statistic, but that a row which expects next to nothing cannot swamp it.
    squares: float = 0.0
    expected: float = 0.0

    @classmethod
    def of(cls, estimate: Estimate, response: Response) -> Draws:
        loss, bread, rows = estimate.loss, estimate.bread, estimate.rows
        assert bread is not None
        assert rows is not None
        if not response.may_be_overdispersed:
            return cls(not rows.sum(_fractional_weights))
        fractions, saturated, (squares, expected) = rows.sum(partial(_sums, loss, bread))
        return cls(not fractions.all(), saturated, squares, expected)

    def overdispersion(self, rows: int, rank: float) -> float | None:
        """The variance as a multiple of the loss's own, if it is notably and surely larger."""
        df = self.expected * (rows - rank) / rows
        if df <= 0 or self.squares < _NOTABLE_DISPERSION * df:
            return None
        return self.squares / df if chi2_tail(self.squares, max(df, 1.0)) < _LEVEL else None


def are_draws(rows: Stream[Batch], loss: Loss, response: Response, has_weights: bool) -> bool:
    """As `Draws.are_whole`, where there is no fit yet."""
    if not response.may_be_fractional(loss, has_weights):
        return True
    if not response.may_be_overdispersed:
        return not rows.sum(_fractional_weights)
    return not rows.sum(partial(_fractional_responses, loss)).all()


def _fractional_responses(loss: Loss, batch: Batch) -> Floats:
    return np.array(_fractional_shares(batch) if loss.takes_shares else _fractional_counts(batch))


def _sums(loss: Loss, bread: Bread, batch: Batch) -> tuple[Floats, float, Floats]:
    def of(rows: Batch) -> tuple[Floats, Floats]:
        slopes, information = bread.derivatives(rows)
        if loss.outputs > 1:
            information = np.asarray(information)[:, 0]
        weights = rows.per_copy(rows.row_weights)
        damped = 1 / (1 + weights * information)
        squares = rows.total(weights * slopes[:, 0] ** 2 * damped)
        pearson = np.array([squares, rows.total(information * damped)])
        return _fractional_responses(loss, rows), pearson

    fractions, pearson = merge_all(map(of, batch.blocks()))
    return fractions, loss.saturated_log_likelihood(batch, 1.0), pearson


def _fractional_weights(batch: Batch) -> int:
    return 0 if batch.weights is None else _fractions(batch.per_copy(batch.weights))


def _fractional_counts(batch: Batch) -> list[int]:
    """For each reading, y as a count and y as a rate over its weight, the rows that defy it."""
    as_count = int((np.rint(batch.y) != batch.y).sum())
    if batch.weights is None:
        return [as_count, as_count]
    return [as_count, _fractions(batch.per_copy(batch.weights) * batch.y)]


def _fractional_shares(batch: Batch) -> list[int]:
    """The rows whose weight is no number of trials, or none that could give their share."""
    trials = batch.per_copy(batch.row_weights)
    successes = trials * batch.y
    is_off = np.abs(successes - np.rint(successes)) > _STORED_SHARE * (1 + 1e-4) * trials
    return [_fractions(trials) + int(is_off.sum())]


def _fractions(values: Floats) -> int:
    slack = np.minimum(_STORED_RATE * values, 0.01)
    return int((np.abs(values - np.rint(values)) > slack).sum())
