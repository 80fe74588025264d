"""Responses of which some rows give only a bound. `Roles.censoring` says which."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat, announce
from leastwise.losses import Loss
from leastwise.losses.base import Form
from leastwise.losses.survival import SurvivalLoss
from leastwise.matrix import Batch
from leastwise.responses.base import Response
from leastwise.responses.concordance import Concordance
from leastwise.responses.numbers import Numbers
from leastwise.responses.retransformation import Retransformation

_LARGEST_SCORE = 709.0  # whose exponential is finite


@dataclass(frozen=True)
class Censored(Numbers):
    """Numbers that are recorded only up to limits. They are predicted and scored as recorded."""

    limits: tuple[float, float] = (-math.inf, math.inf)

    default_loss = "tobit"
    forms = (Form.CENSORED,)
    pictures = ("curve", "plane", "observed", "residuals")
    description = "censored numbers"
    may_be_overdispersed = False

    def loss(self, asked: str | Loss) -> Loss:
        """With the `limits`, on which its mean depends."""
        loss = copy.copy(super().loss(asked))
        vars(loss)["limits"] = self.limits
        return loss

    def as_recorded(self, values: Floats) -> Floats:
        return np.clip(values, *self.limits)

    def room_to_bounds(self, loss: Loss, scores: Floats) -> tuple[Floats, Floats]:
        means, (low, high) = loss.mean(scores)[:, None], self.limits
        return means - low, high - means

    def has_checkable_residuals(self, loss: Loss) -> bool:
        return False

    def prediction_note(self, outcome_name: str, inputs: Sequence[str]) -> str:
        return "Predictions are the mean of the response as it is recorded, within its limits."

    def sign_note(self, loss: Loss, signs: str) -> str:
        return "Slopes are those of the response as it would be without limits."


@dataclass(frozen=True)
class Lifetimes(Response):
    """Times until an event, or until the row was last seen without one."""

    has_spans: bool = False  # whether rows are at risk only from `Roles.entry`
    has_strata: bool = False

    default_loss = "cox"
    plain_metric = choosing_metric = "loss"
    pictures = ("survival",)
    description = "lifetimes"

    @property
    def forms(self) -> tuple[Form, ...]:
        if self.has_strata:
            return (Form.STRATIFIED,)
        return (Form.SPANS if self.has_spans else Form.LIFETIMES,)

    def predict(
        self, loss: Loss, scores: Floats, units: Retransformation, threshold: float | None
    ) -> Floats:
        if loss.compares_rows and (np.abs(scores) > _LARGEST_SCORE).any():
            doubt = Caveat(
                "overflow",
                "some relative hazards are too large or too small for a number, and come out as "
                "infinite or 0. They are relative to a row whose columns are all 0.",
                "Write center(x) for each input that lies far from 0, such as a year.",
            )
            announce([doubt])
        return super().predict(loss, scores, units, threshold)

    def errors(
        self,
        loss: Loss,
        batch: Batch,
        scores: Floats,
        units: Retransformation,
        threshold: float | None = None,
    ) -> Events:
        is_event = np.asarray(batch.roles.censoring) == 0
        return Events(batch.count, float(batch.row_weights.sum()), batch[is_event].count)

    def may_be_fractional(self, loss: Loss, is_weighted: bool) -> bool:
        return is_weighted and loss.compares_rows

    def metrics(self, loss: Loss) -> list[str]:
        return ["loss", "concordance"]

    def ranking(
        self, loss: Loss, batch: Batch, scores: Floats, units: Retransformation
    ) -> Concordance:
        return Concordance.of(loss, batch, scores)

    def residuals(self, loss: Loss, batch: Batch, scores: Floats) -> tuple[Floats, Floats]:
        """−∂ loss / ∂ s. Where exp(s) is a hazard, that is the event less its expectation."""
        assert isinstance(loss, SurvivalLoss)
        return loss.mean(scores), loss.residuals(batch, scores)

    def ratio_subject(self, loss: Loss) -> str | None:
        title = loss.exponentiated_title  # "hazard ratio", "time ratio"
        return title and f"the {title.removesuffix(' ratio')}"

    def prediction_title(self, loss: Loss, outcome_name: str) -> str:
        assert isinstance(loss, SurvivalLoss)
        return loss.prediction_title

    def sign_note(self, loss: Loss, signs: str) -> str:
        assert isinstance(loss, SurvivalLoss)
        return f"{signs} mean {loss.rise_means}. It predicts the {loss.prediction_title}."


@dataclass(frozen=True)
class Events:
    rows: int
    weight: float
    events: int

    def __add__(self, other: Events) -> Events:
        return Events(
            self.rows + other.rows, self.weight + other.weight, self.events + other.events
        )

    def scores(self, has_constant: bool) -> dict[str, Any]:
        return {"n_events": self.events}
