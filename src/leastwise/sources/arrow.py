"""Arrow data, of which only the wanted columns reach Polars: it gives up on some types."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from leastwise.sources.files import library_faults
from leastwise.sources.series import as_series, declared
from leastwise.sources.sheet import Cells, Sheet, at_least, block_rows


class Arrow(Sheet):
    """A PyArrow table, or anything that exports a stream. The latter can be read only once."""

    travels = False

    def __init__(self, data: Any) -> None:
        import pyarrow as pa

        with library_faults(self.origin):
            if not hasattr(data, "__arrow_c_stream__"):
                data = pa.record_batch(data)
            is_whole = isinstance(data, pa.Table | pa.RecordBatch)
            self._data = pa.table(data) if is_whole else pa.RecordBatchReader.from_stream(data)
        self._describe(self._data.schema)

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        import pyarrow as pa

        step, schema = block_rows(len(places)), pa.schema([self._schema[at] for at in places])
        for batches in at_least(step // 2, self._batches(places)):
            table = pa.Table.from_batches(batches) if batches else schema.empty_table()
            for start in range(0, len(table) or 1, step):
                rows = table.slice(start, step)
                columns = {at: self._series(rows.select([n])) for n, at in enumerate(places)}
                yield Cells(columns, min(step, len(table) - start))

    def close(self) -> None:
        """An unfinished query holds its database's connection."""
        getattr(self._data, "close", lambda: None)()

    def _describe(self, schema: Any) -> None:
        self._schema, self.names = schema, schema.names
        self.row_labels, categories = pandas_notes((schema.metadata or {}).get(b"pandas"))
        self.labels = {name: {} for name in categories}

    def _batches(self, places: Sequence[int]) -> Iterable[Any]:
        import pyarrow as pa

        if isinstance(self._data, pa.Table):
            yield from self._data.select(places).to_batches()
            return
        with library_faults(self.origin):
            for batch in self._data:  # copied, or each column would keep all the others in memory
                yield pa.concat_batches([batch.select(places)])

    def _series(self, table: Any) -> pl.Series:
        import pyarrow as pa

        if table.column_names[0] in self.labels and pa.types.is_dictionary(table[0].type):
            column = table[0].combine_chunks()
            return declared(as_series(column.dictionary), as_series(column.indices))
        return as_series(table)


def pandas_notes(metadata: str | bytes | None) -> tuple[list[str], list[str]]:
    """The columns that were a pandas frame's index, and those that were categories."""
    notes = json.loads(metadata or "{}")
    index = [name for name in notes.get("index_columns", []) if isinstance(name, str)]
    columns = [it for it in notes.get("columns", []) if it.get("pandas_type") == "categorical"]
    return index, [str(it.get("field_name", it["name"])) for it in columns]
