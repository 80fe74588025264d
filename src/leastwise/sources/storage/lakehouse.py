"""Delta, Hudi and Iceberg tables, which keep the files of old versions beside the present ones.

Only a table's log tells them apart, so its files are refused.
"""

import os
import posixpath
from collections.abc import Iterator, Sequence

from leastwise.errors import DataError, printable
from leastwise.sources.storage.stores import Store, store_of


def refuse_versioned_tables(paths: Sequence[str]) -> None:
    parquet = (
        path.replace(os.sep, "/") for path in paths if ".parquet" in posixpath.basename(path)
    )
    seen = set()
    for folder in dict.fromkeys(map(posixpath.dirname, parquet)):
        store = store_of(folder)
        for place in _upwards(store.resolve(folder).replace(os.sep, "/")):
            if place in seen:
                break
            seen.add(place)
            _check(store, place)


def _upwards(folder: str) -> Iterator[str]:
    """The folder and those above it, short of the root of the disk or the `s3:` of an address."""
    while "/" in folder.rstrip("/"):
        yield folder
        folder = posixpath.dirname(folder)


def _check(store: Store, folder: str) -> None:
    above, name = posixpath.split(folder)
    if "=" in name:  # a partition, of which there may be thousands
        return
    if store.exists(f"{folder}/_delta_log"):
        raise _refusal(folder, "a Delta", "Polars' scan_delta")
    if store.exists(f"{folder}/.hoodie"):
        raise _refusal(folder, "a Hudi", "an Arrow table")
    notes = f"{above}/metadata/"
    has_notes = name == "data" and "/" in above and store.exists(notes)
    if has_notes and store.matches(notes, "[v0-9]*.metadata.json"):
        raise _refusal(above, "an Iceberg", "Polars' scan_iceberg")


def _refusal(table: str, kind: str, reader: str) -> DataError:
    return DataError(
        f"{printable(table)} is {kind} table, whose files may hold deleted rows.\n"
        f"Pass {reader} of it, or export it as plain Parquet."
    )
