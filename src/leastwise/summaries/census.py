"""What a pass learns about the rows apart from their cross-products."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.compiled import calls
from leastwise.compiled.arguments import Dense, Rows
from leastwise.running.device import OnDevice


@dataclass(frozen=True, eq=False)
class Extent:
    """The least and greatest value of each column; NaN for a column that holds a NaN."""

    low: Floats
    high: Floats
    # Tells a share from a dummy. Known only of a fit's dense inputs, and only within [0, 1].
    has_fractions: Mask | None = None

    @classmethod
    def of(cls, table: Dense) -> Extent:
        if isinstance(table, OnDevice):
            return cls(table.min(axis=0), table.max(axis=0)) if table.size else cls.of(table.copy())
        rows = Rows(table)
        (_, squares), ends = calls.column_sums(rows, np.zeros(rows.width))
        return cls(*np.where(np.isnan(squares), np.nan, ends))

    def far_bounds(self) -> tuple[Floats, Floats]:
        """The bounds beyond which a value is well outside the range."""
        margin = (self.high - self.low) / 4
        return self.low - margin, self.high + margin

    def __add__(self, other: Extent) -> Extent:
        ours, theirs = self.has_fractions, other.has_fractions
        either = None if ours is None or theirs is None else ours | theirs
        return Extent(np.minimum(self.low, other.low), np.maximum(self.high, other.high), either)

    def take(self, places: list[int]) -> Extent:
        has_fractions = None if self.has_fractions is None else self.has_fractions[places]
        return Extent(self.low[places], self.high[places], has_fractions)

    def with_fractions(self, column: Callable[[int], Floats]) -> Extent:
        """Only a column that runs from exactly 0 to exactly 1 has to be read."""
        low, high = self.low, self.high
        has_fractions = ((low > 0) & (low < 1)) | ((high > 0) & (high < 1))
        for place in np.flatnonzero((low == 0) & (high == 1)).tolist():
            values = np.asarray(column(place))
            has_fractions[place] = ((values > 0) & (values < 1)).any()
        return Extent(low, high, has_fractions)


@dataclass(frozen=True, eq=False)
class Census:
    rows: int  # that are fitted
    dropped: int = 0  # for a missing cell
    weightless: int = 0
    gaps: Counter[str] = field(default_factory=Counter)  # missing cells by column
    extent: Extent | None = None  # of the numeric inputs, in the fitted rows
    unsettled: int = 0  # of the dropped: those for whose absorbed levels a model has no effect
    excluded: int = 0  # by `where`
    # Once some rows count for less than one, what all amount to. `rows` is then that, rounded.
    effective: float | None = None

    @property
    def effective_rows(self) -> float:
        """The n of degrees of freedom."""
        return self.rows if self.effective is None else self.effective

    def discounted(self, factor: float) -> Census:
        return replace(
            self, rows=round(self.effective_rows * factor), effective=self.effective_rows * factor
        )

    def for_inputs(self, wanted: Sequence[str], present: Sequence[str]) -> Census:
        """With the extent of some of its inputs, or of all in another order."""
        place = {name: index for index, name in enumerate(present)}
        at, extent = [place[name] for name in wanted], self.extent
        return replace(self, extent=extent and extent.take(at))

    def __add__(self, other: Census) -> Census:
        is_whole = self.effective is None and other.effective is None
        rows = self.effective_rows + other.effective_rows
        return Census(
            round(rows),
            self.dropped + other.dropped,
            self.weightless + other.weightless,
            self.gaps + other.gaps,
            self.extent + other.extent if self.extent and other.extent else None,
            self.unsettled + other.unsettled,
            self.excluded + other.excluded,
            None if is_whole else rows,
        )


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
