"""Python that the C calls back. An error cannot cross C, so it waits until the C has returned."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from ctypes import c_double
from types import FrameType

import numpy as np

from leastwise.arrays import Floats


class Callback:
    """A function of y and the scores, as the `Derivative` of rows.h."""

    def __init__(self, function: Callable[[Floats, Floats], Floats]) -> None:
        self._function, self._faults = function, list[BaseException]()

    def __call__(self, y: int, scores: int, rows: int, outputs: int, parameter: float) -> None:
        try:
            if not self._faults:
                labels = np.array((c_double * rows).from_address(y))
                cells = np.ctypeslib.as_array((c_double * (rows * outputs)).from_address(scores))
                own = cells.reshape(rows, outputs) if outputs > 1 else cells
                cells[:] = np.ravel(self._function(labels, own.copy()))
        except BaseException as fault:
            self._faults.append(fault)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Ctrl-C that comes during the C is raised on entering `__call__`, before its `try`, where
        ctypes would discard it. So the handler of the signal keeps that one itself."""
        handler = signal.getsignal(signal.SIGINT)

        def handle(number: int, frame: FrameType | None) -> None:
            assert callable(handler)
            try:
                handler(number, frame)
            except BaseException as fault:
                if frame is None or frame.f_code is not Callback.__call__.__code__:
                    raise
                self._faults.append(fault)

        with contextlib.ExitStack() as stack:
            if callable(handler) and threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, signal.SIGINT, handler)
                signal.signal(signal.SIGINT, handle)
            yield
        if self._faults:
            raise self._faults[0]
