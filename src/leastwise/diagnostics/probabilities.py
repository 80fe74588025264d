"""How well a classifier's probabilities rank the rows, and whether they mean what they say."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.diagnostics.histogram import Histogram
from leastwise.matrix import Batch
from leastwise.responses.base import Label

_CALIBRATION_BINS = 10
_MOST_POINTS = 500
_LARGEST_LOG_ODDS = 700.0
_DECIMALS = 9  # of the log-odds: equal rows can differ in their last digits


@dataclass(frozen=True, eq=False)
class Roc:
    """One class against the rest, from (0, 0) to (1, 1)."""

    label: Label
    false_positive_rate: Floats
    true_positive_rate: Floats
    auc: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """One class, in up to ten bins of its probability, each a tenth wide and none empty."""

    label: Label
    mean_probability: Floats
    observed_share: Floats
    count: Floats  # of rows; under weights, of equal rows that would be as precise


@dataclass(frozen=True, eq=False)
class ClassSums:
    ranking: Histogram  # of the log-odds, with the weight of the others and of the class
    tenths: Floats  # Σ w, Σ w p, Σ w of the class and Σ w², by tenths of probability

    @classmethod
    def of(cls, probabilities: Floats, place: int, batch: Batch) -> ClassSums:
        own, weights = probabilities[:, place], batch.row_weights
        members = np.where(batch.y == place, weights, 0.0)
        others = probabilities[:, 1 - place] if probabilities.shape[1] == 2 else 1 - own
        with np.errstate(divide="ignore"):
            odds = np.clip(np.log(own) - np.log(others), -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
        bins = np.minimum((own * _CALIBRATION_BINS).astype(np.intp), _CALIBRATION_BINS - 1)
        columns = weights, weights * own, members, weights**2
        tenths = [np.bincount(bins, one, _CALIBRATION_BINS) for one in columns]
        # asinh keeps a few certain rows from making the bins coarse for all the others.
        ranking = Histogram.of(np.arcsinh(odds.round(_DECIMALS)), weights - members, members)
        return cls(ranking, np.array(tenths))

    def __add__(self, other: ClassSums) -> ClassSums:
        return ClassSums(self.ranking + other.ranking, self.tenths + other.tenths)

    def roc(self, label: Label) -> Roc | None:
        """None unless there are rows both of the class and not. Rows in one bin count as tied."""
        others, members = self.ranking.sums[1:, self.ranking.sums[0] > 0][:, ::-1]
        if not (others.any() and members.any()):
            return None
        totals = (np.r_[0, np.cumsum(one)] for one in (others, members))
        false, true = (one / one[-1] for one in totals)
        shown = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _MOST_POINTS)))
        return Roc(label, false[shown], true[shown], float(np.trapezoid(true, false)))

    def calibration(self, label: Label) -> Calibration:
        weight, expected, members, squares = self.tenths[:, self.tenths[0] > 0]
        return Calibration(label, expected / weight, members / weight, weight**2 / squares)
