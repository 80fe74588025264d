"""The terms for a pair of inputs: as fine as its residuals ask, and as the cost of a fit allows."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from leastwise.selection.learning.features import Feature, surface
from leastwise.selection.learning.screening import BINS

_KNOTS = {2: 4, 3: 6, 6: 9, 12: 13, BINS: 16}  # by the bins that suited the pair
_COLUMNS, _MOST_OF_ONE = 700, 256
_LEVEL_PRODUCTS = 4 * 10**9  # levels × columns², which each step of a fit costs
_GROUPINGS = 2
_ROWS_PER_CELL, _MOST_BANDS, _KNOTS_UNDER_CELLS = 7, 64, 10


@dataclass(eq=False)
class PairBudget:
    distinct: Mapping[Feature, int]
    random: Collection[Feature]  # the categories that are random effects
    rows: int
    columns: int  # that are left to spend
    groupings: int  # likewise

    @classmethod
    def of(
        cls,
        distinct: Mapping[Feature, int],
        random: Collection[Feature],
        rows: int,
        levels: int,
        takes_groupings: bool,
    ) -> PairBudget:
        columns = min(_COLUMNS, rows // 2, max(math.isqrt(_LEVEL_PRODUCTS // (levels + 1)), 100))
        return cls(distinct, random, rows, columns, _GROUPINGS if takes_groupings else 0)

    def allows(self, first: Feature, second: Feature) -> bool:
        """The random effects of cells could not be kept monotone."""
        is_monotone = first.monotone or second.monotone
        return not (is_monotone and (first in self.random or second in self.random))

    def terms(self, first: Feature, second: Feature, bins: int) -> list[str]:
        """There are none if the budget is spent."""
        first, second = sorted([first, second], key=lambda one: one.is_category)
        if not second.is_category:
            return self._surface(first, second, bins)
        room, levels = min(self.columns, _MOST_OF_ONE), self.distinct[second]
        size = self.distinct[first]
        size = size if first.is_category else min(size, _KNOTS[bins], room // levels)
        if size < 2 or size * levels > room or first in self.random or second in self.random:
            return self._cells(first, second, bins)
        self.columns -= size * levels
        return [f"{first.text if first.is_category else first.curve(size)}:{second.text}"]

    def _surface(self, first: Feature, second: Feature, bins: int) -> list[str]:
        """One that needs the finest bins, as a map does, gets random effects of small cells too."""
        counts = (self.distinct[first], self.distinct[second])
        room = min(self.columns, _MOST_OF_ONE)
        bands = min(math.isqrt(self.rows // _ROWS_PER_CELL), _MOST_BANDS)
        cells = self._cells(first, second, bands) if bins == BINS < min(*counts, bands) else []
        most = min(
            _KNOTS_UNDER_CELLS if cells else _KNOTS[bins],
            max(math.isqrt(room), room // min(counts)),
        )
        knots = min(counts[0], most), min(counts[1], most)
        if min(knots) < 2:
            return cells
        self.columns -= math.prod(knots)
        return [surface(first, second, knots), *cells]

    def _cells(self, first: Feature, second: Feature, bands: int) -> list[str]:
        if not self.groupings or first.monotone or second.monotone:
            return []
        self.groupings -= 1
        return [f"(1 | {first.bands(bands)}:{second.bands(bands)})"]
