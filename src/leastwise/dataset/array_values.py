"""A caller's values as a NumPy array with its gaps kept, and its labels as codes."""

from __future__ import annotations

from datetime import date
from numbers import Real
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats
from leastwise.errors import DataError, UsageError, choices, counted, listed
from leastwise.matrix import Matrix
from leastwise.running.device import OnDevice, adopt, as_floats
from leastwise.transforms.categories import Level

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


def as_matrix(x: Any) -> Matrix:
    if hasattr(type(x), "tocsr"):
        from scipy.sparse import csr_array

        if x.ndim != 2:
            raise UsageError("a sparse X must have two dimensions: rows × columns.")
        sparse = csr_array(x, dtype=np.float64)
        if not sparse.has_canonical_format:
            sparse = sparse.copy()
            sparse.sum_duplicates()
        matrix = Matrix.of(sparse)
    else:
        dense = as_array(x, "X")
        if dense.dtype not in (np.float32, np.float64) and dense.dtype.kind not in "iub":
            dense = as_numbers(dense, "X")
        if dense.ndim not in (1, 2):
            raise UsageError(f"X must be rows × columns, but its shape is {dense.shape}.")
        matrix = Matrix.of(dense if dense.ndim == 2 else dense[:, None])
    if matrix.width > limits.COLUMNS:
        raise DataError(f"X has {matrix.width:,} columns; the limit is {limits.COLUMNS:,}.")
    return matrix


def per_row(values: object, name: str, rows: int) -> Any:
    array = as_array(values, name)
    if array.shape not in ((rows,), (rows, 1)):
        raise UsageError(
            f"{name} must have one value for each of X's {counted(rows, 'row')}, "
            f"but its shape is {array.shape}."
        )
    return array.reshape(rows)


def as_numbers(array: Any, name: str) -> Floats:
    cure = "For text, dates and categories, give a table and a formula to `fit`."
    if array.dtype.kind not in "fiubO":
        raise DataError(f"{name} must hold real numbers, not {array.dtype}.\n{cure}")
    try:
        try:
            numbers: Floats = as_floats(array)
        except TypeError:  # pandas' NA and NaT are no floats
            numbers = as_floats(np.where(is_missing(array), np.nan, array))
    except (TypeError, ValueError) as fault:
        raise DataError(f"{name} must hold real numbers: {fault}.\n{cure}") from None
    return numbers


def class_places(y: Any, classes: list[Level]) -> Floats:
    """Each label's place among classes that are known already, NaN where it is missing."""
    codes, labels = class_codes(y)
    if unseen := [label for label in labels if label not in classes]:
        raise DataError(
            f"y has {listed(unseen)}, but the model's classes are {choices(classes, 'and')}.\n"
            "Remove those rows, or fit again with them."
        )
    places: Floats = np.array([*map(classes.index, labels), np.nan])
    return places[np.nan_to_num(codes, nan=-1).astype(np.intp)]
