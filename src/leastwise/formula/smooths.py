"""The penalties of a design's smooths. Each level of a category that one multiplies has its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.errors import DataError, quoted
from leastwise.formula.design import FormulaDesign
from leastwise.formula.values.factors import Factor
from leastwise.formula.values.layout import ColumnGroup
from leastwise.penalty import SmoothBlock

_MOST_CURVES = 200  # of one term
_ROUNDING = 1e-12  # of a sum of squares


@dataclass(frozen=True, eq=False)
class SmoothColumns:
    """One curve or surface of a design."""

    name: str
    factor: Factor
    columns: Ints  # of x
    group: ColumnGroup


def smooths_of(design: FormulaDesign) -> list[SmoothColumns]:
    return [one for group in design.layout.groups for one in _smooths_in(group)]


def smooth_blocks(
    design: FormulaDesign, gram: Floats, groups: Sequence[ColumnGroup] | None = None
) -> tuple[SmoothBlock, ...]:
    """`gram` is Σ w x xᵀ. Over those rows, each direction is made orthogonal to the free ones
    before it: so a curve averages 0, and bends without a trend."""
    blocks = []
    for group in groups or design.layout.groups:
        if not (curves := list(_smooths_in(group))):
            continue
        factor = curves[0].factor
        smooth, state = factor.smooth, design.states.calls[factor.key]
        assert smooth is not None
        pooled = np.sum([gram[np.ix_(one.columns, one.columns)] for one in curves], axis=0)
        # A row's B-splines add up to 1, so the sums of the cross-products are the columns' own.
        basis, penalties = smooth.directions(state, pooled.sum(axis=1) + np.finfo(float).tiny)
        is_free, sizes = penalties.sum(axis=0) == 0, pooled.diagonal() @ basis**2
        for j in np.flatnonzero(is_free):
            products, later = basis[:, j] @ pooled @ basis, ~is_free
            later[j + 1 :] = True
            if products[j] > _ROUNDING * np.trace(pooled) * np.max(basis[:, j] ** 2):
                basis[:, later] -= np.outer(basis[:, j], products[later] / products[j])
        # Rows that can show no bend, as on two values, would leave its weight to rounding.
        if (((pooled @ basis) * basis).sum(axis=0) <= _ROUNDING * sizes)[~is_free].all():
            basis, penalties = basis[:, is_free], penalties[:0, is_free]
        rises = smooth.rises(state)
        blocks += [SmoothBlock(one.name, one.columns, basis, penalties, rises) for one in curves]
    return tuple(blocks)


def _smooths_in(group: ColumnGroup) -> Iterator[SmoothColumns]:
    for place, axis in enumerate(group.axes):
        if axis.factor.smooth is None or not group.width:
            continue
        shape = [len(one) for one in group.axes]
        table = np.moveaxis(np.arange(group.width).reshape(shape, order="F"), place, 0)
        curves = table.reshape(len(axis), -1, order="F").T
        if len(curves) > _MOST_CURVES:
            raise DataError(
                f"{quoted(axis.factor.name)} would have {len(curves):,} curves, and the limit is "
                f"{_MOST_CURVES}.\nFor a slope in a number z that changes with x, write s(x):z; "
                "for many groups, s(x) + (x | group)."
            )
        for columns in curves:
            steps = zip(group.axes, group.strides, strict=True)
            names = (
                one.factor.name if one is axis else one.name(columns[0] // stride % len(one))
                for one, stride in steps
            )
            yield SmoothColumns(":".join(names), axis.factor, group.start + columns, group)
