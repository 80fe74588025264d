"""Finding the build of the C library with the widest vectors that the processor has."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

from leastwise.errors import UsageError, listed, quoted

FOLDER = Path(__file__).parent
_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
_LEVELS = {"baseline": 1, "avx2": 3, "avx512": 4}  # as `processor_level` counts them


def runnable_builds() -> list[str]:
    """The widest comes last."""
    level = load("baseline").processor_level()
    return [name for name, needed in _LEVELS.items() if needed <= level]


def chosen_build() -> str:
    runnable = runnable_builds()
    name = os.environ.get("LEASTWISE_VECTORS") or runnable[-1]
    if name not in runnable:
        raise UsageError(
            f"LEASTWISE_VECTORS is {quoted(name)}, which this processor cannot run.\n"
            f"Unset it, or set it to {listed(runnable, joiner='or')}."
        )
    return name


def load(build: str, folder: Path = FOLDER) -> ctypes.CDLL:
    path = folder / f"kernels-{build}{_SUFFIX}"
    if not path.exists():
        raise ImportError(
            f"leastwise's compiled library is missing from {folder}.\n"
            "Install leastwise with pip, which builds it."
        )
    return ctypes.CDLL(str(path))
