"""A table of estimates with their intervals, as an answer to a question."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import Caveat


@dataclass(frozen=True, eq=False)
class Estimates:
    title: str
    frame: pl.DataFrame
    names: list[str]  # one for each row, with its setting
    warnings: list[Caveat]
    level: float
    adjustment: str = ""  # in words, for the number of comparisons
    groups: str | None = None  # "typical" or "these", where there are random effects

    def to_dict(self) -> dict[str, Any]:
        figures = self.frame.select(pl.col(pl.Float64).replace([np.inf, -np.inf], None))
        keyed = {one.name: dict(zip(self.names, one, strict=True)) for one in figures}
        groups = {} if self.groups is None else {"groups": self.groups}
        return keyed | groups | {"level": self.level, "warnings": list(map(str, self.warnings))}
