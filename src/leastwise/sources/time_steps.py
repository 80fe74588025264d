"""The regular step of a column of times, by which `lag` knows that a period is missing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats

_MONTH = 365.25 / 12  # in days
_MONTH_SLACK = 6.0  # days by which the starts or ends of months may stray from even steps
_MILLISECONDS = 86_400_000  # in a day
_FEWEST_WEEKDAYS = 10


@dataclass(frozen=True)
class TimeStep:
    origin: float
    length: float
    skips_weekends: bool = False

    @classmethod
    def of(cls, times: Floats, is_date: bool) -> TimeStep:
        """The longest step on which all these distinct, rising times lie."""
        if len(times) < 2:
            return cls(0.0, 1.0)
        origin, spans, least = float(times[0]), times - times[0], np.diff(times).min()
        if not is_date:
            is_whole = (spans == spans.round()).all()
            step = _common_divisor(spans) if is_whole else spans[-1] / round(spans[-1] / least)
            return cls(origin, float(step))
        months = spans / _MONTH
        if least > 25 and np.abs(months - months.round()).max() < _MONTH_SLACK / _MONTH:
            return cls(origin, _MONTH * _common_divisor(months))
        if least < 0.9:  # a day that loses an hour to summer time is still a day
            return cls(origin, max(_common_divisor(spans * _MILLISECONDS), 1) / _MILLISECONDS)
        days = _common_divisor(spans)
        is_weekend = _since_monday(times) % 7 >= 5
        return cls(
            origin, days, days == 1 and len(times) >= _FEWEST_WEEKDAYS and not is_weekend.any()
        )

    def periods(self, times: Floats) -> Floats:
        """Their numbers. A time a little early, as by rounding, belongs to the coming period."""
        if self.skips_weekends:
            weeks, days = np.divmod(_since_monday(times), 7)
            return np.asarray(5 * weeks + np.minimum(days, 5))
        return np.floor((times - self.origin) / self.length + 0.25)


def _common_divisor(spans: Floats) -> float:
    return float(np.gcd.reduce(spans.round().astype(np.int64)))


def _since_monday(days: Floats) -> Floats:
    return np.floor(days) + 3  # 1970-01-01 was a Thursday
