"""A response of numbers: amounts, counts or shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import UsageError, listed, option, quoted
from leastwise.links import LOG
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.responses.base import Response
from leastwise.responses.metrics import Predictions, gini
from leastwise.responses.ranking import Ordering
from leastwise.responses.retransformation import Retransformation


class Numbers(Response):
    default_loss = "squared"
    plain_metric = choosing_metric = "mse"
    pictures: ClassVar[tuple[str, ...]] = ("curve", "plane", "observed", "residuals", "qq")
    description = "numbers"
    has_residuals = may_be_overdispersed = True

    def weights_are_trials(self, loss: Loss) -> bool:
        return loss.takes_shares

    def errors(
        self,
        loss: Loss,
        batch: Batch,
        scores: Floats,
        units: Retransformation,
        threshold: float | None = None,
    ) -> SquaredErrors:
        y, predictions = units.value(np.asarray(batch.y)), units.mean(loss.mean(scores))
        return replace(SquaredErrors.of(y, predictions, batch.row_weights), rows=batch.count)

    def row_metrics(self, loss: Loss, units: Retransformation) -> list[str]:
        return ["mae", *super().row_metrics(loss, units)]

    def ranking(
        self, loss: Loss, batch: Batch, scores: Floats, units: Retransformation
    ) -> Ordering | None:
        is_amount = loss.mean_link == LOG or units.log is not None
        return gini(Predictions(loss, batch, scores, units)) if is_amount else None

    def metrics(self, loss: Loss) -> list[str]:
        deviance = ["deviance"] if loss.is_half_deviance else []
        of_shares = ["error", "log_loss", "brier", "auc"] if loss.takes_shares else []
        of_amounts = ["gini"] if loss.mean_link == LOG else []
        return ["mse", "mae", *deviance, "loss", *of_shares, *of_amounts]

    def usual_metrics(self, loss: Loss) -> list[str]:
        if loss.metric != "loss":
            return ["mse", "mae"]
        return ["deviance" if loss.has_deviance else "loss", "mse", "mae"]

    def constant_guess(
        self, scores: Mapping[str, Any], has_constant: bool
    ) -> tuple[str, float | None]:
        unexplained = 0 if scores["r_squared"] is None else 1 - scores["r_squared"]
        error = scores["mse"] / unexplained if unexplained > 1e-12 else None
        return "the mean" if has_constant else "zero", error

    def prediction_note(self, outcome_name: str, inputs: Sequence[str]) -> str | None:
        if list(inputs) == [outcome_name]:
            return None
        return f"Predictions are of {quoted(outcome_name)}, not of {listed(inputs)}."

    def sign_note(self, loss: Loss, signs: str) -> str | None:
        for score in loss.named_scores():
            if score.favours:
                terms = quoted(score.term(""))
                return f"Among the {terms} terms, {signs.lower()} favour {score.favours}."
        return None


class Trials(Numbers):
    """cbind(successes, failures): y is the share of successes, and `Roles.trials` their sum."""

    default_loss = "logistic"

    def loss(self, asked: str | Loss) -> Loss:
        loss = super().loss(asked)
        if not loss.takes_shares:
            raise UsageError(
                f"cbind(successes, failures) is a share, which the loss {quoted(loss.name)} does "
                f"not take.\nPass {option('loss', 'logistic')}, or fit one response at a time."
            )
        return loss

    def weights_are_trials(self, loss: Loss) -> bool:
        return False

    def are_draws(self, y: Floats) -> bool:
        return True

    def prediction_note(self, outcome_name: str, inputs: Sequence[str]) -> str:
        return "Predictions are the probability of a success."


@dataclass(frozen=True)
class SquaredErrors:
    rows: int
    weight: float
    errors: float  # Σ w (y − prediction)²
    mean: float  # of y
    squares: float  # Σ w (y − mean)²

    @classmethod
    def of(cls, y: Floats, predictions: Floats, weights: Floats) -> SquaredErrors:
        weight = float(weights.sum())
        mean = float(weights @ y) / (weight or 1.0)
        errors, squares = (float(weights @ (y - one) ** 2) for one in (predictions, mean))
        return cls(len(y), weight, errors, mean, squares)

    def __add__(self, other: SquaredErrors) -> SquaredErrors:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        squares = self.squares + other.squares + gap**2 * self.weight * share
        rows, errors = self.rows + other.rows, self.errors + other.errors
        return SquaredErrors(rows, weight, errors, self.mean + gap * share, squares)

    def scores(self, has_constant: bool) -> dict[str, Any]:
        mse = self.errors / self.weight
        total = self.squares if has_constant else self.squares + self.weight * self.mean**2
        r_squared = 1 - self.errors / total if total else None
        return {"mse": mse, "rmse": mse**0.5, "r_squared": r_squared}
