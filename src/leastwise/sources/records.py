"""Cutting delimited text into whole records, and counting their cells.

Polars pads a short row, and misreads the rows after a stray quote, without a word.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise import limits
from leastwise.arrays import Ints, Mask
from leastwise.errors import DataError, option

_BOM = "\ufeff".encode()
_NEWLINE, _RETURN, _SPACE, _TAB = b"\n\r \t"


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of spaces and tabs
    quote: str | None

    def cells(self, record: str) -> list[str]:
        """One record's cells, trimmed and out of their quotes."""
        text = (
            split_records(record.encode() + b"\n", self).text.decode()
            if self.separator == " "
            else ""
        )
        record = text or record
        if not self.quote or self.quote not in record:
            cells = [cell.strip() for cell in record.split(self.separator)]
            return [re.sub('^"(.*)"$', r"\1", it) for it in cells] if '"' in record else cells
        mended = self.requote(record.encode()).decode().replace("\r", " ")
        try:
            [cells] = csv.reader([mended], delimiter=self.separator, quotechar=self.quote)
        except csv.Error:  # a cell of more than its limit
            cells = record.split(self.separator)
        return [cell.strip() for cell in cells]

    def requote(self, text: bytes) -> bytes:
        """With quotes as the standard has them: one that opens no cell, `5" nail`, is text."""
        quote, ends = re.escape(self.quote or ""), re.escape(self.separator) + r"\r\n"
        mark, pad = (self.quote or "").encode(), "" if self.separator == " " else " *+"
        in_quotes = rf"{quote}(?:[^{quote}]++|{quote}{quote})*+(?:{quote}|\Z)"
        stray = f"[^{ends}{quote}]*+{quote}[^{ends}]*+"
        cell = f"(?<![^{ends}])(?:{pad}({in_quotes}){pad}(?![^{ends}])|{stray})".encode()
        return re.sub(cell, lambda it: it[1] or mark + it[0].replace(mark, 2 * mark) + mark, text)


@dataclass(frozen=True)
class Records:
    """Whole records of text, each ending in a newline, with quotes only where they belong."""

    text: bytes
    quotes: Ints  # their places
    rest: bytes = b""  # the start of a record whose quote is still open

    @cached_property
    def newlines(self) -> Ints:
        return np.flatnonzero(np.frombuffer(self.text, np.uint8) == _NEWLINE)

    @cached_property
    def ends(self) -> Ints:
        """Where each record ends, just after its newline."""
        return np.compress(np.searchsorted(self.quotes, self.newlines) & 1 == 0, self.newlines) + 1

    def odd_records(self, separator: bytes, width: int, filler: bytes) -> Iterator[tuple[int, ...]]:
        """Number, start, end and width of each record of another width, or perhaps all `filler`."""
        text, ends = np.frombuffer(self.text, np.uint8), self.ends
        starts, is_separator = np.concatenate([[0], ends[:-1]]), text == ord(separator)
        widths = _counts(is_separator, starts) + 1
        if len(self.quotes) and (inside := _counts(is_separator, self.quotes)[::2]).any():
            np.subtract.at(widths, np.searchsorted(ends, self.quotes[::2], "right"), inside)
        probes = starts, np.minimum(starts + 1, ends - 1), np.maximum(ends - 2, starts)
        is_filler = np.bincount(list(filler), minlength=256) > 0
        may_be_blank = np.all([is_filler.take(text[places]) for places in probes], axis=0)
        odd = np.flatnonzero((widths != width) | may_be_blank)
        return zip(*(it.tolist() for it in (odd, starts[odd], ends[odd], widths[odd])), strict=True)


def lines(pieces: Iterable[bytes], origin: str, skip: int) -> Iterator[bytes]:
    """Runs of whole lines, less the first `skip`. Only the very last may lack a newline."""
    for number, text in enumerate(_whole_lines(pieces, origin)):
        start = len(_BOM) if not number and text.startswith(_BOM) else 0
        while skip and start < len(text):
            start, skip = text.find(b"\n", start) + 1 or len(text), skip - 1
        if start < len(text):
            yield text[start:]


def split_records(text: bytes, dialect: Dialect) -> Records:
    """The records in some whole lines."""
    if dialect.separator == " ":
        text = _collapse_spaces(text, dialect.quote)
    if not dialect.quote or dialect.quote.encode() not in text:
        return Records(text, np.zeros(0, np.int64))
    array, edges = np.frombuffer(text, np.uint8), f"{dialect.separator}{dialect.quote}\r\n".encode()
    quotes = np.flatnonzero(array == ord(dialect.quote))
    neighbours = array[quotes[::2] - 1], array[quotes[1::2] + 1]
    if any(side.tobytes().translate(None, edges) for side in neighbours):
        text = dialect.requote(text)
        quotes = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(dialect.quote))
    if len(quotes) % 2 == 0:
        return Records(text, quotes)
    end = Records(text, quotes).ends.max(initial=0)
    return Records(text[:end], quotes[quotes < end], text[end:])


def count(text: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))


def too_long(origin: str) -> DataError:
    return DataError(
        f"{origin} has a line of more than {limits.LINE_BYTES >> 20} MB.\n"
        f"If it is a table, and a quote is left open, pass {option('quote', '')}."
    )


def _whole_lines(pieces: Iterable[bytes], origin: str) -> Iterator[bytes]:
    rest = bytearray()
    for piece in pieces:
        first_end = piece.find(b"\n")
        if len(rest) + (len(piece) if first_end < 0 else first_end) > limits.LINE_BYTES:
            raise too_long(origin)
        if end := piece.rfind(b"\n") + 1:
            yield b"".join([rest, memoryview(piece)[:end]]) if rest or piece[end:] else piece
            rest.clear()
        rest += piece[end:]
    if rest:
        yield bytes(rest)


def _counts(is_mark: Mask, starts: Ints) -> Ints:
    """From each start to the next. Summing in single bytes is thrice as fast, if none overflows."""
    counts = np.add.reduceat(is_mark.view(np.uint8), starts, dtype=np.uint8).astype(np.int64)
    is_whole = counts.sum() == np.count_nonzero(is_mark[starts[0] :])
    return counts if is_whole else np.add.reduceat(is_mark, starts, dtype=np.int32)


def _collapse_spaces(text: bytes, quote: str | None) -> bytes:
    """One space between cells, and none at either end of a line."""
    array = np.frombuffer(text, np.uint8)
    is_gap = (array == _SPACE) | (array == _TAB) | (array == _RETURN)
    if quote and quote.encode() in text:
        is_gap &= ~np.logical_xor.accumulate(array == ord(quote))
    keep = ~is_gap
    keep[1:] |= (~is_gap & (array != _NEWLINE))[:-1]
    return bytes(np.where(is_gap, np.uint8(_SPACE), array)[keep]).replace(b" \n", b"\n")
