"""`lag`. Rows are shifted as they are read, so here the values have only to be passed on."""

from __future__ import annotations

from dataclasses import dataclass

from leastwise.transforms.base import check_whole
from leastwise.transforms.elementwise import Identity

_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Lag(Identity):
    k: int = 1

    def __post_init__(self) -> None:
        check_whole("k", self.k, 0, _MOST_ROWS)
