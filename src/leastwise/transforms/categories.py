"""`C` and `ordinal`, and turning a column of labels into integer codes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.errors import UsageError
from leastwise.transforms.base import Transform

Level: TypeAlias = str | bool | int | float


@dataclass(frozen=True)
class Category(Transform):
    base: Level | None = None

    def __post_init__(self) -> None:
        if isinstance(self.base, tuple):
            raise UsageError(
                'C takes one level as its base, not a list.\nWrite C(x, base="b"), '
                'or ordinal(x, ["a", "b"]) for levels in an order.'
            )


@dataclass(frozen=True)
class Ordinal(Transform):
    levels: tuple[Level, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.levels, tuple) or len(self.levels) < 2:
            raise UsageError(
                "ordinal needs a list of two levels or more.\n"
                'Give them from lowest to highest: ordinal(x, ["low", "mid", "high"]).'
            )


def distinct(column: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct values of a column with no nulls, and each row's place among them."""
    values = column.unique()
    return values, column.replace_strict(
        values, np.arange(len(values)), return_dtype=pl.Int64
    ).to_numpy() if len(column) else np.arange(0)
