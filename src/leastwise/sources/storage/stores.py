"""Where files are kept, as far as finding them needs: the `Store`, and the one that is a disk."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn, Protocol

from leastwise.sources.storage import remote
from leastwise.sources.storage.files import File, local_file, unreadable_error


class Store(Protocol):
    def file(self, path: str, rereadable: bool = True) -> File: ...

    def exists(self, path: str) -> bool: ...

    def is_folder(self, path: str) -> bool: ...

    def matches(self, root: str, pattern: str) -> list[str]:
        """Files and folders. `root` is empty or ends in a slash, and is taken as it is written."""

    def files_below(self, folder: str) -> list[str]: ...

    def resolve(self, path: str) -> str:
        """In full, with no links."""


def store_of(path: str) -> Store:
    return remote.Bucket() if remote.URL.match(path) else Disk()


class Disk:
    def file(self, path: str, rereadable: bool = True) -> File:
        return local_file(path, rereadable)

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def is_folder(self, path: str) -> bool:
        return path != "-" and os.path.isdir(path)  # noqa: PTH112

    def matches(self, root: str, pattern: str) -> list[str]:
        return glob.glob(glob.escape(root) + pattern, recursive=True)  # noqa: PTH207

    def files_below(self, folder: str) -> list[str]:
        return list(_walk(folder))

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)


def _walk(top: str) -> Iterator[str]:
    """Links are followed, unless they lead back up. A folder that cannot be listed is an error."""

    def refuse(fault: OSError) -> NoReturn:
        raise unreadable_error(fault.filename, fault) from fault

    for folder, inner, names in os.walk(top, onerror=refuse, followlinks=True):
        here = Path(folder)
        if links := [name for name in inner if (here / name).is_symlink()]:
            above = {it.resolve() for it in (here, *here.absolute().parents)}
            loops = {name for name in links if (here / name).resolve() in above}
            inner[:] = [name for name in inner if name not in loops]
        yield from (str(here / name) for name in names)
