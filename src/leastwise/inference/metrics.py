"""Test scores, as sums that merge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints

# A certain, wrong answer costs this much log loss instead of making the mean infinite.
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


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

    def scores(self, centred: bool) -> dict[str, Any]:
        mse = self.errors / self.rows
        total = self.squares if centred else self.squares + self.rows * self.mean**2
        r_squared = 1 - self.errors / total if total else None
        return {"mse": mse, "rmse": mse**0.5, "r_squared": r_squared}


@dataclass(frozen=True, eq=False)
class Confusion:
    counts: Ints  # true class × predicted class
    surprise: float  # Σ −log P(true class)

    @classmethod
    def of(cls, truth: Ints, predicted: Ints, probabilities: Floats) -> Confusion:
        classes = probabilities.shape[1]
        counts = np.bincount(truth * classes + predicted, minlength=classes**2)
        of_truth = np.maximum(probabilities[np.arange(len(truth)), truth], _LEAST_PROBABILITY)
        return cls(counts.reshape(classes, classes), float(np.sum(-np.log(of_truth))))

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def __add__(self, other: Confusion) -> Confusion:
        return Confusion(self.counts + other.counts, self.surprise + other.surprise)

    def scores(self, classes: Sequence[Any]) -> dict[str, Any]:
        return {
            "error": (self.rows - int(self.counts.trace())) / self.rows,
            "log_loss": self.surprise / self.rows,
            "classes": list(classes),
            "confusion": self.counts.tolist(),
        }
