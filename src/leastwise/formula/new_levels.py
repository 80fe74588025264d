"""The rows that have levels, or combinations of them, that training never saw."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.arrays import Mask
from leastwise.errors import DataError, nearest, option, quoted
from leastwise.formula.base import Design
from leastwise.formula.design import FormulaDesign
from leastwise.formula.values.evaluation import Evaluation
from leastwise.formula.values.factors import Factor
from leastwise.formula.values.labels import spell_level
from leastwise.sources.table import Chunk
from leastwise.transforms.categories import MISSING, OTHER


def unseen_rows(design: Design, chunk: Chunk) -> Mask:
    """Those that `matrix` would refuse for a level, and those of a new group."""
    if not isinstance(design, FormulaDesign):
        return np.zeros(len(chunk), dtype=np.bool_)
    evaluation = design.evaluation(chunk)
    mask = np.zeros(len(chunk), dtype=bool)
    layouts = design.layout, *(one.layout for one in design.coded_groupings)
    for axis in (axis for layout in layouts for axis in layout.axes):
        if axis.factor.has_levels and not axis.factor.averages:
            places, codes = evaluation.places(axis)
            mask |= (places < 0).take(codes)
    for is_new in new_groups(design, chunk).values():
        mask |= is_new
    if design.absorbed:
        mask |= (design.codes(chunk, is_strict=False) < 0).any(axis=1)
    return mask


def unsettled_rows(design: FormulaDesign, chunk: Chunk) -> Mask:
    """The rows whose absorbed levels the fit saw, and yet whose score it leaves open."""
    assert design.effects is not None
    codes = design.codes(chunk, is_strict=False)
    is_unsettled = np.isnan(design.effects.of_rows(codes))
    for direction in design.effects.free:
        x = None if direction.slopes is None else design.matrix(chunk)
        is_unsettled |= direction.moves(codes, x)
    return np.asarray(is_unsettled & (codes >= 0).all(axis=1))


def new_levels(design: FormulaDesign, chunk: Chunk) -> dict[Factor, Mask]:
    """For each category that can predict new levels, any rows that have one. A gap is none."""
    if not (factors := [one for one in design.factors if one.averages]):
        return {}
    evaluation, found = _unpooled_evaluation(design, chunk), {}
    for factor in factors:
        levels, codes = evaluation.labels(factor)
        seen = design.states.common.get(factor.key, design.levels.of(factor.key).counts)
        is_new = np.array([one != MISSING and one not in seen for one in levels], dtype=np.bool_)
        if is_new.any():
            found[factor] = is_new.take(codes)
    return found


def new_groups(design: Design, chunk: Chunk) -> dict[str, Mask]:
    """For each grouping of random effects, any rows in a level that the fit never saw."""
    if not (isinstance(design, FormulaDesign) and design.groupings):
        return {}
    evaluation = design.evaluation(chunk)
    found = {one.name: one.codes(evaluation) < 0 for one in design.coded_groupings}
    return {name: is_new for name, is_new in found.items() if is_new.any()}


def refuse_new_levels(design: FormulaDesign, chunk: Chunk) -> None:
    for name, is_new in new_groups(design, chunk).items():
        raise DataError(
            f"{quoted(name)} has a level at {chunk.locate(int(is_new.argmax()))} that the fit "
            f"never saw.\nCorrect the cell, or leave out {option('unseen')} to have it predicted "
            "with effects of 0."
        )
    for factor, is_new in new_levels(design, chunk).items():
        row = int(is_new.argmax())
        levels, codes = _unpooled_evaluation(design, chunk).labels(factor)
        level = spell_level(levels[codes[row]], factor.kind)
        fitted = (
            one for one in design.levels.of(factor.key).in_order() if one not in (MISSING, OTHER)
        )
        known = [spell_level(one, factor.kind) for one in fitted][:2000]
        raise DataError(
            f"{factor.subject} has {quoted(level)} at {chunk.locate(row)}, a level that the fit "
            f"never saw.\n{nearest(level, known)} Correct the cell, or leave out "
            f"{option('unseen')} to have it predicted."
        )


def _unpooled_evaluation(design: FormulaDesign, chunk: Chunk) -> Evaluation:
    """In which each rare level has its own name."""
    return Evaluation(chunk, design.types, replace(design.states, common={}))
