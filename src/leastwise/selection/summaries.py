"""The pass that summarises every fold, for every formula, at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Ints
from leastwise.dataset.dataset import as_least_squares
from leastwise.dataset.tables import TableCoder
from leastwise.formula import FormulaDesign, SeenLevels
from leastwise.formula.counting import levels_in_each
from leastwise.formula.language.syntax import columns
from leastwise.formula.pooling import pool_formulas
from leastwise.formula.training import train_for_pooling
from leastwise.running.stream import Stream, merge, merge_all
from leastwise.selection.folds import Folds
from leastwise.sources import Chunk
from leastwise.summaries import CrossProducts

# The most that the cross-products of all folds may hold between them.
SUMMED_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class FoldSummary:
    """What some rows show of one formula. The last two are for least squares alone."""

    rows: int
    levels: SeenLevels
    products: CrossProducts | None = None  # of the columns as learned from all the rows
    # With `center`, `scale` and `poly` learned from these rows.
    design: FormulaDesign | None = None

    def __add__(self, other: FoldSummary) -> FoldSummary:
        return FoldSummary(
            self.rows + other.rows,
            self.levels + other.levels,
            self.products + other.products if self.products and other.products else None,
            pool_formulas(self.design, other.design) if self.design and other.design else None,
        )


@dataclass(frozen=True, eq=False)
class FoldSummaries:
    by_fold: dict[int, FoldSummary]

    def __add__(self, other: FoldSummaries) -> FoldSummaries:
        return FoldSummaries(merge(self.by_fold, other.by_fold)).within_budget()

    def within_budget(self) -> FoldSummaries:
        """Without any cross-products, once they are too large for some fold or for all together."""
        sums = [summary.products for summary in self.by_fold.values() if summary.products]
        width = len({key for products in sums for key in products.keys})
        if not sums or (len(sums) == len(self.by_fold) and len(sums) * width**2 <= SUMMED_CELLS):
            return self
        return FoldSummaries(
            {k: FoldSummary(one.rows, one.levels) for k, one in self.by_fold.items()}
        )

    @property
    def has_products(self) -> bool:
        return all(summary.products for summary in self.by_fold.values())

    @cached_property
    def whole(self) -> FoldSummary:
        return merge_all(self.by_fold[fold] for fold in sorted(self.by_fold))

    def training(self, rule: Folds) -> Iterator[tuple[int, FoldSummary]]:
        """Each tested fold, with the sum of those that predict it: the earlier ones or all others.
        Subtracting it from the whole would cancel digits."""
        folds = sorted(self.by_fold)
        later: list[FoldSummary | None] = [None]
        for fold in reversed(folds[1:]):
            later.append(None if rule.is_forward else merge(self.by_fold[fold], later[-1]))
        earlier = None
        for fold in folds:
            others = merge(earlier, later.pop())
            if rule.is_tested(fold):
                yield fold, others
            earlier = merge(earlier, self.by_fold[fold])


def summarise(
    coders: Sequence[TableCoder], depths: Sequence[int | None], folds: Folds, chunk: Chunk
) -> tuple[FoldSummaries, ...]:
    """A depth is the precision of a formula's cross-products, or None to go without them."""
    order, runs = folds.sort_by_fold(chunk)
    return tuple(
        _summaries(coder, depth, chunk, order, runs).within_budget()
        for coder, depth in zip(coders, depths, strict=True)
    )


def _summaries(
    coder: TableCoder, depth: int | None, chunk: Chunk, order: Ints, runs: dict[int, slice]
) -> FoldSummaries:
    if not runs:
        return FoldSummaries({})
    design, frequency = coder.design, coder.roles.get("frequency")
    levels = levels_in_each(design, chunk, (order[run] for run in runs.values()), frequency)
    summaries = {
        fold: FoldSummary(run.stop - run.start, own)
        for (fold, run), own in zip(runs.items(), levels, strict=True)
    }
    if design.learners and depth is not None:
        names = columns(*design.learners.values())
        frame = chunk.frame[list(dict.fromkeys([*names, frequency or names[0]]))][order]
        places = chunk.positions[order] - chunk.position
        for fold, run in runs.items():
            rows = Stream.of([replace(chunk, frame=frame[run], kept=places[run])])
            summaries[fold] = replace(
                summaries[fold], design=train_for_pooling(design, rows, frequency)
            )
    if depth is not None:
        batch, keys, _ = coder.saturated_batch(
            chunk, depth > 0, math.isqrt(SUMMED_CELLS // len(runs))
        )
        if batch is None:
            return FoldSummaries(summaries)
        groups = np.empty(len(order), dtype=np.int32)
        for group, run in enumerate(runs.values()):
            groups[order[run]] = group
        sums = CrossProducts.by_group(
            as_least_squares(coder, batch), groups, len(runs), depth, keys
        )
        for fold, products in zip(runs, sums, strict=True):
            summaries[fold] = replace(summaries[fold], products=products)
    return FoldSummaries(summaries)
