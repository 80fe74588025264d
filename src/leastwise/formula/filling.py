"""What `fill` and `min_count` learn from the rows: the means of numbers, and the common levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.sources.table import Chunk
from leastwise.transforms.categories import OTHER, Level

FILL = "fill"  # the key of its state, beside those of the calls that learn


@dataclass(frozen=True)
class Coding:
    """The options of a fit that change its columns."""

    fill: bool = False
    is_full: bool = False
    min_count: int | None = None  # for each category that names none


@dataclass(frozen=True)
class Fills:
    means: dict[str, float]
    gappy: tuple[str, ...]  # the numbers that had gaps, each of which has a 0/1 term

    @classmethod
    def of(cls, names: Sequence[str], sums: Floats) -> Fills:
        totals, rows, gaps = sums
        means = (totals / np.maximum(rows, 1)).tolist()
        gappy = tuple(name for name, count in zip(names, gaps, strict=True) if count)
        return cls(dict(zip(names, means, strict=True)), gappy)


@dataclass(frozen=True)
class Common:
    """The levels of one category that have a coefficient of their own."""

    levels: frozenset[Level]
    pooled: int  # how many others there were

    @classmethod
    def of(cls, counts: Mapping[Level, int], min_count: int) -> Common:
        levels = frozenset(level for level, count in counts.items() if count >= min_count)
        return cls(levels, len(counts) - len(levels))

    def renamed(self, levels: Sequence[Level]) -> list[Level]:
        return [level if level in self.levels else OTHER for level in levels]


def number_sums(names: Sequence[str], frequency: str | None, chunk: Chunk) -> Floats:
    """For each column: the sum of its values, their number, and that of its gaps."""
    counts = np.ones(len(chunk)) if frequency is None else chunk.frame[frequency].to_numpy()
    sums = np.zeros((3, len(names)))
    for place, name in enumerate(names):
        values = chunk.frame[name].cast(float).to_numpy()
        is_known = np.isfinite(values)  # infinity is refused later, with its row
        gaps = counts @ np.isnan(values)
        sums[:, place] = counts[is_known] @ values[is_known], counts @ is_known, gaps
    return sums
