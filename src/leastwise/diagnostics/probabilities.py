"""How well a classifier's probabilities rank the rows, and whether they mean what they say."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.diagnostics.histogram import Histogram

_CALIBRATION_BINS = 10
_MOST_POINTS = 500
_LARGEST_LOG_ODDS = 700.0


@dataclass(frozen=True, eq=False)
class Roc:
    """One class against the rest, from (0, 0) to (1, 1)."""

    label: Any
    false_positive_rate: Floats
    true_positive_rate: Floats
    auc: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """One class, in up to ten bins of its probability, each a tenth wide and none empty."""

    label: Any
    mean_probability: Floats
    observed_share: Floats
    count: Ints


@dataclass(frozen=True, eq=False)
class ClassSums:
    ranking: Histogram  # of the log-odds, with the rows that are of the class
    tenths: Floats  # rows, Σ probability and rows of the class, by tenths of probability

    @classmethod
    def of(cls, probabilities: Floats, place: int, is_member: Floats) -> ClassSums:
        own = probabilities[:, place]
        others = probabilities[:, 1 - place] if probabilities.shape[1] == 2 else 1 - own
        with np.errstate(divide="ignore"):
            odds = np.clip(np.log(own) - np.log(others), -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
        bins = np.minimum((own * _CALIBRATION_BINS).astype(np.intp), _CALIBRATION_BINS - 1)
        tenths = [np.bincount(bins, one, _CALIBRATION_BINS) for one in (None, own, is_member)]
        # asinh keeps a few certain rows from making the bins coarse for all the others.
        return cls(Histogram.of(np.arcsinh(odds), is_member), np.array(tenths))

    def __add__(self, other: ClassSums) -> ClassSums:
        return ClassSums(self.ranking + other.ranking, self.tenths + other.tenths)

    def roc(self, label: Any) -> Roc | None:
        """None unless there are rows both of the class and not. Rows in one bin count as tied."""
        rows, members = self.ranking.sums[:, self.ranking.sums[0] > 0][:, ::-1]
        if not 0 < members.sum() < rows.sum():
            return None
        false, true = (np.r_[0, np.cumsum(one)] / one.sum() for one in (rows - members, members))
        shown = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _MOST_POINTS)))
        return Roc(label, false[shown], true[shown], float(np.trapezoid(true, false)))

    def calibration(self, label: Any) -> Calibration:
        rows, expected, members = self.tenths[:, self.tenths[0] > 0]
        return Calibration(label, expected / rows, members / rows, rows.astype(np.int64))
