"""The compiled walk over JSON events with the standard field names, in any order.

It passes over any row with an escape, a nested value or a number that it cannot convert exactly.
A position past `end` stands for failure, and every step hands that on.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tailwatch.compiled import Bytes, compiled, inlined
from tailwatch.formats.decoding.keys import DEFERRED, Keys, Rows, accept, clear_parts, part_named
from tailwatch.formats.decoding.scan import (
    HIGH_BITS,
    U64,
    byte_at,
    divide_exactly,
    is_ascii,
    is_utf8,
    read_digits,
    word_at,
)
from tailwatch.formats.validity import MAX_LABELS, MAX_NAME_LENGTH, MAX_RECORD_BYTES, MAX_VALUE_LENGTH

_QUOTE, _BACKSLASH, _COLON, _COMMA, _OPEN, _CLOSE, _DOT, _MINUS, _PLUS, _ZERO, _E = b'"\\:,{}.-+0e'
_SPACE = ord(" ")
_WHITESPACE = sum(1 << byte for byte in b" \t\r\n")
_EVERY_BYTE = 0x0101010101010101
_ONES, _QUOTES, _BACKSLASHES, _SPACES = (U64(_EVERY_BYTE * byte) for byte in (1, _QUOTE, _BACKSLASH, _SPACE))

# Words that spell themselves: the first eight bytes and the rest.
_TIMESTAMP, _LATENCY, _TRACE, _SERVICE, _LABELS, _NULL, _TRUE, _FALSE = (
    (int.from_bytes(name[:8], "little"), int.from_bytes(name[8:], "little"))
    for name in b"timestamp latency_ms trace_id service labels null true false".split()
)


@compiled
def walk_json(rows: Rows, keys: Keys) -> None:
    data = rows.data
    for row in range(len(rows.starts)):
        at, length = rows.starts[row], rows.lengths[row]
        end = at + length
        if rows.key[row] != DEFERRED or at < 0 or not 8 <= length <= MAX_RECORD_BYTES or end > len(data):
            continue
        if data[at] == _OPEN and (is_ascii(data, at, end) or is_utf8(data, at, end)):
            _read_event(rows, keys, row, at, end)


@inlined
def _read_event(rows: Rows, keys: Keys, row: int, at: int, end: int) -> None:
    data = rows.data
    time_ms, latency_ms, has_labels = -1, np.nan, False
    clear_parts(keys)
    while True:
        name_start, name_end, at = _read_name(data, at + 1, end)
        if at >= end:
            return
        name = _spelling(data, name_start, name_end)
        if name == _TIMESTAMP:
            time_ms, at = _read_integer(data, at, end)
        elif name == _LATENCY:
            latency_ms, at = _read_number(data, at, end)
        elif name == _SERVICE:
            keys.parts[0] = at + 1
            at = _skip_string(data, at, end, MAX_NAME_LENGTH)
            keys.parts[1] = at - 1
        elif name == _LABELS:
            at = end + 1 if has_labels else _read_labels(keys, data, at, end)
            has_labels = True
        elif part_named(keys, data, name_start, name_end):
            return  # a field that stands in for a label
        else:
            at = _skip_scalar(data, at, end, MAX_NAME_LENGTH if name == _TRACE else MAX_RECORD_BYTES)
        at = _skip_space(data, at, end)
        if byte_at(data, at, end) != _COMMA:
            break
    if byte_at(data, at, end) == _CLOSE and _skip_space(data, at + 1, end) == end:
        accept(rows, keys, row, time_ms, latency_ms)


@inlined
def _read_labels(keys: Keys, data: Bytes, at: int, end: int) -> int:
    if byte_at(data, at, end) != _OPEN:
        return end + 1
    if byte_at(data, at + 1, end) == _CLOSE:
        return at + 2
    for _ in range(MAX_LABELS):
        name_start, name_end, start = _read_name(data, at + 1, end)
        if byte_at(data, start, end) == _QUOTE:
            at = _skip_string(data, start, end, MAX_VALUE_LENGTH)
            start, stop = start + 1, at - 1
        else:  # a status code, say, whose digits are its text
            stop = at = _read_integer(data, start, end)[1]
        if at > end:
            break
        part = part_named(keys, data, name_start, name_end)
        if part:
            keys.parts[part], keys.parts[part + 1] = start, stop
        at = _skip_space(data, at, end)
        if byte_at(data, at, end) != _COMMA:
            return at + 1 if byte_at(data, at, end) == _CLOSE else end + 1
    return end + 1


@inlined
def _read_name(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """Where a member's name starts and ends, and where its value starts."""
    start = _skip_space(data, at, end)
    stop = _skip_string(data, start, end, MAX_NAME_LENGTH)
    at = _skip_space(data, stop, end)
    if byte_at(data, at, end) != _COLON:
        return 0, 0, end + 1
    return start + 1, stop - 1, _skip_space(data, at + 1, end)


@inlined
def _spelling(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """A short text as two numbers. No text here holds a zero byte, so they tell its length too."""
    if not 0 < end - start <= 16:
        return 0, 0
    rest = word_at(data, start + 8, end) if end - start > 8 else U64(0)
    return np.int64(word_at(data, start, end)), np.int64(rest)  # type: ignore[return-value]


@inlined
def _skip_space(data: Bytes, at: int, end: int) -> int:
    while at < end and data[U64(at)] <= _SPACE and _WHITESPACE >> data[U64(at)] & 1:
        at += 1
    return at


@inlined
def _skip_string(data: Bytes, start: int, end: int, limit: int) -> int:
    """The position after the closing quote."""
    if byte_at(data, start, end) != _QUOTE:
        return end + 1
    at = start + 1
    while at < end:
        # Subtracting sets the high bit of the first byte that is a quote, a backslash or a control.
        word = word_at(data, at, end)
        stops = (
            ((word ^ _QUOTES) - _ONES | (word ^ _BACKSLASHES) - _ONES | word - _SPACES) & ~word & HIGH_BITS
        )
        if stops:
            at += np.int64(trailing_zeros(stops)) >> 3  # type: ignore[assignment]
            return at + 1 if byte_at(data, at, end) == _QUOTE and at - start <= limit + 1 else end + 1
        at += 8
    return end + 1


@inlined
def _skip_scalar(data: Bytes, at: int, end: int, limit: int) -> int:
    first = byte_at(data, at, end)
    if first == _QUOTE:
        return _skip_string(data, at, end, limit)
    if first <= _ZERO + 9:
        return _read_number(data, at + (first == _MINUS), end)[1]
    word = _spelling(data, at, min(at + 4, end))
    if word == _NULL or word == _TRUE:  # noqa: SIM109 - Numba compiles `in` poorly
        return at + 4
    return at + 5 if _spelling(data, at, min(at + 5, end)) == _FALSE else end + 1


@inlined
def _read_integer(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """One with no sign. If a fraction follows, the caller finds no comma there."""
    if byte_at(data, at, end) == _ZERO:
        return 0, at + 1
    number, stop = read_digits(data, at, end, 0)
    return number, stop if number > 0 else end + 1


@inlined
def _read_number(data: Bytes, at: int, end: int) -> tuple[float, int]:
    digits, at = _read_integer(data, at, end)
    decimals = 0
    if byte_at(data, at, end) == _DOT:
        digits, stop = read_digits(data, at + 1, end, digits)
        decimals = stop - at - 1
        at = stop if digits >= 0 and decimals > 0 else end + 1
    if byte_at(data, at, end) | 0x20 == _E:
        sign = byte_at(data, at + 1, end)
        start = at + 1 + (sign == _MINUS or sign == _PLUS)  # noqa: SIM109
        exponent, stop = read_digits(data, start, end, 0)
        decimals += exponent if sign == _MINUS else -exponent
        at = stop if exponent >= 0 and stop > start else end + 1
    number = divide_exactly(digits, decimals)
    return number, at if number >= 0 else end + 1
