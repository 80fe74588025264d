"""Shifting columns within their series, a chunk at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from leastwise.arrays import Ints, Mask
from leastwise.errors import DataError, listed, quoted
from leastwise.formula.language.syntax import Lagged
from leastwise.formula.values.labels import keys_of
from leastwise.sources import Chunk
from leastwise.sources.time_steps import TimeStep

# Beside the lagged columns. No column of a table has these names.
_UNIT, _PERIOD, _PLACE = "\x00unit", "\x00period", "\x00place"


class History:
    """The latest rows of each unit, for the lags of one series.

    No dataclass, which Dask would take apart.
    """

    def __init__(
        self, lags: Sequence[Lagged], step: TimeStep | None, rows: pl.DataFrame | None = None
    ) -> None:
        self.lags, self.step, self.rows = lags, step, rows
        self.series, self.depth = lags[0].series, max(1, *(lag.rows for lag in lags))

    def lags_of(self, chunk: Chunk) -> tuple[list[pl.Series], History]:
        """The chunk's lags, and the history after it."""
        rows, others = self._after_history(self._rows_of(chunk))
        places, is_first = rows[_PLACE].to_numpy(), _starts(rows)
        steps = np.ones(len(rows))
        if self.step:
            steps = np.diff(rows[_PERIOD].to_numpy(), prepend=0.0)
            if (is_early := (steps <= 0) & ~is_first & (places >= 0)).any():
                raise self._out_of_order(chunk, int(places[is_early].min()))
        # One clock for all units, which jumps further between two than any lag reaches.
        clock = np.cumsum(np.where(is_first, self.depth + 1, steps.clip(1, self.depth + 1)))
        columns, is_new = [], places >= 0
        for lag in (one for one in self.lags if one.source in rows):
            wanted = clock[is_new] - lag.rows
            found, earlier = np.searchsorted(clock, wanted), np.full(len(chunk), np.nan)
            earlier[places[is_new]] = np.where(clock[found] == wanted, found, np.nan)
            indices = pl.Series(earlier, nan_to_null=True).cast(pl.UInt32)
            columns.append(rows[lag.source].gather(indices).alias(lag))
        return columns, self._with_rows(rows, others)

    def followed_by(self, later: History) -> History:
        assert later.rows is not None
        return self._with_rows(*self._after_history(later.rows))

    def _rows_of(self, chunk: Chunk) -> pl.DataFrame:
        """A row with no unit, or no time, is in no series."""
        frame, (by, time) = chunk.frame, self.series
        is_placed = np.ones(len(chunk), dtype=np.bool_)
        for name in by or ():
            is_placed &= frame[name].is_not_null().to_numpy()
        periods = np.zeros(len(chunk))
        if self.step and time is not None:
            periods = self.step.periods(frame[time].cast(pl.Float64).to_numpy())
            is_placed &= np.isfinite(periods)
        units: Ints = np.zeros(len(chunk), dtype=np.int64)
        if by:
            units = keys_of([frame[name] for name in by]).view(np.int64)
        # The view of a column's offsets is left out where its times have none.
        names = sorted({lag.source for lag in self.lags if lag.source in frame})
        sources = {name: frame[name] for name in names}
        keys = {_UNIT: units, _PERIOD: periods, _PLACE: np.arange(len(chunk))}
        return pl.DataFrame(sources | keys).filter(is_placed)

    def _after_history(self, later: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The later rows after the remembered ones of their units, unit by unit; and the rest."""
        rows = later.clear() if self.rows is None else self.rows
        # One file may hold a category as text, and the next as codes.
        unlike = [one.name for one in later if one.dtype != rows[one.name].dtype]
        rows, later = (
            one.with_columns(one[name].cast(pl.String) for name in unlike) for one in (rows, later)
        )
        is_met = rows[_UNIT].is_in(later[_UNIT].implode())
        both = pl.concat([rows.filter(is_met), later])
        return both.sort(_UNIT, maintain_order=True), rows.filter(~is_met)

    def _with_rows(self, rows: pl.DataFrame, others: pl.DataFrame) -> History:
        units, is_recent = rows[_UNIT].to_numpy(), np.ones(len(rows), dtype=np.bool_)
        is_recent[: -self.depth] = units[: -self.depth] != units[self.depth :]
        recent = rows.filter(is_recent).with_columns(pl.lit(-1, pl.Int64).alias(_PLACE))
        return History(self.lags, self.step, pl.concat([others, recent], rechunk=True))

    def _out_of_order(self, chunk: Chunk, row: int) -> DataError:
        by, time = self.series
        unit = f" with the same {listed(by)}" if by else ""
        return DataError(
            f"{quoted(self.lags[0])} needs rows in the order of {quoted(time)}, and "
            f"{chunk.locate(row)} is in no later period than the row before it{unit}.\n"
            f"Sort the rows by {quoted(time)}. If several series share a time, name every column "
            "that tells them apart, as in by=firm^product."
        )


def _starts(rows: pl.DataFrame) -> Mask:
    """Whether each row is the first of its unit."""
    units, is_first = rows[_UNIT].to_numpy(), np.ones(len(rows), dtype=np.bool_)
    is_first[1:] = units[1:] != units[:-1]
    return is_first
