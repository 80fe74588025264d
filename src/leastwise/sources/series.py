"""A list, a NumPy array or a pandas array as a Polars series, with no need of PyArrow."""

from __future__ import annotations

import datetime
import decimal
import sys
from typing import Any

import numpy as np
import polars as pl

from leastwise.sources.cells import spelled

_POLARS_UNITS = ("ms", "us", "ns")


def rows_of(column: Any, start: int, stop: int) -> Any:
    return column if start == 0 and stop >= len(column) else column[start:stop]


def as_series(column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return _from_objects(column.to_list()) if column.dtype == pl.Object else column
    if isinstance(column, list):
        return _from_objects(column)
    if isinstance(column, np.ma.MaskedArray):
        return _masked(_from_numpy(column.data.copy()), np.ma.getmaskarray(column))
    return _from_numpy(column) if isinstance(column, np.ndarray) else _from_pandas(column)


def _from_numpy(array: np.ndarray[Any, Any]) -> pl.Series:
    kind = array.dtype.kind
    if kind == "f":
        return pl.Series(array.astype(np.float64, copy=False))
    if kind in "iub":
        return pl.Series(array.astype(array.dtype.newbyteorder("="), copy=False))
    if kind in "mM":
        is_known_unit = np.datetime_data(array.dtype)[0] in _POLARS_UNITS
        return pl.Series(array if is_known_unit else array.astype(f"{kind}8[us]"))
    return _from_objects(array.tolist())


def _from_pandas(array: Any) -> pl.Series:
    pandas, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        levels = spelled(as_series(dtype.categories.to_numpy()))
        ordered = levels.cast(pl.Enum(levels.drop_nulls().unique(maintain_order=True)))
        codes = pl.Series(array.codes).cast(pl.UInt32, strict=False)  # -1 is missing
        return ordered.gather(codes)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return pl.Series(array.__arrow_array__())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return _from_numpy(array.tz_convert(None).to_numpy())
    if isinstance(dtype, pandas.PeriodDtype):
        return _from_numpy(array.to_timestamp().to_numpy())
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        return _masked(_from_numpy(array.to_numpy(dtype.numpy_dtype, na_value=0)), array.isna())
    return _from_numpy(np.asarray(array))


def _masked(column: pl.Series, is_missing: Any) -> pl.Series:
    return column.set(pl.Series(is_missing), None) if is_missing.any() else column


def _from_objects(values: list[Any]) -> pl.Series:
    """Values of one sort keep their type; a mixture becomes text, to be judged as a file is."""
    types = set(map(type, values)) - {type(None)}
    if types == {str}:
        return pl.Series(values=values, dtype=pl.String)
    if types <= {float}:
        return pl.Series(values=values, dtype=pl.Float64 if types else pl.String)
    values = [_plain(value) for value in values]
    types = set(map(type, values)) - {type(None)}
    if types == {int} and all(value is None or abs(value) < 2**63 for value in values):
        return pl.Series(values=values, dtype=pl.Int64)
    if len(types) == 1 and types <= {bool, datetime.date, datetime.timedelta}:
        return pl.Series(values=values)
    if types - {int} and types <= {int, float, decimal.Decimal}:
        numbers = [None if value is None else float(value) for value in values]
        return pl.Series(values=numbers, dtype=pl.Float64)
    cells = [None if value is None else str(value) for value in values]
    return pl.Series(values=cells, dtype=pl.String)


def _plain(value: Any) -> Any:
    """A Python value, with None for every library's way of saying that there is none."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    elif isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, float):
        return None if value != value else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if type(value).__name__ in ("NAType", "NaTType") else value
