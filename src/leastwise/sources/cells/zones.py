"""Time zones, and offsets from UTC. An offset is in seconds east, and a tick is a microsecond."""

import functools
import re

import polars as pl

UTC_OFFSET = "+00:00"
TICKS_A_SECOND = 10**6
# At the end of a time of day: `Z`, `+01:00`, `GMT-0530`.
_ZONE_SUFFIX = (
    r"(?i)\d:\d\d(?:[.,]\d+)? ?(?:[ap]m)? ?"
    r"(?:(?:z|utc|gmt)?(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?|(?P<utc>z|utc|gmt))$"
)


@functools.cache
def is_known(zone: str) -> bool:
    """Whether it is a name that Polars has rules for."""
    if not re.fullmatch(r"[A-Za-z][\w/+-]*", zone):
        return False
    try:
        pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    except pl.exceptions.PolarsError:
        return False
    return True


def known_name(spelling: str) -> str | None:
    """From a library's name for a zone, such as `dateutil//usr/share/zoneinfo/Asia/Tokyo`."""
    name = re.sub(r"^.*zoneinfo/|^dateutil/|'\)$", "", spelling)
    return name if is_known(name) else None


def is_offset(zone: str | None) -> bool:
    return zone is not None and re.fullmatch(r"[-+]\d\d:\d\d", zone) is not None


def offset_name(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def with_offsets(utc: pl.Series, local: pl.Series) -> pl.Series:
    """Times in a zone that Polars cannot hold, given in UTC and on the local clock."""
    offsets = (local - utc).dt.total_seconds().cast(pl.Int32)
    return pl.DataFrame({"utc": utc, "utc_offset": offsets}).to_struct(utc.name)


def has_offsets(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Struct) and list(dtype.to_schema()) == ["utc", "utc_offset"]


def as_text(column: pl.Series) -> pl.Series:
    """A column `with_offsets`, as text."""
    utc, offsets = column.struct.unnest()
    local = utc + (offsets.cast(pl.Int64) * 1000).cast(pl.Duration("ms"))
    names = {offset: offset_name(offset) for offset in offsets.drop_nulls().unique()}
    endings = offsets.replace_strict(names, return_dtype=pl.String, default=None)
    return (local.dt.to_string("%F %T%.f") + endings).alias(column.name)


def zone_of(stored: pl.Series) -> str | None:
    if has_offsets(stored.dtype):
        return next(iter(all_of(stored.struct.field("utc_offset"))), UTC_OFFSET)
    return stored.dtype.time_zone if isinstance(stored.dtype, pl.Datetime) else None


def all_of(offsets: pl.Series) -> tuple[str, ...]:
    """Their names, in the order in which they first occur."""
    return tuple(map(offset_name, offsets.drop_nulls().unique(maintain_order=True)))


def stored_offsets(stored: pl.Series) -> pl.Series | None:
    if has_offsets(stored.dtype):
        return stored.struct.field("utc_offset")
    if zone_of(stored) is None:
        return None
    return (stored.dt.base_utc_offset() + stored.dt.dst_offset()).dt.total_seconds()


def written_offsets(cells: pl.Series) -> pl.Series:
    """Null where a cell has none."""
    sign, hours, minutes, utc = cells.str.extract_groups(_ZONE_SUFFIX).struct.unnest()
    size = hours.cast(pl.Int32) * 3600 + minutes.cast(pl.Int32).fill_null(0) * 60
    return (size * (sign + "1").cast(pl.Int32)).set(utc.is_not_null(), 0)


def offsets_at(zone: str, ticks: pl.Series, *, is_local: bool) -> pl.Series:
    """Of a zone, at times in UTC or on its own clock. Null at a time that its clock skipped."""
    if is_offset(zone):
        [offset] = written_offsets(pl.Series([f"0:00{zone}"]))
        return pl.repeat(offset, len(ticks), dtype=pl.Int32, eager=True)
    times = ticks.cast(pl.Datetime("us"))
    if is_local:
        zoned = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    else:
        zoned = times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    offsets = stored_offsets(zoned)
    assert offsets is not None
    return offsets
