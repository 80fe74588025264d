"""Where each column of a design stands, and what it is called."""

from __future__ import annotations

import bisect
import itertools
import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, cast

import numpy as np

from leastwise.arrays import Floats
from leastwise.formula.language.syntax import show
from leastwise.formula.values.coding import Piece
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.labels import spell_level
from leastwise.formula.values.levels import SeenLevels
from leastwise.transforms.categories import MISSING, OTHER, Level

KEY_JOINER = ":"


@dataclass(frozen=True)
class Term:
    name: str
    columns: range
    inputs: tuple[str, ...]
    factors: tuple[str, ...]  # as a formula spells them
    is_numeric: bool = True

    @property
    def spelling(self) -> str:
        return ":".join(self.factors)


@dataclass(frozen=True, eq=False)
class Axis:
    """The columns of one factor: one per label, but for the baseline's if it is left out."""

    factor: Factor
    labels: Sequence[Any]  # levels, or numbers, or the one None of a plain column
    omitted: int | None
    shares: Floats | None = None  # of the rows, by label, if unknown levels take their average
    has_spare: bool = False  # whether its last label stands for every unknown level

    def __len__(self) -> int:
        return len(self.labels) if self.omitted is None else len(self.labels) - 1

    @cached_property
    def places(self) -> dict[Level, int]:
        places = {level: place for place, level in enumerate(self.labels)}
        if self.omitted is not None:
            places |= dict.fromkeys(self.factor.other_bases, self.omitted)
        return places

    def with_spare(self) -> Axis:
        return replace(self, labels=[*self.labels, None], shares=None, has_spare=True)

    def name(self, column: int) -> str:
        label = self._label(column)
        if label is None:
            return self.factor.name
        if "]" in label:  # so that a level cannot pass for the start of an interaction
            label = re.sub(r"\](?=\\*:)", r"]\\", label)
        if self.factor.is_event:
            return f"{show(self.factor.node)}::{label}"
        return f"{self.factor.name}[{'' if self.omitted is None else 'T.'}{label}]"

    def keys(self) -> list[str]:
        stem, labels = self.factor.key, map(self._label, range(len(self)))
        keys = (stem if label is None else f"{stem}[{label}]" for label in labels)
        return [key.replace("%", "%25").replace(KEY_JOINER, "%3A") for key in keys]

    def _label(self, column: int) -> str | None:
        if self.omitted is not None and column >= self.omitted:
            column += 1
        label = self.labels[column]
        if label is None or isinstance(label, str):
            return label
        return spell_level(label, self.factor.kind) if self.factor.has_levels else str(label)


@dataclass(frozen=True, eq=False)
class ColumnGroup:
    """Consecutive columns: the products of one from each axis, the first changing fastest."""

    axes: tuple[Axis, ...]
    start: int
    width: int

    @cached_property
    def strides(self) -> list[int]:
        return [math.prod(map(len, self.axes[:place])) for place in range(len(self.axes))]

    @cached_property
    def is_sparse(self) -> bool:
        factors = (axis.factor for axis in self.axes)
        return any(one.smooth or one.role not in (Role.NUMBERS, Role.ORDINAL) for one in factors)

    def name(self, column: int) -> str:
        if self.axes[0].factor.is_wide:  # a million of them, so the short way
            return f"{self.axes[0].factor.name}[{column}]"
        steps = zip(self.axes, self.strides, strict=True)
        return ":".join(axis.name(column // stride % len(axis)) for axis, stride in steps)

    def column_keys(self) -> Iterable[str]:
        """Factors come sorted, so that a:b and b:a have the same keys."""
        parts = [axis.keys() for axis in reversed(self.axes)]
        if len(parts) == 1:
            return parts[0]
        order = sorted(range(len(parts)), key=lambda place: self.axes[~place].factor.key)
        return (
            KEY_JOINER.join(chosen[place] for place in order)
            for chosen in itertools.product(*parts)
        )


class Layout:
    """One group for each piece, side by side."""

    def __init__(
        self, pieces: Sequence[Piece], levels: SeenLevels, spares: Collection[Factor] = ()
    ) -> None:
        """The factors among `spares` get one more level, for those that are unknown."""
        self.pieces, self.levels = pieces, levels
        self.groups: list[ColumnGroup] = []
        self.width = 0
        axes: dict[tuple[Factor, bool], Axis] = {}
        for piece in pieces:
            for coded in piece:
                if coded not in axes:
                    axis = axis_of(coded.factor, levels, coded.is_reduced)
                    axes[coded] = axis.with_spare() if coded.factor in spares else axis
            chosen = tuple(axes[coded] for coded in piece)
            self.groups.append(ColumnGroup(chosen, self.width, math.prod(map(len, chosen))))
            self.width += self.groups[-1].width
        self.axes = list(axes.values())

    def name(self, column: int) -> str:
        group = self.groups[bisect.bisect_right(self.groups, column, key=attrgetter("start")) - 1]
        return group.name(column - group.start)

    def keys(self) -> list[str]:
        return list(self._keys)

    @cached_property
    def _keys(self) -> list[str]:
        return [key for group in self.groups for key in group.column_keys()]

    def events(self) -> list[ColumnGroup]:
        """Each i() that has a column for each level; those that multiply something come first."""
        groups = [one for one in self.groups if one.axes[0].factor.is_event]
        found = [one for one in groups if 0 < one.width == len(one.axes[0])]
        return sorted(found, key=lambda one: len(one.axes) == 1)


def axis_of(factor: Factor, levels: SeenLevels, is_reduced: bool = False) -> Axis:
    labels: Sequence[Any]
    match factor.role:
        case Role.NUMBERS:
            labels = [None] if factor.size is None else range(1, factor.size + 1)
        case Role.CATEGORY:
            labels = levels.of(factor.key).in_order()
        case Role.ORDINAL:
            labels = factor.steps
        case Role.HASHED | Role.SPARSE:
            labels = range(factor.size or levels.widths.get(factor.key, 0))
    if is_reduced and factor.other_bases:
        labels = [label for label in labels if label not in factor.other_bases]
    shares, base = None, cast(Any, factor.base)
    if factor.averages:
        counts = levels.of(factor.key).counts
        if factor.role is Role.CATEGORY:  # so that neither is the baseline
            labels = sorted(labels, key=lambda label: label in (MISSING, OTHER))
        shares = np.array([counts.get(label, 0) for label in labels], dtype=np.float64)
        if is_reduced and base in labels:
            shares[labels.index(base)] += sum(counts.get(one, 0) for one in factor.other_bases)
        shares /= shares.sum() or 1.0
    if not (is_reduced and labels):
        return Axis(factor, labels, None, shares)
    return Axis(factor, labels, labels.index(base) if base in labels else 0, shares)
