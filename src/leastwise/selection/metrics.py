"""Choosing a metric, and scoring a fit by it on held-out rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import UsageError, choices, option, quoted
from leastwise.inference.mean_error import MeanError
from leastwise.links import Log
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.responses import Response
from leastwise.responses.metrics import METRICS, Predictions
from leastwise.responses.ranking import Ordering
from leastwise.responses.retransformation import Retransformation
from leastwise.running.stream import Stream

# The places along the last axis of a `Scorer`'s errors.
METRIC, LOSS, ERROR_RATE = range(3)

LOSS_CURE = (
    f"The loss is the finer measure of the two: to go by it, pass {option('metric', 'loss')}."
)


def metric_for(asked: str | None, response: Response, loss: Loss) -> str:
    name, suitable = str(asked or loss.metric or response.choosing_metric), response.metrics(loss)
    if name not in suitable:
        fault = f"there is no metric {quoted(name)}"
        if name in METRICS:
            fault = (
                f"the {METRICS[name].title} is not defined for the loss {quoted(loss.name)} on "
                f"{response.description}"
            )
        raise UsageError(f"{fault}.\nChoose {option('metric')} from {choices(suitable)}.")
    return name


def repeats_loss(metric: str, response: Response, loss: Loss) -> bool:
    """Whether the metric and the loss must rank fits alike."""
    is_squares = response.is_least_squares(loss) and METRICS[metric].of_squares is not None
    return metric == "loss" or is_squares


def shows_error_rate(metric: str, response: Response) -> bool:
    return response.plain_metric == "error" and metric != "error"


def from_squares(metric: str, squares: MeanError) -> MeanError:
    """With the metric and the loss along a last axis, as from a `Scorer`."""
    factors = np.array([METRICS[metric].of_squares, 0.5])
    totals = (
        np.multiply.outer(squares.total, factors),
        np.multiply.outer(squares.squares, factors**2),
    )
    return MeanError(squares.units, squares.weight, *totals)


@dataclass(frozen=True)
class Scorer:
    metric: str
    response: Response
    common: Loss  # whose parameter serves every candidate, where one must
    log: Log | None = None  # that predictions undo
    caps_residuals: bool = False  # see `Retransformation`

    def __call__(
        self,
        batches: Stream[Batch],
        coef: Floats,
        loss: Loss,
        training: Stream[Batch] | None = None,
    ) -> MeanError:
        """The metric, the loss and, for classes, the error rate of a fit, whose coefficients are
        laid out as in a `Fit`. `training` are its rows, if these are others."""
        log = self.log if METRICS[self.metric].in_units_of_y else None
        units = Retransformation.of(log, training or batches, coef, loss, self.caps_residuals)
        errors: MeanError
        errors, ranking = batches.sum(partial(self._sums, np.nan_to_num(coef), loss, units))
        if loss.compares_rows:  # so its rows have no errors of their own
            from leastwise.objective.partial import total_loss

            errors.total[:], errors.squares[:] = total_loss(batches, loss, coef), np.nan
        if ranking is None:
            return errors
        if (share := ranking.value()) is None:
            return MeanError.of_fold(0.0, np.zeros_like(errors.total))
        errors.total[METRIC], errors.squares[METRIC] = errors.weight * share, np.nan
        return errors

    def _sums(
        self, coef: Floats, loss: Loss, units: Retransformation, batch: Batch
    ) -> tuple[MeanError, Ordering | None]:
        metric, scores = METRICS[self.metric], loss.scores(batch, coef)
        rows = Predictions(loss, batch, scores, units, self.common)
        with np.errstate(over="ignore", invalid="ignore"):
            losses = np.zeros(len(batch)) if loss.compares_rows else rows.by("loss")
            columns = [losses, losses]
            if metric.of_rows and self.metric != "loss":
                columns[METRIC] = metric.of_rows(rows)
            if self.response.plain_metric == "error":
                columns.append(rows.by("error"))
            errors_by_row = np.nan_to_num(np.column_stack(columns), nan=np.inf, posinf=np.inf)
            ranking = metric.ranking(rows) if metric.ranking else None
            return MeanError.of_rows(errors_by_row, batch), ranking
