"""Writes dead letters as Avro, a row at a time: by columns, a flood of them takes three times as long."""

from tailwatch.digest.arrays import Ints
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.intrinsics import copy, get, put, shift_right

# The words of a letter's row. Each of the last three pairs is a start and a length, which is -1 for null.
OFFSET, TIMESTAMP, IS_TRUNCATED, WHY, KEY, VALUE, ROW_WORDS = 0, 1, 2, 3, 5, 7, 9
MOST_OTHER_BYTES = 48  # that a letter takes beside its head, why, key and value


@compiled
def write_letters(head: Bytes, whys: Bytes, data: Bytes, rows: Ints, out: Bytes, sizes: Ints) -> None:
    """One after another. `whys` holds their reasons and details, encoded; `data` their keys and values."""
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
    bits = number << 1 ^ number >> 63
    while bits & ~0x7F:
        put(out, to, bits | 0x80)
        bits, to = shift_right(bits, 7), to + 1
    put(out, to, bits)
    return to + 1
