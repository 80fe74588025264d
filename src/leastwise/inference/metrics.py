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
    units: Retransformation = _AS_FITTED,
    threshold: float | None = None,
) -> SquaredErrors | Confusion:
    """Each row counts by its weight."""
    if loss.n_classes:
        return Confusion.of(loss, batch, scores, threshold)
    y, weights = np.asarray(batch.y), batch.row_weights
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
    counts: Ints  # the rows of each true class
    weights: Floats  # true class × predicted class
    surprise: float  # Σ −w log P(true class); NaN if the loss gives no probabilities

    @classmethod
    def of(cls, loss: Loss, batch: Batch, scores: Floats, threshold: float | None) -> Confusion:
        truth, weights = np.asarray(batch.y).astype(np.intp), batch.row_weights
        classes, chances = loss.n_classes or 2, np.array(np.nan)
        cells = truth * classes + predicted_classes(loss, scores, threshold)
        table = np.bincount(cells, weights, classes**2).astype(np.float64)
        if loss.gives_probabilities:
            chances = loss.probabilities(scores)[np.arange(len(truth)), truth]
        surprise = -(weights * np.log(np.maximum(chances, LEAST_PROBABILITY))).sum()
        counts = np.bincount(truth, batch.roles.frequency, classes).astype(np.intp)
        return cls(counts, table.reshape(classes, classes), float(surprise))

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    def __add__(self, other: Confusion) -> Confusion:
        counts, weights = self.counts + other.counts, self.weights + other.weights
        return Confusion(counts, weights, self.surprise + other.surprise)

    def scores(self, design: Design) -> dict[str, Any]:
        wrong = float(self.weights[~np.eye(len(self.weights), dtype=np.bool_)].sum())
        is_whole = self.weight < 2**53 and not (self.weights % 1).any()
        return {
            "error": wrong / self.weight,
            "log_loss": None if np.isnan(self.surprise) else self.surprise / self.weight,
            "classes": list(design.classes or ()),
            "confusion": (self.weights.astype(np.int64) if is_whole else self.weights).tolist(),
        }
