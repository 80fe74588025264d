"""The groups of levels of two categories that share no row: connected components, as a sum."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Ints
from leastwise.solvers.absorbing.buckets import Pattern


@dataclass(frozen=True, eq=False)
class Islands:
    of_unknowns: Ints
    # Groups are no nodes: each joins its rows' other levels, and lies where its first row does.
    groups: list[tuple[Ints, Ints]]

    @classmethod
    def of(cls, pattern: Pattern, first: int, second: int, unknowns: int) -> Islands:
        """For two of the pattern's columns, in rising order."""
        ours, theirs, groups = pattern.slots[:, first], pattern.slots[:, second], []
        if pattern.is_grouped and first == 0:
            anchors = theirs[pattern.starts[:-1]]
            ours, groups = pattern.to_rows(anchors), [(pattern.groups, anchors)]
        # A few links as a rule connect most levels, and few of the others are then news.
        some = slice(None, None, len(ours) // (3 * unknowns) + 1)
        islands = _merge_islands(np.arange(unknowns), ours[some], theirs[some])
        return cls(_merge_islands(islands, ours, theirs), groups)

    def __add__(self, other: Islands) -> Islands:
        levels = np.arange(len(self.of_unknowns))
        members = np.empty_like(levels)
        members[other.of_unknowns] = levels
        islands = _merge_islands(self.of_unknowns, levels, members[other.of_unknowns])
        return Islands(islands, self.groups + other.groups)

    def of_slots(self, size: int) -> Ints:
        islands = np.zeros(size, dtype=np.int32)
        islands[: len(self.of_unknowns)] = self.of_unknowns
        for slots, anchors in self.groups:
            islands[slots] = self.of_unknowns[anchors]
        return islands


def _merge_islands(islands: Ints, ours: Ints, theirs: Ints) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ours, theirs = islands.take(ours), islands.take(theirs)
    if not len(crossing := np.flatnonzero(ours != theirs)):
        return islands
    links = coo_array(
        (np.ones(len(crossing)), (ours[crossing], theirs[crossing])), (len(islands),) * 2
    )
    return np.asarray(connected_components(links, directed=False)[1][islands])
