"""A response of classes. `Batch.y` is each row's place among the labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import UsageError, option, quoted
from leastwise.expression import Value, first, of, sharing, total
from leastwise.losses import Loss, get_loss
from leastwise.losses.base import Form
from leastwise.matrix import Batch
from leastwise.responses.base import Label, Response, no_prediction_interval, spread_out
from leastwise.responses.metrics import Predictions, log_loss
from leastwise.responses.ranking import Ranking
from leastwise.responses.retransformation import Retransformation


@dataclass(frozen=True)
class Classes(Response):
    has_order: bool = False  # whether that of the labels means something

    plain_metric, choosing_metric = "error", "loss"
    pictures = ("curve", "boundary", "confusion", "roc", "calibration", "residuals")

    @property
    def default_loss(self) -> str:
        return "multinomial" if len(self.labels) > 2 else "logistic"

    @property
    def forms(self) -> tuple[Form, ...]:
        return (Form.PLAIN, Form.ORDERED) if self.has_order else (Form.PLAIN,)

    def loss(self, asked: str | Loss) -> Loss:
        return get_loss(self._of_suitable_form(asked), len(self.labels), self.name, self.labels)

    def check(self, loss: Loss | None, y: Floats, locate: Callable[[int], str]) -> None:
        """Any label may be a class."""

    def targets(self, y: Floats) -> Floats:
        """Of two classes: −1 and +1."""
        return 2 * y - 1

    def is_least_squares(self, loss: Loss) -> bool:
        return False

    def may_be_fractional(self, loss: Loss, is_weighted: bool) -> bool:
        return is_weighted

    def predict(
        self, loss: Loss, scores: Floats, units: Retransformation, threshold: float | None
    ) -> NDArray[Any]:
        return np.array(self.labels)[_predicted_places(loss, scores, threshold)]

    def with_gaps(self, predictions: NDArray[Any], is_usable: Mask) -> NDArray[Any]:
        return spread_out(predictions, is_usable, None)

    def prediction_columns(
        self, loss: Loss, scores: Floats, units: Retransformation, threshold: float | None
    ) -> pl.DataFrame:
        names = pl.Series([str(label) for label in self.labels])
        columns = {"prediction": names.gather(_predicted_places(loss, scores, threshold))}
        if loss.gives_probabilities:
            for name, chances in zip(names, loss.probabilities(scores).T, strict=True):
                columns[f"p_{name}"] = pl.Series(chances, nan_to_null=True)
        return pl.DataFrame(columns)

    def expression(self, loss: Loss, scores: Sequence[Value], units: Retransformation) -> Value:
        """The later of two classes' probability, or else the likeliest class."""
        if self._gives_one_probability(loss):
            return super().expression(loss, scores, units)
        return loss.class_expression(scores, self.labels) or _likeliest(self.labels, scores)

    def outcomes(self, loss: Loss) -> tuple[Label, ...]:
        if len(self.labels) == 2:
            return ()
        return self.labels if loss.gives_probabilities else self.labels[-loss.outputs :]

    def probabilities(self, loss: Loss, scores: Floats) -> Floats:
        return loss.probabilities(scores)

    def check_threshold(self, loss: Loss, threshold: object) -> None:
        if threshold is None or not self._gives_one_probability(loss):
            super().check_threshold(loss, threshold)
        elif not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise UsageError(f"threshold must be a probability, such as 0.2, not {threshold!r}.")

    def check_interval(self, loss: Loss, kind: str) -> None:
        if not loss.gives_probabilities:
            raise UsageError(
                "an interval is for a probability, and this classifier gives none.\n"
                f"Fit with {option('loss', self.default_loss)}."
            )
        if kind == "prediction":
            raise no_prediction_interval("a classifier")

    def room_to_bounds(self, loss: Loss, scores: Floats) -> tuple[Floats, Floats]:
        """1 − p is the sum of the others, which keeps its digits."""
        chances, count = loss.probabilities(scores), len(self.outcomes(loss)) or 1
        return chances[:, -count:], (chances @ (1 - np.eye(len(self.labels))))[:, -count:]

    def errors(
        self,
        loss: Loss,
        batch: Batch,
        scores: Floats,
        units: Retransformation,
        threshold: float | None = None,
    ) -> Confusion:
        truth, weights = np.asarray(batch.y).astype(np.intp), batch.row_weights
        count, log_loss_sum = len(self.labels), np.nan
        cells = truth * count + _predicted_places(loss, scores, threshold)
        table = np.bincount(cells, weights, count**2).astype(np.float64)
        if loss.gives_probabilities:
            log_loss_sum = float(weights @ log_loss(Predictions(loss, batch, scores, units)))
        counts = np.bincount(truth, batch.roles.frequency, count).astype(np.intp)
        return Confusion(self.labels, counts, table.reshape(count, count), log_loss_sum)

    def row_metrics(self, loss: Loss, units: Retransformation) -> list[str]:
        names = super().row_metrics(loss, units)
        return ["brier", *names] if self._gives_one_probability(loss) else names

    def ranking(
        self, loss: Loss, batch: Batch, scores: Floats, units: Retransformation
    ) -> Ranking | None:
        if len(self.labels) > 2:
            return None
        return Ranking.of(loss.binary_score(scores), np.asarray(batch.y), batch.row_weights)

    def null_sums(self, loss: Loss, batch: Batch) -> Floats:
        return self.totals(batch)

    def totals(self, batch: Batch) -> Floats:
        """The weight of each class."""
        totals = np.bincount(batch.y.astype(np.intp), batch.weights, len(self.labels))
        return totals.astype(np.float64)

    def null_deviance(self, loss: Loss, means: Floats) -> float:
        """−2 Σ p log p, over the shares of the classes."""
        return -2 * float(means @ np.log(np.where(means, means, 1.0)))

    def metrics(self, loss: Loss) -> list[str]:
        suits = {
            "deviance": loss.is_half_deviance,
            "loss": True,
            "error": True,
            "log_loss": loss.gives_probabilities,
            "brier": loss.gives_probabilities,
            "auc": len(self.labels) == 2,
        }
        return [name for name in suits if suits[name]]

    def usual_metrics(self, loss: Loss) -> list[str]:
        return [name for name in ("log_loss", "error", "auc") if name in self.metrics(loss)]

    def constant_guess(self, scores: Mapping[str, Any], has_constant: bool) -> tuple[str, float]:
        weights = np.array([sum(row) for row in scores["confusion"]])
        commonest = self.labels[int(weights.argmax())]
        return quoted(str(commonest)), float(1 - weights.max() / weights.sum())

    def uses_deviance(self, loss: Loss) -> bool:
        return True

    def residuals(self, loss: Loss, batch: Batch, scores: Floats) -> tuple[Floats, Floats]:
        """Among more than two classes the fitted value is the probability of the row's own, and
        the residual has no sign."""
        if loss.gives_probabilities and not loss.is_likelihood:
            halves = log_loss(Predictions(loss, batch, scores, Retransformation()))
        else:
            halves = loss.value(batch.y, scores)
        sizes = np.sqrt(2 * np.abs(halves))
        if len(self.labels) == 2:
            return loss.mean(scores), np.copysign(sizes, batch.y - 0.5)
        if not loss.gives_probabilities:
            return loss.mean(scores), sizes
        return loss.probabilities(scores)[np.arange(len(batch)), batch.y.astype(np.intp)], sizes

    def has_checkable_residuals(self, loss: Loss) -> bool:
        return True

    def are_draws(self, y: Floats) -> bool:
        return True

    @property
    def description(self) -> str:
        return f"{len(self.labels):,} classes"

    def ratio_subject(self, loss: Loss) -> str | None:
        title = loss.exponentiated_title
        if title and Form.ORDERED in loss.forms:
            return "the odds of a higher class"
        return title and f"the {title.split()[0]} of {quoted(str(self.labels[1]))}"

    def residual_title(self, loss: Loss) -> str:
        return "deviance residual"

    def prediction_title(self, loss: Loss, outcome_name: str) -> str:
        if len(self.labels) != 2:
            return "probability"
        return f"{'probability' if loss.gives_probabilities else 'score'} of {self.labels[1]}"

    def sign_note(self, loss: Loss, signs: str) -> str | None:
        if Form.ORDERED in loss.forms:
            return f"{signs} favour the higher classes, up to {quoted(self.labels[-1])}."
        if loss.outputs >= len(self.labels):
            return None
        compared = quoted(self.labels[1]) if len(self.labels) == 2 else "each class"
        return f"{signs} favour {compared} over {quoted(self.labels[0])}."

    def _gives_one_probability(self, loss: Loss) -> bool:
        return len(self.labels) == 2 and loss.gives_probabilities


class OrderedClasses(Classes):
    """ordinal(y, [...]), which asks for a loss that heeds the order."""

    default_loss = "ordinal"


def _predicted_places(loss: Loss, scores: Floats, threshold: float | None) -> Ints:
    if threshold is None:
        return loss.likeliest(scores)
    return (loss.mean(scores) >= threshold).astype(np.intp)


def _likeliest(labels: Sequence[Label], scores: Sequence[Value]) -> Value:
    """The first of the classes whose score is highest."""

    def choose(*shared: Value) -> Value:
        each = [0.0] * (len(labels) - len(shared)) + list(shared)
        return first([(of("is null", total(shared)), None)], of("highest", each, list(labels)))

    return sharing(scores, choose)


@dataclass(frozen=True, eq=False)
class Confusion:
    labels: tuple[Label, ...]
    counts: Ints  # the rows of each true class
    weights: Floats  # true class × predicted class
    log_loss_sum: float  # Σ −w log P(true class); NaN if the loss gives no probabilities

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    def __add__(self, other: Confusion) -> Confusion:
        counts, weights = self.counts + other.counts, self.weights + other.weights
        return Confusion(self.labels, counts, weights, self.log_loss_sum + other.log_loss_sum)

    def scores(self, has_constant: bool) -> dict[str, Any]:
        wrong = float(self.weights[~np.eye(len(self.weights), dtype=np.bool_)].sum())
        is_whole = self.weight < 2**53 and not (self.weights % 1).any()
        return {
            "error": wrong / self.weight,
            "log_loss": None if np.isnan(self.log_loss_sum) else self.log_loss_sum / self.weight,
            "classes": list(self.labels),
            "confusion": (self.weights.astype(np.int64) if is_whole else self.weights).tolist(),
        }
