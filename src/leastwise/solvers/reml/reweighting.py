"""Any loss of any number of scores, as weighted least squares in one of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.losses.kinked import Kinked, Smoothed
from leastwise.matrix.groups import GroupedBatch
from leastwise.running.stream import Stream
from leastwise.summaries.mixed import MixedSums

_LEAST_CURVATURE = 0.1  # beside the square of the slope, where the two have the same units


@dataclass(frozen=True, eq=False)
class Coefficients:
    """In the data's units."""

    coef: Floats  # scores × [1, x]
    effects: tuple[Floats, ...] = ()  # of the first score, for each grouping: [1, z] × levels

    def row_effects(self, rows: GroupedBatch) -> list[Floats]:
        both = zip(rows.groups, self.effects, strict=True)
        return [group.about(0.0 * group.origin).matvec(own) for group, own in both]

    def scores(self, loss: Loss, rows: GroupedBatch) -> Floats:
        batch = rows.batch
        if self.effects:
            batch = batch.with_roles(offset=batch.with_offset(np.sum(self.row_effects(rows), 0)))
        return loss.scores(batch, self.coef)

    def total(
        self, loss: Loss, rows: Stream[GroupedBatch], function: Callable[[Floats, Floats], Floats]
    ) -> Floats:
        """Σ w f(y, scores)."""
        return rows.sum(partial(self._total, loss, function))

    def towards(self, other: Coefficients, share: float) -> Coefficients:
        effects = (a + share * (b - a) for a, b in zip(self.effects, other.effects, strict=True))
        return Coefficients(self.coef + share * (other.coef - self.coef), tuple(effects))

    def _total(
        self, loss: Loss, function: Callable[[Floats, Floats], Floats], rows: GroupedBatch
    ) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(
                rows.batch.row_weights @ function(rows.batch.observed, self.scores(loss, rows))
            )


def sets_own_variance(loss: Loss) -> bool:
    """Whether it leaves the rows no way to vary more than it says, as counts and amounts can."""
    return loss.is_likelihood and bool(loss.n_classes or loss.has_named_scores)


@dataclass(frozen=True)
class Reweighting:
    """The slope and the curvature that each row lends to least squares."""

    loss: Loss  # with any corner rounded

    @classmethod
    def of(cls, loss: Loss, rows: Stream[GroupedBatch], at: Coefficients) -> Reweighting:
        """A corner is rounded over the geometric mean of the rows' distances from it."""
        if isinstance(loss, Kinked):
            logs, weight = at.total(loss, rows, partial(_log_gaps, loss))
            loss = Smoothed(loss, 1.0 if loss.classifies or not weight else math.exp(logs / weight))
        return cls(loss)

    def __call__(self, y: Floats, scores: Floats) -> tuple[Floats, Floats, Floats]:
        """Values, slopes and curvatures. Where a loss is straight, the curvature is that of the
        parabola that touches it and lies above it."""
        loss = self.loss
        values, slopes = loss.value_and_derivative(y, scores)
        if isinstance(loss, Smoothed):
            curvatures = 1 / np.maximum(2 * np.abs(scores - loss.kinked.kink(y)), loss.width)
        elif loss.resists_outliers and loss.outputs == 1:
            gaps = scores - y
            curvatures = np.divide(slopes, gaps, out=np.ones(len(y)), where=gaps != 0)
        elif loss.has_named_scores:
            curvatures = loss.hessian(y, scores).diagonal
        else:
            curvatures = np.broadcast_to(loss.fisher_information(y, scores), scores.shape)
        least = _LEAST_CURVATURE * slopes**2 if sets_own_variance(loss) else 0.0
        return values, slopes, np.maximum(curvatures, least + 1e-100)

    def sums(self, at: Coefficients, score: int, rows: GroupedBatch) -> tuple[float, MixedSums]:
        """Σ w loss; and for one score s, the sums of s − slope / curvature."""
        batch, scores = rows.batch, at.scores(self.loss, rows)
        values, *derivatives = self(batch.observed, scores)
        shape = len(batch), self.loss.outputs
        own, slopes, curvatures = (one.reshape(shape)[:, score] for one in (scores, *derivatives))
        if batch.roles.offset is not None and not (score and self.loss.has_named_scores):
            own = own - batch.roles.offset
        return batch.total(values), MixedSums.of_working(
            rows, curvatures, own - slopes / curvatures
        )


def _log_gaps(loss: Kinked, y: Floats, scores: Floats) -> Floats:
    gaps = np.abs(scores - loss.kink(y))
    return np.column_stack([np.log(np.where(gaps > 0, gaps, 1.0)), gaps > 0])
