"""Counting the levels that a chunk has of each factor."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Ints
from leastwise.errors import DataError, listed, quoted
from leastwise.formula.calculator import OUTSIDE
from leastwise.formula.evaluation import Evaluation
from leastwise.formula.factors import Factor, Role
from leastwise.formula.labels import spelled
from leastwise.formula.levels import ListedLevels, SeenLevels
from leastwise.sources.table import Kind
from leastwise.transforms.categories import MISSING, OTHER, Level


def count_levels(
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
        level, *known = (spelled(one, factor.kind) for one in (levels[codes[row]], *factor.steps))
        raise DataError(
            f"{factor.subject} has {quoted(level)} at {evaluation.chunk.locate(row)}, which is not "
            f"among its levels {listed(known)}.\nAdd it to the list, or correct the cell."
        )
