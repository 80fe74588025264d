"""What `learn` did, and how its model fared on held-out rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import UsageError
from leastwise.losses import Loss
from leastwise.responses.metrics import METRICS


@dataclass(frozen=True)
class Learning:
    method: str  # how rows were held out
    metric: str
    errors: tuple[float, ...]  # the model's, its standard error over the folds, and a constant's
    others: dict[str, float]  # more metrics of the model
    left_out: tuple[str, ...]  # the columns that are IDs
    # Held-out residuals over their `relative_sd`, in order; of many, evenly spaced ranks.
    residuals: tuple[float, ...]
    # Of the categories with many levels, the one whose new levels are hardest, and their error.
    many_levels: str | None = None
    new_levels: float | None = None
    # By category: as `residuals`, from folds that hold out its levels whole.
    residuals_of_new_levels: dict[str, tuple[float, ...]] = field(default_factory=dict)
    straight: float | None = None  # the error of the model with no curves or pairs, if this has any
    formula: str | None = None  # as it was typed, where the design has the terms that were learned
    why_straight: str | None = None  # if no curves or pairs could be tried
    importance: dict[str, float] = field(default_factory=dict)  # in the training rows, falling

    def __post_init__(self) -> None:
        if len(self.errors) != 3 or self.metric not in METRICS:
            raise ValueError("its test error is not whole")
        if any(
            list(it) != sorted(it)
            for it in (self.residuals, *self.residuals_of_new_levels.values())
        ):
            raise ValueError("its residuals are out of order")

    @property
    def error(self) -> float:
        """The model's test error."""
        return self.errors[0]

    def to_dict(self) -> dict[str, Any]:
        figures = dict(zip(("value", "std_error", "constant"), self.errors, strict=True))
        figures["straight"] = self.error if self.straight is None else self.straight
        if self.new_levels is not None:
            figures["new_levels"] = self.new_levels
        return {"metric": self.metric, **figures, **self.others, "method": self.method}

    def ends(self, loss: Loss, scores: Floats, level: float, new: Mapping[str, Mask]) -> Floats:
        """`new` has, by column, the rows with a level never seen. Those are harder to predict."""
        low, high = np.outer(_quantiles(self.residuals, level), np.ones(len(scores)))
        for column in new.keys() & self.residuals_of_new_levels.keys():
            least, most = _quantiles(self.residuals_of_new_levels[column], level)
            np.minimum(low, least, out=low, where=new[column])
            np.maximum(high, most, out=high, where=new[column])
        ends = loss.mean(scores) + np.array([low, high]) * relative_sd(loss, scores)
        return np.asarray(ends if loss.admits(np.array(-1.0)) else np.maximum(ends, 0.0))


def _quantiles(residuals: tuple[float, ...], level: float) -> Floats:
    """The i-th least of n residuals has a share i / (n + 1) of new ones below it."""
    count, tail = len(residuals), (1 - level) / 2
    if tail * (count + 1) < 1 - 1e-9:
        raise UsageError(
            f"{count:,} held-out residuals cannot give an interval of level {level:g}.\n"
            f"Ask for a level of at most {np.floor(1000 * (1 - 2 / (count + 1))) / 1000:g}."
        )
    ranks = np.array([tail, 1 - tail]) * (count + 1) - 1
    return np.asarray(np.interp(ranks, np.arange(count), residuals))


def relative_sd(loss: Loss, scores: Floats) -> Floats:
    """The sd that the loss gives a response, up to a factor: |dμ/ds| / √information."""
    if loss.in_units_of_y or not loss.has_deviance:
        return np.ones(len(scores))
    slopes = loss.mean_link.derivative(scores)
    information = loss.fisher_information(loss.mean(scores), scores)
    return np.asarray(np.maximum(slopes / np.sqrt(np.maximum(information, 1e-300)), 1e-150))
