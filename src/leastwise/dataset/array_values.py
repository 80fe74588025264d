"""A caller's values as a NumPy array with its gaps kept, and its labels as codes."""

from __future__ import annotations

from datetime import date
from numbers import Real
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import DataError, listed
from leastwise.running.device import OnDevice, adopt

_LARGEST_EXACT = 2**53  # above this, float64 runs whole numbers together


def as_array(values: Any, name: str) -> Any:
    """Whatever marked a gap, `is_missing` finds it in the result."""
    if isinstance(values := adopt(values), OnDevice):
        return values
    # Of the type, since a pandas object has an attribute for each of its labels.
    if hasattr(type(values), "filled") and hasattr(values, "mask"):  # a masked array
        is_number = values.dtype.kind in "fiub"
        array = values.astype(np.float64 if is_number else object).filled(np.nan)
    else:
        try:
            array = np.asarray(values)
        except ValueError:
            raise DataError(f"the rows of {name} differ in length.\nMake it rectangular.") from None
    if array.dtype.kind in "US" and isinstance(values, list | tuple):  # NaN has become 'nan'
        gaps = is_missing(np.array(values, dtype=object))
        return np.where(gaps, np.array(None), array) if gaps.any() else array
    if name == "cluster" and array.dtype.kind == "f" and (abs(array) >= _LARGEST_EXACT).any():
        listing = getattr(values, "to_list", None) or getattr(values, "tolist", lambda: values)
        return np.array(listing(), dtype=object)  # one gap has made floats of long IDs
    return array.astype(object) if array.dtype.kind == "T" else array


def is_missing(values: Any) -> Any:
    """None, and all that is not plainly equal to itself: NaN, NaT and pandas' NA."""
    if values.dtype.kind == "O":
        sameness = (one is not None and one == one for one in values.flat)
        gaps = (same is not True and same is not np.True_ for same in sameness)
        return np.fromiter(gaps, dtype=np.bool_).reshape(values.shape)
    return np.isnan(values) if values.dtype.kind in "fmM" else np.False_


def label_codes(labels: Any) -> tuple[Floats, list[Any]]:
    """Each label's place among the sorted distinct ones, NaN where it is missing."""
    gaps = is_missing(labels)
    has_gaps = gaps.any()
    present = labels[~gaps] if has_gaps else labels
    try:
        distinct = np.unique(present)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in present})
        raise DataError(
            f"the labels cannot be put in order: they are of type {listed(kinds)}.\n"
            "Make them all text or all numbers, and leave the missing ones as None."
        ) from None
    codes = np.searchsorted(distinct, present).astype(np.float64)
    if has_gaps:
        codes, known = np.full(len(labels), np.nan), codes
        codes[~gaps] = known
    values = distinct.tolist()
    if all(isinstance(value, float) and value.is_integer() for value in values):
        values = [int(value) for value in values]
    return codes, values


def class_codes(y: Any) -> tuple[Floats, list[Any]]:
    """As `label_codes`, with labels such as periods and UUIDs as text, which a file can hold."""
    codes, labels = label_codes(y)
    plain = (one.item() if isinstance(one, np.generic) else one for one in labels)
    return codes, [one if isinstance(one, str | bytes | Real | date) else str(one) for one in plain]
