"""Each term's coefficients as they would be if every category were coded to sum to zero."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from leastwise.arrays import Floats
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.layout import Axis, ColumnGroup


def has_full_coding(design: Design) -> bool:
    """Whether some term has a column for every level of a category."""
    groups = design.layout.groups if isinstance(design, FormulaDesign) else []
    return any(
        axis.factor.has_levels and axis.omitted is None for one in groups for axis in one.axes
    )


def sum_coded_rows(design: Design) -> Iterator[Floats]:
    """For each term, a row over the design's columns for each column of its own.

    They compare its levels with each other, averaged equally over the levels of the categories
    that it interacts with. The numbers that it interacts with are held at 0.
    """
    if not isinstance(design, FormulaDesign):
        yield from (np.eye(1, design.width, j) for j in range(design.width))
        return
    by_numbers: dict[frozenset[Factor], list[ColumnGroup]] = {}
    for group in design.layout.groups:
        by_numbers.setdefault(_numbers(group), []).append(group)
    groups = iter(design.layout.groups)
    for term in design.coded:
        own = itertools.islice(groups, len(term.pieces))
        rows = [_rows(group, by_numbers[_numbers(group)], design.width) for group in own]
        yield np.vstack([np.zeros((0, design.width)), *rows])


def _numbers(group: ColumnGroup) -> frozenset[Factor]:
    return frozenset(axis.factor for axis in group.axes if not axis.factor.has_levels)


def _rows(target: ColumnGroup, sources: list[ColumnGroup], width: int) -> Floats:
    """What each source adds is a product with one matrix for each factor."""
    rows, ours = np.zeros((target.width, width)), {axis.factor: axis for axis in target.axes}
    compared = {axis.factor for axis in target.axes if axis.omitted is not None}
    for source in sources:
        theirs = {axis.factor: axis for axis in source.axes}
        if not (source.width and compared <= theirs.keys()):
            continue
        block = np.ones((target.width, source.width))
        for factor in ours | theirs:
            matrix = _transfer(ours.get(factor), theirs.get(factor))
            block *= matrix[np.ix_(_places(target, factor), _places(source, factor))]
        rows[:, source.start : source.start + source.width] = block
    return rows


def _places(group: ColumnGroup, factor: Factor) -> list[int]:
    """For each column of the group, which of the factor's own columns it is a multiple of."""
    for axis, stride in zip(group.axes, group.strides, strict=True):
        if axis.factor == factor:
            return [column // stride % len(axis) for column in range(group.width)]
    return [0] * group.width


def _transfer(target: Axis | None, source: Axis | None) -> Floats:
    """From one factor's columns in the source to its columns in the target."""
    if source is None:
        assert target is not None
        if target.factor.role is Role.ORDINAL:  # what all levels gain is in the first step
            return np.eye(len(target), 1)
        return np.ones((len(target), 1))
    if not source.factor.has_levels:
        return np.eye(len(source))
    count = len(source.labels)
    by_level = np.tri(count) if source.factor.role is Role.ORDINAL else np.eye(count)
    if source.omitted is not None:
        by_level = np.delete(by_level, source.omitted, axis=1)
    if target is None:
        return np.asarray(by_level.mean(axis=0, keepdims=True))
    if source.factor.role is Role.ORDINAL:
        steps = np.diff(by_level, axis=0, prepend=0.0)
        return steps if target.omitted is None else steps[1:]
    if target.omitted is None:
        return by_level
    return np.asarray(np.delete(by_level - by_level[target.omitted], target.omitted, axis=0))
