"""What a pass learns about the rows apart from their cross-products."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.running.device import OnDevice

_FOLDED_CELLS = 2**10


@dataclass(frozen=True, eq=False)
class Extent:
    """The least and greatest value of each column; NaN for a column that holds a NaN."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, table: Floats) -> Extent:
        rows, width = table.shape
        low, high = np.full(width, np.inf), np.full(width, -np.inf)
        if not table.size:
            return cls(low, high)
        if isinstance(table, OnDevice):
            return cls(table.min(axis=0), table.max(axis=0))
        # NumPy vectorises along a row, so short rows are laid end to end to make long ones.
        fold = max(_FOLDED_CELLS // width, 1) if table.flags.c_contiguous else 1
        step = rows if table.flags.f_contiguous else tuning.block_rows(2 * fold * width, 64) * fold
        for start in range(0, rows, step):
            block = table[start : start + step]  # read twice, so it had better fit the cache
            if len(block) % fold == 0:
                block = block.reshape(-1, fold * width)
            np.minimum(low, block.min(axis=0).reshape(-1, width).min(axis=0), out=low)
            np.maximum(high, block.max(axis=0).reshape(-1, width).max(axis=0), out=high)
        return cls(low, high)

    def widened(self) -> tuple[Floats, Floats]:
        """The bounds beyond which a value is well outside the range."""
        margin = (self.high - self.low) / 4
        return self.low - margin, self.high + margin

    def __add__(self, other: Extent) -> Extent:
        return Extent(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


@dataclass(frozen=True, eq=False)
class Census:
    rows: int  # that are fitted
    dropped: int = 0  # for a missing cell
    weightless: int = 0
    gaps: Counter[str] = field(default_factory=Counter)  # missing cells by column
    extent: Extent | None = None  # of the numeric inputs, in the fitted rows
    unsettled: int = 0  # of the dropped: those for whose absorbed levels a model has no effect
    excluded: int = 0  # by `where`

    def for_inputs(self, wanted: Sequence[str], present: Sequence[str]) -> Census:
        """With the extent of some of its inputs, or of all in another order."""
        place = {name: index for index, name in enumerate(present)}
        at, extent = [place[name] for name in wanted], self.extent
        return replace(self, extent=extent and Extent(extent.low[at], extent.high[at]))

    def __add__(self, other: Census) -> Census:
        return Census(
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.weightless + other.weightless,
            self.gaps + other.gaps,
            self.extent + other.extent if self.extent and other.extent else None,
            self.unsettled + other.unsettled,
            self.excluded + other.excluded,
        )
