"""The two spellings of a time that are read in compiled code.

    2026-01-05T10:00:01.135+01:00    ISO 8601; also with a space, a comma, Z or +0100
    05/Jan/2026:10:00:01.135 +0100   nginx, Apache and HAProxy

The fraction and the offset may be left out.
"""

import numpy as np

from tailwatch.digest.arrays import Ints
from tailwatch.native.compiling import Bytes, inlined
from tailwatch.native.decimals import POWERS_OF_TEN, from_digits
from tailwatch.native.intrinsics import byte, bytes_within, get, little32, little64
from tailwatch.native.scanning import count_digits

NO_TIME = -1
_NS_PER_S = 1_000_000_000
_DASH, _SLASH, _COLON, _DOT, _COMMA, _PLUS, _SPACE, _T, _Z = b"-/:.,+ TZ"
_ISO_DIGITS, _LOG_DIGITS = (
    sum(1 << place for place, character in enumerate(shape) if character == "0")
    for shape in ("0000-00-00T00:00:00", "00/Jan/0000:00:00:00")
)
_MONTH_NAMES = np.frombuffer(b"----Jan/Feb/Mar/Apr/May/Jun/Jul/Aug/Sep/Oct/Nov/Dec/", "<i4").copy()
_FIRST_YEAR, _END_YEAR = 1970, 2200
_MONTH_STARTS = np.arange(12 * (_END_YEAR - _FIRST_YEAR) + 1).astype("M8[M]").astype("M8[D]").astype(np.int32)


@inlined
def read_date_ns(data: Bytes, at: int, end: int, zone: Ints) -> int:
    """Nanoseconds since 1970, cut to whole microseconds; or NO_TIME."""
    digits = bytes_within(data, at, 0x30, 0x39)
    is_iso = digits & _ISO_DIGITS == _ISO_DIGITS and byte(data, at + 4) == byte(data, at + 7) == _DASH
    if is_iso and (byte(data, at + 10) == _T or byte(data, at + 10) == _SPACE):
        year, month, day, clock = at, _two(data, at + 5), _two(data, at + 8), at + 11
    elif (
        digits & _LOG_DIGITS == _LOG_DIGITS and byte(data, at + 2) == _SLASH and byte(data, at + 11) == _COLON
    ):
        year, month, day, clock = at + 7, 12, _two(data, at), at + 12
        while month and get(_MONTH_NAMES, month) != little32(data, at + 3):
            month -= 1
    else:
        return NO_TIME
    months = 12 * (100 * _two(data, year) + _two(data, year + 2) - _FIRST_YEAR) + month - 1
    hour, minute, second, at = _two(data, clock), _two(data, clock + 3), _two(data, clock + 6), clock + 8
    if not (1 <= month <= 12 and 0 <= months < len(_MONTH_STARTS) - 1 and at <= end):
        return NO_TIME
    days = get(_MONTH_STARTS, months) + day - 1
    is_clock = (
        hour < 24 and max(minute, second) < 60 and byte(data, clock + 2) == byte(data, clock + 5) == _COLON
    )
    if day == 0 or days >= get(_MONTH_STARTS, months + 1) or not is_clock:
        return NO_TIME
    time_ns = (((days * 24 + hour) * 60 + minute) * 60 + second) * _NS_PER_S

    if at < end and (byte(data, at) == _DOT or (is_iso and byte(data, at) == _COMMA)):
        count = min(count_digits(data, at + 1), end - at - 1)
        if not 0 < count <= (9 if is_iso else 6):
            return NO_TIME
        kept = min(count, 6)
        time_ns += from_digits(little64(data, at + 1), kept) * get(POWERS_OF_TEN, 9 - kept)
        at += 1 + count
    if at == end:
        return from_local_ns(time_ns, zone)
    if is_iso and at + 1 == end and byte(data, at) == _Z:
        return time_ns
    if not is_iso and byte(data, at) != _SPACE:
        return NO_TIME
    return _without_offset(data, at + (not is_iso), end, time_ns, is_iso)


@inlined
def _two(data: Bytes, at: int) -> int:
    return 10 * byte(data, at) + byte(data, at + 1) - 11 * 0x30


@inlined
def _without_offset(data: Bytes, at: int, end: int, time_ns: int, allows_colon: bool) -> int:
    sign, has_colon = byte(data, at), allows_colon and byte(data, at + 3) == _COLON
    wanted = 0b110110 if has_colon else 0b11110
    if end - at != 5 + has_colon or bytes_within(data, at, 0x30, 0x39) & wanted != wanted:
        return NO_TIME
    hours, minutes = _two(data, at + 1), _two(data, end - 2)
    if hours > 23 or minutes > 59 or (sign != _PLUS and sign != _DASH):
        return NO_TIME
    return time_ns + (hours * 60 + minutes) * (-60 if sign == _PLUS else 60) * _NS_PER_S


@inlined
def from_local_ns(local_ns: int, zone: Ints) -> int:
    """`zone` has the start, end and offset of each period in which the local clock is unambiguous."""
    low, high = 0, len(zone) // 3
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if get(zone, 3 * middle) <= local_ns else (low, middle)
    if get(zone, 3 * low) <= local_ns < get(zone, 3 * low + 1):
        return local_ns - get(zone, 3 * low + 2)
    return NO_TIME
