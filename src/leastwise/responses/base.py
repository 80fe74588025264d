"""What the layers above may ask of a response. The answers here suit one that is a number."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Floats, Mask
from leastwise.errors import DataError, UsageError, choices, option, quoted
from leastwise.expression import Value
from leastwise.links import LOG
from leastwise.losses import LOSSES, Loss, get_loss, loss_class, named_loss
from leastwise.losses.base import Form
from leastwise.matrix import Batch
from leastwise.responses.ranking import Ordering
from leastwise.responses.retransformation import Retransformation

Label = str | bool | int | float


class Errors(Protocol):
    """How predictions fared on some rows, as a sum that merges. A row counts by its weight."""

    @property
    def rows(self) -> int: ...

    @property
    def weight(self) -> float: ...

    def __add__(self, other: Self) -> Self: ...

    def scores(self, has_constant: bool) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Response(ABC):
    """The left side of a formula. A loss says what a score costs; this says what y is."""

    name: str
    labels: tuple[Label, ...] = ()  # of the classes, in the order of their places in `Batch.y`

    # The one that is easiest to read, for a report, and the one by which fits are chosen.
    plain_metric: ClassVar[str]
    choosing_metric: ClassVar[str]
    # The pictures that suit it, of those that show the rows' own responses.
    pictures: ClassVar[tuple[str, ...]]
    has_residuals: ClassVar[bool] = False  # whether y less its prediction is a miss in y's units
    may_be_overdispersed: ClassVar[bool] = False  # as a count can be, and one class cannot
    predicts_within_sets: ClassVar[bool] = False  # so that a row's prediction depends on others

    # Fitting

    @property
    @abstractmethod
    def default_loss(self) -> str: ...

    @property
    def forms(self) -> tuple[Form, ...]:
        """A loss must take one of these."""
        return (Form.PLAIN,)

    def loss(self, asked: str | Loss) -> Loss:
        """The loss that a user's argument stands for, if it can fit this response."""
        return get_loss(self._of_suitable_form(asked), None, self.name)

    def _of_suitable_form(self, asked: str | Loss) -> Loss:
        loss = named_loss(asked) or named_loss(self.default_loss)
        assert loss is not None
        if not set(loss.forms).isdisjoint(self.forms):
            return loss
        others = [name for name in LOSSES if set(loss_class(name).forms) & set(self.forms)]
        cure = f"Choose {option('loss')} from {choices(others)}."
        if Form.PLAIN in self.forms:
            cure = f"Write the response in that way, or leave out {option('loss')}."
        if {Form.STRATIFIED, Form.MATCHED} & set(self.forms):
            raise UsageError(f"the loss {quoted(loss.name)} takes no strata().\n{cure}")
        raise UsageError(
            f"the loss {quoted(loss.name)} cannot fit {quoted(self.name)}: it is for "
            f"{loss.forms[0].value}.\n{cure}"
        )

    def check(self, loss: Loss | None, y: Floats, locate: Callable[[int], str]) -> None:
        """Refuse values that the loss cannot take."""
        if loss is None or (is_admitted := loss.admits(y)).all():
            return
        row = int(np.asarray(is_admitted).argmin())
        cure = "Correct the cell, or empty it to leave the row out"
        if loss.classifies:
            cure += f"; for more classes, pass {option('loss', 'multinomial')}"
        raise DataError(
            f"the loss {quoted(loss.name)} takes {loss.response_range}, but {quoted(self.name)} is "
            f"{y[row]:g} at {locate(row)}.\n{cure}."
        )

    def targets(self, y: Floats) -> Floats:
        """What least squares aims at."""
        return y

    def is_least_squares(self, loss: Loss) -> bool:
        """Whether the fit is a regression, whose residuals are in the units of y."""
        return loss.is_quadratic

    def may_be_fractional(self, loss: Loss, is_weighted: bool) -> bool:
        """Whether rows can hold parts of what the likelihood takes to be whole draws."""
        return loss.takes_counts or loss.takes_shares

    def weights_are_trials(self, loss: Loss) -> bool:
        """Whether y is a share, of as many trials as its weight says."""
        return False

    # Predicting

    def predict(
        self, loss: Loss, scores: Floats, units: Retransformation, threshold: float | None
    ) -> NDArray[Any]:
        return units.mean(loss.mean(scores))

    def with_gaps(self, predictions: NDArray[Any], is_usable: Mask) -> NDArray[Any]:
        """Those of the usable rows, in their places among all."""
        return spread_out(predictions, is_usable, np.nan)

    def prediction_columns(
        self, loss: Loss, scores: Floats, units: Retransformation, threshold: float | None
    ) -> pl.DataFrame:
        """As a file of predictions has them."""
        values = self.predict(loss, scores, units, threshold)
        return pl.DataFrame({"prediction": values}, nan_to_null=True)

    def expression(self, loss: Loss, scores: Sequence[Value], units: Retransformation) -> Value:
        """`predict`, for another program to compute; None if it cannot be written."""
        mean = loss.mean_expression(scores)
        return None if mean is None else units.expression(mean)

    def outcomes(self, loss: Loss) -> tuple[Label, ...]:
        """The classes that each have an effect and a curve; none where there is only one mean."""
        return ()

    def probabilities(self, loss: Loss, scores: Floats) -> Floats:
        raise UsageError(
            "probabilities need a classifier, and this model predicts numbers.\n"
            f"Use predict, or fit with {option('loss', 'logistic')}."
        )

    def check_threshold(self, loss: Loss, threshold: object) -> None:
        if threshold is not None:
            raise UsageError(
                "a threshold is for the probability of the later of two classes, and this model "
                "gives no such thing.\nLeave it out; or for a response of 0 and 1, fit with "
                f"{option('loss', 'logistic')}."
            )

    def check_interval(self, loss: Loss, kind: str) -> None:
        if kind == "prediction" and not self.is_least_squares(loss):
            raise no_prediction_interval(f"fitted with the loss {quoted(loss.name)}")

    def as_recorded(self, values: Floats) -> Floats:
        """What y would hold, if these were the truth."""
        return values

    def room_to_bounds(self, loss: Loss, scores: Floats) -> tuple[Floats, Floats]:
        """Rows × outcomes: how far each prediction could fall, and how far it could rise."""
        means = loss.mean(scores)[:, None]
        endless = np.full(means.shape, np.inf)
        return means if loss.mean_link == LOG else endless, endless

    # Scoring

    @abstractmethod
    def errors(
        self,
        loss: Loss,
        batch: Batch,
        scores: Floats,
        units: Retransformation,
        threshold: float | None = None,
    ) -> Errors: ...

    def row_metrics(self, loss: Loss, units: Retransformation) -> list[str]:
        """The test scores that are means over rows, and are not among the `errors`."""
        names = []
        if loss.has_deviance or (self.is_least_squares(loss) and units.log is None):
            names.append("deviance")
        if loss.metric == "loss" and not loss.compares_rows:
            names.append("loss")
        return names

    def ranking(
        self, loss: Loss, batch: Batch, scores: Floats, units: Retransformation
    ) -> Ordering | None:
        """For the test score of how well rows are put in order, if there is one."""
        return None

    def null_sums(self, loss: Loss, batch: Batch) -> Floats:
        """What `null_deviance` needs of these rows: Σ w y, and the deviance of a score of 0."""
        deviance = 2 * batch.total(loss.value(batch.y, np.zeros(len(batch))))
        return np.array([batch.row_weights @ batch.y, deviance])

    def null_deviance(self, loss: Loss, means: Floats) -> float:
        """The mean deviance of the best constant, from the `null_sums` per unit of weight.
        A deviance is a Bregman divergence, so mean d(y, 0) = mean d(y, ȳ) + d(ȳ, 0)."""
        return float(means[1] - 2 * loss.value(means[:1], np.zeros(1))[0])

    @abstractmethod
    def metrics(self, loss: Loss) -> list[str]:
        """Those by which its held-out predictions can be compared."""

    def usual_metrics(self, loss: Loss) -> list[str]:
        """Those to report of a learned model, the easiest to read first."""
        return self.metrics(loss)

    def constant_guess(
        self, scores: Mapping[str, Any], has_constant: bool
    ) -> tuple[str, float | None]:
        """In words, what a model with no inputs would predict; and its `plain_metric` on the
        rows that have these test scores."""
        return "without the terms", None

    # Diagnosing

    def uses_deviance(self, loss: Loss) -> bool:
        """Whether misfit is measured by the deviance, and not in the units of the response."""
        return loss.has_deviance

    def residuals(self, loss: Loss, batch: Batch, scores: Floats) -> tuple[Floats, Floats]:
        """The fitted values, and the residuals of rows of weight 1: y less its mean, or the
        signed root of the deviance."""
        fitted = loss.mean(scores)
        if not loss.has_deviance:
            return fitted, batch.y - fitted
        sizes = np.sqrt(2 * np.abs(loss.value(batch.observed, scores)))
        return fitted, np.copysign(sizes, batch.y - fitted)

    def has_checkable_residuals(self, loss: Loss) -> bool:
        """Whether the findings about curves, spread, order and odd rows apply. They take each
        row to be one mean, or one probability, and an error around it."""
        return self.has_residuals and loss.outputs == 1

    def are_draws(self, y: Floats) -> bool:
        """Whether each of these rows can be a draw of a discrete likelihood."""
        return not (y % 1).any()

    # Describing

    @property
    @abstractmethod
    def description(self) -> str:
        """What it is, for a message: "numbers", "3 classes"."""

    def ratio_subject(self, loss: Loss) -> str | None:
        """What exp(coefficient) multiplies, if anything."""
        if loss.exponentiated_title is None:
            return None
        what = loss.exponentiated_title.split()[0] if loss.takes_shares else "mean"
        return f"the {what} of {quoted(self.name)}"

    def residual_title(self, loss: Loss) -> str:
        return "deviance residual" if loss.has_deviance else "residual"

    def prediction_title(self, loss: Loss, outcome_name: str) -> str:
        """What an axis of predictions is called."""
        return outcome_name

    def prediction_note(self, outcome_name: str, inputs: Sequence[str]) -> str | None:
        """Says so if predictions are not of the column itself."""
        return None

    def sign_note(self, loss: Loss, signs: str) -> str | None:
        """Says what a positive coefficient means, if that is not plain."""
        return None


def spread_out(values: NDArray[Any], is_usable: Mask, gap: float | None) -> NDArray[Any]:
    """A value, or a row of them, for each usable row, and `gap` for the others."""
    if len(values) == len(is_usable):
        return values
    full = np.full((len(is_usable), *values.shape[1:]), gap)
    full[is_usable] = values
    return full


def no_prediction_interval(model: str) -> UsageError:
    return UsageError(
        f"prediction intervals assume normal errors, and this model is {model}.\n"
        "For one on the mean or the probability, ask for the kind 'confidence'."
    )
