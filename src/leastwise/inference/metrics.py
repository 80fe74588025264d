"""Test scores, as sums that merge."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.formula import Design
from leastwise.losses import Loss
from leastwise.matrix import Batch

# A certain, wrong answer costs this much log loss instead of making the mean infinite.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def errors_of(loss: Loss, batch: Batch, scores: Floats) -> SquaredErrors | Confusion:
    if loss.n_classes:
        return Confusion.of(loss, batch.y.astype(np.intp), scores)
    return SquaredErrors.of(batch.y, loss.mean(scores))


@dataclass(frozen=True)
class SquaredErrors:
    rows: int
    errors: float  # Σ (y − prediction)²
    mean: float  # of y
    squares: float  # Σ (y − mean)²

    @classmethod
    def of(cls, y: Floats, predictions: Floats) -> SquaredErrors:
        mean = float(y.mean()) if len(y) else 0.0
        return cls(
            len(y), float(np.sum((y - predictions) ** 2)), mean, float(np.sum((y - mean) ** 2))
        )

    def __add__(self, other: SquaredErrors) -> SquaredErrors:
        rows, gap = self.rows + other.rows, other.mean - self.mean
        share = other.rows / rows if rows else 0.0
        squares = self.squares + other.squares + gap**2 * self.rows * share
        return SquaredErrors(rows, self.errors + other.errors, self.mean + gap * share, squares)

    def scores(self, design: Design) -> dict[str, Any]:
        mse = self.errors / self.rows
        total = self.squares if design.intercept else self.squares + self.rows * self.mean**2
        r_squared = 1 - self.errors / total if total else None
        return {"mse": mse, "rmse": mse**0.5, "r_squared": r_squared}


@dataclass(frozen=True, eq=False)
class Confusion:
    counts: Ints  # true class × predicted class
    surprise: float  # Σ −log P(true class); NaN if the loss gives no probabilities

    @classmethod
    def of(cls, loss: Loss, truth: Ints, scores: Floats) -> Confusion:
        classes, chances = loss.outputs + 1, np.array(np.nan)
        counts = np.bincount(truth * classes + loss.likeliest(scores), minlength=classes**2)
        if loss.gives_probabilities:
            chances = loss.probabilities(scores)[np.arange(len(truth)), truth]
        surprise = -np.log(np.maximum(chances, LEAST_PROBABILITY)).sum()
        return cls(counts.reshape(classes, classes), float(surprise))

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def __add__(self, other: Confusion) -> Confusion:
        return Confusion(self.counts + other.counts, self.surprise + other.surprise)

    def scores(self, design: Design) -> dict[str, Any]:
        return {
            "error": (self.rows - int(self.counts.trace())) / self.rows,
            "log_loss": None if np.isnan(self.surprise) else self.surprise / self.rows,
            "classes": list(design.classes or ()),
            "confusion": self.counts.tolist(),
        }
