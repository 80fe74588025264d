"""The penalties of a learned model: each term has its own, and the plain columns share one."""

from __future__ import annotations

from functools import reduce

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.formula.design import FormulaDesign
from leastwise.formula.smooths import smooth_blocks
from leastwise.formula.values.layout import Axis, ColumnGroup
from leastwise.penalty import SmoothBlock
from leastwise.transforms.ramps import Ramp

PLAIN = ""  # the name of the block that the plain columns share
_FEWEST_OWN = 4  # columns; fewer tell too little of their own variance


def shrinkage_blocks(
    design: FormulaDesign, gram: Floats, scales: Floats
) -> tuple[SmoothBlock, ...]:
    """Every column is in one, which has its term's name. `gram` is as for `smooth_blocks`, and
    `scales` are what the columns are divided by."""
    names = (term.name for term in design.coded for _ in term.pieces)
    blocks, is_plain = [], np.zeros(design.width, dtype=np.bool_)
    for name, group in zip(names, design.layout.groups, strict=True):
        columns = np.arange(group.start, group.start + group.width)
        smooths = [axis.factor.smooth for axis in group.axes if axis.factor.smooth]
        if any(isinstance(one, Ramp) for one in smooths):
            blocks.append(_ramp_block(design, name, group))
        elif smooths:
            blocks += smooth_blocks(design, gram, [group])
        elif group.is_sparse and group.width >= _FEWEST_OWN:
            blocks.append(_ridge(name, columns, scales))
        else:
            is_plain[columns] = True
    blocks.append(_ridge(PLAIN, np.flatnonzero(is_plain), scales))
    return tuple(blocks)


def _ridge(name: str, columns: Ints, scales: Floats) -> SmoothBlock:
    costs = np.ones((min(len(columns), 1), len(columns)))
    return SmoothBlock(name, columns, np.diag(1 / scales[columns]), costs, is_centred=False)


def _ramp_block(design: FormulaDesign, name: str, group: ColumnGroup) -> SmoothBlock:
    """The curves of all the levels of a category share one weight."""
    bases, costs, rises = zip(
        *(_directions(design, axis) for axis in group.axes[::-1]), strict=True
    )
    basis, cost = reduce(np.kron, bases), reduce(np.kron, costs)
    rows = None
    if any(one is not None for one in rises):
        both = zip(rises, bases, strict=True)
        rows = reduce(np.kron, (np.eye(len(own)) if it is None else it for it, own in both))
    columns = np.arange(group.start, group.start + group.width)
    penalties = cost[None, cost > 0] if cost.any() else np.zeros((0, 0))
    return SmoothBlock(name, columns, basis[:, cost > 0], penalties, rows, is_centred=False)


def _directions(design: FormulaDesign, axis: Axis) -> tuple[Floats, Floats, Floats | None]:
    if (smooth := axis.factor.smooth) is None:
        return np.eye(len(axis)), np.ones(len(axis)), None
    state = design.states.calls[axis.factor.key]
    basis, costs = smooth.directions(state, np.ones(len(axis)))
    return basis, costs.sum(axis=0) if len(costs) else np.zeros(basis.shape[1]), smooth.rises(state)
