"""A loss as the address of a C function, so that one cached kernel serves every loss."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from leastwise.losses.base import Loss
from leastwise.running.jit import cached

_SIGNATURE = types.void(types.float64, types.CPointer(types.float64), types.intp)
_CALLBACK = ctypes.CFUNCTYPE(
    None, ctypes.c_double, ctypes.POINTER(ctypes.c_double), ctypes.c_ssize_t
)


class Derivative:
    """A loss's derivative as a C function. Errors cannot cross C, so they wait for `check`."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._fault: BaseException | None = None
        function = type(loss).row_derivative
        self._function = _compiled(function).ctypes if function else _CALLBACK(self._in_python)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

    def check(self) -> None:
        if self._fault is not None:
            raise self._fault

    def _in_python(self, y: float, scores: Any, outputs: int) -> None:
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


def _call_derivative(typing: Any, address: Any, y: Any, scores: Any, outputs: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[2], ir.DoubleType().as_pointer())
        shape = ir.FunctionType(ir.VoidType(), [ir.DoubleType(), pointer.type, values[3].type])
        function = builder.inttoptr(values[0], shape.as_pointer())
        builder.call(function, [values[1], pointer, values[3]])

    return types.void(types.intp, types.float64, types.intp, types.intp), generate


# Given a `Derivative`'s address, y, the address of the scores and their number.
differentiate: Any = intrinsic(_call_derivative)
