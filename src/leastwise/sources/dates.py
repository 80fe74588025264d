"""Dates and times as days since 1970-01-01. A time with a zone counts in UTC.

Polars parses them. The patterns only tell a date from other text, and take off what it cannot.
"""

from collections.abc import Sequence

import polars as pl

_MONTHS = (
    "jan(?:uary?|u)?|feb(?:ruary|r)?|mar(?:ch?)?|apr(?:il?)?|may|june?|july?|aug(?:ust|u)?"
    "|sep(?:tember|t)?|oct(?:ober|o)?|nov(?:ember|e)?|dec(?:ember|e)?"
)
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
FIRST_WORDS = f"{_MONTHS}|{_WEEKDAYS}"  # with which a date can begin
_DAY, _MONTH, _YEAR = r"\d\d?(?:st|nd|rd|th)?", f"(?:{_MONTHS})", r"\d\d(?:\d\d)?"
_WEEKDAY = rf"(?:{_WEEKDAYS})[a-z]*\.?,? +"
_CALENDAR = (
    rf"\d{{4}}[-/.](?:\d\d?|{_MONTH})[-/.]{_DAY}|{_DAY}[-/.] ?\d\d?[-/.] ?{_YEAR}"
    rf"|(?:{_WEEKDAY})?(?:{_DAY}[-/. ]*{_MONTH}[-/., ]*|{_MONTH}[-/. ]+{_DAY}[-/., ]+){_YEAR}"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt)?(?:[-+]\d\d:?(?:\d\d)?)?"
_JOINT = "(?:[t:]|,? +|,? at )"
_CALENDARS = ["%Y-%m-%d", "%Y-%b-%d", "%d-%b-%Y", "%b-%d-%Y"]
_CLOCKS = [f"%F {clock}%#z" for clock in ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")]
# Most dates are written in one of these ways, told apart by length.
_ISO_FORMATS = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S", 20: "%Y-%m-%d %H:%M:%SZ"}
_TICKS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def days(column: pl.Series) -> pl.Series:
    """A column of dates, times or durations, in days."""
    ticks = column.to_physical()
    if column.dtype == pl.Date:
        return ticks.cast(pl.Float64)
    a_day, finest = _TICKS_A_DAY[getattr(column.dtype, "time_unit", "ns")], _TICKS_A_DAY["ns"]
    # Whole days apart, so that an instant is the same number whatever unit it was stored in.
    share = (ticks % a_day * (finest // a_day)).cast(pl.Float64) / finest
    return (ticks // a_day).cast(pl.Float64) + share


def looks_like_dates(filled: pl.Series) -> pl.Series:
    return filled.str.contains(f"(?i-u)^(?:(?:{_CALENDAR})(?:{_JOINT}{_CLOCK})?|{_CLOCK})$")


def in_format(filled: pl.Series, date_format: str) -> pl.Series:
    return days(_ticks(filled, [date_format]).cast(pl.Datetime("us")))


def dates(filled: pl.Series, day_first: bool | None, date_format: str | None) -> pl.Series:
    """Null where a cell is no date, or could be two. `day_first` says how to take 01/02/2024."""
    found = in_format(filled, date_format) if date_format else _iso(filled)
    if found.null_count() == filled.null_count():
        return found
    distinct = filled.filter(found.is_null()).unique()
    distinct = distinct.filter(looks_like_dates(distinct))
    cells = distinct.str.to_lowercase().str.replace(f"^{_WEEKDAY}", "")
    calendar = cells.str.replace(f"(?:^|{_JOINT}){_CLOCK}$", "").replace("", "1970-01-01")
    calendar = calendar.str.replace(r"(\d)(?:st|nd|rd|th)", "$1")
    calendar = calendar.str.extract_all(r"\d+|[a-z]+").list.join("-")
    calendar = calendar.str.replace("([a-z]{3})[a-z]+", "$1")
    midnight = _ticks(calendar, _CALENDARS)
    if not date_format:
        orders = {True: _ticks(calendar, ["%d-%m-%Y"]), False: _ticks(calendar, ["%m-%d-%Y"])}
        agreed = orders[True].set(orders[True].ne_missing(orders[False]), None)
        midnight = midnight.fill_null(agreed if day_first is None else orders[day_first])
    clock = cells.str.extract(f"(?:^|{_JOINT})({_CLOCK})$").fill_null("0:00")
    instants = days((midnight + _time_of_day(clock)).cast(pl.Datetime("us")))
    return found.fill_null(filled.replace_strict(distinct, instants, default=None))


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


def _time_of_day(clock: pl.Series) -> pl.Series:
    clock = clock.str.replace_all(" |z|utc|gmt|:$", "").str.replace(",", ".", literal=True)
    clock = clock.str.replace("^([^-+]*)$", "$1+00").str.replace("^0?0(:.*m)", "12$1")
    return _ticks(("1970-01-01 " + clock).str.replace("01 24:", "02 00:"), _CLOCKS)


def _ticks(cells: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Microseconds, by the first format that fits."""
    found = cells.clear(len(cells)).cast(pl.Int64)
    for form in formats:
        if found.null_count() > cells.null_count():
            ticks = cells.str.to_datetime(form, time_unit="us", strict=False).to_physical()
            if "%Y" in form:  # which would take `24` for the year 24
                ticks = ticks.set(~cells.str.contains("[0-9]{4}").fill_null(False), None)
            found = found.fill_null(ticks)
    return found
