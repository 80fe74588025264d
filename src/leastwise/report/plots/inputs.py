"""A model as a function of its raw inputs, so that it can be asked about rows that never were."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.errors import UsageError, nearest, quoted
from leastwise.formula import FormulaDesign
from leastwise.formula.new_levels import unseen_rows
from leastwise.formula.values.labels import cell_level, spell_level
from leastwise.inference.distributions import critical_value
from leastwise.matrix import Batch, Roles
from leastwise.report.cells import format_number
from leastwise.responses.base import spread_out
from leastwise.results import Fit
from leastwise.results.outcomes import confidence_ends, has_intervals
from leastwise.sources import Chunk, Kind
from leastwise.transforms.categories import MISSING, Level

_MOST_COLUMNS_RANKED = 5_000
_CELLS_RANKED_ON = 2**21


@dataclass(frozen=True)
class Inputs:
    """There are none for a model of words or sparse columns, which no axis could show."""

    fit: Fit

    @cached_property
    def names(self) -> list[str]:
        return [] if self.fit.design.is_wide else list(self.fit.design.inputs)

    @cached_property
    def categories(self) -> list[str]:
        return list(self.fit.design.category_inputs) if self.names else []

    @cached_property
    def numbers(self) -> list[str]:
        return [name for name in self.names if name not in self.categories]

    def of_groups(self, names: Collection[str]) -> Inputs:
        """With random effects only in the groupings that these inputs pick out. In the others, a
        row is of a typical group, whose effects are 0."""
        design = self.fit.design
        if not isinstance(design, FormulaDesign) or not design.random_effects:
            return self
        reads = [
            {it for one in own.category.factors for it in one.inputs} for own in design.groupings
        ]
        shown = set(names)
        for name in names:  # a nested level is one only within those above it
            shown |= min((own for own in reads if name in own), key=len, default=set())
        is_kept = [own <= shown for own in reads]
        design = replace(
            design,
            groupings=tuple(compress(design.groupings, is_kept)),
            random_effects=tuple(compress(design.random_effects, is_kept)) or None,
        )
        return Inputs(replace(self.fit, design=design))

    def find(self, name: str) -> str:
        """The input of this name, or the one input of the term of this name."""
        terms = self.fit.design.terms
        known = {term.name: term.inputs[0] for term in terms if len(term.inputs) == 1}
        known |= {one: one for one in self.names}
        if not isinstance(name, str):
            raise UsageError(
                "the name of an input comes first, and then the data.\n"
                f"Write plot.effect({quoted(self.names[0])}, data)."
            )
        if name not in known:
            raise UsageError(f"the model has no input {quoted(name)}.\n{nearest(name, known)}")
        return known[name]

    def format_level(self, name: str, value: Level | None) -> str:
        kind = self.fit.design.kind(name)
        return MISSING if value is None else spell_level(cell_level(value, kind), kind)

    def format_value(self, cell: pl.Series) -> str:
        """`age = 31`, from the first value of an input's column."""
        name, value = cell.name, cell[0]
        if name in self.categories or value is None:
            return f"{name} = {self.format_level(name, value)}"
        if self.fit.design.kind(name) is Kind.DATE:  # in days from 1970
            moment = np.datetime64(round(value * 86_400), "s")
            return f"{name} = {np.datetime_as_string(moment, 'auto')}"
        return f"{name} = {value:.0f}" if value % 1 == 0 else f"{name} = {format_number(value)}"

    def predict(self, rows: pl.DataFrame) -> Floats:
        """Scores. A made-up row can have a level that the fit never saw: its figures are NaN."""
        batch, is_known = self._batch_of(rows)
        return spread_out(self.fit.scores(batch), is_known, np.nan)

    def band(self, rows: pl.DataFrame) -> Floats | None:
        """Outcomes × [lower, upper] × rows: 95% confidence intervals, where there are any."""
        fit, covariance = self.fit, self.fit.covariance
        if fit.design.effect_inputs or not has_intervals(fit):
            return None
        if covariance is None or covariance.unknown is not None:
            return None
        batch, is_known = self._batch_of(rows)
        df: Floats | float = covariance.df
        if not covariance.has_one_df:
            df = covariance.df_of(np.column_stack([np.ones(len(batch)), batch.x.to_numpy()]))
        ends = confidence_ends(fit, batch.x, fit.scores(batch), critical_value(df, 0.95))
        return spread_out(ends.swapaxes(0, 1), is_known, np.nan).T

    def typical(self, rows: pl.DataFrame) -> pl.DataFrame:
        """One row: the median of each number, and the commonest level of each category.

        Absorbed levels and groups are those of one real row, since not every combination has an
        effect. To a model that `learn` shaped, such a one simply adds nothing.
        """
        keyed = () if self.fit.has_learned_terms else self.fit.design.keyed_factors
        absorbed = {name for one in keyed for name in one.inputs}

        def cell(name: str) -> pl.Series:
            if name in absorbed:
                return rows[name].head(1)
            if name in self.categories:
                return commonest_levels(rows[name], 1)
            return rows[name].sort().slice((rows.height - 1) // 2, 1)

        return pl.DataFrame([cell(name) for name in self.names])

    def by_importance(self, rows: pl.DataFrame) -> list[str]:
        """The inputs that matter, by how far the predictions for `rows` move when the sum of the
        terms that an input is in is held at its median."""
        design = self.fit.design
        if not self.names or design.width > _MOST_COLUMNS_RANKED:
            return []
        stride = rows.height * design.width // _CELLS_RANKED_ON + 1
        batch, is_known = self._batch_of(rows := rows.gather_every(stride))
        if not len(batch):
            return []
        chunk = Chunk(rows.filter(is_known), "the data", 0, 0)
        effects = list(zip(design.groupings, design.row_effects(chunk), strict=False))
        columns: dict[str, list[int]] = {name: [] for name in self.names}
        for term in design.terms:
            for name in term.inputs:
                columns[name] += term.columns
        x, slopes, total = batch.x.to_numpy(), self.fit.slopes, self.fit.scores(batch)
        usual = self._probabilities_or_scores(total)

        def change(name: str) -> float:
            part = x[:, columns[name]] @ slopes[1:][columns[name]]
            part += sum(own[:, None] for one, own in effects if name in one.inputs)
            without = self._probabilities_or_scores(
                total - (part - np.median(part, axis=0)).reshape(total.shape)
            )
            return float(np.mean((usual - without) ** 2))

        changes = {name: change(name) for name in self.names}
        return sorted(filter(changes.get, changes), key=changes.__getitem__, reverse=True)

    def _probabilities_or_scores(self, values: Floats) -> Floats:
        """Probabilities where there are any: a huge score of a row that is sure anyway is idle."""
        loss = self.fit.loss
        if loss.gives_probabilities:
            return loss.probabilities(values)
        return loss.mean(values) if loss.has_named_scores else values

    def _batch_of(self, rows: pl.DataFrame) -> tuple[Batch, Mask]:
        design, chunk = self.fit.design, Chunk(rows, "the picture's grid", 0, 0)
        checked = self.of_groups(()) if self.fit.has_learned_terms else self
        is_known = ~unseen_rows(checked.fit.design, chunk)
        chunk = chunk.filter(is_known)
        roles = Roles(offset=design.offset(chunk))
        return Batch(design.matrix(chunk), np.zeros(len(chunk)), roles), is_known


def commonest_levels(column: pl.Series, most: int) -> pl.Series:
    """The levels that most rows have, the commonest first."""
    counts = column.alias("level").value_counts()
    ranked = counts.sort("count", "level", descending=[True, False])
    return ranked["level"].head(most).alias(column.name)


def vary_row(row: pl.DataFrame, *columns: pl.Series) -> pl.DataFrame:
    """Copies of one row, but for these columns."""
    return row[np.zeros(len(columns[0]), dtype=np.intp)].with_columns(columns)


def even_grid(column: pl.Series, count: int) -> pl.Series:
    values = column.filter(column.is_finite()).to_numpy()
    return pl.Series(column.name, np.linspace(values.min(), values.max(), count))
