"""`words` and `hash`: the words of a text, or any labels, hashed into columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise import limits
from leastwise.arrays import Ints
from leastwise.compiled.calls import hash_rows, hash_texts
from leastwise.matrix.keys import distinct
from leastwise.transforms.base import Transform, check_whole
from leastwise.transforms.categories import MISSING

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
        lengths, words = flatten_lists(lists)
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
        return lengths, self.bucket(hash_texts(words))


@dataclass(frozen=True)
class Hash(Hashed):
    """One bucket for each row. For several columns, it is from the hash of their hashes."""

    is_variadic = True

    def buckets(self, hashes: Sequence[_Hashes]) -> Ints:
        return self.bucket(hash_rows(np.column_stack(hashes)) if hashes[1:] else hashes[0])


def label_hashes(cells: pl.Series) -> _Hashes:
    """Of each cell's text. A number has the same hash whether it comes as 12, 12.0 or "12"."""
    if cells.null_count() or cells.dtype == pl.Boolean:
        cells = _as_text(cells).fill_null(MISSING)
    if cells.dtype == pl.String:
        return hash_texts(cells)
    labels, codes = distinct(cells)
    return hash_texts(_as_text(labels)).take(codes)


def _as_text(cells: pl.Series) -> pl.Series:
    if not cells.dtype.is_float():
        return cells.cast(pl.String)
    wholes = cells.cast(pl.Int64, strict=False)
    if (is_whole := (wholes == cells).fill_null(False)).all():
        return wholes.cast(pl.String)
    return wholes.cast(pl.String).zip_with(is_whole, cells.cast(pl.String))


def flatten_lists(lists: pl.Series) -> tuple[Ints, pl.Series]:
    """The length of each list, and all their items in order."""
    lengths = lists.list.len()
    return lengths.to_numpy(), lists.filter(lengths > 0).explode()
