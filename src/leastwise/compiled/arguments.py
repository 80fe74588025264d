"""Arrays as the C library takes them. Nothing here gives an address before it has been checked."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from ctypes import c_double, c_ssize_t, c_void_p
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from leastwise.arrays import Floats, Ints

# Rows × columns in any layout, or columns that lie apart.
Dense: TypeAlias = Floats | Sequence[Floats]

_LINE = 8  # float64s in a line of the cache
_CELL_TYPES = np.dtype(np.float64), np.dtype(np.float32)


def padded(width: int) -> int:
    """As in vectors.h."""
    cells = -(-width // _LINE) * _LINE
    return cells + _LINE if cells and cells % 128 == 0 else cells


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a line of the cache. A vector that spans two lines is slow to move."""
    return _aligned(np.zeros(math.prod(shape) + _LINE), shape)


def aligned_empty(*shape: int) -> Floats:
    return _aligned(np.empty(math.prod(shape) + _LINE), shape)


def _aligned(cells: Floats, shape: tuple[int, ...]) -> Floats:
    start = -cells.ctypes.data // 8 % _LINE
    return cells[start : start + len(cells) - _LINE].reshape(shape)


def plain(values: Any, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Contiguous and of this type; a copy only if need be."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.aligned else array.copy()


def address(array: NDArray[Any] | None, *shape: int, dtype: DTypeLike = np.float64) -> int | None:
    """Of a plain array, which the caller must keep for as long as the address is in use."""
    if array is None:
        return None
    flags = array.flags
    if array.shape != shape or array.dtype != dtype or not (flags.c_contiguous and flags.aligned):
        raise ValueError(
            f"expected contiguous {np.dtype(dtype)} of shape {shape}, but got {array.dtype} of "
            f"shape {array.shape} and strides {array.strides}"
        )
    return int(array.ctypes.data)


def output(array: NDArray[Any] | None, *shape: int, dtype: DTypeLike = np.float64) -> int | None:
    if array is not None and not array.flags.writeable:
        raise ValueError("an output is read-only")
    return address(array, *shape, dtype=dtype)


def indices(values: Ints, bound: int, dtype: type[np.integer] = np.int32) -> Ints:
    """As a plain array, once all are known to be at least 0 and below the bound."""
    if values.dtype.kind not in "iu" or bound > np.iinfo(dtype).max:
        raise ValueError(f"indices below {bound} must be integers that fit {np.dtype(dtype)}")
    if values.dtype.itemsize < 4:
        values = values.astype(np.int32)
    # Unsigned, a negative index is a huge one, so one pass finds both faults.
    if values.size and values.view(values.dtype.str.replace("i", "u")).max() >= bound:
        raise IndexError(f"an index lies outside 0 to {bound - 1}")
    return plain(values, dtype)


def boundaries(starts: Ints, end: int) -> Ints:
    """Of runs that cover 0 to `end`, in order."""
    starts = plain(starts, np.int64)
    if starts.ndim != 1 or starts[0] != 0 or starts[-1] != end or (starts[1:] < starts[:-1]).any():
        raise IndexError(f"the starts of runs must rise from 0 to {end}")
    return starts


class Rows(ctypes.Structure):
    """As in rows.h. It keeps alive whatever it points to."""

    _fields_ = (
        *((name, c_void_p) for name in ("cells", "columns")),
        *((name, c_ssize_t) for name in ("count", "width", "down", "across", "cell_size")),
        *((name, c_void_p) for name in ("y", "weights")),
    )

    def __init__(self, x: Dense, y: Floats | None = None, weights: Floats | None = None) -> None:
        y, weights = (None if one is None else plain(one) for one in (y, weights))
        if isinstance(x, np.ndarray):
            if x.dtype not in _CELL_TYPES or not x.flags.aligned:
                x = x.astype(np.float64)
            (count, width), starts = x.shape, None
            layout = x.ctypes.data, None, count, width, *x.strides, x.itemsize
        else:
            x = [plain(column) for column in x]
            count, width = len(x[0]), len(x)
            starts = (c_void_p * width)(*(address(column, count) for column in x))
            layout = None, ctypes.addressof(starts), count, width, 8, 0, 8
        self._held = x, y, weights, starts
        super().__init__(*layout, address(y, count), address(weights, count))


class _Entries(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("starts", "indices", "values")),
        *((name, c_ssize_t) for name in ("per_row", "slots")),
    )


class _Checked:
    """Holds plain arrays. Dask can deliver them at odd addresses, so they are made plain again."""

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, one in state.items():
            vars(self)[name] = plain(one, one.dtype) if isinstance(one, np.ndarray) else one


@dataclass(frozen=True, eq=False)
class Entries(_Checked):
    """Sparse columns, whose bounds are checked once for all the calls to come."""

    rows: int
    slots: int  # one for the baselines, and then one for each column
    indices: Ints
    starts: Ints | None = None
    values: Floats | None = None

    @classmethod
    def of_codes(cls, codes: Ints, width: int) -> Entries:
        rows, _ = codes.shape
        return cls(rows, width + 1, indices(codes, width + 1))

    @classmethod
    def of_csr(cls, starts: Ints, columns: Ints, values: Floats, width: int) -> Entries:
        count = int(starts[-1])
        own = indices(columns[:count], width), boundaries(starts, count), plain(values[:count])
        return cls(len(starts) - 1, width + 1, *own)

    def struct(self, rows: int) -> _Entries:
        if self.starts is None:
            per_row = self.indices.shape[1]
            codes = address(self.indices, rows, per_row, dtype=np.int32)
            return _Entries(None, codes, None, per_row, self.slots)
        count = int(self.starts[-1])
        starts = address(self.starts, rows + 1, dtype=np.int64)
        columns = address(self.indices, count, dtype=np.int32)
        return _Entries(starts, columns, address(self.values, count), 0, self.slots)

    def compressed(self) -> _Entries:
        """For the loops that take no codes."""
        if self.starts is None:
            raise ValueError("these entries are codes, and have no values")
        return self.struct(self.rows)


class Pattern(ctypes.Structure):
    """As in cholesky.c. Only one that `fill_pattern` has made can be factorised."""

    _fields_ = (
        *((name, c_void_p) for name in ("starts", "columns")),
        *((name, c_ssize_t) for name in ("head", "size")),
    )

    def __init__(self, starts: Ints, columns: Ints, size: int) -> None:
        self.row_starts, self.row_columns = starts, columns
        super().__init__(
            address(starts, len(starts), dtype=np.int64),
            address(columns, len(columns), dtype=np.int32),
            len(starts) - 1,
            size,
        )

    def __reduce__(self) -> tuple[type[Pattern], tuple[Ints, Ints, int]]:
        return Pattern, (self.row_starts, self.row_columns, self.size)

    @property
    def tail(self) -> int:
        return int(self.size - self.head)

    @property
    def cells(self) -> int:
        return len(self.row_columns) + self.tail**2

    def tail_of(self, values: Floats) -> Floats:
        return values[len(self.row_columns) :].reshape(self.tail, self.tail)


@dataclass(frozen=True, eq=False)
class GroupedLevels(_Checked):
    """The levels of rows that lie together by group, checked once for all the sweeps to come."""

    levels: Ints  # rows × categories; with groups, the first is the group's own
    starts: Ints  # of the groups, and the end of the last; empty if the rows are in no groups
    unknowns: int  # above every other level
    longest_group: int

    @classmethod
    def of(cls, levels: Ints, starts: Ints) -> GroupedLevels:
        levels, others, longest = plain(levels, np.int32), levels, 0
        if len(starts):
            starts, others = boundaries(starts, len(levels)), levels[:, 1:]
            longest = int(np.diff(starts).max(initial=0))
        unknowns = max((int(column.max(initial=-1)) + 1 for column in others.T), default=0)
        if levels.min(initial=0) < 0:
            raise IndexError("a level is negative")
        return cls(levels, plain(starts, np.int64), unknowns, longest)


class Terms(ctypes.Structure):
    """As in sgd.c. Each table has a row for each output; its columns from `first` serve."""

    _fields_ = (
        *((name, c_void_p) for name in ("centre", "inverse", "ridge", "l1")),
        *((name, c_void_p) for name in ("weights", "sums", "paid", "velocity")),
        *((name, c_ssize_t) for name in ("width", "stride")),
    )

    def __init__(
        self,
        centre: Floats | None,
        inverse: Floats,
        ridge: Floats | None,
        l1: Floats | None,
        tables: Sequence[Floats],
        first: int = 0,
    ) -> None:
        self.outputs, stride = tables[0].shape
        self._held = centre, inverse, ridge, l1, tables
        weights, sums, paid, velocity = (output(one, self.outputs, stride) or 0 for one in tables)
        super().__init__(
            *(address(one, stride - first) for one in (centre, inverse, ridge, l1)),
            *(start + 8 * first for start in (weights, sums, paid, velocity)),
            stride - first,
            stride,
        )


class Rule(ctypes.Structure):
    """As in sgd.c."""

    _fields_ = (
        ("derivative", c_void_p),
        *((name, c_ssize_t) for name in ("outputs", "batch")),
        *((name, c_double) for name in ("parameter", "mean_weight", "momentum", "common_ridge")),
        *((name, c_double) for name in ("largest_rate", "largest_move", "travelled")),
    )


class Windows(ctypes.Structure):
    """As in windows.c."""

    _fields_ = (
        *((name, c_void_p) for name in ("starts", "ends", "origin", "earlier")),
        *((name, c_void_p) for name in ("estimates", "errors", "amplification")),
        *((name, c_ssize_t) for name in ("count", "earlier_rows", "first")),
        ("rank_tolerance", c_double),
    )


class Search(ctypes.Structure):
    """As in subsets.c."""

    _fields_ = (
        *((name, c_void_p) for name in ("factors", "starts", "penalties", "products")),
        *((name, c_void_p) for name in ("dropped", "branch", "costs", "members")),
        *((name, c_ssize_t) for name in ("size", "terms", "fixed", "largest", "depth")),
    )
