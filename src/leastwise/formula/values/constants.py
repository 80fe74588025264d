"""A constant that a user wrote, as a value of a column's type."""

from __future__ import annotations

import contextlib
import functools
import math
from datetime import datetime
from typing import NamedTuple

import polars as pl

from leastwise.formula.values.labels import cell_level
from leastwise.sources.cells import dates
from leastwise.sources.cells.spelling import single_decimals, tidy
from leastwise.sources.table import ColumnType, Kind
from leastwise.transforms.categories import Level


class Moment(NamedTuple):
    days: float
    nanoseconds: int
    has_offset: bool


@functools.lru_cache  # a condition asks again for each chunk
def moment(written: str, zone: str | None) -> Moment | None:
    """As a cell that is written so would be read in a column of that zone."""
    text = written.strip()
    if dates.dates(pl.Series([text]), None, None).null_count():
        with contextlib.suppress(ValueError):  # ISO's rarer forms, such as 20240315
            text = datetime.fromisoformat(text).isoformat()
    cell = pl.Series([text])
    days, offsets = dates.with_offsets(cell, None, None)
    days = dates.in_zone(days, offsets, zone)
    if days.null_count():
        return None
    return Moment(days[0], dates.nanoseconds(cell, days)[0], offsets is not None)


def as_level(written: Level, own: ColumnType) -> Level | None:
    """None if no cell of this type could be that."""
    if own.kind is Kind.TEXT:
        return _as_text(written, own)
    if isinstance(written, str):
        if own.kind is Kind.BOOLEAN:
            return {"true": True, "false": False}.get(written.lower())
        if own.kind is Kind.DATE:
            found = moment(written, own.zone)
            return None if found is None else cell_level(found.days, own.kind)
        if own.unit == "duration" and as_code(written, own) is None:
            return dates.durations(pl.Series([written.strip()]))[0]  # type: ignore[no-any-return]
        if (number := as_code(written, own)) is None:
            return None
        written = number
    if not abs(written) < math.inf:
        return written if own.kind is Kind.NUMBER and not math.isnan(written) else None
    if own.is_single:
        written = single_decimals(pl.Series([float(written)]))[0]
    return cell_level(written if isinstance(written, bool) else float(written), own.kind)


def as_code(text: str, own: ColumnType) -> int | float | None:
    """The number that a label stands for, or that the text spells."""
    text = tidy(text)
    text = text if text in own.labels else own.codes.get(text, text)
    for convert in int, float:
        with contextlib.suppress(ValueError):
            return convert(text)
    return None


def codes_of(cells: pl.Series, own: ColumnType) -> pl.Series:
    """A category as numbers. Null where a level has no code."""
    texts = cells.cast(pl.String)
    return (texts.replace(own.codes) if own.labels else texts).cast(pl.Float64, strict=False)


def _as_text(written: Level, own: ColumnType) -> str | None:
    if own.unit == "instant":
        found = moment(str(written), own.zone)
        return found and dates.sortable_text(pl.Series([found.nanoseconds]), own.zone)[0]
    if not isinstance(written, str):
        text = str(cell_level(written, Kind.NUMBER) if isinstance(written, float) else written)
        return own.labels.get(text, text)
    text = tidy(written)
    return text if text in own.codes else own.labels.get(text, own.respelled.get(text, text))
