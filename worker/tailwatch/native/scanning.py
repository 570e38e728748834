"""Compiled steps that the walkers share. They read into the slack after a value."""

import numpy as np

from tailwatch.digest.arrays import Ints
from tailwatch.native.compiling import Bytes, inlined
from tailwatch.native.intrinsics import VECTOR, byte, bytes_within, get, little64, shift_right, trailing_zeros

FAR = 1 << 40  # a position past every end, which stands for failure
NAME_SLOTS = 64
_MASK = np.repeat(np.array([0xFF, 0], np.uint8), 16)  # From 16 - n on, it keeps n bytes of 16.
_OPEN_BRACE, _SPACE = b"{ "


@inlined
def word_at(data: Bytes, at: int, end: int) -> int:
    """Up to eight bytes from `at`, with zeros for those from `end` on."""
    return little64(data, at) & little64(_MASK, 16 - max(0, min(end - at, 8)))


@inlined
def two_words_at(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Likewise up to sixteen, but `at` must not be past `end`."""
    mask = 16 - min(end - at, 16)
    return little64(data, at) & little64(_MASK, mask), little64(data, at + 8) & little64(_MASK, mask + 8)


@inlined
def count_digits(data: Bytes, at: int) -> int:
    """How many stand in a row, up to 32."""
    return trailing_zeros(~bytes_within(data, at, 0x30, 0x39))


@inlined
def find_byte(data: Bytes, at: int, end: int, code: int) -> int:
    """Where it first stands, or `end`."""
    while at < end:
        found = bytes_within(data, at, code, code)
        if found:
            return min(end, at + trailing_zeros(found))
        at += VECTOR
    return end


@inlined
def read_varint(data: Bytes, at: int) -> tuple[int, int]:
    """Its 64 bits, and the position after it or FAR."""
    word = little64(data, at)
    if word & 0x80 == 0:
        return word & 0x7F, at + 1
    last_bytes = ~word & ~0x7F7F7F7F7F7F7F7F
    # Close up the groups of seven bits: into pairs, fours and then all eight.
    word &= last_bytes ^ (last_bytes - 1)
    word = word & 0x007F007F007F007F | (word & 0x7F007F007F007F00) >> 1
    word = word & 0x00003FFF00003FFF | (word & 0x3FFF00003FFF0000) >> 2
    word = word & 0x000000000FFFFFFF | (word & 0x0FFFFFFF00000000) >> 4
    if last_bytes:
        return word, at + (trailing_zeros(last_bytes) >> 3) + 1
    word |= (byte(data, at + 8) & 0x7F) << 56
    if byte(data, at + 8) < 0x80:
        return word, at + 9
    return word | byte(data, at + 9) << 63, at + 10 if byte(data, at + 9) <= 1 else FAR


@inlined
def from_zigzag(bits: int) -> int:
    return shift_right(bits, 1) ^ -(bits & 1)


@inlined
def find_name(table: Ints, names: int, data: Bytes, start: int, end: int) -> int:
    """What the list at `names` gives for these bytes, or 0. The place 0 stands for an empty list.

    A list starts with NAME_SLOTS words, each of which leads to a chain of the names with that `name_slot`.
    An entry has the place of the next or 0, the name's length, what it gives, and its words.
    """
    slot = name_slot(end - start, byte(data, end - 1) if start < end else 0)
    entry = get(table, names + slot) if names else 0
    while entry:
        if get(table, entry + 1) == end - start:
            at, word = start, entry + 3
            while at < end and word_at(data, at, end) == get(table, word):
                at, word = at + 8, word + 1
            if at >= end:
                return get(table, entry + 2)
        entry = get(table, entry)
    return 0


@inlined
def name_slot(length: int, last_byte: int) -> int:
    return (length + 5 * last_byte) & (NAME_SLOTS - 1)


@inlined
def may_hold_json(data: Bytes, start: int, end: int) -> bool:
    """Whether the text could start with a brace, once any kind of space is trimmed."""
    first = byte(data, start)
    return start < end and (first == _OPEN_BRACE or not _SPACE < first < 0x80)
