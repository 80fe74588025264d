"""A cell as the label of a level: its value, its spelling and its key."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.matrix.keys import combine_keys
from leastwise.sources.table import Kind
from leastwise.transforms.categories import Level

_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)
_STRAIGHT_QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}


def cell_level(value: Level, kind: Kind) -> Level:
    """A cell as a level. 2.0 is 2, and a column trained as true or false may come as 1 or 0."""
    if isinstance(value, str):
        return value
    if kind is Kind.BOOLEAN and value in (0, 1):
        return bool(value)
    return int(value) if abs(value) <= 2**53 and value == int(value) else value


def spell_level(level: Level, kind: Kind) -> str:
    if kind is Kind.DATE and isinstance(level, int):
        with contextlib.suppress(OverflowError):
            return (_EPOCH + level * _DAY).date().isoformat()
    return str(level).replace("inf", "Inf") if isinstance(level, float) else str(level)


def fold_case(levels: pl.Series) -> pl.Series:
    """Without letter case, a last full stop, curly quotes or wide letters."""
    text = pl.first()
    if levels.str.len_bytes().sum() != levels.str.len_chars().sum():
        text = text.str.normalize("NFKC").str.to_uppercase().str.replace_many(_STRAIGHT_QUOTES)
    return levels.to_frame().select(text.str.to_lowercase().str.strip_suffix(".")).to_series()


def respellings_among(texts: pl.Series | Sequence[str]) -> list[str]:
    """Those that differ from another only in what `fold_case` takes away."""
    if not isinstance(texts, pl.Series):
        simple = {one.lower().removesuffix(".") for one in texts if one.isascii()}
        if len(simple) == len(texts):  # as a rule, and a small fit cannot afford a query
            return []
        texts = pl.Series(texts, dtype=pl.String)
    texts = texts.unique()
    return sorted(texts.filter(fold_case(texts).is_duplicated()))


def keys_of(cells: Sequence[pl.Series]) -> Ints:
    """64 bits for each row: a whole number itself, another's bits, or a hash."""
    return combine_keys([_keys(column) for column in cells])


def _keys(column: pl.Series) -> Ints:
    if not column.dtype.is_float():
        return as_labels(column).hash().to_numpy()
    values = column.to_numpy()
    with np.errstate(invalid="ignore"):
        wholes = values.astype(np.int64)
    is_whole = wholes == values
    return wholes if is_whole.all() else np.where(is_whole, wholes, values.view(np.int64))


def as_labels(column: pl.Series) -> pl.Series:
    return column if column.dtype.is_float() else column.cast(pl.String)
