"""Writing a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from leastwise.errors import DataError, quoted

_OPEN_FILES = Path("/proc/self/fd")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` only once all of it is safely on the disk."""
    given = Path(path).expanduser()
    try:
        if given.exists() and not given.is_file():  # /dev/stdout, a named pipe
            with given.open("wb") as device:
                yield device
        else:
            with _draft_of(given.resolve()) as draft:
                yield draft
    except BrokenPipeError:
        raise
    except OSError as fault:
        raise DataError(
            f"could not write {quoted(path)}: {fault.strerror or fault}.\n"
            "Nothing there was changed. Check that the folder exists, is writable and has room."
        ) from fault


@contextlib.contextmanager
def _draft_of(target: Path) -> Iterator[IO[bytes]]:
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    nameless = _nameless_file(target.parent)
    try:
        with nameless or draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                # Only given a descriptor does Python call linkat, which follows the symbolic link.
                os.link(f"{_OPEN_FILES}/{file.fileno()}", draft, src_dir_fd=file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _nameless_file(folder: Path) -> IO[bytes] | None:
    """Where the system has them, a file that vanishes even if the process is killed."""
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
