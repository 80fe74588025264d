"""A list of names that is never spelled out whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import overload


@dataclass(frozen=True)
class Names(Sequence[str]):
    """The names of columns, each made when it is asked for: there may be millions."""

    width: int
    spell: Callable[[int], str]

    def __len__(self) -> int:
        return self.width

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        column = range(self.width)[index]
        return list(map(self.spell, column)) if isinstance(column, range) else self.spell(column)

    def __iter__(self) -> Iterator[str]:
        return map(self.spell, range(self.width))
