"""Arrays and scalars in a model file: written exactly, and checked when read."""

from __future__ import annotations

import base64
import dataclasses
import functools
import math
import zlib
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from leastwise import limits
from leastwise.arrays import Floats, Mask

_MOST_READABLE = 10_000
_LITTLE_ENDIAN = np.dtype("<f8")
_PROBED_BYTES = 2**12
_ZLIB_START, _ZLIB_END = b"\x78\x01", b"\x03\x00"  # its header; and an empty last block


def encode(array: Floats | None, compress: bool = False) -> Any:
    """Nested lists, with null for NaN; or, if large, the bytes in base64."""
    if array is None:
        return None
    if array.size <= _MOST_READABLE and not np.isinf(array).any():
        return np.where(np.isnan(array), None, array).tolist()  # type: ignore[call-overload]
    shape = list(array.shape)
    if array.ndim == 2 and len(array) == array.shape[1] and not np.tril(array, -1).any():
        return {"shape": shape, "layout": "upper", "base64": _text(array[_upper(len(array))])}
    is_set = array != 0
    if compress or 8 * np.count_nonzero(is_set) < array.size:  # as for words
        places = np.flatnonzero(is_set)
        gaps, values = _deflate(np.diff(places, prepend=0)), _deflate(array.ravel()[places])
        return {"shape": shape, "layout": "packed", "gaps": gaps, "values": values}
    return {"shape": shape, "layout": "full", "base64": _text(array)}


def finite_or_none(value: float) -> float | None:
    """JSON has no NaN and no infinity."""
    return float(value) if math.isfinite(value) else None


def _text(values: Floats) -> str:
    return base64.b64encode(values.astype(_LITTLE_ENDIAN, copy=False).tobytes()).decode()


def _deflate(values: Floats) -> str:
    """The first bytes of all the numbers, then the second and so on, since those are alike."""
    planes = values.astype(_LITTLE_ENDIAN).view(np.uint8).reshape(-1, 8).T.copy()
    body, checksum = b"".join(map(_deflate_plane, planes)), zlib.adler32(planes.data)
    return base64.b64encode(_ZLIB_START + body + _ZLIB_END + checksum.to_bytes(4)).decode()


def _deflate_plane(plane: NDArray[np.uint8]) -> bytes:
    """The last digits are noise, which is slow to compress and gets no shorter."""
    if len(plane) and plane.min() == plane.max():  # as most planes of whole numbers are
        return _deflate_run(int(plane[0]), len(plane))
    is_noise = len(zlib.compress(plane[:_PROBED_BYTES].data, 1)) > _PROBED_BYTES
    return _deflate_bytes(plane.data, level=0 if is_noise else 1)


@functools.lru_cache(maxsize=16)
def _deflate_run(byte: int, length: int) -> bytes:
    return _deflate_bytes(bytes([byte]) * length, level=1)


def _deflate_bytes(data: bytes | memoryview, level: int) -> bytes:
    packer = zlib.compressobj(level, wbits=-15, strategy=zlib.Z_RLE)
    return packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)


def _inflate(text: str, most: int) -> Floats:
    try:
        planes = zlib.decompressobj().decompress(base64.b64decode(text), 8 * most + 8)
    except zlib.error as fault:
        raise ValueError(fault) from None
    return np.frombuffer(planes, np.uint8).reshape(8, -1).T.copy().view(_LITTLE_ENDIAN).ravel()


def _unpack(saved: dict[str, Any]) -> Floats:
    shape, layout = typed(saved["shape"], list[int]), saved["layout"]
    if 8 * (size := math.prod(shape)) > limits.memory():
        raise ValueError("an array is too large")
    if layout == "packed":
        places, values = _inflate(saved["gaps"], size).cumsum(), _inflate(saved["values"], size)
    else:
        values = np.frombuffer(base64.b64decode(saved["base64"], validate=True), _LITTLE_ENDIAN)
    if layout == "full":
        return values.reshape(shape).astype(np.float64, copy=False)
    array = np.zeros(shape)
    if layout == "upper":
        array[_upper(shape[0])] = values.reshape(shape[0] * (shape[0] + 1) // 2)
        return array
    if layout == "sparse":  # of format version 1
        places, values = values.reshape(2, -1)
    array.ravel()[places.astype(np.intp)] = values.reshape(places.shape)
    return array


def decode(value: Any, *shape: int | None, gaps: bool = False, infinite: bool = False) -> Floats:
    """The array, if it has this shape (None for any length) and is finite, or as allowed."""
    is_packed = isinstance(value, dict)
    array = _unpack(value) if is_packed else np.array(typed(value, list), dtype=np.float64)
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        raise ValueError("an array does not match the model's terms")
    if not (np.isfinite(array) | (gaps & np.isnan(array)) | (infinite & np.isinf(array))).all():
        raise ValueError("an array holds a number that is not finite")
    return array


def typed(value: Any, kind: Any) -> Any:
    """A JSON value, if it is of this type: a scalar, list, tuple, dict, union or dataclass."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType:
        fitting = [one for one in inner if one is type(value)]
        return typed(value, (fitting or inner)[0])
    if origin is dict:
        return {key: typed(item, inner[1]) for key, item in typed(value, dict).items()}
    if origin in (list, tuple):
        return origin(typed(item, inner[0]) for item in typed(value, list))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{key: typed(one, hints[key]) for key, one in typed(value, dict).items()})
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"a value is not of the type {kind.__name__}")
    return value


def _upper(size: int) -> Mask:
    return ~np.tri(size, k=-1, dtype=np.bool_)
