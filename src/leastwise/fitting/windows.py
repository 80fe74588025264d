"""Which rows a rolling window has: a number of them, a span of time, or all so far."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from numbers import Integral

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints
from leastwise.errors import DataError, UsageError, as_whole_number, option, quoted
from leastwise.sources import ColumnType, Kind
from leastwise.sources.cells import zones
from leastwise.sources.cells.dates import MICROSECONDS_A_DAY

# With no more digits than Polars can add up.
_SPAN = re.compile(r"(?:[0-9]{1,9}(?:us|ms|s)|[0-9]{1,6}(?:mo|m|h|d|w|q|y)){1,4}|[0-9]{1,15}i")
_CALENDAR_UNIT = re.compile(r"[dwqy]|mo")


@dataclass(frozen=True)
class Window:
    """It expands if it has neither `rows` nor a `span`, which is (t − span, t]."""

    rows: int | None
    span: str | None
    min_rows: int | None

    @classmethod
    def of(cls, window: object, min_rows: object) -> Window:
        fewest = None if min_rows is None else as_whole_number("min_rows", min_rows, 1)
        if isinstance(window, timedelta):
            window = f"{window.days}d{window.seconds}s{window.microseconds}us"
        if window is None:
            return cls(None, None, fewest)
        if isinstance(window, str) and _SPAN.fullmatch(window) and re.search("[1-9]", window):
            return cls(None, window, fewest)
        if isinstance(window, bool) or not isinstance(window, Integral) or int(window) < 1:
            raise UsageError(
                f"the window cannot be {quoted(window)}.\nGive a number of rows, such as 250; a "
                "span, such as '90d', '12h', '6mo' or '2y'; or, for all rows so far, --window all "
                "(Python: window=None)."
            )
        if fewest is not None and fewest > int(window):
            raise UsageError(f"min_rows is {fewest:,}, more than a window has.\nLower it.")
        return cls(int(window), None, fewest)

    @property
    def expands(self) -> bool:
        return self.rows is None and self.span is None

    def check_time(self, time: ColumnType | None) -> None:
        if self.span is None:
            return
        if time is None:
            raise UsageError(
                f"the window {quoted(self.span)} is a span, so each row needs a time.\n"
                f"Name its column with {option('time')}."
            )
        if (time.kind is Kind.DATE) == self.span.endswith("i"):
            cure = "'90d' or '6mo'" if time.kind is Kind.DATE else "'5i', for 5 of their units"
            raise UsageError(
                f"the times are {'dates' if time.kind is Kind.DATE else 'numbers'}, which the span "
                f"{quoted(self.span)} does not measure.\nWrite one such as {cure}."
            )

    def fewest_rows(self, terms: int) -> int:
        """Of a window that is reported."""
        fewest = self.min_rows or self.rows or terms + 1
        if fewest < terms:
            name = "min_rows" if self.min_rows else "window"
            raise UsageError(
                f"{name} is {fewest:,}, too few rows for {terms:,} terms.\n"
                "Raise it, or use fewer terms."
            )
        return fewest

    def bounds(self, groups: Ints, times: Floats, time: ColumnType | None) -> tuple[Ints, Ints]:
        """Of the window up to each distinct time of each group, for rows in that order."""
        is_last = np.r_[groups[1:] != groups[:-1], True]
        edges = np.r_[0, np.flatnonzero(is_last) + 1]
        is_last[:-1] |= times[1:] != times[:-1]
        ends = np.flatnonzero(is_last) + 1
        windows = np.searchsorted(ends, np.asarray(edges), side="right")
        starts = np.repeat(edges[:-1], np.diff(windows))
        if self.rows is not None:
            return np.maximum(starts, ends - min(self.rows, len(times))), ends
        if self.span is not None:
            ticks, limits = self._ticks(times, time), self._limits(times[ends - 1], time)
            for (low, high), own in zip(pairwise(edges), pairwise(windows), strict=True):
                run = slice(*own)
                starts[run] += np.searchsorted(ticks[low:high], limits[run], side="right")
        return np.minimum(starts, ends - 1), ends

    def rows_still_needed(self, times: Floats, time: ColumnType | None) -> int:
        """How many of one series' rows a later window may have."""
        if self.span is None:
            return min(self.rows or 0, len(times))
        limit = self._limits(times[-1:], time)[0]
        if _CALENDAR_UNIT.search(self.span):  # early on 31 March reaches further than late on 30th
            limit -= MICROSECONDS_A_DAY
        return len(times) - int(np.searchsorted(self._ticks(times, time), limit))

    def _ticks(self, times: Floats, time: ColumnType | None) -> Floats:
        return np.rint(times * MICROSECONDS_A_DAY) if time and time.kind is Kind.DATE else times

    def _limits(self, times: Floats, time: ColumnType | None) -> Floats:
        """In ticks, the last moment before each window."""
        assert self.span is not None
        assert time is not None
        if time.kind is not Kind.DATE:
            # With slack for times such as 2020 + 1 / 12, which are rounded.
            slack = np.minimum(4 * np.spacing(np.abs(times)), 0.25)  # never a whole unit
            return np.asarray(times - int(self.span[:-1]) + slack)
        try:
            earlier = as_datetimes(times, time).dt.offset_by(f"-{self.span}")
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as fault:
            raise DataError(
                f"cannot go back {quoted(self.span)} from these times: "
                f"{str(fault).splitlines()[0]}.\n"
                "Give a shorter span, or one in hours."
            ) from None
        return earlier.to_physical().to_numpy().astype(np.float64)


def as_datetimes(days: Floats, time: ColumnType) -> pl.Series:
    """In their own zone, if it has a name."""
    ticks = pl.Series(np.rint(days * MICROSECONDS_A_DAY).astype(np.int64))
    return ticks.cast(pl.Datetime("us", "UTC" if zones.is_offset(time.zone) else time.zone))
