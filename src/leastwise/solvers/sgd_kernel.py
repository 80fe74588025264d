"""The compiled steps of SGD. The loss is passed as the address of a C function, so that one
cached kernel serves every loss, even a user's own in Python."""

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

from leastwise.arrays import Floats, Ints
from leastwise.jit import kernel
from leastwise.losses import Loss

_AHEAD = 4  # rows
_CACHE_LINE = 8  # numbers
_FADED = 1e-4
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
    try:
        return numba.cfunc(_SIGNATURE, cache=True, error_model="numpy")(function)
    except RuntimeError:  # there is nowhere to keep it
        return numba.cfunc(_SIGNATURE, error_model="numpy")(function)


def _call_derivative(typing: Any, address: Any, y: Any, scores: Any, outputs: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[2], ir.DoubleType().as_pointer())
        shape = ir.FunctionType(ir.VoidType(), [ir.DoubleType(), pointer.type, values[3].type])
        function = builder.inttoptr(values[0], shape.as_pointer())
        builder.call(function, [values[1], pointer, values[3]])

    return types.void(types.intp, types.float64, types.intp, types.intp), generate


def _prefetch_line(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], shape)
        # For reading, into every level of the data cache.
        builder.call(function, [builder.inttoptr(values[0], byte), word(0), word(3), word(1)])

    return types.void(types.intp), generate


_call: Any = intrinsic(_call_derivative)
_prefetch: Any = intrinsic(_prefetch_line)


@kernel
def take_steps(
    rows: tuple[Floats, Ints, Ints, Floats, Floats, Floats],
    mean_weight: float,
    order: Ints,
    steps: Floats,
    batch: int,
    derivative: int,
    dense_terms: tuple[Ints, Floats, Floats, Floats],
    sparse_terms: tuple[Floats, Floats, float],
    limits: tuple[float, float],
    weights: Floats,
    sums: Floats,
) -> None:
    """θ ← θ − a (mean over a batch of w ∂loss/∂s z + ridge ⊙ θ), and sums += θ, for each step a.

    Dense terms, the intercept first, are given by their places in θ, centres, inverse scales and
    ridges. A step costs nothing for a sparse column that its rows lack: the weight is held as
    `fade` × v, so that a common ridge only lowers `fade`, and its sum is brought up to date from
    the running total of `fade` when it is next touched. A ridge of its own acts at those touches.

    `limits` bound a w ‖z‖², and the move in a row's own score.
    """
    dense, starts, columns, entries, y, row_weights = rows
    places, centre, inverse, ridge = dense_terms
    sparse_inverse, touch_ridge, common_ridge = sparse_terms
    outputs, width, first = len(weights), len(places), len(places) - dense.shape[1]
    theta, theta_sums = np.empty((outputs, width)), np.zeros((outputs, width))
    for k in range(outputs):
        for j in range(width):
            theta[k, j], weights[k, places[j]] = weights[k, places[j]], 0.0
    held = min(batch, len(order))
    z, slopes = np.ones((held, width)), np.empty((held, outputs))
    is_sparse = len(starts) > 0
    fade, elapsed, touched = 1.0, 0.0, np.zeros(len(sparse_inverse))

    for t, step in enumerate(steps):
        size = min(batch, len(order) - t * batch)
        for r in range(size):
            i = order[t * batch + r]
            coming = order[min(t * batch + r + _AHEAD, len(order) - 1)]
            for j in range(0, dense.shape[1], _CACHE_LINE):
                _prefetch(dense.ctypes.data + 8 * (coming * dense.shape[1] + j))
            _prefetch(y.ctypes.data + 8 * coming)
            norm = float(first)
            for j in range(dense.shape[1]):
                value = (dense[i, j] - centre[j]) * inverse[j]
                z[r, np.uint64(first + j)] = value
                norm += value * value
            for k in range(outputs):
                score = 0.0
                for j in range(width):
                    score += theta[k, j] * z[r, j]
                slopes[r, k] = score
            if is_sparse:
                _prefetch(entries.ctypes.data + 8 * starts[coming])
                _prefetch(columns.ctypes.data + columns.itemsize * starts[coming])
                for at in range(starts[i], starts[i + 1]):
                    value = entries[at] * sparse_inverse[columns[at]]
                    norm += value * value
                    for k in range(outputs):
                        slopes[r, k] += fade * weights[k, first + columns[at]] * value
            _call(derivative, y[i], slopes.ctypes.data + 8 * r * outputs, outputs)
            rate = step / size * ((row_weights[i] if len(row_weights) else 1.0) / mean_weight)
            if rate * norm > limits[0]:
                rate = limits[0] / norm
            for k in range(outputs):
                slopes[r, k] *= rate
                if abs(slopes[r, k]) * norm > limits[1]:
                    slopes[r, k] = np.copysign(limits[1] / norm, slopes[r, k])

        for k in range(outputs):
            for j in range(width):
                theta[k, j] -= step * ridge[j] * theta[k, j] + slopes[0, k] * z[0, j]
            for r in range(1, size):
                for j in range(width):
                    theta[k, j] -= slopes[r, k] * z[r, j]
            for j in range(width):
                theta_sums[k, j] += theta[k, j]
        if not is_sparse:
            continue
        fade *= 1.0 - step * common_ridge
        if abs(fade) < _FADED:
            _settle(weights, sums, first, touched, elapsed, fade)
            fade, elapsed = 1.0, 0.0
        for r in range(size):
            i = order[t * batch + r]
            for at in range(starts[i], starts[i + 1]):
                j = columns[at]
                value = entries[at] * sparse_inverse[j] / fade
                kept = 1.0 / (1.0 + step / size * touch_ridge[j])
                for k in range(outputs):
                    sums[k, first + j] += weights[k, first + j] * (elapsed - touched[j])
                    weights[k, first + j] = (weights[k, first + j] - slopes[r, k] * value) * kept
                touched[j] = elapsed
        elapsed += fade

    _settle(weights, sums, first, touched, elapsed, fade)
    for k in range(outputs):
        for j in range(width):
            weights[k, places[j]] = theta[k, j]
            sums[k, places[j]] += theta_sums[k, j]


@kernel
def _settle(
    weights: Floats, sums: Floats, first: int, touched: Floats, elapsed: float, fade: float
) -> None:
    """Bring every sparse weight, and its sum, up to date."""
    for j in range(len(touched)):
        for k in range(len(weights)):
            sums[k, first + j] += weights[k, first + j] * (elapsed - touched[j])
            weights[k, first + j] *= fade
        touched[j] = 0.0
