"""The measures of predictions: one table for `score`, cross-validation and reports."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.responses.concordance import Concordance
from leastwise.responses.ranking import Gini, Ordering, Ranking, order_of_means
from leastwise.responses.retransformation import Retransformation

# A certain, wrong answer costs this much log loss instead of making the mean infinite.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Predictions:
    """Some rows, and the scores that a fit gives them."""

    loss: Loss
    batch: Batch
    scores: Floats
    units: Retransformation
    # Whose theta or delta measures several fits alike, if not this one's own.
    common: Loss | None = None

    @property
    def y(self) -> Floats:
        return np.asarray(self.batch.y)

    @property
    def residuals(self) -> Floats:
        """In the units of the predictions."""
        return self.units.value(self.y) - self.units.mean(self.loss.mean(self.scores))

    def by(self, metric: str) -> Floats:
        """Each row's error, by a metric that is a mean over rows."""
        of_rows = METRICS[metric].of_rows
        assert of_rows is not None
        return of_rows(self)


@dataclass(frozen=True)
class Metric:
    """Either a mean over rows, or a measure of how well the scores put rows in order."""

    title: str
    of_rows: Callable[[Predictions], Floats] | None = None
    ranking: Callable[[Predictions], Ordering] | None = None
    of_squares: float | None = None  # under least squares, as a multiple of the squared error
    sign: int = 1  # −1 where more is better
    in_units_of_y: bool = False  # so that a logarithm of y is undone for it
    root_title: str | None = None  # if a reader is shown its square root

    @property
    def shown_title(self) -> str:
        return self.root_title or self.title

    def shown(self, value: float) -> float:
        return math.sqrt(max(value, 0.0)) if self.root_title else value


def _loss(rows: Predictions) -> Floats:
    return rows.loss.held_out_value(rows.batch.observed, rows.scores, rows.common or rows.loss)


def _deviance(rows: Predictions) -> Floats:
    return 2 * (rows.common or rows.loss).value(rows.batch.observed, rows.scores)


def _misclassifications(rows: Predictions) -> Floats:
    guesses = rows.loss.likeliest(rows.scores)
    if rows.loss.outputs == 1:
        return np.abs(rows.y - guesses)  # y may be a share
    return np.asarray(guesses != rows.y, np.float64)


def log_loss(rows: Predictions) -> Floats:
    """−log P(true class); for a share y, −y log p − (1 − y) log(1 − p)."""
    chances, y = rows.loss.probabilities(rows.scores), rows.y
    if rows.loss.n_classes:
        return -np.log(np.maximum(chances[np.arange(len(y)), y.astype(np.intp)], LEAST_PROBABILITY))
    first, later = np.log(np.maximum(chances, LEAST_PROBABILITY)).T
    return np.asarray(-y * later - (1 - y) * first)


def _brier(rows: Predictions) -> Floats:
    """Σₖ (pₖ − [class is k])²; for two classes or a share, the later one's term alone."""
    chances, y = rows.loss.probabilities(rows.scores), rows.y
    if chances.shape[1] == 2:
        return np.asarray(y * (1 - chances[:, 1]) ** 2 + (1 - y) * chances[:, 1] ** 2)
    truth = np.eye(chances.shape[1])[y.astype(np.intp)]
    return np.asarray(np.sum((chances - truth) ** 2, axis=1))


def _roc(rows: Predictions) -> Ranking:
    return Ranking.of(rows.loss.binary_score(rows.scores), rows.y, rows.batch.row_weights)


def gini(rows: Predictions) -> Gini:
    weights, means = rows.batch.row_weights, rows.units.mean(rows.loss.mean(rows.scores))
    amounts = np.array([weights, weights * rows.units.value(rows.y), np.ones(len(means))])
    return Gini.of_amounts(order_of_means(means), amounts)


def _concordance(rows: Predictions) -> Concordance:
    return Concordance.of(rows.loss, rows.batch, rows.scores)


# `Response.metrics` says which of these suit a fit.
METRICS = {
    "mse": Metric(
        "mean squared error",
        lambda rows: rows.residuals**2,
        of_squares=1.0,
        in_units_of_y=True,
        root_title="RMSE",
    ),
    "mae": Metric("mean absolute error", lambda rows: np.abs(rows.residuals), in_units_of_y=True),
    "deviance": Metric("mean deviance", _deviance, of_squares=1.0),
    "loss": Metric("mean loss", _loss, of_squares=0.5),
    "error": Metric("share misclassified", _misclassifications),
    "log_loss": Metric("log loss", log_loss),
    "brier": Metric("Brier score", _brier),
    "auc": Metric("area under the ROC curve", ranking=_roc, sign=-1),
    "gini": Metric("Gini index", ranking=gini, sign=-1),
    "concordance": Metric("concordance", ranking=_concordance, sign=-1),
}
