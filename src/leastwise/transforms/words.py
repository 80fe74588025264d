"""`words`: counts of a text's words, hashed into a fixed number of columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise import limits
from leastwise.arrays import Ints
from leastwise.transforms.base import Transform, check_whole
from leastwise.transforms.categories import distinct

# Python's \w. That of Polars differs: it takes in combining marks and leaves out '²' and '½'.
_WORD = r"[\p{L}\p{N}_]+"

_Hashes = NDArray[np.uint32]


@dataclass(frozen=True)
class Words(Transform):
    bits: int = 20

    def __post_init__(self) -> None:
        check_whole("bits", self.bits, 1, limits.HASH_BITS)

    def buckets(self, texts: pl.Series) -> tuple[Ints, Ints]:
        """How many words each text has, and the bucket of every word, text after text."""
        lists = texts.cast(pl.String).str.to_lowercase().str.extract_all(_WORD)
        lengths, words = flattened(lists)
        vocabulary, codes = distinct(words)
        signed = murmur3(vocabulary).view(np.int32).astype(np.int64)
        return lengths, (np.abs(signed) % 2**self.bits)[codes]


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
        mixed = hashes[active] ^ _scrambled(blocks[places[active]])
        hashes[active] = _rotated(mixed, 13) * 5 + 0xE6546B64
        places[active] += 4
        left[active] -= 4
        active = active[left[active] >= 4]
    hashes ^= _scrambled(blocks[places] & ((1 << 8 * left) - 1).astype(np.uint32))
    hashes ^= lengths.astype(np.uint32)
    for shift, multiplier in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        hashes ^= hashes >> shift
        hashes *= np.uint32(multiplier)
    return hashes


def _scrambled(blocks: _Hashes) -> Any:
    return _rotated(blocks * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)


def _rotated(values: _Hashes, bits: int) -> Any:
    return (values << bits) | (values >> (32 - bits))
