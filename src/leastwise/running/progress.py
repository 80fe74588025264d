"""A progress bar on standard error, shown only on a terminal and only once work proves long."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 1.0
_one_bar = threading.Lock()


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float | None, str], None]]:
    """Yield `show(share done or None, detail)`. Of nested bars, only the outermost is drawn."""
    if not (sys.stderr and sys.stderr.isatty() and _one_bar.acquire(blocking=False)):
        yield lambda share, detail: None
        return
    start = time.monotonic()
    bar: Progress | None = None

    def show(share: float | None, detail: str) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - start > _PATIENCE_SECONDS:
            bar = _start_bar(label, is_bounded=share is not None)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=share, detail=detail)

    try:
        yield show
    finally:
        _one_bar.release()
        if bar is not None:
            bar.stop()


def _start_bar(label: str, is_bounded: bool) -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(label, total=1.0 if is_bounded else None, detail="")
    bar.start()
    return bar
