"""Opening a table with the columns that `lag` asks for, shifted before any row is dropped."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from leastwise.formula.formula import strictest
from leastwise.formula.lags import refuse_lags
from leastwise.formula.syntax import Lagged, source_of
from leastwise.running.stream import Runner, Stream, sent
from leastwise.sources import Chunk, Source, Table, Want

_UNITS = "since it would reach from one group's rows into another's"
_REFUSED = {
    "cluster": f"with clusters, {_UNITS}",
    "absorbed": f"with absorbed effects, {_UNITS}",
    "by": f"in a fit by groups, {_UNITS}",
    "frequency": "with frequencies, since a row that stands for many has no one row before it",
}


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
    for role in sorted(_REFUSED.keys() & roles):
        refuse_lags(lags, _REFUSED[role])
    read = strictest_wants((source_of(name), want) for name, want in wants.items())
    table = source.open(read, batch_rows)
    chunks = table.chunks
    parts = [_Shifting(chunks.parts, _Memory(lags))]
    if runner and chunks.travels and len(chunks.parts) > 1:
        # Workers read parts side by side, so a pass first fetches the rows on which each ends.
        ends: Stream[pl.DataFrame] = Stream(
            [_Shifting([part], _Memory(lags), only_end=True) for part in chunks.parts]
        )
        memory, parts = _Memory(lags), []
        for part, end in zip(chunks.parts, ends.on(runner).sum(_in_list), strict=True):
            parts.append(_Shifting([part], memory))
            memory = memory.after(end)
    types = {name: table.types[source_of(name)] for name in wants}
    return replace(table, types=types, chunks=replace(chunks, parts=parts))


class _Memory:
    """The latest rows of the lagged columns. No dataclass, which Dask would take apart."""

    def __init__(self, lags: Sequence[Lagged], rows: pl.DataFrame | None = None) -> None:
        self.lags, self.rows = lags, rows

    def shifted(self, frame: pl.DataFrame) -> pl.DataFrame:
        rows = self._followed_by(frame)
        return frame.with_columns(
            rows[lag.source].shift(lag.rows).tail(frame.height).alias(lag) for lag in self.lags
        )

    def after(self, frame: pl.DataFrame) -> _Memory:
        return _Memory(self.lags, self._followed_by(frame).tail(max(one.rows for one in self.lags)))

    def _followed_by(self, frame: pl.DataFrame) -> pl.DataFrame:
        later = pl.DataFrame([frame[name] for name in sorted({lag.source for lag in self.lags})])
        if self.rows is None:
            return later
        # One file may hold a category as text, and the next as codes.
        unlike = {one.name: pl.String for one in later if one.dtype != self.rows[one.name].dtype}
        return pl.concat([self.rows.cast(unlike), later.cast(unlike)], rechunk=True)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Shifting:
    """Consecutive parts as one, which remembers rows from each chunk to the next."""

    parts: Sequence[Any]
    before: _Memory
    only_end: bool = False  # to yield nothing but the rows that it remembers at last

    @property
    def travels(self) -> bool:
        return Stream(self.parts).travels

    @property
    def warnings(self) -> list[str]:
        return getattr(self.parts[0], "warnings", [])

    def sent(self, client: Any) -> Any:
        parts = [sent(part, client) for part in self.parts]
        return client.submit(_Shifting, parts, self.before, self.only_end, pure=False)

    def read(self, position: int) -> Iterator[Any]:
        memory = self.before
        for part in self.parts:
            chunk: Chunk
            for chunk in part.read(position):
                if not self.only_end:
                    yield replace(chunk, frame=memory.shifted(chunk.frame))
                memory = memory.after(chunk.frame)
                position += len(chunk)
        if self.only_end:
            yield memory.rows


def _in_list(rows: pl.DataFrame) -> list[pl.DataFrame]:
    return [rows]
