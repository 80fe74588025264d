"""A loss as the address of a C function, so that one cached kernel serves every loss."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from leastwise.losses.base import Loss
from leastwise.losses.parametric import Parametric
from leastwise.running.jit import cached

_SIGNATURE = types.void(types.float64, types.CPointer(types.float64), types.intp, types.float64)
_CALLBACK = ctypes.CFUNCTYPE(
    None, ctypes.c_double, ctypes.POINTER(ctypes.c_double), ctypes.c_ssize_t, ctypes.c_double
)


class Derivative:
    """A loss's derivative as a C function. Errors cannot cross C, so they wait for `check`."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._fault: BaseException | None = None
        function = type(loss).row_derivative
        self._function = _compiled(function).ctypes if function else _CALLBACK(self._in_python)
        address = ctypes.cast(self._function, ctypes.c_void_p).value or 0
        self.handle = address, float(loss.parameter) if isinstance(loss, Parametric) else 0.0

    def check(self) -> None:
        if self._fault is not None:
            raise self._fault

    def _in_python(self, y: float, scores: Any, outputs: int, parameter: float) -> None:
        if self._fault is not None:
            return
        try:
            row = np.array(scores[:1] if outputs == 1 else [scores[:outputs]])
            for k, slope in enumerate(np.ravel(self._loss.derivative(np.array([y]), row))):
                scores[k] = slope
        except BaseException as fault:
            self._fault = fault


@functools.cache
def _compiled(function: Callable[..., None]) -> Any:
    return cached(functools.partial(numba.cfunc, _SIGNATURE), function)
