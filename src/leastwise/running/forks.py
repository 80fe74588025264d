"""A fork copies Polars without its threads, and whatever is then handed to them never ends.

Which calls need those threads depends on the rows, so such a process reads no table at all.
"""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from leastwise.errors import UsageError

_THREAD_NAMES = ("polars-0", "async-executor", "tokio-")


class _Polars:
    had_threads = False  # at the latest fork
    lost_threads = False


def refuse_if_threads_were_lost() -> None:
    if _Polars.lost_threads:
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
