"""The exact factor of C = Λᵀ Zᵀ W Z Λ + I, over the effects of all groupings.

The largest grouping is eliminated first, level by level. The others stay sparse for as long as
they can, as nested ones do to the end, and what is left is a dense tail.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.compiled.arguments import Pattern
from leastwise.solvers.reml.coordinates import GroupCoordinates
from leastwise.summaries.mixed import MixedSums, pair_levels

Pair: TypeAlias = tuple[int, int]

_MOST_FILL = 2**24  # entries that elimination may add to the sparse rows


class GroupFactor(Protocol):
    @property
    def log_determinant(self) -> float | None: ...

    def solve(self, table: Floats) -> Floats:
        """C⁻¹ table."""

    def level_blocks(self) -> list[Floats]:
        """Those of C⁻¹ for each level of each grouping: levels × columns × columns."""

    def pair_blocks(self) -> dict[Pair, Floats]:
        """The same for each two levels that share a row, in the order of their sums."""


class Structure(Protocol):
    """What is worked out once, from which levels share rows."""

    def factorise(self, sums: MixedSums, loadings: Sequence[Floats]) -> GroupFactor: ...


@dataclass(frozen=True, eq=False)
class SparseStructure:
    pattern: Pattern
    levels: Sequence[Ints]  # where each entry of those blocks is stored
    pairs: Mapping[Pair, Ints]

    @classmethod
    def of(cls, groups: Sequence[GroupCoordinates], sums: MixedSums) -> SparseStructure | None:
        """None if the factor would cost too much."""
        if _products_of_largest(groups, sums) > tuning.EXACT_PRODUCTS:
            return None
        entries = [_entries(one, one, *[np.arange(one.levels)] * 2) for one in groups]
        entries += [
            _entries(groups[j], groups[k], *pair_levels(pairs))
            for (j, k), pairs in sums.pairs.items()
        ]
        size = sum(one.size for one in groups)
        keys = [one.min(axis=0) * size + one.max(axis=0) for one in entries]
        for place, group in enumerate(groups):
            keys[place] = keys[place][:, np.tri(group.width, dtype=np.bool_)]
        upper = np.sort(np.concatenate([np.arange(0), *map(np.ravel, keys)]))
        rows, columns = np.divmod(upper, max(size, 1))
        starts = np.append(0, np.bincount(rows, minlength=size).cumsum())
        first = next((one.size for one in groups if not one.start), 0)
        pattern = calls.fill_pattern(starts, columns, first, 2 * len(columns) + size + _MOST_FILL)
        if pattern is None or pattern.tail > tuning.EXACT_LEVELS:
            return None
        # The levels of a single grouping stand apart, so probes could save nothing there.
        if sums.pairs and (np.diff(pattern.row_starts) ** 2).sum() > tuning.EXACT_PRODUCTS:
            return None
        places = [
            calls.find_entries(pattern, *one.reshape(2, -1)).reshape(one.shape[1:])
            for one in entries
        ]
        pairs = dict(zip(sums.pairs, places[len(groups) :], strict=True))
        return cls(pattern, places[: len(groups)], pairs)

    def factorise(self, sums: MixedSums, loadings: Sequence[Floats]) -> SparseFactor:
        values = np.zeros(self.pattern.cells)
        for places, level, own in zip(self.levels, sums.levels, loadings, strict=True):
            values[places] = transform_blocks(level.blocks, own, own) + np.eye(own.shape[1])
        for (j, k), places in self.pairs.items():
            values[places] = transform_blocks(sums.pairs[j, k].data, loadings[j], loadings[k])
        calls.eliminate_head(self.pattern, values)
        root = _cholesky(self.pattern.tail_of(values).T)
        pivots = np.r_[values[self.pattern.row_starts[:-1]], root.diagonal() ** 2]
        if not (pivots > 0).all():
            raise np.linalg.LinAlgError
        return SparseFactor(self, values, root, float(np.log(pivots).sum()))


@dataclass(frozen=True, eq=False)
class SparseFactor:
    structure: SparseStructure
    values: Floats
    tail_root: Floats  # the lower triangle L, where the tail of C⁻¹ is (L Lᵀ)⁻¹
    log_determinant: float

    def solve(self, table: Floats) -> Floats:
        pattern, solution = self.structure.pattern, np.array(table, order="C")
        calls.solve_head(pattern, self.values, solution, is_forward=True)
        if pattern.tail:
            from scipy.linalg import cho_solve

            tail = solution[pattern.head :]
            tail[:] = cho_solve((self.tail_root, True), tail, check_finite=False)
        calls.solve_head(pattern, self.values, solution, is_forward=False)
        return solution

    def level_blocks(self) -> list[Floats]:
        return [self._inverse.take(places) for places in self.structure.levels]

    def pair_blocks(self) -> dict[Pair, Floats]:
        return {pair: self._inverse.take(places) for pair, places in self.structure.pairs.items()}

    @cached_property
    def _inverse(self) -> Floats:
        return calls.invert_head(self.structure.pattern, self.values, _inverse(self.tail_root).T)


def _cholesky(tail: Floats) -> Floats:
    """In the place of the lower triangle. One grouping has no tail, and needs no SciPy."""
    if not len(tail):
        return tail
    from scipy.linalg import cho_factor

    return np.asarray(cho_factor(tail, lower=True, overwrite_a=True, check_finite=False)[0])


def _inverse(root: Floats) -> Floats:
    """The lower triangle of (L Lᵀ)⁻¹."""
    if not len(root):
        return root
    from scipy.linalg.lapack import dpotri

    return np.asarray(dpotri(root, lower=True)[0])


def transform_blocks(blocks: Floats, left: Floats, right: Floats) -> Floats:
    """leftᵀ B right, for each of many small blocks B."""
    if left.size == right.size == 1:
        return blocks * (left.item() * right.item())
    products = blocks.reshape(len(blocks), -1) @ np.kron(left, right)
    return products.reshape(len(blocks), left.shape[1], right.shape[1])


def _entries(first: GroupCoordinates, second: GroupCoordinates, ours: Ints, theirs: Ints) -> Ints:
    """2 × blocks × columns × columns: the row and the column of C."""
    rows = first.start + ours[:, None, None] + first.levels * np.arange(first.width)[:, None]
    columns = second.start + theirs[:, None, None] + second.levels * np.arange(second.width)
    return np.array(np.broadcast_arrays(rows, columns), dtype=np.int64)


def _products_of_largest(groups: Sequence[GroupCoordinates], sums: MixedSums) -> float:
    """A lower bound on the cost of eliminating the largest grouping, found without a pattern."""
    total = 0.0
    for place, group in enumerate(groups):
        own = (one.data.size for pair, one in sums.pairs.items() if place in pair)
        total += 0 if group.start else sum(own) ** 2 / group.size
    return total
