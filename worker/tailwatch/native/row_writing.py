"""Writes many output records at once: columns that `outputs.avro_rows` joins, and whole dead letters."""

from tailwatch.digest.arrays import Bools, Floats, Ints
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.intrinsics import as_bits, copy, get, get_float, put, put32, shift_right

MOST_LONG_BYTES = 10
MOST_CENTROID_BYTES = 8 + MOST_LONG_BYTES
# The words of a letter's row. Each of the last three pairs is a start and a length, which is -1 for null.
OFFSET, TIMESTAMP, IS_TRUNCATED, WHY, KEY, VALUE, ROW_WORDS = 0, 1, 2, 3, 5, 7, 9
MOST_OTHER_BYTES = 48  # that a letter takes beside its head, why, key and value


@compiled
def append_column(out: Bytes, ends: Ints, data: Bytes, starts: Ints, lengths: Ints) -> None:
    """Copy each row's part of `data` to where the row now ends in `out`, and move that end."""
    for row in range(len(ends)):
        put(ends, row, _write_bytes(out, get(ends, row), data, get(starts, row), get(lengths, row)))


@compiled
def write_longs(numbers: Ints, out: Bytes, ends: Ints) -> None:
    """As Avro spells them, end to end."""
    to = 0
    for row in range(len(numbers)):
        to = _write_long(out, to, get(numbers, row))
        put(ends, row, to)


@compiled
def write_centroids(
    means: Floats, weights: Ints, mixed: Bools, offsets: Ints, out: Bytes, ends: Ints
) -> None:
    """Each row's bytes of `row_format.centroid_sections`, end to end."""
    to = 0
    for row in range(len(ends)):
        start, end = get(offsets, row), get(offsets, row + 1)
        high_to, to = to, to + 4 * (end - start)
        for at in range(start, end):
            bits = as_bits(get_float(means, at))
            has_low = bits << 32 != 0
            put32(out, high_to, bits >> 32 | has_low << 31)
            put32(out, to, bits)  # What follows overwrites a low word of 0.
            high_to, to = high_to + 4, to + 4 * has_low
        for at in range(start, end):
            to = _write_varint(out, to, get(weights, at) << 1 | get(mixed, at))
        put(ends, row, to)


@compiled
def write_letters(head: Bytes, whys: Bytes, data: Bytes, rows: Ints, out: Bytes, sizes: Ints) -> None:
    """One after another. `whys` holds their reasons and details, encoded; `data` their keys and values.

    By columns, a flood of them would take longer.
    """
    to = 0
    for letter in range(len(sizes)):
        row, first = letter * ROW_WORDS, to
        to = _write_bytes(out, to, head, 0, len(head))
        to = _write_long(out, _write_long(out, to, get(rows, row + OFFSET)), get(rows, row + TIMESTAMP))
        to = _write_bytes(out, to, whys, get(rows, row + WHY), get(rows, row + WHY + 1))
        for part in (row + KEY, row + VALUE):
            start, length = get(rows, part), get(rows, part + 1)
            to = _write_long(out, to, int(length >= 0))  # the union's branch
            if length >= 0:
                to = _write_bytes(out, _write_long(out, to, length), data, start, length)
        put(out, to, get(rows, row + IS_TRUNCATED))
        to += 1
        put(sizes, letter, to - first)


@inlined
def _write_bytes(out: Bytes, to: int, data: Bytes, start: int, length: int) -> int:
    copy(out, to, data, start, length)
    return to + length


@inlined
def _write_long(out: Bytes, to: int, number: int) -> int:
    return _write_varint(out, to, number << 1 ^ number >> 63)


@inlined
def _write_varint(out: Bytes, to: int, bits: int) -> int:
    while bits & ~0x7F:
        put(out, to, bits | 0x80)
        bits, to = shift_right(bits, 7), to + 1
    put(out, to, bits)
    return to + 1
