"""A bounded choice of rows: a uniform sample, and the extremes. It ignores how rows are batched."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.dataset import ArrayDesign
from leastwise.dataset.fresh import FreshRows
from leastwise.diagnostics.measures import COLUMNS, Measures
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.pieces import row_weights
from leastwise.results import Fit
from leastwise.sources import Chunk

EXTREMES = 125  # of each kind
_TYPICAL_ROWS = 20_000
_FEWEST_TYPICAL_ROWS = 2_500
_TYPICAL_CELLS = 2**21
_RANKED_BY = ("standardized", "leverage", "cooks_distance")


@dataclass(frozen=True, eq=False)
class Sample:
    """Each row draws a lot from its position, and is typical if that is under quota / rows read."""

    figures: dict[str, Floats]
    inputs: pl.DataFrame | Floats  # a table's columns, or the rows of a dense array
    quota: int
    end: int  # rows of the data up to the last of these

    @classmethod
    def of(cls, fit: Fit, rows: FreshRows, measures: Measures, standardized: Floats) -> Sample:
        batch, scores = rows.batch, measures.scores
        figures = {name: getattr(measures, name) for name in COLUMNS}
        figures |= {"position": batch.positions, "lot": _lots(batch.positions)}
        figures |= {"observed": batch.y, "weight": row_weights(batch)}
        figures["standardized"] = standardized
        figures["score"] = scores if scores.ndim == 1 else scores.max(axis=1, initial=0.0)
        inputs: pl.DataFrame | Floats = batch.x.dense
        if not isinstance(fit.design, ArrayDesign):
            assert rows.frame is not None
            inputs = pl.DataFrame([rows.frame.get_column(name) for name in fit.design.inputs])
        quota = np.clip(
            _TYPICAL_CELLS // (inputs.shape[1] + 1), _FEWEST_TYPICAL_ROWS, _TYPICAL_ROWS
        )
        # Rows with gaps draw lots too, so allow for as many as the fit met.
        quota *= min(1 + fit.census.dropped // fit.census.rows, 10)
        return cls(figures, inputs, int(quota), int(figures["position"][-1]) + 1)._thinned()

    def __len__(self) -> int:
        return len(self.figures["lot"])

    def __add__(self, other: Sample) -> Sample:
        figures = {name: np.r_[ours, other.figures[name]] for name, ours in self.figures.items()}
        inputs: pl.DataFrame | Floats
        if isinstance(self.inputs, pl.DataFrame) and isinstance(other.inputs, pl.DataFrame):
            inputs = pl.concat([self.inputs, other.inputs], how="vertical_relaxed")
        else:
            inputs = np.concatenate([self.inputs, other.inputs])
        return Sample(figures, inputs, self.quota, other.end)._thinned()

    def __getitem__(self, rows: Ints) -> Sample:
        inputs = self.inputs[rows] if self.inputs.shape[1] else np.empty((len(rows), 0))
        figures = {name: values[rows] for name, values in self.figures.items()}
        return Sample(figures, inputs, self.quota, self.end)

    @property
    def positions(self) -> Ints:
        return self.figures["position"].astype(np.intp)

    @property
    def is_typical(self) -> Mask:
        return self.figures["lot"] < self.quota / self.end

    @property
    def is_extreme(self) -> Mask:
        chosen = np.zeros(len(self), dtype=np.bool_)
        for values in (-self.figures["standardized"], *map(self.figures.__getitem__, _RANKED_BY)):
            chosen[largest(values, EXTREMES)] = True
        return chosen

    def frame(self) -> pl.DataFrame:
        if isinstance(self.inputs, pl.DataFrame):
            return self.inputs
        return pl.DataFrame({f"x{j}": one.astype(float) for j, one in enumerate(self.inputs.T)})

    def batch(self, fit: Fit) -> Batch:
        """These rows as the design codes them. A sparse array's have not been kept."""
        design, figures = fit.design, self.figures
        if isinstance(design, ArrayDesign):
            x = Matrix.of(np.asarray(self.inputs, dtype=np.float64))
        elif design.inputs:
            x = design.matrix(Chunk(self.frame(), "the data", 0, 0))
        else:
            x = Matrix.of(np.empty((len(self), 0)))
        return Batch(x, figures["observed"], figures["weight"])

    def _thinned(self) -> Sample:
        return self[np.flatnonzero(self.is_typical | self.is_extreme)]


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


def _lots(positions: Ints) -> Floats:
    """Numbers in [0, 1) that look random, by two rounds of multiplying and folding the bits."""
    bits = (positions + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(31)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray((bits >> np.uint64(11)).view(np.int64) * 2.0**-53, dtype=np.float64)
