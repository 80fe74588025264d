"""Cutting delimited text into records, and counting their cells, without parsing it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from leastwise import limits
from leastwise.errors import DataError, option

Bits = NDArray[np.uint64]  # one bit for each byte of a text
Places = NDArray[np.int64]

_BOM = "\ufeff".encode()
_CACHE_BYTES = 2**18
_ONE = np.uint64(1)
_NEWLINE, _RETURN, _SPACE, _TAB = b"\n\r \t"


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of spaces and tabs
    quote: str | None

    def cells(self, record: str) -> list[str]:
        """One record's cells, trimmed and out of their quotes."""
        record = record.strip() if self.separator == " " else record.rstrip("\r\n")
        found = self._cell.findall(record + self.separator)
        quote = self.quote or '"'
        return [
            (cell[1:-1].replace(2 * quote, quote) if self._quoted.fullmatch(cell) else cell).strip()
            for cell in map(str.strip, found)
        ]

    def requoted(self, text: bytes) -> bytes:
        """The same cells with every quote where the standard puts it.

        A quote that opens no cell, as in `5" nail`, is text; spaces around a quoted cell go.
        """
        assert self.quote
        quote = self.quote.encode()

        def mend(match: re.Match[bytes]) -> bytes:
            return match[1] or quote + match[0].replace(quote, 2 * quote) + quote

        return self._cell_with_quote.sub(mend, text)

    @cached_property
    def _inside(self) -> str:
        quote = re.escape(self.quote or '"')
        return f"{quote}(?:[^{quote}]++|{quote}{quote})*+"

    @cached_property
    def _quoted(self) -> re.Pattern[str]:
        return re.compile(self._inside + re.escape(self.quote or '"'))

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        in_quotes = f"{self._quoted.pattern}|" if self.quote else ""
        if self.separator == " ":
            return re.compile(rf"({in_quotes}[^ \t]+)[ \t]+")
        separator = re.escape(self.separator)
        return re.compile(f" *+({in_quotes}[^{separator}]*+) *{separator}")

    @cached_property
    def _cell_with_quote(self) -> re.Pattern[bytes]:
        quote, ends = re.escape(self.quote or ""), re.escape(self.separator) + r"\r\n"
        pad = "" if self.separator == " " else " *+"
        return re.compile(
            rf"(?<![^{ends}])(?:{pad}({self._inside}(?:{quote}|\Z)){pad}(?![^{ends}])"
            rf"|[^{ends}{quote}]*+{quote}[^{ends}]*+)".encode()
        )


class Records:
    """Whole records of text, each ending in a newline, with quotes only where they belong."""

    def __init__(self, text: bytes, dialect: Dialect, quoted: Bits | None = None) -> None:
        self.text, self.dialect = text, dialect
        self._quoted = quoted

    @property
    def has_quotes(self) -> bool:
        return self._quoted is not None

    @cached_property
    def newlines(self) -> Places:
        pieces = enumerate(_equal(self.text, _NEWLINE))
        return np.concatenate([np.flatnonzero(found) + n * _CACHE_BYTES for n, found in pieces])

    @cached_property
    def ends(self) -> Places:
        """Where each record ends, just after its newline."""
        if self._quoted is None:
            return self.newlines + 1
        return self.newlines[~_at(self._quoted, self.newlines)] + 1

    @cached_property
    def starts(self) -> Places:
        return np.concatenate([[0], self.ends[:-1]])

    def widths(self) -> Places:
        """How many cells each record has."""
        separators = _bits(self.text, ord(self.dialect.separator))
        if self._quoted is not None:
            separators &= ~self._quoted[: len(separators)]
        counts = np.bitwise_count(separators)
        word, bit = self.ends >> 6, (self.ends & 63).astype(np.uint64)
        later = np.bitwise_count(separators[word] >> bit)
        before: Places = np.cumsum(counts, dtype=np.int64)[word] - later
        return np.diff(before, prepend=0) + 1

    def may_be_blank(self, filler: bytes) -> NDArray[np.bool_]:
        """Which records start and end with `filler`: a quick test that every blank one passes."""
        is_filler = np.zeros(256, dtype=bool)
        is_filler[list(filler)] = True
        text, last = np.frombuffer(self.text, np.uint8), self.ends - 1
        probes = (self.starts, np.minimum(self.starts + 1, last), np.maximum(last - 1, self.starts))
        return np.asarray(np.all([is_filler[text[places]] for places in probes], axis=0))


def lines(pieces: Iterable[bytes], origin: str, skip: int) -> Iterator[bytes]:
    """Runs of whole lines, less the first `skip`. Only the very last may lack a newline."""
    for number, text in enumerate(_whole_lines(pieces, origin)):
        start = len(_BOM) if not number and text.startswith(_BOM) else 0
        while skip and start < len(text):
            start, skip = text.find(b"\n", start) + 1 or len(text), skip - 1
        if start < len(text):
            yield text[start:]


def cut(text: bytes, dialect: Dialect) -> tuple[Records, bytes]:
    """Split whole lines into whole records and the start of one whose quote is still open."""
    if dialect.separator == " ":
        text = _single_spaced(text, dialect.quote)
    if not dialect.quote or dialect.quote.encode() not in text:
        return Records(text, dialect), b""
    quoted = _in_quotes(text, dialect)
    if quoted is None:
        text = dialect.requoted(text)
        quoted = _in_quotes(text, dialect)
    records = Records(text, dialect, quoted)
    end = records.ends[-1] if len(records.ends) else 0
    return records if end == len(text) else Records(text[:end], dialect, quoted), text[end:]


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
            yield b"".join([rest, memoryview(piece)[:end]])
            rest.clear()
        rest += piece[end:]
    if rest:
        yield bytes(rest)


def _equal(text: bytes, byte: int) -> Iterator[NDArray[np.bool_]]:
    array = np.frombuffer(text, np.uint8)
    for start in range(0, len(array) or 1, _CACHE_BYTES):
        yield array[start : start + _CACHE_BYTES] == byte


def _bits(text: bytes, byte: int) -> Bits:
    """Where `byte` is, with at least one bit to spare at the end."""
    packed = [np.packbits(found, bitorder="little") for found in _equal(text, byte)]
    padding = np.zeros(8 * (len(text) // 64 + 1) - sum(map(len, packed)), np.uint8)
    return np.concatenate([*packed, padding]).view("<u8")


def _at(bits: Bits, places: Places) -> NDArray[np.bool_]:
    shifted: Bits = bits[places >> 6] >> (places & 63).astype(np.uint64)
    return (shifted & _ONE).astype(np.bool_)


def _after(bits: Bits) -> Bits:
    """The same marks, one byte later."""
    moved = bits << _ONE
    moved[1:] |= bits[:-1] >> np.uint64(63)
    return moved


def _in_quotes(text: bytes, dialect: Dialect) -> Bits | None:
    """The bytes with an odd number of quotes up to them; None if a quote stands inside a cell."""
    quotes = _bits(text, ord(dialect.quote or ""))
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):  # a running exclusive-or within each word
        inside ^= inside << np.uint64(shift)
    inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> np.uint64(63))
    edges = quotes | _bits(text, ord(dialect.separator)) | _bits(text, _NEWLINE)
    if b"\r" in text:
        edges |= _bits(text, _RETURN)
    may_open = _after(edges)
    may_open[0] |= _ONE
    is_stray = (quotes & inside & ~may_open).any() or (_after(quotes & ~inside) & ~edges).any()
    return None if is_stray else inside


def _single_spaced(text: bytes, quote: str | None) -> bytes:
    """One space between cells, and none at either end of a line."""
    array = np.frombuffer(text, np.uint8)
    is_gap = (array == _SPACE) | (array == _TAB) | (array == _RETURN)
    if quote and quote.encode() in text:
        is_gap &= ~np.logical_xor.accumulate(array == ord(quote))
    is_cell = ~is_gap & (array != _NEWLINE)
    keep = ~is_gap
    keep[1:] |= is_cell[:-1]
    return bytes(np.where(is_gap, np.uint8(_SPACE), array)[keep]).replace(b" \n", b"\n")
