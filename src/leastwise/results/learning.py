"""What `learn` did, and how its model fared on held-out rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import UsageError
from leastwise.losses import Loss


@dataclass(frozen=True)
class Learning:
    method: str  # how rows were held out
    metric: str
    errors: tuple[float, ...]  # the model's, its standard error over the folds, and a constant's
    others: dict[str, float]  # more metrics of the model
    left_out: tuple[str, ...]  # the columns that are IDs
    # Held-out residuals over their `spread`, in order; of many, evenly spaced ranks.
    residuals: tuple[float, ...]
    # Of the categories with many levels, the one whose new levels are hardest, and their error.
    many_levels: str | None = None
    new_levels: float | None = None

    def to_dict(self) -> dict[str, Any]:
        figures = dict(zip(("value", "std_error", "constant"), self.errors, strict=True))
        if self.new_levels is not None:
            figures["new_levels"] = self.new_levels
        return {"metric": self.metric, **figures, **self.others, "method": self.method}

    def ends(self, loss: Loss, scores: Floats, level: float) -> Floats:
        """The i-th least of n residuals has a share i / (n + 1) of new ones below it."""
        count, tail = len(self.residuals), (1 - level) / 2
        if tail * (count + 1) < 1 - 1e-9:
            raise UsageError(
                f"{count:,} held-out residuals cannot give an interval of level {level:g}.\n"
                f"Ask for a level of at most {np.floor(1000 * (1 - 2 / (count + 1))) / 1000:g}."
            )
        ranks = np.array([tail, 1 - tail]) * (count + 1) - 1
        quantiles = np.interp(ranks, np.arange(count), self.residuals)
        ends = loss.mean(scores) + quantiles[:, None] * spread(loss, scores)
        return np.asarray(ends if loss.admits(np.array(-1.0)) else np.maximum(ends, 0.0))


def spread(loss: Loss, scores: Floats) -> Floats:
    """The sd that the loss gives a response, up to a factor: |dμ/ds| / √information."""
    if loss.in_units_of_y or not loss.has_deviance:
        return np.ones(len(scores))
    slopes = loss.mean_link.derivative(scores)
    information = loss.fisher_information(loss.mean(scores), scores)
    return np.asarray(np.maximum(slopes / np.sqrt(np.maximum(information, 1e-300)), 1e-150))
