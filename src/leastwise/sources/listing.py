"""The files that paths, patterns and folders stand for, on a disk or in a bucket."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from leastwise.errors import DataError, printable
from leastwise.sources.folders import keys_in
from leastwise.sources.storage import remote
from leastwise.sources.storage.lakehouse import refuse_versioned_tables
from leastwise.sources.storage.signatures import Format, format_of, format_of_suffix
from leastwise.sources.storage.stores import Store, store_of

_WILDCARD = re.compile(r"[*?[]")
_HIDDEN = re.compile("[_.][^=]*$")  # `_SUCCESS` and `.crc`, but not `_year=2024`
# What the writers of tables leave beside the data. A pattern takes other names that start with _.
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_\w+)|.*_\$folder\$"
)
_LEFTOVER = re.compile(r"(~|\.(bak|old|orig|te?mp|inprogress|_COPYING_))$", re.IGNORECASE)


def files_of(given: Sequence[str]) -> list[str]:
    """In the order given. What a pattern or a folder stands for is in order of name and number."""
    given = [os.path.expanduser(path) for path in given]  # noqa: PTH111
    found = [file for path in given for file in _expand(path)]
    if found[1:] or found != given:  # one file, by its name, is no claim to be the table
        refuse_versioned_tables(found)
    return found


def _expand(path: str) -> list[str]:
    if remote.URL.match(path):
        remote.check_address(path)
    store = store_of(path)
    root, pattern = _split_pattern(store, path)
    if not pattern and not store.is_folder(path):
        return [path]
    found = _matched_files(store, root, pattern) if pattern else _members(store, path)
    if not found and pattern:
        raise DataError(f"no file matches {printable(path)}.\nCheck the folder and the pattern.")
    if not found:
        raise _no_table(path, ".csv")
    return sorted(_without_aliases(store, found), key=_natural_order)


def _split_pattern(store: Store, path: str) -> tuple[str, str]:
    """The root, and the pattern below it. A name that exists as it is written is no pattern."""
    root, parts = "", re.findall(r"[^/]*/|[^/]+", path)
    for part in parts:
        if _WILDCARD.search(part) and not store.exists(root + part):
            break
        root += part
    return root, path.removeprefix(root)


def _matched_files(store: Store, root: str, pattern: str) -> list[str]:
    """A folder that matches stands for its table, unless the pattern picks among its files."""
    matched = [
        path
        for path in store.matches(root, pattern)
        if not any(map(_BOOKKEEPING.fullmatch, PurePath(path.removeprefix(root)).parts))
    ]
    folders = set(filter(store.is_folder, matched))
    found = [path for path in matched if path not in folders]
    entered = {parent for path in found for parent in PurePath(path).parents}
    for folder in sorted(folders):
        if PurePath(folder) not in entered:
            found += _members(store, folder)
    return list(dict.fromkeys(found))


def _members(store: Store, folder: str) -> list[str]:
    """The Parquet and Arrow files below a folder or, below one such as `out.csv`, its kind."""
    shown = [
        path
        for path in store.files_below(folder)
        if not any(map(_HIDDEN.match, PurePath(path).relative_to(folder).parts))
        and not (_LEFTOVER.search(path) or _BOOKKEEPING.fullmatch(path))
    ]
    suffix = PurePath(folder).suffix.lower()
    is_named_as_file = suffix in (".csv", ".tsv", ".txt") or format_of_suffix(suffix)
    found, others = [], []
    for path in shown:
        file = store.file(path)
        if format_of(file) in (Format.PARQUET, Format.ARROW) or (
            is_named_as_file and file.suffix == suffix
        ):
            found.append(path)
        else:
            others.append(path)
    if others and not found:
        example = PurePath(others[0])
        raise _no_table(folder, example.suffix, is_deep=example.parent != PurePath(folder))
    partitions = {PurePath(path).parent for path in found}
    for path in others:
        parent = PurePath(path).parent
        is_lost = "=" in parent.name and not any(it.is_relative_to(parent) for it in partitions)
        if is_lost and store.file(path).start():
            raise DataError(
                f"{printable(path)} is in a partition of the table, but is no Parquet or Arrow "
                "file.\nSave it as one, or move it out of the folder."
            )
    return found


def _no_table(folder: str, suffix: str, is_deep: bool = False) -> DataError:
    pattern = f"{folder.rstrip('/')}/{'**/' if is_deep else ''}*{suffix}"
    return DataError(
        f"{printable(folder)} is a folder with no Parquet or Arrow files.\n"
        f"Name the files to read, as in '{printable(pattern)}'."
    )


def _without_aliases(store: Store, paths: Iterable[str]) -> Iterator[str]:
    """A file that links give several names, as `latest` does, counts once for each partition."""
    names = defaultdict(list)
    for path in sorted(paths, key=lambda path: (len(path), path)):
        names[store.resolve(path)].append(path)
    for aliases in names.values():
        by_keys = {tuple(keys_in(path).items()): path for path in reversed(aliases)}
        most = max(map(len, by_keys))
        yield from (path for keys, path in by_keys.items() if len(keys) == most)


def _natural_order(path: str) -> tuple[str, str]:
    """`part.2` comes before `part.10`, and names that hold no numbers are in their usual order."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(40), path), path
