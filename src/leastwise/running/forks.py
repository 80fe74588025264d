"""A fork copies Polars without its threads, and whatever is then handed to them never ends.

Much of the work needs no such thread and goes well, so it is watched instead of being refused.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import ParamSpec, TypeVar

from leastwise.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")

_STUCK_SECONDS = 3.0
_IDLE_SHARE = 0.005  # of one core; allocators and timers tick even in a process that is stuck
_THREAD_NAMES = ("polars-0", "async-executor", "tokio-")


class _Polars:
    had_threads = False  # at the latest fork
    lost_threads = False


def watched(function: Callable[P, T]) -> Callable[P, T]:
    """Raise, instead of hanging, if the function waits for threads that a fork has lost."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        if not _Polars.lost_threads or threading.current_thread().name == __name__:
            return function(*arguments, **keywords)
        return _unless_stuck(functools.partial(function, *arguments, **keywords))

    return call


def _unless_stuck(work: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as fault:
            outcome.set_exception(fault)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[run], name=__name__, daemon=True).start()
    while True:
        used = time.process_time()
        if wait([outcome], _STUCK_SECONDS).done:
            return outcome.result()
        if time.process_time() - used < _IDLE_SHARE * _STUCK_SECONDS:
            raise UsageError(
                "this process was forked from one that had used Polars, whose threads do not "
                "survive a fork.\nStart the workers with multiprocessing.get_context('spawn')."
            )


def _before_fork() -> None:
    names = []
    for thread in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # it has just ended
            names.append(thread.read_text(errors="replace"))
    is_running = any(name.startswith(_THREAD_NAMES) for name in names)
    _Polars.had_threads = is_running if names else "polars" in sys.modules


def _in_child() -> None:
    _Polars.lost_threads |= _Polars.had_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
