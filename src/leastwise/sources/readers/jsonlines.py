"""JSON Lines: one record a line. A key that a record lacks is a gap."""

import contextlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence

import polars as pl

from leastwise.errors import Caveat, DataError, listed, quoted
from leastwise.sources.headers import has_all, matches
from leastwise.sources.options import Options
from leastwise.sources.readers import layout
from leastwise.sources.series import as_series
from leastwise.sources.sheet import SAMPLE_ROWS, Cells, FileSheet
from leastwise.sources.storage.files import File, undecodable_error

BLOCK_BYTES = 8 * 2**20
_HEAD_BYTES = 2**18


class JsonLines(FileSheet):
    _has_all_names = False

    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        super().__init__(file, options)
        self.names = []
        for line, text in self._numbered_lines(_HEAD_BYTES):
            self._add_names(key for record in self._records(text, line) for key in record)
            self.rows = self.rows or file.text_size() * text.count(b"\n") // len(text)
            if self.names:
                break
        if not self.names:
            raise layout.empty(self.origin, options)
        if file.can_be_sent and not has_all(self.names, expected):
            self._look_for(expected)

    def find_all_names(self) -> None:
        if not self._has_all_names:
            self._look_for(None)

    def allow_absent(self, names: Sequence[str]) -> None:
        """Unless all are absent: that is the wrong file."""
        found = matches(self.names, names)
        if found and (absent := [name for name in names if name not in found]):
            self._add_names(absent)
            looked_at = "no record" if self._has_all_names else "none of the first records"
            lack = f"{looked_at} of {self.origin} has {listed(absent, joiner='or')}"
            self.warnings = [
                *self.warnings,
                Caveat("absent_keys", f"{lack}. A key that a record lacks is a gap."),
            ]

    def _look_for(self, expected: Sequence[str] | None) -> None:
        """Read on until those keys have come or, with None, to the end."""
        for line, text in self._numbered_lines(BLOCK_BYTES):
            try:
                self._add_names(pl.scan_ndjson(text, infer_schema_length=None).collect_schema())
            except pl.exceptions.PolarsError:
                self._add_names(key for record in self._records(text, line) for key in record)
            if expected is not None and has_all(self.names, expected):
                return
        self._has_all_names = True

    def _add_names(self, names: Iterable[str]) -> None:
        self.names = list(dict.fromkeys([*self.names, *names]))

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        types = {self.names[at]: pl.Float64 if at in numeric else pl.String for at in places}
        for line, text in self._numbered_lines(BLOCK_BYTES):
            frame = None
            if places and self.spelling.decimal != ",":
                with contextlib.suppress(pl.exceptions.PolarsError):
                    frame = pl.read_ndjson(text, schema=types)
            # Python's parser takes the NaN that Python writes, and names a bad line.
            yield self._cells(text, line, places) if frame is None else Cells.of(places, frame)

    def sample(self, places: Sequence[int]) -> Cells:
        line, text = next(self._numbered_lines(_HEAD_BYTES))
        return next(self._cells(text, line, places).cut(SAMPLE_ROWS))

    def _cells(self, text: bytes, line: int, places: Sequence[int]) -> Cells:
        records, columns = list(self._records(text, line)), {}
        for place in places:
            values = [record.get(self.names[place]) for record in records]
            if self.spelling.decimal == "," and any(isinstance(it, str) for it in values):
                values = [str(it).replace(".", ",") if type(it) is float else it for it in values]
            is_nested = any(isinstance(value, list | dict) for value in values)
            columns[place] = pl.Series([[]] * len(values)) if is_nested else as_series(values)
        return Cells(columns, len(records))

    def _records(self, text: bytes, lines_above: int) -> Iterator[dict[str, object]]:
        for number, line in enumerate(text.splitlines(), lines_above + 1):
            try:
                record = json.loads(line.decode()) if line.strip() else ...
            except UnicodeDecodeError:
                raise undecodable_error(
                    self.origin, self.spelling.options.encoding, number
                ) from None
            except (ValueError, RecursionError):
                record = None
            if isinstance(record, dict):
                yield record
            elif record is not ...:
                raise DataError(
                    f"line {number:,} of {self.origin} is not one record: {quoted(line.decode())}."
                    "\nSave the file as JSON Lines: a whole {...} on each line, and nothing else."
                )
