"""Calendar periods, in UTC. A week starts on Monday."""

from calendar import timegm
from time import gmtime
from typing import Literal

Period = Literal["day", "week", "month", "quarter", "year", "lifetime"]

DAY = 86400
END_OF_TIME = timegm((9999, 1, 1, 0, 0, 0))

_MONTHS = {"month": 1, "quarter": 3, "year": 12}


def bounds(period: Period, moment: float) -> tuple[int, int]:
    """The start of the period that holds a moment, and the start of the next."""
    if period == "lifetime":
        return 0, END_OF_TIME
    date, midnight = gmtime(moment), int(moment // DAY) * DAY
    if period == "day":
        return midnight, midnight + DAY
    if period == "week":
        monday = midnight - date.tm_wday * DAY
        return monday, monday + 7 * DAY
    length = _MONTHS[period]
    first = (date.tm_year * 12 + date.tm_mon - 1) // length * length
    return _month_start(first), _month_start(first + length)


def _month_start(months: int) -> int:
    return timegm((months // 12, months % 12 + 1, 1, 0, 0, 0))
