"""Going again through what can be read only once."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator, Sized
from typing import Generic, TypeVar

from leastwise.errors import DataError
from leastwise.running.spool import Spool

T = TypeVar("T", bound=Sized)

# What can be read again of a stream that is not kept whole.
HEAD_ROWS = 200_000


class Replay(Generic[T]):
    """An iterator whose pieces are kept as they are drawn, and drawn no sooner than needed."""

    def __init__(
        self, pieces: Iterator[T], measure: Callable[[T], tuple[int, int]], keeps_all: bool
    ) -> None:
        """`measure` gives a piece's rows and bytes."""
        self._pieces, self._measure, self._keeps_all = pieces, measure, keeps_all
        self._kept: Spool[T] = Spool()
        self._kept_rows = 0
        self._drawn = 0
        self._fault: BaseException | None = None
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[T]:
        for index in itertools.count():
            with self._lock:
                piece = self._kept[index] if index < len(self._kept) else self._draw(index)
            if piece is None:
                return
            yield piece

    def _draw(self, index: int) -> T | None:
        if self._fault:  # a generator that has failed would seem to have ended
            raise self._fault
        if index < self._drawn:
            raise DataError(
                f"the data can be read only once beyond its first {HEAD_ROWS:,} rows, "
                "and this needs another pass.\nSave it to a file first."
            )
        try:
            piece = next(self._pieces, None)
            if piece is None:
                return None
            self._drawn += 1
            # Twice the head, since readers run a little ahead of the rows that they hand on.
            if self._keeps_all or self._kept_rows < 2 * HEAD_ROWS:
                rows, size = self._measure(piece)
                self._kept.append(piece, size)
                self._kept_rows += rows
        except BaseException as fault:
            self._fault = fault
            raise
        return piece
