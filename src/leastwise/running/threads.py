"""Running a function over a sequence on all cores, in order and in bounded memory."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


T = TypeVar("T")
U = TypeVar("U")


class _Blas:
    """Holds BLAS to one thread while any of our pools runs: its threads would fight ours."""

    lock = threading.Lock()
    pools = 0
    threads = 1
    limiter: Any = None


def in_order(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Like `map`, on as many threads as BLAS may use, and only a few items ahead."""
    items = iter(items)
    first = list(itertools.islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    # Popped, so that the list does not keep two pieces alive for the whole pass.
    items = itertools.chain((first.pop(0) for _ in range(2)), items)
    with borrow_blas_threads() as threads:
        pool = ThreadPoolExecutor(threads, "leastwise")
        pending: deque[Future[U]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > threads + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items. From the third, another thread makes each while the one before is in use."""
    yield from itertools.islice(items, 1)
    coming = list(itertools.islice(items, 1))
    if coming and thread_count() == 1:
        yield coming.pop()  # so that the list does not keep it alive for the whole pass
        yield from items
        return
    pool = ThreadPoolExecutor(1, "leastwise")
    try:
        while coming:
            future = pool.submit(lambda: list(itertools.islice(items, 1)))
            yield coming.pop()
            coming = future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def thread_count() -> int:
    """As many as BLAS may use, so that OMP_NUM_THREADS and threadpoolctl govern us too."""
    if _Blas.pools:
        return _Blas.threads
    counts = [library.num_threads for library in _blas().lib_controllers]
    return int(min(counts, default=os.cpu_count() or 1))


@contextlib.contextmanager
def borrow_blas_threads(with_scipy: bool = False) -> Iterator[int]:
    """Yields their number. SciPy has a BLAS of its own, which must be loaded to be held too."""
    if with_scipy:
        import_module("scipy.linalg")
    with _Blas.lock:
        if not _Blas.pools:
            _Blas.threads = thread_count()
            _Blas.limiter = _blas().limit(limits=1)
        _Blas.pools += 1
    try:
        yield _Blas.threads
    finally:
        with _Blas.lock:
            _Blas.pools -= 1
            if not _Blas.pools:
                _Blas.limiter.restore_original_limits()


def _blas() -> ThreadpoolController:
    # Finding the libraries takes milliseconds, and only SciPy brings another one in.
    return _find_blas("scipy.linalg" in sys.modules)


@functools.cache
def _find_blas(with_scipy: bool) -> ThreadpoolController:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
