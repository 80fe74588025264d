"""Dates and times as days since 1970-01-01. A time with a zone counts in UTC."""

from __future__ import annotations

import polars as pl

_MONTHS = [
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
]
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS, start=1)
    for spelling in (name, name[:3], name[:4], f"{number}", f"{number:02}")
}
_NAMED = "|".join(spelling for spelling in _MONTH_NUMBERS if spelling.isalpha())
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
FIRST_WORDS = f"{_NAMED}|{_WEEKDAYS}"  # with which a date can begin
_WEEKDAY = rf"(?:(?:{_WEEKDAYS})[a-z]*\.?,? +)?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_CLOCK = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_hours>[0-9]{2}):?(?P<zone_minutes>[0-9]{2})?)?"
)
_EITHER_ORDER = rf"{_DAY}[-/.] ?(?P<month>[0-9]{{1,2}})[-/.] ?{_YEAR}"
_CALENDARS = (
    rf"(?P<year>[0-9]{{4}})[-/.](?P<month>[0-9]{{1,2}}|{_NAMED})[-/.]{_DAY}",
    _EITHER_ORDER,
    rf"{_WEEKDAY}{_DAY}[-/. ]*(?P<month>{_NAMED})[-/., ]*{_YEAR}",
    rf"{_WEEKDAY}(?P<month>{_NAMED})[-/. ]+{_DAY}[-/., ]+{_YEAR}",
)
_PATTERNS = {
    **{calendar: rf"^{calendar}(?:(?:t|,? +|,? at ){_CLOCK})?$" for calendar in _CALENDARS},
    "": rf"^{_CLOCK}$",
}
# Most dates are written in one of these ways, told apart by length, which need no pattern.
_ISO_FORMATS = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S", 20: "%Y-%m-%d %H:%M:%SZ"}
_TICKS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def days(column: pl.Series) -> pl.Series:
    """A column of dates, times or durations, in days."""
    ticks = column.to_physical()
    if column.dtype == pl.Date:
        return ticks.cast(pl.Float64)
    a_day = _TICKS_A_DAY[getattr(column.dtype, "time_unit", "ns")]
    # Whole days apart, so that an instant is the same number whatever unit it was stored in.
    return (ticks // a_day).cast(pl.Float64) + _share(ticks % a_day, a_day)


def looks_like_dates(filled: pl.Series) -> pl.Series:
    lowered = filled.str.to_lowercase()
    matches = (pl.lit(lowered).str.contains(pattern) for pattern in _PATTERNS.values())
    return pl.select(pl.any_horizontal(matches)).to_series()


def in_format(filled: pl.Series, date_format: str) -> pl.Series:
    parsed = days(filled.str.to_datetime(date_format, time_unit="us", strict=False))
    if "%Y" in date_format:  # which would take `24` for the year 24
        return parsed.set(~filled.str.contains("[0-9]{4}").fill_null(False), None)
    return parsed


def dates(filled: pl.Series, day_first: bool | None, date_format: str | None) -> pl.Series:
    """Null where a cell is no date, or could be two. `day_first` says how to take 01/02/2024."""
    found = in_format(filled, date_format) if date_format else _iso(filled)
    for calendar, pattern in _PATTERNS.items():
        if found.null_count() == filled.null_count():
            break
        if date_format and calendar == _EITHER_ORDER:
            continue
        parts = filled.str.to_lowercase().str.extract_groups(pattern).struct.unnest()
        if parts.null_count().row(0) != (len(parts),) * parts.width:
            instant = _date(calendar, day_first) + _time_of_day()
            found = found.fill_null(days(parts.select(instant.cast(pl.Datetime("us"))).to_series()))
    return found


def _iso(filled: pl.Series) -> pl.Series:
    length = filled.str.len_bytes().max()
    if not (isinstance(length, int) and length in _ISO_FORMATS):
        return filled.clear(len(filled)).cast(pl.Float64)
    cell = pl.first()
    is_iso = (cell.str.len_bytes() == length) & (cell.str.slice(4, 1) == "-")
    instant = cell.str.replace("T", " ", literal=True).str.to_datetime(
        _ISO_FORMATS[length], time_unit="us", strict=False
    )
    return days(filled.to_frame().select(pl.when(is_iso).then(instant)).to_series())


def _date(calendar: str, day_first: bool | None) -> pl.Expr:
    """Midnight in microseconds. A year of two digits leaves the century open, and gives null."""
    if not calendar:
        return pl.when(pl.col("hour").is_not_null()).then(pl.lit(0, pl.Int64))
    year = pl.when(pl.col("year").str.len_bytes() == 4).then("year")
    day = pl.col("day").cast(pl.Int64)
    month = pl.col("month")
    if calendar != _EITHER_ORDER:
        month = month.replace_strict(_MONTH_NUMBERS, default=None, return_dtype=pl.Int64)
    elif day_first is None:
        month = pl.when(month.cast(pl.Int64) == day).then(day)
    elif not day_first:
        day, month = month, day
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    return date.cast(pl.Int64) * _TICKS_A_DAY["us"]


def _time_of_day() -> pl.Expr:
    """In microseconds; null for a time that no clock shows."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)

    hour, minute, second, half = part("hour"), part("minute"), part("second"), pl.col("half")
    is_real = (hour <= pl.when(half.is_null()).then(24).otherwise(12)) & (minute < 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = part("zone_hours") * 60 + part("zone_minutes")
    minutes = hour * 60 + minute + pl.when(pl.col("sign") == "-").then(zone).otherwise(-zone)
    ticks = ((minutes * 60 + second) * 1e6).round().cast(pl.Int64)
    return pl.when(is_real & (second < 61)).then(ticks)


def _share(ticks: pl.Series, a_day: int) -> pl.Series:
    return (ticks * (_TICKS_A_DAY["ns"] // a_day)).cast(pl.Float64) / _TICKS_A_DAY["ns"]
