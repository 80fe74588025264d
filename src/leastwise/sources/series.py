"""A list, or an array of NumPy, pandas or Arrow, as a Polars series."""

from __future__ import annotations

import contextlib
import datetime
import decimal
import json
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.errors import DataError, quoted
from leastwise.sources.cells import zones
from leastwise.sources.cells.spelling import cells_as_text

if TYPE_CHECKING:
    import pyarrow as pa
    from pandas.api.extensions import ExtensionArray


MOST_DECIMAL_DIGITS = 38  # that Polars can hold
_PLAIN_TYPES = pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null


def as_series(column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return _from_polars(column.alias(""))  # Polars takes a name like ^a$ for a pattern
    if isinstance(column, list):
        return _from_objects(column)
    if isinstance(column, np.ma.MaskedArray):
        return _with_nulls(_from_numpy(column.data.copy()), np.ma.getmaskarray(column))
    if isinstance(column, np.ndarray):
        return _from_numpy(column)
    return _from_pandas(column) if hasattr(column, "isna") else _from_arrow(column)


def as_categories(categories: pl.Series, codes: pl.Series) -> pl.Series:
    levels = cells_as_text(categories)
    return levels.cast(pl.Enum(levels.drop_nulls().unique(maintain_order=True))).gather(codes)


def _from_polars(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype.is_numeric() or isinstance(dtype, _PLAIN_TYPES) or dtype.is_temporal():
        return column
    if dtype == pl.Binary:
        return _from_bytes(column)
    if dtype == pl.Object:
        return _from_objects(column.to_list())
    if dtype.is_nested():
        return column
    table = column.to_frame().to_arrow()  # an extension type, which Arrow describes
    return _from_extension(table) if _extension(table.field(0)) else column


def _from_arrow(column: pa.Array | pa.ChunkedArray | pa.Table) -> pl.Series:
    """An array or, with the notes that its field has, a table of one column."""
    import pyarrow as pa

    table = column if isinstance(column, pa.Table) else pa.table({"": column})
    dtype = table.schema[0].type
    if _extension(table.field(0)):
        return _from_extension(table)
    if pa.types.is_run_end_encoded(dtype):
        from pyarrow.compute import run_end_decode

        return _from_arrow(run_end_decode(table[0]))
    if pa.types.is_timestamp(dtype) and dtype.tz:
        return _from_arrow_times(table[0], dtype)
    if pa.types.is_decimal256(dtype):
        return _from_wide_decimals(table[0])
    try:
        return as_series(pl.Series(table[0]))
    except pl.exceptions.PolarsError as fault:
        raise DataError(
            f"column {quoted(table.column_names[0])} has the type {quoted(dtype)}.\n"
            "Cast it to numbers or text, or leave it out of the formula."
        ) from fault


def _from_wide_decimals(column: pa.Array) -> pl.Series:
    """Whole numbers may be IDs, and keep every digit if they fit. The rest become floats."""
    import pyarrow as pa

    if column.type.scale == 0:
        with contextlib.suppress(pa.ArrowInvalid):
            return pl.Series(column.cast(pa.decimal128(MOST_DECIMAL_DIGITS, 0)))
    # Through text, since PyArrow's own cast is not correctly rounded.
    return pl.Series(column.cast(pa.string())).cast(pl.Float64)


def _from_bytes(column: pl.Series) -> pl.Series:
    """Text that its writer did not mark as such, or else IDs, which are spelled with escapes."""
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        return _from_objects(column.to_list())


def _from_arrow_times(column: pa.Array, dtype: pa.DataType) -> pl.Series:
    import pyarrow as pa

    utc = _from_arrow(column.cast(pa.timestamp(dtype.unit)))
    if zone := zones.known_name(dtype.tz):
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    if zones.is_offset(dtype.tz):
        offset = datetime.datetime.strptime(dtype.tz, "%z").utcoffset()
        return zones.with_offsets(utc, utc + offset)
    return utc.dt.replace_time_zone("UTC")  # nothing tells the rules of such a zone


def _extension(field: pa.Field) -> tuple[str, bytes] | None:
    """The name and the settings of a field's extension type, whether PyArrow knows it or not."""
    if name := getattr(field.type, "extension_name", None):
        return name, getattr(field.type, "__arrow_ext_serialize__", bytes)()
    notes = field.metadata or {}
    if name := notes.get(b"ARROW:extension:name"):
        return name.decode(), notes.get(b"ARROW:extension:metadata", b"")
    return None


def _from_extension(table: pa.Table) -> pl.Series:
    """pandas' periods and intervals are what they were in the frame; others, what they store."""
    import pyarrow as pa

    field, (name, settings) = table.field(0), _extension(table.field(0)) or ("", b"")
    chunks = [getattr(chunk, "storage", chunk) for chunk in table[0].chunks]
    storage = pa.chunked_array(chunks, getattr(field.type, "storage_type", field.type))
    stored = _from_arrow(pa.table({field.name: storage}))
    if name not in ("pandas.period", "pandas.interval"):
        return stored
    try:
        import pandas
    except ImportError:
        raise DataError(f"column {quoted(field.name)} is a {name}.\nInstall pandas.") from None
    about = json.loads(settings)
    if name == "pandas.period":
        ordinals = stored.fill_null(pandas.NaT.value).to_numpy()
        return _from_pandas(pandas.PeriodIndex.from_ordinals(ordinals, freq=about["freq"]).array)
    ends = (end.to_numpy() for end in stored.struct.unnest())
    return _from_pandas(pandas.arrays.IntervalArray.from_arrays(*ends, closed=about["closed"]))


def _from_numpy(array: np.ndarray[Any, Any]) -> pl.Series:
    kind = array.dtype.kind
    if kind == "f":
        return pl.Series(
            array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
        )
    if kind in "iub":
        return pl.Series(array.astype(array.dtype.newbyteorder("="), copy=False))
    if kind in "mM":
        is_known_unit = np.datetime_data(array.dtype)[0] in ("ms", "us", "ns")
        return pl.Series(array if is_known_unit else array.astype(f"{kind}8[us]"))
    return _from_objects(array.tolist())


def _from_pandas(array: ExtensionArray) -> pl.Series:
    pandas, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        codes = _with_nulls(pl.Series(array.codes.astype(np.uint32)), array.codes < 0)
        return as_categories(as_series(dtype.categories.to_numpy()), codes)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        utc = _from_numpy(array.tz_convert(None).to_numpy())
        if zone := zones.known_name(str(dtype.tz)):
            return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        return zones.with_offsets(utc, _from_numpy(array.tz_localize(None).to_numpy()))
    if isinstance(dtype, pandas.PeriodDtype):
        return _from_numpy(array.to_timestamp().to_numpy())
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        return _with_nulls(_from_numpy(array.to_numpy(dtype.numpy_dtype, na_value=0)), array.isna())
    return _from_numpy(np.asarray(array))


def _with_nulls(column: pl.Series, is_missing: Mask) -> pl.Series:
    return column.set(pl.Series(is_missing), None) if is_missing.any() else column


def _from_objects(values: list[Any]) -> pl.Series:
    """Values of one sort keep their type; a mixture becomes text, to be judged as a file is."""
    types = set(map(type, values)) - {type(None)}
    if types == {str}:
        return pl.Series(values=values, dtype=pl.String)
    if types <= {float}:
        return pl.Series(values=values, dtype=pl.Float64 if types else pl.String)
    if types == {np.float32}:
        return _from_numpy(np.array(values, dtype=np.float32))
    values = [_plain(value) for value in values]
    types = set(map(type, values)) - {type(None)}
    if types == {int} and all(value is None or abs(value) < 2**63 for value in values):
        return pl.Series(values=values, dtype=pl.Int64)
    if len(types) == 1 and types <= {bool, datetime.date, datetime.timedelta}:
        return pl.Series(values=values)
    has_long_ids = any(type(value) is int and abs(value) > 2**53 for value in values)
    if types - {int} and types <= {int, float, decimal.Decimal} and not has_long_ids:
        numbers = [None if value is None else float(value) for value in values]
        return pl.Series(values=numbers, dtype=pl.Float64)
    cells = [None if value is None else str(value) for value in values]
    return pl.Series(values=cells, dtype=pl.String)


def _plain(value: object) -> object:
    """A Python value, with None for every library's way of saying that there is none."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    elif isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, float):
        return None if value != value else value
    if isinstance(value, decimal.Decimal) and value.as_tuple().exponent == 0:
        return int(value)  # as a database gives an ID
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if type(value).__name__ in ("NAType", "NaTType") else value
