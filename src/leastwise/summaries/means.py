"""Where the training rows lie on average, for centring what each input adds to a score."""

from __future__ import annotations

from dataclasses import dataclass

from leastwise.arrays import Floats


@dataclass(frozen=True, eq=False)
class Means:
    """Over the fitted rows, weighted as the fit weights them."""

    columns: Floats  # of x
    offset: float  # of the formula's offsets together; NaN if an older model file did not keep it
    row_weight: float  # the mean weight of a row
    effects: tuple[float, ...] = ()  # of each category whose effects reach a score as an offset

    def pooled(self, rows: int, other: Means, other_rows: int) -> Means:
        ours, theirs = rows * self.row_weight, other_rows * other.row_weight
        share = theirs / (ours + theirs)
        return Means(
            self.columns + share * (other.columns - self.columns),
            self.offset + share * (other.offset - self.offset),
            (ours + theirs) / (rows + other_rows),
        )
