"""Levels that training never saw, in the categories that have a prediction for them anyway."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Mask
from leastwise.errors import DataError, nearest, option, quoted
from leastwise.formula.design import FormulaDesign
from leastwise.formula.evaluation import Evaluation
from leastwise.formula.factors import Factor
from leastwise.formula.filling import Common
from leastwise.formula.labels import spelled
from leastwise.sources.table import Chunk
from leastwise.transforms.categories import MISSING, OTHER


def new_levels(design: FormulaDesign, chunk: Chunk) -> dict[Factor, Mask]:
    """The rows that have one, for each category that has any. A gap is no level."""
    if not (factors := [one for one in design.factors if one.averages]):
        return {}
    evaluation, found = _unpooled(design, chunk), {}
    for factor in factors:
        levels, codes = evaluation.labels(factor)
        seen = (
            design.states[factor.key] if factor.min_count else design.levels.of(factor.key).counts
        )
        is_new = np.array([one != MISSING and one not in seen for one in levels], dtype=np.bool_)
        if is_new.any():
            found[factor] = is_new.take(codes)
    return found


def refuse_new_levels(design: FormulaDesign, chunk: Chunk) -> None:
    for factor, is_new in new_levels(design, chunk).items():
        row = int(is_new.argmax())
        levels, codes = _unpooled(design, chunk).labels(factor)
        level = spelled(levels[codes[row]], factor.kind)
        fitted = (
            one for one in design.levels.of(factor.key).in_order() if one not in (MISSING, OTHER)
        )
        known = [spelled(one, factor.kind) for one in fitted][:2000]
        raise DataError(
            f"{factor.subject} has {quoted(level)} at {chunk.locate(row)}, a level that the fit "
            f"never saw.\n{nearest(level, known)} Correct the cell, or leave out "
            f"{option('unseen')} to have it predicted."
        )


def _unpooled(design: FormulaDesign, chunk: Chunk) -> Evaluation:
    """In which each rare level has its own name."""
    states = {key: one for key, one in design.states.items() if not isinstance(one, Common)}
    return Evaluation(chunk, design.types, states)
