"""From a fit of log(y) or log1p(y) back to the units of y."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.losses.kinked import Kinked
from leastwise.matrix import Batch
from leastwise.running.stream import Stream

_WILD = 10.0


@dataclass(frozen=True)
class Retransformation:
    """E[y] = exp(s) E[exp(residual)], by Duan's smearing. With no `log`, it changes nothing."""

    log: str | None = None
    factor: float = 1.0
    wild_share: float = 0.0  # of the plain factor, from residuals beyond 10 times their RMS

    @classmethod
    def of(
        cls, log: str | None, rows: Stream[Batch], coef: Floats, loss: Loss, tames: bool = False
    ) -> Retransformation:
        """With `tames`, a wild residual counts as one on the edge of being so."""
        if log is None or isinstance(loss, Kinked):  # a quantile carries over as it is
            return cls(log)
        coef = np.nan_to_num(coef)
        total, squares, weight = rows.sum(partial(_sums, coef, np.inf))
        if not weight:
            return cls(log)
        tamed = rows.sum(partial(_sums, coef, _WILD * np.sqrt(squares / weight)))[0]
        return (
            cls(log, tamed / weight)
            if tames
            else cls(log, total / weight, float(1 - tamed / total))
        )

    def value(self, logs: Floats) -> Floats:
        """Of a response, or of the end of an interval."""
        with np.errstate(over="ignore"):
            return logs if self.log is None else (np.exp if self.log == "log" else np.expm1)(logs)

    def mean(self, scores: Floats) -> Floats:
        return scores if self.log is None else self.value(scores + np.log(self.factor))


def _sums(coef: Floats, most: float, batch: Batch) -> tuple[float, float, float]:
    residuals = batch.y - batch.scores(coef)
    grown = np.exp(np.minimum(residuals, most))
    return batch.total(grown), batch.total(residuals**2), float(batch.row_weights.sum())
