"""Keeping pieces for a later pass: in memory up to a budget, then in a nameless temporary file."""

from __future__ import annotations

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import IO, Generic, TypeVar

from leastwise.errors import DataError

T = TypeVar("T", bound=Sized)

MEMORY_BUDGET = 256 * 2**20


@dataclass(frozen=True)
class _OnDisk:
    offset: int


class Spool(Generic[T]):
    """A list that can outgrow memory. The file has no name, so not even a kill leaves it behind,
    and nobody else can write what is unpickled from it."""

    def __init__(self, budget: int = MEMORY_BUDGET) -> None:
        self.rows, self._room = 0, budget
        self._entries: list[T | _OnDisk] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, piece: T, size: int) -> None:
        """Keep a piece of about `size` bytes."""
        self.rows, self._room = self.rows + len(piece), self._room - size
        self._entries.append(piece if self._room >= 0 else self._write(piece))

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> T:
        entry = self._entries[index]
        if not isinstance(entry, _OnDisk):
            return entry
        assert self._file is not None
        with self._lock:
            self._file.seek(entry.offset)
            piece: T = pickle.load(self._file)
        return piece

    def pop(self, index: int) -> T:
        """For the last time, so that its memory is freed."""
        piece, self._entries[index] = self[index], _OnDisk(-1)
        return piece

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(len(self)))

    def _write(self, piece: object) -> _OnDisk:
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                entry = _OnDisk(self._file.seek(0, 2))
                pickle.dump(piece, self._file, protocol=5)
                self._file.flush()
        except OSError as fault:
            raise DataError(
                f"could not keep the rows for another pass in {tempfile.gettempdir()}: "
                f"{fault.strerror}.\nFree some space there, or set TMPDIR to a larger disk."
            ) from fault
        return entry
