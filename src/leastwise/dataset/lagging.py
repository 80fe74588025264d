"""Opening a table with the columns that `lag` asks for, shifted before any row is dropped."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from leastwise.dataset.histories import History
from leastwise.errors import Caveat, DataError, UsageError, quoted
from leastwise.formula.language.formula import strictest
from leastwise.formula.language.lags import refuse_lags, series_wants
from leastwise.formula.language.syntax import Lagged, Series, source_of
from leastwise.matrix.keys import Distinct
from leastwise.running.replay import HEAD_ROWS
from leastwise.running.stream import Runner, Stream, for_dask
from leastwise.sources import Chunk, Kind, Source, Table, Want
from leastwise.sources.table import ColumnType, column_name, view
from leastwise.sources.time_steps import TimeStep

if TYPE_CHECKING:
    from distributed import Client, Future


_GROUPINGS = {
    "cluster": "clusters",
    "absorbed": "absorbed effects",
    "random": "random effects",
    "by": "a fit by groups",
}
_NAME_THE_UNIT = (
    "Name the column that tells the series apart, as in lag(x, 1, by=unit); or, if all the rows "
    "are one series, write by=None."
)
_SURVEYED_ROWS = 1_000_000  # in which a repeated date is looked for


def strictest_wants(*uses: Iterable[tuple[str, Want]]) -> dict[str, Want]:
    """How to read each column, so that all its uses are served."""
    wants: dict[str, Want] = {}
    for name, want in itertools.chain(*uses):
        if wants.setdefault(name, want) is not want:
            wants[name] = strictest(want, wants[name])
    return wants


def open_lagged(
    source: Source,
    wants: Mapping[str, Want],
    roles: Collection[str],
    batch_rows: int | None,
    runner: Runner | None,
) -> Table:
    """As `source.open`, where some of the wanted columns may be `Lagged`."""
    lags = tuple(name for name in wants if isinstance(name, Lagged))
    if not lags:
        return source.open(wants, batch_rows)
    _check_roles(lags, roles)
    table = source.open(_sources(wants), batch_rows)
    chunks, types = table.chunks, dict(table.types)
    for time in {lag.series.time for lag in lags if lag.series.time is not None}:
        is_whole = source.rereadable or chunks.can_be_sent
        rows = chunks.on(runner) if is_whole else chunks.head(HEAD_ROWS)
        types[time] = _with_time_step(time, types[time], rows)
    by_series: dict[Series, list[Lagged]] = {}
    for lag in lags:
        by_series.setdefault(lag.series, []).append(lag)
    histories = [
        History(own, None if series.time is None else types[series.time].time_step)
        for series, own in by_series.items()
    ]
    parts = [_LaggedPart(chunks.parts, histories)]
    if runner and chunks.can_be_sent and len(chunks.parts) > 1:
        # Workers read parts side by side, so a pass first fetches the rows on which each ends.
        ends: Stream[Any] = Stream([_LaggedPart([one], histories, True) for one in chunks.parts])
        parts = []
        for part, end in zip(chunks.parts, ends.on(runner).collect(), strict=True):
            parts.append(_LaggedPart([part], histories))
            histories = list(map(History.followed_by, histories, end))
    types = {name: types[source_of(name)] for name in wants}
    return replace(table, types=types, chunks=replace(chunks, parts=parts))


def refuse_mixed_series(source: Source, wants: Mapping[str, Want]) -> None:
    """A date that repeats shows several series, which a lag must be told how to tell apart."""
    lags = [name for name in wants if isinstance(name, Lagged) and name.series.is_assumed]
    if not lags:
        return
    read = _sources(wants)
    dates = {view(name, Want.TEXT): name for name in source.date_columns([*map(column_name, read)])}
    if not dates:
        return
    # With the other columns, since a stream keeps only those that are first asked for.
    chunks = source.open(read | dict.fromkeys(dates, Want.TEXT), None).chunks
    rows = chunks.head(_SURVEYED_ROWS if source.rereadable else HEAD_ROWS)
    for key, name in dates.items():
        cells = pl.concat(rows.map(partial(_texts, key)).collect())
        if cells.n_unique() < len(cells):
            raise UsageError(
                f"column {quoted(name)} repeats a date, so the rows may be several series, and "
                f"{quoted(lags[0])} would reach from one into another.\n{_NAME_THE_UNIT}"
            )


def _sources(wants: Mapping[str, Want]) -> dict[str, Want]:
    own = ((source_of(name), want) for name, want in wants.items())
    return strictest_wants(own, series_wants(wants))


def _texts(key: str, chunk: Chunk) -> pl.Series:
    return chunk.frame[key].drop_nulls().cast(pl.String)


def _check_roles(lags: Sequence[Lagged], roles: Collection[str]) -> None:
    if "frequency" in roles:
        reason = "with frequencies, since a row that stands for many has no one row before it"
        refuse_lags(lags, reason)
    for role, lag in itertools.product(_GROUPINGS, lags):
        if role in roles and lag.series.is_assumed:
            raise UsageError(
                f"{quoted(lag)} cannot be used with {_GROUPINGS[role]}, since it would reach from "
                f"one group's rows into another's.\n{_NAME_THE_UNIT}"
            )


def _with_time_step(name: str, own: ColumnType, chunks: Stream[Chunk]) -> ColumnType:
    """A fit finds the step, and the model keeps it for all later rows."""
    if own.kind is Kind.TEXT:
        raise DataError(
            f"column {quoted(name)} is a category, and the time of a lag is numbers or dates.\n"
            "Number the periods in a column of their own."
        )
    if own.time_step:
        return own
    times = chunks.sum(partial(_times, name)).values
    return replace(own, time_step=TimeStep.of(times, own.kind is Kind.DATE))


def _times(name: str, chunk: Chunk) -> Distinct:
    times = chunk.frame[name].cast(pl.Float64).unique().to_numpy()
    return Distinct.of(times[np.isfinite(times)])


@dataclass(frozen=True)
class _LaggedPart:
    """Consecutive parts as one, which remembers rows from each chunk to the next."""

    parts: Sequence[Any]
    before: Sequence[History]
    only_end: bool = False  # to yield nothing but the rows that it remembers at last

    @property
    def can_be_sent(self) -> bool:
        return Stream(self.parts).can_be_sent

    @property
    def warnings(self) -> list[Caveat]:
        return getattr(self.parts[0], "warnings", [])

    def for_dask(self, client: Client) -> Self | Future:
        parts = [for_dask(part, client) for part in self.parts]
        return client.submit(_LaggedPart, parts, self.before, self.only_end, pure=False)

    def read(self, position: int) -> Iterator[Any]:
        histories = self.before
        for part in self.parts:
            chunk: Chunk
            for chunk in part.read(position):
                shifted, histories = zip(*(one.lags_of(chunk) for one in histories), strict=True)
                if not self.only_end:
                    yield replace(chunk, frame=chunk.frame.hstack([*itertools.chain(*shifted)]))
                position += len(chunk)
        if self.only_end:
            yield list(histories)
