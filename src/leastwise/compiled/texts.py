"""The texts of a Polars column where they lie in memory, through Arrow's C interface."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import polars as pl

_VIEW_BYTES = 16
_RELEASE = CFUNCTYPE(None, c_void_p)
_GET = CFUNCTYPE(c_int, c_void_p, c_void_p)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Schema(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("format", "name", "metadata")),
        *((name, c_int64) for name in ("flags", "n_children")),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _RELEASE),
        ("private_data", c_void_p),
    )


class _Array(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("length", "null_count", "offset")),
        *((name, c_int64) for name in ("n_buffers", "n_children")),
        ("buffers", POINTER(c_void_p)),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _RELEASE),
        ("private_data", c_void_p),
    )


class _Stream(ctypes.Structure):
    _fields_ = (("get_schema", _GET), ("get_next", _GET))  # and others, which we do not use


class Views(NamedTuple):
    first: int  # the address of the first text's view
    buffers: int  # that of the addresses of the buffers in which long texts lie


@contextlib.contextmanager
def views_of(texts: pl.Series) -> Iterator[Views]:
    """Of a column of strings that has some rows, and no nulls."""
    capsule = texts.rechunk().__arrow_c_stream__()
    at = _capsule_pointer(capsule, b"arrow_array_stream")
    stream, schema, array = _Stream.from_address(at), _Schema(), _Array()
    try:
        fails = stream.get_schema(at, ctypes.byref(schema))
        fails = fails or stream.get_next(at, ctypes.byref(array))
        if fails or schema.format != b"vu" or array.length != len(texts) or texts.null_count():
            raise ValueError(f"expected one array of string views, but got {texts.dtype}")
        buffers = ctypes.addressof(array.buffers.contents) + 2 * ctypes.sizeof(c_void_p)
        yield Views(array.buffers[1] + _VIEW_BYTES * array.offset, buffers)
    finally:
        for part in schema, array:
            if part.release:
                part.release(ctypes.byref(part))
