"""Bounds on input, set far above real use and checked before anything large is allocated."""

from __future__ import annotations

import functools
import math
import sys
from pathlib import Path

from leastwise.tuning import SMALL_TABLE_COLUMNS

FORMULA_LENGTH = 200_000
FORMULA_NESTING = 50
TERMS = 20_000
POLYNOMIAL_DEGREE = 50
SPLINE_DF = 1_000
HASH_BITS = 24
COLUMNS = 2**26
CLASSES = 1_000
LINE_BYTES = 64 * 2**20
MODEL_FILE_BYTES = 4 * 2**30
MODEL_FILE_NESTING = 32

# A direct fit holds about this many tables of columns × columns at its peak.
_TABLES_AT_PEAK = 16
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


@functools.cache
def memory() -> int:
    """The bytes that this process may use: the machine's, or a container's or ulimit's cap."""
    import psutil

    caps = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        caps.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        if _CGROUP_LIMIT.exists() and (cap := _CGROUP_LIMIT.read_text().strip()).isdigit():
            caps.append(int(cap))
    return int(min(cap for cap in caps if cap > 0))


def holds_table(columns: int) -> bool:
    """Finding the memory takes an import, which a small table is spared."""
    return columns <= SMALL_TABLE_COLUMNS or columns <= dense_width()


def dense_width() -> int:
    """The most columns for which a table of columns × columns is attempted."""
    return math.isqrt(memory() // (8 * _TABLES_AT_PEAK))
