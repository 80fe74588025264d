"""Dates and times as days since 1970-01-01. A time with a zone counts in UTC.

Polars parses them. The patterns only tell a date from other text, and take off what it cannot.
"""

from collections.abc import Sequence

import polars as pl

from leastwise.sources.cells import zones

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
MICROSECONDS_A_DAY = float(_TICKS_A_DAY["us"])
_SECONDS = r"(?P<s>\d+(?:\.\d+)?)"
# As pandas, Python and databases write a duration, and as ISO 8601 does.
_DURATIONS = (
    rf"^(?P<minus>-)?(?P<h>\d+):(?P<m>[0-5]\d):{_SECONDS}$",
    rf"^(?P<d>-?\d+) days?(?:,? \+?(?P<h>\d\d?):(?P<m>\d\d):{_SECONDS})?$",
    rf"^(?P<minus>-)?P(?:(?P<d>\d+)D)?(?:T(?:(?P<h>\d+)H)?(?:(?P<m>\d+)M)?(?:{_SECONDS}S)?)?$",
)
_SECONDS_IN = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_FINER_DIGITS = r":\d\d[.,]\d{6}(\d{1,3})"  # than a microsecond


def days(column: pl.Series) -> pl.Series:
    """A column of dates, times or durations, in days."""
    column = _in_utc(column)
    ticks = column.to_physical()
    if column.dtype == pl.Date:
        return ticks.cast(pl.Float64)
    a_day, finest = _TICKS_A_DAY[getattr(column.dtype, "time_unit", "ns")], _TICKS_A_DAY["ns"]
    # Whole days apart, so that an instant is the same number whatever unit it was stored in.
    share = (ticks % a_day * (finest // a_day)).cast(pl.Float64) / finest
    whole = (ticks // a_day).cast(pl.Float64)
    if (share.max() or 0.0) > 1 - 1e-8:  # type: ignore[operator]
        # A day's last instant, such as 9999-12-31 23:59:59.999999, must not round up to the next.
        last = 1 - (whole.abs() * 2.0**-51).clip(1 / _TICKS_A_DAY["us"])
        share = share.zip_with(share < last, last)
    return whole + share


def microseconds(values: pl.Series) -> pl.Series:
    """From days, which hold them exactly for more than a century on either side of 1970."""
    return (values * _TICKS_A_DAY["us"]).round().cast(pl.Int64, strict=False)


def add_seconds(values: pl.Series, seconds: pl.Series) -> pl.Series:
    """Days that many seconds later, rounded as if they had been written so."""
    ticks = microseconds(values) + seconds.cast(pl.Int64) * zones.TICKS_A_SECOND
    return days(ticks.cast(pl.Datetime("us"))).zip_with(seconds.ne_missing(0), values)


def in_zone(values: pl.Series, offsets: pl.Series | None, zone: str | None) -> pl.Series:
    """Days as a column of that zone counts them. Those that have `offsets` come in UTC.

    With no zone, a time is what its own clock showed. With one, a time that has no offset is on
    that zone's clock, and null if the clock skipped it.
    """
    if zone is None:
        return values if offsets is None else add_seconds(values, offsets.fill_null(0))
    if zone in ("UTC", zones.UTC_OFFSET) or (offsets is not None and not offsets.null_count()):
        return values
    back = -zones.offsets_at(zone, microseconds(values), is_local=True)
    return add_seconds(values, back if offsets is None else back.set(offsets.is_not_null(), 0))


def on_clock(values: pl.Series, offsets: pl.Series | None, zone: str | None) -> pl.Series:
    """The days of a column as their own `offsets`, or else its zone, show them."""
    if zone is None or zone == "UTC":
        return values
    usual = zones.offsets_at(zone, microseconds(values), is_local=False).fill_null(0)
    return add_seconds(values, usual if offsets is None else offsets.fill_null(usual))


def nanoseconds(stored: pl.Series, values: pl.Series) -> pl.Series:
    """What lies below the microsecond in each cell, added to its days in `values`."""
    if getattr(_in_utc(stored).dtype, "time_unit", None) == "ns":
        moved = ((values - days(stored)) * 86_400).round().cast(pl.Int64)
        return (_in_utc(stored).to_physical() + moved * 10**9).cast(pl.Int128)
    thousand = pl.Series([1000], dtype=pl.Int128)
    return microseconds(values).cast(pl.Int128) * thousand + below_microsecond(stored)


def sortable_text(ticks: pl.Series, zone: str | None) -> pl.Series:
    """Nanoseconds as text that sorts as they do."""
    times = ticks.cast(pl.Int64, strict=False).cast(pl.Datetime("ns"))
    return times.dt.to_string("%F %T%.9fZ" if zone else "%F %T%.9f")


def below_microsecond(stored: pl.Series) -> pl.Series:
    """In nanoseconds."""
    stored = _in_utc(stored)
    if getattr(stored.dtype, "time_unit", None) == "ns":
        return (stored.to_physical() % 1000).fill_null(0)
    if stored.dtype.is_temporal():
        return pl.zeros(len(stored), pl.Int64, eager=True)
    digits = stored.cast(pl.String).str.extract(_FINER_DIGITS)
    return digits.str.pad_end(3, "0").cast(pl.Int64).fill_null(0)


def are_clocks(filled: pl.Series) -> pl.Series:
    return filled.str.contains(f"(?i-u)^{_CLOCK}$")


def durations(filled: pl.Series) -> pl.Series:
    """In days. Null where a cell is none."""
    seconds = filled.clear(len(filled)).cast(pl.Float64)
    for form in _DURATIONS:
        parts = filled.str.extract_groups(form).struct.unnest()
        amounts = [
            pl.col(it).cast(float) * _SECONDS_IN[it] for it in parts.columns if it != "minus"
        ]
        total = pl.when(pl.coalesce(amounts).is_not_null()).then(pl.sum_horizontal(amounts))
        sign = pl.col("minus").is_null() * 2 - 1 if "minus" in parts.columns else 1
        seconds = seconds.fill_null(parts.select(total * sign).to_series())
    return days((seconds * 10**6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us")))


def looks_like_durations(filled: pl.Series) -> pl.Series:
    """And like no level or time of day, as `3 days`, `P2D` and `12:30:00` may be."""
    has_a_time = filled.str.contains(r"day.*:|^-?P.*T.*[HS]$|^(?:-\d+|2[5-9]|[3-9]\d|\d{3,}):")
    return has_a_time & durations(filled).is_not_null() if has_a_time.any() else has_a_time


def looks_like_dates(filled: pl.Series) -> pl.Series:
    return filled.str.contains(f"(?i-u)^(?:(?:{_CALENDAR})(?:{_JOINT}{_CLOCK})?|{_CLOCK})$")


def in_format(filled: pl.Series, date_format: str) -> pl.Series:
    return days(_ticks(filled, [date_format]).cast(pl.Datetime("us")))


def dates(filled: pl.Series, day_first: bool | None, date_format: str | None) -> pl.Series:
    """Null where a cell is no date, or could be two. `day_first` says how to take 01/02/2024."""
    return with_offsets(filled, day_first, date_format)[0]


def with_offsets(
    filled: pl.Series, day_first: bool | None, date_format: str | None
) -> tuple[pl.Series, pl.Series | None]:
    """The `dates`, and their offsets from UTC if any is written."""
    found = in_format(filled, date_format) if date_format else _iso(filled)
    if found.null_count() > filled.null_count():
        found = _read_other_formats(found, filled, day_first, date_format)
    elif not date_format:
        is_utc = filled.drop_nulls().head(1).str.ends_with("Z").any()
        return found, pl.zeros(len(found), pl.Int32, eager=True) if is_utc else None
    distinct = filled.unique()
    offsets = zones.written_offsets(distinct)
    return found, filled.replace_strict(distinct, offsets) if offsets.count() else None


def _in_utc(stored: pl.Series) -> pl.Series:
    return stored.struct.field("utc") if zones.has_offsets(stored.dtype) else stored


def _read_other_formats(
    found: pl.Series, filled: pl.Series, day_first: bool | None, date_format: str | None
) -> pl.Series:
    distinct = filled.filter(found.is_null()).unique()
    distinct = distinct.filter(looks_like_dates(distinct))
    if distinct.is_empty():
        return found
    cells = distinct.str.to_lowercase().str.replace(f"^{_WEEKDAY}", "")
    calendar = cells.str.replace(f"(?:^|{_JOINT}){_CLOCK}$", "").replace("", "1970-01-01")
    calendar = calendar.str.replace(r"(\d)(?:st|nd|rd|th)", "$1")
    calendar = calendar.str.extract_all(r"\d+|[a-z]+").list.join("-")
    calendar = calendar.str.replace("([a-z]{3})[a-z]+", "$1")
    midnight = _ticks(calendar, _CALENDARS)
    if midnight.null_count() and not date_format:
        orders = {True: _ticks(calendar, ["%d-%m-%Y"]), False: _ticks(calendar, ["%m-%d-%Y"])}
        agreed = orders[True].set(orders[True].ne_missing(orders[False]), None)
        midnight = midnight.fill_null(agreed if day_first is None else orders[day_first])
    clock = cells.str.extract(f"(?:^|{_JOINT})({_CLOCK})$")
    ticks = midnight + _time_of_day(clock.fill_null("0:00")) if clock.count() else midnight
    instants = days(ticks.cast(pl.Datetime("us")))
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
