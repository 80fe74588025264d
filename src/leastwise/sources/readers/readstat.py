"""The files of Stata, SPSS and SAS. Their missing codes are gaps, and their labels are levels."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from leastwise.errors import DataError, UsageError, option, quoted
from leastwise.sources.cells.spelling import tidy
from leastwise.sources.options import Options
from leastwise.sources.readers.date_formats import time_format
from leastwise.sources.series import as_series
from leastwise.sources.sheet import SAMPLE_ROWS, Cells, FileSheet
from leastwise.sources.storage.files import DiskFile, File
from leastwise.sources.storage.signatures import Format

READERS = {
    Format.STATA: ("Stata", "read_dta"),
    Format.SPSS: ("SPSS", "read_sav"),
    Format.SPSS_PORTABLE: ("SPSS", "read_por"),
    Format.SAS: ("SAS", "read_sas7bdat"),
    Format.SAS_TRANSPORT: ("SAS", "read_xport"),
}
# The library decodes with iconv, which has `-` where Python's names have `_`, and these otherwise.
_ICONV_NAMES = {
    "mac-roman": "macintosh",
    "mac-latin2": "mac-centraleurope",
    "iso2022_jp": "iso-2022-jp",
    "iso2022_kr": "iso-2022-kr",
    "shift_jis": "shift_jis",
    "big5hkscs": "big5-hkscs",
}
# Many rows at once, since in a compressed file the library reads all that lie before them.
_CELLS_AT_ONCE = 2**21


class StatisticsFile(FileSheet):
    def __init__(self, form: Format, file: File, options: Options, expected: Sequence[str]) -> None:
        super().__init__(file, options)
        self._maker, self._reader = READERS[form]
        about = self._read(self._reader, file, metadataonly=True)[1]
        self._formats, self._types = about.original_variable_types, about.readstat_variable_types
        self.names, self.rows = about.column_names, about.number_rows
        sets = about.value_labels
        if form is Format.SAS and isinstance(file, DiskFile):  # it keeps them apart
            paths = file.path.with_suffix(".sas7bcat"), file.path.with_name("formats.sas7bcat")
            if catalog := next(filter(Path.exists, paths), None):
                labels = DiskFile(str(catalog), catalog.stat())
                sets = self._read("read_sas7bcat", labels)[1].value_labels
        named = about.variable_to_label.items()
        self.labels = {name: _distinct(sets[key]) for name, key in named if sets.get(key)}

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        count = _CELLS_AT_ONCE // max(len(places), 1)
        for start in itertools.count(0, count):
            yield from (cells := self._cells(places, start, count)).cut()
            if cells.height < count or start + count == self.rows:
                return

    def sample(self, places: Sequence[int]) -> Cells:
        return self._cells(places, 0, SAMPLE_ROWS)

    def _cells(self, places: Sequence[int], start: int, count: int) -> Cells:
        names = [self.names[place] for place in places or [0]]
        values, _ = self._read(
            self._reader,
            self._file,
            usecols=names,
            row_offset=start,
            row_limit=count,
            disable_datetime_conversion=True,  # it knows few formats, and cuts off whole days
        )
        columns = {at: self._column(self.names[at], values[self.names[at]]) for at in places}
        return Cells(columns, len(values[names[0]]))

    def _column(self, name: str, values: Iterable[object]) -> pl.Series:
        column, form = as_series(list(values)), time_format(self._maker, self._formats.get(name))
        if form is None and self._types[name] == "float":
            return column.cast(pl.Float32)
        if form is None or (column.dtype == pl.String and column.count()):
            return column
        with self._file.translate_faults():
            return form.times(column)

    def _read(self, reader: str, file: File, **choices: object) -> Any:
        try:
            import pyreadstat
        except ImportError:
            raise DataError(
                f"{self.origin} is a {self._maker} file, which needs pyreadstat.\n"
                "Install leastwise with its extra [readstat]."
            ) from None
        if (encoding := self.spelling.options.encoding) != "utf-8" and reader != "read_por":
            choices["encoding"] = _ICONV_NAMES.get(encoding, encoding.replace("_", "-"))
        faults = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError
        with file.translate_faults(*faults), file.open() as stream:
            try:
                return getattr(pyreadstat, reader)(stream, output_format="dict", **choices)
            except pyreadstat.ReadstatError as fault:
                if "unsupported character set" not in str(fault):
                    raise
                raise UsageError(
                    f"{self.origin} cannot be read as {quoted(choices.get('encoding', 'it is'))}."
                    f"\nName another encoding, as in {option('encoding', 'cp1252')}."
                ) from fault


def _distinct(labels: Mapping[float | str, str]) -> dict[str, str]:
    """By the codes as text. Codes that share a label stay apart."""
    texts = {str(code).removesuffix(".0"): tidy(label) for code, label in labels.items()}
    uses = Counter(texts.values())
    return {code: it if uses[it] == 1 else f"{it} ({code})" for code, it in texts.items() if it}
