"""Writing a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from leastwise.errors import DataError, quoted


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
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
