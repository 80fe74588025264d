"""Arrays and scalars in a model file: written exactly, and checked when read."""

from __future__ import annotations

import base64
import dataclasses
import math
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats

_MOST_READABLE = 10_000
_LITTLE_ENDIAN = np.dtype("<f8")


def encode(array: Floats | None) -> Any:
    """Nested lists, with null for NaN; or, if large, the bytes in base64."""
    if array is None:
        return None
    if array.size <= _MOST_READABLE and not np.isinf(array).any():
        return np.where(np.isnan(array), None, array).tolist()  # type: ignore[call-overload]
    layout, values = "full", array
    if array.ndim == 2 and len(array) == array.shape[1] and not np.tril(array, -1).any():
        layout, values = "upper", array[_upper(len(array))]
    elif 8 * np.count_nonzero(array) < array.size:  # as for words, of which few are ever seen
        places = np.flatnonzero(array)
        layout, values = "sparse", np.r_[places, array.ravel()[places]]
    packed = base64.b64encode(values.astype(_LITTLE_ENDIAN, copy=False).tobytes()).decode()
    return {"shape": list(array.shape), "layout": layout, "base64": packed}


def decode(value: Any, *shape: int | None, gaps: bool = False) -> Floats:
    """The array, if it has this shape (None for any length) and, but for `gaps`, is finite."""
    if isinstance(value, dict):
        array = np.frombuffer(base64.b64decode(value["base64"], validate=True), _LITTLE_ENDIAN)
        if value["layout"] == "upper":
            size, values = value["shape"][0], array
            if len(values) != size * (size + 1) // 2:
                raise ValueError("a triangle has the wrong number of entries")
            array = np.zeros((size, size))
            array[_upper(size)] = values
        elif value["layout"] == "sparse":
            size, (places, values) = (
                math.prod(typed(value["shape"], list[int])),
                array.reshape(2, -1),
            )
            if 8 * size > limits.memory():
                raise ValueError("an array is too large")
            array = np.zeros(size)
            array[places.astype(np.intp)] = values
        array = array.reshape(value["shape"]).astype(np.float64, copy=False)
    else:
        array = np.array(typed(value, list), dtype=np.float64)
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        raise ValueError("an array does not match the model's terms")
    if not (np.isfinite(array) | (gaps & np.isnan(array))).all():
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


def _upper(size: int) -> Any:
    return ~np.tri(size, k=-1, dtype=np.bool_)
