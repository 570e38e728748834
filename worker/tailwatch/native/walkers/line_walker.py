"""Reads lines of text, with the function that `LineMatcher` built from their pattern."""

import numpy as np

from tailwatch.digest.arrays import Ints
from tailwatch.native.cells import NULL, Cells, RecordValues, clear
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.intrinsics import VECTOR, byte, bytes_within, call, get, put, trailing_zeros
from tailwatch.native.line_matcher import GAVE_UP, NO_MATCH, MachineCode

_NEWLINE, _RETURN, _SPACE = b"\n\r "


def match_lines(matcher: MachineCode, values: RecordValues, _: Ints, cells: Cells) -> int:
    return walk_lines(values, matcher.address, cells)


@compiled
def walk_lines(values: RecordValues, matcher: int, cells: Cells) -> int:
    """Returns the number of events. It reads a record that is one line of ASCII.

    If the line does not match, every cell is NULL, as none of a match can be.
    """
    data, words, count = values.data, cells.words, 0
    buffer, stack = np.int64(data.ctypes.data), np.int64(cells.outline.ctypes.data)
    for index in range(len(values.rows)):
        row, first = get(values.rows, index), count * cells.width
        start = get(values.starts, row)
        end = start + get(values.lengths, row)
        end -= byte(data, end - 1) == _NEWLINE
        end -= end > start and byte(data, end - 1) == _RETURN
        if not _is_one_line(data, start, end):
            continue
        clear(words, first, first + cells.width)
        own_words = np.int64(words.ctypes.data) + 8 * first
        outcome = call(matcher, (buffer + start, buffer + end, own_words, stack, buffer))
        for cell in range(first, first + cells.width * (outcome == NO_MATCH), 2):
            put(words, cell, NULL)
            put(words, cell + 1, 0)
        put(cells.rows, count, row)
        count += outcome != GAVE_UP
    return count


@inlined
def _is_one_line(data: Bytes, start: int, end: int) -> bool:
    for at in range(start, end, VECTOR):
        odd = bytes_within(data, at, _NEWLINE, _NEWLINE) | bytes_within(data, at, 0x80, 0xFF)
        if odd and at + trailing_zeros(odd) < end:
            return False
    return byte(data, start) > _SPACE
