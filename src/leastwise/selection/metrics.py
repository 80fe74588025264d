"""The measures by which held-out predictions are compared."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import UsageError, listed, option, quoted
from leastwise.inference.mean_error import MeanError
from leastwise.inference.metrics import LEAST_PROBABILITY
from leastwise.inference.ranking import Ranking
from leastwise.inference.retransformation import Retransformation
from leastwise.links import Log
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.running.stream import Stream

LOSS_CURE = (
    f"The loss is the finer measure of the two: to go by it, pass {option('metric', 'loss')}."
)


@dataclass(frozen=True)
class Metric:
    title: str
    suits: Callable[[Loss], bool]
    of_rows: Callable[[Loss, Floats, Floats], Floats] | None  # None if not a sum over rows
    of_squares: float | None = None  # under least squares, as a multiple of the squared error
    sign: int = 1  # −1 where more is better


def _has_classes(loss: Loss) -> bool:
    return bool(loss.n_classes or loss.takes_shares)


def _has_probabilities(loss: Loss) -> bool:
    return loss.gives_probabilities or loss.takes_shares


def _truth(loss: Loss, y: Floats) -> Floats:
    """Rows × classes: the share of each row that is of each class."""
    if loss.outputs == 1:
        return np.column_stack([1 - y, y])
    return np.eye(loss.n_classes or 0)[y.astype(np.intp)]


def _error(loss: Loss, y: Floats, scores: Floats) -> Floats:
    guesses = loss.likeliest(scores)
    return np.abs(y - guesses) if loss.outputs == 1 else np.asarray(guesses != y, np.float64)


def _log_loss(loss: Loss, y: Floats, scores: Floats) -> Floats:
    logs = np.log(np.maximum(loss.probabilities(scores), LEAST_PROBABILITY))
    return np.asarray(-np.vecdot(_truth(loss, y), logs))


def _brier(loss: Loss, y: Floats, scores: Floats) -> Floats:
    """Σₖ (pₖ − [class is k])²; for two classes, the later one's term alone."""
    p, truth = loss.probabilities(scores), _truth(loss, y)
    terms = truth * (1 - p) ** 2 + (1 - truth) * p**2
    return np.asarray(terms[:, 1] if loss.outputs == 1 else terms.sum(axis=1))


METRICS = {
    "mse": Metric(
        "mean squared error",
        lambda loss: not loss.n_classes,
        lambda loss, y, s: (y - loss.mean(s)) ** 2,
        1.0,
    ),
    "mae": Metric(
        "mean absolute error",
        lambda loss: not loss.n_classes,
        lambda loss, y, s: np.abs(y - loss.mean(s)),
    ),
    "deviance": Metric(
        "mean deviance",
        lambda loss: loss.has_deviance or loss.is_quadratic,
        lambda loss, y, s: 2 * loss.value(y, s),
        1.0,
    ),
    "loss": Metric("mean loss", lambda loss: True, None, 0.5),
    "error": Metric("share misclassified", _has_classes, _error),
    "log_loss": Metric("log loss", _has_probabilities, _log_loss),
    "brier": Metric("Brier score", _has_probabilities, _brier),
    "auc": Metric(
        "area under the ROC curve",
        lambda loss: _has_classes(loss) and loss.outputs == 1,
        None,
        sign=-1,
    ),
}


def metric_for(asked: str | None, loss: Loss) -> str:
    name = str(asked or loss.metric or ("loss" if loss.n_classes else "mse"))
    if name not in METRICS or not METRICS[name].suits(loss):
        fitting = listed((key for key, one in METRICS.items() if one.suits(loss)), joiner="or")
        fault = f"there is no metric {quoted(name)}"
        if name in METRICS:
            kind = f"{loss.n_classes:,} classes" if loss.n_classes else "numbers"
            title = METRICS[name].title
            fault = f"the {title} is not defined for the loss {quoted(loss.name)} on {kind}"
        raise UsageError(f"{fault}.\nChoose {option('metric')} from {fitting}.")
    return name


def repeats_loss(metric: str, loss: Loss) -> bool:
    """Whether the metric and the loss must rank fits alike."""
    is_squares = loss.is_quadratic and not loss.n_classes and METRICS[metric].of_squares
    return bool(metric == "loss" or is_squares)


def shows_error_rate(metric: str, loss: Loss) -> bool:
    return bool(loss.n_classes) and metric != "error"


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
        y, scores, of_rows = batch.y, batch.scores(coef), METRICS[self.metric].of_rows
        with np.errstate(over="ignore", invalid="ignore"):
            losses = loss.held_out_value(y, scores, self.common)
            errors = of_rows(self.common, units.value(y), units.mean(scores)) if of_rows else losses
            rates = [_error(self.common, y, scores)] if loss.n_classes else []
            table = np.column_stack([errors, losses, *rates])
            table = np.nan_to_num(table, nan=np.inf, posinf=np.inf)
            ranking = Ranking.of(scores, y, batch.row_weights) if self.metric == "auc" else None
            return MeanError.of_rows(table, batch), ranking
