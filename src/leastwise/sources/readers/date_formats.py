"""The dates and times of Stata, SPSS and SAS: plain numbers, which a column's format gives a unit.

Stata's weeks, months, quarters, half years and years are counts of those, and stay numbers.
"""

import datetime as dt
import enum
import re
from dataclasses import dataclass

import polars as pl

_DAY = 86_400 * 10**6  # all units are in microseconds
_SECOND = 10**6
_UNIX_EPOCH = dt.date(1970, 1, 1)
# Each follows a leap second, which Stata's %tC counts.
_AFTER_LEAP_SECONDS = sorted(
    [dt.date(year, 7, 1) for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997)]
    + [dt.date(year, 7, 1) for year in (2012, 2015)]
    + [dt.date(year, 1, 1) for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999)]
    + [dt.date(year, 1, 1) for year in (2006, 2009, 2017)]
)


class TimeKind(enum.Enum):
    DATE = enum.auto()
    DATETIME = enum.auto()
    DURATION = enum.auto()
    CLOCK = enum.auto()  # a duration, or the time of day of a whole date and time


@dataclass(frozen=True)
class TimeFormat:
    shown: TimeKind
    unit: int
    epoch: dt.date = dt.date(1960, 1, 1)
    counts_leap_seconds: bool = False

    def times(self, stored: pl.Series) -> pl.Series:
        values = stored.cast(pl.Float64).fill_nan(None)
        # The whole part is multiplied as an integer: SPSS's microseconds exceed 2⁵³.
        whole = values.floor()
        elapsed = whole.cast(pl.Int64) * self.unit
        elapsed += ((values - whole) * self.unit).round().cast(pl.Int64)
        if self.counts_leap_seconds:
            elapsed -= self._leap_seconds(elapsed) * _SECOND
        if self.shown is TimeKind.CLOCK:
            elapsed = (elapsed % _DAY).zip_with(elapsed.abs() > 366 * _DAY, elapsed)
        if self.shown in (TimeKind.DURATION, TimeKind.CLOCK):
            return elapsed.cast(pl.Duration("us"))
        times = (elapsed + (self.epoch - _UNIX_EPOCH).days * _DAY).cast(pl.Datetime("us"))
        return times.dt.date() if self.shown is TimeKind.DATE else times

    def _leap_seconds(self, elapsed: pl.Series) -> pl.Series:
        starts = [
            (day - self.epoch).days * _DAY + earlier * _SECOND
            for earlier, day in enumerate(_AFTER_LEAP_SECONDS)
        ]
        return pl.Series(starts).search_sorted(elapsed.fill_null(0), "right").cast(pl.Int64)


_SPSS_EPOCH = dt.date(1582, 10, 14)
_WIDTH = r"\d*\.?\d*"
_FORMATS = {
    "Stata": {
        r"%-?t[cC]([Hh]{2}|[Mm]{2}|[Ss]{2}|\.s+|[aApP]\.?[mM]\.?|!.|[-_:.,/+ ])+": (
            TimeFormat(TimeKind.CLOCK, 1_000)
        ),
        r"%-?tc.*": TimeFormat(TimeKind.DATETIME, 1_000),
        r"%-?tC.*": TimeFormat(TimeKind.DATETIME, 1_000, counts_leap_seconds=True),
        r"%-?t?d.*": TimeFormat(TimeKind.DATE, _DAY),
    },
    "SPSS": {
        rf"([AEJS]?DATE|MOYR|QYR|WKYR){_WIDTH}": TimeFormat(TimeKind.DATE, _SECOND, _SPSS_EPOCH),
        rf"(DATETIME|YMDHMS){_WIDTH}": TimeFormat(TimeKind.DATETIME, _SECOND, _SPSS_EPOCH),
        rf"[DM]?TIME{_WIDTH}": TimeFormat(TimeKind.DURATION, _SECOND),
    },
    "SAS": {
        (
            r"(?i)(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WEEKV|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*"
            rf"|([BE]|IS|ND)8601(D[NTXZ]|LX)|[A-Z]{{3}}DFDT){_WIDTH}"
        ): TimeFormat(TimeKind.DATETIME, _SECOND),
        (
            r"(?i)(DATE|DAY|DOWNAME|JUL(DAY|IAN)|PDJUL[GI]|MON(NAME|TH|YY)|QTRR?|YEAR|YYMON|YYQZ"
            r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(YY)?WEEK[UVW]|WEEKDAY"
            r"|(WEEK|WORD)DAT[EX]|([BE]|IS|ND)8601DA|NLDATE[A-Z]*|J?NENGO|MINGUO|H(EB)?DATE"
            rf"|[A-Z]{{3}}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)){_WIDTH}"
        ): TimeFormat(TimeKind.DATE, _DAY),
        rf"(?i)(TIME|HHMM|HOUR|MMSS|([BE]|IS|ND)8601(T[MXZ]|LZ)){_WIDTH}": (
            TimeFormat(TimeKind.DURATION, _SECOND)
        ),
        rf"(?i)(TOD|TIMEAMPM|NLTIME|NLTIMAP){_WIDTH}": TimeFormat(TimeKind.CLOCK, _SECOND),
    },
}


def time_format(maker: str, name: str | None) -> TimeFormat | None:
    """What a display format such as `%tdDDmonCCYY`, `MOYR8` or `MONYY7.` says of its numbers."""
    formats = _FORMATS[maker].items()
    return next((form for pattern, form in formats if re.fullmatch(pattern, name or "")), None)
