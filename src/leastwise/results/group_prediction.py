"""Predicting each row by the model of its group."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from leastwise.arrays import Data, Ints
from leastwise.dataset import Given, Needs, Rows, reopen
from leastwise.dataset.groups import Grouping, runs_of, take_chunk_rows
from leastwise.dataset.tables import TableCoder
from leastwise.errors import Caveat, DataError, counted, option, quoted
from leastwise.formula import Design, FormulaDesign
from leastwise.responses.matched import depends_on_set
from leastwise.results.fit import Fit
from leastwise.results.groups import GroupFits
from leastwise.results.prediction import PredictedChunk
from leastwise.results.unreliable import UnreliableRows
from leastwise.sources import Chunk


@dataclass
class GroupPredictions:
    """Iterate for each chunk with its predictions, and what `explain` makes of its rows. After
    that, `warnings` is complete."""

    grouped: GroupFits
    data: Data
    unseen: str = "auto"
    keep: Sequence[str] = ()
    batch_rows: int | None = None
    explain: Callable[[Fit, Rows], pl.DataFrame] | None = None
    warnings: list[Caveat] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[Chunk, pl.Series, pl.DataFrame]]:
        grouped = self.grouped
        first = grouped.fit(grouped.codes[0])
        if first.response.predicts_within_sets:
            raise depends_on_set(
                "cannot be made for all groups at once", "Predict with each group's own model"
            )
        needs = Needs(
            {"by": grouped.columns},
            with_response=False,
            unseen=self.unseen,
            keep=self.keep,
            groups=(grouped.by, grouped.labels),
        )
        data = reopen(first.design, Given(self.data), needs, first.loss, self.batch_rows)
        failed = outside = 0
        grouping = Grouping.of(data)
        for chunk, values, lost, far in data.pieces.map(partial(self._predict, grouping)):
            failed, outside = failed + lost, outside + far
            yield chunk, values, self._explanations(grouping, chunk)
        self.warnings += data.reading_warnings
        if failed:
            self.warnings.append(
                Caveat(
                    "groups_failed",
                    f"there is no prediction for {counted(failed, 'row')} of groups that could not "
                    "be fitted.",
                    "The warnings of the fit say why.",
                )
            )
        if outside:
            self.warnings.append(
                Caveat(
                    "extrapolation",
                    f"extrapolation: {counted(outside, 'cell')} lie well outside the range that "
                    "their group's model was fitted on.",
                    "Predict with that model for details.",
                )
            )

    def _predict(self, grouping: Grouping, whole: Chunk) -> tuple[Chunk, pl.Series, int, int]:
        grouped, together, chunk = self.grouped, self.grouped.together, grouping.members(whole)
        codes = grouping.codes(grouped.labels, chunk)
        if self.unseen != "null" and codes.min(initial=0) < 0:
            row = int(codes.argmin())
            [level] = grouped.by.spell_levels(
                [one.slice(row, 1) for one in grouping.by.cells(chunk)]
            )
            raise DataError(
                f"{quoted(grouped.by.name)} has {quoted(level)} at {chunk.locate(row)}, a group "
                f"that the fit never saw.\nCorrect the cell, or pass {option('unseen', 'null')}."
            )
        values = np.full(len(whole), None if self.are_labels else np.nan)
        is_lost, outside = np.isin(codes, list(grouped.failed)), 0
        is_alone = (codes >= 0) & ~is_lost
        if together:
            is_shared = is_alone & together.is_solved[codes]
            rows = _rows_under_design(grouping.coder, together.design, chunk.filter(is_shared))
            own = grouping.codes(grouped.labels, rows.used)
            coef, x = together.solutions.coef[own], rows.batch.x.to_numpy()
            scores = rows.batch.with_offset(coef[:, 0] + np.einsum("ij,ij->i", x, coef[:, 1:]))
            values[_places(whole, rows.used)], is_alone = scores, is_alone & ~is_shared
            outside += together.outside(own, rows)
        for code, places in runs_of(np.where(is_alone, codes, -1)):
            if code >= 0:
                fit = grouped.fits[code]
                rows = _rows_under_design(
                    grouping.coder, fit.design, take_chunk_rows(chunk, places)
                )
                found = PredictedChunk(fit, rows, fit.scores(rows.batch))
                values[_places(whole, rows.read)] = found.values()
                outside += UnreliableRows.of(fit, rows).outside.total()
        column = values.tolist() if self.are_labels else values
        return whole, pl.Series("prediction", column, nan_to_null=True), int(is_lost.sum()), outside

    def _explanations(self, grouping: Grouping, whole: Chunk) -> pl.DataFrame:
        if self.explain is None:
            return pl.DataFrame()
        grouped, chunk = self.grouped, grouping.members(whole)
        codes = grouping.codes(grouped.labels, chunk)
        runs = [run for run in runs_of(codes) if run[0] >= 0 and run[0] not in grouped.failed]
        frames, sources, count = [], np.full(len(whole), -1), 0
        for code, places in runs or [(grouped.codes[0], np.arange(0))]:
            fit = grouped.fit(code)
            rows = _rows_under_design(grouping.coder, fit.design, take_chunk_rows(chunk, places))
            frames.append(self.explain(fit, rows))
            sources[_places(whole, rows.read)] = count + np.arange(len(places))
            count += len(places)
        return pl.concat([*frames, frames[0].clear(1)], how="diagonal")[sources]

    @cached_property
    def are_labels(self) -> bool:
        return any(fit.design.classes for fit in self.grouped.fits.values())


def _rows_under_design(coder: TableCoder, design: Design, chunk: Chunk) -> Rows:
    assert isinstance(design, FormulaDesign)
    return Rows.of(replace(coder, design=design), chunk)


def _places(whole: Chunk, part: Chunk) -> Ints:
    return part.positions - whole.position
