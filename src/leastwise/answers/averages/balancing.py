"""Averages in which all the levels of a category count the same, however many rows they have."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from leastwise.answers.averages.averaging import Averaging
from leastwise.answers.averages.parts import Part
from leastwise.answers.averages.scenarios import Scenarios
from leastwise.errors import UsageError, listed, option
from leastwise.results.outcomes import is_linear
from leastwise.transforms.categories import Level

_MOST_CELLS = 2_000
_Cell = Sequence[tuple[Part, Level]]


@dataclass(frozen=True, eq=False)
class Balance:
    """Combinations of levels, each with its share. By default, the rows as they are."""

    cells: Sequence[tuple[float, _Cell]] = ((1.0, ()),)

    @classmethod
    def of(
        cls, averaging: Averaging, varied: Part, levels: Mapping[Part, Sequence[Level]]
    ) -> Balance:
        """Over the categories in `levels`, but for those that follow from what is set otherwise.

        Under an identity link, sets of categories that share no term each add their own average
        change, and so need not be crossed.
        """
        if absorbed := [one.name for one in averaging.fit.design.absorbed]:
            raise UsageError(
                f"the levels of {listed(absorbed)} are absorbed, and cannot be balanced.\n"
                "Make such a category a term, inside C(); or leave out balanced."
            )
        fixed = {*varied.inputs, *(averaging.at or {}), averaging.by}
        others = [part for part in levels if not fixed.issuperset(part.inputs)]
        plain = {part.name for part in others if part.factor is None}
        others = [part for part in others if part.factor is None or not plain >= {*part.inputs}]
        is_additive = is_linear(averaging.fit) and not averaging.with_effects
        sets = _interacting(others) if is_additive else [others]
        sizes = [math.prod(len(levels[part]) for part in parts) for parts in sets]
        if sum(sizes) > _MOST_CELLS:
            raise UsageError(
                f"balancing {listed(part.name for part in others)} takes {sum(sizes):,} "
                f"combinations of levels, and the limit is {_MOST_CELLS:,}.\n"
                f"Hold one of them at a level with {option('at')}."
            )
        cells: list[tuple[float, _Cell]] = [] if len(sets) == 1 else [(1.0 - len(sets), ())]
        for parts, size in zip(sets, sizes, strict=True):
            choices = ([(part, level) for level in levels[part]] for part in parts)
            cells += [(1 / size, cell) for cell in itertools.product(*choices)]
        return cls(cells)

    def shares(self, scenarios: Scenarios) -> Iterator[tuple[float, Scenarios]]:
        for share, cell in self.cells:
            own = scenarios
            for part, level in cell:
                own = own.at_level(part, level)
            yield share, own


def _interacting(parts: Sequence[Part]) -> list[list[Part]]:
    """In sets, such that no term or offset has categories of two sets."""
    sets: list[list[Part]] = []
    for part in parts:
        linked = [one for one in sets if any(_share_a_term(part, other) for other in one)]
        sets = [one for one in sets if one not in linked] + [[*itertools.chain(*linked), part]]
    return sets


def _share_a_term(part: Part, other: Part) -> bool:
    have_offsets = part.design.offsets and other.design.offsets
    return bool(have_offsets or set(part.columns.tolist()) & set(other.columns.tolist()))
