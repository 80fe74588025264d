"""`lag`. Rows are shifted as they are read, so here the values have only to be passed on."""

from __future__ import annotations

from dataclasses import dataclass

from leastwise.errors import UsageError
from leastwise.transforms.base import check_whole
from leastwise.transforms.elementwise import Identity

_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Lag(Identity):
    column_settings = ("by", "time")

    k: int = 1
    by: tuple[str, ...] | None = None  # the columns of the unit; empty where by=None is written
    time: tuple[str, ...] = ()  # one column, or none

    def __post_init__(self) -> None:
        check_whole("k", self.k, 0, _MOST_ROWS)
        if len(self.time) > 1:
            raise UsageError("time is one column.\nMake a column of dates, or number the periods.")
