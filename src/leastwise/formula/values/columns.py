"""A column of a chunk as numbers, and what to say of a cell that is none."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import DataError, quoted
from leastwise.formula.values.constants import codes_of
from leastwise.formula.values.labels import cell_level
from leastwise.formula.values.states import Fills, States
from leastwise.sources.cells import dates
from leastwise.sources.table import Chunk, ColumnType, Kind, Want, view
from leastwise.transforms.categories import Level


def fill_gaps(column: pl.Series, fills: Fills | None) -> Floats:
    """As numbers, with any gaps at the training mean."""
    if column.dtype == pl.String:  # later IDs of a hashed column
        column = column.cast(pl.Float64, strict=False)
    values = column.to_numpy().astype(np.float64, copy=False)
    if column.null_count() and fills:
        return np.where(np.isnan(values), fills.means.get(column.name, 0.0), values)
    return values


def as_numbers(
    chunk: Chunk, name: str, types: Mapping[str, ColumnType], states: States, allows_infinity: bool
) -> Floats:
    """With codes for labels, gaps filled, and far values held within any bounds."""
    cells = chunk.frame.get_column(name)
    if not (cells.dtype in (pl.Float64, pl.Boolean) or cells.dtype.is_numeric()):
        cells = _codes(chunk, cells, types[name])
    values = fill_gaps(cells, states.fills)
    # A finite sum vouches for every cell, and is the quickest look.
    if cells.null_count() or not (cells.dtype == pl.Float64 and math.isfinite(cells.sum())):
        is_valid = ~np.isnan(values) if allows_infinity else np.isfinite(values)
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise infinite_cell(chunk, name, values[row], row)
    bounds = states.fills.bounds.get(name) if states.fills else None
    return values.clip(*bounds) if bounds else values


def local_times(chunk: Chunk, name: str, values: Floats, zone: str | None) -> Floats:
    """The values of a column of times, as their own zone or offset shows them."""
    offsets = chunk.frame.get_column(view(name, Want.OFFSET), default=None)
    return dates.on_clock(pl.Series(values), offsets, zone).to_numpy()


def infinite_cell(chunk: Chunk, name: str, value: float, row: int) -> DataError:
    return DataError(
        f"column {quoted(name)} has {value} at {chunk.locate(row)}, and infinity cannot "
        "be fitted or predicted from.\nCorrect the cell, or empty it to leave the row out."
    )


def shown_cell(value: Level | None) -> str:
    if value is None:
        return "missing, and filled with its mean"
    return quoted(value) if isinstance(value, str) else str(cell_level(value, Kind.NUMBER))


def _codes(chunk: Chunk, cells: pl.Series, own: ColumnType) -> pl.Series:
    codes = codes_of(cells, own)
    if (is_word := codes.is_null()).any():
        row = int(is_word.arg_true()[0])
        raise DataError(
            f"column {quoted(cells.name)} is used as a number, but {chunk.locate(row)} "
            f"has {shown_cell(cells[row]) if cells[row] else 'a gap'}.\nCorrect the cell, or "
            "compare the column with its levels, in quotes."
        )
    return codes
