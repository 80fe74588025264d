"""Turning a column of labels into integer codes."""

from __future__ import annotations

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.compiled import calls


def distinct(column: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct values of a column with no nulls, in the order in which they come, and each
    row's place among them. Floats are told apart by their bits."""
    if column.dtype == pl.String:
        firsts, codes = calls.number_texts(column)
    else:
        keys = column.to_physical().to_numpy()
        wide = keys.astype(np.float64 if keys.dtype.kind == "f" else np.int64, copy=False)
        firsts, codes = calls.number_keys(wide)
    return column.gather(firsts), codes
