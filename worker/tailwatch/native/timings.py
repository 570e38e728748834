"""From each event's cells to its time and latency. The rules are those of `inputs.quantities`."""

from typing import NamedTuple

import numpy as np

from tailwatch.digest.arrays import Floats, Ints
from tailwatch.native import cells as kinds
from tailwatch.native.cells import KIND_BITS, KIND_MASK, Cells, scratch_start
from tailwatch.native.compiling import Bytes, called, compiled, inlined
from tailwatch.native.dates import NO_TIME, from_local_ns, read_date_ns
from tailwatch.native.decimals import (
    POWERS_OF_TEN,
    SCALABLE_BELOW,
    SHORT,
    read_decimal,
    read_digits,
    read_short_decimal,
    to_float,
    to_short_decimal,
)
from tailwatch.native.intrinsics import VECTOR, as_float, byte, bytes_within, copy, count_equal, get, put
from tailwatch.native.scanning import count_digits, word_at

# In place of a time, beside NO_TIME: why the event is sure to be rejected.
LACKS_TIME, LACKS_LATENCY, NEGATIVE_LATENCY = -2, -3, -4

_NS_PER_MS, MS_DIGITS = 1_000_000, 6
_LONGEST_SPELLING = 48
_LONGEST_LATENCY_MS = 9e9  # its nanoseconds are exact in a double
_SPACE, _COLON, _EQUALS, _MINUS = b" :=-"
_LONGEST_TIMERS = 256
_NS, _US, _MICRO_S, _MS, _S = (
    int.from_bytes(unit.encode(), "little") for unit in ("ns", "us", "µs", "ms", "s")
)


class TimeCells(NamedTuple):
    """Where among an event's words a time is, or -1."""

    whole: int
    date: int  # with `clock`, the two parts of a field written as date+time
    clock: int
    unit_digits: int  # a number counts in units of 10**this nanoseconds


class Timing(NamedTuple):
    """Two of the start, the end and the latency."""

    start: TimeCells
    end: TimeCells
    latency: int
    latency_unit_digits: int
    zone: Ints


@compiled
def read_timings(data: Bytes, cells: Cells, timing: Timing, times_ms: Ints, latencies_ms: Floats) -> None:
    """Where it is unsure, the time is negative. If that is because of the latency, the latency is NaN."""
    words, start, end = cells.words, (0, 0), (0, 0)
    for event in range(len(times_ms)):
        first = event * cells.width
        if timing.start.whole >= 0 and not (event and _repeats_text(data, cells, first + timing.start.whole)):
            start = _read_time(data, words, first, timing.start, timing.zone)
        if timing.end.whole >= 0 and not (event and _repeats_text(data, cells, first + timing.end.whole)):
            end = _read_time(data, words, first, timing.end, timing.zone)
        start_ns, end_ns, doubt_ns = start[0], end[0], start[1] + end[1]
        is_sure = end_ns >= 0 and (start_ns > 0 or timing.start.whole < 0)
        if timing.latency < 0:
            latency_ms = (end_ns - start_ns) / _NS_PER_MS if is_sure else 0.0
            is_sure = is_sure and doubt_ns == 0
        else:
            tag, payload = get(words, first + timing.latency), get(words, first + timing.latency + 1)
            latency_ms = _read_latency_ms(data, tag, payload, timing.latency_unit_digits)
        is_negative = latency_ms < 0 and (is_sure or timing.latency >= 0)
        if not 0 <= latency_ms < _LONGEST_LATENCY_MS:
            latency_ms, is_sure = np.nan, False
        elif timing.end.whole < 0:
            end_ns = start_ns + int(np.rint(latency_ms * _NS_PER_MS))
        if doubt_ns and (end_ns - doubt_ns) // _NS_PER_MS != (end_ns + doubt_ns) // _NS_PER_MS:
            is_sure = False
        put(
            times_ms,
            event,
            end_ns // _NS_PER_MS if is_sure else _fault(data, words, first, timing, is_negative),
        )
        put(latencies_ms, event, latency_ms)


@inlined
def _repeats_text(data: Bytes, cells: Cells, cell: int) -> bool:
    """Whether it is the text that the event before has there, as the time in a busy log mostly is."""
    words, last = cells.words, cell - cells.width
    tag = get(words, cell)
    if tag & KIND_MASK != kinds.TEXT or tag != get(words, last):
        return False
    return count_equal(data, get(words, cell + 1), get(words, last + 1)) >= tag >> KIND_BITS


@called
def _fault(data: Bytes, words: Ints, first: int, timing: Timing, is_negative: bool) -> int:
    """NO_TIME if the plain decoder may yet read the event."""
    for time in (timing.start, timing.end):
        if time.whole >= 0 and time.date < 0 and _has_no_digit(data, words, first + time.whole):
            return LACKS_TIME
    if timing.latency >= 0:
        if _has_no_digit(data, words, first + timing.latency):
            return LACKS_LATENCY
        tag, payload = get(words, first + timing.latency), get(words, first + timing.latency + 1)
        if tag & KIND_MASK in (kinds.TEXT, kinds.JSON_NUMBER) and byte(data, payload) == _MINUS:
            is_negative = read_short_decimal(data, payload + 1, (tag >> KIND_BITS) - 1)[0] > 0
        is_negative |= tag == kinds.INTEGER and payload < 0
    return NEGATIVE_LATENCY if is_negative else NO_TIME


@inlined
def _has_no_digit(data: Bytes, words: Ints, cell: int) -> bool:
    tag, start = get(words, cell), get(words, cell + 1)
    if tag & KIND_MASK != kinds.TEXT or tag >> KIND_BITS > VECTOR:
        return tag <= kinds.NULL
    digits = bytes_within(data, start, 0x30, 0x39) | bytes_within(data, start, 0x80, 0xFF)  # of any script
    return digits & (1 << (tag >> KIND_BITS)) - 1 == 0


@inlined
def _read_time(data: Bytes, words: Ints, first: int, time: TimeCells, zone: Ints) -> tuple[int, int]:
    """Nanoseconds since 1970, negative if unsure; and by how many the plain decoder may differ."""
    tag, payload = get(words, first + time.whole), get(words, first + time.whole + 1)
    if tag == kinds.INTEGER:
        return _scaled(payload, time.unit_digits), 0
    if tag & KIND_MASK == kinds.INSTANT:
        return _scaled(payload, tag >> KIND_BITS), 0
    if tag == kinds.ABSENT and time.date >= 0:
        tag, payload = _join(data, words, first + time.date, first + time.clock)
    kind, size = tag & KIND_MASK, tag >> KIND_BITS
    if kind == kinds.LOCAL_TIME:
        return from_local_ns(_scaled(payload, size), zone), 0
    if kind == kinds.TEXT or kind == kinds.JSON_NUMBER:
        if count_digits(data, payload) >= size:
            number, after = read_digits(data, payload, payload + size, 0)
            return _scaled(number, time.unit_digits) if after == payload + size else NO_TIME, 0
        time_ns = read_date_ns(data, payload, payload + size, zone)
        if time_ns != NO_TIME:
            return time_ns, 0
    return _convert_time(data, tag, payload, time.unit_digits)


@inlined
def _scaled(number: int, digits: int) -> int:
    return number * get(POWERS_OF_TEN, digits) if 0 <= number < get(SCALABLE_BELOW, digits) else NO_TIME


@called
def _join(data: Bytes, words: Ints, date: int, clock: int) -> tuple[int, int]:
    date_size, clock_size = get(words, date) >> KIND_BITS, get(words, clock) >> KIND_BITS
    are_texts = get(words, date) & KIND_MASK == get(words, clock) & KIND_MASK == kinds.TEXT
    if not are_texts or date_size + clock_size > _LONGEST_SPELLING:
        return kinds.ABSENT, 0
    to = scratch_start(data)
    copy(data, to, data, get(words, date + 1), date_size)
    put(data, to + date_size, _SPACE)
    copy(data, to + date_size + 1, data, get(words, clock + 1), clock_size)
    return kinds.TEXT | (date_size + 1 + clock_size) << KIND_BITS, to


@called
def _convert_time(data: Bytes, tag: int, payload: int, unit_digits: int) -> tuple[int, int]:
    digits, decimals, number, unit_digits = _read_number(data, tag, payload, unit_digits, False)
    if digits >= 0:
        if not -18 <= unit_digits - decimals <= 18:
            return NO_TIME, 0
        if decimals > unit_digits:
            return digits // get(POWERS_OF_TEN, decimals - unit_digits), 0
        return _scaled(digits, unit_digits - decimals), 0
    # The plain decoder scales the double's shortest spelling, which lies within its last bit.
    time_ns_float = number * get(POWERS_OF_TEN, unit_digits)
    if not 0 <= time_ns_float < get(SCALABLE_BELOW, 0):
        return NO_TIME, 0
    return int(time_ns_float), 2 + int(time_ns_float * 2.0**-51)


@inlined
def _read_latency_ms(data: Bytes, tag: int, payload: int, unit_digits: int) -> float:
    digits, decimals, kind = -1, 0, tag & KIND_MASK
    if kind == kinds.FLOAT and unit_digits == MS_DIGITS:
        return as_float(payload)
    if kind == kinds.TEXT or kind == kinds.JSON_NUMBER:
        digits, decimals = read_short_decimal(data, payload, tag >> KIND_BITS)
    elif kind == kinds.INTEGER or kind == kinds.DURATION:
        digits, decimals = payload, unit_digits if kind == kinds.DURATION else 0
    if digits >= 0:
        return to_float(digits, decimals + MS_DIGITS - unit_digits)
    return _convert_latency_ms(data, tag, payload, unit_digits)


@called
def _convert_latency_ms(data: Bytes, tag: int, payload: int, unit_digits: int) -> float:
    if tag & KIND_MASK == kinds.TEXT and tag >> KIND_BITS <= _LONGEST_TIMERS:
        thousandths = _greatest_timer(data, payload, payload + (tag >> KIND_BITS))
        if thousandths >= 0:
            return to_float(thousandths, 3 + MS_DIGITS - unit_digits)
    digits, decimals, number, unit_digits = _read_number(data, tag, payload, unit_digits, True)
    if digits >= 0:
        return to_float(digits, decimals + MS_DIGITS - unit_digits)
    if unit_digits >= MS_DIGITS:
        return number * get(POWERS_OF_TEN, unit_digits - MS_DIGITS)
    return number / get(POWERS_OF_TEN, MS_DIGITS - unit_digits)


@inlined
def _greatest_timer(data: Bytes, start: int, end: int) -> int:
    """In thousandths, of words that start and end with a timer such as 0.012. Else -1."""
    greatest, word = -1, start
    for at in range(start, end + 1):
        code = byte(data, at) if at < end else _SPACE
        if (code == _EQUALS and word == start) or (code == _COLON and at == word) or code >= 0x80:
            return -1
        if code == _EQUALS:
            word = at + 1
        elif code == _SPACE:
            digits, decimals = read_short_decimal(data, word, at - word)
            if decimals == 3:
                greatest = max(greatest, digits)
            elif word == start or at == end:
                return -1
            word = at + 1
    return greatest


@called
def _read_number(
    data: Bytes, tag: int, payload: int, unit_digits: int, is_latency: bool
) -> tuple[int, int, float, int]:
    """Its digits and decimals; or digits of -1 and a double, which is NaN if unsure. And its unit."""
    kind, size = tag & KIND_MASK, tag >> KIND_BITS
    number = as_float(payload) if kind == kinds.FLOAT else np.nan
    if kind == kinds.INTEGER or kind == kinds.DECIMAL:
        return max(payload, -1), size, np.nan, unit_digits
    if (kind == kinds.TEXT or kind == kinds.JSON_NUMBER) and size <= _LONGEST_SPELLING:
        digits, decimals, is_integer, at = read_decimal(data, payload, payload + size)
        if at == payload + size:
            if is_integer or digits < SHORT:
                return digits, decimals, np.nan, unit_digits
            number = to_float(digits, decimals)
        elif is_latency and at < payload + size and _has_no_exponent(data, payload, at):
            own_digits = _unit_digits(data, at, payload + size)
            return digits if own_digits >= 0 else -1, decimals, np.nan, max(own_digits, 0)
    if number == 0:
        return 0, 0, np.nan, unit_digits
    if not 1e-8 <= number < (SHORT if is_latency else 2.0**53):
        return -1, 0, np.nan, unit_digits
    if number >= SHORT:
        return int(number) if number == np.floor(number) else -1, 0, number, unit_digits
    digits, decimals = to_short_decimal(number)
    return digits, decimals, number, unit_digits


@inlined
def _has_no_exponent(data: Bytes, start: int, end: int) -> bool:
    while start < end and get(data, start) <= 0x39:
        start += 1
    return start == end


@inlined
def _unit_digits(data: Bytes, at: int, end: int) -> int:
    unit = word_at(data, at, end)
    if end - at != (1 if unit == _S else 3 if unit == _MICRO_S else 2):
        return -1
    return (
        9 if unit == _S else 6 if unit == _MS else 3 if unit in (_US, _MICRO_S) else 0 if unit == _NS else -1
    )
