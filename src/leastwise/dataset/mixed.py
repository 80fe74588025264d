"""The passes of a fit with random effects or smooths."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from leastwise import limits
from leastwise.dataset.dataset import Dataset, admit_rows, admit_with_census, as_least_squares
from leastwise.dataset.tables import TableCoder
from leastwise.errors import DataError
from leastwise.formula import FormulaDesign, SeenLevels
from leastwise.formula.groupings import CodedGrouping
from leastwise.formula.values.layout import Layout
from leastwise.formula.values.learning import saturate_pieces
from leastwise.matrix.groups import GroupedBatch
from leastwise.running.stream import Stream
from leastwise.sources import Chunk
from leastwise.summaries.census import Census
from leastwise.summaries.mixed import MixedSums


def _too_wide() -> DataError:
    return DataError(
        f"with random effects or smooths, the terms may have up to {limits.MIXED_COLUMNS:,} "
        "columns, and these have more.\nMake a category of many levels a random effect, "
        "(1 | column), and give smooths fewer knots."
    )


def summarise_mixed(data: Dataset) -> tuple[Dataset, MixedSums]:
    """Survey and sum in one pass. The sums have a column for every level, baselines too."""
    assert isinstance(data.coder, TableCoder)
    census, levels, sums = data.pieces.sum(partial(_summarise, data.coder))
    return data.with_census(census, levels), sums


def sums_of_design(sums: MixedSums, design: FormulaDesign) -> MixedSums:
    """With just its columns."""
    sums = sums.select(design.keys)
    for place, one in enumerate(design.coded_groupings):
        sums = sums.with_group_columns(place, one.layout.keys())
    return sums


def grouped_batches(data: Dataset) -> Stream[GroupedBatch]:
    """For rows whose levels are known. Any fitted effects are left out of the offset."""
    coder = data.coder
    assert isinstance(coder, TableCoder)
    if coder.design.width > limits.MIXED_COLUMNS:
        raise _too_wide()
    coder = replace(coder, design=replace(coder.design, random_effects=None))
    return data.pieces.map(partial(admit_rows, coder)).map(partial(_grouped_batch, coder))


def _grouped_batch(coder: TableCoder, chunk: Chunk) -> GroupedBatch:
    evaluation = coder.design.evaluation(chunk)
    groups = tuple(one.rows(evaluation) for one in coder.design.coded_groupings)
    return GroupedBatch(coder.batch(chunk), groups)


def _summarise(coder: TableCoder, chunk: Chunk) -> tuple[Census, SeenLevels, MixedSums]:
    chunk, census = admit_with_census(coder, chunk)
    batch, keys, levels = coder.saturated_batch(chunk, False, limits.MIXED_COLUMNS)
    if batch is None:
        raise _too_wide()
    evaluation, labels, groups = coder.design.evaluation(chunk), {}, []
    for one in coder.design.groupings:
        labels[one.key] = one.labels(evaluation)
        layout = Layout(saturate_pieces(one.pieces, {}), levels)
        groups.append(CodedGrouping(one, labels[one.key], layout).rows(evaluation))
    rows = GroupedBatch(as_least_squares(coder, batch), tuple(groups))
    return census, replace(levels, groupings=labels), MixedSums.of(rows, keys)
