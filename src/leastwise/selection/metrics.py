"""The measures by which held-out predictions are compared."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import UsageError, listed, option, quoted
from leastwise.inference.mean_error import MeanError
from leastwise.links import Log
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.responses import Response
from leastwise.responses.classes import LEAST_PROBABILITY
from leastwise.responses.ranking import Ranking
from leastwise.responses.retransformation import Retransformation
from leastwise.running.stream import Stream

LOSS_CURE = (
    f"The loss is the finer measure of the two: to go by it, pass {option('metric', 'loss')}."
)


@dataclass(frozen=True)
class Metric:
    title: str
    of_rows: Callable[[Loss, Floats, Floats], Floats] | None  # None if not a sum over rows
    of_squares: float | None = None  # under least squares, as a multiple of the squared error
    sign: int = 1  # −1 where more is better


def _truth(loss: Loss, y: Floats, classes: int) -> Floats:
    """Rows × classes: the share of each row that is of each class."""
    if loss.outputs == 1:
        return np.column_stack([1 - y, y])
    return np.eye(classes)[y.astype(np.intp)]


def _error(loss: Loss, y: Floats, scores: Floats) -> Floats:
    guesses = loss.likeliest(scores)
    return np.abs(y - guesses) if loss.outputs == 1 else np.asarray(guesses != y, np.float64)


def _log_loss(loss: Loss, y: Floats, scores: Floats) -> Floats:
    logs = np.log(np.maximum(loss.probabilities(scores), LEAST_PROBABILITY))
    return np.asarray(-np.vecdot(_truth(loss, y, logs.shape[1]), logs))


def _brier(loss: Loss, y: Floats, scores: Floats) -> Floats:
    """Σₖ (pₖ − [class is k])²; for two classes, the later one's term alone."""
    p = loss.probabilities(scores)
    truth = _truth(loss, y, p.shape[1])
    terms = truth * (1 - p) ** 2 + (1 - truth) * p**2
    return np.asarray(terms[:, 1] if loss.outputs == 1 else terms.sum(axis=1))


# `Response.metrics` says which of these suit a fit.
METRICS = {
    "mse": Metric("mean squared error", lambda loss, y, s: (y - loss.mean(s)) ** 2, 1.0),
    "mae": Metric("mean absolute error", lambda loss, y, s: np.abs(y - loss.mean(s))),
    "deviance": Metric("mean deviance", lambda loss, y, s: 2 * loss.value(y, s), 1.0),
    "loss": Metric("mean loss", None, 0.5),
    "error": Metric("share misclassified", _error),
    "log_loss": Metric("log loss", _log_loss),
    "brier": Metric("Brier score", _brier),
    "auc": Metric("area under the ROC curve", None, sign=-1),
}


def metric_for(asked: str | None, response: Response, loss: Loss) -> str:
    name, suitable = str(asked or loss.metric or response.choosing_metric), response.metrics(loss)
    if name not in suitable:
        fault = f"there is no metric {quoted(name)}"
        if name in METRICS:
            fault = (
                f"the {METRICS[name].title} is not defined for the loss {quoted(loss.name)} on "
                f"{response.description}"
            )
        raise UsageError(
            f"{fault}.\nChoose {option('metric')} from {listed(suitable, joiner='or')}."
        )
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
    tames: bool = False  # see `Retransformation`

    def __call__(
        self,
        batches: Stream[Batch],
        coef: Floats,
        loss: Loss,
        training: Stream[Batch] | None = None,
    ) -> MeanError:
        """The metric, the loss and, for classes, the error rate of a fit, whose coefficients are
        laid out as in a `Fit`. `training` are its rows, if these are others."""
        log = self.log if self.metric in ("mse", "mae") else None
        units = Retransformation.of(log, training or batches, coef, loss, self.tames)
        errors: MeanError
        errors, ranking = batches.sum(partial(self._sums, np.nan_to_num(coef), loss, units))
        if ranking is None:
            return errors
        if (auc := ranking.auc()) is None:
            return MeanError.of_fold(0.0, np.zeros_like(errors.total))
        errors.total[0], errors.squares[0] = errors.weight * auc, np.nan
        return errors

    def _sums(
        self, coef: Floats, loss: Loss, units: Retransformation, batch: Batch
    ) -> tuple[MeanError, Ranking | None]:
        y, scores, of_rows = batch.y, loss.scores(batch, coef), METRICS[self.metric].of_rows
        with np.errstate(over="ignore", invalid="ignore"):
            losses = loss.held_out_value(batch.observed, scores, self.common)
            errors = of_rows(self.common, units.value(y), units.mean(scores)) if of_rows else losses
            rates = (
                [_error(self.common, y, scores)] if self.response.plain_metric == "error" else []
            )
            table = np.column_stack([errors, losses, *rates])
            table = np.nan_to_num(table, nan=np.inf, posinf=np.inf)
            ranking = Ranking.of(scores, y, batch.row_weights) if self.metric == "auc" else None
            return MeanError.of_rows(table, batch), ranking
