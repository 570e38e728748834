"""The compiled walk over JSON events with the standard field names, in any order.

It passes over any row with an escape, a nested value or a number that it cannot convert exactly.
A position past `end` stands for failure, and every step hands that on.
"""

import numpy as np

from tailwatch.model.validity import MAX_LABELS, MAX_NAME_LENGTH, MAX_RECORD_BYTES, MAX_VALUE_LENGTH
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.key_table import DEFERRED, Keys, Rows, accept, find_label, open_row
from tailwatch.native.scan import (
    BLOCK,
    I64,
    U64,
    byte_at,
    bytes_within,
    divide_exactly,
    is_ascii,
    is_utf8,
    load_word,
    read_digits,
    trailing_zeros,
)

_QUOTE, _BACKSLASH, _COLON, _COMMA, _OPEN, _CLOSE, _DOT, _MINUS, _PLUS, _ZERO, _E, _SPACE = b'"\\:,{}.-+0e '
_WHITESPACE = sum(1 << byte for byte in b" \t\r\n")

Text = tuple[int, int, int]  # its length, first eight bytes and the rest


def _text(text: bytes) -> Text:
    return len(text), int.from_bytes(text[:8], "little"), int.from_bytes(text[8:], "little")


_TIMESTAMP, _LATENCY, _TRACE, _SERVICE, _LABELS = (
    _text(b'"%s"' % name) for name in (b"timestamp", b"latency_ms", b"trace_id", b"service", b"labels")
)
_NULL, _TRUE, _FALSE = map(_text, (b"null", b"true", b"false"))


@compiled
def walk_json(rows: Rows, keys: Keys) -> None:
    for row in range(len(rows.starts)):
        if rows.key[U64(row)] != DEFERRED:
            continue
        data, at, end = open_row(rows, keys, row)
        is_object = 0 < end - at <= MAX_RECORD_BYTES and byte_at(data, at) == _OPEN
        if is_object and (is_ascii(data, at, end) or is_utf8(data, at, end)):
            _read_event(rows, keys, row, data, at, end)


@inlined
def _read_event(rows: Rows, keys: Keys, row: int, data: Bytes, at: int, end: int) -> None:
    time_ms, latency_ms, service, has_labels = -1, np.nan, (at, at), False
    while True:
        at = _skip_space(data, at + 1, end)
        if at >= end:
            return
        if _starts_with(data, at, _TIMESTAMP):
            time_ms, at = _read_integer(data, _skip_colon(data, at + _TIMESTAMP[0], end), end)
        elif _starts_with(data, at, _LATENCY):
            latency_ms, at = _read_number(data, _skip_colon(data, at + _LATENCY[0], end), end)
        elif _starts_with(data, at, _SERVICE):
            start = _skip_colon(data, at + _SERVICE[0], end)
            at = _skip_string(data, start, end, MAX_NAME_LENGTH)
            service = start + 1, at - 1
        elif _starts_with(data, at, _LABELS):
            at = (
                end + 1
                if has_labels
                else _read_labels(keys, data, _skip_colon(data, at + _LABELS[0], end), end)
            )
            has_labels = True
        else:
            at = _skip_member(keys, data, at, end)
        at = _skip_space(data, at, end)
        if byte_at(data, at) != _COMMA:
            break
    if byte_at(data, at) == _CLOSE and _skip_space(data, at + 1, end) == end:
        accept(rows, keys, row, data, service, time_ms, latency_ms)


@inlined
def _read_labels(keys: Keys, data: Bytes, at: int, end: int) -> int:
    if byte_at(data, at) != _OPEN:
        return end + 1
    if byte_at(data, at + 1) == _CLOSE:
        return at + 2
    for _ in range(MAX_LABELS):
        name = _skip_space(data, at + 1, end)
        name_end = _skip_string(data, name, end, MAX_NAME_LENGTH)
        start = _skip_colon(data, name_end, end)
        if byte_at(data, start) == _QUOTE:
            at = _skip_string(data, start, end, MAX_VALUE_LENGTH)
            start, stop = start + 1, at - 1
        else:  # a status code, say, whose digits are its text
            stop = at = _read_integer(data, start, end)[1]
        if at >= end:
            break
        label = find_label(keys, data, name + 1, name_end - 1)
        if label >= 0:
            keys.labels[U64(label)], keys.labels[U64(label + 1)] = start, stop
        at = _skip_space(data, at, end)
        if byte_at(data, at) != _COMMA:
            return at + 1 if byte_at(data, at) == _CLOSE else end + 1
    return end + 1


@inlined
def _skip_member(keys: Keys, data: Bytes, start: int, end: int) -> int:
    """The trace id, or a field that nothing reads. One that stands in for a label fails."""
    if _starts_with(data, start, _TRACE):
        at, limit = start + _TRACE[0], MAX_NAME_LENGTH
    else:
        at, limit = _skip_string(data, start, end, MAX_NAME_LENGTH), MAX_RECORD_BYTES
        if at > end or find_label(keys, data, start + 1, at - 1) >= 0:
            return end + 1
    at = _skip_colon(data, at, end)
    first = byte_at(data, at)
    if first == _QUOTE:
        return _skip_string(data, at, end, limit)
    if _starts_with(data, at, _NULL) or _starts_with(data, at, _TRUE):
        return at + _NULL[0]
    if _starts_with(data, at, _FALSE):
        return at + _FALSE[0]
    return _read_number(data, at + (first == _MINUS), end)[1]


@inlined
def _starts_with(data: Bytes, at: int, text: Text) -> bool:
    length, low, high = text
    if length < 8:
        return bool(I64(load_word(data, at)) & ((1 << 8 * length) - 1) == low)
    return bool(
        I64(load_word(data, at)) == low
        and I64(load_word(data, at + 8)) & ((1 << 8 * (length - 8)) - 1) == high
    )


@inlined
def _skip_colon(data: Bytes, at: int, end: int) -> int:
    if byte_at(data, at) != _COLON:
        at = _skip_space(data, at, end)
    return _skip_space(data, at + 1, end) if at < end and byte_at(data, at) == _COLON else end + 1


@inlined
def _skip_space(data: Bytes, at: int, end: int) -> int:
    while byte_at(data, at) <= _SPACE and at < end and _WHITESPACE >> byte_at(data, at) & 1:
        at += 1
    return at


@inlined
def _skip_string(data: Bytes, start: int, end: int, limit: int) -> int:
    """The position after the closing quote."""
    if byte_at(data, start) != _QUOTE:
        return end + 1
    at = start + 1
    while at < end:
        stops = bytes_within(data, at, _QUOTE, _QUOTE) | bytes_within(data, at, _BACKSLASH, _BACKSLASH)
        stops |= bytes_within(data, at, 0, _SPACE - 1)
        if stops:
            at += trailing_zeros(stops)
            return at + 1 if at < end and byte_at(data, at) == _QUOTE and at - start <= limit + 1 else end + 1
        at += BLOCK
    return end + 1


@inlined
def _read_integer(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """One with no sign. If more of a number follows, the caller finds no comma there."""
    if byte_at(data, at) == _ZERO:
        return 0, at + 1
    return read_digits(data, at, end, 0)


@inlined
def _read_number(data: Bytes, at: int, end: int) -> tuple[float, int]:
    digits, at = _read_integer(data, at, end)
    decimals = 0
    if byte_at(data, at) == _DOT:
        digits, stop = read_digits(data, at + 1, end, digits)
        decimals, at = stop - at - 1, stop
    if byte_at(data, at) | 0x20 == _E:
        sign = byte_at(data, at + 1)
        exponent, at = read_digits(data, at + 1 + (sign == _MINUS) + (sign == _PLUS), end, 0)
        decimals += exponent if sign == _MINUS else -exponent
    number = divide_exactly(digits, decimals)
    return number, at if number >= 0 else end + 1
