"""Compiled kernels. Importing this imports Numba, so a small fit must never reach it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Enough freedom to vectorise sums and fuse multiply-adds, with NaN and infinity still honoured.
_FAST_SUMS = {"reassoc", "contract", "nsz"}


def kernel(function: F) -> F:
    """Compile on first call, free of the GIL, and keep the result on disk where that is allowed."""
    options = {"nogil": True, "fastmath": _FAST_SUMS, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return cast(F, numba.njit(**options)(function))
