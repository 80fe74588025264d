"""Counting the levels that a chunk has of each category of a design."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from leastwise.arrays import Ints
from leastwise.errors import DataError, choices, quoted
from leastwise.formula import response
from leastwise.formula.design import FormulaDesign
from leastwise.formula.values import level_checks
from leastwise.formula.values.assembly import assemble
from leastwise.formula.values.calculator import OUTSIDE
from leastwise.formula.values.evaluation import Evaluation
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.labels import spell_level
from leastwise.formula.values.layout import Layout
from leastwise.formula.values.levels import ListedLevels, SeenLevels
from leastwise.matrix import Matrix
from leastwise.sources.table import Chunk, Kind
from leastwise.transforms.categories import MISSING, OTHER, Level


def levels_in(design: FormulaDesign, chunk: Chunk, frequency: str | None = None) -> SeenLevels:
    evaluation = design.evaluation(chunk)
    absorbed = {one.key: one.labels(evaluation) for one in design.absorbed}
    groupings = {one.key: one.labels(evaluation) for one in design.groupings}
    return replace(_levels(design, evaluation, frequency), absorbed=absorbed, groupings=groupings)


def levels_in_each(
    design: FormulaDesign, chunk: Chunk, shares: Iterable[Ints], frequency: str | None
) -> list[SeenLevels]:
    """Of several sets of its rows, with the chunk's labels told apart only once."""
    evaluation = design.evaluation(chunk)
    cells = [(one, one.cells(evaluation)) for one in design.groupings]

    def levels_of(rows: Ints) -> SeenLevels:
        levels = _levels(design, evaluation, frequency, rows)
        groupings = {
            one.key: one.category.labels_of([column.gather(rows) for column in own])
            for one, own in cells
        }
        return replace(levels, groupings=groupings) if groupings else levels

    return list(map(levels_of, shares))


def saturated_matrix(
    design: FormulaDesign,
    chunk: Chunk,
    *,
    precise: bool = False,
    data_rows: float | None = None,
    most_columns: int | None = None,
    frequency: str | None = None,
) -> tuple[list[str], Matrix | None, SeenLevels]:
    """A column for every level in the chunk, so that it can be summed before the other
    chunks' levels are known. Any column of the final design is among these, or is 0 here.
    There is no matrix if it would have more than `most_columns`."""
    evaluation = design.evaluation(chunk, precise)
    levels = _levels(design, evaluation, frequency)
    layout = Layout(design.saturated_pieces, levels)
    if most_columns is not None and layout.width > most_columns:
        return [], None, levels
    level_checks.check_width(layout)
    return layout.keys(), assemble(layout, evaluation, data_rows), levels


def _levels(
    design: FormulaDesign,
    evaluation: Evaluation,
    frequency: str | None,
    rows: Ints | slice = slice(None),
) -> SeenLevels:
    factors = design.factors if design.may_be_shares else [design.outcome, *design.factors]
    levels = _count(evaluation, factors, rows, frequency)
    if design.may_be_shares:
        return levels + response.first_values(design.outcome, evaluation, rows)
    if response.has_events(design.outcome):
        return levels + response.event_levels(design.outcome, evaluation, rows)
    level_checks.check_classes(design.outcome, levels)
    return levels


def _count(
    evaluation: Evaluation, factors: list[Factor], rows: Ints | slice, frequency: str | None
) -> SeenLevels:
    found, widths = {}, {}
    copies = None if frequency is None else evaluation.chunk.frame[frequency].to_numpy()[rows]
    for factor in factors:
        if factor.role is Role.SPARSE:
            lengths, places, _ = evaluation.entries(factor)
            is_meant = np.zeros(len(lengths), dtype=np.bool_)
            is_meant[rows] = True
            widths[factor.key] = int(places[np.repeat(is_meant, lengths)].max(initial=-1)) + 1
        elif factor.has_levels:
            levels, codes = evaluation.labels(factor)
            totals = np.bincount(codes[rows], copies).astype(int).tolist()
            counts = {level: count for level, count in zip(levels, totals, strict=False) if count}
            declared: tuple[Level, ...] = ()
            if factor.role is Role.CATEGORY and factor.steps:
                _check_listed(evaluation, factor)
                declared = factor.steps
            elif factor.kind is Kind.TEXT:
                declared = evaluation.declared_order(factor.node)
            if OUTSIDE in counts:
                evaluation.texts(factor.node, is_strict=True)  # to refuse it, by its row
            found[factor.key] = ListedLevels(counts, declared)
    return SeenLevels(found, widths)


def _check_listed(evaluation: Evaluation, factor: Factor) -> None:
    levels, codes = evaluation.labels(factor)
    made_up = (MISSING, OTHER) if factor.averages else ()
    is_listed = np.array([level in (*factor.steps, *made_up) for level in levels], dtype=np.bool_)
    if not is_listed.all():
        row = int(is_listed[codes].argmin())
        level, *known = (
            spell_level(one, factor.kind) for one in (levels[codes[row]], *factor.steps)
        )
        raise DataError(
            f"{factor.subject} has {quoted(level)} at {evaluation.chunk.locate(row)}, which is not "
            f"among its levels {choices(known, 'and')}.\nAdd it to the list, or correct the cell."
        )
