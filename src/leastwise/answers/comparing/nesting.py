"""Whether one model is a special case of another, judged from their designs alone."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.errors import DataError
from leastwise.formula import FormulaDesign, Term
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.language.syntax import Name
from leastwise.formula.values.layout import axis_of
from leastwise.results import Fit
from leastwise.sources import Chunk
from leastwise.transforms.categories import MISSING, OTHER

_SPARE_ROWS = 1_000
_ROUNDING = 1e-7  # of a column's length


def is_nested(smaller: Fit, larger: Fit) -> bool:
    """Whether the larger design spans the smaller, whatever the rows.

    Terms that both have settle it. Any other is tried on made-up rows, which shows that
    `I(a + b)` lies within `a + b`, and `x` within `poly(x, 2)` only beside a constant.
    """
    ours, theirs = smaller.design, larger.design
    if not (isinstance(ours, FormulaDesign) and isinstance(theirs, FormulaDesign)):
        return ours.width <= theirs.width and (theirs.intercept or not ours.intercept)
    rows = partial(_made_up_rows, smaller, larger)
    sides = (0,) if ours.sides is None and theirs.sides is None else (0, 1)
    return all(_is_within(ours.on_side(side), theirs.on_side(side), rows) for side in sides)


def _is_within(
    ours: FormulaDesign, theirs: FormulaDesign, made_up_rows: Callable[[], pl.DataFrame]
) -> bool:
    if not {*ours.inputs} <= {*theirs.inputs}:
        return False
    if not all(has_category(theirs, one) for one in ours.absorbed):
        return False
    others = [term for term in ours.terms if not has_term(theirs, term)]
    if not others and (theirs.has_constant or not ours.has_constant):
        return True
    if ours.is_wide or theirs.is_wide or theirs.width > tuning.GRAM_COLUMNS:
        return False
    frame = made_up_rows()
    known = [term for term in theirs.terms if {*term.inputs} <= {*frame.columns}]
    if not all({*term.inputs} <= {*frame.columns} for term in others):
        return False
    try:
        return _spans(_columns(theirs, known, frame), _columns(ours, others, frame))
    except DataError:  # the rows are outside the domain of some function
        return False


def has_term(design: FormulaDesign, term: Term) -> bool:
    if any({*one.factors} == {*term.factors} for one in design.terms):
        return True
    return any({*term.inputs} <= _plain_inputs(one) for one in design.absorbed)


def has_category(design: FormulaDesign, category: Absorbed) -> bool:
    """Whether the design has an effect for each of its levels."""
    inputs = {name for one in category.factors for name in one.inputs}
    finer = [_plain_inputs(one) for one in design.absorbed]
    for term in design.coded:
        if all(one.has_levels and isinstance(one.node, Name) for one in term.factors):
            finer.append({*term.inputs})
    return any(one.key == category.key for one in design.absorbed) or any(
        map(inputs.issubset, finer)
    )


def _plain_inputs(category: Absorbed) -> set[str]:
    return {one.inputs[0] for one in category.factors if isinstance(one.node, Name)}


def _made_up_rows(smaller: Fit, larger: Fit) -> pl.DataFrame:
    """Of the inputs whose levels or range the fits know, each drawn independently."""
    rng, rows = np.random.default_rng(0), 4 * larger.design.width + _SPARE_ROWS
    columns = {}
    if (extent := larger.census.extent) is not None:
        for name, low, high in zip(
            larger.design.numeric_inputs, extent.low, extent.high, strict=False
        ):
            # Both ends, and many values near each: knots and breaks crowd where the data do.
            shares = np.where(rng.random(rows) < 0.5, rng.random(rows), rng.random(rows) ** 8)
            shares[rng.random(rows) < 0.02] = 0.0
            is_low, steps = rng.random(rows) < 0.5, shares * (high - low)
            columns[name] = pl.Series(np.where(is_low, low + steps, high - steps))
    for design in (smaller.design, larger.design):
        for one in design.factors:
            if one.has_levels and isinstance(one.node, Name):
                labels = [
                    it for it in axis_of(one, design.levels).labels if it not in (MISSING, OTHER)
                ]
                levels = pl.Series(labels, strict=False)
                if levels.dtype != pl.String:
                    levels = levels.cast(pl.Float64)
                columns[one.inputs[0]] = levels.gather(rng.permutation(rows) % len(levels))
    return pl.DataFrame(columns)


def _columns(design: FormulaDesign, terms: list[Term], frame: pl.DataFrame) -> Floats:
    """Of these terms and any constant, each of length 1 unless it is empty."""
    columns = [np.ones((frame.height, int(design.has_constant)))]
    if terms:
        own = design.with_terms([term.name for term in terms])
        columns.append(own.matrix(Chunk(frame, "made-up rows", 0, 0)).to_numpy())
    matrix = np.hstack(columns)
    lengths = np.linalg.norm(matrix, axis=0)
    return np.asarray(matrix / np.where(lengths, lengths, 1.0))


def _spans(columns: Floats, others: Floats) -> bool:
    """An empty column shows nothing: the made-up rows have missed where it is not 0."""
    left = others - columns @ np.linalg.lstsq(columns, others)[0]
    spreads = others.std(axis=0) * np.sqrt(len(others))
    sizes = np.where(spreads > 1e-12, spreads, 1.0)  # a large mean must not hide a misfit
    is_spanned = np.linalg.norm(left, axis=0) <= _ROUNDING * sizes + 1e-13
    return bool(others.any(axis=0).all() and is_spanned.all())
