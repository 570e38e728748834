"""Sorting by row and then by value, several times faster than `np.lexsort`."""

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Ints, ranges

Keys = NDArray[np.uint64]


def sort_in_rows(keys: Keys, rows: Ints, row_count: int) -> tuple[Ints, Keys]:
    """The order that sorts by row and then by key, and the keys in that order.

    NumPy sorts plain integers with vector instructions, so the row, as much of the key as fits and the
    index are packed into one. The few keys that differ only in the bits left out are then put right.
    """
    row_bits, index_bits = int(row_count - 1).bit_length(), len(keys).bit_length()
    index_mask = np.uint64((1 << index_bits) - 1)
    packed = rows.view(np.uint64) << (64 - row_bits)
    scratch = keys >> row_bits
    scratch &= ~index_mask
    packed |= scratch
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order = np.bitwise_and(packed, index_mask, out=scratch).view(np.int64)
    keys = keys.take(order, mode="clip")

    falls = (keys[1:] < keys[:-1]).nonzero()[0]
    falls = falls[packed[falls] ^ packed[falls + 1] <= index_mask]
    if len(falls):
        prefixes = np.unique(packed[falls] & ~index_mask)
        starts = packed.searchsorted(prefixes)
        tied = ranges(starts, packed.searchsorted(prefixes | index_mask, "right") - starts)
        sources = tied[np.lexsort((keys[tied], packed[tied] >> index_bits))]
        order[tied], keys[tied] = order[sources], keys[sources]
    return order, keys
