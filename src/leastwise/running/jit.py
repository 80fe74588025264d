"""Compiled kernels. Importing this imports Numba, so a small fit must never reach it."""

from __future__ import annotations

import contextlib
import threading
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])

# Enough freedom to vectorise sums and fuse multiply-adds, with NaN and infinity still honoured.
_FAST_SUMS = {"reassoc", "contract", "nsz"}
_SIMD_VERSION = zlib.crc32(Path(__file__).with_name("simd.py").read_bytes())
_COMPILING = threading.RLock()


def kernel(function: F) -> F:
    """Compile on first call, free of the GIL."""
    compiler = partial(numba.njit, nogil=True, fastmath=_FAST_SUMS, error_model="numpy")
    dispatcher = cached(compiler, function)
    dispatcher.compile = partial(_compile, dispatcher, dispatcher.compile, compiler)
    return cast(F, dispatcher)


def cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Apply one of Numba's decorators, and keep the result on disk where that works."""
    # Numba looks at a kernel's own file alone, and would run code built on an earlier `simd`.
    function.__qualname__ = f"{function.__qualname__.partition('@')[0]}@{_SIMD_VERSION}"
    with _jit_enabled():
        # A fault that is not the cache's comes again below.
        with contextlib.suppress(Exception):
            return compiler(cache=True, error_model="numpy")(function)
        return compiler(error_model="numpy")(function)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view to pass to a kernel, which is compiled apart for arrays that may be written."""
    view = array.view()
    view.flags.writeable = False
    return view


def _compile(
    dispatcher: Any, with_cache: Callable[[Any], Any], compiler: Callable[..., Any], types: Any
) -> Any:
    """A cache that is full or damaged costs time, and nothing else."""
    with _jit_enabled():
        with contextlib.suppress(Exception):  # a damaged pickle can raise anything
            return with_cache(types)
        if tuple(types) not in dispatcher.overloads:  # else only the saving failed
            twin = compiler()(dispatcher.py_func)
            twin.compile(types)
            dispatcher.add_overload(twin.overloads[tuple(types)])
        with contextlib.suppress(OSError):  # so that the next run starts the cache afresh
            for path in Path(dispatcher.stats.cache_path).glob(f"*.{dispatcher.__qualname__}-*"):
                path.unlink()
        return dispatcher.overloads[tuple(types)].entry_point


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for the user's own functions: vector registers have no Python form."""
    settings: Any = numba.config
    with _COMPILING:
        was_disabled, settings.DISABLE_JIT = settings.DISABLE_JIT, False
        try:
            yield
        finally:
            settings.DISABLE_JIT = was_disabled
