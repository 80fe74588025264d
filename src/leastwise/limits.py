"""Bounds on input, set far above real use and checked before anything large is allocated."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Iterator
from pathlib import Path

from leastwise.tuning import POOL_CELLS, SMALL_GRAM_COLUMNS

FORMULA_LENGTH = 200_000
FORMULA_NESTING = 50
TERMS = 20_000
POLYNOMIAL_DEGREE = 50
SPLINE_DF = 1_000
SURFACE_KNOTS = 50
MIXED_COLUMNS = 6_000  # beside random effects or with smooths
HASH_BITS = 24
COLUMNS = 2**26
CLASSES = 1_000
LINE_BYTES = 64 * 2**20
MODEL_FILE_BYTES = 4 * 2**30
MODEL_FILE_NESTING = 32

# A direct fit holds about this many tables of columns × columns at its peak.
_TABLES_AT_PEAK = 16
# And a fit with random effects at least this many of levels × columns.
_LEVEL_TABLES_AT_PEAK = 6


@functools.cache
def memory() -> int:
    """The bytes that this process may use: the machine's, or a cap of ulimit or a cgroup."""
    import psutil

    caps = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        caps.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        caps.extend(control_group_caps(Path("/")))
    return int(min(cap for cap in caps if cap > 0))


def control_group_caps(root: Path) -> Iterator[int]:
    """The memory limits of this process's control groups, and of the groups above them.

    A container sees its own group at the top, and a Slurm step is limited by its job, further up.
    """
    try:
        groups = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in groups):
        if not controllers:  # version 2
            top, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            top, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                yield int((top / folder / name).read_text())


def holds_gram(columns: int) -> bool:
    """Finding the memory takes an import, which a small matrix is spared."""
    return columns <= SMALL_GRAM_COLUMNS or columns <= dense_width()


def holds_level_sums(cells: int) -> bool:
    return cells <= POOL_CELLS or 8 * _LEVEL_TABLES_AT_PEAK * cells <= memory()


def dense_width() -> int:
    """The most columns for which a matrix of columns × columns is attempted."""
    return math.isqrt(memory() // (8 * _TABLES_AT_PEAK))
