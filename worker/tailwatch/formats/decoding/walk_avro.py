"""The compiled walk over Avro events. It passes over any row that is not plainly valid.

A position past `end` stands for failure, and every step hands that on.
"""

import numpy as np
from numpy.typing import NDArray

from tailwatch.columns import Ints
from tailwatch.compiled import Bytes, compiled, inlined, read_varint
from tailwatch.formats.decoding.keys import Keys, Rows, accept, clear_parts, part_named
from tailwatch.formats.decoding.scan import U64, byte_at, is_ascii, is_utf8, load_word
from tailwatch.formats.validity import MAX_LABELS, MAX_NAME_LENGTH, MAX_VALUE_LENGTH

_SHORTEST_EVENT = 13
_NULL_BRANCH, _STRING_BRANCH = 0, 2


@compiled
def walk_avro(
    rows: Rows, keys: Keys, fingerprint: np.uint64, frames: Ints, is_bare: NDArray[np.bool_]
) -> int:
    """Read the events that start with `fingerprint` or one of `frames`, or have no header where `is_bare`.

    Returns how many rows look like JSON.
    """
    data = rows.data
    json_rows = 0
    for row in range(len(rows.starts)):
        at = rows.starts[row]
        end = at + rows.lengths[row]
        if at < 0 or end - at < _SHORTEST_EVENT or end > len(data):
            continue
        head = np.int64(load_word(data, at) & U64(0xFF_FFFF_FFFF))
        if head & 0xFFFF == 0x01C3 and load_word(data, at + 2) == fingerprint:
            at += 10
        elif _is_among(head, frames):
            at += 5
        elif not (head & 0x81 == 0x80 and is_bare[row]):
            json_rows += head & 0xFF == 0x7B
            continue
        _read_event(rows, keys, row, at, end)
    return json_rows


@inlined
def _is_among(head: np.int64, frames: Ints) -> bool:
    found = False
    for index in range(len(frames)):
        found |= frames[index] == head
    return found


@inlined
def _read_event(rows: Rows, keys: Keys, row: int, start: int, end: int) -> None:
    data = rows.data
    time_ms, at = read_varint(data, start, min(end, start + 8))
    if at > start + 8 or at + 8 >= end:
        return
    latency_ms = U64(load_word(data, at)).view(np.float64)
    branch = byte_at(data, at + 8, end)
    at += 9
    text_start = at
    if branch == _STRING_BRANCH:
        trace_start, at = _read_string(data, at, end, MAX_NAME_LENGTH, False)
    elif branch == _NULL_BRANCH:
        trace_start = at
    else:
        return
    # Most often all the rest is ASCII, lengths too, and no string needs a look of its own.
    unsure = not is_ascii(data, text_start, end)
    if unsure and (at > end or not is_utf8(data, trace_start, at)):
        return
    clear_parts(keys)
    keys.parts[0], at = _read_string(data, at, end, MAX_NAME_LENGTH, unsure)
    keys.parts[1] = at
    if _read_labels(keys, data, at, end, unsure) == end:
        accept(rows, keys, row, time_ms, latency_ms)


@inlined
def _read_labels(keys: Keys, data: Bytes, at: int, end: int, unsure: bool) -> int:
    left_in_block, at = _read_size(data, at, end)
    for _ in range(MAX_LABELS):
        if left_in_block == 0 or at > end:
            break
        name_start, name_end = _read_string(data, at, end, MAX_NAME_LENGTH, unsure)
        value_start, at = _read_string(data, name_end, end, MAX_VALUE_LENGTH, unsure)
        part = part_named(keys, data, name_start, name_end)
        if part:
            keys.parts[part], keys.parts[part + 1] = value_start, at
        left_in_block -= 1
        if left_in_block == 0:
            left_in_block, at = _read_size(data, at, end)
    return at if left_in_block == 0 else end + 1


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
    low = byte_at(data, at, end)
    if low & 0x81 == 0:
        return low >> 1, at + 1
    high = byte_at(data, at + 1, end)
    if low & 1 or high & 0x80:
        return 0, end + 1
    return (low & 0x7F) >> 1 | high << 6, at + 2
