"""A time zone as the table that compiled code looks local times up in."""

from bisect import bisect_left
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np

from tailwatch.digest.arrays import Ints

_DAY_S = 86_400
_FIRST_S, _LAST_S = 30 * 365 * _DAY_S, 90 * 365 * _DAY_S  # about 2000 to 2060; other years are read plainly


@cache
def zone_table(name: str) -> Ints:
    """The start, end and offset, in nanoseconds, of each period in which the local clock is unambiguous."""
    if name == "UTC":
        return np.array([0, np.iinfo(np.int64).max, 0])
    zone = ZoneInfo(name)

    def offset_s(time_s: int) -> int:
        offset = datetime.fromtimestamp(time_s, zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    periods: list[int] = []
    start_s, current_s = _FIRST_S + _DAY_S, offset_s(_FIRST_S)
    for day_s in range(_FIRST_S, _LAST_S, _DAY_S):
        if (next_s := offset_s(day_s + _DAY_S)) != current_s:
            seconds = range(day_s, day_s + _DAY_S + 1)
            change_s = day_s + bisect_left(seconds, True, key=lambda time_s: offset_s(time_s) == next_s)
            periods += (start_s, change_s + min(current_s, next_s), current_s)
            start_s, current_s = change_s + max(current_s, next_s), next_s
    return np.array([time_s * 10**9 for time_s in (*periods, start_s, _LAST_S - _DAY_S, current_s)])
