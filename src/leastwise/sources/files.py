"""Where bytes come from: a file on disk, or a pipe."""

from __future__ import annotations

import abc
import codecs
import contextlib
import glob
import io
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl

from leastwise.errors import DataError, nearest, option, printable, quoted
from leastwise.sources.replay import Replay

POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_PIPE_BYTES = 2**18
_GZIP_RATIO = 3
_GZIP_MAGIC = b"\x1f\x8b"


class File(abc.ABC):
    origin: str  # as messages name it
    size = 0  # in bytes, or 0 if unknown
    travels = True

    @property
    def suffix(self) -> str:
        return Path(self.origin.lower().removesuffix(".gz").removesuffix(".gzip")).suffix

    @abc.abstractmethod
    def stored(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        """The bytes from the start, as they are stored."""

    @abc.abstractmethod
    def for_polars(self) -> contextlib.AbstractContextManager[str | bytes]:
        """What Polars' readers take in its place. Their faults become ours."""

    def polars_faults(self) -> contextlib.AbstractContextManager[None]:
        return polars_faults(self.origin)

    def starts_with(self, signature: bytes) -> bool:
        with self.open() as stream:
            return stream.read(len(signature)) == signature

    def piece_bytes(self, best: int) -> int:
        """How much to ask for at once."""
        return best

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes from the start, unzipped."""
        import gzip

        try:
            with self.stored() as stream:
                is_zipped = stream.peek(2).startswith(_GZIP_MAGIC)  # type: ignore[attr-defined]
                yield gzip.GzipFile(fileobj=stream) if is_zipped else stream  # type: ignore[misc]
        except (EOFError, zlib.error, gzip.BadGzipFile) as fault:
            raise DataError(
                f"{self.origin} is a gzip archive that is cut off or damaged.\n"
                "Copy or download it again."
            ) from fault
        except OSError as fault:
            raise _unreadable(self.origin, fault) from fault

    def text_size(self) -> int:
        """About how many bytes there are once unzipped."""
        return self.size * (_GZIP_RATIO if self.origin.lower().endswith(".gz") else 1)

    def text(self, encoding: str, piece_bytes: int) -> Iterator[bytes]:
        """The text in UTF-8, in pieces cut anywhere."""
        with self.open() as stream:
            pieces = iter(partial(stream.read, piece_bytes), b"")
            if encoding == "utf-8":
                yield from pieces
                return
            lines = 0
            try:
                for text in codecs.iterdecode(pieces, encoding):
                    yield text.encode()
                    lines += text.count("\n")
            except UnicodeError as fault:
                before = getattr(fault, "object", b"")[: getattr(fault, "start", 0)]
                raise undecodable(self.origin, encoding, lines + before.count(b"\n") + 1) from fault


class DiskFile(File):
    def __init__(self, path: str, status: os.stat_result) -> None:
        self.origin = printable(path)
        self.size = status.st_size
        self._path = Path(path).absolute()  # a worker has a working directory of its own
        self._modified = status.st_mtime_ns

    @contextlib.contextmanager
    def stored(self) -> Iterator[IO[bytes]]:
        with self._unchanged(), self._path.open("rb") as stream:
            yield stream

    @contextlib.contextmanager
    def for_polars(self) -> Iterator[str]:
        with self._unchanged(), self.polars_faults():
            yield str(self._path)

    @contextlib.contextmanager
    def _unchanged(self) -> Iterator[None]:
        self._check_unchanged()
        try:
            yield
        except Exception:  # perhaps only a symptom
            self._check_unchanged()
            raise
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        status = _status(str(self._path))
        if (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
            raise DataError(
                f"{self.origin} changed while it was being read.\n"
                "Wait until it is written, or work on a copy."
            )


class Pipe(File):
    """Standard input or a named pipe, kept as it is read."""

    travels = False

    def __init__(self, path: str, rereadable: bool) -> None:
        self.origin = "standard input" if path == "-" else printable(path)
        self._pieces = Replay(_drained(path), _measure, rereadable)

    def stored(self) -> IO[bytes]:
        return io.BufferedReader(Joined(self._pieces))

    @contextlib.contextmanager
    def for_polars(self) -> Iterator[bytes]:
        with self.polars_faults():
            yield b"".join(self._pieces)

    def piece_bytes(self, best: int) -> int:
        """Little, so that a slow writer's rows do not wait long."""
        return min(best, 4 * _PIPE_BYTES)


class Joined(io.RawIOBase):
    """Pieces of bytes as one stream."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def local_file(path: str, rereadable: bool) -> File:
    if path != "-":
        status = _status(path)
        if stat.S_ISDIR(status.st_mode):
            raise DataError(
                f"{printable(path)} is a folder.\n"
                f"Name the files in it, as in '{printable(str(Path(path, '*.csv')))}'."
            )
        if stat.S_ISREG(status.st_mode):
            return DiskFile(path, status)
    return Pipe(path, rereadable)


def expand(path: str) -> list[str]:
    """The files that a pattern stands for, in order of name. A file's own name is no pattern."""
    path = os.path.expanduser(path)  # noqa: PTH111
    if not is_pattern(path) or os.path.lexists(path):
        return [path]
    found = sorted(glob.glob(path, recursive=True))  # noqa: PTH207
    if files := [name for name in found if not Path(name).is_dir()]:
        return files
    raise no_match(path)


def is_pattern(path: str) -> bool:
    return bool(re.search(r"[*?[]", path))


def no_match(pattern: str) -> DataError:
    return DataError(f"no file matches {printable(pattern)}.\nCheck the folder and the pattern.")


@contextlib.contextmanager
def polars_faults(origin: str) -> Iterator[None]:
    try:
        yield
    except POLARS_FAULTS as fault:
        reason = str(fault).strip().partition("\n")[0]
        raise DataError(
            f"could not read {origin}: {quoted(reason)}.\n"
            "It may be cut off or damaged: check that Polars can read it."
        ) from fault


def undecodable(origin: str, encoding: str, line: int) -> DataError:
    return DataError(
        f"line {line:,} of {origin} is not {encoding} text.\n"
        f"Name the file's encoding, as in {option('encoding', 'cp1252')} or utf-16."
    )


def _drained(path: str) -> Iterator[bytes]:
    stdin = contextlib.nullcontext(sys.stdin.buffer) if path == "-" else None
    with stdin or Path(path).open("rb") as stream:
        yield from iter(partial(stream.read, _PIPE_BYTES), b"")


def _measure(piece: bytes) -> tuple[int, int]:
    return piece.count(b"\n"), len(piece)


def _status(path: str) -> os.stat_result:
    try:
        return Path(path).stat()
    except FileNotFoundError:
        folder, name = Path(path).parent, Path(path).name
        others = sorted(other.name for other in folder.glob("*.*"))
        advice = nearest(name, others) if others else ""
        raise DataError(
            f"there is no file {printable(path)}.\n"
            + (advice if advice.startswith("Did") else "Check the folder and the name.")
        ) from None
    except (OSError, ValueError) as fault:
        raise _unreadable(printable(path[:200]), fault) from fault


def _unreadable(origin: str, fault: Exception) -> DataError:
    reason = str(getattr(fault, "strerror", None) or fault).lower()
    return DataError(f"could not read {origin}: {reason}.\nCheck the path and its permissions.")
