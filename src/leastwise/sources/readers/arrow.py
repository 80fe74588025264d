"""Arrow data, of which only the wanted columns reach Polars: it gives up on some types."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.sources.series import as_categories, as_series
from leastwise.sources.sheet import Cells, Sheet, at_least, block_rows
from leastwise.sources.storage.files import library_faults

if TYPE_CHECKING:
    import pyarrow as pa


class Arrow(Sheet):
    """A PyArrow table, or anything that exports a stream. The latter can be read only once."""

    can_be_sent = False
    _data: Any = None

    def __init__(self, data: Any) -> None:
        import pyarrow as pa

        with library_faults(self.origin):
            if not hasattr(data, "__arrow_c_stream__"):
                data = pa.record_batch(data)
            is_whole = isinstance(data, pa.Table)
            self._data = data if is_whole else pa.RecordBatchReader.from_stream(data)
        self._describe(self._data.schema)

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        import pyarrow as pa

        read = places or [0]  # a table of no columns loses count of its rows
        step, schema = block_rows(len(places)), pa.schema([self._schema[at] for at in read])
        for batches in at_least(step // 2, self._batches(read)):
            table = pa.Table.from_batches(batches or [pa.RecordBatch.from_pylist([], schema)])
            for rows in (table.slice(start, step) for start in range(0, len(table) or 1, step)):
                columns = {at: self._series(rows.select([n]), at) for n, at in enumerate(places)}
                yield Cells(columns, len(rows))

    def is_unordered(self, place: int) -> bool:
        field = self._schema[place]
        return field.name in self.labels and not getattr(field.type, "ordered", True)

    def close(self) -> None:
        """An unfinished query holds its database's connection."""
        getattr(self._data, "close", lambda: None)()

    def _describe(self, schema: pa.Schema) -> None:
        self._schema, self.names = schema, schema.names
        self.row_labels, self.labels = pandas_notes((schema.metadata or {}).get(b"pandas"))

    def _batches(self, places: Sequence[int]) -> Iterator[pa.RecordBatch]:
        import pyarrow as pa

        with library_faults(self.origin):
            if isinstance(self._data, pa.Table):
                yield from self._data.select(places).to_batches()
            else:  # copied, or each column would keep all the others in memory
                yield from (pa.concat_batches([batch.select(places)]) for batch in self._data)

    def _series(self, table: pa.Table, place: int) -> pl.Series:
        import pyarrow as pa

        field = self._schema[place]
        if table.field(0).type != field.type:  # text, which the file's reader left in its codes
            texts = (
                as_series(one.dictionary).gather(as_series(one.indices)) for one in table[0].chunks
            )
            return pl.concat([pl.Series(dtype=pl.String), *texts], rechunk=True)
        if any(key.startswith(b"_PL_ENUM") for key in field.metadata or ()):
            return pl.DataFrame(table).to_series()
        if not (field.name in self.labels and pa.types.is_dictionary(field.type)):
            return as_series(table)
        column = table[0].combine_chunks()
        schema = pa.schema([field.with_type(field.type.value_type)])
        categories = as_series(pa.table([column.dictionary], schema=schema))
        return as_categories(categories, as_series(column.indices))


def pandas_notes(metadata: str | bytes | None) -> tuple[list[str], dict[str, dict[str, str]]]:
    """The columns that were a pandas frame's index and, as `Sheet.labels`, its categories."""
    notes = json.loads(metadata or "{}")
    index = [name for name in notes.get("index_columns", []) if isinstance(name, str)]
    columns = [it for it in notes.get("columns", []) if it.get("pandas_type") == "categorical"]
    return index, {str(it.get("field_name", it["name"])): {} for it in columns}


def without_intervals(open_file: Callable[[], Any]) -> Any:
    """pandas' own type for intervals, once it is loaded, fails on a file with bins from `cut`."""
    try:
        return open_file()
    except TypeError:
        import pandas
        import pyarrow as pa

        interval = pa.array(pandas.arrays.IntervalArray.from_breaks([0, 1])).type
        pa.unregister_extension_type(interval.extension_name)
        try:
            return open_file()
        finally:
            pa.register_extension_type(interval)
