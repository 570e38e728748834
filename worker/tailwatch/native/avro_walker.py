"""The compiled walk over Avro events. It passes over any row that is not plainly valid.

A position past `end` stands for failure, and every step hands that on.
"""

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Ints
from tailwatch.model.validity import MAX_LABELS, MAX_NAME_LENGTH, MAX_VALUE_LENGTH
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.key_table import Keys, Rows, accept, find_label, open_row
from tailwatch.native.scan import I64, U64, byte_at, is_ascii, is_utf8, load_word, trailing_zeros

_SHORTEST_EVENT = 13
_NULL_BRANCH, _STRING_BRANCH = 0, 2


@compiled
def walk_avro(
    rows: Rows, keys: Keys, fingerprint: np.uint64, frames: Ints, is_bare: NDArray[np.bool_]
) -> int:
    """Read the events that start with `fingerprint` or one of `frames`, or have no header where `is_bare`.

    Returns how many rows look like JSON.
    """
    json_rows = 0
    for row in range(len(rows.starts)):
        data, at, end = open_row(rows, keys, row)
        if end - at < _SHORTEST_EVENT:
            continue
        head = I64(load_word(data, at)) & 0xFF_FFFF_FFFF
        if head & 0xFFFF == 0x01C3 and load_word(data, at + 2) == fingerprint:
            at += 10
        elif _is_among(head, frames):
            at += 5
        elif not (head & 0x81 == 0x80 and is_bare[row]):
            json_rows += head & 0xFF == 0x7B
            continue
        _read_event(rows, keys, row, data, at, end)
    return json_rows


@inlined
def _is_among(head: int, frames: Ints) -> bool:
    index = 0
    while index < len(frames) and frames[U64(index)] != head:
        index += 1
    return index < len(frames)


@inlined
def _read_event(rows: Rows, keys: Keys, row: int, data: Bytes, at: int, end: int) -> None:
    time_ms, at = _read_time(data, at, end)
    if at + 9 >= end:
        return
    latency_ms = U64(load_word(data, at)).view(np.float64)
    branch = byte_at(data, at + 8)
    at += 9
    # Most often all the rest is ASCII, lengths too, and no string needs a look of its own.
    unsure = not is_ascii(data, at, end)
    if branch == _STRING_BRANCH:
        at = _read_string(data, at, end, MAX_NAME_LENGTH, unsure)[1]
    elif branch != _NULL_BRANCH:
        return
    service = _read_string(data, at, end, MAX_NAME_LENGTH, unsure)
    if _read_labels(keys, data, service[1], end, unsure) == end:
        accept(rows, keys, row, data, service, time_ms, latency_ms)


@inlined
def _read_time(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint of up to eight bytes, whose groups of seven bits are closed up all at once."""
    word = I64(load_word(data, at))
    last_bytes = ~word & ~0x7F7F7F7F7F7F7F7F
    if last_bytes == 0 or word & 1:
        return 0, end + 1
    word &= last_bytes ^ (last_bytes - 1)
    word = word & 0x007F007F007F007F | (word & 0x7F007F007F007F00) >> 1
    word = word & 0x00003FFF00003FFF | (word & 0x3FFF00003FFF0000) >> 2
    word = word & 0x000000000FFFFFFF | (word & 0x0FFFFFFF00000000) >> 4
    return word >> 1, at + (trailing_zeros(last_bytes) >> 3) + 1


@inlined
def _read_labels(keys: Keys, data: Bytes, at: int, end: int, unsure: bool) -> int:
    """Writers put a small map in one block; several are left to the plain decoder."""
    count, at = _read_size(data, at, end)
    if count == 0:
        return at
    if count > MAX_LABELS:
        return end + 1
    for _ in range(count):
        name_start, name_end = _read_string(data, at, end, MAX_NAME_LENGTH, unsure)
        value_start, at = _read_string(data, name_end, end, MAX_VALUE_LENGTH, unsure)
        label = find_label(keys, data, name_start, name_end)
        if label >= 0:
            keys.labels[U64(label)], keys.labels[U64(label + 1)] = value_start, at
    return at + 1 if byte_at(data, at) == 0 else end + 1


@inlined
def _read_string(data: Bytes, at: int, end: int, limit: int, unsure: bool) -> tuple[int, int]:
    """Where the string's bytes start and end."""
    length, start = _read_size(data, at, end)
    if length > limit or start + length > end or (unsure and not is_utf8(data, start, start + length)):
        return end + 1, end + 1
    return start, start + length


@inlined
def _read_size(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A varint of one or two bytes that is not negative. Nothing within the limits needs more."""
    low = byte_at(data, at)
    if low & 0x81 == 0:
        return low >> 1, at + 1
    high = byte_at(data, at + 1)
    if low & 1 or high & 0x80:
        return 0, end + 1
    return (low & 0x7F) >> 1 | high << 6, at + 2
