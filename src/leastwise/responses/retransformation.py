"""From a fit of a logarithm of y back to the units of y."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.expression import Value, total
from leastwise.links import Log
from leastwise.losses import Loss
from leastwise.losses.kinked import Kinked
from leastwise.matrix import Batch
from leastwise.running.stream import Stream

_MOST_DEVIATIONS = 10.0


@dataclass(frozen=True)
class Retransformation:
    """E[y] = baseˢ E[base^residual], by Duan's smearing. With no `log`, it changes nothing."""

    log: Log | None = None
    factor: float | Floats = 1.0  # or one for each of several fits
    wild_share: float = 0.0  # of the plain factor, from residuals beyond 10 times their RMS

    @classmethod
    def of(
        cls,
        log: Log | None,
        rows: Stream[Batch],
        coef: Floats,
        loss: Loss,
        caps_residuals: bool = False,
    ) -> Retransformation:
        """With `caps_residuals`, a wild residual counts as one on the edge of being so. Then
        `coef` may have a row for each of several fits."""
        if log is None or isinstance(loss, Kinked):  # a quantile carries over as it is
            return cls(log)
        coef = np.nan_to_num(coef)
        plain, squares, weight = rows.sum(partial(_sums, log, coef, np.inf))
        if not weight:
            return cls(log)
        capped_sum = rows.sum(
            partial(_sums, log, coef, _MOST_DEVIATIONS * np.sqrt(squares / weight))
        )[0]
        return (
            cls(log, capped_sum / weight)
            if caps_residuals
            else cls(log, plain / weight, float(1 - capped_sum / plain))
        )

    def value(self, logs: Floats) -> Floats:
        """Of a response, or of the end of an interval."""
        return logs if self.log is None else self.log.inverse(logs)

    def mean(self, scores: Floats) -> Floats:
        return scores if self.log is None else self.log.inverse(scores + self._shift(self.log))

    def derivative(self, scores: Floats) -> Floats:
        """Of `mean`."""
        if self.log is None:
            return np.ones_like(scores)
        return self.log.derivative(scores + self._shift(self.log))

    def expression(self, score: Value) -> Value:
        """Of `mean`."""
        if self.log is None:
            return score
        return self.log.expression(total([score, float(self._shift(self.log))]))

    def _shift(self, log: Log) -> Floats:
        return np.asarray(np.log(self.factor) / log.unit)


def _sums(
    log: Log, coef: Floats, most: float | Floats, batch: Batch
) -> tuple[Floats, Floats, float]:
    residuals, weights = log.unit * (batch.y - batch.scores(coef).T).T, batch.row_weights
    grown = np.exp(np.minimum(residuals, most))
    return weights @ grown, weights @ residuals**2, float(weights.sum())
