"""Folds for a partial likelihood, which compares a held-out row with the others of its stratum."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Ints
from leastwise.dataset.dataset import admit_rows
from leastwise.dataset.tables import TableCoder
from leastwise.errors import DataError, option
from leastwise.formula import FormulaDesign
from leastwise.formula.strata import stratum_keys
from leastwise.matrix.keys import combine_keys
from leastwise.running.stream import Stream
from leastwise.selection.distinct import DistinctSample
from leastwise.selection.folds import ByKey, Folds
from leastwise.sources import Chunk

_MOST_SAMPLED = 2**14  # strata
_FEW_ROWS = 5  # of a stratum in a fold: to split it so finely loses many of its comparisons


@dataclass(frozen=True)
class WholeStrata(ByKey):
    design: FormulaDesign

    def keys(self, chunk: Chunk) -> Ints:
        return _keys(self.design, chunk)

    def description(self, count: int) -> str:
        unit = "matched set" if self.design.response.predicts_within_sets else "stratum"
        return f"{count:,}-fold cross-validation, with each {unit} in one fold"


def should_keep_strata_whole(chunks: Stream[Chunk], coder: TableCoder, count: int) -> bool:
    """Matched sets always; other strata if they are small, and enough to fill the folds."""
    if coder.design.response.predicts_within_sets:
        return True
    if not coder.design.strata:
        return False
    strata = chunks.sum(partial(_sizes, coder))
    return strata.distinct >= 2 * count and bool(strata.counts.mean() < _FEW_ROWS * count)


def require_comparisons(chunks: Stream[Chunk], coder: TableCoder, folds: Folds) -> None:
    if coder.design.response.predicts_within_sets:
        # The sample goes by the keys alone, so the three sums are of the same sets.
        sums = chunks.sum(partial(_fold_sums, coder, folds))
        rows, totals, squares = (one.counts for one in sums)
        if (rows * squares > totals**2).any():
            raise DataError(
                "the folds split a matched set, whose rows must be held out together.\n"
                f"Leave out any {option('fold_column')}, {option('time')} or {option('cluster')} "
                "that differs within a set."
            )
        return
    sizes = chunks.sum(partial(_sizes_in_folds, coder, folds)).counts
    if 2 * np.count_nonzero(sizes == 1) > sizes.sum():
        raise DataError(
            "most held-out rows have no other row of their stratum in their fold, so there is "
            "nothing to compare them with.\n"
            f"Use fewer {option('folds')} or, with many strata, name their column as the "
            f"{option('fold_column')}."
        )


def _keys(design: FormulaDesign, chunk: Chunk) -> Ints:
    if not design.strata:
        return np.zeros(len(chunk), dtype=np.int64)
    return stratum_keys(design.strata, design.evaluation(chunk))


def _sizes(coder: TableCoder, chunk: Chunk) -> DistinctSample:
    keys = _keys(coder.design, admit_rows(coder, chunk))
    return DistinctSample.of(_MOST_SAMPLED, keys, keys)


def _keys_and_folds(coder: TableCoder, folds: Folds, chunk: Chunk) -> tuple[Ints, Ints]:
    chunk = admit_rows(coder, chunk)
    return _keys(coder.design, chunk), folds.of(chunk).astype(np.int64)


def _fold_sums(coder: TableCoder, folds: Folds, chunk: Chunk) -> tuple[DistinctSample, ...]:
    """By stratum, the sums of 1, the fold and its square."""
    keys, places = _keys_and_folds(coder, folds, chunk)
    powers = (places.astype(np.float64) ** power for power in range(3))
    return tuple(DistinctSample.of(_MOST_SAMPLED, keys, keys, one) for one in powers)


def _sizes_in_folds(coder: TableCoder, folds: Folds, chunk: Chunk) -> DistinctSample:
    """The rows of each stratum in each tested fold."""
    keys, places = _keys_and_folds(coder, folds, chunk)
    tested = [fold for fold in np.unique(places).tolist() if folds.is_tested(fold)]
    cells = combine_keys([keys, places])[np.isin(places, tested)]
    return DistinctSample.of(_MOST_SAMPLED, cells, cells)
