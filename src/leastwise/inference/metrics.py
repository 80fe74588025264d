"""Test scores, as sums that merge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.formula import Design
from leastwise.inference.retransformation import Retransformation
from leastwise.losses import Loss
from leastwise.matrix import Batch

# A certain, wrong answer costs this much log loss instead of making the mean infinite.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


_AS_FITTED = Retransformation()


def errors_of(
    loss: Loss,
    batch: Batch,
    scores: Floats,
    weights: Floats | None = None,
    units: Retransformation = _AS_FITTED,
    threshold: float | None = None,
) -> SquaredErrors | Confusion:
    """Every row counts the same, unless it stands for several rows or trials by its `weights`."""
    y, weights = np.asarray(batch.y), np.ones(len(batch)) if weights is None else weights
    if loss.n_classes:
        return Confusion.of(loss, y.astype(np.intp), scores, weights, threshold)
    errors = SquaredErrors.of(units.value(y), units.mean(loss.mean(scores)), weights)
    return replace(errors, rows=batch.count)


def predicted_classes(loss: Loss, scores: Floats, threshold: float | None) -> Ints:
    if threshold is None:
        return loss.likeliest(scores)
    return (loss.mean(scores) >= threshold).astype(np.intp)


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

    def scores(self, design: Design) -> dict[str, Any]:
        mse = self.errors / self.weight
        total = self.squares if design.has_constant else self.squares + self.weight * self.mean**2
        r_squared = 1 - self.errors / total if total else None
        return {"mse": mse, "rmse": mse**0.5, "r_squared": r_squared}


@dataclass(frozen=True, eq=False)
class Confusion:
    counts: Ints  # true class × predicted class
    surprise: float  # Σ −log P(true class); NaN if the loss gives no probabilities

    @classmethod
    def of(
        cls, loss: Loss, truth: Ints, scores: Floats, counts: Floats, threshold: float | None
    ) -> Confusion:
        classes, chances = loss.n_classes or 2, np.array(np.nan)
        table = np.bincount(
            truth * classes + predicted_classes(loss, scores, threshold), counts, classes**2
        )
        if loss.gives_probabilities:
            chances = loss.probabilities(scores)[np.arange(len(truth)), truth]
        surprise = -(counts * np.log(np.maximum(chances, LEAST_PROBABILITY))).sum()
        return cls(table.astype(np.int64).reshape(classes, classes), float(surprise))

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
