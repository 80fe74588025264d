"""Compiled kernels. Importing this imports Numba, so a small fit must never reach it."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from leastwise.arrays import Floats

F = TypeVar("F", bound=Callable[..., Any])

# Enough freedom to vectorise sums and fuse multiply-adds, with NaN and infinity still honoured.
_FAST_SUMS = {"reassoc", "contract", "nsz"}
_SIMD_VERSION = zlib.crc32(Path(__file__).with_name("simd.py").read_bytes())


def kernel(function: F) -> F:
    """Compile on first call, free of the GIL."""
    return cast(F, cached(partial(numba.njit, nogil=True, fastmath=_FAST_SUMS), function))


def cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Apply one of Numba's decorators, and keep the result on disk where that is allowed."""
    # Numba looks at a kernel's own file alone, and would run code built on an earlier `simd`.
    function.__qualname__ = f"{function.__qualname__.partition('@')[0]}@{_SIMD_VERSION}"
    try:
        return compiler(cache=True, error_model="numpy")(function)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return compiler(error_model="numpy")(function)


def read_only(array: Floats) -> Floats:
    """A view to pass to a kernel, which is compiled apart for arrays that may be written."""
    view = array.view()
    view.flags.writeable = False
    return view
