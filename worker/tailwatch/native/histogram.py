"""Adds digests up into the buckets of a histogram."""

import numpy as np

from tailwatch.digest import Digests
from tailwatch.digest.arrays import Floats, Ints
from tailwatch.digest.memory_layout import MANTISSA_BITS
from tailwatch.native.compiling import compiled
from tailwatch.native.intrinsics import as_bits, get, get_float, put

_CELL_SHIFT = MANTISSA_BITS - 1  # A value's first bits say in which half of which octave it lies.
_CELL_BOTTOMS = (np.arange(1 << 63 - _CELL_SHIFT) << _CELL_SHIFT).view(np.float64)


def bucket_counts(digests: Digests, lines: Ints, line_count: int, edges: Floats) -> Ints:
    """Row i adds to line lines[i]. A bucket ends at its edge, and a last one holds what lies above all.

    A centroid counts where its mean is.
    """
    table, firsts = np.zeros((line_count, len(edges) + 1), np.int64), edges.searchsorted(_CELL_BOTTOMS)
    tops = np.append(edges, np.inf)
    _add(digests.means, digests.weights, digests.offsets, lines, firsts, tops, table.ravel())
    return table


@compiled
def _add(
    means: Floats, weights: Ints, offsets: Ints, lines: Ints, firsts: Ints, tops: Floats, table: Ints
) -> None:
    """`firsts` has the lowest bucket of each cell."""
    for row in range(len(lines)):
        line = get(lines, row) * len(tops)
        for at in range(get(offsets, row), get(offsets, row + 1)):
            mean = get_float(means, at)
            bucket = get(firsts, max(as_bits(mean), 0) >> _CELL_SHIFT)
            bucket += mean > get_float(tops, bucket)  # as is usual, where the cell starts at an edge
            while mean > get_float(tops, bucket):
                bucket += 1
            put(table, line + bucket, get(table, line + bucket) + get(weights, at))
