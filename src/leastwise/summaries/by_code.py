"""Sums of rows for each of a known number of codes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows
from leastwise.running.stream import merge_all


@dataclass(frozen=True, eq=False)
class SumsByCode:
    """Σ w [1, x − origin] for each of `count` codes.

    Rows wait until they are as many as the codes, so that many times do not make every batch slow.
    """

    count: int
    origin: Floats
    waiting: tuple[tuple[Ints, Floats, Floats], ...]  # codes, w and x
    sums: Floats | None = None

    @classmethod
    def of(
        cls,
        count: int,
        codes: Ints,
        weights: Floats,
        x: Floats | None = None,
        origin: Floats | None = None,
    ) -> SumsByCode:
        x = np.empty((len(codes), 0)) if x is None else x
        return cls(count, np.zeros(0) if origin is None else origin, ((codes, weights, x),))._tidy()

    def __add__(self, other: SumsByCode) -> SumsByCode:
        tables = [one.sums for one in (self, other) if one.sums is not None]
        sums = merge_all(tables) if tables else None
        return replace(self, waiting=self.waiting + other.waiting, sums=sums)._tidy()

    def table(self) -> Floats:
        sums = (
            np.zeros((self.count, 1 + len(self.origin))) if self.sums is None else self.sums.copy()
        )
        for codes, weights, x in self.waiting:
            calls.sums_by_code(Rows(x, None, weights), self.origin, codes, sums)
        return sums

    def _tidy(self) -> SumsByCode:
        if sum(len(codes) for codes, _, _ in self.waiting) < self.count:
            return self
        return replace(self, waiting=(), sums=self.table())
