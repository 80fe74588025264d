"""The svmlight format: on each line a label, then `index:value` for the entries that are not 0."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from leastwise import limits
from leastwise.errors import DataError, quoted
from leastwise.sources.options import Options
from leastwise.sources.sheet import Cells, FileSheet
from leastwise.sources.storage.files import File
from leastwise.sources.table import SPARSE_TYPE

BLOCK_BYTES = 8 * 2**20
_HEAD_BYTES = 2**16
_IGNORED_TEXT = {b"#": rb"#[^\n]*", b"qid:": rb"qid:\S*", b"\n ": rb"(?<=\n) +"}
_SPACES = bytes.maketrans(b"\t\r", b"  ")
_TOKEN = pl.Schema({"index": pl.Int32, "value": pl.Float64, "y": pl.Float64})
_ROW = pl.Schema({"y": pl.Float64(), "x": SPARSE_TYPE})


class Svmlight(FileSheet):
    names = ("y", "x")

    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        super().__init__(file, options)
        head = next(file.text(options.encoding, _HEAD_BYTES), b"")
        self.rows = file.text_size() * head.count(b"\n") // max(len(head), 1)

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        rows = 0
        for line, text in self._numbered_lines(BLOCK_BYTES):
            if (frame := _parse_tokens(text)) is None:
                raise self._fault(text.split(b"\n"), line)
            rows += frame.height
            yield Cells({place: frame.to_series(place) for place in places}, frame.height)
        if not rows:
            yield self.sample(places)

    def sample(self, places: Sequence[int]) -> Cells:
        return Cells({place: pl.Series(dtype=_ROW.dtypes()[place]) for place in places}, 0)

    def _fault(self, lines: Sequence[bytes], lines_above: int) -> DataError:
        """Find the first bad line by halving."""
        while half := len(lines) // 2:
            if _parse_tokens(b"\n".join(lines[:half])) is None:
                lines = lines[:half]
            else:
                lines, lines_above = lines[half:], lines_above + half
        return DataError(
            f"line {lines_above + 1:,} of {self.origin} is not in the svmlight format: "
            f"{quoted(lines[0].decode(errors='replace').strip())}.\n"
            "A line is one number, then pairs such as 7:0.5, "
            f"with indices from 0 to {limits.COLUMNS - 1:,}."
        )


def _parse_tokens(text: bytes) -> pl.DataFrame | None:
    """Put each token on a line of its own, so that the CSV parser reads `index:value:label`."""
    text = b"\n" + text.translate(_SPACES)
    for sign, pattern in _IGNORED_TEXT.items():
        if sign in text:
            text = re.sub(pattern, b"", text)
    if b" :" in text:  # it could pass for a blank or a label below
        return None
    text = b"::" + text.replace(b"\n", b"\n::").replace(b" ", b"\n")
    index, value, y = map(pl.col, _TOKEN)
    is_entry = index.is_between(0, limits.COLUMNS - 1) & value.is_not_nan() & y.is_null()
    is_sound = (index.is_null() & value.is_null()) | is_entry.fill_null(False)
    with contextlib.suppress(pl.exceptions.PolarsError):
        tokens = pl.read_csv(text, has_header=False, separator=":", quote_char=None, schema=_TOKEN)
        if tokens.select(is_sound.all()).item():
            return (
                tokens.lazy()
                .filter(index.is_not_null() | y.is_not_null())
                .group_by(row=y.is_not_null().cum_sum().set_sorted(), maintain_order=True)
                .agg(y.first(), x=pl.struct(index, value).slice(1))
                .drop("row")
                .collect(engine="in-memory")
            )
    return None
