"""The files of Stata, SPSS and SAS. Their missing codes are gaps, and their labels are levels."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from leastwise.errors import DataError
from leastwise.sources.cells import tidy
from leastwise.sources.files import DiskFile, File
from leastwise.sources.options import Options
from leastwise.sources.series import as_series
from leastwise.sources.sheet import SAMPLE_ROWS, Cells, FileSheet

READERS = {
    ".dta": ("Stata", "read_dta"),
    **dict.fromkeys([".sav", ".zsav"], ("SPSS", "read_sav")),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
# Many rows at once, since in a compressed file the library reads all that lie before them.
_CELLS_AT_ONCE = 2**21


class StatisticsFile(FileSheet):
    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        super().__init__(file, options)
        about = self._read(file, metadataonly=True)[1]
        self.names, self.rows = about.column_names, about.number_rows
        sets = about.value_labels
        if file.suffix == ".sas7bdat" and isinstance(file, DiskFile):  # it keeps them apart
            paths = file.path.with_suffix(".sas7bcat"), file.path.with_name("formats.sas7bcat")
            if catalog := next(filter(Path.exists, paths), None):
                sets = self._read(DiskFile(str(catalog), catalog.stat()))[1].value_labels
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
        values = self._read(self._file, usecols=names, row_offset=start, row_limit=count)[0]
        columns = {place: as_series(list(values[self.names[place]])) for place in places}
        return Cells(columns, len(values[names[0]]))

    def _read(self, file: File, **choices: Any) -> Any:
        maker, reader = READERS.get(file.suffix, ("SAS", "read_sas7bcat"))
        try:
            import pyreadstat
        except ImportError:
            raise DataError(
                f"{self.origin} is a {maker} file, which needs pyreadstat.\n"
                "Install leastwise with its extra [readstat]."
            ) from None
        if (encoding := self.spelling.options.encoding) != "utf-8" and reader != "read_por":
            choices["encoding"] = encoding
        faults = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError
        with file.reading(*faults), file.open() as stream:
            return getattr(pyreadstat, reader)(stream, output_format="dict", **choices)


def _distinct(labels: Mapping[Any, str]) -> dict[str, str]:
    """By the codes as text. Codes that share a label stay apart."""
    texts = {str(code).removesuffix(".0"): tidy(label) for code, label in labels.items()}
    uses = Counter(texts.values())
    return {code: it if uses[it] == 1 else f"{it} ({code})" for code, it in texts.items() if it}
