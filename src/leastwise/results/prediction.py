"""Applying a fit to new rows, a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Data, Floats, Mask
from leastwise.dataset import Given, Needs, Rows, reopen
from leastwise.errors import Caveat, UsageError
from leastwise.responses.base import spread_out
from leastwise.results.fit import Fit
from leastwise.results.sets import ready_to_predict
from leastwise.results.unreliable import UnreliableRows

if TYPE_CHECKING:
    from leastwise.results.intervals import Intervals


@dataclass(frozen=True, eq=False)
class PredictedChunk:
    """Predictions for consecutive rows. `scores` and `ends` are of the usable ones alone."""

    fit: Fit
    rows: Rows
    scores: Floats
    ends: Floats | None = None  # of intervals: [lower, upper] × rows × outcomes
    threshold: float | None = None

    @cached_property
    def usable(self) -> Mask:
        return self.rows.usable

    def values(self) -> NDArray[Any]:
        """Numbers, NaN for a row with a gap; or class labels, None for such a row."""
        fit = self.fit
        values = fit.response.predict(fit.loss, self.scores, fit.units, self.threshold)
        return fit.response.with_gaps(values, self.usable)

    def probabilities(self) -> Floats:
        chances = self.fit.response.probabilities(self.fit.loss, self.scores)
        return spread_out(chances, self.usable, np.nan)

    def frame(self) -> pl.DataFrame:
        """The predictions with their intervals or probabilities; null for a row with a gap."""
        fit = self.fit
        classes = fit.response.outcomes(fit.loss)
        if self.ends is None or classes:
            frame = fit.response.prediction_columns(
                fit.loss, self.scores, fit.units, self.threshold
            )
            if self.ends is not None:
                frame = frame.with_columns(
                    pl.Series(f"{name}_{label}", end, nan_to_null=True)
                    for label, ends in zip(classes, self.ends.transpose(2, 0, 1), strict=True)
                    for name, end in zip(("lower", "upper"), ends, strict=True)
                )
        else:
            lower, upper = self.ends[..., 0]
            columns = {"prediction": fit.mean(self.scores), "lower": lower, "upper": upper}
            frame = pl.DataFrame(columns, nan_to_null=True)
        return self.rows.with_gaps(frame)


@dataclass
class Predictions:
    """Iterate for the chunks, in the order of the data; after that, `warnings` is complete."""

    fit: Fit
    data: Data
    interval: str | None = None
    level: float = 0.95
    unseen: str = "auto"
    keep: Sequence[str] = ()
    batch_rows: int | None = None
    threshold: float | None = None
    warnings: list[Caveat] = field(default_factory=list)

    def __iter__(self) -> Iterator[PredictedChunk]:
        fit, intervals = self.fit, None
        if self.interval is not None:
            from leastwise.results.intervals import Intervals

            intervals = Intervals.of(fit, self.interval, self.level)
        fit.response.check_threshold(fit.loss, self.threshold)
        if self.interval and self.threshold is not None:
            raise UsageError("an interval is for a probability, not a class.\nLeave out threshold.")
        # With roles, even if there are none, the rows can be read twice.
        roles = dict[str, str]() if fit.response.predicts_within_sets else None
        needs = Needs(roles, with_response=False, unseen=self.unseen, keep=self.keep)
        data = reopen(fit.design, Given(self.data), needs, fit.loss, self.batch_rows)
        unreliable = UnreliableRows()
        rows = ready_to_predict(fit, data.rows())
        for predicted, more in rows.map(partial(self._predict, intervals)):
            unreliable += more
            yield predicted
        self.warnings += [*data.reading_warnings, *unreliable.warnings(fit)]
        if intervals is not None:
            self.warnings += intervals.warnings()

    def _predict(
        self, intervals: Intervals | None, rows: Rows
    ) -> tuple[PredictedChunk, UnreliableRows]:
        fit, scores = self.fit, self.fit.scores(rows.batch)
        ends = intervals.ends(rows, scores) if intervals else None
        return PredictedChunk(fit, rows, scores, ends, self.threshold), UnreliableRows.of(fit, rows)
