"""`words` and `hash`: the words of a text, or any labels, hashed into columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise import limits
from leastwise.arrays import Ints
from leastwise.transforms.base import Transform, check_whole
from leastwise.transforms.categories import MISSING, distinct

# Python's \w. That of Polars differs: it takes in combining marks and leaves out '²' and '½'.
_WORD = r"[\p{L}\p{N}_]+"

_Hashes = NDArray[np.uint32]


@dataclass(frozen=True)
class Hashed(Transform):
    bits: int = 20

    def __post_init__(self) -> None:
        check_whole("bits", self.bits, 1, limits.HASH_BITS)

    def bucket(self, hashes: _Hashes) -> Ints:
        """As scikit-learn chooses it."""
        return np.asarray(np.abs(hashes.view(np.int32)) & (2**self.bits - 1))


@dataclass(frozen=True)
class Words(Hashed):
    ngrams: int = 1  # the most successive words that count as one

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("ngrams", self.ngrams, 1, 3)

    def tokens(self, texts: pl.Series) -> tuple[Ints, pl.Series]:
        """How many words, and runs of words, each text has; and all of them, text after text."""
        lists = texts.cast(pl.String).fill_null("").str.to_lowercase().str.extract_all(_WORD)
        lengths, words = flattened(lists)
        if self.ngrams == 1:
            return lengths, words
        owners, runs, found = np.repeat(np.arange(len(texts)), lengths), words, [words]
        places = [owners]
        for more in range(1, self.ngrams):
            runs, is_whole = runs[:-1] + " " + words[more:], owners[more:] == owners[:-more]
            found.append(runs.filter(is_whole))
            places.append(owners[more:][is_whole])
        owners = np.concatenate(places)
        order = np.argsort(owners, kind="stable")
        return np.bincount(owners, minlength=len(texts)), pl.concat(found).gather(order)

    def buckets(self, texts: pl.Series) -> tuple[Ints, Ints]:
        lengths, words = self.tokens(texts)
        vocabulary, codes = distinct(words)
        return lengths, self.bucket(murmur3(vocabulary))[codes]


@dataclass(frozen=True)
class Hash(Hashed):
    """One bucket for each row. For several columns, it is from the hash of their hashes."""

    is_variadic = True

    def buckets(self, hashes: Sequence[_Hashes]) -> Ints:
        if len(hashes) == 1:
            return self.bucket(hashes[0])
        state = np.zeros_like(hashes[0])
        for block in hashes:
            state = _mixed(state, block)
        return self.bucket(_finished(state, np.uint32(4 * len(hashes))))


def label_hashes(cells: pl.Series) -> _Hashes:
    """Of each cell's text. A number has the same hash whether it comes as 12, 12.0 or "12"."""
    if cells.null_count() or cells.dtype == pl.Boolean:
        cells = _as_text(cells).fill_null(MISSING)
    labels, codes = distinct(cells)
    return murmur3(_as_text(labels)).take(codes)


def _as_text(cells: pl.Series) -> pl.Series:
    if not cells.dtype.is_float():
        return cells.cast(pl.String)
    wholes = cells.cast(pl.Int64, strict=False)
    if (is_whole := (wholes == cells).fill_null(False)).all():
        return wholes.cast(pl.String)
    return wholes.cast(pl.String).zip_with(is_whole, cells.cast(pl.String))


def flattened(lists: pl.Series) -> tuple[Ints, pl.Series]:
    """The length of each list, and all their items in order."""
    lengths = lists.list.len()
    return lengths.to_numpy(), lists.filter(lengths > 0).explode()


def murmur3(words: pl.Series) -> _Hashes:
    """Austin Appleby's MurmurHash3 (x86, 32 bits, seed 0) of each word's UTF-8 bytes."""
    lengths = words.str.len_bytes().to_numpy().astype(np.int64)
    text = words.str.join("").item().encode() + bytes(4)
    # The four bytes that start at each byte.
    blocks: _Hashes = np.ndarray(len(text) - 3, "<u4", text, strides=(1,))
    places = np.cumsum(lengths) - lengths
    hashes = np.zeros(len(words), dtype=np.uint32)
    left = lengths.copy()
    active = np.flatnonzero(left >= 4)
    while len(active):
        hashes[active] = _mixed(hashes[active], blocks[places[active]])
        places[active] += 4
        left[active] -= 4
        active = active[left[active] >= 4]
    hashes ^= _scrambled(blocks[places] & ((1 << 8 * left) - 1).astype(np.uint32))
    return _finished(hashes, lengths.astype(np.uint32))


def _mixed(hashes: _Hashes, blocks: _Hashes) -> Any:
    return _rotated(hashes ^ _scrambled(blocks), 13) * 5 + 0xE6546B64


def _finished(hashes: _Hashes, lengths: Any) -> _Hashes:
    hashes ^= lengths
    for shift, multiplier in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        hashes ^= hashes >> shift
        hashes *= np.uint32(multiplier)
    return hashes


def _scrambled(blocks: _Hashes) -> Any:
    return _rotated(blocks * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)


def _rotated(values: _Hashes, bits: int) -> Any:
    return (values << bits) | (values >> (32 - bits))
