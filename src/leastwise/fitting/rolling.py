"""`rolling`: least squares on the window of rows up to each time, in each series."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.arrays import Floats, Ints, Mask
from leastwise.dataset import Dataset
from leastwise.dataset.dataset import admit_rows, as_least_squares
from leastwise.dataset.groups import Grouping
from leastwise.dataset.series import groups_and_times, in_series_order, join_rows, series_rows
from leastwise.dataset.tables import TableCoder, coder_of, train_design
from leastwise.errors import Caveat, DataError, UsageError, counted, listed, option, quoted
from leastwise.fitting.groups import by_columns
from leastwise.fitting.plan import Request, sums_suffice
from leastwise.fitting.ranges import check_range
from leastwise.fitting.route import about_identifiers
from leastwise.fitting.windows import Window, as_datetimes
from leastwise.formula import SeenLevels
from leastwise.formula.language.syntax import Lagged
from leastwise.formula.level_warnings import respelling_warnings
from leastwise.formula.values.levels import KeyedLevels
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import FULL_DEPTH
from leastwise.results.groups import level_frame
from leastwise.running.stream import merge
from leastwise.running.threads import in_order
from leastwise.solvers.direct.windows import fit_windows
from leastwise.sources import Chunk, ColumnType, Kind, Source
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census

RESULTS = ("term", "estimate", "std_error")
_MOST_COLUMNS = 200  # each window costs their cube


@dataclass(frozen=True, eq=False)
class _Run:
    """Some windows, and the rows that they cover."""

    rows: Batch
    starts: Ints
    ends: Ints
    earlier: CrossProducts | None = None


@dataclass(eq=False)
class Rolling:
    """Iterate for the parts of the table, in order; after that, `warnings` is complete."""

    data: Dataset  # surveyed
    coder: TableCoder
    window: Window
    time: str | None
    grouping: Grouping | None
    labels: KeyedLevels | None
    are_times_whole: bool
    warnings: list[Caveat] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        formula: str,
        source: Source,
        window: Window,
        time: str | None,
        by: str | Sequence[str] | None,
        request: Request,
    ) -> Rolling:
        if not isinstance(time, str | None):
            raise UsageError("time must be the name of a column.\nAdd it to the data.")
        columns = None if by is None else by_columns(by, request)
        [data] = request.datasets([request.parse(formula)], source, {"time": time, "by": columns})
        _check_design(data, request)
        data = train_design(data)
        coder = coder_of(data)
        window.check_time(None if time is None else coder.columns[time])
        grouping = Grouping.of(data) if columns else None
        census, levels, labels, fractions = data.pieces.sum(partial(_survey, coder, grouping))
        data = data.with_census(census, levels)
        about_identifiers(data.design, census.rows, request.settings)
        _check_design(data, request)
        return cls(data, coder_of(data), window, time, grouping, labels, not fractions)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        is_reported = np.zeros(len(self._ranks), dtype=np.bool_)
        windows, unsettled = 0, np.zeros(len(self._terms), dtype=np.int64)
        for frame, groups, gaps in in_order(self._table, self._runs()):
            is_reported[groups], windows, unsettled = True, windows + len(groups), unsettled + gaps
            yield frame
        if not windows:
            raise DataError(
                f"no window has {counted(self._fewest_rows, 'complete row')}, so there is nothing "
                f"to report.\nChange {option('window')}, or lower {option('min_rows')}."
            )
        self.warnings = [*self.data.warnings, *self._caveats(is_reported, windows, unsettled)]

    @cached_property
    def _terms(self) -> pl.Series:
        return pl.Series("term", self.data.design.coefficient_names())

    @cached_property
    def _fewest_rows(self) -> int:
        return self.window.fewest_rows(len(self._terms))

    @cached_property
    def _time_type(self) -> ColumnType | None:
        return None if self.time is None else self.coder.columns[self.time]

    @cached_property
    def _ranks(self) -> Ints:
        """By code, each group's place in the order of the levels."""
        return np.zeros(1, np.intp) if self.labels is None else np.argsort(self.labels.order)

    @cached_property
    def _groups(self) -> pl.DataFrame:
        """By rank."""
        if self.grouping is None or self.labels is None:
            return pl.DataFrame()
        taken = (*RESULTS, self._time_name)
        return level_frame(self.grouping.by, self.labels, taken)[self.labels.order]

    @property
    def _time_name(self) -> str:
        return "row" if self.time is None else self.time + ("_" if self.time in RESULTS else "")

    def _rows(self, chunk: Chunk) -> Batch:
        chunk = admit_rows(self.coder, chunk)
        batch = as_least_squares(self.coder, self.coder.batch(chunk))
        groups: Ints = np.zeros(len(chunk), dtype=np.intp)
        if self.grouping is not None and self.labels is not None:
            groups = self._ranks.take(self.grouping.codes(self.labels, chunk))
        times = (
            batch.positions.astype(np.float64) + 1 if batch.roles.time is None else batch.roles.time
        )
        if not (is_finite := np.isfinite(times)).all():
            raise DataError(
                f"the time {quoted(self.time)} is infinite at "
                f"{chunk.locate(int(is_finite.argmin()))}.\nCorrect the cell, or empty it."
            )
        if (is_rounded := np.abs(times) >= 2.0**53).any():
            raise DataError(
                f"the time {quoted(self.time)} has more digits than are kept, at "
                f"{chunk.locate(int(is_rounded.argmax()))}.\n"
                "Make it a date and time, or count it from a later start."
            )
        return series_rows(batch, groups, times)

    def _runs(self) -> Iterator[_Run]:
        """A series that goes on into the next bucket hands it the rows that later windows need
        or, if those expand, its sums."""
        rows, width = self.data.census.rows, self.data.design.width
        batches = self.data.pieces.map(self._rows).cached()
        sums_of = partial(CrossProducts.of, keys=self.data.design.keys)
        check_range(batches.sum(sums_of), self.data.design)
        tail: Batch | None = None
        earlier: dict[int, CrossProducts] = {}
        for bucket in in_series_order(batches, rows, width):
            carried = len(tail) if tail else 0
            bucket = join_rows([tail, bucket]) if tail else bucket
            groups, times = groups_and_times(bucket)
            starts, ends = self.window.bounds(groups, times, self._time_type)
            self._check_order(bucket, len(ends))
            sums = earlier.get(int(groups[0]))
            counts, continued = ends - starts, 0 if sums is None else np.count_nonzero(starts == 0)
            counts[:continued] += 0 if sums is None else sums.rows
            is_shown = (counts >= self._fewest_rows) & (ends > carried)
            for own, before in (slice(continued), sums), (slice(continued, None), None):
                shown = is_shown[own]
                yield from _in_runs(_Run(bucket, starts[own][shown], ends[own][shown], before))
            last = bucket[int(np.searchsorted(groups, groups[-1])) :]
            needed = self.window.rows_still_needed(groups_and_times(last)[1], self._time_type)
            tail = last[len(last) - needed :]
            if self.window.expands:
                group = int(groups[-1])
                earlier = {group: merge(earlier.get(group), CrossProducts.of(last, FULL_DEPTH))}

    def _check_order(self, bucket: Batch, windows: int) -> None:
        groups, times = groups_and_times(bucket)
        places = bucket.positions
        if self.window.rows is not None and windows < len(bucket):
            at = int(((groups[1:] == groups[:-1]) & (times[1:] == times[:-1])).argmax())
            raise DataError(
                f"rows {places[at] + 1:,} and {places[at + 1] + 1:,} have the same "
                f"{quoted(self.time)}, so a window of {self.window.rows:,} rows would cut through "
                f"a time.\nTell the series apart with {option('by')}; or, to pool them, give a "
                "span as the window, such as '90d', or '5i' if the times are numbers."
            )
        lags = [it for it in self.coder.columns if isinstance(it, Lagged) and not it.series.time]
        is_back = (places[1:] < places[:-1]) & (groups[1:] == groups[:-1]) if lags else None
        if is_back is not None and is_back.any():
            raise DataError(
                f"{quoted(lags[0])} takes the rows as they come, and row "
                f"{places[is_back.argmax()] + 1:,} is out of the order of {quoted(self.time)}.\n"
                "Sort the rows by their time first."
            )

    def _table(self, run: _Run) -> tuple[pl.DataFrame, Ints, Ints]:
        """Also each window's group, and how many windows leave each term unsettled."""
        intercept, count = self.data.design.intercept, len(self._terms)
        estimates, errors = fit_windows(run.rows, run.starts, run.ends, intercept, run.earlier)
        groups, times = groups_and_times(run.rows)
        groups, times = groups[run.ends - 1], times[run.ends - 1]
        members = pl.Series(np.repeat(groups.astype(np.uint32), count))
        places = np.tile(np.arange(count, dtype=np.uint32), len(groups))
        figures = [
            pl.Series(name, values.ravel(), nan_to_null=bool(np.isnan(values.sum())))
            for name, values in zip(RESULTS[1:], (estimates, errors), strict=True)
        ]
        columns = [column.gather(members) for column in self._groups]
        columns += [self._times(times, count), self._terms.gather(places), *figures]
        gaps = np.isnan(estimates).sum(axis=0) if figures[0].has_nulls() else np.zeros(count, int)
        return pl.DataFrame(columns), groups, gaps

    def _times(self, times: Floats, repeats: int) -> pl.Series:
        own = self._time_type
        if own is not None and own.kind is Kind.DATE:
            if self.are_times_whole and own.zone is None:
                days = np.repeat(times.astype(np.int32), repeats)
                return pl.Series(self._time_name, days).cast(pl.Date)
            return as_datetimes(np.repeat(times, repeats), own).alias(self._time_name)
        values = times.astype(np.int64) if self.are_times_whole else times
        return pl.Series(self._time_name, np.repeat(values, repeats))

    def _caveats(self, is_reported: Mask, windows: int, unsettled: Ints) -> Iterator[Caveat]:
        if unsettled.any():
            yield Caveat(
                "unsettled_windows",
                f"{listed(self._terms.filter(unsettled > 0), most=5)} had no estimate in up to "
                f"{unsettled.max():,} of {counted(windows, 'window')}, where a column was constant "
                "or repeated others.",
                "Those cells are empty. Lengthen the window, or use fewer terms.",
            )
        if learners := list(self.coder.design.states.calls):
            yield Caveat(
                "looks_ahead",
                f"{listed(learners, most=3)} learned from all rows, also those after a window.",
                "To test a forecast, use terms that learn nothing, such as x + I(x^2).",
            )
        if self.grouping is None or self.labels is None:
            return
        for factor, levels, part in self.grouping.by.parts(self.labels):
            yield from respelling_warnings(factor.subject, factor.label, levels.respellings(part))
        if len(codes := self.labels.order[~is_reported]):
            names = self.grouping.by.spell_levels([one.gather(codes) for one in self.labels.cells])
            yield Caveat(
                "groups_failed",
                f"no window has {counted(self._fewest_rows, 'complete row')} in "
                f"{counted(len(codes), 'group')} of {len(self.labels):,}: {listed(names, most=5)}.",
                f"To report shorter windows, pass {option('min_rows')}.",
            )


def _survey(
    coder: TableCoder, grouping: Grouping | None, chunk: Chunk
) -> tuple[Census, SeenLevels, KeyedLevels | None, int]:
    """The last counts the times that are not whole numbers."""
    chunk, census = coder.admit(chunk, measured=False)
    times = coder.roles_of(chunk).time
    fractions = 0 if times is None else np.count_nonzero(times != times.clip(-9e15, 9e15).round())
    labels = None if grouping is None else grouping.labels(chunk)
    return census, coder.levels_in(chunk), labels, int(fractions)


def _in_runs(whole: _Run) -> Iterator[_Run]:
    """Short enough for the cache, and long enough to repay summing the first window."""
    if not len(whole.ends):
        return
    longest = int((whole.ends - whole.starts).max())
    length = max(tuning.CACHE_CELLS // (whole.rows.x.width + 1), longest // 4)
    for run in tuning.runs(len(whole.ends), length):
        yield replace(whole, starts=whole.starts[run], ends=whole.ends[run])


def _check_design(data: Dataset, request: Request) -> None:
    design, one_fit = data.design, f"Fit each period with `fit` and {option('by')}"
    if design.later_parts:
        raise UsageError(
            f"rolling is ordinary least squares, and does not take {design.later_parts}.\n"
            f"{one_fit}; or make the categories terms, inside C()."
        )
    if design.classes is not None or design.response.default_loss != "squared":
        raise UsageError(
            f"rolling is least squares on numbers, and {quoted(design.response_name)} needs "
            f"another loss.\n{one_fit}."
        )
    if design.is_wide or design.width > _MOST_COLUMNS:
        raise UsageError(
            f"rolling solves every window anew, so it takes up to {_MOST_COLUMNS} dense columns.\n"
            f"Use fewer terms. Or {one_fit[0].lower()}{one_fit[1:]}."
        )
    if not sums_suffice(request, design):
        raise UsageError(
            "rolling fits each window from its cross-products alone, and these terms need more.\n"
            f"Use terms that have no penalty, such as ns(x, 4) and C(g). {one_fit} otherwise."
        )
