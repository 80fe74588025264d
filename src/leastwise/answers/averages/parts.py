"""The terms of a design that change with one input."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.language.syntax import Name
from leastwise.formula.values.evaluation import GivenLevels
from leastwise.formula.values.factors import Factor, Role
from leastwise.sources import Chunk
from leastwise.transforms.categories import Level


@dataclass(frozen=True, eq=False)
class Part:
    """The terms that change with one input, or with one category that is computed from inputs."""

    name: str
    design: Design  # of those terms alone
    columns: Ints  # their places among all
    factor: Factor | None = None

    @classmethod
    def of(cls, design: Design, name: str, factor: Factor | None = None) -> Part:
        if not isinstance(design, FormulaDesign):
            return cls(name, design, np.arange(design.width))
        terms = [
            t for t in design.terms if (factor.key in t.factors if factor else name in t.inputs)
        ]
        offsets = tuple(one for one in design.offsets if name in one.inputs)
        own = design.with_terms([one.name for one in terms])
        own = replace(own, offsets=offsets, effects=None, random_effects=None)
        return cls(name, own, np.array([j for one in terms for j in one.columns], np.intp), factor)

    @property
    def varying_factors(self) -> list[Factor]:
        if self.factor is not None:
            return [self.factor]
        return [it for it in (*self.design.factors, *self.design.offsets) if self.name in it.inputs]

    @property
    def inputs(self) -> Sequence[str]:
        return [self.name] if self.factor is None else self.factor.inputs

    @cached_property
    def own_column(self) -> int | None:
        """If the input is one column as it stands, and enters nothing else: its place."""
        if not isinstance(self.design, FormulaDesign):
            return self.design.names.index(self.name)
        is_alone = len(self.design.factors) == len(self.columns) == 1 and not self.design.offsets
        is_number = is_alone and self.design.factors[0].role is Role.NUMBERS
        return int(self.columns[0]) if is_number and self.is_linear else None

    @cached_property
    def is_linear(self) -> bool:
        """Whether the input enters only as it is, alone or times others."""
        numbers = (one for one in self.varying_factors if not one.has_levels)
        return all(isinstance(one.node, Name) for one in numbers)

    def offset(self, chunk: Chunk) -> Floats:
        """As a column."""
        offset = self.design.offset(chunk)
        return np.zeros((len(chunk), 1)) if offset is None else offset[:, None]


@dataclass(frozen=True, eq=False)
class Indicators:
    """A category whose level only chooses the columns in which a row's entries stand.

    So the rows are coded once, at a `reference` level, however many levels are asked for.
    """

    part: Part
    factor: Factor
    reference: Level
    sources: Ints  # the part's columns that hold the entries at that level
    targets: Ints  # levels × entries: their places in the whole [1, x]; 0 for a baseline's
    changing: Ints  # the places in [1, x] of the columns of all its levels

    @classmethod
    def of(cls, part: Part, levels: Collection[Level]) -> Indicators | None:
        """None unless the part is of that kind."""
        if [one.role for one in part.varying_factors] != [Role.CATEGORY]:
            return None
        [factor] = part.varying_factors
        if part.factor is None and not isinstance(factor.node, Name):
            return None
        assert isinstance(part.design, FormulaDesign)
        found = [
            (group, axis, stride)
            for group in part.design.layout.groups
            for axis, stride in zip(group.axes, group.strides, strict=True)
            if axis.factor == factor and group.width
        ]
        baselines = {axis.labels[axis.omitted] for _, axis, _ in found if axis.omitted is not None}
        reference = next((level for level in levels if level not in baselines), None)
        if reference is None or not found or not found[0][1].places.keys() >= {*levels}:
            return None
        by_group, changing = [], []
        for group, axis, stride in found:
            places = np.array([axis.places[level] for level in (reference, *levels)])
            if axis.omitted is not None:
                shifted = np.where(places > axis.omitted, places - 1, places)
                places = np.where(places == axis.omitted, -1, shifted)
            own = np.arange(group.width)
            first = group.start + own[own // stride % len(axis) == 0]
            by_group.append(np.where(places[:, None] < 0, -1, first + places[:, None] * stride))
            changing.append(part.columns[group.start + own] + 1)
        positions = np.hstack(by_group)
        targets = np.where(positions[1:] < 0, 0, part.columns[positions[1:]] + 1)
        return cls(part, factor, reference, positions[0], targets, np.concatenate(changing))

    def entries(self, chunk: Chunk, held: GivenLevels) -> Floats:
        """Rows × entries: the products of whatever the category multiplies."""
        design, count = self.part.design, len(self.sources)
        held = {**held, self.factor: ([self.reference], np.zeros(len(chunk), dtype=np.intp))}
        chosen = np.zeros((1 + design.width, count))
        chosen[self.sources + 1, np.arange(count)] = 1.0
        return design.matrix_at_levels(chunk, held).matvec(chosen)
