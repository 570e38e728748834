"""Sorting by row and then by value, several times faster than `np.lexsort`."""

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Floats, Ints, ranges

Keys = NDArray[np.uint64]
# A value and its row can share 64 bits only if rows are few: each octave of values takes 52 of them.
_MOST_ROWS_BESIDE_VALUES = 1 << 10


def sort_values_in_rows(values: Floats, rows: Ints, sizes: Ints) -> Floats:
    """The values by row and then by value, with 0.0 for -0.0. `sizes` has each row's number of them."""
    values = np.abs(values)
    if len(sizes) <= 1:
        values.sort()
        return values
    keys = values.view(np.uint64)  # These order as the values do.
    if len(sizes) <= _MOST_ROWS_BESIDE_VALUES and _sort_beside_rows(keys, rows, sizes):
        return values
    keys <<= 1
    _, keys = sort_in_rows(keys, rows, len(sizes))
    keys >>= 1
    return keys.view(np.float64)


def _sort_beside_rows(keys: Keys, rows: Ints, sizes: Ints) -> bool:
    """Sort in place and with no index, if 64 bits can hold the keys' whole range once for each row."""
    least = int(keys.min())
    has_zeros = not least
    if has_zeros:  # Zero is far from all other values, so it borrows the key just below the least of them.
        least = int((keys - 1).min())
    span = int(keys.max()) - least + 1
    if not 0 < span * len(sizes) < 1 << 64:
        return False
    if has_zeros:
        np.maximum(keys, np.uint64(least), out=keys)
    shifts = np.arange(len(sizes), dtype=np.uint64) * np.uint64(span) - np.uint64(least)
    keys += shifts.take(rows, mode="clip")
    keys.sort()
    keys -= shifts.repeat(sizes)
    if has_zeros:
        keys[keys == least] = 0
    return True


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
