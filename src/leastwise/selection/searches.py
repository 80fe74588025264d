"""Searches for the subset of terms that fits best at each size. A term is its place in a list."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from leastwise.arrays import Floats, Ints, Mask

Subset: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class BestSubsets:
    """The least cost found so far at each size, and which terms have it."""

    costs: Floats
    members: Mask  # sizes × terms

    def offer(self, subset: Subset, cost: float) -> None:
        if len(subset) < len(self.costs) and cost < self.costs[len(subset)]:
            self.costs[len(subset)] = cost
            self.members[len(subset)] = False
            self.members[len(subset), list(subset)] = True


class SubsetCriterion(ABC):
    """Gives the deviance of a subset: −2 log L up to a constant, which no added term raises.

    A subset's cost is its deviance plus, under AIC or BIC, a penalty for each coefficient of a
    term beyond its first. Under cross-validation there is no such penalty.
    """

    def __init__(self, columns: Sequence[range], penalty_per_df: float) -> None:
        self.columns = columns
        self.widths = np.array([len(term) for term in columns], dtype=np.intp)
        self.df_penalties = penalty_per_df * np.maximum(self.widths - 1, 0)

    @abstractmethod
    def deviance(self, subset: Subset) -> float: ...

    def with_each(self, subset: Subset, others: Subset) -> Floats:
        return np.array([self.deviance((*subset, term)) for term in others])

    def without_each(self, fixed: Subset, free: Subset) -> Floats:
        return np.array([self.deviance(fixed + _without_term(free, term)) for term in free])

    def search_exhaustively(self, fixed: Subset, free: Subset, records: BestSubsets) -> bool:
        """Search all that lies between `fixed` and `fixed + free` in a faster way, if any."""
        return False

    def df_penalty(self, subset: Subset) -> float:
        return float(self.df_penalties[list(subset)].sum())

    def columns_of(self, subset: Sequence[int]) -> Ints:
        return np.array([j for term in subset for j in self.columns[term]], dtype=np.intp)


def forward(criterion: SubsetCriterion, largest: int) -> list[Subset]:
    path: list[Subset] = [()]
    others = tuple(range(len(criterion.columns)))
    for _ in range(largest):
        costs = criterion.with_each(path[-1], others) + criterion.df_penalties[list(others)]
        path.append((*path[-1], others[costs.argmin()]))
        others = _without_term(others, path[-1][-1])
    return path


def backward(criterion: SubsetCriterion, largest: int) -> list[Subset]:
    path = [tuple(range(len(criterion.columns)))]
    while subset := path[-1]:
        costs = criterion.without_each((), subset) - criterion.df_penalties[list(subset)]
        path.append(_without_term(subset, subset[costs.argmin()]))
    return path[::-1][: largest + 1]


def best(criterion: SubsetCriterion, largest: int) -> list[Subset]:
    """Branch and bound. A node stands for the subsets with all of `fixed` and any of `free`.

    None of them fits better than the node's whole set, so a node is passed over if that set
    cannot beat the record at any of their sizes. Child j drops free term j and fixes those before
    it. With the most useful terms first, the largest branches have the worst bounds.
    """
    greedy, everything = forward(criterion, largest), tuple(range(len(criterion.columns)))
    if largest < 2:
        return greedy
    records = BestSubsets(
        np.full(largest + 1, np.inf), np.zeros((largest + 1, len(everything)), dtype=np.bool_)
    )
    for subset in greedy:
        records.offer(subset, criterion.deviance(subset) + criterion.df_penalty(subset))
    pending: list[tuple[Subset, Subset, float]] = [((), everything, criterion.deviance(everything))]
    while pending:
        fixed, free, deviance = pending.pop()
        records.offer(fixed + free, deviance + criterion.df_penalty(fixed + free))
        reachable = records.costs[len(fixed) : len(fixed) + len(free)]
        if deviance + criterion.df_penalty(fixed) >= reachable.max(initial=-np.inf):
            continue
        records.offer(fixed, criterion.deviance(fixed) + criterion.df_penalty(fixed))
        if len(fixed) == largest or criterion.search_exhaustively(fixed, free, records):
            continue
        deviances = criterion.without_each(fixed, free)
        order = np.argsort(-deviances, kind="stable")
        free = tuple(free[place] for place in order)
        for j, place in enumerate(order[: largest - len(fixed) + 1]):
            pending.append((fixed + free[:j], free[j + 1 :], deviances[place]))
    return [tuple(np.flatnonzero(members).tolist()) for members in records.members]


SEARCHES = {"best": best, "forward": forward, "backward": backward}


def _without_term(subset: Subset, term: int) -> Subset:
    place = subset.index(term)
    return subset[:place] + subset[place + 1 :]
