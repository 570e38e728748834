"""Sorts records by their heads: the first bytes, which say what format and schema the rest has."""

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Ints
from tailwatch.native.cells import PADDING, RecordValues
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.intrinsics import get, little64, prefetch, put

# A head's number is the first byte, or from FIRST_PREFIX on stands for a fingerprint or a registry's id.
FIRST_PREFIX, NO_HEAD, HEADS = 256, 320, 321
_SINGLE_OBJECT_MAGIC, _SINGLE_OBJECT_BYTES, _FRAME_BYTES = 0x01C3, 10, 5
_ROWS_AHEAD = 24


@compiled
def number_heads(
    values: RecordValues, has_frames: bool, most_bytes: int, heads: NDArray[np.int16], examples: Ints
) -> None:
    """Give each row its head's number, and each head that is met one of its rows in `examples`."""
    data, unused = values.data, FIRST_PREFIX
    last_prefix, last_head = (0, 0), NO_HEAD
    for index in range(len(values.rows)):
        row = get(values.rows, index)
        prefetch(data, get(values.starts, min(row + _ROWS_AHEAD, len(values.starts) - 1)))
        start, length, head = get(values.starts, row), get(values.lengths, row), NO_HEAD
        if 0 < length <= most_bytes and 0 <= start <= len(data) - PADDING - length:
            prefix = _prefix(data, start, has_frames)
            if prefix[0] == 1:
                head = prefix[1]
            elif prefix[0] <= length:
                if prefix == last_prefix:
                    put(heads, index, last_head)
                    continue
                head = FIRST_PREFIX
                while head < unused and prefix != _prefix(
                    data, get(values.starts, get(examples, head)), True
                ):
                    head += 1
                unused, last_prefix, last_head = min(max(unused, head + 1), NO_HEAD), prefix, head
        put(heads, index, head)
        if get(examples, head) < 0:
            put(examples, head, row)


@inlined
def _prefix(data: Bytes, at: int, has_frames: bool) -> tuple[int, int]:
    """Its length, and the bytes that tell it from others of that length."""
    word = little64(data, at)
    if word & 0xFFFF == _SINGLE_OBJECT_MAGIC:
        return _SINGLE_OBJECT_BYTES, little64(data, at + 2)
    return (_FRAME_BYTES, word & 0xFF_FFFF_FFFF) if has_frames and word & 0xFF == 0 else (1, word & 0xFF)
