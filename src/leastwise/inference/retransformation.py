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


@dataclass(frozen=True)
class Retransformation:
    """E[y] = exp(s) E[exp(residual)], by Duan's smearing. With no `log`, it changes nothing."""

    log: str | None = None
    factor: float = 1.0

    @classmethod
    def of(cls, log: str | None, rows: Stream[Batch], coef: Floats, loss: Loss) -> Retransformation:
        if log is None or isinstance(loss, Kinked):  # a quantile carries over as it is
            return cls(log)
        total, weight = rows.sum(partial(_sums, np.nan_to_num(coef)))
        return cls(log, total / weight if weight else 1.0)

    def value(self, logs: Floats) -> Floats:
        """Of a response, or of the end of an interval."""
        with np.errstate(over="ignore"):
            return logs if self.log is None else (np.exp if self.log == "log" else np.expm1)(logs)

    def mean(self, scores: Floats) -> Floats:
        return scores if self.log is None else self.value(scores + np.log(self.factor))


def _sums(coef: Floats, batch: Batch) -> tuple[float, float]:
    return batch.total(np.exp(batch.y - batch.scores(coef))), float(batch.row_weights.sum())
