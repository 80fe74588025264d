"""Reading: files, frames and streams as chunks of typed columns."""

from leastwise.sources.data import as_source
from leastwise.sources.formats import Scan, scan
from leastwise.sources.source import revising_kinds
from leastwise.sources.table import (
    SPARSE_TYPE,
    Chunk,
    ColumnType,
    Kind,
    Source,
    Table,
    Want,
    verbatim,
)

__all__ = [
    "SPARSE_TYPE",
    "Chunk",
    "ColumnType",
    "Kind",
    "Scan",
    "Source",
    "Table",
    "Want",
    "as_source",
    "revising_kinds",
    "scan",
    "verbatim",
]
