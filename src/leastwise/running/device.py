"""Arrays of PyTorch, CuPy or any library of the array API standard, made to look like NumPy's.

The passes over the rows are written once, in NumPy's terms. `OnDevice` answers those calls with
the array's own library, in float64, so whatever has a value for each row stays on the device, and
whatever sums over the rows comes back as a NumPy array. A call that it does not know gets a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

_RUN_ROWS = 512  # a GPU's matrix product adds up one long run; these keep its rounding in bounds
_MOST_RUN_CELLS = 2**26
_ELEMENTWISE = {"absolute": "abs", "power": "pow"} | {
    name: name
    for name in (
        *("add", "subtract", "multiply", "divide", "negative", "maximum", "minimum"),
        *("exp", "log", "log1p", "sqrt", "square", "isfinite", "isnan", "greater", "less", "equal"),
    )
}


def adopt(values: Any) -> Any:
    """An `OnDevice` for an array of another library, if it has float64; anything else as it is."""
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return values
    import array_api_compat

    if array_api_compat.is_torch_array(values):
        values = values.detach()
        if values.device.type == "cpu":  # NumPy can share its memory, unless it is 16-bit
            return (values.float() if values.element_size() == 2 else values).numpy()
    if not array_api_compat.is_array_api_obj(values):
        return values
    xp = array_api_compat.array_namespace(values)
    if _has_float64(xp, array_api_compat.device(values)):
        return OnDevice(values, xp)
    # Sums in float32 would lose the digits that a fit claims, so NumPy takes the rows.
    if xp.isdtype(values.dtype, "real floating") and xp.finfo(values.dtype).bits < 32:
        values = xp.astype(values, xp.float32)
    if array_api_compat.is_jax_array(values):  # which may be spread over several devices
        return np.asarray(values)
    return np.from_dlpack(values, device="cpu")


def _has_float64(xp: ModuleType, device: object) -> bool:
    """Apple's GPUs refuse it. JAX, unless told otherwise, gives float32 in its place."""
    try:
        return bool(xp.asarray(np.zeros(0), device=device).dtype == xp.float64)
    except (TypeError, ValueError, RuntimeError):
        return False


def as_floats(values: Any) -> Any:
    """In float64, wherever the values are."""
    if isinstance(values, OnDevice):
        return values.astype(np.float64)
    return np.asarray(values, dtype=np.float64)


def to_device_of(table: Any, values: Any) -> Any:
    """The values, moved to wherever the table is."""
    if isinstance(table, OnDevice):
        return OnDevice(table._floats(values), table.xp)
    return np.asarray(values)


class OnDevice(NDArrayOperatorsMixin):
    """Rows come first, except after `.T`. The caller's array is never written to."""

    def __init__(self, array: Any, xp: ModuleType, dtype: DTypeLike | None = None) -> None:
        self.array, self.xp = array, xp
        kinds = {"bool": np.bool_, "integral": np.int64, "complex floating": np.complex128}
        own = next((kinds[kind] for kind in kinds if xp.isdtype(array.dtype, kind)), np.float64)
        self.dtype = np.dtype(dtype or own)
        self.shape: tuple[int, ...] = tuple(array.shape)
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        return self._to_host(self._floats(self)).astype(dtype or self.dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, index: Any) -> Any:
        rows, *rest = index if isinstance(index, tuple) else (index,)
        if isinstance(rows, slice):
            start, stop, step = rows.indices(len(self))
            rest = [int(one) if isinstance(one, np.integer) else one for one in rest]
            if all(one is None or isinstance(one, int) for one in rest):
                return self._like(self.array[slice(start, max(start, stop), step), *rest, ...])
        elif not rest:
            places = np.arange(len(self))[np.asarray(rows)]
            chosen = self.xp.asarray(np.atleast_1d(places), device=self.array.device)
            taken = self._like(self.xp.take(self.array, chosen, axis=0))
            return taken if np.ndim(places) else np.asarray(taken)[0]
        return np.asarray(self)[index]

    @property
    def T(self) -> OnDevice:
        return self if self.ndim == 1 else self._like(self.array.T)

    def reshape(self, *shape: int) -> OnDevice:
        return self._like(self.xp.reshape(self.array, shape))

    def astype(self, dtype: DTypeLike, copy: bool = True) -> OnDevice:
        return OnDevice(self.array, self.xp, dtype)

    def sum(self, axis: int | None = None) -> Any:
        return self._to_host(self.xp.sum(self._floats(self), axis=axis))[()]

    def min(self, axis: int | None = None, initial: float = np.inf) -> Any:
        return -(-self).max(axis, -initial)

    def max(self, axis: int | None = None, initial: float = -np.inf) -> Any:
        if not self.size:
            return np.empty(self.shape).max(axis, initial=initial)
        return np.maximum(self._to_host(self.xp.max(self._floats(self), axis=axis)), initial)

    def argmax(self) -> int:
        return int(self.xp.argmax(self._floats(self)))

    def any(self) -> bool:
        return bool(self.xp.any(self.array))

    def all(self) -> bool:
        return bool(self.xp.all(self.array))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", (None,))[0]
        if ufunc is np.matmul:
            result = self._matmul(*inputs)
        elif method == "__call__" and ufunc.__name__ in _ELEMENTWISE and not options:
            function = getattr(self.xp, _ELEMENTWISE[ufunc.__name__])
            result = OnDevice(function(*map(self._floats, inputs)), self.xp)
        else:
            result = getattr(ufunc, method)(*map(_as_numpy, inputs), **options)
        if not isinstance(out, np.ndarray):
            return result  # `a += b` binds a to a new array
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        own: Callable[..., Any] | None = getattr(type(self), f"_numpy_{function.__name__}", None)
        if own is not None:
            return own(self, *args, **kwargs)
        return function(*map(_as_numpy, args), **kwargs)

    def _numpy_column_stack(self, parts: Sequence[OnDevice]) -> OnDevice:
        arrays = (self._floats(part) for part in parts)
        tables = [array[:, None] if array.ndim == 1 else array for array in arrays]
        return OnDevice(self.xp.concat(tables, axis=1), self.xp)

    def _numpy_zeros_like(self, model: OnDevice) -> OnDevice:
        return OnDevice(self.xp.zeros_like(self._floats(model)), self.xp)

    def _numpy_ones_like(self, model: OnDevice) -> OnDevice:
        return OnDevice(self.xp.ones_like(self._floats(model)), self.xp)

    def _numpy_unique(self, values: OnDevice) -> Any:
        distinct = self._to_host(self.xp.unique_values(self._floats(values)))
        return np.unique(distinct).astype(values.dtype)

    def _numpy_searchsorted(self, known: Any, values: OnDevice) -> OnDevice:
        return OnDevice(self.xp.searchsorted(self._floats(known), self._floats(values)), self.xp)

    def _numpy_bincount(self, codes: OnDevice, weights: Any = None, minlength: int = 0) -> Any:
        members = np.equal(codes[:, None], np.arange(minlength))
        return members.sum(axis=0) if weights is None else weights @ members

    def _matmul(self, left: Any, right: Any) -> Any:
        a, b = self._floats(left), self._floats(right)
        if not isinstance(right, OnDevice) and a.ndim == 2:
            return OnDevice(a @ b, self.xp)
        if a.ndim == 1 or b.ndim == 1:
            return self._to_host(a @ b)
        xp, runs = self.xp, b.shape[0] // _RUN_ROWS
        total = a[:, runs * _RUN_ROWS :] @ b[runs * _RUN_ROWS :, :]
        at_once = max(_MOST_RUN_CELLS // max(a.shape[0] * b.shape[1], 1), 1)
        for first in range(0, runs, at_once):
            rows = slice(first * _RUN_ROWS, min(first + at_once, runs) * _RUN_ROWS)
            u, v = (xp.reshape(side[rows, :], (-1, _RUN_ROWS, side.shape[1])) for side in (a.T, b))
            total = total + xp.sum(xp.matrix_transpose(u) @ v, axis=0)
        return self._to_host(total)

    def _like(self, array: Any) -> OnDevice:
        return OnDevice(array, self.xp, self.dtype)

    def _floats(self, value: Any) -> Any:
        if isinstance(value, OnDevice):
            return self.xp.astype(value.array, self.xp.float64, copy=False)
        return self.xp.asarray(np.array(value, dtype=np.float64), device=self.array.device)

    def _to_host(self, array: Any) -> Any:
        """Every copy from the device goes through here."""
        return np.array(np.from_dlpack(array, device="cpu"))


def _as_numpy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_as_numpy, value))
    return np.asarray(value) if isinstance(value, OnDevice) else value
