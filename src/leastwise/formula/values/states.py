"""What a design learns from its rows: states of calls, means, common levels and rare words."""

from __future__ import annotations

import math
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.formula.values.levels import ListedLevels
from leastwise.matrix.keys import tally
from leastwise.sources.table import Chunk
from leastwise.summaries.census import Extent
from leastwise.transforms.categories import OTHER, Level

_REACH = 4.0  # standard deviations
FILL = "fill"  # its name, among those of the calls that learn


@dataclass(frozen=True)
class Coding:
    """The options of a fit that change its columns."""

    fill: bool = False
    is_full: bool = False
    min_count: int | None = None  # for each category that names none
    weighs_words: bool = False  # see `Rarities`
    holds_numbers: bool = False  # see `Fills.bounds`
    mistyped: tuple[str, ...] = ()  # the numbers that had wild cells, which are held likewise
    fills_lags: bool = False  # only in a model that an earlier release saved


@dataclass(frozen=True)
class Fills:
    means: dict[str, float]
    gappy: tuple[str, ...]  # the numbers that had gaps, each of which has a 0/1 term
    # exp(score) explodes on a number that is far from all that were seen. So it may be held within
    # its training range or 4 sd of its mean, whichever is wider. No training row is changed.
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, names: Sequence[str], sums: Floats, extent: Extent, held: Collection[str]) -> Fills:
        totals, squares, rows, gaps = sums
        means = totals / np.maximum(rows, 1)
        reach = _REACH * np.sqrt(np.maximum(squares / np.maximum(rows, 1) - means**2, 0.0))
        ends = np.array([np.fmin(extent.low, means - reach), np.fmax(extent.high, means + reach)])
        return cls(
            dict(zip(names, means.tolist(), strict=True)),
            tuple(name for name, count in zip(names, gaps, strict=True) if count),
            {
                name: (low, high)
                for name, low, high in zip(names, *ends.tolist(), strict=True)
                if name in held and math.isfinite(high - low)
            },
        )


@dataclass(frozen=True)
class Common:
    """The levels of one category that have a coefficient of their own."""

    levels: frozenset[Level]
    pooled: int  # how many others there were
    respellings: Sequence[str] = field(default=(), compare=False)  # among all, before pooling
    # The others, as checksums so that a model file names none. None where an older file lacks them.
    rare: frozenset[int] | None = field(default=None, compare=False)

    @classmethod
    def of(cls, seen: ListedLevels, min_count: int) -> Common:
        counts = seen.counts
        levels = frozenset(level for level, count in counts.items() if count >= min_count)
        rare = frozenset(_checksum(level) for level in counts if level not in levels)
        return cls(levels, len(counts) - len(levels), seen.respellings(), rare)

    def __contains__(self, level: Level) -> bool:
        """Whether training saw it, or may have."""
        if level in self.levels:
            return True
        return self.pooled > 0 if self.rare is None else _checksum(level) in self.rare

    def pool_rare(self, levels: Sequence[Level]) -> list[Level]:
        return [level if level in self.levels else OTHER for level in levels]


def _checksum(level: Level) -> int:
    return zlib.crc32(str(level).encode())


@dataclass(frozen=True, eq=False)
class Rarities:
    """In how many of the texts each bucket of words occurs."""

    texts: int
    buckets: Ints  # ascending
    counts: Ints

    @classmethod
    def of(cls, lengths: Ints, buckets: Ints, copies: Floats | None) -> Rarities:
        """From how many words each text has, their buckets, and how many each text stands for."""
        texts = np.repeat(np.arange(len(lengths)), lengths)
        texts, buckets = np.divmod(np.unique(texts << 32 | buckets), 1 << 32)
        copies = np.ones(len(lengths)) if copies is None else copies
        return cls(int(copies.sum()), *tally(buckets, copies[texts].astype(np.int64)))

    def __add__(self, other: Rarities) -> Rarities:
        both = np.r_[self.buckets, other.buckets], np.r_[self.counts, other.counts]
        return Rarities(self.texts + other.texts, *tally(*both))

    def weights(self, starts: Ints, buckets: Ints) -> Floats:
        """Tf-idf of the entries of CSR rows: 1 + log((1 + texts) / (1 + count)) however often the
        word comes, 0 if it was never seen, and then each row scaled to length 1."""
        weights, rows = self._idf.take(buckets, mode="clip"), len(starts) - 1
        owners = np.repeat(np.arange(rows), np.diff(starts))
        return np.asarray(weights / np.sqrt(np.bincount(owners, weights**2, rows).clip(1))[owners])

    @cached_property
    def _idf(self) -> Floats:
        table = np.zeros(self.buckets.max(initial=0) + 2)
        table[self.buckets] = 1 + np.log((1 + self.texts) / (1 + self.counts))
        return table


@dataclass(frozen=True)
class States:
    calls: Mapping[str, Any] = field(default_factory=dict)  # each a Learner's own, by its text
    fills: Fills | None = None
    common: Mapping[str, Common] = field(default_factory=dict)  # by the key of the factor
    rarities: Mapping[str, Rarities] = field(default_factory=dict)

    def only(self, keys: Collection[str]) -> States:
        return States(
            {key: one for key, one in self.calls.items() if key in keys},
            self.fills if FILL in keys else None,
            {key: one for key, one in self.common.items() if key in keys},
            {key: one for key, one in self.rarities.items() if key in keys},
        )


NO_STATES = States()


def number_sums(names: Sequence[str], frequency: str | None, chunk: Chunk) -> tuple[Floats, Extent]:
    """For each column: the sums of its values and their squares, their number, and its gaps'."""
    counts = np.ones(len(chunk)) if frequency is None else chunk.frame[frequency].to_numpy()
    sums, ends = np.zeros((4, len(names))), np.zeros((2, len(names)))
    for place, name in enumerate(names):
        values = chunk.frame[name].cast(float).to_numpy()
        is_known = np.isfinite(values)  # infinity is refused later, with its row
        known, own = values[is_known], counts[is_known]
        with np.errstate(over="ignore"):
            sums[:, place] = own @ known, own @ known**2, own.sum(), counts @ np.isnan(values)
        ends[:, place] = known.min(initial=np.inf), known.max(initial=-np.inf)
    return sums, Extent(*ends)
