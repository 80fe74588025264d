"""A model as a function of its raw inputs, so that it can be asked about rows that never were."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.diagnostics.measures import gives_probabilities
from leastwise.errors import UsageError, nearest, quoted
from leastwise.formula import Design
from leastwise.formula.levels import plain, spelled
from leastwise.formula.syntax import Name
from leastwise.matrix import Matrix
from leastwise.results import Fit
from leastwise.results.prediction import scores
from leastwise.sources import Chunk, Kind

_MOST_COLUMNS_RANKED = 5_000
_CELLS_RANKED_ON = 2**21


@dataclass(frozen=True)
class Inputs:
    """There are none for a model of words or sparse columns, which no axis could show."""

    fit: Fit

    @cached_property
    def names(self) -> list[str]:
        design = self.fit.design
        if design.is_wide:
            return []
        return design.inputs if isinstance(design, Design) else list(design.names)

    @cached_property
    def categories(self) -> list[str]:
        design = self.fit.design
        if not isinstance(design, Design):
            return []
        coded = {
            factor.node.name
            for term in design.coded
            for factor in term.factors
            if factor.has_levels and isinstance(factor.node, Name)
        }
        return [n for n in self.names if n in coded or self.kind(n) in (Kind.TEXT, Kind.BOOLEAN)]

    @cached_property
    def numbers(self) -> list[str]:
        return [name for name in self.names if name not in self.categories]

    def kind(self, name: str) -> Kind:
        design = self.fit.design
        return design.kinds[name] if isinstance(design, Design) else Kind.NUMBER

    def named(self, name: str) -> str:
        """The input of this name, or the one input of the term of this name."""
        design = self.fit.design
        terms = design.terms if isinstance(design, Design) else []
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

    def spelled(self, name: str, value: Any) -> str:
        return spelled(plain(value, self.kind(name)), self.kind(name))

    def predict(self, rows: pl.DataFrame, with_band: bool = False) -> tuple[Floats, Floats | None]:
        """Scores, and the half-widths of their 95% confidence intervals where there are any.

        A made-up row can have a level that the fit never saw. Its figures are NaN.
        """
        fit, (x, is_known) = self.fit, self._coded(rows)
        known = scores(fit, x)
        values = np.full((rows.height, *known.shape[1:]), np.nan)
        values[is_known] = known
        covariance = fit.covariance
        if not with_band or covariance is None or covariance.unknown is not None or known.ndim > 1:
            return values, None
        margins = np.full(rows.height, np.nan)
        margins[is_known] = covariance.critical_value(0.95) * np.sqrt(covariance.of_scores(x))
        return values, margins

    def typical(self, rows: pl.DataFrame) -> pl.DataFrame:
        """One row: the median of each number, and the commonest level of each category."""
        return pl.DataFrame(
            [
                commonest(rows[name], 1)
                if name in self.categories
                else rows[name].sort().slice((rows.height - 1) // 2, 1)
                for name in self.names
            ]
        )

    def ranked(self, rows: pl.DataFrame) -> list[str]:
        """The inputs that matter, by how far the predictions for `rows` move when the sum of the
        terms that an input is in is held at its median."""
        design = self.fit.design
        if not self.names or not 0 < design.width <= _MOST_COLUMNS_RANKED:
            return []
        x = self._coded(rows.gather_every(rows.height * design.width // _CELLS_RANKED_ON + 1))[
            0
        ].to_numpy()
        columns: dict[str, list[int]] = {name: [] for name in self.names}
        if isinstance(design, Design):
            for term in design.terms:
                for name in term.inputs:
                    columns[name] += term.columns
        else:
            columns = {name: [place] for place, name in enumerate(self.names)}
        slopes = self.fit.slopes
        total = x @ slopes[1:] + slopes[0]
        usual = self._outcome(total)

        def change(name: str) -> float:
            part = x[:, columns[name]] @ slopes[1:][columns[name]]
            without = self._outcome(total - (part - np.median(part, axis=0)))
            return float(np.mean((usual - without) ** 2))

        changes = {name: change(name) for name in self.names}
        return sorted(filter(changes.get, changes), key=changes.__getitem__, reverse=True)

    def _outcome(self, values: Floats) -> Floats:
        """Probabilities where there are any: a huge score of a row that is sure anyway is idle."""
        if not gives_probabilities(self.fit):
            return values
        return self.fit.loss.probabilities(values[:, 0] if values.shape[1] == 1 else values)

    def _coded(self, rows: pl.DataFrame) -> tuple[Matrix, Mask]:
        design = self.fit.design
        if not isinstance(design, Design):
            return Matrix.of(rows.select(self.names).to_numpy()), np.ones(rows.height, np.bool_)
        chunk = Chunk(rows, "the picture's grid", 0, 0)
        is_known = ~design.unseen(chunk)
        return design.matrix(chunk.filter(is_known)), is_known


def commonest(column: pl.Series, most: int) -> pl.Series:
    """The levels that most rows have, the commonest first."""
    counts = column.alias("level").value_counts()
    ranked = counts.sort("count", "level", descending=[True, False])
    return ranked["level"].head(most).alias(column.name)


def varied(row: pl.DataFrame, *columns: pl.Series) -> pl.DataFrame:
    """Copies of one row, but for these columns."""
    return row[np.zeros(len(columns[0]), dtype=np.intp)].with_columns(columns)


def evenly(column: pl.Series, count: int) -> pl.Series:
    values = column.to_numpy()
    return pl.Series(column.name, np.linspace(values.min(), values.max(), count))
