"""Where bytes come from: a file on disk, or a pipe."""

import codecs
import contextlib
import copy
import gzip
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

from polars.exceptions import PanicException, PolarsError

from leastwise.errors import DataError, LeastwiseError, nearest, option, printable, quoted
from leastwise.running.replay import Replay

# PyArrow's are all of Python's own kinds.
_FAULTS = PolarsError, PanicException, OSError, ValueError, NotImplementedError
_START_BYTES = 2**12
_BUFFER_BYTES = 2**20
_PIPE_BYTES = 2**18
_GZIP_RATIO = 3
_GZIP_MAGIC = b"\x1f\x8b"


class File:
    origin: str  # as messages name it
    size = 0  # in bytes, or 0 if unknown
    can_be_sent = True
    piece_bytes = sys.maxsize  # the most to ask for at once

    @property
    def suffix(self) -> str:
        return Path(self.origin.lower().removesuffix(".gz").removesuffix(".gzip")).suffix

    def open_stored(self) -> io.BufferedReader:
        """The bytes from the start, as they are stored."""
        return io.BufferedReader(self.native(), _BUFFER_BYTES)

    def native(self) -> Any:
        """As a PyArrow file that can be read at any place."""
        import pyarrow as pa

        return pa.BufferReader(self.open_stored().read())

    def explain_faults(self) -> contextlib.AbstractContextManager[None]:
        """Around any reading: it explains what is peculiar to this kind of file."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def translate_faults(self, *faults: type[Exception]) -> Iterator[None]:
        """Around a library's reading, whose faults become ours."""
        with library_faults(self.origin, *faults), self.explain_faults():
            yield

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(_START_BYTES)

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes from the start, unzipped."""
        try:
            with self.explain_faults(), self.open_stored() as stream:
                is_zipped = stream.peek(2).startswith(_GZIP_MAGIC)
                yield gzip.GzipFile(fileobj=stream) if is_zipped else stream  # type: ignore[misc]
        except (EOFError, zlib.error, gzip.BadGzipFile) as fault:
            what = "a gzip archive that is cut off or damaged"
            raise DataError(f"{self.origin} is {what}.\nCopy or download it again.") from fault
        except OSError as fault:
            raise unreadable_error(self.origin, fault) from fault

    def text_size(self) -> int:
        """About how many bytes there are once unzipped."""
        return self.size * (_GZIP_RATIO if self.origin.lower().endswith(".gz") else 1)

    def text(self, encoding: str, piece_bytes: int) -> Iterator[bytes]:
        """The text in UTF-8, in pieces cut anywhere."""
        with self.open() as stream:
            pieces = iter(partial(stream.read, min(piece_bytes, self.piece_bytes)), b"")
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
                raise undecodable_error(
                    self.origin, encoding, lines + before.count(b"\n") + 1
                ) from fault


class DiskFile(File):
    def __init__(self, path: str, status: os.stat_result) -> None:
        self.origin, self.size, self._modified = printable(path), status.st_size, status.st_mtime_ns
        self.path = Path(path).absolute()  # a worker has a working directory of its own
        self.span = 0, self.size  # the bytes that `text` reads, if it is plain

    def open_stored(self) -> io.BufferedReader:
        return self.path.open("rb")

    def native(self) -> Any:
        import pyarrow as pa

        return pa.OSFile(os.fsencode(self.path))

    def text(self, encoding: str, piece_bytes: int) -> Iterator[bytes]:
        """Plain text is cut at the ends of lines, which saves copying them together again."""
        if not self.is_plain(encoding):
            yield from super().text(encoding, piece_bytes)
            return
        with self.open() as stream:
            start, stop = self.span
            while start < stop:
                stream.seek(start + piece_bytes)
                count = min(piece_bytes + len(stream.readline(_START_BYTES)), stop - start)
                stream.seek(start)
                yield stream.read(count)
                start += count

    def is_plain(self, encoding: str) -> bool:
        with self.open() as stream:
            return encoding == "utf-8" and self.size > 0 and not isinstance(stream, gzip.GzipFile)

    def between(self, start: int, stop: int) -> Self:
        part = copy.copy(self)
        part.span = start, stop
        return part

    @contextlib.contextmanager
    def explain_faults(self) -> Iterator[None]:
        self._check_unchanged()
        try:
            yield
        finally:  # a fault may be only a symptom
            if not isinstance(sys.exception(), GeneratorExit):
                self._check_unchanged()

    def _check_unchanged(self) -> None:
        status = _status(str(self.path))
        if (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
            raise changed_error(self.origin)


class Pipe(File):
    """Standard input or a named pipe, kept as it is read."""

    can_be_sent = False
    piece_bytes = 4 * _PIPE_BYTES  # little, so that a slow writer's rows do not wait long

    def __init__(self, path: str, rereadable: bool) -> None:
        self.origin = "standard input" if path == "-" else printable(path)
        self._pieces = Replay(_drain(path), lambda it: (it.count(b"\n"), len(it)), rereadable)

    def open_stored(self) -> io.BufferedReader:
        return io.BufferedReader(_ByteStream(self._pieces))


class _ByteStream(io.RawIOBase):
    """Pieces of bytes as one stream."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def local_file(path: str, rereadable: bool) -> File:
    if path != "-" and stat.S_ISREG((status := _status(path)).st_mode):
        return DiskFile(path, status)
    return Pipe(path, rereadable)


@contextlib.contextmanager
def library_faults(origin: str, *faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except BaseException as fault:
        if isinstance(fault, LeastwiseError) or not isinstance(fault, _FAULTS + faults):
            raise
        if isinstance(fault, UnicodeError) or "invalid byte sequence" in str(fault):
            raise undecodable_error(origin, "utf-8", None) from fault
        reason = str(fault).strip().partition("\n")[0]
        raise DataError(
            f"could not read {origin}: {quoted(reason)}.\n"
            "It may be cut off or damaged: check that the program that made it can read it."
        ) from fault


def changed_error(origin: str) -> DataError:
    cure = "Wait until it is written, or work on a copy."
    return DataError(f"{origin} changed while it was being read.\n{cure}")


def undecodable_error(origin: str, encoding: str, line: int | None) -> DataError:
    place = f"line {line:,}" if line else "part"
    return DataError(
        f"{place} of {origin} is not {encoding} text.\n"
        f"Name the file's encoding, as in {option('encoding', 'cp1252')} or utf-16."
    )


def _drain(path: str) -> Iterator[bytes]:
    if path == "-" and sys.stdin is None:
        raise DataError("standard input is closed.\nPipe the data in, or name a file.")
    stdin = contextlib.nullcontext(sys.stdin.buffer) if path == "-" else None
    with stdin or Path(path).open("rb") as stream:
        yield from iter(partial(stream.read, _PIPE_BYTES), b"")


def _status(path: str) -> os.stat_result:
    try:
        return Path(path).stat()
    except FileNotFoundError:
        folder, name = Path(path).parent, Path(path).name
        others = sorted(other.name for other in folder.glob("*.*"))
        advice = nearest(name, others) if others else ""
        advice = advice if advice.startswith("Did") else "Check the folder and the name."
        raise DataError(f"there is no file {printable(path)}.\n{advice}") from None
    except (OSError, ValueError) as fault:
        raise unreadable_error(path[:200], fault) from fault


def unreadable_error(origin: str, fault: Exception) -> DataError:
    reason = str(getattr(fault, "strerror", None) or fault).lower()
    return DataError(
        f"could not read {printable(origin)}: {reason}.\nCheck the path and its permissions."
    )
