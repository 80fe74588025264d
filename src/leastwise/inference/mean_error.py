"""Held-out errors as sums that merge, with the spread from which their standard error comes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix import Batch


@dataclass(frozen=True, eq=False)
class MeanError:
    """Over some units, rows or folds, each of weight w and mean error e; one e per candidate."""

    units: int
    weight: float
    total: Floats  # Σ w e
    squares: Floats  # Σ w e²

    @classmethod
    def of_rows(cls, errors: Floats, batch: Batch) -> MeanError:
        weights = batch.row_weights
        with np.errstate(over="ignore"):
            return cls(batch.count, float(weights.sum()), weights @ errors, weights @ errors**2)

    @classmethod
    def of_fold(cls, weight: float, total: Floats) -> MeanError:
        if not weight:
            return cls(0, 0.0, total, total)
        with np.errstate(over="ignore"):
            return cls(1, weight, total, total * (total / weight))

    def __add__(self, other: MeanError) -> MeanError:
        return MeanError(
            self.units + other.units,
            self.weight + other.weight,
            self.total + other.total,
            self.squares + other.squares,
        )

    @property
    def mean(self) -> Floats:
        return self.total / self.weight

    @property
    def std_error(self) -> Floats:
        """√(Σ w (e − ē)² / Σ w / (units − 1)); NaN for a single unit."""
        if self.units < 2:
            return np.full_like(self.total, np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            variance = np.maximum(self.squares / self.weight - self.mean**2, 0.0)
        return np.sqrt(variance / (self.units - 1))
