"""CSV and its relatives, parsed by Polars a block of whole records at a time."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from leastwise import limits
from leastwise.errors import Caveat, DataError, counted, option, quoted
from leastwise.sources import records
from leastwise.sources.cells import numbers
from leastwise.sources.cells.spelling import Spelling
from leastwise.sources.options import Options
from leastwise.sources.readers import layout
from leastwise.sources.sheet import Cells, FileSheet, Sheet
from leastwise.sources.storage.files import DiskFile, File, undecodable_error
from leastwise.sources.storage.signatures import check_is_text

Rows = pl.DataFrame | None  # None where Polars refuses the text
Attempt = tuple[Rows, bool]

BLOCK_BYTES = 16 * 2**20
_BLOCK_ROWS = 2**18  # short cells take several times their text in memory
SHARE_BYTES = 32 * 2**20  # for one task of a cluster
HEAD_BYTES = 2**16
_HEAD_LINES = 30  # beyond those skipped; for very long lines
_IN_QUOTES = r'^\s*"((?:[^"]|""|\\")*)"\s*$'
# Polars would take these for the start of a zlib archive, or drop them.
_MISREAD_STARTS = (b"x^", b"x\x01", "\ufeff".encode())


class Delimited(FileSheet):
    _lines_above = 0  # between the header and this share

    def __init__(self, file: File, options: Options, expected: Sequence[str]) -> None:
        super().__init__(file, options)
        self._options = options
        lines = self._head()
        candidates = layout.text_candidates(lines, expected, options, file.suffix)
        if not ((header := layout.best_header(candidates, expected)) and header.dialect):
            raise layout.empty(self.origin, options)
        layout.check_header(header.cells, expected, self.origin)
        self._dialect, self._header_lines = header.dialect, options.skip + header.end
        self._strips_quotes = options.quote is ... and not self._dialect.quote
        body = [line for line in lines[header.end :][: layout.STYLE_ROWS] if line.strip()]
        # Splitting rows in Python is slow, and seldom needed.
        may_have_commas = self._dialect.separator != "," or any('"' in line for line in body)
        is_plain = all(header.cells) and not (may_have_commas and "," in "".join(body))
        rows = [self._dialect.cells(line) for line in body[: 2 if is_plain else None]]
        self.names = list(header.cells)
        if has_labels := layout.have_row_names(body, self._dialect, len(self.names)):
            self.names.insert(0, "")
        self._named = len(layout.without_trailing_blanks(self.names))
        marks = numbers.decimals_in(cell for row in rows for cell in row)
        if is_plain and not marks:
            pointed = (self._dialect.cells(line) for line in body if "." in line)
            marks = next(filter(None, map(numbers.decimals_in, pointed)), [])
        self.spelling = Spelling(options, False, marks, self._dialect.separator == ";")
        self.warnings = layout.unnamed_columns(self.names, rows, self.origin)
        if has_labels and not body[0].startswith('"'):
            self.warnings += [
                Caveat("row_names", f"the first column of {self.origin} was taken as row names.")
            ]
        head_bytes = sum(len(line) + 1 for line in body or [""])
        self.rows = file.text_size() * len(body) // head_bytes
        self._block_bytes = _BLOCK_ROWS * head_bytes // max(len(body), 1)

    def blocks(self, places: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Cells]:
        return self._read(places, numeric, min(self._block_bytes, BLOCK_BYTES))

    def sample(self, places: Sequence[int]) -> Cells:
        return next(self._read(places, (), HEAD_BYTES))

    def shares(self) -> Sequence[Sheet]:
        """A quick look at the bytes finds where records end, and counts those above."""
        file = self._file
        if not isinstance(file, DiskFile) or file.size < 2 * SHARE_BYTES:
            return [self]
        if self._returns_end_lines or not file.is_plain(self._options.encoding):
            return [self]
        cuts, size, rows, lines, rest = [(0, 0, 0)], 0, 0, 0, b""
        for text in self._lines(SHARE_BYTES // 64, self._header_lines):
            if not rest and size >= cuts[-1][0] + SHARE_BYTES:
                cuts.append((size, rows, lines))
            size, lines = size + len(text), lines + (count := records.count(text, "\n"))
            if self._dialect.quote and (rest or self._dialect.quote.encode() in text):
                end = b"" if text.endswith(b"\n") else b"\n"
                found = records.split_records(rest + text + end, self._dialect)
                count, rest = len(found.ends), found.rest
                if len(rest) > limits.LINE_BYTES:
                    raise records.too_long(self.origin)
            rows += count
        header_bytes = file.size - size
        starts = [0, *(header_bytes + cut[0] for cut in cuts[1:])]
        spans = itertools.pairwise([*starts, file.size])
        return [
            self.copy_with(
                _file=file.between(start, stop),
                first_row=row,
                _lines_above=line,
            )
            for (start, stop), (_, row, line) in zip(spans, cuts, strict=True)
        ]

    def _head(self) -> list[str]:
        """The first lines after those to be skipped."""
        check_is_text(self._file.start(), self.origin)
        start = next(self._file.text(self._options.encoding, HEAD_BYTES), b"")
        self._returns_end_lines = b"\r" in start and b"\n" not in start
        head = b""
        for text in self._lines(HEAD_BYTES, self._options.skip):
            if (head := head + text).count(b"\n") > _HEAD_LINES or len(head) > BLOCK_BYTES:
                break
        lines = self._decode(head, self._options.skip).split("\n")
        if head.count(b"\0") > len(lines):
            raise undecodable_error(self.origin, self._options.encoding, 1)
        return lines

    def _lines(self, size: int, skip: int) -> Iterator[bytes]:
        """Runs of whole lines, without the first `skip` of them."""
        pieces = self._file.text(self._options.encoding, size)
        if self._returns_end_lines:
            pieces = (piece.replace(b"\r", b"\n") for piece in pieces)
        return records.lines(pieces, self.origin, skip)

    def _read(self, places: Sequence[int], numeric: Collection[int], size: int) -> Iterator[Cells]:
        line, row, rest = self._header_lines + self._lines_above, self.first_row, b""
        for text in self._lines(size, 0 if self._lines_above else line):
            is_cut = not text.endswith(b"\n")
            text = whole = rest + text + b"\n" if is_cut else rest + text
            frame, is_even = self._try_parse(text, places, numeric) if not rest else (None, False)
            if not is_even:
                found = records.split_records(text, self._dialect)
                if len(rest := found.rest) > limits.LINE_BYTES:
                    raise records.too_long(self.origin)
                text = self._even_rows(found, line, row, is_cut) if found.text else b""
                frame = frame if text is whole else None
            if frame is None and text and numeric:
                frame = self._parse(text, places, numeric)
            if frame is None and text:
                numeric = ()  # what spoilt one block is likely to be in the next
                if (frame := self._parse(text, places, ())) is None:
                    self._decode(whole, line)
                    cure = f"Check {option('separator')} and {option('quote')}."
                    raise DataError(f"{self.origin} is no table below line {line:,}.\n{cure}")
            line += frame.height if frame is not None and is_even else len(found.newlines)
            if frame is not None:
                row += frame.height
                last = text[text.rfind(b"\n", 0, -1) + 1 :].decode(errors="replace")
                if b"\0" in text:  # the padding of a fixed-width export
                    frame = frame.with_columns(pl.col(pl.String).str.strip_chars_end("\0"))
                columns = dict(zip(places, map(self._unquote, frame), strict=False))
                yield Cells(columns, frame.height, self._dialect.cells(last))
        if rest:
            raise DataError(
                f"a quote opens in row {row + 1:,} of {self.origin} (line {line + 1:,}), "
                "and never closes.\n"
                f"The file may be cut off. If the quote is text, pass {option('quote', '')}."
            )
        if row == self.first_row:
            yield Cells({place: pl.Series(dtype=pl.String) for place in places}, 0)

    def _parse(self, text: bytes, places: Sequence[int], numeric: Collection[int]) -> Rows:
        has_comma = self.spelling.decimal == ","
        if has_comma and numeric and b"." in text:  # Polars would take 1.234 for a fraction
            return None
        is_shielded = text.startswith(_MISREAD_STARTS)
        types = (pl.Float64 if place in numeric else pl.String for place in range(len(self.names)))
        with contextlib.suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                b"\n" + text if is_shielded else text,
                skip_lines=is_shielded,
                has_header=False,
                schema={str(place): dtype for place, dtype in enumerate(types)},
                columns=None if len(places) == len(self.names) else list(places or [0]),
                separator=self._dialect.separator,
                quote_char=self._dialect.quote,
                decimal_comma=has_comma,
            )
        return None

    def _try_parse(self, text: bytes, places: Sequence[int], numeric: Collection[int]) -> Attempt:
        """The rows as Polars finds them, and whether that proves each to have the right cells."""
        width, separator, quote = len(self.names), self._dialect.separator, self._dialect.quote
        has_quotes = bool(quote and quote.encode() in text)
        if not numeric or separator == " " or (len(places) < width and not has_quotes):
            return None, False  # counting the cells is cheaper
        lines = records.count(text, "\n") if has_quotes else None
        if lines and records.count(text, separator) != lines * (width - 1):
            return None, False
        read = sorted({*places, width - 1})
        if (frame := self._parse(text, read, numeric)) is None:
            return None, False
        # No row is long. A short one would end in a null, and a blank one have no number.
        gaps = {place: column.has_nulls() for place, column in zip(read, frame, strict=True)}
        is_even = not (gaps[width - 1] or all(gaps[place] for place in numeric))
        if quote and lines:
            texts = (column for column in frame if column.dtype == pl.String)
            is_even &= lines == frame.height and not any(
                it.str.contains(quote, literal=True).any() for it in texts
            )
        return frame, is_even

    def _even_rows(self, found: records.Records, line: int, row: int, is_cut: bool) -> bytes:
        """The text without blank rows, and with the header's number of cells in each other."""
        separator, width = self._dialect.separator.encode(), len(self.names)
        padding = separator + b" \t\r\n"
        filler = padding + (b'"' if width > 1 else b"")
        kept, done, blanks = [], 0, 0
        for index, start, end, count in found.odd_records(separator, width, filler):
            record = found.text[start:end]
            if not record.strip(filler):
                blanks += 1
                record = b""
            elif count != width:
                filled = record.rstrip(padding)
                filled_count = count - record.count(separator, len(filled))
                if count < self._named or filled_count > self._named:
                    line += found.text.count(b"\n", 0, start) + 1
                    raise self._ragged_error(record, count, line, row + index - blanks + 1, is_cut)
                record = filled + separator * (width - filled_count) + b"\n"
            kept += [found.text[done:start], record]
            done = end
        return b"".join([*kept, found.text[done:]]) if kept else found.text

    def _ragged_error(
        self, record: bytes, count: int, line: int, row: int, is_cut: bool
    ) -> DataError:
        if is_cut and count < self._named:
            cure = "It is the last line and has no end: the file may be cut off. Copy it again."
        elif self._strips_quotes and b'"' in record:
            cure = f"If quoted cells hold tabs or line breaks, pass {option('quote', chr(34))}."
        elif count > self._named:
            cure = "Correct the line: a cell that holds the separator needs quotes around it."
            if (row, count) == (1, self._named + 1):
                cure += " If the header lacks a name, as R's does for row names, add one."
        else:
            cure = "Correct the line, or delete it."
        shown = quoted(record.decode(errors="replace").strip())
        return DataError(
            f"row {row:,} of {self.origin} (line {line:,}) has {counted(count, 'cell')}, "
            f"but the header has {self._named:,}: {shown}.\n{cure}"
        )

    def _unquote(self, column: pl.Series) -> pl.Series:
        is_text = self._strips_quotes and column.dtype == pl.String
        if not (is_text and column.str.contains('"', literal=True).any()):
            return column
        inside = column.str.extract(_IN_QUOTES).str.replace_many(['""', '\\"'], ['"', '"'])
        return inside.fill_null(column)

    def _decode(self, text: bytes, lines_above: int) -> str:
        try:
            return text.decode()
        except UnicodeDecodeError as fault:
            line = lines_above + text.count(b"\n", 0, fault.start) + 1
            raise undecodable_error(self.origin, self._options.encoding, line) from None
