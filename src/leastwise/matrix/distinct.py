"""Turning a column of labels into integer codes."""

from __future__ import annotations

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.compiled import calls


def distinct(column: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct values in the order in which they come, and each row's place among them.

    Rows that are null are passed over. Floats are told apart by their bits.
    """
    if column.null_count():
        column = column.drop_nulls()
    if column.dtype == pl.String:
        firsts, codes = calls.number_texts(column)
    else:
        keys = (column if column.dtype.is_numeric() else column.to_physical()).to_numpy()
        wide = keys.astype(np.float64 if keys.dtype.kind == "f" else np.int64, copy=False)
        firsts, codes = calls.number_keys(wide)
    return column[firsts], codes
