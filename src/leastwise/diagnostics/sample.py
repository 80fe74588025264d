"""A bounded choice of rows: a uniform sample, and the extremes. It ignores how rows are batched."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints, Mask
from leastwise.diagnostics.measures import COLUMNS, Measures
from leastwise.matrix import Batch, Matrix, Roles
from leastwise.results import Fit
from leastwise.sources import Chunk
from leastwise.sources.table import column_name

EXTREMES = 125  # of each kind
_TYPICAL_ROWS = 20_000
_FEWEST_TYPICAL_ROWS = 2_500
_TYPICAL_CELLS = 2**21
_RANKED_BY = ("standardized", "leverage", "cooks_distance")


@dataclass(frozen=True, eq=False)
class Sample:
    """Each row draws a lot from its position, and is typical if that is under quota / rows read."""

    figures: dict[str, NDArray[Any]]  # each with a row for every row
    cells: pl.DataFrame  # the inputs and their views, such as the offsets of times
    quota: int
    end: int  # rows of the data up to the last of these
    seen: int  # the rows that these were chosen from, which frequencies can make more than that

    @classmethod
    def of(
        cls,
        fit: Fit,
        batch: Batch,
        measures: Measures,
        standardized: Floats,
        series: Floats,
        lots: Floats,
        inputs: Callable[[Ints], pl.DataFrame],
    ) -> Sample:
        scores = measures.scores
        figures = {name: getattr(measures, name) for name in COLUMNS}
        figures |= {"position": batch.positions, "lot": lots}
        figures |= {"observed": batch.y, "weight": batch.row_weights}
        figures |= {"standardized": standardized, "series": series.T}
        roles = batch.roles.present()
        figures |= {role: roles[role] for role in ("trials", "time", "censoring") if role in roles}
        if "cluster" in roles:
            figures["cluster"] = roles["cluster"].reshape(len(batch), -1)
        if scores.ndim > 1:
            scores = scores[:, 0] if fit.loss.has_named_scores else scores.max(axis=1, initial=0.0)
        figures["score"] = scores
        quota = np.clip(
            _TYPICAL_CELLS // (len(fit.design.inputs) + 1), _FEWEST_TYPICAL_ROWS, _TYPICAL_ROWS
        )
        # Rows with gaps draw lots too, so allow for as many as the fit met.
        quota *= min(1 + fit.census.dropped // fit.census.rows, 10)
        end = int(figures["position"][-1]) + 1
        every = cls(figures, pl.DataFrame(), int(quota), end, len(batch))
        at = every._kept
        return replace(every[at], cells=inputs(at))

    def __len__(self) -> int:
        return len(self.figures["lot"])

    def __add__(self, other: Sample) -> Sample:
        figures = {name: np.r_[ours, other.figures[name]] for name, ours in self.figures.items()}
        cells = pl.concat([self.cells, other.cells], how="vertical_relaxed")
        both = Sample(figures, cells, self.quota, other.end, self.seen + other.seen)
        return both[both._kept]

    def __getitem__(self, rows: Ints) -> Sample:
        cells = self.cells[rows] if self.cells.width else self.cells
        figures = {name: values[rows] for name, values in self.figures.items()}
        return replace(self, figures=figures, cells=cells)

    @cached_property
    def inputs(self) -> pl.DataFrame:
        views = [key for key in self.cells.columns if column_name(key) != key]
        return self.cells.drop(views) if views else self.cells

    @property
    def positions(self) -> Ints:
        return self.figures["position"].astype(np.intp)

    @property
    def weights_per_trial(self) -> Floats:
        return np.asarray(self.figures["weight"] / self.figures.get("trials", 1.0))

    @property
    def is_typical(self) -> Mask:
        return self.figures["lot"] < self.quota / max(self.end, self.seen)

    @property
    def is_extreme(self) -> Mask:
        chosen = np.zeros(len(self), dtype=np.bool_)
        for values in (-self.figures["standardized"], *map(self.figures.__getitem__, _RANKED_BY)):
            chosen[largest(values, EXTREMES)] = True
        return chosen

    def batch(self, fit: Fit) -> Batch:
        """These rows as the design codes them. A sparse array's have not been kept."""
        design, chunk = fit.design, Chunk(self.cells, "the data", 0, 0)
        roles = Roles(
            self.figures["weight"],
            offset=design.offset(chunk),
            censoring=self.figures.get("censoring"),
        )
        x = design.matrix(chunk) if self.inputs.width else Matrix.of(np.empty((len(self), 0)))
        return Batch(x, self.figures["observed"], roles)

    @property
    def _kept(self) -> Ints:
        return np.flatnonzero(self.is_typical | self.is_extreme)


def largest(values: Floats, count: int) -> Ints:
    """The places of the largest values, from the top. Of equals, the first; never a NaN."""
    # The cut among a few of the values is a floor for the cut among all, and is far cheaper.
    few = values[:: max(len(values) // (32 * count), 1)]
    few = few[~np.isnan(few)]
    floor = np.partition(few, -count)[-count] if len(few) >= count else -np.inf
    places = np.flatnonzero(values >= floor)
    if len(places) > count:
        places = places[values[places] >= np.partition(values[places], -count)[-count]]
    return places[np.argsort(-values[places], kind="stable")[:count]]
