"""Sorts records by their heads: the first bytes, which say what format and schema the rest has."""

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Ints
from tailwatch.native.cells import SLACK, Values, scratch_start
from tailwatch.native.compiling import compiled
from tailwatch.native.intrinsics import get, little64, put

# A head's number is the first byte, or from FIRST_PREFIX on stands for a fingerprint or a registry's id.
FIRST_PREFIX, NO_HEAD, HEADS = 256, 320, 321
_SINGLE_OBJECT_MAGIC, _SINGLE_OBJECT_BYTES, _FRAME_BYTES = 0x01C3, 10, 5


@compiled
def number_heads(
    values: Values, has_frames: bool, most_bytes: int, heads: NDArray[np.int16], examples: Ints
) -> None:
    """Give each row its head's number, and each head that is met one of its rows in `examples`."""
    data, unused = values.data, FIRST_PREFIX
    for index in range(len(values.rows)):
        row = get(values.rows, index)
        start, length, head = get(values.starts, row), get(values.lengths, row), NO_HEAD
        if 0 < length <= most_bytes and 0 <= start <= scratch_start(data) - SLACK - length:
            word = little64(data, start)
            is_single_object = word & 0xFFFF == _SINGLE_OBJECT_MAGIC
            if not is_single_object and not (has_frames and word & 0xFF == 0):
                head = word & 0xFF
            elif length >= (_SINGLE_OBJECT_BYTES if is_single_object else _FRAME_BYTES):
                head = FIRST_PREFIX
                while head < unused:
                    other = get(values.starts, get(examples, head))
                    if (word ^ little64(data, other)) & 0xFF_FFFF_FFFF == 0 and (
                        not is_single_object or little64(data, start + 2) == little64(data, other + 2)
                    ):
                        break
                    head += 1
                unused = min(max(unused, head + 1), NO_HEAD)
        put(heads, index, head)
        if get(examples, head) < 0:
            put(examples, head, row)
