"""The first pass of an iterative fit. It finds the levels, and spares the later passes what it can.

Where few rows are distinct, they stand for the rest. Otherwise each piece makes a batch by its own
levels. As a rule those are the levels of all, and then the table need not be read again.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

from leastwise import tuning
from leastwise.dataset.dataset import Dataset, KeptBatches, admit_with_census
from leastwise.dataset.repeats import DistinctRows, with_copies, without_repeats
from leastwise.dataset.tables import TableCoder
from leastwise.errors import DataError
from leastwise.formula import FormulaDesign, SeenLevels
from leastwise.matrix import Batch
from leastwise.running.spool import Spool
from leastwise.running.stream import merge_all, stream_of_spool
from leastwise.sources import Chunk
from leastwise.summaries.census import Census

Findings = tuple[Census, SeenLevels, DistinctRows]
Draft = tuple[FormulaDesign, Batch]


@dataclass(eq=False)
class _Drafts:
    """The batches so far, for as long as all have the same columns."""

    are_wanted: bool
    design: FormulaDesign | None = None
    batches: Spool[Batch] = field(default_factory=Spool)

    def add(self, findings: Findings, draft: Draft | None) -> Findings:
        if draft and self.are_wanted and _code_alike(self.design or draft[0], draft[0]):
            self.design, batch = draft
            self.batches.append(batch, batch.nbytes)
        elif findings[0].rows:
            self.are_wanted, self.design, self.batches = False, None, Spool()
        return findings


def find_levels_for_many_passes(data: Dataset, keeps_order: bool) -> Dataset:
    coder, rows = data.coder, data.pieces.expected_rows
    if data.known_census or not isinstance(coder, TableCoder) or (rows and rows < tuning.MANY_ROWS):
        return data.find_levels()
    drafts = _Drafts(are_wanted=data.pieces.runner is None)
    if drafts.are_wanted:
        looks = data.pieces.map(partial(_survey_and_draft, coder, keeps_order, drafts))
        census, levels, distinct = merge_all(drafts.add(*look) for look in looks)
    else:
        census, levels, distinct = data.pieces.sum(partial(_findings, coder, keeps_order))
    data = without_repeats(data, distinct, census).with_census(census, levels)
    assert isinstance(data.design, FormulaDesign)
    if not (drafts.design and _code_alike(drafts.design, data.design)):
        return data
    return replace(data, kept=KeptBatches(data.pieces, data.coder, stream_of_spool(drafts.batches)))


def _survey(coder: TableCoder, keeps_order: bool, chunk: Chunk) -> tuple[Chunk, Findings]:
    chunk, census = admit_with_census(coder, chunk)
    found = DistinctRows(None)
    if not keeps_order:
        found = DistinctRows.of(chunk, coder.roles.get("frequency"))
    if found.chunk is None:
        return chunk, (census, coder.levels_in(chunk), found)
    return chunk, (census, with_copies(coder).levels_in(found.chunk), found)


def _findings(coder: TableCoder, keeps_order: bool, chunk: Chunk) -> Findings:
    return _survey(coder, keeps_order, chunk)[1]


def _survey_and_draft(
    coder: TableCoder, keeps_order: bool, drafts: _Drafts, chunk: Chunk
) -> tuple[Findings, Draft | None]:
    chunk, findings = _survey(coder, keeps_order, chunk)
    _, levels, distinct = findings
    if not (drafts.are_wanted and len(chunk)) or distinct.chunk is not None:
        return findings, None
    try:
        own = replace(coder, design=coder.design.with_levels(levels))
        return findings, (own.design, own.batch(chunk))
    except DataError:  # these rows may lack a class; a true fault will come up again
        return findings, None


def _code_alike(first: FormulaDesign, second: FormulaDesign) -> bool:
    def coding(design: FormulaDesign) -> tuple[object, ...]:
        axes = [(axis.labels, axis.omitted) for axis in design.layout.axes]
        return axes, design.classes, set(design.levels.of(design.outcome.key).counts)

    # An average over the levels depends on their counts.
    return coding(first) == coding(second) and not any(one.averages for one in first.factors)
