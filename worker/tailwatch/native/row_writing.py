"""Writes records a column at a time, so that a flood of them holds up no page."""

from tailwatch.digest.arrays import Ints
from tailwatch.native.compiling import Bytes, compiled
from tailwatch.native.intrinsics import copy, get, put, shift_right

MOST_LONG_BYTES = 10


@compiled
def append_column(out: Bytes, ends: Ints, data: Bytes, starts: Ints, lengths: Ints) -> None:
    """Copy each row's part of `data` to where the row now ends in `out`, and move that end."""
    for row in range(len(ends)):
        copy(out, get(ends, row), data, get(starts, row), get(lengths, row))
        put(ends, row, get(ends, row) + get(lengths, row))


@compiled
def write_longs(numbers: Ints, out: Bytes, offsets: Ints) -> None:
    """As Avro spells them, end to end. `offsets` starts with 0, and gets where each one ends."""
    to = 0
    for row in range(len(numbers)):
        bits = get(numbers, row) << 1 ^ get(numbers, row) >> 63
        while bits & ~0x7F:
            put(out, to, bits | 0x80)
            bits, to = shift_right(bits, 7), to + 1
        put(out, to, bits)
        to += 1
        put(offsets, row + 1, to)
